"""Read text whose cells are separated by commas, tabs, semicolons or vertical bars."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from helpers.errors import UserError
from helpers.tables.formats.grid import SAMPLE_ROW_COUNT, build_grid, name_columns
from helpers.tables.formats.header import (
    Row,
    count_known_names,
    is_header_below_title,
    is_number,
    normalize_column_name,
)
from helpers.tables.formats.limits import MAX_BYTES
from helpers.tables.formats.lines import sample_lines
from helpers.tables.formats.quoting import convert_backslash_escapes, has_quoted_tsv_cells

_SEPARATORS = ("\t", ";", ",", "|")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xls")  # EyeLink's Data Viewer saves TSV as .xls


def detect_separator(path: Path, text: str, known_names: set[str]) -> str | None:
    """Return the field separator of `text`, or None if it is not a delimited table.

    Args:
        path: The file, whose suffix gives the default separator.
        text: Its contents.
        known_names: Normalised column names that identify a header.
    """
    suffix, lines = path.suffix.lower(), sample_lines(text, SAMPLE_ROW_COUNT)
    default = "," if suffix == ".csv" else "\t"
    candidates = [default, *_SEPARATORS]
    if suffix in _TABLE_SUFFIXES and _is_rectangular(lines, default):
        # The header is the first line, so a known name in a later cell is not evidence.
        return max(
            candidates, key=lambda separator: _score_separator(lines[:1], separator, known_names)[0]
        )
    scores = {
        separator: _score_separator(lines, separator, known_names) for separator in candidates
    }
    separator = max(scores, key=scores.__getitem__)
    has_header, regular_share = scores[separator]
    if _has_one_column(lines, has_header, known_names):
        return default  # its sentences may contain any of the other separators
    # A tab-separated header needs no known name, but a row that starts with a number is data.
    first_row = next((line.strip().split("\t") for line in lines if "\t" in line.strip()), [])
    is_tabbed = separator == "\t" and bool(first_row) and not is_number(first_row[0])
    if suffix in _TABLE_SUFFIXES or (regular_share > 0.9 and (has_header or is_tabbed)):
        return separator
    return None


def _is_rectangular(lines: list[str], separator: str) -> bool:
    """Return whether `lines` parse into rows that all have the same width, of two or more."""
    csv.field_size_limit(MAX_BYTES)
    rows = [cells for cells in csv.reader(lines, delimiter=separator) if cells]
    if len(rows) < 2 or sum(map(bool, rows[0])) < 2:
        return False
    # The sample may end inside a quoted cell, which truncates the last row.
    is_truncated = sum(line.count('"') for line in lines) % 2
    return len({len(cells) for cells in rows[: len(rows) - is_truncated]}) == 1


def _has_one_column(lines: list[str], has_header: bool, known_names: set[str]) -> bool:
    """Return whether a known name is alone on the first line, or on a line below a title."""
    is_name = [normalize_column_name(line.strip('"')) in known_names for line in lines[:5]]
    if is_name[0] or has_header or not any(is_name):
        return is_name[0]
    return is_header_below_title(lines, is_name.index(True))


def _score_separator(lines: list[str], separator: str, known_names: set[str]) -> tuple[bool, float]:
    """Return whether `separator` yields a header, and the share of rows with the modal width."""
    # Each line is parsed separately, without any escaped or unmatched quotation marks.
    lines = [line.replace('\\"', "") for line in lines]
    lines = [line.replace('"', "") if line.count('"') % 2 else line for line in lines]
    rows = [
        cells for line in lines for cells in csv.reader([line], delimiter=separator) if any(cells)
    ]
    is_header = [
        len(cells) > 1 and count_known_names(cells, known_names) > 0 for cells in rows[:10]
    ]
    rows = rows[is_header.index(True) :] if any(is_header) else rows
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    may_have_row_names = bool(rows) and (separator == "\t" or lines[0].startswith('"'))
    if may_have_row_names and widths[len(rows[0]) + 1] == len(rows) - 1 > 0:
        widths[len(rows[0]) + 1] += 1  # R omits the header's cell above row names
    return any(is_header), max(widths.values(), default=0) / max(len(rows), 2)


def read_delimited(path: Path, text: str, separator: str, known_names: set[str]) -> pd.DataFrame:
    """Return the cells of `text` as strings.

    Args:
        path: The file, for error messages.
        text: Its contents.
        separator: The field separator.
        known_names: Normalised column names that identify the header.
    """
    text = convert_backslash_escapes(text, separator)
    is_quoted = separator != "\t" or has_quoted_tsv_cells(text)
    rows = parse_rows(path, text, separator, is_quoted, _is_padded(text, separator))
    sample = list(islice((row for row in rows if row[1]), SAMPLE_ROW_COUNT))
    if _has_row_names(sample, text, separator):
        sample[0][1].insert(0, "")
    return name_columns(*build_grid(path, chain(sample, rows), known_names, separator), separator)


def parse_rows(
    path: Path, text: str, separator: str, is_quoted: bool, is_padded: bool
) -> Iterator[Row]:
    """Yield the rows of `text`, each with the number of the line on which it starts.

    Args:
        path: The file, for error messages.
        text: Its contents.
        separator: The field separator.
        is_quoted: Whether quotation marks delimit cells. Otherwise they are literal text.
        is_padded: Whether spaces after a separator are ignored.
    """
    csv.field_size_limit(MAX_BYTES)
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    stream, line_number = io.StringIO(text, newline=""), 1
    reader = csv.reader(
        stream, delimiter=separator, quoting=quoting, skipinitialspace=is_padded, strict=True
    )
    try:
        for cells in reader:
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path.name}, row {line_number} has a stray quotation mark. Inside a cell, write "
            '" as "" and put the whole cell in quotes, or save the file as xlsx.'
        ) from error


def _is_padded(text: str, separator: str) -> bool:
    """Return whether every separator in the first rows is followed by a space."""
    lines = sample_lines(re.sub('"[^"]*"', "x", text[:100_000]), 20)
    rows = [line.rstrip(separator) for line in lines if separator in line.rstrip(separator)]
    return bool(rows) and all(row.count(separator) == row.count(f"{separator} ") for row in rows)


def _has_row_names(sample: list[Row], text: str, separator: str) -> bool:
    """Return whether each row starts with a name that the header omits, as in R's `write.table`."""
    if len(sample) < 2:
        return False
    header, *body = (cells for _, cells in sample)
    if any(len(cells) != len(header) + 1 for cells in body) or not any(row[-1] for row in body):
        return False
    if len({cells[0] for cells in body}) < len(body):
        return False
    # An extra cell could also come from an unquoted comma or semicolon in a sentence, or be a
    # real header below a title.
    is_numbered = all(cells[0].isdigit() for cells in body)
    is_quoted = all(line.startswith('"') for line in sample_lines(text, 2))
    if separator == "\t" and is_numbered:
        return True
    return is_quoted and (is_numbered or len(header) > 1)
