"""Reconstruct texts from a table with a row for each word or region.

A reading is one participant's consecutive rows for one text. Besides the roles, `fields` has the
columns `row` (the row's offset), `form` (a code for the normalised word) and `key` (for its text).
"""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd

from helpers.errors import Message, UserError
from helpers.tables.columns import make_column_parameter
from helpers.tables.stimuli.detokenize import get_separators
from helpers.tables.stimuli.spans import (
    Spans,
    check_word_count,
    compute_group_indices,
    factorize_texts,
    record_row_errors,
)
from helpers.text import is_mostly_unspaced, normalise_text

WORDS, REGIONS = "a row for each word", "a row for each region"
_ID_HINT = Message(
    "Name every column that identifies a text in ", make_column_parameter("sentence_id"), "."
)
_INDEX_HINT = Message(
    " If rows are repeated or missing, add word indices and set ",
    make_column_parameter("index"),
    ".",
)


def join_rows(
    fields: pd.DataFrame,
    unassigned: pd.DataFrame,
    row_errors: np.ndarray,
    has_regions: bool,
    language: str,
    first_index: int | None,
) -> Spans:
    """Join rows of words or regions into texts.

    Args:
        fields: A column for each role: word, at least one id, and optionally index.
        unassigned: The table's columns without a role, which may explain an error.
        row_errors: Each row's error message, or "". Updated in place.
        has_regions: Whether rows are regions, which may be empty.
        language: The language code, for detokenisation.
        first_index: The index base, or None to infer it.

    Returns:
        The texts, with a span for each word or region.
    """
    codes, spellings = pd.factorize(fields["word"])
    # Two participants' rows may spell one word with different apostrophes.
    form_codes, forms = pd.factorize(pd.Series(list(map(normalise_text, spellings)), dtype=object))
    fields = fields.assign(form=form_codes[codes])
    is_empty = np.array([not form for form in forms])[fields["form"]]
    if not has_regions:
        record_row_errors(row_errors, is_empty, "there is no word. Fill it in, or delete the row.")
        is_multiline = fields["word"].str.contains(r"[\r\n]").to_numpy(bool)
        message = "the word contains a line break. Look for an unmatched quotation mark."
        record_row_errors(row_errors, is_multiline, message)
    fields["key"] = _compute_text_keys(fields)
    if "index" in fields:
        _check_indices(fields, row_errors)
        lowest = fields["index"].where(fields["index"] >= 0, 1).min()
        base = min(int(lowest), 1 if first_index is None else first_index)
    else:
        fields["index"], base = _assign_indices(fields, unassigned, row_errors), None
    # A text is usable up to its first index without a valid row.
    valid = fields[row_errors == ""].drop_duplicates(["key", "index"]).sort_values(["key", "index"])
    check_word_count(len(valid))
    missing_index = _find_first_missing_index(fields, valid, 1 if base is None else base)
    is_after_gap = fields["index"].to_numpy() > missing_index
    for _, rows in fields[is_after_gap & (row_errors == "")].groupby("key")["row"]:
        row_errors[rows] = (
            f"the text lacks the word numbered {missing_index[rows.iloc[0]]}, so later words have "
            "no context. Add a row for that word."
        )
    valid = valid[~is_after_gap[valid["row"]] & ~is_empty[valid["row"]]]

    texts, contexts, words, word_indices = _build_texts(valid, language)
    if len(words) == len(texts) > 1 and not any(contexts) and not has_regions:
        raise UserError(
            "Each word would be scored with no context. Name the sentences in ",
            make_column_parameter("text"),
            ".",
        )
    valid_keys = pd.MultiIndex.from_frame(valid[["key", "index"]])
    valid_rows = valid_keys.get_indexer(pd.MultiIndex.from_frame(fields[["key", "index"]]))
    span_indices = np.where(row_errors == "", np.append(word_indices, -1)[valid_rows], -1)
    layout = REGIONS if has_regions else WORDS
    return Spans(layout, texts, words, span_indices, row_errors, None, contexts, base)


