"""The sentences of a paper's methods section. `LanguageModel.method` describes the model."""

from collections.abc import Iterable
from importlib.metadata import version

import pandas as pd

from helpers.analysis.controls import PREFIXES
from helpers.analysis.outcome import Outcome
from helpers.analysis.stepwise import Control, Grouping
from helpers.analysis.summary import COMPARISONS, describe_lags, join_words

_PACKAGES = ("improbable-words", "transformers", "torch", "wordfreq")
# The controls in words, by their column names without a lag's prefix.
_QUANTITIES = {
    "zipf_frequency": "log frequency",
    "length": "length in characters",
    "n_words": "number of words",
    "summed_zipf": "summed log frequency",
    "position_in_sentence": "position in the sentence",
    "position_in_text": "position in the text",
    "first_occurrence": "first occurrence in the text (yes or no)",
    "log_occurrences": "log of one plus the number of earlier occurrences",
    "word_mean_surprisal": "mean surprisal of the word form (adjusted for the other predictors)",
    "surprisal": "surprisal",
}
_INDICATORS = {
    "unlisted": "words absent from the frequency list",
    "frequency_from_parts": "words whose frequency was estimated from their parts",
    "starts_sentence": "sentence-initial words",
    "ends_sentence": "sentence-final words",
    "before_punctuation": "words before punctuation",
    "starts_text": "text-initial words",
    "no_prev": "words with no scored previous word",
    "no_prev2": "words with no scored second previous word",
}
_SUBJECTS = ["", "the previous word's ", "the second previous word's "]


def describe_check(
    data: pd.DataFrame,
    outcome: Outcome,
    controls: list[Control],
    grouping: Grouping,
    lags: str,
    comparison: str,
) -> str:
    """Describe a confound check's headline regression.

    Args:
        data: The rows that were fitted.
        outcome: The dependent variable, with its exclusions.
        controls: The controls of the headline slope.
        grouping: The intercepts and clusters.
        lags: The lags that the headline sums, such as "0+1".
        comparison: A key of `COMPARISONS`.
    """
    if outcome.positive is not None:
        variable = f"{outcome.name} (coded 1 for {outcome.positive}, and otherwise 0)"
    else:
        variable = f"the natural logarithm of {outcome.name}" if outcome.transform else outcome.name
    counts = [f"{data['stimulus'].nunique():,} stimuli in {_count(data['item'].nunique(), 'item')}"]
    if "participant" in data:
        counts.append(_count(data["participant"].nunique(), "participant"))
    sentences = [
        f"We regressed {variable} on surprisal by least squares, using {len(data):,} observations "
        f"from {', and '.join(counts)}."
    ]
    if outcome.exclusions:
        parts = [f"{_count(n, 'row')} that {reason}" for reason, n in outcome.exclusions.items()]
        sentences.append(f"We excluded {join_words(parts)}.")
    if grouping.intercepts:
        groups = join_words([f"each {name}" for name in grouping.intercepts])
        sentences.append(f"The model had an intercept for {groups}.")
    sentences += describe_controls(controls)
    if lags != "0":
        sentences.append(f"We report the sum of the slopes for {describe_lags(lags)}.")
    sentences.append(f"The slope {COMPARISONS[comparison]}.")
    clusters = [f"{labels.nunique():,} {name}" for name, labels in grouping.clusters.items()]
    sentences.append(
        f"Its 95% confidence interval is from a jackknife over {join_words(clusters)}."
    )
    return " ".join(sentences)


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_controls(controls: list[Control]) -> list[str]:
    sentences = []
    for prefix, subject in zip(PREFIXES, _SUBJECTS, strict=True):
        quantities = [
            _QUANTITIES[name] + (f" (natural cubic spline, {len(c.knots) - 1} df)" * bool(c.knots))
            for c in controls
            if c.name.startswith(prefix) and (name := c.name.removeprefix(prefix)) in _QUANTITIES
        ]
        if quantities:
            verb = "We also included" if prefix else "We controlled for"
            sentences.append(f"{verb} {subject}{join_words(quantities)}.")
    if indicators := [_INDICATORS[c.name] for c in controls if c.name in _INDICATORS]:
        sentences.append(f"Indicator variables marked {join_words(indicators)}.")
    kinds = {True: "categorical", False: "linear"}
    if covariates := [f"{c.label} ({kinds[c.is_categorical]})" for c in controls if c.label]:
        sentences.append(f"As covariates we added {join_words(covariates)}.")
    return sentences


def compose_methods(
    model_methods: Iterable[str],
    check_methods: Iterable[str],
    frequency_language: str | None,
    verbatim: bool,
    is_presegmented: bool,
) -> str:
    """Return the methods paragraph for a scored table and its checks.

    Args:
        model_methods: Each model's `LanguageModel.method`.
        check_methods: Each check's `Check.method`. Empty and repeated ones are dropped.
        frequency_language: The language of the frequency list, or None if none was used.
        verbatim: Whether the texts were scored without normalisation.
        is_presegmented: Whether words were tokenised separately.
    """
    sentences = [
        "We computed surprisal, in bits, as the sum over tokens given the preceding text, with "
        "each text scored on its own.",
        *model_methods,
    ]
    if not verbatim:
        sentences.append("Unicode forms, whitespace and quotation marks were normalised first.")
    if is_presegmented:
        sentences.append(
            "Words were tokenised separately and joined without spaces, so the correction did "
            "not apply."
        )
    sentences.append("Entropy is that of the next token, before and after the word.")
    if frequency_language:
        is_cantonese = frequency_language == "yue"
        source = "HKCanCor" if is_cantonese else f"wordfreq (language {frequency_language})"
        sentences.append(f"Frequencies are Zipf values from {source}.")
    sentences += dict.fromkeys(filter(None, check_methods))
    sentences.append(f"We used {', '.join(f'{name} {version(name)}' for name in _PACKAGES)}.")
    return " ".join(sentences)
