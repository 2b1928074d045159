"""The confound check: does surprisal predict an outcome beyond the properties of the words?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from helpers.analysis.controls import (
    SPILLOVER_STEP,
    WITHIN_WORD_STEP,
    StepPlan,
    add_covariates,
    find_lag_error,
    plan_steps,
    validate_spillover,
)
from helpers.analysis.diagnostics import find_extreme_rows, find_no_verdict_reason
from helpers.analysis.lme4 import has_repeated_measures
from helpers.analysis.methods import describe_check
from helpers.analysis.outcome import Outcome, make_outcome, select_outcome_rows
from helpers.analysis.result import Check
from helpers.analysis.rows import (
    assign_clusters,
    find_single_column,
    find_surprisal_unit,
    select_analysis_rows,
)
from helpers.analysis.stepwise import Control, Grouping, StepwiseRegression
from helpers.analysis.summary import (
    BETWEEN_WORDS,
    WITHIN_WORDS,
    describe_later_lags,
    format_interval,
)
from helpers.errors import Message, Parameter, UserError
from helpers.frequency import find_model_misfit
from helpers.tables.schema import LAGS, has_versions, read_schema


@dataclass
class _Settings:
    """What the checks of one table's outcomes share. `misfit` is from `find_model_misfit`."""

    covariates: list[Control]
    spillover: int
    unit: str
    no_frequency_reason: str
    misfit: str


def confound_check(
    scored: pd.DataFrame,
    outcome: Any,
    covariates: Any = (),
    spillover: int = 0,
    *,
    surprisal: str | None = None,
    participant_column: str | None = None,
    item_column: str | None = None,
    transform: str | None = None,
    trim: tuple[float | None, float | None] | None = None,
) -> Check:
    """Regress an outcome on surprisal, controlling for frequency, length, position and repetition.

    If at least half of the stimuli are word forms that occur in several contexts, the headline
    slope also controls for each form's mean surprisal, and so compares a word with itself.

    Args:
        scored: The result of `score_table`, or a saved copy.
        outcome: The column to predict: numbers, or two labels.
        covariates: Further columns to control for.
        spillover: The number of previous words, 0 to 2, whose slopes the headline adds to the
            word's own.
        surprisal: The column to test instead of the one that `score_table` added, or a model label
            in a table of several models. The previous words' surprisal comes from the same source.
        participant_column: Overrides the participant column that the table was scored with.
        item_column: Overrides its item column.
        transform: "log" fits the natural logarithm of the outcome.
        trim: The lowest and highest untransformed outcome to keep. Either may be None.

    Returns:
        The verdict, with the slope at each step and lag, and the rows that were fitted.
    """
    spillover = validate_spillover(spillover)
    if isinstance(scored, pd.DataFrame) and has_versions(scored):
        reason = "each row holds several sentences or regions, but one outcome."
        return _make_no_verdict(reason, Outcome(str(outcome)))
    data = select_analysis_rows(
        scored, surprisal, participant_column=participant_column, item_column=item_column
    )
    for lag in LAGS[:spillover]:
        if lag_error := find_lag_error(data, lag):
            raise UserError(Parameter("spillover"), f" cannot be {spillover}: {lag_error}.")
    outcome_column = find_single_column(scored, outcome, "outcome")
    variable, values = make_outcome(scored[outcome_column], transform, trim)
    unit = find_surprisal_unit(scored, surprisal)
    settings = _Settings(
        add_covariates(data, scored, covariates, outcome_column),
        spillover,
        unit.removesuffix("s") if unit else "unit",
        read_schema(scored).no_frequency_reason,
        find_model_misfit(data.drop_duplicates("stimulus"), unit or "bits"),
    )
    data["outcome"] = values[data.index]
    if unscored_count := len(scored) - len(data):
        variable.exclusions["held only punctuation or had no surprisal"] = unscored_count
    required = ["outcome", *(c.name for c in settings.covariates), *data.filter(["participant"])]
    data = variable.exclude_rows(data, data[required].isna().any(axis=1), "had a missing value")
    has_unknown_lag = data.filter([f"{lag}_is_unknown" for lag in LAGS[:spillover]]).any(axis=1)
    data = variable.exclude_rows(data, has_unknown_lag, "lacked a previous word's surprisal")

    skipping = Outcome(variable.name, "skipped", exclusions=dict(variable.exclusions))
    measured, is_skipped = select_outcome_rows(data, variable, scored.index)
    check = _check_outcome(measured, variable, settings)
    if is_skipped.any():
        del measured  # frees its derived columns
        rows = data.assign(outcome=is_skipped.astype(float))
        check.skipping = _check_outcome(rows, skipping, settings)
        if check.method and check.skipping.method:
            check.method += (
                " We tested whether a word was skipped in the same way, with a linear probability "
                f"model of {len(rows):,} observations."
            )
    return check


