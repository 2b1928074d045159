"""A span's surprisal from that of its tokens, with the word-boundary correction:

surprisal = summed - boundary_before + boundary_after
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import regex

from helpers.lm.model import LanguageModel
from helpers.lm.scoring.predict import compute_position_statistics
from helpers.lm.scoring.softmax import (
    BOUNDARY,
    ENTROPY,
    NO_BOUNDARY,
    SURPRISAL,
    WORD_END,
    build_reducer,
)
from helpers.lm.tokens import Text
from helpers.progress import ProgressCallback
from helpers.text import LETTER, UNSPACED

SCORING_NOTES = ["", "unknown character", "no context", "shares a token"]
_UNSPACED_PATTERN = regex.compile(UNSPACED)
_LETTER_PATTERN = regex.compile(LETTER)


@dataclass(frozen=True)
class SpanConfig:
    """How spans are scored.

    Attributes:
        boundary: The boundary term added after a span. "word" is for any token that cannot
            continue a word, whatever follows. "space" is for a space, if one follows, as
            published. None is no correction.
        with_entropy: Whether to compute the entropy before and after each span.
        adjacent: The spans are contiguous, so a token counts only for the span in which it starts.
    """

    boundary: str | None
    with_entropy: bool
    adjacent: bool


class _TokenizedTexts:
    """Concatenated texts, both as characters and as token slots.

    Each text is preceded by a newline, which is the character of its start slot. `ids`, `starts`,
    `ends` and the `is_` masks have one entry per slot. Offsets index `characters`.
    """

    def __init__(self, lm: LanguageModel, texts: list[Text]) -> None:
        strings = [text if isinstance(text, str) else "".join(text) for text in texts]
        concatenated = "".join(f"\n{string}" for string in strings)
        self.characters = np.frombuffer(concatenated.encode("utf-32-le"), dtype="U1")
        self.text_offsets = np.cumsum([1, *(len(string) + 1 for string in strings[:-1])])
        start_row = np.array([[lm.vocabulary.start_id or 0, -1, 0]])
        encoded = [np.concatenate([start_row, rows]) for rows in lm.vocabulary.encode(texts)]
        slot_counts = np.array([len(rows) for rows in encoded])
        self.start_slots = slot_counts.cumsum() - slot_counts
        text_indices = np.repeat(np.arange(len(texts)), slot_counts)
        # False in a text that is a tuple of words, which are tokenised separately.
        self.is_string = np.array([isinstance(text, str) for text in texts])[text_indices]
        self.ids, self.starts, self.ends = np.concatenate(encoded).T.copy()
        self.starts += self.text_offsets[text_indices]
        self.ends += self.text_offsets[text_indices]
        # A token of zero width would otherwise belong to no word.
        self.ends = np.maximum(self.ends, self.starts + 1)
        self.is_start_slot = np.zeros(len(self.ids), dtype=bool)
        self.is_start_slot[self.start_slots] = True
        self.nonspace_offsets = np.flatnonzero(~np.strings.isspace(self.characters))

    def get_span_offsets(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and end offsets of `spans` in the concatenated characters."""
        starts, ends = spans[:, 1:].T + self.text_offsets[spans[:, 0]]
        return starts, ends

    def count_nonspace(self, offsets: np.ndarray) -> np.ndarray:
        """Return the number of non-whitespace characters before each of `offsets`."""
        return np.searchsorted(self.nonspace_offsets, offsets)

    def find_span_slots(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return, for each span, the slot before its first token and the slot of its last."""
        before = np.searchsorted(np.maximum.accumulate(self.ends), starts, side="right") - 1
        last = np.searchsorted(self.starts, ends) - 1
        # Whitespace-only tokens belong to the next word.
        has_content = self.count_nonspace(self.ends) > self.count_nonspace(self.starts)
        content_slots = np.where(self.is_start_slot | has_content, np.arange(len(self.ids)), 0)
        return np.maximum.accumulate(content_slots)[before], last

    def is_unspaced_script(self, nonspace_indices: np.ndarray) -> np.ndarray:
        """Return whether each indexed non-whitespace character is in a script without spaces."""
        offsets = self.nonspace_offsets[nonspace_indices.clip(0, len(self.nonspace_offsets) - 1)]
        return self.match_characters(_UNSPACED_PATTERN, offsets)

    def match_characters(self, pattern: regex.Pattern, offsets: np.ndarray) -> np.ndarray:
        """Return whether `pattern` matches at each offset. The end wraps to the first newline."""
        unique, inverse = np.unique(self.characters.take(offsets, mode="wrap"), return_inverse=True)
        return np.array([bool(pattern.match(character)) for character in unique.tolist()])[inverse]


@dataclass(frozen=True)
class _Alignment:
    """The tokens of each span. Every array has shape (spans,)."""

    ends: np.ndarray  # the span's end offset in the concatenated characters
    before: np.ndarray  # the slot before its first token
    last: np.ndarray  # the slot of its last token
    shares_token: np.ndarray  # a token extends outside the span
    is_dropped: np.ndarray  # the tokenizer omitted the whole span

    def sum_positions(self, values: np.ndarray) -> np.ndarray:
        """Return each span's sum of `values[before:last]`."""
        return np.add.reduceat(values, np.column_stack([self.before, self.last]).ravel())[::2]


@dataclass(frozen=True)
class _BoundaryTerms:
    """The boundary term at one edge of each span. Both arrays have shape (spans,)."""

    applies: np.ndarray
    columns: np.ndarray  # BOUNDARY, NO_BOUNDARY or WORD_END

    def get_values(self, statistics: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Return each term from the rows `slots` of `statistics`, or 0 where none applies."""
        return np.where(self.applies, statistics[slots, self.columns], 0)


def compute_span_measures(
    lm: LanguageModel,
    texts: list[Text],
    spans: np.ndarray,
    config: SpanConfig,
    report_progress: ProgressCallback,
) -> pd.DataFrame:
    """Compute the measures of each span, in nats.

    Args:
        lm: The model.
        texts: The texts, exactly as the model reads them.
        spans: Shape (spans, 3): a text index, a start offset and an end offset.
        config: The boundary term, and whether to compute entropy.
        report_progress: Called with each further fraction of the work that is complete.

    Returns:
        A row for each span: n_tokens, surprisal, note (an index into SCORING_NOTES), rescore_from,
        and optionally entropy_before and entropy_after. Where rescore_from is not -1, the span
        must be scored again in the part of its text from that offset to the span's end.
    """
    tokens = _TokenizedTexts(lm, texts)
    alignment = _align_spans(tokens, spans, config.adjacent)
    before, last = alignment.before, alignment.last
    start_terms, end_terms = _select_boundary_terms(lm, tokens, alignment, config.boundary)
    end_slots = last[end_terms.applies | config.with_entropy]
    statistics = _compute_slot_statistics(
        lm, tokens, alignment, end_slots, config.with_entropy, report_progress
    )

    # Boundary terms inside a span cancel, which leaves the two at its edges.
    summed = alignment.sum_positions(statistics[:, SURPRISAL])
    boundary_before = start_terms.get_values(statistics, before)
    boundary_after = end_terms.get_values(statistics, last)
    surprisal = np.maximum(summed - boundary_before + boundary_after, 0)

    is_unknown = _find_unknown_spans(lm, tokens, alignment)
    table = pd.DataFrame(
        {
            "n_tokens": np.where(alignment.is_dropped, 0, last - before),
            "surprisal": np.where(is_unknown | (before == last), np.nan, surprisal),
            "note": np.select([is_unknown, np.isnan(surprisal), alignment.shares_token], [1, 2, 3]),
            "rescore_from": -1,
        }
    )
    if config.boundary == "word":
        table["rescore_from"] = _find_rescore_offsets(lm, tokens, alignment, spans[:, 0])
    if config.with_entropy:
        entropy = statistics[:, ENTROPY]
        table["entropy_before"] = np.where(alignment.is_dropped, np.nan, entropy[before])
        table["entropy_after"] = np.where(is_unknown, np.nan, entropy[last])
    return table


def _align_spans(tokens: _TokenizedTexts, spans: np.ndarray, adjacent: bool) -> _Alignment:
    starts, ends = tokens.get_span_offsets(spans)
    before, last = tokens.find_span_slots(starts, ends)
    first_token_starts = tokens.starts[np.minimum(before + 1, len(tokens.ids) - 1)]
    overlaps_start = tokens.count_nonspace(first_token_starts) < tokens.count_nonspace(starts)
    overlaps_end = tokens.count_nonspace(tokens.ends[last]) > tokens.count_nonspace(ends)
    if adjacent:
        before = before + (overlaps_start & (before < last))
    is_dropped = tokens.ends[last] <= starts
    return _Alignment(ends, before, last, overlaps_start | overlaps_end, is_dropped)


def _select_boundary_terms(
    lm: LanguageModel, tokens: _TokenizedTexts, alignment: _Alignment, boundary: str | None
) -> tuple[_BoundaryTerms, _BoundaryTerms]:
    """Return the terms to subtract at the spans' starts, and the terms to add at their ends."""
    is_space_initial = lm.vocabulary.space_initial_mask
    is_text_end = np.append(tokens.is_start_slot[1:], True)
    precedes_space = np.append(is_space_initial[tokens.ids[1:]], False) & ~is_text_end
    columns = np.where(tokens.is_start_slot & ~precedes_space, NO_BOUNDARY, BOUNDARY)
    is_corrected = np.zeros_like(is_text_end)
    if boundary and is_space_initial.any():
        # The script is that of the preceding character, or at a start slot of the following one.
        neighbours = np.where(tokens.is_start_slot, 0, -1) + tokens.count_nonspace(tokens.ends)
        is_corrected = tokens.is_string & ~tokens.is_unspaced_script(neighbours)
    has_term = is_corrected & (tokens.is_start_slot | precedes_space | is_text_end)

    before, last = alignment.before, alignment.last
    start_terms = _BoundaryTerms(has_term[before], columns[before])
    if boundary != "word":
        return start_terms, _BoundaryTerms(has_term[last], columns[last])
    applies = is_corrected[last] & _is_word_end(tokens, alignment.ends)
    return start_terms, _BoundaryTerms(applies, np.full(len(last), WORD_END))


def _is_word_end(tokens: _TokenizedTexts, offsets: np.ndarray) -> np.ndarray:
    precedes_letter = tokens.match_characters(_LETTER_PATTERN, offsets)
    return ~precedes_letter | tokens.match_characters(_UNSPACED_PATTERN, offsets - 1)


def _compute_slot_statistics(
    lm: LanguageModel,
    tokens: _TokenizedTexts,
    alignment: _Alignment,
    end_slots: np.ndarray,
    with_entropy: bool,
    report_progress: ProgressCallback,
) -> np.ndarray:
    """Return shape (slots + 1, 5): zero except before the spans' tokens and at `end_slots`."""
    slot_count, column_count = len(tokens.ids), ENTROPY + 1
    start_counts = np.bincount(alignment.before, minlength=slot_count)
    end_counts = np.bincount(alignment.last, minlength=slot_count)
    is_required = (start_counts - end_counts).cumsum() > 0
    is_required[end_slots] = True
    positions = np.flatnonzero(is_required)
    statistics = np.zeros((slot_count + 1, column_count))
    reducer = build_reducer(lm, with_entropy)
    statistics[positions] = compute_position_statistics(
        lm, tokens.ids, tokens.start_slots, positions, reducer, report_progress, column_count
    )
    return statistics


def _find_unknown_spans(
    lm: LanguageModel, tokens: _TokenizedTexts, alignment: _Alignment
) -> np.ndarray:
    """Return whether each span contains the unknown token, or was dropped by the tokenizer."""
    precedes_unknown = np.append(tokens.ids[1:] == lm.vocabulary.unknown_id, False)
    has_unknown = alignment.sum_positions(precedes_unknown.astype(int)) > 0
    return alignment.is_dropped | (has_unknown & (alignment.before < alignment.last))


def _find_rescore_offsets(
    lm: LanguageModel, tokens: _TokenizedTexts, alignment: _Alignment, text_indices: np.ndarray
) -> np.ndarray:
    """Return the offset at which to start rescoring each span whose last token extends past the
    end of its word, and -1 for the other spans."""
    ends, last = alignment.ends, alignment.last
    needs_rescore = tokens.is_string[last] & _is_word_end(tokens, ends) & (tokens.ends[last] > ends)
    # Dropping whole strides from the start of a long text leaves the span's window unchanged.
    start_slots, stride = tokens.start_slots[text_indices], lm.window // 2
    skip_counts = np.maximum((alignment.before - start_slots - lm.window) // stride, 0) * stride
    offsets = tokens.ends[start_slots + skip_counts] - tokens.text_offsets[text_indices]
    return np.where(needs_rescore, np.where(skip_counts, offsets, 0), -1)


def get_token_ids(lm: LanguageModel, texts: list[Text], spans: np.ndarray) -> list[np.ndarray]:
    """Return the token ids of each of `spans` (text index, start, end), tokenised in `texts`."""
    tokens = _TokenizedTexts(lm, texts)
    before, last = tokens.find_span_slots(*tokens.get_span_offsets(spans))
    return [tokens.ids[start + 1 : stop + 1] for start, stop in zip(before, last, strict=True)]
