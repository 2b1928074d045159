"""Size limits for input files."""

from pathlib import Path

import pandas as pd

from helpers.errors import UserError

MAX_BYTES = 500_000_000
MAX_DECOMPRESSED_BYTES = 4 * MAX_BYTES
MAX_ROWS = 5_000_000
MAX_WORD_LENGTH = 1_000_000  # characters; wordfreq runs out of memory at ten times this


def check_limit(path: Path, size: int, limit: int, unit: str) -> None:
    """Raise `UserError` if `size`, measured in `unit` for the file `path`, exceeds `limit`."""
    if size > limit:
        raise UserError(f"{path.name} has over {limit:,} {unit}. Split it into smaller files.")


def check_decompressed_size(path: Path, byte_count: int) -> None:
    """Raise `UserError` if `byte_count`, the size of the data in `path`, exceeds the limit."""
    check_limit(path, byte_count, MAX_DECOMPRESSED_BYTES, "bytes when decompressed")


def check_word_lengths(path: Path, table: pd.DataFrame) -> None:
    """Raise `UserError` if a cell of `table`, read from `path`, has too long a word."""
    for name, column in table.items():
        if pd.api.types.infer_dtype(column) not in ("string", "categorical"):
            continue
        cells = column.astype("string[pyarrow]")
        for row_number, cell in cells[cells.str.len() > MAX_WORD_LENGTH].drop_duplicates().items():
            if (length := max(map(len, cell.split()), default=0)) > MAX_WORD_LENGTH:
                raise UserError(
                    f"{path.name}, row {row_number}: {name} has {length:,} characters without a "
                    f"space, and the limit is {MAX_WORD_LENGTH:,}. Split or delete that cell."
                )