def _check_outcome(data: pd.DataFrame, variable: Outcome, settings: _Settings) -> Check:
    """Check the column `outcome` of `data`, to which the derived controls are added in place."""
    if len(data) < 3 or data["outcome"].nunique() < 2:
        return _make_no_verdict("too few rows have both a score and an outcome.", variable)
    data["cluster"], cluster_name = assign_clusters(data)
    is_binary = variable.positive is not None
    if reason := find_no_verdict_reason(data, is_binary, settings.no_frequency_reason):
        return _make_no_verdict(reason, variable, data, settings.unit)
    grouping = find_grouping(data, cluster_name)
    plan = plan_steps(data, settings.covariates, settings.spillover, grouping.stimulus_df)
    table, residuals = _fit_steps(data, plan, grouping, settings.spillover)
    is_headline = (table["held_fixed"] == plan.headline_step) & (table["statistic"] == "slope")
    slope = table[is_headline].iloc[0]
    if slope.isna().any():
        reason = "the controls leave too little variation in surprisal or the outcome to test."
        return _make_no_verdict(reason, variable, data, settings.unit)

    comparison = WITHIN_WORDS if plan.headline_step == WITHIN_WORD_STEP else BETWEEN_WORDS
    verdict, reason, method = _decide_verdict(slope), "", ""
    if settings.misfit and comparison == BETWEEN_WORDS:
        verdict = "none"
        reason = (
            f"{settings.misfit}, and too few words repeat to compare each with itself. Use a "
            "model that was trained on this language."
        )
    else:
        controls = plan.get_controls(plan.headline_step)
        method = describe_check(data, variable, controls, grouping, slope["lags"], comparison)
    check = Check(
        verdict=verdict,
        reason=reason,
        table=_annotate_table(table, is_headline, verdict, len(data), variable),
        analysis=_build_analysis_table(data, plan.get_controls(list(plan.steps)[-1])),
        variable=variable,
        unit=settings.unit,
        comparison=comparison,
        clusters={name: labels.nunique() for name, labels in grouping.clusters.items()},
        method=method,
        plan=plan,
        residuals=residuals,
    )
    if verdict != "none":
        check.notices += describe_later_lags(check.lags, settings.spillover, settings.unit)
        if not (is_binary or variable.transform or variable.trim):
            check.notices += _test_extreme_values(data, check, cluster_name, settings.spillover)
        if settings.misfit:
            check.notices.append(
                Message(f"Only the within-word slopes are meaningful: {settings.misfit}.")
            )
    return check


def find_grouping(data: pd.DataFrame, cluster_name: str) -> Grouping:
    clusters, intercepts, leverage = {cluster_name: data["cluster"]}, {}, 0.0
    if "participant" in data and (participant_count := data["participant"].nunique()) > 1:
        clusters = {"participants": data["participant"]} | clusters
        if has_repeated_measures(data, "participant"):
            intercepts["participant"] = pd.factorize(data["participant"])[0]
            leverage = participant_count / len(data)
    # Items with a single text share one intercept, coded -1.
    item_codes = data["item"].where(data.groupby("item")["text"].transform("nunique") > 1, -1)
    if (item_codes >= 0).any():
        intercepts["item with several texts"] = item_codes.to_numpy()
    stimulus_df = data["stimulus"].nunique() - item_codes.nunique()
    return Grouping(intercepts, clusters, stimulus_df, leverage)