def _compute_text_keys(fields: pd.DataFrame) -> np.ndarray:
    """Return each row's text key. Ids restart in each story, and conditions are separate texts."""
    trial_roles = [role for role in ("participant", "trial") if role in fields]
    by = [role for role in ("sentence_id", "item", "story") if role in fields][:1] or trial_roles
    for role in ("story", "item", "condition", "context"):
        if role in fields and role not in by and _separates_texts(fields, by, role):
            by.append(role)
    if "trial" in fields and "index" in fields and _count_conflicts(fields, by):
        by = list(dict.fromkeys([*by, *trial_roles]))
    return compute_group_indices(fields, by)


def _count_conflicts(fields: pd.DataFrame, by: list[str]) -> int:
    """Count the rows whose word differs from that of the first row with their `by` and index."""
    first_forms = fields.groupby([*by, "index"], sort=False)["form"].transform("first")
    return int((fields["form"] != first_forms).sum())


def _separates_texts(fields: pd.DataFrame, by: list[str], role: str) -> bool:
    """Return whether `role` labels whole texts. A condition may instead label words in a text."""
    groups, subgroups = (
        compute_group_indices(fields, by),
        compute_group_indices(fields, [*by, role]),
    )
    if groups.max() == subgroups.max():
        return False
    if "index" in fields:
        if _count_conflicts(fields, [*by, role]) < _count_conflicts(fields, by):
            # Word-level labels also resolve conflicts, but their subgroups start mid-text.
            start_indices = fields["index"].groupby(subgroups).min()
            return bool((start_indices == fields["index"].min()).mean() > 0.6)
        rows = fields.assign(group=groups).drop_duplicates(["group", "index"])
        rows = rows.sort_values(["group", "index"])
    else:
        groups = compute_group_indices(fields, [*by, *fields.columns.intersection(["participant"])])
        rows = fields.assign(group=groups).sort_values("group", kind="stable")
    starts_group = np.diff(rows["group"], prepend=-1) != 0
    starts = np.flatnonzero(starts_group | (np.diff(subgroups[rows["row"]], prepend=-1) != 0))
    is_lowercase = rows["word"].iloc[starts].str[:1].str.islower().to_numpy(bool)
    group_is_lowercase = is_lowercase[starts_group[starts]][starts_group[starts].cumsum() - 1]
    is_text = (np.diff(starts, append=len(rows)) > 1) & (group_is_lowercase | ~is_lowercase)
    later_is_text = is_text[~starts_group[starts]]
    return not len(later_is_text) or bool(later_is_text.mean() >= 0.75)


def _check_indices(fields: pd.DataFrame, row_errors: np.ndarray) -> None:
    valid = fields[row_errors == ""]
    first_rows = valid.groupby(["key", "index"], sort=False)["row"].transform("first").to_numpy()
    differs = valid["form"].to_numpy() != fields["form"].to_numpy()[first_rows]
    rows = valid["row"].to_numpy()[differs]
    _record_conflicts(fields, rows, first_rows[differs], row_errors, _ID_HINT)


def _record_conflicts(
    fields: pd.DataFrame,
    rows: np.ndarray,
    other_rows: np.ndarray,
    row_errors: np.ndarray,
    hint: str,
) -> None:
    """Record an error for every row of each text in which `rows` conflict with `other_rows`."""
    keys = fields["key"].to_numpy()
    messages = np.full(keys.max() + 1, "", dtype=object)
    for conflict in np.unique(keys[rows], return_index=True)[1]:
        pair = [rows[conflict], other_rows[conflict]]
        (label, word), (other_label, other_word) = fields["word"].iloc[pair].items()
        messages[keys[pair[0]]] = Message(
            f"row {label} has {word!r:.60} where row {other_label} of the same text has "
            f"{other_word!r:.60}. ",
            hint,
        )
    record_row_errors(row_errors, messages[keys] != "", messages[keys])


