"""Locate each row's target in its text: by spelling, word index, character offsets or frame."""

import re
from collections import Counter
from functools import lru_cache

import numpy as np
import pandas as pd
import regex

from helpers.errors import Message, Parameter, UserError
from helpers.tables.columns import make_column_parameter
from helpers.tables.stimuli.spans import (
    Spans,
    compute_group_indices,
    factorize_texts,
    find_word_spans,
    record_row_errors,
)
from helpers.text import LETTER, NormalisedText, get_separator, is_blank, normalise_text, trim_span

type Location = tuple[int, int, int] | str  # text index, start and end; or an error message

TARGETS = "a target in each sentence"
BLANK = re.compile(
    r"_{2,}|(?<!\S)_(?!\w)|\{(?:target|word)?\}|[\[<](?:mask|blank|target)[\]>]", re.I
)
# An apostrophe is inside a word (can't), unless it starts a possessive (dog's) or ends an elided
# word (l'homme, dell'arte).
_ELIDED = rf"(?<!{LETTER})(?:[cdjlmnst]|\w*qu|(?:da|de|ne|su|a|que)ll|un)'(?=[aeiouyhà-ÿœ])"
_INSIDE_WORD = regex.compile(
    rf"(?<={LETTER}'?)(?<!{_ELIDED}){LETTER}|(?<={LETTER})'(?!s\b){LETTER}", regex.IGNORECASE
)
_INDEX_HINT = Message(
    "Check its spelling and its index, or set ", make_column_parameter("index", "none"), "."
)
_SPELLING_HINT = Message(
    "Check its spelling, or add a word_index column, or start and end columns. If it follows the "
    "sentence, name the sentence's column in ",
    make_column_parameter("frame"),
    ".",
)
_prepare_cached = lru_cache(maxsize=64)(NormalisedText)


def split_frame(frame: str, word: str) -> list[str]:
    """Split `frame` at its blanks. With none, `word` follows it, after a space if it needs one."""
    if len(segments := BLANK.split(frame)) > 1:
        return segments
    opening = re.sub(r"(?:\.\.\.|…)$", "", frame.rstrip()).rstrip()
    return [opening + get_separator(opening, word), ""]


def fill_frames(fields: pd.DataFrame, row_errors: np.ndarray) -> pd.DataFrame:
    """Insert each word into its frame's blank, or append it if the frame has none.

    Returns `fields` with text, start and end in place of frame. Updates `row_errors`.
    """
    codes = compute_group_indices(fields, ["frame", "word"])
    first_rows = fields.iloc[np.unique(codes, return_index=True)[1]]
    records = []
    for frame, word in zip(first_rows["frame"], first_rows["word"], strict=True):
        segments = split_frame(frame, word)
        start = len(segments[0])
        records.append((word.join(segments), start, start + len(word), len(segments) - 1))
    filled = pd.DataFrame(records, columns=["text", "start", "end", "blank_count"]).iloc[codes]
    has_several_blanks = filled.pop("blank_count").to_numpy() > 1
    record_row_errors(row_errors, has_several_blanks, "the frame has more than one blank.")
    return fields.drop(columns=["frame", "index"], errors="ignore").assign(
        **{role: filled[role].to_numpy() for role in filled}
    )


def find_targets(fields: pd.DataFrame, row_errors: np.ndarray, first_index: int | None) -> Spans:
    """Locate the target of each row.

    Args:
        fields: A column for each role: text, and any of word, index, start, end and prefix.
        row_errors: Each row's error message, or "". Updated in place.
        first_index: The index base, or None to infer it.

    Returns:
        The texts, with a span for each distinct target.
    """
    if ("start" in fields) != ("end" in fields):
        present, absent = ("start", "end") if "start" in fields else ("end", "start")
        raise UserError(
            "Offsets need both a start and an end. Set ",
            make_column_parameter(absent),
            ", or ",
            make_column_parameter(present, "none"),
            ".",
        )
    text_indices, texts, contexts = factorize_texts(fields)
    words = find_word_spans(texts)
    bounds = np.split(words[:, 1:].T, np.searchsorted(words[:, 0], range(1, len(texts))), axis=1)
    roles = [role for role in ("word", "index", "start", "end", "prefix") if role in fields]
    is_valid = row_errors == ""
    query_rows = fields[roles].assign(text=text_indices)[is_valid]
    query_indices = compute_group_indices(query_rows, list(query_rows))
    queries = query_rows.drop_duplicates().to_dict("records")

    def locate_all(base: int) -> list[Location]:
        locations: list[Location] = []
        for query in queries:
            index = query["text"]
            try:
                locations.append((index, *_locate_target(texts[index], bounds[index], query, base)))
            except UserError as error:
                locations.append(error.message)
        return locations

    if "index" not in fields or "start" in fields:
        first_index, locations = None, locate_all(0)
    elif first_index is None:
        locations_by_base = [locate_all(0), locate_all(1)]
        first_index = _infer_index_base(queries, locations_by_base)
        locations = locations_by_base[first_index]
    else:
        locations = locate_all(first_index)
    targets: dict[tuple, int] = {}
    target_indices = [
        -1 if isinstance(location, str) else targets.setdefault(location, len(targets))
        for location in locations
    ]
    messages = [location if isinstance(location, str) else "" for location in locations]
    span_indices = np.full(len(fields), -1)
    span_indices[is_valid] = np.array(target_indices, dtype=int)[query_indices]
    row_errors[is_valid] = np.array(messages, dtype=object)[query_indices]
    spans = np.array(list(targets), dtype=np.int64).reshape(-1, 3)
    return Spans(TARGETS, texts, words, span_indices, row_errors, spans, contexts, first_index)


