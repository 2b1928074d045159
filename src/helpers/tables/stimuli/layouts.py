"""Detect the layout of a stimulus table, and dispatch to the code that finds its spans."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from helpers.errors import Message, Parameter, UserError
from helpers.tables.columns import (
    Columns,
    contains_phrases,
    estimate_word_count,
    is_missing,
    make_column_parameter,
)
from helpers.tables.numbers import convert_to_text
from helpers.tables.stimuli.column_checks import ID_ROLES, ColumnChecker
from helpers.tables.stimuli.spans import (
    Spans,
    check_word_count,
    compute_group_indices,
    factorize_texts,
    find_word_spans,
    is_unsegmented,
    record_row_errors,
)
from helpers.tables.stimuli.targets import BLANK, fill_frames, find_targets
from helpers.tables.stimuli.word_rows import align_rows, join_rows
from helpers.text import is_blank, normalise_text, trim_span

EVERY_WORD, WHOLE_TEXTS = "every word of each text", "whole sentences"
_POSITION_ROLES = ("index", "start", "end")


def resolve_roles(table: pd.DataFrame, columns: Columns) -> Columns:
    """Return `columns`, with ambiguous names reassigned according to their cells in `table`."""
    columns = dict(columns)

    def get_cells(role: str) -> pd.Series:
        return convert_to_text(table[columns[role][0]])

    def reassign(old_role: str, new_role: str) -> None:
        columns.setdefault(new_role, columns.pop(old_role))

    def drop_roles(*roles: str) -> Columns:
        return {role: names for role, names in columns.items() if role not in roles}

    has_ids = any(role in columns for role in ID_ROLES)
    if len(columns.get("region", [])) > 1:  # a column for each region
        return drop_roles("text", "word", "frame", *_POSITION_ROLES)
    if "region" in columns and "word" not in columns:
        if contains_phrases(get_cells("region")) and (has_ids or "text" in columns):
            columns["word"] = columns["region"]
        elif has_ids and "text" in columns and _text_varies_by_region(table, columns):
            reassign("text", "word")
    if "text" in columns and "word" in columns:
        if get_cells("text").str.fullmatch(r"\s*\d*(\.0)?\s*").all():  # sentence numbers
            reassign("text", "sentence_id")
        elif _is_mostly(get_cells("text"), BLANK.search) and not {"start", "index"} & set(columns):
            reassign("text", "frame")
    if "text" in columns and "word" not in columns:
        columns.pop("frame", None)
    if "context" in columns and "word" in columns and not {"text", "frame"} & set(columns):
        contexts = get_cells("context")
        is_complete = _is_mostly(contexts, lambda c: c.rstrip("\"'”’ ")[-1:] in ".!?。！？")
        has_blanks = _is_mostly(contexts, lambda c: BLANK.search(c) or c.rstrip().endswith("..."))
        if has_blanks or not (has_ids and is_complete) or _has_one_row_per_context(table, columns):
            reassign("context", "frame")
    if "frame" in columns and "word" in columns:
        return drop_roles("text", *_POSITION_ROLES)
    return columns


def _is_mostly(cells: pd.Series, predicate: Callable[[str], object]) -> bool:
    distinct = [cell for cell in cells.drop_duplicates().iloc[:500] if cell.strip()]
    return 2 * sum(bool(predicate(cell)) for cell in distinct) > len(distinct)


def _get_column_names(columns: Columns, *roles: str) -> list:
    return list(dict.fromkeys(name for role in roles for name in columns.get(role, [])))


def _text_varies_by_region(table: pd.DataFrame, columns: Columns) -> bool:
    ids = _get_column_names(columns, *ID_ROLES, "participant", "condition")
    return (
        compute_group_indices(table, [*ids, columns["text"][0]]).max()
        > compute_group_indices(table, ids).max()
    )


def _has_one_row_per_context(table: pd.DataFrame, columns: Columns) -> bool:
    ids = _get_column_names(columns, *ID_ROLES, "participant", "condition", "context")
    return not table.duplicated(ids).any()


def get_version_suffixes(columns: Columns) -> list[str]:
    """Return the output column suffix of each version in `columns`: [""] if a row has one."""
    lists = {r: names for r, names in columns.items() if len(names) > 1 and r != "sentence_id"}
    if len({len(names) for names in lists.values()}) > 1:
        counts = [
            Message(" ", make_column_parameter(role), f" has {len(names)}.")
            for role, names in lists.items()
        ]
        raise UserError("Lists of columns must be equally long.", *counts)
    for role in ("region", "text", "word", "frame", "context", *_POSITION_ROLES):
        if role in lists:
            return [f"_{name}" for name in lists[role]]
    return [""]


def _extract_fields(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Return a string column for each role, with versions stacked, and each row's offset."""
    versions = []
    for version in range(len(get_version_suffixes(columns))):
        cells_by_role = {}
        for role, names in columns.items():
            cells = convert_to_text(table[names[version % len(names)]])
            keeps_whitespace = role in ("text", "frame", "context")
            cells_by_role[role] = cells if keeps_whitespace else cells.str.strip()
        fields = pd.DataFrame(cells_by_role, table.index)
        if len(ids := columns.get("sentence_id", [])) > 1:
            fields["sentence_id"] = compute_group_indices(table, ids).astype(str)
        if len(columns.get("region", [])) > 1:
            fields = fields.filter(["region", "context"]).rename(columns={"region": "word"})
            fields = fields.assign(
                sentence_id=np.arange(len(table)).astype(str), index=str(version)
            )
        versions.append(fields)
    fields = pd.concat(versions)
    # NA is a missing value among phrases and ids, but a word among words.
    for role in fields.columns.intersection(["text", "frame", "context", "word", *ID_ROLES]):
        is_na = is_missing(fields[role]).to_numpy(bool)
        if is_na.any() and (role in ID_ROLES or _has_multiword_cells(fields[role][~is_na])):
            fields[role] = fields[role].mask(is_na, "")
    return fields.assign(row=np.arange(len(fields)))


