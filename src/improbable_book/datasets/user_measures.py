"""Read a user's precomputed measures for the words of MCFIX."""

from collections.abc import Iterable

import pandas as pd

from helpers.errors import UserError
from helpers.tables.formats.header import normalize_column_name
from helpers.tables.numbers import parse_numbers
from helpers.tables.reading import convert_numeric_columns, read_cells
from improbable_book.datasets.mcfix import MEASURES

DEFAULT_MODEL_NAME = "Your model"


def load_user_measures(
    path: str, required_rows: Iterable[int], encoding: str = "utf-8"
) -> dict[str, pd.DataFrame]:
    """Read a table with `nr_row`, one or more measures, and optionally `model`.

    Args:
        path: The file.
        required_rows: The values of `nr_row` that each model must have. Their cells may be empty.
        encoding: The encoding of a text file that has no byte-order mark.

    Returns:
        For each model name, its measures, indexed by `nr_row`.
    """
    cells = read_cells(path, ["model"], encoding, None)
    table = convert_numeric_columns(cells, ["model"]).rename(columns=normalize_column_name)
    measure_names = [name for name in MEASURES if name in table]
    numeric_names = ["nr_row", *measure_names]
    if not measure_names or any(list(table).count(name) != 1 for name in numeric_names):
        raise UserError(
            f"{path} needs one column nr_row, and one or more of {', '.join(MEASURES)}. "
            f"It has {', '.join(table.columns)}."
        )
    models = pd.Series(table.get("model", DEFAULT_MODEL_NAME), table.index).fillna("").astype(str)
    models = models.str.strip().str.normalize("NFC")
    table = table[numeric_names].apply(parse_numbers).assign(model=models)
    row_errors = {
        "has no model": table["model"] == "",
        "has no integer in nr_row": table["nr_row"] % 1 != 0,
        "repeats an earlier row's nr_row": table.duplicated(["model", "nr_row"]),
    }
    for message, is_invalid in row_errors.items():
        if is_invalid.any():
            raise UserError(f"{path}, row {is_invalid.idxmax()} {message}.")
    measures_by_model, required_rows = {}, set(required_rows)
    for model, rows in table.astype({"nr_row": int}).groupby("model", sort=False):
        if missing_rows := required_rows - set(rows["nr_row"]):
            raise UserError(
                f"{path} lacks {len(missing_rows):,} of the sample's words for {model}, the first "
                f"at nr_row {min(missing_rows)}. nr_row is the first column of MCFIX's trad_NR "
                "file, from 0."
            )
        measures = rows.set_index("nr_row")[measure_names].sort_index().dropna(axis=1, how="all")
        if measures.empty:
            raise UserError(f"{path} has no values for {model}.")
        measures_by_model[str(model)] = measures
    return measures_by_model