def _fit_steps(
    data: pd.DataFrame, plan: StepPlan, grouping: Grouping, spillover: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the statistics of every step, and the headline's residuals for the word itself."""
    regression = StepwiseRegression(data, plan.steps, grouping)
    by_lag = {SPILLOVER_STEP, plan.headline_step, plan.lag_step}
    results = {step: regression.fit_step(step, spillover, step in by_lag) for step in plan.steps}
    table = pd.concat(results, names=["held_fixed", "statistic"]).reset_index()
    return table, regression.compute_residuals(plan.headline_step, [0])[0]


def _decide_verdict(slope: pd.Series) -> str:
    return "positive" if slope["low"] > 0 else "negative" if slope["high"] < 0 else "unclear"


def _test_extreme_values(
    data: pd.DataFrame, check: Check, cluster_name: str, spillover: int
) -> list[Message]:
    """Refit the headline without the outcome's extreme values. Return a notice if that matters."""
    is_extreme = find_extreme_rows(data["outcome"])
    if not is_extreme.any():
        return []
    ids = data.filter(["participant", "cluster", "item", "text", "stimulus"])
    rows = ids.join(data[["outcome", "surprisal", *(c.name for c in check.controls)]])[~is_extreme]
    regression = StepwiseRegression(rows, {"": check.controls}, find_grouping(rows, cluster_name))
    slope = regression.fit_step("", spillover, by_lag=False).loc["slope"]
    if (verdict := _decide_verdict(slope)) == check.verdict:
        return []
    return [
        Message(
            f"A few extreme values decide the verdict. Without the {is_extreme.sum():,} of "
            f"{len(data):,} rows whose {check.outcome} is outside {rows['outcome'].min():g} to "
            f"{rows['outcome'].max():g}, it is {verdict}: the slope is {format_interval(slope)} "
            f"per {check.unit}. Consider ",
            Parameter("trim"),
            " or ",
            Parameter("transform", "log"),
            ", and report both results.",
        )
    ]


def _annotate_table(
    table: pd.DataFrame, is_headline: Any, verdict: str, row_count: int, variable: Outcome
) -> pd.DataFrame:
    return table.assign(
        rows=row_count,
        headline=is_headline & (verdict != "none"),
        verdict=np.where(is_headline, verdict, ""),
        transform=variable.transform or "none",
        trim=variable.trim_label,
    )


def _build_analysis_table(data: pd.DataFrame, controls: list[Control]) -> pd.DataFrame:
    """Return `Check.analysis`, in which ids are integer codes from 1."""
    ids = data.filter(["participant", "cluster", "text", "stimulus"])
    ids = ids.rename(columns={"cluster": "item"}).apply(lambda column: pd.factorize(column)[0] + 1)
    names = ["outcome", "raw_outcome", "surprisal", *(control.name for control in controls)]
    table = ids.join(data.filter(names))
    table.insert(0, "row", table.index + 1)
    return table.reset_index(drop=True)


def _make_no_verdict(
    reason: str, variable: Outcome, data: pd.DataFrame | None = None, unit: str = "bit"
) -> Check:
    """Return a `Check` with only the descriptive, uncontrolled slope, and no interval."""
    slope, row_count = np.nan, 0 if data is None else len(data)
    if data is not None and data["surprisal"].nunique() > 1:
        slope = data["surprisal"].cov(data["outcome"]) / data["surprisal"].var()
    row = {"held_fixed": "Alone", "statistic": "slope", "lags": "0", "estimate": slope}
    table = pd.DataFrame([row]).assign(low=np.nan, high=np.nan)
    table = _annotate_table(table, np.array([True]), "none", row_count, variable)
    analysis = pd.DataFrame() if data is None else _build_analysis_table(data, [])
    return Check("none", reason, table, analysis, variable, unit)
