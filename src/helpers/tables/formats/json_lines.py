"""Read JSON Lines: one JSON object per line."""

import json
from pathlib import Path

import pandas as pd

from helpers.errors import UserError
from helpers.tables.formats.lines import split_lines


def _parse_integer(digits: str) -> int | str:
    """Return `digits` as an integer, or unchanged if it would overflow int64."""
    return int(digits) if len(digits) <= 20 and abs(int(digits)) < 2**63 else digits


def read_json_lines(path: Path, text: str) -> pd.DataFrame:
    """Return a row for each object in `text`, the contents of `path`."""
    records = {}
    for line_number, line in enumerate(split_lines(text), start=1):
        if line.strip():
            try:
                records[line_number] = {**json.loads(line, parse_int=_parse_integer)}
                if "\\u" in line:  # an escape can be a lone surrogate, which UTF-8 cannot encode
                    json.dumps(records[line_number], ensure_ascii=False).encode()
            except (ValueError, TypeError) as error:
                raise UserError(
                    f"{path.name}, line {line_number} is not a JSON object, or has an invalid "
                    "Unicode escape."
                ) from error
    return pd.DataFrame(records.values(), index=list(records), dtype=object).convert_dtypes()
