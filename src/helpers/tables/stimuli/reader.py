"""Read a user's table as texts and spans. All input errors are raised before a model is loaded."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import Parameter, UserError, check_flag
from helpers.tables.columns import Columns, find_columns, get_known_names, parse_column_overrides
from helpers.tables.reading import TEXT_COLUMNS, convert_numeric_columns, read_cells
from helpers.tables.stimuli.layouts import (
    EVERY_WORD,
    WHOLE_TEXTS,
    find_spans,
    get_version_suffixes,
    resolve_roles,
)
from helpers.tables.stimuli.list_cells import split_list_cells
from helpers.tables.stimuli.positions import describe_targets, describe_words
from helpers.tables.stimuli.spans import Spans, format_row_errors, is_unsegmented
from helpers.tables.stimuli.text_checks import check_natural_language
from helpers.text import get_separator, is_blank, is_mostly_unspaced

_STRING_ROLES = ("text", "word", "context", "frame")
_HEADER_ROLES = ("text", "word", "frame", "index", "sentence_id", "participant", "item")


@dataclass
class Stimuli:
    """A table, with the texts and spans to score for it.

    Attributes:
        table: The user's table, with numeric columns parsed.
        cells: The file's cells as they were written, or None for a DataFrame.
        columns: The column names of each assigned role.
        unused: The roles that are set to "none".
        shape: A description of what a row of the table is.
        language: The language code, in lower case.
        texts: The distinct texts, with their contexts. A tuple's items are tokenised separately.
        spans: A row for each word of `texts`, followed by a row for each target.
        has_targets: Whether the scored spans are targets or whole texts, rather than all words.
        rows: The row offset in `table` of each result row. Shape (n_result_rows,).
        places: For each version's suffix, each result row's offset in `spans`, or -1.
        notes: For each version's suffix, the reason for each -1, and otherwise "".
        first_index: The index base of the table's word indices, or None if none are used.
    """

    table: pd.DataFrame
    cells: pd.DataFrame | None
    columns: Columns
    disabled_roles: list[str]
    layout: str
    language: str
    texts: list[str | tuple[str, ...]]
    spans: pd.DataFrame
    has_targets: bool
    row_indices: np.ndarray
    span_indices: dict[str, np.ndarray]
    notes: dict[str, np.ndarray]
    first_index: int | None = None


def read_stimuli(
    table: pd.DataFrame | str | Path,
    language: str = "en",
    *,
    first_index: int | None = None,
    sep: str | None = None,
    whole: bool = False,
    verbatim: bool = False,
    skip_bad_rows: bool = False,
    encoding: str = "utf-8",
    sheet: str | None = None,
    **column_names: Any,
) -> Stimuli:
    """Find the texts in a table, and the span to score for each row.

    Args:
        table: A DataFrame, or the path of a file that `read_table` reads.
        language: A language code, such as "en".
        first_index: The index of a text's first word, 0 or 1. None infers it.
        sep: The separator between words, " " or "". None chooses by script.
        whole: Whether each text is scored as one span.
        verbatim: Whether to accept texts with markup or without words.
        skip_bad_rows: Whether invalid rows get a note instead of raising an error.
        encoding: The encoding of a text file.
        sheet: The sheet of a workbook.
        **column_names: Column names by role, such as `text_column="stimulus"`.

    Returns:
        The table with its texts and spans.

    Raises:
        UserError: If the table is invalid, or might be misread.
    """
    _validate_options(language, first_index, sep)
    for name, flag in [("whole", whole), ("verbatim", verbatim), ("skip_bad_rows", skip_bad_rows)]:
        check_flag(name, flag)
    language, overrides = language.lower(), parse_column_overrides(column_names)
    is_file = isinstance(table, str | Path)
    if isinstance(table, str | Path):
        header_names = [*get_known_names(*_HEADER_ROLES), *_flatten_names(overrides)]
        table = read_cells(table, header_names, encoding, sheet, verbatim)
    elif not isinstance(table, pd.DataFrame) or table.empty:
        raise UserError("table must be a file's path, or a DataFrame that has rows.")
    columns = resolve_roles(table, find_columns(table, overrides))
    first_index = None if first_index is None else int(first_index)
    parsed = find_spans(table, columns, overrides, language, first_index, whole)
    if is_file and "separator" in table.attrs:  # only a spreadsheet's errors are missing values
        names = [name for role in (*_STRING_ROLES, "region") for name in columns.get(role, [])]
        has_error = np.resize(table[names].isna().any(axis=1).to_numpy(), len(parsed.row_errors))
        parsed.row_errors[has_error] = "a cell has an error value, or a formula without a value."
    suffixes, is_bad = get_version_suffixes(columns), parsed.row_errors != ""
    if is_bad.any() and (not skip_bad_rows or is_bad.all()):
        labels = pd.Index(np.tile(table.index.to_flat_index(), len(suffixes)))
        raise UserError(format_row_errors(parsed.row_errors[is_bad], labels[is_bad]))

    spans = describe_words(parsed.texts, parsed.words)
    rows, span_indices = np.arange(len(table)), np.where(is_bad, -1, parsed.span_indices)
    notes = np.where(~is_bad & (span_indices < 0), "empty", parsed.row_errors)
    if parsed.layout == EVERY_WORD:
        rows, span_indices = _expand_to_words(parsed, span_indices)
        notes = notes[rows]
        if len(suffixes) == 1:
            table, rows = _expand_list_cells(table, columns, rows, is_bad)
    if parsed.targets is not None:
        span_indices = np.where(span_indices < 0, -1, span_indices + len(spans))
        spans = pd.concat([spans, _describe_scored_spans(parsed, spans)], ignore_index=True)
    texts = _build_model_inputs(parsed, spans, sep)
    if not verbatim:
        text_ids = spans["text_id"].iloc[span_indices[span_indices >= 0]].unique()
        check_natural_language(["".join(texts[text_id]) for text_id in text_ids])
    string_columns = [name for role in _STRING_ROLES for name in columns.get(role, [])]
    string_columns += columns["region"] if len(columns.get("region", [])) > 1 else []
    return Stimuli(
        convert_numeric_columns(table, [*TEXT_COLUMNS, *string_columns]) if is_file else table,
        table if is_file else None,
        columns,
        [role for role, name in overrides.items() if str(name) == "none"],
        parsed.layout,
        language,
        texts,
        spans,
        parsed.targets is not None,
        rows,
        dict(zip(suffixes, np.split(span_indices, len(suffixes)), strict=True)),
        dict(zip(suffixes, np.split(notes, len(suffixes)), strict=True)),
        parsed.first_index if "index" in columns else None,
    )


def _validate_options(language: Any, first_index: Any, sep: Any) -> None:
    if not (isinstance(language, str) and re.fullmatch("[a-zA-Z]{2,3}", language)):
        raise UserError(
            Parameter("language"), f" must be a code such as en, de, zh or yue, not {language!r}."
        )
    if first_index not in (None, 0, 1):
        raise UserError(Parameter("first_index"), f" must be 0 or 1, not {first_index!r}.")
    if sep not in (None, "", " "):
        raise UserError(Parameter("sep"), f" must be a space or empty, not {sep!r}.")


def _flatten_names(overrides: dict[str, Any]) -> list[str]:
    """Return every column name that the values of `overrides` may refer to."""
    name_lists = (
        value if pd.api.types.is_list_like(value) else [value, *str(value).split(",")]
        for value in overrides.values()
    )
    return [str(name) for names in name_lists for name in names if name != "none"]


def _expand_to_words(parsed: Spans, text_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a row offset and a span index for each word of `text_ids`. A -1 stays one row."""
    word_counts = np.bincount(parsed.words[:, 0], minlength=len(parsed.texts))
    repeats = np.where(text_ids < 0, 1, word_counts[text_ids])
    rows = np.repeat(np.arange(len(text_ids)), repeats)
    word_offsets = np.arange(len(rows)) - (repeats.cumsum() - repeats)[rows]
    first_spans = (word_counts.cumsum() - word_counts)[text_ids[rows]]
    return rows, np.where(text_ids[rows] < 0, -1, first_spans + word_offsets)


