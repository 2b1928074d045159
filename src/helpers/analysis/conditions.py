"""Compare a design's conditions in surprisal, frequency, length and an outcome."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from helpers.analysis.contrasts import estimate_contrasts
from helpers.analysis.factors import assign_cells, build_contrasts, parse_factor, stack_versions
from helpers.analysis.outcome import make_outcome, select_outcome_rows
from helpers.analysis.rows import assign_clusters, select_analysis_rows
from helpers.analysis.summary import format_interval, join_words
from helpers.errors import Parameter, UserError
from helpers.tables.columns import resolve_column_names
from helpers.tables.schema import LEXICAL_COLUMNS, has_versions, read_schema

# Conditions are matched if the interval of their difference lies within these margins.
DEFAULT_MARGINS = {"zipf_frequency": 0.25, "length": 0.5, "surprisal": 1.0}
_UNITS = {"zipf_frequency": "Zipf units", "length": "characters"}


@dataclass
class ConditionComparison:
    """The result of `compare_conditions`. All intervals are 95%.

    Attributes:
        means: `estimate`, `low`, `high` and the number of `items`, by each factor and `measure`.
        effects: `estimate`, `low`, `high` and `verdict`, by `effect`, `contrast` and `measure`. For
            a property of the stimuli, the verdict is "matched" if the interval lies within the
            margin, else "differs" if it excludes zero, and else "unclear". For an outcome it is
            "differs" or "unclear".
        design: "within items", "between items" or "partly within items", by factor.
        statements: The verdicts in sentences, by measure.
        method: The comparison, in sentences for a paper.
    """

    means: pd.DataFrame
    effects: pd.DataFrame
    design: dict[Any, str]
    statements: dict[str, str]
    method: str = field(repr=False)


def compare_conditions(
    scored: pd.DataFrame,
    factors: Any,
    outcome: Any = None,
    *,
    margins: Mapping[str, float] | None = None,
    participant_column: str | None = None,
    item_column: str | None = None,
    transform: str | None = None,
    trim: tuple[float | None, float | None] | None = None,
) -> ConditionComparison:
    """Estimate cell means, main effects and interactions, with intervals over items.

    A cell's mean is the mean of its items' means. For surprisal, frequency and length each stimulus
    counts once, however often it was read. An outcome's interval also allows for participants.

    Args:
        scored: The result of `score_table`, or a saved copy. It may have several models' scores.
        factors: The columns that define the conditions. They must be fully crossed. If each row
            holds several versions of a sentence, the factor "version" distinguishes them.
        outcome: Further columns to compare: numbers, or two labels.
        margins: The largest difference that counts as matched, for any of `zipf_frequency`
            (default 0.25), `length` (0.5) and `surprisal` (1).
        participant_column: As in `confound_check`.
        item_column: As in `confound_check`.
        transform: As in `confound_check`. It applies to the outcome.
        trim: As in `confound_check`.

    Returns:
        The cell means, the effects, and whether the conditions are matched.
    """
    if not isinstance(scored, pd.DataFrame):
        raise UserError(
            f"scored must be the DataFrame that score_table returns, not a {type(scored).__name__}."
        )
    margins = _parse_margins(margins)
    outcome_columns = [] if outcome is None else resolve_column_names(scored, outcome)
    if has_versions(scored):
        if outcome_columns:
            raise UserError(
                f"Each row holds several sentences or regions, but one value of {outcome}. Give "
                "each version a row, or omit ",
                Parameter("outcome"),
                ".",
            )
        scored = stack_versions(scored)
    if factors is None or not (factor_columns := resolve_column_names(scored, factors)):
        raise UserError(Parameter("factors"), f" must name at least one column, not {factors!r}.")
    if repeated := [name for name in factor_columns if name in outcome_columns]:
        raise UserError(
            f"{repeated[0]} is the outcome, so it cannot be in ", Parameter("factors"), "."
        )

    schema = read_schema(scored)
    roles = {"participant_column": participant_column, "item_column": item_column}
    surprisals: dict[str, pd.Series] = {}
    models: list[Any] = schema.models or [None]
    for model in models:
        data = select_analysis_rows(
            scored, model and schema.find_column(scored, "surprisal", model), **roles
        )
        surprisals[f"surprisal_{model}" if model else "surprisal"] = data["surprisal"]
    levels = {name: parse_factor(scored[name]) for name in factor_columns}
    has_levels = ~np.any([factor.isna() for factor in levels.values()], axis=0)
    data = data.assign(**surprisals)[has_levels[data.index]].dropna(subset=list(surprisals))
    data["cell"], cells = assign_cells({k: factor[data.index] for k, factor in levels.items()})
    data["cluster"], cluster_name = assign_clusters(data)
    contrasts = build_contrasts(cells)

    stimuli = data.drop_duplicates(["stimulus", "cell"])[["cell", "cluster"]]
    measures = {
        name: stimuli.assign(outcome=data[name]).dropna()
        for name in [*LEXICAL_COLUMNS, *surprisals]
        if data[name].notna().any()
    }
    measure_margins = {name: margins.get(name, margins["surprisal"]) for name in measures}
    method = [
        f"We compared the levels of {join_words(list(map(str, factor_columns)))} by their means "
        f"over {data['cluster'].nunique():,} {cluster_name}, with 95% jackknife intervals."
    ]
    for column in outcome_columns:
        variable, values = make_outcome(scored[column], transform, trim)
        rows = data.filter(["cell", "cluster", "participant"]).assign(outcome=values[data.index])
        rows = variable.exclude_rows(rows, rows.isna().any(axis=1), "had a missing value")
        name = variable.label + "_outcome" * (variable.label in measures)
        measures[name] = rows = select_outcome_rows(rows, variable, scored.index)[0]
        if "participant" in rows and rows["participant"].nunique() > 1:
            method.append(f"The intervals of {name} also allow for variation between participants.")

    means, effects, statements = {}, {}, {}
    for name, rows in measures.items():
        means[name], effects[name] = _estimate_measure(rows, cells, contrasts)
        effects[name]["verdict"] = _decide_verdicts(effects[name], measure_margins.get(name))
        unit = _UNITS.get(name, schema.unit) if name in measure_margins else ""
        sentences = _describe_effects(name, effects[name], measure_margins.get(name), unit)
        statements[name] = " ".join(sentences)
    design = {name: _classify_factor(data, factor[data.index]) for name, factor in levels.items()}
    return ConditionComparison(
        _stack_measures(means), _stack_measures(effects), design, statements, " ".join(method)
    )


def _parse_margins(margins: Any) -> dict[str, float]:
    if margins is not None and not (
        isinstance(margins, Mapping)
        and margins.keys() <= DEFAULT_MARGINS.keys()
        and all(isinstance(value, Real) and 0 < float(value) < np.inf for value in margins.values())
    ):
        raise UserError(
            Parameter("margins"),
            f" must map any of {join_words(list(DEFAULT_MARGINS))} to a positive number, not "
            f"{margins!r}.",
        )
    return DEFAULT_MARGINS | dict(margins or {})


def _estimate_measure(
    rows: pd.DataFrame, cells: pd.MultiIndex, contrasts: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the cell means and `contrasts` of `rows.outcome`, weighting a cell's items equally."""
    weights = 1 / rows.groupby(["cell", "cluster"])["outcome"].transform("size").to_numpy()
    clusters = [pd.factorize(rows["cluster"])[0]]
    if "participant" in rows and rows["participant"].nunique() > 1:
        clusters.append(pd.factorize(rows["participant"])[0])
    coefficients = np.vstack([np.eye(len(cells)), contrasts])
    table = estimate_contrasts(
        rows["outcome"].to_numpy(float), rows["cell"].to_numpy(), clusters, coefficients, weights
    )
    item_counts = rows.groupby("cell")["cluster"].nunique().reindex(range(len(cells)), fill_value=0)
    means = table[: len(cells)].assign(items=item_counts).set_axis(cells)
    effects = table[len(cells) :].set_axis(contrasts.index)
    is_rounding_error = effects.abs() < 1e-12 * means["estimate"].abs().max()
    return means, effects.mask(is_rounding_error, 0.0)