def _assign_indices(
    fields: pd.DataFrame, unassigned: pd.DataFrame, row_errors: np.ndarray
) -> np.ndarray:
    """Return each row's 1-based index in its reading, and record readings that disagree."""
    row_count = len(fields)
    order = np.arange(row_count)
    if "participant" in fields:
        order = np.argsort(compute_group_indices(fields, ["participant"]), kind="stable")
    groups = compute_group_indices(
        fields, list(fields.columns.intersection(["key", "participant"]))
    )[order]
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    indices = np.empty(row_count, dtype=int)
    indices[order] = np.arange(row_count) - np.repeat(starts, np.diff(starts, append=row_count)) + 1
    readings = np.split(order, starts[1:])
    forms, keys = fields["form"].to_numpy(), fields["key"].to_numpy()
    _check_for_merged_readings(readings, forms, unassigned)
    first_readings: dict[int, np.ndarray] = {}
    conflicts = []
    for reading in readings:
        first = first_readings.setdefault(keys[reading[0]], reading)
        if not np.array_equal(forms[reading], forms[first]):
            length = min(len(reading), len(first))
            offset = int(np.append(forms[reading[:length]] != forms[first[:length]], True).argmax())
            conflicts.append([rows[min(offset, len(rows) - 1)] for rows in (reading, first)])
    if conflicts:
        rows, other_rows = np.array(conflicts).T
        _record_conflicts(fields, rows, other_rows, row_errors, Message(_ID_HINT, _INDEX_HINT))
    repeated = [key for key, rows in first_readings.items() if _is_repeated(forms[rows].tolist())]
    message = Message(
        "the text repeats itself. Name the participants in ",
        make_column_parameter("participant"),
        ".",
        _INDEX_HINT,
    )
    record_row_errors(row_errors, np.isin(keys, repeated), message)
    return indices


def _compute_dice_coefficient(first: list[int], second: list[int]) -> float:
    return 2 * (Counter(first) & Counter(second)).total() / (len(first) + len(second))


def _is_repeated(forms: list[int]) -> bool:
    """Return whether `forms` is several readings of a text, concatenated or interleaved."""
    if len(forms) < 4:
        return False
    sequence = "".join(f"{form} " for form in forms)
    is_periodic = (sequence * 2).find(sequence, 1) < len(sequence)
    if is_periodic or 2 * sum(a == b for a, b in pairwise(forms)) >= len(forms):
        return True
    # A reading may lack a word, so also look for an approximate repeat of the first words.
    for restart in [index for index in range(3, len(forms) - 1) if forms[index] == forms[0]][:50]:
        length = min(restart, 30)
        if _compute_dice_coefficient(forms[:length], forms[restart : restart + length]) >= 0.75:
            return True
    return False