def _expand_list_cells(
    table: pd.DataFrame, columns: Columns, rows: np.ndarray, is_bad: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `table` and `rows`, expanded to a row for each word if a column has per-word lists."""
    unassigned = table.drop(columns=[name for names in columns.values() for name in names])
    split_columns = split_list_cells(unassigned, np.where(is_bad, 0, np.bincount(rows)))
    if not split_columns:
        return table, rows
    expanded = table.iloc[rows].reset_index(drop=True)
    for name, cells in split_columns.items():
        expanded[name] = pd.Series(cells, dtype="str")
    return expanded, np.arange(len(rows))


def _describe_scored_spans(parsed: Spans, words: pd.DataFrame) -> pd.DataFrame:
    assert parsed.targets is not None
    if parsed.layout != WHOLE_TEXTS:
        return describe_targets(parsed.texts, parsed.targets, words)
    table = pd.DataFrame(parsed.targets, columns=["text_id", "start", "end"])
    return table.assign(word=pd.Series(parsed.texts, dtype=object), previous=-1)


def _build_model_inputs(
    parsed: Spans, spans: pd.DataFrame, sep: str | None
) -> list[str | tuple[str, ...]]:
    """Return the texts with contexts prepended and segmentation spaces removed. Shifts `spans`."""
    texts: list[str | tuple[str, ...]] = []
    offsets = spans[["start", "end"]].to_numpy(copy=True)
    rows_by_text = spans.groupby("text_id").indices
    for text_id, text in enumerate(parsed.texts):
        context = parsed.contexts[text_id] if parsed.contexts else ""
        rows, segments = rows_by_text.get(text_id, []), None
        if sep == "" or (sep is None and _is_segmented(text, parsed)):
            segments = tuple(text.split())
            offsets[rows] -= np.cumsum([0, *map(str.isspace, text)])[offsets[rows]]
        if not is_blank(context):
            context = context.rstrip() + get_separator(context, text)
            if segments and not is_unsegmented(context):
                context = "".join(context.split())
            offsets[rows] += len(context)
            text, segments = context + text, segments and (context, *segments)
        texts.append(segments or text)
    spans[["start", "end"]] = offsets
    return texts


def _is_segmented(text: str, parsed: Spans) -> bool:
    """Return whether the spaces in `text` only segment the words of an unspaced script."""
    if not is_mostly_unspaced(text):
        return False
    return parsed.targets is None or (len(text.split()) > 1 and not is_unsegmented(text))
