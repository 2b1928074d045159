"""The cells of a factorial design, and the contrasts for its main effects and interactions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import Parameter, UserError
from helpers.tables.columns import find_columns
from helpers.tables.numbers import convert_to_text
from helpers.tables.schema import SCHEMA_COLUMN, append_scores, read_schema

MAX_LEVELS, MAX_CELLS = 20, 64


def name_version_column(table: pd.DataFrame) -> str:
    """Return "version", with the suffix `_new` if `table` has a column of that name."""
    name = "version"
    while name in table:
        name += "_new"
    return name


def stack_versions(scored: pd.DataFrame) -> pd.DataFrame:
    """Give each version in a row of `scored`, such as a minimal pair, a row of its own.

    The versions of a row belong to one item. `name_version_column` names their labels' column.
    """
    schema, prefix = read_schema(scored), "scored_text_id_"
    canonical_names = {column: name for name, column in schema.renamed.items()}
    names = {canonical_names.get(column, str(column)): column for column in scored}
    versions = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
    version_column, roles = name_version_column(scored), dict(schema.roles)
    user_table = scored.drop(columns=[name for name in scored if SCHEMA_COLUMN in str(name)])
    if not roles.get("item") and not find_columns(scored, {}, ("item",)):
        user_table, roles["item"] = user_table.assign(scored_row=range(len(scored))), ["scored_row"]

    def select_version(version: str) -> pd.DataFrame:
        shared = ["scored_text_id", "position_in_text", "zipf_frequency", "length"]
        columns = {name: f"{name}_{version}" for name in shared}
        for suffix in [f"_{model}" for model in schema.models] or [""]:
            columns[f"surprisal{suffix}"] = f"surprisal_{version}{suffix}"
        return pd.DataFrame({k: scored[names[v]] for k, v in columns.items() if v in names})

    stacked = pd.concat(user_table.assign(**{version_column: version}) for version in versions)
    scores = pd.concat(map(select_version, versions))
    return append_scores(stacked, scores, replace(schema, roles=roles))


def parse_factor(column: pd.Series) -> pd.Categorical:
    """Return `column` as a factor whose levels are in order of first appearance.

    A categorical column keeps the order of its categories. An empty cell and NA are missing.
    """
    labels = convert_to_text(column).str.strip()
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    ordered = labels.iloc[np.argsort(column.cat.codes.to_numpy())] if is_categorical else labels
    codes = pd.Index(levels := [v for v in ordered.unique() if v not in ("", "NA")])
    return pd.Categorical.from_codes(codes.get_indexer(pd.Index(labels)), pd.Index(levels))


def assign_cells(factors: Mapping[Any, pd.Categorical]) -> tuple[np.ndarray, pd.MultiIndex]:
    """Return each row's cell index, and the cells' levels. `factors` has no missing values."""
    factors = {name: factor.remove_unused_categories() for name, factor in factors.items()}
    for name, factor in factors.items():
        if not 2 <= len(factor.categories) <= MAX_LEVELS:
            examples = ", ".join(map(repr, factor.categories[:3]))[:200]
            raise UserError(
                f"A factor needs 2 to {MAX_LEVELS} levels, but in the scored rows {name} has "
                f"{len(factor.categories):,} ({examples})."
            )
    shape = [len(factor.categories) for factor in factors.values()]
    if math.prod(shape) > MAX_CELLS:
        raise UserError(
            Parameter("factors"),
            f" {', '.join(map(str, factors))} give {math.prod(shape):,} cells. "
            f"The limit is {MAX_CELLS}.",
        )
    cells = pd.MultiIndex.from_product([f.categories for f in factors.values()], names=factors)
    codes = np.ravel_multi_index([factor.codes for factor in factors.values()], shape)
    if len(empty := np.setdiff1d(range(len(cells)), codes)):
        values = " and ".join(f"{k}={v!r}" for k, v in zip(factors, cells[empty[0]], strict=True))
        raise UserError(
            f"No scored row has {values}, so the factors are not crossed. Remove the rows that "
            "are outside the design, such as fillers, or compare one factor at a time."
        )
    return codes, cells


def build_contrasts(cells: pd.MultiIndex) -> pd.DataFrame:
    """Return the coefficients of each contrast, indexed by `effect` and `contrast`.

    A main effect has a contrast for each pair of levels, the later minus the earlier, averaged
    over the other factors' levels. An interaction has the products of its factors' contrasts.
    """
    levels = [cells.unique(index) for index in range(cells.nlevels)]
    contrasts = {}
    for order in range(1, cells.nlevels + 1):
        for indices in combinations(range(cells.nlevels), order):
            effect = " × ".join(str(cells.names[index]) for index in indices)
            for pairs in product(*(combinations(levels[index], 2) for index in indices)):
                vectors = [np.full(len(values), 1 / len(values)) for values in levels]
                for index, (first, second) in zip(indices, pairs, strict=True):
                    vectors[index] = 1.0 * (levels[index] == second) - (levels[index] == first)
                template = "{1} − {0}" if order == 1 else "({1} − {0})"
                label = " × ".join(template.format(*pair) for pair in pairs)
                contrasts[effect, label] = reduce(np.kron, vectors)
    return pd.DataFrame(contrasts).T.rename_axis(["effect", "contrast"])
