"""Read space-separated tables, which R's `write.table` writes by default."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from helpers.errors import UserError
from helpers.tables.formats.delimited import parse_rows
from helpers.tables.formats.grid import SAMPLE_ROW_COUNT, build_grid, name_columns
from helpers.tables.formats.header import Row, count_known_names
from helpers.tables.formats.lines import sample_lines, split_lines
from helpers.tables.formats.quoting import convert_backslash_escapes

_QUOTED_HEADER = re.compile(r'"[^"]*"(?: +"[^"]*")*')
_UNQUOTED_HEADER = re.compile(r"[^\W\d][\w.]*(?: +[^\W\d][\w.]*)*")
_QUOTED_ROW_NAME = re.compile(r'"\d+" (?:".*"|\S+)')
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?(?:e[-+]\d+)?|NA")


def is_r_table(text: str, known_names: set[str]) -> bool:
    """Return whether `text` is a space-separated table with a header.

    Prose is also separated by spaces, so the evidence is quoted column names, a numeric column,
    or a header that consists of the normalised `known_names`.
    """
    lines = [line.strip(" ") for line in sample_lines(text, SAMPLE_ROW_COUNT) if line.strip()]
    if len(lines) < 2:
        return False
    if _QUOTED_HEADER.fullmatch(lines[0]):
        return lines[0].count('"') > 2 or all(map(_QUOTED_ROW_NAME.fullmatch, lines[1:]))
    if not _UNQUOTED_HEADER.fullmatch(lines[0]) or any("\t" in line for line in lines):
        return False
    header, *body = map(str.split, lines)
    known_count = count_known_names(header, known_names)
    if len(header) == 1:
        is_numbered = all(row[0] == str(n) and row[1:] for n, row in enumerate(body, start=1))
        return known_count > 0 and len(body) > 1 and is_numbered

    def is_numeric(index: int) -> bool:
        return all(_NUMBER.fullmatch(row[index]) for row in body)

    has_numeric_edge = is_numeric(0) or is_numeric(-1)
    if {len(row) - len(header) for row in body} not in ({0}, {1}):
        return known_count > 0 and has_numeric_edge  # `read_r_table` reports the ragged row
    if known_count:
        return known_count == len(header) or any(map(is_numeric, range(len(body[0]))))
    return has_numeric_edge and len(body) > 1


def read_r_table(path: Path, text: str, known_names: set[str]) -> pd.DataFrame:
    """Return the cells of `text` as strings, with any row names in `column_1`.

    Args:
        path: The file, for error messages.
        text: Its contents, for which `is_r_table` is true.
        known_names: Normalised column names that identify the header.
    """
    return name_columns(*build_grid(path, _parse_rows(path, text), known_names, " "), " ")


def _parse_rows(path: Path, text: str) -> Iterator[Row]:
    """Yield the header and the rows, which must all have the same number of cells."""
    rows: Iterator[Row]
    if text.lstrip().startswith('"'):
        text = re.sub(r"(?<! ) ++(?=[\r\n]|\Z)", "", convert_backslash_escapes(text, " "))
        rows = parse_rows(path, text, " ", is_quoted=True, is_padded=True)
    else:
        lines = [line.strip(" ") for line in split_lines(text)]
        has_one_column = " " not in next(filter(None, lines))
        rows = (
            (line_number, re.split(" +", line, maxsplit=int(has_one_column)))
            for line_number, line in enumerate(lines, start=1)
        )
    rows = (row for row in rows if any(row[1]))
    (header_number, header), *first_rows = islice(rows, 2)
    has_row_names = any(len(cells) == len(header) + 1 for _, cells in first_rows)
    names = [""] * has_row_names + header
    yield header_number, names
    for line_number, cells in chain(first_rows, rows):
        if cells == header:  # `append = TRUE` repeats it
            continue
        if len(cells) != len(names):
            raise UserError(
                f"{path.name} looks like a space-separated table with {len(names)} columns, but "
                f"row {line_number} has {len(cells)} cells. Save it with quoted text, as R's "
                "write.table does by default, or as CSV."
            )
        yield line_number, cells
