"""Compare language models by how well their surprisal predicts an outcome in held-out items."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from helpers.analysis.check import find_grouping
from helpers.analysis.contrasts import estimate_contrasts
from helpers.analysis.controls import (
    PREFIXES,
    SPILLOVER_STEP,
    add_covariates,
    add_repetition_controls,
    build_control_steps,
    validate_spillover,
)
from helpers.analysis.cross_validation import assign_folds, compute_held_out_gains
from helpers.analysis.diagnostics import find_no_verdict_reason
from helpers.analysis.methods import describe_controls
from helpers.analysis.model_rows import select_common_rows, split_models
from helpers.analysis.outcome import make_outcome, select_outcome_rows
from helpers.analysis.rows import assign_clusters, find_single_column, find_surprisal_unit
from helpers.analysis.summary import describe_lags, join_words
from helpers.errors import Parameter, UserError
from helpers.tables.numbers import parse_numbers
from helpers.tables.schema import read_schema

_NATS_PER_UNIT = {"bits": np.log(2), "nats": 1.0}
MIN_DIFFERENCE = 1e-9  # nats per row; a smaller one is rounding error


@dataclass
class ModelComparison:
    """The result of `compare_models`. All intervals are 95%.

    Attributes:
        models: A row for each model. `estimate`, `low` and `high` are its held-out gain in
            log-likelihood over the baseline, in nats per row. `perplexity`, `perplexity_low` and
            `perplexity_high` are per word, with each stimulus counted once.
        pairs: A row for each `model` and `reference`, with the difference between their gains and
            the ratio of their perplexities, model over reference. `better` names the model with
            the higher gain if the interval excludes zero, and is otherwise "".
        rows: The `row` of the scored table from 1, its `fold`, and a `gain_` column for each model.
        outcome: The outcome as it was fitted, such as "rt" or "log(rt)".
        exclusions: The number of excluded rows, by reason.
        method: The comparison, in sentences for a paper.
    """

    models: pd.DataFrame
    pairs: pd.DataFrame
    rows: pd.DataFrame = field(repr=False)
    outcome: str
    exclusions: dict[str, int] = field(repr=False)
    method: str = field(repr=False)


def compare_models(
    scored: Mapping[str, pd.DataFrame] | pd.DataFrame,
    outcome: Any,
    covariates: Any = (),
    spillover: int = 0,
    *,
    surprisal: Any = None,
    unit: str | None = None,
    participant_column: str | None = None,
    item_column: str | None = None,
    transform: str | None = None,
    trim: tuple[float | None, float | None] | None = None,
) -> ModelComparison:
    """Cross-validate the gain in log-likelihood that each model's surprisal adds to a baseline.

    The baseline is a linear regression with the controls of `confound_check` that do not depend on
    a model. All models use the same rows and folds, and no fold splits an item or a text.

    Args:
        scored: Each model's `score_table` result for the same table, by label; or one table that
            has several models' scores.
        outcome: The numeric column to predict.
        covariates: Further columns for the baseline.
        spillover: The number of previous words, 0 to 2, whose surprisal each model also adds.
        surprisal: For one table, the columns or model labels to compare. By default, all models.
        unit: "bits" or "nats", for surprisal columns that `score_table` did not add. Without it,
            their perplexity is NaN.
        participant_column: As in `confound_check`.
        item_column: As in `confound_check`.
        transform: As in `confound_check`.
        trim: As in `confound_check`.

    Returns:
        Each model's gain and perplexity, and the paired differences between models.
    """
    spillover = validate_spillover(spillover)
    if unit not in (None, *_NATS_PER_UNIT):
        raise UserError(Parameter("unit"), f" must be 'bits' or 'nats', not {unit!r}.")
    sources, prefixes = split_models(scored, surprisal, outcome), PREFIXES[: spillover + 1]
    table = next(iter(sources.values()))[0]
    data, surprisals = select_common_rows(
        sources, prefixes, participant_column=participant_column, item_column=item_column
    )
    outcome_column = find_single_column(table, outcome, "outcome")
    variable, values = make_outcome(table[outcome_column], transform, trim)
    if variable.positive is not None:
        raise UserError(
            f"{outcome_column} has only two values, such as {variable.positive}, but the "
            "comparison of models uses a Gaussian likelihood. Give one mean for each stimulus."
        )
    covariate_controls = add_covariates(data, table, covariates, outcome_column)
    data["outcome"] = values[data.index]
    if unscored_count := len(table) - len(data):
        variable.exclusions["held only punctuation or lacked a surprisal"] = unscored_count
    required = ["outcome", *(c.name for c in covariate_controls), *data.filter(["participant"])]
    data = variable.exclude_rows(data, data[required].isna().any(axis=1), "had a missing value")
    data = select_outcome_rows(data, variable, table.index)[0]
    if data["item"].nunique() < 2 or data["outcome"].nunique() < 2:
        raise UserError(
            f"Cross-validation needs at least 2 items or texts in which {outcome_column} varies, "
            f"but the {len(data):,} usable rows have {data['item'].nunique()}."
        )
    data["cluster"], cluster_name = assign_clusters(data)
    if reason := find_no_verdict_reason(data, False, read_schema(table).no_frequency_reason):
        raise UserError(f"The models cannot be compared on {outcome_column}: ", reason)

    grouping = find_grouping(data, cluster_name)
    steps = build_control_steps(data, covariate_controls, spillover, grouping.stimulus_df)
    model_columns = {f"{prefix}surprisal" for prefix in PREFIXES}
    controls = [
        control
        for step, step_controls in steps.items()
        for control in step_controls
        if control.name not in model_columns and (spillover or step != SPILLOVER_STEP)
    ]
    controls += add_repetition_controls(data, prefixes)
    predictors = [rows.loc[data.index].fillna(0).to_numpy() for rows in surprisals.values()]
    text_ids = parse_numbers(table[read_schema(table).find_column(table, "scored_text_id")])
    folds = assign_folds(data["item"], text_ids.to_numpy()[data.index])
    gains = compute_held_out_gains(data, controls, predictors, grouping, folds)

    units = [find_surprisal_unit(*source) or unit for source in sources.values()]
    nats = np.column_stack(
        [
            p[:, 0] * _NATS_PER_UNIT.get(u or "", np.nan)
            for p, u in zip(predictors, units, strict=True)
        ]
    )
    models, pairs = _summarise_models(list(sources), data, gains, nats, grouping.clusters)
    rows = pd.DataFrame(gains, columns=[f"gain_{label}" for label in sources])
    rows.insert(0, "fold", folds + 1)
    rows.insert(0, "row", data.index + 1)
    sentences = [
        f"We compared {join_words(list(sources))} on the same {len(data):,} observations of "
        f"{variable.label}, by {folds.max() + 1}-fold cross-validation that kept each item and "
        "text in one fold. A model's gain is the mean increase in held-out Gaussian "
        "log-likelihood, in nats per observation, from adding its surprisal of "
        f"{describe_lags('+'.join(map(str, range(len(prefixes)))))} to a linear regression.",
        *describe_controls(controls),
        *(f"The mean of each {name} was removed first." for name in grouping.intercepts),
        "The 95% intervals of the gains and of their paired differences are from a jackknife over "
        f"{join_words(list(grouping.clusters))}.",
    ]
    method = " ".join(sentences)
    return ModelComparison(models, pairs, rows, variable.label, variable.exclusions, method)


def _summarise_models(
    labels: list[str],
    data: pd.DataFrame,
    gains: np.ndarray,
    nats: np.ndarray,
    clusters: Mapping[str, pd.Series],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables `models` and `pairs`. `gains` and `nats` have shape (rows, models)."""
    identity = np.eye(len(labels))
    references, models = np.triu_indices(len(labels), 1)
    contrasts = np.vstack([identity, identity[models] - identity[references]])

    def estimate_means(
        values: np.ndarray, clusterings: list[pd.Series], weights: np.ndarray
    ) -> pd.DataFrame:
        cells = np.tile(np.arange(len(labels)), len(values))
        codes = [pd.factorize(ids)[0].repeat(len(labels)) for ids in clusterings]
        return estimate_contrasts(
            values.ravel(), cells, codes, contrasts, weights.repeat(len(labels))
        )

    table = estimate_means(gains, list(clusters.values()), np.ones(len(data)))
    is_distinct = ~data["stimulus"].duplicated().to_numpy()
    word_counts = np.broadcast_to(data.get("n_words", 1.0), len(data))[is_distinct]
    per_word = np.nan_to_num(nats[is_distinct]) / word_counts[:, None]
    log_perplexity = estimate_means(per_word, [data["cluster"][is_distinct]], word_counts)
    log_perplexity[(contrasts[:, np.isnan(nats[0])] != 0).any(axis=1)] = np.nan
    with np.errstate(over="ignore"):
        table[["perplexity", "perplexity_low", "perplexity_high"]] = np.exp(log_perplexity)

    names = np.array(labels)
    index = pd.MultiIndex.from_arrays(
        [names[models], names[references]], names=["model", "reference"]
    )
    pairs = table[len(labels) :].set_axis(index)
    pairs = pairs.rename(columns=lambda name: name.replace("perplexity", "perplexity_ratio"))
    is_better = [pairs["low"] > MIN_DIFFERENCE, pairs["high"] < -MIN_DIFFERENCE]
    pairs.insert(3, "better", np.select(is_better, [names[models], names[references]], ""))
    return table[: len(labels)].set_axis(pd.Index(labels, name="model")), pairs
