"""Several models' scores for one table, aligned on the rows that all of them scored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from helpers.analysis.controls import find_lag_error
from helpers.analysis.rows import find_single_column, select_analysis_rows
from helpers.errors import Parameter, UserError
from helpers.tables.numbers import convert_to_text, parse_outcome
from helpers.tables.schema import LAGS, has_versions, read_schema

MAX_MODEL_COUNT = 50

# By label: a scored table, and the `surprisal` argument of `select_analysis_rows` for it.
type Sources = dict[str, tuple[pd.DataFrame, Any]]


def split_models(scored: Any, surprisal: Any, outcome: Any) -> Sources:
    """Return the source of each model's surprisal, given those arguments of `compare_models`."""
    sources: Sources
    if isinstance(scored, pd.DataFrame):
        names: Any = read_schema(scored).models if surprisal is None else surprisal
        if not pd.api.types.is_list_like(names):
            names = [name.strip() for name in str(names).split(",")]
        names = [None] if surprisal is None and not names else names
        sources = {str(name or "surprisal"): (scored, name) for name in names}
    elif isinstance(scored, Mapping) and all(isinstance(t, pd.DataFrame) for t in scored.values()):
        sources = {str(label): (table, surprisal) for label, table in scored.items()}
    else:
        raise UserError(
            "scored must be a DataFrame, or a dict from each model's label to the DataFrame that "
            f"score_table returns, not {scored!r:.60}."
        )
    if not 1 <= len(sources) <= MAX_MODEL_COUNT:
        raise UserError(f"A comparison takes 1 to {MAX_MODEL_COUNT} models, not {len(sources)}.")
    if any(has_versions(table) for table, _ in sources.values()):
        raise UserError(
            f"Each row holds several sentences or regions, but one value of {outcome}. Give each "
            "version a row."
        )
    _check_same_rows({label: table for label, (table, _) in sources.items()}, outcome)
    return sources


def select_common_rows(
    sources: Sources, prefixes: list[str], **column_names: Any
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Select the rows that every model scored, at each lag in `prefixes`.

    Returns:
        The first model's analysis rows; and each model's surprisal at those lags, by label.
    """
    data, surprisals = None, {}
    for label, source in sources.items():
        rows = select_analysis_rows(*source, **column_names)
        lags = LAGS[: len(prefixes) - 1]
        for lag in lags:
            if lag_error := find_lag_error(rows, lag):
                raise UserError(
                    Parameter("spillover"), f" cannot be {len(lags)} for {label}: {lag_error}."
                )
        is_unknown = rows.filter([f"{lag}_is_unknown" for lag in lags]).any(axis=1)
        surprisals[label] = rows.loc[~is_unknown, [f"{prefix}surprisal" for prefix in prefixes]]
        data = rows if data is None else data
    assert data is not None
    # A previous word may be absent for all models, as at the start of a text, but not for some.
    is_present = pd.concat([rows.notna() for rows in surprisals.values()], axis=1, join="inner")
    by_model = is_present.to_numpy().reshape(len(is_present), len(sources), len(prefixes))
    index = is_present.index[(by_model == by_model[:, :1]).all(axis=(1, 2))]
    return data.loc[index].copy(deep=False), surprisals


def _check_same_rows(tables: Mapping[str, pd.DataFrame], outcome: Any) -> None:
    """Raise `UserError` unless `tables` have the same stimuli and outcomes, in the same order."""

    def get_key_columns(table: pd.DataFrame) -> dict[Any, pd.Series]:
        names = (read_schema(table).find_column(table, n) for n in ("scored_word", "scored_text"))
        columns = {name: convert_to_text(table[name]) for name in names if name}
        values = parse_outcome(table[find_single_column(table, outcome, "outcome")])[0]
        return {str(outcome): values} | columns

    (first_label, first), *others = tables.items()
    advice = "Score the same table with each model, and keep the order of its rows."
    for label, table in others:
        if table is first:
            continue
        if len(table) != len(first):
            raise UserError(
                f"{first_label} has {len(first):,} rows, but {label} has {len(table):,}. {advice}"
            )
        expected_columns = get_key_columns(first)
        for name, actual in get_key_columns(table).items():
            expected = expected_columns.get(name, actual)
            if actual.dtype == float:
                differs = ~np.isclose(actual, expected, rtol=1e-6, atol=0, equal_nan=True)
            else:
                differs = np.asarray(actual.array != expected.array, dtype=bool)
            if differs.any():
                index = differs.argmax()
                raise UserError(
                    f"Row {first.index[index]}: {name} is '{expected.iloc[index]}' for "
                    f"{first_label}, but '{actual.iloc[index]}' for {label}. {advice}"
                )