def _infer_index_base(queries: list[dict], locations_by_base: list[list[Location]]) -> int:
    """Return the base that more queries fit. Raise `UserError` if the evidence is insufficient."""
    is_located = np.array(
        [[isinstance(x, tuple) for x in locations] for locations in locations_by_base], bool
    )
    if not is_located.any():
        return 1  # every row has an error under both bases
    supports = is_located & ~is_located[::-1]
    if "word" not in queries[0]:
        # Only the range of the indices is evidence, so one placeholder or typo must not decide. A
        # text's only index being 0 may mean that it has no target.
        query_counts = Counter(query["text"] for query in queries)
        supports[0] &= np.array([query_counts[query["text"]] > 1 for query in queries])
        supports[supports.sum(axis=1) < min(2, len(query_counts))] = False
    zero_count, one_count = supports.sum(axis=1)
    if zero_count == one_count:
        raise UserError(
            "The table does not show whether a sentence's first word has index 0 or 1. Set ",
            Parameter("first_index", 1),
            " or ",
            Parameter("first_index", 0),
            ".",
        )
    return int(one_count > zero_count)


def _locate_target(text: str, bounds: np.ndarray, query: dict, base: int) -> tuple[int, int]:
    """Return the offsets of `query` in `text`, whose words' offsets are `bounds`: (2, n_words)."""
    word = normalise_text(query.get("word", ""))
    if "start" in query:
        start, end = query["start"], query["end"]
        if not start < end <= len(text) or is_blank(text[start:end]):
            raise UserError(f"the span {start} to {end} is empty, reversed or out of range.")
        if word and normalise_text(text[start:end]).lower() != word.lower():
            raise UserError(
                f"the offsets give {text[start:end]!r:.80}, not {word!r:.80}. They count "
                "characters from 0, and end is one past the last."
            )
        return trim_span(text, start, end)
    prepared = _prepare_cached(text)
    low, high, scope = 0, len(prepared.text), "in its sentence"
    if "index" in query:
        if not 0 <= query["index"] - base < bounds.shape[1]:
            raise UserError(f"there is no word {query['index']} in {bounds.shape[1]} words.")
        low, high = bounds[:, query["index"] - base].tolist()
        if not word:
            return low, high
        scope = f"in word {query['index']}, {text[low:high]!r:.80}"
        low, high = prepared.to_normalised_offsets(np.array([[low, high]]))[0].tolist()
    elif "prefix" in query:
        low = len(normalise_text(query["prefix"]))
        high, scope = low + 3, "at the end of its context"
    starts = _find_occurrences(prepared.text, word, low, high)
    if len(starts) != 1:
        problem = f"occurs {len(starts)} times" if starts else "is not a whole word"
        hint = _INDEX_HINT if "index" in query else _SPELLING_HINT
        raise UserError(f"{word!r:.80} {problem} {scope}. ", hint)
    return tuple(
        prepared.to_original_offsets(np.array([[starts[0], starts[0] + len(word)]]))[0].tolist()
    )


def _find_occurrences(text: str, word: str, low: int, high: int) -> list[int]:
    """Return the offsets from `low` to `high` of whole-word matches: exact, else in any case."""
    window = text[low : high + len(word) - 1]
    for haystack, needle in ((window, word), (_fold_case(window), _fold_case(word))):
        starts, offset = [], haystack.find(needle)
        while offset >= 0:
            edges = (low + offset, low + offset + len(word))
            if not any(_INSIDE_WORD.match(text, edge) for edge in edges):
                starts.append(low + offset)
            offset = haystack.find(needle, offset + 1)
        if starts:
            break
    return starts


def _fold_case(text: str) -> str:
    return text.replace("İ", "i").lower()  # "İ".lower() has two characters, which shifts offsets
