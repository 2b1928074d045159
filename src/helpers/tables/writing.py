"""Write a table as TSV, CSV, Parquet or xlsx, preserving the cells of the input file."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from helpers.errors import UserError
from helpers.files import is_writable_directory, write_atomically
from helpers.tables.numbers import convert_to_text, suggests_thousands
from helpers.tables.stimuli.reader import Stimuli

OUTPUT_SUFFIXES = (".tsv", ".csv", ".parquet", ".xlsx")
MAX_SHEET_ROWS, MAX_CELL_LENGTH = 1_048_575, 32_767  # Excel's limits
_BATCH_ROW_COUNT = 10_000
_LONG_CELL_PLACEHOLDER = "(too long for a spreadsheet's cell: see a TSV or Parquet file)"


def check_output_path(path: Path, source: Path | None) -> None:
    """Raise `UserError` if a table cannot be saved to `path`, or would replace `source`."""
    if path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise UserError(f"The output {path} must end in one of {', '.join(OUTPUT_SUFFIXES)}.")
    # `new/../x.csv` does not exist until saving creates `new`, so test the resolved path.
    destination = path.resolve()
    if destination.is_dir():
        raise UserError(f"The output {path} is a directory. Name a file.")
    if source and source.exists() and destination.exists() and destination.samefile(source):
        raise UserError(f"The output {path} would replace the input {source}. Choose another name.")
    for directory in (path.parent, destination.parent):
        if not is_writable_directory(directory):
            raise UserError(f"{directory} is not a writable directory.")


def save_table(table: pd.DataFrame, path: Path | None, stimuli: Stimuli | None = None) -> None:
    """Write `table` without its index.

    Args:
        table: The table to write.
        path: The file, whose suffix gives the format, or None for TSV on standard output.
        stimuli: The input that `table` was scored from. Text formats copy the cells of its file,
            so that NA and 1.50 are unchanged.
    """
    suffix = path.suffix.lower() if path else ".tsv"
    if suffix in (".tsv", ".csv") and stimuli is not None:
        table = _restore_input_cells(table, stimuli)
    table = _serialize_mixed_columns(table)
    if path is None:
        sys.stdout.buffer.writelines(_encode_delimited(table, "\t"))
        sys.stdout.buffer.flush()
        return
    with write_atomically(path) as temporary_path:
        if suffix == ".parquet":
            table.to_parquet(temporary_path, index=False)
        elif suffix == ".xlsx":
            _write_workbook(table, temporary_path)
        else:
            with temporary_path.open("wb") as file:
                file.writelines(_encode_delimited(table, "," if suffix == ".csv" else "\t"))


def _encode_delimited(table: pd.DataFrame, separator: str) -> Iterator[bytes]:
    """Yield CSV in batches. pandas' writer is ten times slower, and Arrow's quotes every string."""
    needs_quotes = f'[{separator}"\r\n]'

    def format_cells(column: pd.Series, needs_decimal_point: bool) -> pa.Array:
        if column.dtype.kind not in "iuf":
            return _quote_cells(pa.array(convert_to_text(column)).cast(pa.string()), needs_quotes)
        cells = pa.array(column, from_pandas=True).cast(pa.string()).fill_null("")
        if needs_decimal_point:
            return pc.replace_substring_regex(cells, r"^(-?\d+)$", r"\1.0")
        return cells

    # A quoted header tells the reader that the quotation marks below it are not literal text.
    header_pattern = "" if separator == "\t" and _has_multiline_tabs(table) else needs_quotes
    header = _quote_cells(pa.array(map(str, table), pa.string()), header_pattern)
    yield f"{separator.join(header.to_pylist())}\n".encode()
    decimal_flags = [_could_read_as_thousands(column) for _, column in table.items()]
    for start in range(0, len(table), _BATCH_ROW_COUNT):
        columns = (column for _, column in table.iloc[start : start + _BATCH_ROW_COUNT].items())
        lines = pc.binary_join_element_wise(*map(format_cells, columns, decimal_flags), separator)
        yield "".join(f"{line}\n" for line in lines.to_pylist()).encode()


def _quote_cells(cells: pa.Array, pattern: str) -> pa.Array:
    """Return `cells`, with those that contain a match for `pattern` quoted."""
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, pattern), quoted, cells)


def _has_multiline_tabs(table: pd.DataFrame) -> bool:
    """Return whether a cell contains both a tab and a line break, and so looks like whole rows."""
    columns = (convert_to_text(column) for _, column in table.items() if column.dtype.kind == "O")
    tabbed_cells = (column[column.str.contains("\t", regex=False)] for column in columns)
    return any(cells.str.contains("[\r\n]").any() for cells in tabbed_cells)


def _could_read_as_thousands(column: pd.Series) -> bool:
    """Return whether `column` is ambiguous, as 308 and 1.316 are, unless 308 is written 308.0."""
    if column.dtype.kind != "f":
        return False
    values = column.dropna()
    is_integer = values.round() == values
    decimals = values[~is_integer]
    has_three_decimals = np.allclose(decimals.round(3), decimals, rtol=1e-6, atol=0)
    return has_three_decimals and suggests_thousands(decimals, values[is_integer])


def _restore_input_cells(table: pd.DataFrame, stimuli: Stimuli) -> pd.DataFrame:
    """Return `table` with the input's numbers as they were written, but with decimal points."""
    table = table.copy(deep=False)
    for name, cells in [] if stimuli.cells is None else stimuli.cells.items():
        if cells.dtype != stimuli.table[name].dtype:
            table[name] = cells.str.replace(",", ".").iloc[stimuli.row_indices].array
    return table


def _serialize_mixed_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with columns of mixed or nested values, which JSON allows, as strings."""

    def serialize_value(value: Any) -> str:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        return (
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        )

    table = table.copy(deep=False)
    for name in table.columns[table.dtypes == "object"]:
        if pd.api.types.infer_dtype(table[name]) in ("mixed", "mixed-integer"):
            table[name] = table[name].map(serialize_value, na_action="ignore")
    return table


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    """Write strings as strings, so that =1+1 is never evaluated as a formula."""
    import xlsxturbo

    table = table.copy(deep=False)
    for name in table:
        if pd.api.types.infer_dtype(table[name]) == "string":
            is_too_long = table[name].str.len() > MAX_CELL_LENGTH
            table[name] = table[name].mask(is_too_long, _LONG_CELL_PLACEHOLDER)
    sheets: Any = [
        (table.iloc[start : start + MAX_SHEET_ROWS], f"Sheet{number}")
        for number, start in enumerate(range(0, len(table), MAX_SHEET_ROWS), start=1)
    ]
    xlsxturbo.dfs_to_xlsx(sheets, str(path), freeze_panes=True, constant_memory=True)