def _check_for_merged_readings(
    readings: list[np.ndarray], forms: np.ndarray, unassigned: pd.DataFrame
) -> None:
    """Raise `UserError` if an `unassigned` column splits readings into near-identical blocks."""
    sample = readings[:: 1 + len(readings) // 200]
    rows, ends = np.concatenate(sample), np.cumsum(list(map(len, sample)))
    for name in unassigned:
        codes = pd.factorize(unassigned[name].iloc[rows].astype(str))[0]
        is_repeat = []
        for reading, reading_codes in zip(sample, np.split(codes, ends[:-1]), strict=True):
            changes = np.flatnonzero(np.diff(reading_codes)) + 1
            if len(changes):
                first, second = (forms[b].tolist() for b in np.split(reading, changes[:2])[:2])
                is_long = min(len(first), len(second)) > 1
                is_repeat.append(is_long and _compute_dice_coefficient(first, second) >= 0.6)
                label = unassigned.index[reading[changes[0]]]
        if is_repeat and np.mean(is_repeat) > 0.5:
            raise UserError(
                f"Where {name} changes, as in row {label}, the text restarts. If it identifies "
                "participants, set ",
                make_column_parameter("participant", name),
                ". If it identifies conditions, set ",
                make_column_parameter("condition", name),
                ".",
            )


def _find_first_missing_index(fields: pd.DataFrame, valid: pd.DataFrame, base: int) -> np.ndarray:
    """Return, for each row of `fields`, the first index of its text that is not in `valid`."""
    # Indices may run through a file or a story. Otherwise every text starts at `base`.
    is_continuous = valid["index"].is_unique
    for role in fields.columns.intersection(["story", "item"]):
        has_several_texts = valid["key"].nunique() > valid[role].nunique()
        is_continuous |= has_several_texts and not valid.duplicated([role, "index"]).any()
    starts = np.full(fields["key"].max() + 1, base)
    if is_continuous:
        lowest = fields["index"].where(fields["index"] >= 0).groupby(fields["key"].to_numpy()).min()
        starts = lowest.fillna(0).to_numpy(int, copy=True)
        # A text that starts in lower case, straight after an absent index, lacks its first word.
        first_rows = valid.drop_duplicates("key")
        follows_gap = (first_rows["index"] > 1) & ~(first_rows["index"] - 1).isin(fields["index"])
        starts[first_rows["key"][follows_gap & first_rows["word"].str[:1].str.islower()]] -= 1
    expected = starts[valid["key"]] + valid.groupby("key").cumcount().to_numpy()
    contiguous_counts = np.bincount(valid["key"], valid["index"] == expected, len(starts))
    return (starts + contiguous_counts.astype(int))[fields["key"]]


def _build_texts(
    valid: pd.DataFrame, language: str
) -> tuple[list[str], list[str], np.ndarray, np.ndarray]:
    """Return the distinct texts, their contexts and word spans, and each `valid` row's span."""
    cells = valid["word"].tolist()
    row_contexts = valid["context"].tolist() if "context" in valid else [""] * len(valid)
    boundaries = [*np.flatnonzero(np.diff(valid["key"], prepend=-1)).tolist(), len(valid)]
    first_spans: dict[tuple, int] = {}
    texts, contexts = [], []
    word_lengths: list[int] = []
    separator_lengths: list[int] = []
    span_indices: list[int] = []
    for start, stop in pairwise(boundaries):
        words = cells[start:stop]
        first_span = first_spans.setdefault((row_contexts[start], *words), len(word_lengths))
        if first_span == len(word_lengths):
            separators = get_separators(words, language)
            if is_mostly_unspaced("".join(words)):  # tokenised separately; spaces are removed later
                separators = ["", *[" "] * (len(words) - 1)]
            texts.append("".join(map(str.__add__, separators, words)))
            contexts.append(row_contexts[start])
            word_lengths += map(len, words)
            separator_lengths += map(len, separators)
        span_indices += range(first_span, first_span + len(words))
    text_ids = np.repeat(np.arange(len(texts)), [len(key) - 1 for key in first_spans]).astype(int)
    widths = pd.Series(np.add(word_lengths, separator_lengths), dtype=int)
    ends = widths.groupby(text_ids).cumsum().to_numpy()
    spans = np.column_stack([text_ids, ends - np.array(word_lengths, dtype=np.int64), ends])
    return texts, contexts, spans, np.array(span_indices, dtype=int)


def align_rows(fields: pd.DataFrame, row_errors: np.ndarray) -> Spans | None:
    """Align the word column of `fields` with its text column, ignoring whitespace.

    Returns a span for each word or region, with `row_errors` unchanged, or None unless consecutive
    rows concatenate to each text.
    """
    text_indices, texts, contexts = factorize_texts(fields)
    unspaced = ["".join(text.split()) for text in texts]
    spans: dict[tuple[int, int, int], int] = {}
    span_indices, current, offset = [], text_indices[0], 0
    for index, word in zip(text_indices.tolist(), fields["word"], strict=True):
        word = "".join(word.split())
        if offset == len(unspaced[current]) and (word or index != current):
            current, offset = index, 0
        if index != current or not unspaced[index].startswith(word, offset):
            return None
        if word == unspaced[index]:
            return None
        span = (index, offset, offset + len(word))
        span_indices.append(spans.setdefault(span, len(spans)) if word else -1)
        offset += len(word)
    # Every reading must be complete, and segment its text in the same way.
    covered_length = sum(end - start for _, start, end in spans)
    if offset < len(unspaced[current]) or covered_length != sum(map(len, unspaced)):
        return None
    offsets = [[i for i, character in enumerate(text) if not character.isspace()] for text in texts]
    words = np.array([(i, offsets[i][start], offsets[i][end - 1] + 1) for i, start, end in spans])
    layout = REGIONS if fields["word"].str.contains(" ").any() else WORDS
    return Spans(layout, texts, words, np.array(span_indices), row_errors, contexts=contexts)
