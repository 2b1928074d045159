"""Add surprisal, entropy, frequency, length and position to a user's table."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import Message, Parameter
from helpers.frequency import (
    count_earlier_occurrences,
    encode_word_forms,
    find_language_mismatch,
    find_model_misfit,
    get_word_lengths,
    look_up_frequencies,
)
from helpers.lm.checks import check_text
from helpers.lm.fast import with_inference_state
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.offsets import MEASURES, ScoringOptions, score_offsets
from helpers.lm.scoring.score import score_sentence_spans
from helpers.tables.schema import (
    INTEGER_COLUMNS,
    LEXICAL_COLUMNS,
    POSITION_COLUMNS,
    STRING_COLUMNS,
    Schema,
    append_scores,
)
from helpers.tables.stimuli.layouts import WHOLE_TEXTS
from helpers.tables.stimuli.reader import Stimuli, read_stimuli
from helpers.tables.stimuli.spans import count_unspaced_letters
from helpers.text import normalise_text

# In characters. For a longer text, `scored_text` is an excerpt around the span.
MAX_FULL_TEXT_LENGTH, EXCERPT_STRIDE = 500, 100


@with_inference_state
def score_table(
    lm: LanguageModel,
    table: pd.DataFrame | str | Path | Stimuli,
    language: str = "en",
    *,
    unit: str = "bits",
    correction: bool | str = True,
    cache: bool = True,
    verbatim: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Score a table of sentences, targets, frames, words, regions or pairs.

    Args:
        lm: The result of `load_model`.
        table: A DataFrame, a file's path, or the result of `read_stimuli`.
        language: The code of the frequency list, such as "en", "de" or "yue".
        unit: "bits" or "nats".
        correction: The word-boundary correction, as in `score_spans`.
        cache: Whether to read and write cached scores.
        verbatim: Whether to score the characters as they are typed, without normalisation.
        **options: Column roles such as `text_column`, which default to the usual names, and
            `first_index`, `sep`, `whole`, `skip_bad_rows`, `encoding` and `sheet`.

    Returns:
        The table's rows, followed by surprisal, entropy, frequency, length, position and
        repetition columns.
    """
    scoring = ScoringOptions(MEASURES, unit, correction, cache, verbatim)
    if isinstance(table, Stimuli):
        stimuli = table
    else:
        stimuli = read_stimuli(table, language, verbatim=verbatim, **options)
    if stimuli.layout == WHOLE_TEXTS:
        scoring = replace(scoring.with_space_correction(), measures="surprisal")
    elif not stimuli.has_targets:
        scoring = replace(scoring.with_space_correction(), adjacent=True)
    reason = _find_no_frequency_reason(stimuli)
    measures = _measure_spans(lm, stimuli, scoring, None if reason else stimuli.language)
    scores = [_build_score_columns(stimuli, measures, suffix) for suffix in stimuli.span_indices]
    roles = {**stimuli.columns, **{role: [] for role in stimuli.disabled_roles}}
    schema = Schema(scoring.correction, roles, reason, unit=unit)
    scored = append_scores(
        stimuli.table.iloc[stimuli.row_indices], pd.concat(scores, axis=1), schema
    )
    if stimuli.cells is not None or len(scored) != len(stimuli.table):
        scored = scored.reset_index(drop=True)
    if reason:
        advice = Message("Check ", Parameter("language"), ".")
        warnings.warn(Message(f"zipf_frequency is left empty: {reason}. ", advice), stacklevel=4)
    elif misfit := find_model_misfit(_select_distinct_spans(stimuli, scores), unit):
        warnings.warn(
            f"Surprisal may not reflect context: {misfit}. Check that the model was trained on "
            "this language.",
            stacklevel=4,
        )
    return scored


