"""Build a table from rows of cells, for delimited text and spreadsheets."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice, zip_longest
from pathlib import Path

import pandas as pd
import pyarrow as pa

from helpers.errors import UserError
from helpers.tables.formats.header import Row, find_header_index, get_row_width

SAMPLE_ROW_COUNT = 60  # rows from which the layout of a file is inferred
# Rows that stay alive for long trigger full garbage collections, which traverse all of torch.
_BATCH_ROW_COUNT = 500


def build_grid(
    path: Path, rows: Iterable[Row], known_names: set[str], separator: str
) -> tuple[list[str], pd.DataFrame]:
    """Split `rows` into a header and a body, dropping titles and blank rows.

    Args:
        path: The file, for error messages.
        rows: Every row of the file.
        known_names: Normalised column names that identify the header.
        separator: The field separator, or "" for a spreadsheet.

    Returns:
        The header, and the body as strings, labelled by row number and column index.
    """
    rows = (row for row in rows if get_row_width(row[1]))
    if not (sample := list(islice(rows, SAMPLE_ROW_COUNT))):
        return [], pd.DataFrame()
    header_index = find_header_index(sample, known_names)
    raw_header = sample[header_index][1]
    header = [cell.strip() for cell in raw_header]
    header_width = get_row_width(header)
    if duplicates := [name for name, count in Counter(filter(None, header)).items() if count > 1]:
        raise UserError(f"{path.name} has two columns called {duplicates[0]}. Rename one.")

    def validate_row(row_number: int, cells: list[str]) -> list[str]:
        if separator and len(cells) > len(header) and get_row_width(cells) > header_width:
            raise UserError(
                f"{path.name}, row {row_number} has more cells than the header's {header_width}. "
                f"If a cell contains {separator!r}, put it in quotes, or save the file as xlsx."
            )
        return cells

    # Concatenated files repeat their header.
    remaining_rows = chain(sample[header_index + 1 :], rows)
    body = (row for row in remaining_rows if header_width < 2 or row[1] != raw_header)
    row_numbers: list[int] = []
    batches = []
    while batch := list(islice(body, _BATCH_ROW_COUNT)):
        row_numbers += (row_number for row_number, _ in batch)
        columns = enumerate(zip_longest(*(validate_row(*row) for row in batch), fillvalue=""))
        batches.append(pa.table({str(i): pa.array(cells, pa.string()) for i, cells in columns}))
    if not batches:
        return [], pd.DataFrame()
    combined = pa.concat_tables(batches, promote_options="default").combine_chunks()
    grid = combined.to_pandas(types_mapper=pd.ArrowDtype).rename(columns=int).set_axis(row_numbers)
    grid = grid.reindex(columns=range(max(len(header), grid.shape[1])))
    return header + [""] * (grid.shape[1] - len(header)), grid.astype("string[pyarrow]").fillna("")


def get_column_name(header: list[str], index: int) -> str:
    """Return the name at `index` in `header`, or `column_N` if it has none."""
    return "".join(header[index : index + 1]) or f"column_{index + 1}"


def name_columns(header: list[str], grid: pd.DataFrame, separator: str) -> pd.DataFrame:
    """Return `grid` with the names in `header`, and with `separator` in its `attrs`.

    A blank column without a name is dropped.
    """
    table = pd.DataFrame(
        {
            get_column_name(header, index): grid[index].astype(str)
            for index, name in enumerate(header)
            if name or (grid[index].str.strip() != "").any()
        }
    )
    table.attrs["separator"] = separator
    return table
