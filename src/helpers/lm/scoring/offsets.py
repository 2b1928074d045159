"""The core of every scoring function: normalise texts, then score their spans in cached chunks."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from helpers.cache import Cache
from helpers.errors import Parameter, UserError, check_flag
from helpers.lm.chunks import ChunkedTask, map_cached_chunks
from helpers.lm.fast import with_inference_state
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.surprisal import SCORING_NOTES, SpanConfig, compute_span_measures
from helpers.lm.tokens import Text
from helpers.progress import ProgressCallback
from helpers.text import NormalisedText, trim_span

SCORING_TASK = ChunkedTask(Cache("scores", __name__), "Scoring", "scores of")
MEASURES = ("surprisal", "entropy_before", "entropy_after", "entropy_reduction")
NATS_PER_UNIT = {"bits": math.log(2), "nats": 1.0}
CHARACTERS_PER_CHUNK = (
    250_000  # characters scored and cached together: this bounds memory and lost work
)
MIN_CHARACTERS_FOR_CACHING = 1_000  # in a smaller job, hashing the weights costs too much


@dataclass
class ScoringOptions:
    """The validated arguments that the scoring functions share.

    `score_words` documents all but `adjacent`, which says that the spans are contiguous, so that a
    token counts only for the span in which it starts.
    """

    measures: Any = ("surprisal",)
    unit: str = "bits"
    correction: bool | str = True
    cache: bool = True
    verbatim: bool = False
    adjacent: bool = False

    def __post_init__(self) -> None:
        argument = self.measures
        self.measures = list(argument) if pd.api.types.is_list_like(argument) else [argument]
        if not self.measures or any(name not in MEASURES for name in self.measures):
            raise UserError(f"measures must be among {', '.join(MEASURES)}, not {argument!r}.")
        self.measures = list(map(str, self.measures))
        if self.unit not in list(NATS_PER_UNIT):
            raise UserError(Parameter("unit"), f" must be 'bits' or 'nats', not {self.unit!r}.")
        if self.correction not in (True, False, "space"):
            raise UserError(f"correction must be 'space', True or False, not {self.correction!r}.")
        check_flag("verbatim", self.verbatim)
        check_flag("cache", self.cache)

    def with_space_correction(self) -> "ScoringOptions":
        """Return a copy for whitespace-delimited words, in which any correction is "space"."""
        return replace(self, correction=self.correction and "space")


@with_inference_state
def score_offsets(
    lm: LanguageModel, texts: list[Text], spans: np.ndarray, options: ScoringOptions
) -> dict[str, Any]:
    """Score spans that are given as character offsets.

    Args:
        lm: The model.
        texts: The texts, before normalisation.
        spans: Shape (spans, 3): a text index, a start offset and an end offset.
        options: The measures, and how to compute them.

    Returns:
        Arrays of shape (spans,) by column name: n_tokens, the measures and scoring_note.
    """
    boundary = "space" if options.correction == "space" else "word" if options.correction else None
    config = SpanConfig(boundary, options.measures != ["surprisal"], options.adjacent)
    if not options.verbatim:
        texts, spans = _normalize_texts(texts, spans)
    columns = _score_in_chunks(lm, texts, spans, config, options.cache)
    if len(rows := np.flatnonzero(columns["rescore_from"] >= 0)):
        # A token extends past these words' ends, so score them in texts truncated there.
        text_indices, starts, ends = spans[rows].T
        offsets = columns["rescore_from"][rows].astype(int)
        truncated = [texts[i][a:b] for i, a, b in zip(text_indices, offsets, ends, strict=True)]
        shifted_spans = np.column_stack([np.arange(len(rows)), starts - offsets, ends - offsets])
        rescored = _score_in_chunks(lm, truncated, shifted_spans, config, options.cache)
        for name, values in rescored.items():
            columns[name][rows] = values
    if config.with_entropy:
        columns["entropy_reduction"] = columns["entropy_before"] - columns["entropy_after"]
    return {
        "n_tokens": columns["n_tokens"].astype(int),
        **{name: columns[name] / NATS_PER_UNIT[options.unit] for name in options.measures},
        "scoring_note": pd.array(SCORING_NOTES, dtype="str").take(columns["note"].astype(int)),
    }


def _normalize_texts(texts: list[Text], spans: np.ndarray) -> tuple[list[Text], np.ndarray]:
    """Return the normalised `texts`, and `spans` with their offsets mapped into them."""
    texts, spans = list(texts), spans.copy()
    order = np.argsort(spans[:, 0], kind="stable")
    text_indices, first_rows = np.unique(spans[order, 0], return_index=True)
    row_ranges = pairwise([*first_rows, len(spans)])
    for index, (start_row, stop_row) in zip(text_indices, row_ranges, strict=True):
        text = texts[index]
        original = text if isinstance(text, str) else "".join(text)
        normalized = NormalisedText(original)
        if normalized.text == original:
            continue
        rows = order[start_row:stop_row]
        mapped_offsets = normalized.to_normalised_offsets(spans[rows, 1:]).tolist()
        spans[rows, 1:] = [trim_span(normalized.text, start, end) for start, end in mapped_offsets]
        if isinstance(text, str):
            texts[index] = normalized.text
        else:
            word_offsets = np.array(list(pairwise(accumulate(map(len, text), initial=0))))
            word_ranges = pairwise([0, *normalized.to_normalised_offsets(word_offsets)[:, 1]])
            texts[index] = tuple(normalized.text[a:b] for a, b in word_ranges if b > a)
    return texts, spans


def _plan_chunks(lengths: list[int]) -> Iterator[tuple[int, int]]:
    """Yield the start and stop index of each chunk of texts with these `lengths`."""
    start, character_count = 0, 0
    for stop, length in enumerate(lengths, start=1):
        character_count += length
        if character_count >= CHARACTERS_PER_CHUNK or stop == len(lengths):
            yield start, stop
            start, character_count = stop, 0


def _score_in_chunks(
    lm: LanguageModel, texts: list[Text], spans: np.ndarray, config: SpanConfig, cache: bool
) -> dict[str, np.ndarray]:
    # Duplicate texts are scored once, and texts without a span are skipped.
    index_by_text: dict[Text, int] = {}
    text_indices, inverse = np.unique(spans[:, 0], return_inverse=True)
    stripped = (t.rstrip() if isinstance(t, str) else t for t in (texts[i] for i in text_indices))
    unique_indices = [index_by_text.setdefault(text, len(index_by_text)) for text in stripped]
    span_texts = np.array(unique_indices, dtype=int)[inverse]
    texts = list(index_by_text)
    order = np.argsort(span_texts, kind="stable")
    spans = np.column_stack([span_texts, spans[:, 1:]])[order]

    lengths = list(map(_get_text_length, texts))
    chunks = []
    for start, stop in _plan_chunks(lengths):
        rows = slice(*np.searchsorted(spans[:, 0], [start, stop]))
        chunks.append((texts[start:stop], spans[rows] - [start, 0, 0]))

    def score_chunk(
        chunk: tuple[list[Text], np.ndarray], report_progress: ProgressCallback
    ) -> pd.DataFrame:
        return compute_span_measures(lm, *chunk, config, report_progress)

    cache = cache and sum(lengths) >= MIN_CHARACTERS_FOR_CACHING
    tables = map_cached_chunks(
        lm, SCORING_TASK, score_chunk, chunks, asdict(config), cache, _get_chunk_length
    )
    columns = ["n_tokens", "note", "rescore_from", "surprisal"]
    if config.with_entropy:
        columns += ["entropy_before", "entropy_after"]
    values = np.empty((len(columns), len(spans)))
    if tables:
        values[:, order] = pd.concat(tables)[columns].to_numpy().T
    return dict(zip(columns, values, strict=True))


def _get_text_length(text: Text) -> int:
    return len(text) if isinstance(text, str) else sum(map(len, text))


def _get_chunk_length(chunk: tuple[list[Text], np.ndarray]) -> int:
    return sum(map(_get_text_length, chunk[0]))
