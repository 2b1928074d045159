"""Split cells that list a number for each word of a text, such as `310|388|452`."""

from typing import Any

import numpy as np
import pandas as pd

from helpers.tables.columns import is_missing
from helpers.tables.numbers import convert_to_text

_NUMBER = r"(?:-?\d+(?:\.\d+)?|NA)"
_SEPARATOR = r"\s*[|;,]\s*|\s+"
# "310,5" may be one number with a decimal comma.
_ONE_NUMBER = r"-?\d+,\d+"
_LIST = rf"{_NUMBER}(?:(?:{_SEPARATOR}){_NUMBER})*"


def split_list_cells(table: pd.DataFrame, word_counts: np.ndarray) -> dict[Any, list[str]]:
    """Split the columns in which every cell lists one number for each word of its row.

    Args:
        table: The columns without a role.
        word_counts: The number of words in each row's text, or 0 for a bad row. Shape (n_rows,).

    Returns:
        For each such column, a cell for each word. A bad row keeps its one cell.
    """
    columns = {}
    for name in table:
        if not pd.api.types.is_string_dtype(table[name]):
            continue
        cells = convert_to_text(table[name]).str.strip("[] ")
        is_listed = (word_counts > 0) & ~is_missing(cells).to_numpy(bool)
        lists, counts = cells[is_listed], word_counts[is_listed]
        if (
            (counts > 1).any()
            and lists.str.fullmatch(_LIST).all()
            and not lists[counts > 1].str.fullmatch(_ONE_NUMBER).all()
            and (lists.str.count(_NUMBER) == counts).all()
        ):
            values = iter(lists.str.findall(_NUMBER))
            columns[name] = [
                value
                for cell, has_list, count in zip(cells, is_listed, word_counts, strict=True)
                for value in (next(values) if has_list else [cell] * max(count, 1))
            ]
    return columns