def _has_multiword_cells(cells: pd.Series) -> bool:
    word_counts = [estimate_word_count(cell) for cell in cells.drop_duplicates().iloc[:500]]
    return 10 * sum(count >= 2 for count in word_counts) > len(word_counts)


def _validate_fields(fields: pd.DataFrame, row_errors: np.ndarray, *roles: str) -> None:
    """Record blank cells of `roles` in `row_errors`, and convert positions to integers in place."""
    for role in fields.columns.intersection(roles, sort=False):
        codes, values = pd.factorize(fields[role])
        is_empty = np.array(list(map(is_blank, values)))[codes]
        record_row_errors(
            row_errors, is_empty, f"there is no {role}. Fill it in, or delete the row."
        )
        if role in _POSITION_ROLES:
            is_integer = values.str.fullmatch(r"\d{1,9}(\.0+)?")
            messages = [f"the {role} is {value!r:.40}, not a whole number." for value in values]
            is_invalid = ~np.asarray(is_integer, bool)[codes]
            record_row_errors(row_errors, is_invalid, np.array(messages, object)[codes])
            fields[role] = values.where(is_integer, "-1").astype(float).to_numpy(int)[codes]


def find_spans(
    table: pd.DataFrame,
    columns: Columns,
    explicit_roles: Collection[str],
    language: str,
    first_index: int | None,
    whole: bool,
) -> Spans:
    """Find the texts of a table, and the span of each row.

    Args:
        table: The user's table.
        columns: The result of `resolve_roles`.
        explicit_roles: The roles that the user set, which are not checked against other columns.
        language: The language code.
        first_index: The index base, or None to infer it.
        whole: Whether each text is one span.

    Returns:
        The spans. If a row has several versions, the versions' rows are concatenated.
    """
    fields = _extract_fields(table, columns)
    row_errors = np.full(len(fields), "", dtype=object)
    if "frame" in fields and "word" in fields:
        _validate_fields(fields, row_errors, "word")
        return find_targets(fill_frames(fields, row_errors), row_errors, None)
    checker = ColumnChecker(table, columns, explicit_roles)
    if "text" not in fields:
        if len(columns.get("word", [])) > 1:
            raise UserError(
                "Several word columns need ",
                make_column_parameter("text"),
                " or ",
                make_column_parameter("frame"),
                ".",
            )
        checker.check_word_rows(fields)
        has_regions = "region" in columns or fields["word"].str.contains(" ").mean() > 0.1
        if "index" not in fields and "region" in fields and fields["region"].str.isdigit().all():
            fields["index"] = fields["region"]
        if len(columns.get("region", [])) > 1 or "index" not in columns:
            first_index = None  # it applies only to the user's word indices
        _validate_fields(fields, row_errors, next(r for r in ID_ROLES if r in fields), "index")
        spans = join_rows(
            fields, checker.unassigned, row_errors, has_regions, language, first_index
        )
        checker.check_joined_texts(fields, spans)
        return spans
    _validate_fields(fields, row_errors, "text")
    if "context" in fields and _is_context_a_prefix(fields):
        fields["prefix"] = fields.pop("context")
    if whole or not {"word", *_POSITION_ROLES} & set(fields):
        checker.check_text_column()
        return _find_text_spans(fields, row_errors, whole or len(columns["text"]) > 1)
    if "word" in fields and "start" not in fields and (aligned := align_rows(fields, row_errors)):
        return aligned
    _validate_fields(fields, row_errors, "word", *_POSITION_ROLES)
    return find_targets(fields, row_errors, first_index)


def _is_context_a_prefix(fields: pd.DataFrame) -> bool:
    """Return whether most contexts are their own text's words before the target."""
    pairs = fields[["context", "text"]].drop_duplicates().iloc[:500].map(normalise_text)
    is_prefix = [text.startswith(context) for context, text in pairs.to_numpy() if context]
    return 2 * sum(is_prefix) > len(is_prefix)


def _find_text_spans(fields: pd.DataFrame, row_errors: np.ndarray, whole: bool) -> Spans:
    """Return the spans of a table with a text in each row. `span_indices` are text indices."""
    text_indices, texts, contexts = factorize_texts(fields)
    words, targets = find_word_spans(texts), None
    if whole:
        targets = np.array([(i, *trim_span(text, 0, len(text))) for i, text in enumerate(texts)])
    else:
        message = Message(
            "it is not split into words. Put spaces between them, give a row for each, or set ",
            Parameter("whole", True),
            ".",
        )
        record_row_errors(
            row_errors, np.array(list(map(is_unsegmented, texts)))[text_indices], message
        )
        check_word_count(int(np.bincount(words[:, 0], minlength=len(texts))[text_indices].sum()))
    span_indices = np.where(row_errors == "", text_indices, -1)
    layout = WHOLE_TEXTS if whole else EVERY_WORD
    return Spans(layout, texts, words, span_indices, row_errors, targets, contexts)
