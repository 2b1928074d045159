"""Word frequency, length and repetition, and whether a frequency list or a model fits a text."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import pandas as pd
import regex
from wordfreq import (
    available_languages,
    freq_to_zipf,
    get_frequency_dict,
    lossy_tokenize,
    zipf_frequency,
)

from helpers.errors import UserError
from helpers.text import normalise_text

# Codes that wordfreq lists under another name. Its own nearest-match fallback is not used, because
# that also substitutes unrelated languages, such as English for Swahili.
_LANGUAGE_ALIASES = {"bs": "sh", "hr": "sh", "sr": "sh", "no": "nb", "tl": "fil"}
LANGUAGES = sorted([*available_languages(), *_LANGUAGE_ALIASES, "yue"])
_SEGMENTER_LANGUAGES = ("zh", "ja", "ko")
_ALPHABETIC_WORD = regex.compile(r"[\p{L}\p{M}]+")
_ALPHANUMERIC = regex.compile(r"[\p{L}\p{N}]")
_WORD_FORM = regex.compile(r"(?s)[\p{L}\p{N}](?:.*[\p{L}\p{M}\p{N}])?")
MIN_SPANS_FOR_MODEL_FIT = 20


def get_word_lengths(words: Iterable[str]) -> list[int]:
    """Return the number of letters and digits in each of `words`."""
    return [len(_ALPHANUMERIC.findall(normalise_text(word))) for word in words]


def encode_word_forms(words: pd.Series) -> np.ndarray:
    """Return an integer code for each of `words`, ignoring case and surrounding punctuation."""
    codes, distinct_words = pd.factorize(words, use_na_sentinel=False)
    matches = (_WORD_FORM.search(normalise_text(str(word)).lower()) for word in distinct_words)
    return pd.factorize(pd.Series([match[0] if match else "" for match in matches]))[0][codes]


def count_earlier_occurrences(words: pd.DataFrame) -> pd.Series:
    """Return the number of earlier positions in each word's text that hold the same form.

    `words` has the columns `text_id`, `position_in_text` and `form`. Rows may repeat.
    """
    return words.groupby(["text_id", "form"])["position_in_text"].rank("dense") - 1


def look_up_frequencies(words: pd.Series, language: str) -> pd.DataFrame:
    """Look `words` up in wordfreq's list for `language`, or in HKCanCor for Cantonese ("yue").

    Returns:
        The index of `words`, with two columns. `zipf_frequency` is log10 of the frequency per
        billion words, or 0 for an unlisted word. `frequency_from_parts` is 1 where wordfreq splits
        the word and combines the parts' frequencies, which overestimates "so-and-so", and else 0.
    """
    codes, distinct_words = pd.factorize(words)
    normalised = list(map(normalise_text, distinct_words))
    list_language = _LANGUAGE_ALIASES.get(language, language)
    try:
        if language == "yue":
            unpunctuated = [regex.sub(r"\p{P}", "", word) for word in normalised]
            zipf = _load_cantonese_frequencies().reindex(unpunctuated).fillna(0).to_numpy()
            part_counts = np.ones(len(normalised), dtype=int)
        else:
            zipf = np.array([zipf_frequency(word, list_language) for word in normalised])
            part_counts = np.array([len(lossy_tokenize(w, list_language)) for w in normalised])
    except ImportError as error:
        package = "improbable-words[chapters]" if language == "yue" else "wordfreq[cjk]"
        raise UserError(
            f'Frequencies for {language} need {error.name}. Run: pip install "{package}"'
        ) from error
    is_from_parts = (part_counts > 1) & (zipf > 0)
    columns = {"zipf_frequency": zipf, "frequency_from_parts": is_from_parts.astype(int)}
    return pd.DataFrame(columns).iloc[codes].set_axis(words.index)


def get_zipf_frequencies(words: pd.Series, language: str) -> np.ndarray:
    """Return the `zipf_frequency` column of `look_up_frequencies(words, language)`."""
    return look_up_frequencies(words, language)["zipf_frequency"].to_numpy()


def list_words(language: str, min_zipf: float, max_zipf: float) -> Iterator[str]:
    """Yield the alphabetic words of `language` within a Zipf range, most frequent first.

    The range is widened by 0.02, since `look_up_frequencies` rounds the listed frequencies.
    """
    if language == "yue":
        entries = _load_cantonese_frequencies().items()
    else:
        frequencies = get_frequency_dict(_LANGUAGE_ALIASES.get(language, language))
        entries = zip(frequencies, map(freq_to_zipf, frequencies.values()), strict=True)
    for word, zipf in entries:
        if min_zipf - 0.02 <= zipf <= max_zipf + 0.02 and _ALPHABETIC_WORD.fullmatch(word):
            yield word


@cache
def _load_cantonese_frequencies() -> pd.Series:
    import pycantonese

    counts = pd.Series(pycantonese.hkcancor().words()).value_counts()
    total = counts[[not regex.fullmatch(r"\p{P}+", word) for word in counts.index]].sum()
    return np.log10(1e9 * counts / total)


def find_language_mismatch(words: pd.Series, language: str) -> str:
    """Return why the list for `language` does not fit `words`, a running text, or "" if it does."""
    if language not in LANGUAGES:
        return f"there is no frequency list for the language {language!r}"
    if len(words) < 8:
        return ""
    words = words.iloc[:: 1 + len(words) // 2000]
    zipf = get_zipf_frequencies(words, language)
    # Running text averages 5 or more. A list also contains foreign words, at low frequencies.
    if zipf.mean() > 4.3:
        return ""
    mean_zipf = {
        candidate: np.mean([zipf_frequency(word, candidate, "small") for word in words.iloc[:300]])
        for candidate in sorted(available_languages())
        if candidate not in _SEGMENTER_LANGUAGES
    }
    best_language = max(mean_zipf, key=mean_zipf.__getitem__)
    if mean_zipf[best_language] > max(zipf.mean() + 1, 4):
        return f"the texts look like the language {best_language!r}, not {language!r}"
    if (unlisted := (zipf == 0).mean()) > 0.6:
        return f"the list for the language {language!r} lacks {unlisted:.0%} of the texts' words"
    return ""


def find_model_misfit(spans: pd.DataFrame, unit: str) -> str:
    """Return why the model predicts `spans` worse than the frequency list, or "" if it does not.

    Targets may be improbable by design, so the previous words must not be predicted better either.

    Args:
        spans: A row for each distinct span, with the float columns of `score_table`.
        unit: The unit of surprisal, "bits" or "nats".
    """

    def compare_costs(
        rows: pd.DataFrame, prefix: str, word_counts: pd.Series | int
    ) -> pd.DataFrame:
        zipf = rows[f"{prefix}zipf_frequency"]
        model_bits = rows[f"{prefix}surprisal"] / (np.log(2) if unit == "nats" else 1)
        costs = pd.DataFrame({"model": model_bits / word_counts, "list": (9 - zipf) * np.log2(10)})
        return costs.loc[zipf.index[zipf > 0]].dropna()

    # The list gives no probability to punctuation, and overestimates words that it splits.
    is_comparable = ~(spans.filter(["before_punctuation", "frequency_from_parts"]) == 1).any(axis=1)
    costs = compare_costs(spans[is_comparable], "", spans.get("n_words", 1))
    excess = costs["model"] - costs["list"]
    if len(costs) < MIN_SPANS_FOR_MODEL_FIT or excess.mean() <= 2 * excess.sem():
        return ""
    if {"prev_surprisal", "prev_zipf_frequency"} <= set(spans):
        previous_costs = compare_costs(spans, "prev_", 1).mean()
        if previous_costs["model"] < previous_costs["list"]:
            return ""
    return (
        "the model predicts these words worse than the frequency list does "
        f"({costs['model'].mean():.1f} against {costs['list'].mean():.1f} bits per word)"
    )
