"""Read one sheet of an Excel workbook."""

import datetime
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from helpers.errors import Parameter, UserError
from helpers.tables.formats.grid import build_grid, get_column_name, name_columns
from helpers.tables.formats.header import Row, count_known_names, normalize_column_name
from helpers.tables.formats.limits import check_decompressed_size

# Stands for an error value, so that its row is not dropped as blank. XML cannot contain it.
_ERROR = "\ufffe"
_CHARACTER_ESCAPE = re.compile(r"_x(?![Dd][89A-Fa-f])([0-9A-Fa-f]{4})_")  # except surrogates
_THOUSANDS_TEXT = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class _SheetParser(WorkSheetParser):
    """openpyxl's streaming parser.

    The public `iter_rows` pads each row up to its last formatted cell, and reports neither merged
    ranges nor formulas without a cached value.
    """

    def __init__(self, path: Path, worksheet: Any) -> None:
        workbook = worksheet.parent
        super().__init__(
            worksheet._get_source(),
            worksheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        self.path = path
        self.character_count = 0
        self.has_thousands_text = False
        # For each column index, the dates and booleans in it, keyed by their text.
        self.typed_values: defaultdict[int, dict[str, Any]] = defaultdict(dict)

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell = super().parse_cell(element)
        is_empty = cell["value"] is None and element.get("t") != "str"
        if cell["data_type"] == "e" or (is_empty and element.find(FORMULA_TAG) is not None):
            cell["value"] = _ERROR
        return cell

    def iter_rows(self) -> Iterator[Row]:
        """Yield each row as strings, up to its last cell that has a value."""
        with self.source:
            for row_number, cells in self.parse():
                texts = {
                    cell["column"] - 1: self._format_value(cell["value"], cell["column"] - 1)
                    for cell in cells
                    if cell["value"] not in (None, "")
                }
                self.add_characters(sum(map(len, texts.values())))
                yield row_number, [texts.get(i, "") for i in range(max(texts, default=-1) + 1)]

    def add_characters(self, count: int) -> None:
        """Add `count` to the size of the table, which shared strings and merged cells multiply."""
        self.character_count += count
        check_decompressed_size(self.path, self.character_count)

    def _format_value(self, value: object, column_index: int) -> str:
        if isinstance(value, str):
            self.has_thousands_text |= bool(_THOUSANDS_TEXT.fullmatch(value))
            if "_x" not in value:
                return value
            return _CHARACTER_ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
        # Excel converts the word "true" to a boolean.
        text = str(value).upper() if isinstance(value, bool) else str(value)
        if isinstance(value, bool | datetime.date | datetime.time):
            self.typed_values[column_index][text] = value
        return text


def read_xlsx(path: Path, sheet: str | None, known_names: set[str]) -> pd.DataFrame:
    """Return the cells of a sheet as strings, except for columns of dates or booleans.

    A blank cell is "". An error value, or a formula without a cached value, is missing.

    Args:
        path: The workbook.
        sheet: The name of the sheet, or None for the only one that looks like the table.
        known_names: Normalised column names that identify the header. Such columns stay strings.
    """
    with zipfile.ZipFile(path) as archive:
        check_decompressed_size(path, sum(entry.file_size for entry in archive.infolist()))
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        parser = _SheetParser(path, workbook[_select_sheet(path, workbook, sheet, known_names)])
        header, grid = build_grid(path, parser.iter_rows(), known_names, "")
    _fill_merged_cells(grid, parser)
    header = [name.replace(_ERROR, "") for name in header]
    # The number 1.316 is unambiguous, but the string "1.316" is as ambiguous as it is in TSV.
    table = name_columns(header, grid, "\t" if parser.has_thousands_text else "")
    table = table.mask(table == _ERROR)
    for index, values in parser.typed_values.items():
        name = get_column_name(header, index)
        is_convertible = name in table and normalize_column_name(name) not in known_names
        if is_convertible and table[name].dropna().isin(["", *values]).all():
            table[name] = table[name].map(values).convert_dtypes()
    return table


def _select_sheet(path: Path, workbook: Any, sheet: str | None, known_names: set[str]) -> str:
    """Return `sheet`, or else the only sheet that has a known column name or any cells."""
    names = [worksheet.title for worksheet in workbook.worksheets]
    if sheet is not None and sheet in names:
        return sheet
    first_cells = {}
    for name in names:
        rows = islice(_SheetParser(path, workbook[name]).iter_rows(), 30)
        first_cells[name] = [cell for _, cells in rows for cell in cells]
    non_empty = [name for name in names if any(first_cells[name])] or names[:1]
    candidates = [n for n in non_empty if count_known_names(first_cells[n], known_names)]
    candidates = candidates or non_empty
    if sheet is not None or len(candidates) > 1:
        raise UserError(
            f"{path.name} has the sheets {', '.join(names)}. Set ", Parameter("sheet"), " to one."
        )
    return candidates[0]


def _fill_merged_cells(grid: pd.DataFrame, parser: _SheetParser) -> None:
    """Copy the value of each merged range into its other rows in `grid`.

    A value is not copied into other columns, where it would repeat a word or a region.
    """
    ranges_by_column = defaultdict(list)
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else []:
        if merged.min_row in grid.index and merged.min_col - 1 in grid:
            ranges_by_column[merged.min_col - 1].append((merged.min_row, merged.max_row + 1))
    for column_index, ranges in ranges_by_column.items():
        source_rows = np.arange(len(grid))
        for start, stop in np.searchsorted(grid.index, ranges):
            source_rows[start:stop] = start
        lengths = grid[column_index].str.len().to_numpy(np.int64)
        parser.add_characters(int(lengths[source_rows].sum() - lengths.sum()))
        grid[column_index] = grid[column_index].array.take(source_rows)
