"""Read a table from a file, dispatching to the reader for its format."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from helpers.errors import UserError
from helpers.files import read_text
from helpers.tables.formats.delimited import detect_separator, read_delimited
from helpers.tables.formats.header import normalize_column_name
from helpers.tables.formats.ibex import is_ibex, read_ibex
from helpers.tables.formats.json_lines import read_json_lines
from helpers.tables.formats.limits import MAX_BYTES, MAX_ROWS, check_limit, check_word_lengths
from helpers.tables.formats.plain_text import read_plain_text, reject_structured_text
from helpers.tables.formats.r_table import is_r_table, read_r_table
from helpers.tables.numbers import infer_numeric_column

TEXT_COLUMNS = ("text", "sentence", "word", "target", "target_word")

_UNSUPPORTED_SUFFIXES = (".ods", ".numbers", ".json", ".docx", ".pdf", ".sav", ".rds")
_BINARY_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"


def read_table(
    path: str | Path,
    *,
    text_columns: Sequence[str] = TEXT_COLUMNS,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, xlsx, JSON Lines, Parquet, an R table, Ibex results or plain text.

    The separator and the header row are detected, and blank rows are dropped. Plain text gives a
    `text` row for each line, and Ibex or PCIbex results give a row for each word that was read.

    Args:
        path: The file.
        text_columns: Columns that are never converted to numbers, so that NA and 12 stay words.
        encoding: The encoding of a text file that has no byte-order mark.
        sheet: The sheet to read, if a workbook has several.

    Returns:
        The table. A column is numeric only if the conversion is lossless and unambiguous.
    """
    cells = read_cells(path, text_columns, encoding, sheet)
    return convert_numeric_columns(cells, text_columns).reset_index(drop=True)


def convert_numeric_columns(cells: pd.DataFrame, text_columns: Sequence[str]) -> pd.DataFrame:
    """Return `cells`, from `read_cells`, with numeric columns converted except `text_columns`."""
    table, text_names = cells.copy(deep=False), set(map(normalize_column_name, text_columns))
    separator = table.attrs.pop("separator", None)
    if separator is None:  # the format stores its own types
        return table
    for name in table:
        if (
            pd.api.types.is_string_dtype(table[name].dtype)
            and normalize_column_name(name) not in text_names
        ):
            table[name] = infer_numeric_column(table[name], separator)
    return table


def read_cells(
    path: str | Path,
    header_names: Sequence[str],
    encoding: str,
    sheet: str | None,
    verbatim: bool = False,
) -> pd.DataFrame:
    """Read a table without converting text to numbers.

    Args:
        path: The file.
        header_names: Column names that identify the header row.
        encoding: The encoding of a text file that has no byte-order mark.
        sheet: The sheet to read, if a workbook has several.
        verbatim: Whether structured text in an unsupported format is read as a text per line.

    Returns:
        The table, indexed by row number in the file. If the format stores numbers as text,
        `attrs["separator"]` is its field separator. A blank cell is then "", and only a
        spreadsheet's error values and formulas without a value are missing.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    check_limit(path, path.stat().st_size, MAX_BYTES, "bytes")
    try:
        table = _read_format(
            path, set(map(normalize_column_name, header_names)), encoding, sheet, verbatim
        )
    except UserError:
        raise
    except (OSError, ValueError, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path.name} is damaged, or is not a {path.suffix.lower()} file: {error}"
        ) from error
    if table.empty:
        raise UserError(f"{path.name} has no rows.")
    check_word_lengths(path, table)
    return table


def _read_format(
    path: Path, known_names: set[str], encoding: str, sheet: str | None, verbatim: bool
) -> pd.DataFrame:
    suffix = path.suffix.lower()
    # The libraries for these two formats are slow to import, and most tables are text.
    if suffix == ".parquet":
        from helpers.tables.formats.parquet import read_parquet

        return read_parquet(path)
    if suffix in (".xlsx", ".xlsm"):
        from helpers.tables.formats.xlsx import read_xlsx

        return read_xlsx(path, sheet, known_names)
    if suffix in _UNSUPPORTED_SUFFIXES or _is_binary_xls(path):
        raise UserError(f"{suffix} files cannot be read. Save {path.name} as CSV or xlsx.")
    text = "".join(read_text(path, encoding))
    check_limit(path, max(map(text.count, "\r\n")) - 1, MAX_ROWS, "rows")
    if suffix in (".jsonl", ".ndjson"):
        return read_json_lines(path, text)
    if is_ibex(text):
        return read_ibex(path, text)
    if is_r_table(text, known_names):
        return read_r_table(path, text, known_names)
    if separator := detect_separator(path, text, known_names):
        return read_delimited(path, text, separator, known_names)
    if not verbatim:
        reject_structured_text(path, text)
    return read_plain_text(text)


def _is_binary_xls(path: Path) -> bool:
    """Check the signature, since EyeLink's Data Viewer gives its TSV reports the suffix .xls."""
    with path.open("rb") as file:
        return file.read(4) == _BINARY_XLS_SIGNATURE