def _decide_verdicts(effects: pd.DataFrame, margin: float | None) -> np.ndarray:
    is_matched = (effects[["low", "high"]].abs() <= (margin or -1)).all(axis=1)
    differs = (effects["low"] > 0) | (effects["high"] < 0)
    return np.select([is_matched, differs], ["matched", "differs"], "unclear")


def _describe_effects(
    measure: str, effects: pd.DataFrame, margin: float | None, unit: str
) -> Iterator[str]:
    """Yield a sentence for each main effect and interaction of `measure`."""
    suffix = f" {unit}" if unit else ""
    for effect, rows in effects.groupby("effect", sort=False):
        rows, is_interaction = rows.droplevel("effect"), " × " in str(effect)
        subject = f"the interaction {effect}" if is_interaction else f"the levels of {effect}"
        differing, bounds = rows[rows["verdict"] == "differs"], rows[["low", "high"]].abs()
        if len(differing):
            index = differing["estimate"].abs().argmax()
            verb = f"shows {subject}" if is_interaction else f"differs between {subject}"
            value = format_interval(differing.iloc[index])
            yield f"{measure} {verb}: {differing.index[index]} is {value}{suffix}."
        elif bounds.isna().any(axis=None):
            yield f"There are too few items or participants to test {subject} in {measure}."
        elif (rows["verdict"] == "matched").all():
            verb = (
                f"has no interaction {effect}" if is_interaction else f"is matched across {subject}"
            )
            yield f"{measure} {verb}, to within {margin:g}{suffix}."
        else:
            verb = "does not clearly " + ("show" if is_interaction else "differ between")
            bound = np.format_float_positional(bounds.to_numpy().max(), 3, False, False, "-")
            yield (
                f"{measure} {verb} {subject}, but its interval allows a difference as large as "
                f"{bound}{suffix or ' in its own units'}."
            )


def _classify_factor(data: pd.DataFrame, factor: pd.Categorical) -> str:
    level_counts = pd.Series(factor.codes).groupby(data["cluster"].to_numpy()).nunique()
    if level_counts.max() == 1:
        return "between items"
    return "within items" if level_counts.min() == len(set(factor.codes)) else "partly within items"


def _stack_measures(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Interleave `tables`, which share an index, with their keys as the last level, `measure`."""
    table = pd.concat(tables, names=["measure"])
    table = table.iloc[np.arange(len(table)).reshape(len(tables), -1).T.ravel()]
    order = [*range(1, table.index.nlevels), 0]
    # With codes in order of appearance, pandas can select by a partial key without a warning.
    codes, levels = zip(
        *(pd.factorize(table.index.get_level_values(i)) for i in order), strict=True
    )
    return table.set_axis(pd.MultiIndex(levels, codes, names=[table.index.names[i] for i in order]))