def _select_distinct_spans(stimuli: Stimuli, scores: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the numeric `scores` of all versions without suffixes, with a row for each span."""
    versions = [
        table.select_dtypes("number").rename(columns=lambda name, s=suffix: name.removesuffix(s))
        for suffix, table in zip(stimuli.span_indices, scores, strict=True)
    ]
    first_rows = np.unique(np.concatenate([*stimuli.span_indices.values()]), return_index=True)[1]
    return pd.concat(versions, ignore_index=True).iloc[first_rows].astype(float)


def _find_no_frequency_reason(stimuli: Stimuli) -> str:
    """Test the frequency list on a sample of the texts' words. Return why it fails, or ""."""
    cells = stimuli.spans["word"].iloc[:: 1 + len(stimuli.spans) // 5000]
    words = [
        word for cell in cells for word in cell.split()[:50] if count_unspaced_letters(word) < 8
    ]
    return find_language_mismatch(
        pd.Series([w for w in words if any(map(str.isalpha, w))]), stimuli.language
    )


def _measure_spans(
    lm: LanguageModel, stimuli: Stimuli, options: ScoringOptions, language: str | None
) -> pd.DataFrame:
    """Measure each row's span and the two before it. The index is that of `stimuli.spans`."""
    previous = np.append(stimuli.spans["previous"], -1)
    span_indices = np.concatenate(list(stimuli.span_indices.values()))
    is_required = np.zeros(len(previous), dtype=bool)
    for indices in (span_indices, previous[span_indices], previous[previous[span_indices]]):
        is_required[indices] = True
    spans = stimuli.spans[is_required[:-1]]
    texts = [text if isinstance(text, str) else "".join(text) for text in stimuli.texts]
    for text_id in spans["text_id"].unique():
        check_text(texts[text_id], f"The text that begins {texts[text_id][:40]!r}")

    lexical = _compute_lexical_features(spans["word"], language)
    offsets = spans[["text_id", "start", "end"]].to_numpy()
    if stimuli.layout == WHOLE_TEXTS:
        scores = score_sentence_spans(lm, stimuli.texts, offsets, options)
    else:
        scores = pd.DataFrame(score_offsets(lm, stimuli.texts, offsets, options))
    excerpts = _get_excerpts(texts, offsets, options.verbatim)
    measures = pd.concat([spans.reset_index(drop=True), lexical, scores, excerpts], axis=1)
    measures = measures.set_axis(spans.index)
    if stimuli.layout != WHOLE_TEXTS:
        measures["earlier_occurrences"] = _count_repetitions(stimuli.spans, texts)
    return measures


def _count_repetitions(spans: pd.DataFrame, texts: list[str]) -> pd.Series:
    """Count the earlier occurrences of each of `spans` in its text and that text's context."""
    first_starts = spans.groupby("text_id")["start"].min()
    context_words = [
        (text_id, word, -index)
        for text_id, start in first_starts[first_starts > 0].items()
        for index, word in enumerate(texts[text_id][:start].split())
    ]
    dtypes = {"text_id": int, "word": object, "position_in_text": float}
    tables = [spans[list(dtypes)], pd.DataFrame(context_words, columns=list(dtypes))]
    words = pd.concat([table.astype(dtypes) for table in tables])
    counts = count_earlier_occurrences(words.assign(form=encode_word_forms(words["word"])))
    return counts.iloc[: len(spans)]


def _compute_lexical_features(span_texts: pd.Series, language: str | None) -> pd.DataFrame:
    """Aggregate each span's words. Frequency is NaN for punctuation, or if `language` is None."""
    codes, distinct_spans = pd.factorize(span_texts)
    words = pd.Series([span.split() for span in distinct_spans], dtype=object).explode().dropna()
    if language:
        features = look_up_frequencies(words, language)
    else:
        features = pd.DataFrame(np.nan, words.index, ["zipf_frequency", "frequency_from_parts"])
    features["length"] = get_word_lengths(words)
    by_span = features[features["length"] > 0].groupby(level=0)
    table = by_span.agg({"zipf_frequency": "mean", "frequency_from_parts": "max", "length": "sum"})
    table = table.assign(n_words=by_span.size()).reindex(range(len(distinct_spans)))
    return table.fillna({"length": 0, "n_words": 0}).iloc[codes].reset_index(drop=True)


def _get_excerpts(texts: list[str], offsets: np.ndarray, verbatim: bool) -> pd.Series:
    """Return each span's text as the model read it, or an excerpt if the text is long."""

    def get_excerpt(key: int) -> str:
        text_id, block = divmod(key, 2**32)
        text = texts[text_id]
        if len(text) > MAX_FULL_TEXT_LENGTH:
            start, end = max(block * EXCERPT_STRIDE - 60, 0), (block + 1) * EXCERPT_STRIDE + 40
            text = ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
        return text if verbatim else normalise_text(text)

    text_ids, starts, _ = offsets.T
    is_long = np.array(list(map(len, texts)))[text_ids] > MAX_FULL_TEXT_LENGTH
    codes, keys = pd.factorize(text_ids * 2**32 + np.where(is_long, starts // EXCERPT_STRIDE, 0))
    excerpts = pd.Categorical(list(map(get_excerpt, keys.tolist())))
    return pd.Series(excerpts.take(codes), name="scored_text")


def _build_score_columns(stimuli: Stimuli, measures: pd.DataFrame, suffix: str) -> pd.DataFrame:
    """Return the added columns of one version, with a row for each row of the result."""
    span_indices = stimuli.span_indices[suffix]

    def select_measures(indices: np.ndarray, names: list[str]) -> pd.DataFrame:
        return measures[names].reindex(indices).reset_index(drop=True)

    model_measures = [name for name in MEASURES if name in measures]
    word_counts = measures["n_words"].reindex(np.concatenate(list(stimuli.span_indices.values())))
    if stimuli.layout == WHOLE_TEXTS:
        names = ["scored_text", "text_id", "n_words"]
    else:
        names = ["word", "scored_text", "text_id", *POSITION_COLUMNS]
        names += ["earlier_occurrences"]
        names += ["n_words"] if (word_counts > 1).any() else []
    names += [*LEXICAL_COLUMNS, "frequency_from_parts", *model_measures, "n_tokens", "scoring_note"]
    blocks = [select_measures(span_indices, names)]
    if stimuli.layout != WHOLE_TEXTS:
        previous = np.append(stimuli.spans["previous"], -1)
        names = [*LEXICAL_COLUMNS, "earlier_occurrences"]
        lag_1 = select_measures(previous[span_indices], [*names, *model_measures])
        lag_2 = select_measures(previous[previous[span_indices]], [*names, "surprisal"])
        blocks += [lag_1.add_prefix("prev_"), lag_2.add_prefix("prev2_")]
    table = pd.concat(blocks, axis=1)
    table = table.rename(columns={"word": "scored_word", "text_id": "scored_text_id"})
    table["scoring_note"] = table["scoring_note"].where(span_indices >= 0, stimuli.notes[suffix])
    for name in table.columns.intersection(STRING_COLUMNS):
        codes, distinct_values = pd.factorize(table[name])
        table[name] = pd.Series([*distinct_values, ""], dtype="str").take(codes).array
    for name in table.columns.intersection(INTEGER_COLUMNS):
        table[name] = table[name].astype("Int64" if table[name].hasnans else "int64")
    return table.add_suffix(suffix)
