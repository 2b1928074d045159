"""The control variables of the confound check, and the steps in which they enter."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from helpers.analysis.partial import partial_out
from helpers.analysis.stepwise import Control, build_design, make_spline
from helpers.errors import Parameter, UserError, is_integer
from helpers.tables.columns import resolve_column_names
from helpers.tables.numbers import parse_labels, parse_numbers
from helpers.tables.schema import LAGS, LEXICAL_COLUMNS, POSITION_COLUMNS

SPILLOVER_STEP, SECOND_LAG_STEP = "+ previous word", "+ second previous word"
REPETITION_STEP, WITHIN_WORD_STEP = "+ repetition", "+ word mean"
PREFIXES = ["", *(f"{lag}_" for lag in LAGS)]  # of the columns at lags 0, 1 and 2
MAX_COVARIATE_LEVELS, MAX_COVARIATE_CELLS = 200, 100_000_000


def validate_spillover(spillover: Any) -> int:
    """Return `spillover` as an int. Raise `UserError` unless it is 0, 1 or 2."""
    if not is_integer(spillover) or spillover not in (0, 1, 2):
        raise UserError(Parameter("spillover"), f" must be 0, 1 or 2, not {spillover!r}.")
    return int(spillover)


def add_covariates(
    data: pd.DataFrame, scored: pd.DataFrame, covariates: Any, outcome_column: Any
) -> list[Control]:
    """Copy `covariates` from `scored` to `data` under valid R names, and return their controls."""
    controls = []
    for name in (
        resolve_column_names(scored, covariates)
        if covariates is not None and len(covariates)
        else []
    ):
        if name == outcome_column:
            raise UserError(
                f"{name} is the outcome, so it cannot be in ", Parameter("covariates"), "."
            )
        identifier = "covariate_" + re.sub("[^A-Za-z0-9]+", "_", str(name))[:40]
        while identifier in data:
            identifier += "_"
        if (labels := parse_labels(scored[name])) is None:
            values = parse_numbers(scored[name]).to_numpy()
        else:
            codes, levels = pd.factorize(labels)
            max_levels = min(MAX_COVARIATE_LEVELS, MAX_COVARIATE_CELLS // len(labels))
            if len(levels) > max_levels:
                raise UserError(
                    f"The covariate {name} has too many labels ({len(levels):,}). The limit for "
                    f"this table is {max_levels}."
                )
            values = np.where(codes < 0, np.nan, codes + 1)
        data[identifier] = values[data.index]
        controls.append(Control(identifier, is_categorical=labels is not None, label=str(name)))
    return controls


def find_lag_error(data: pd.DataFrame, lag: str) -> str:
    """Return why `data` cannot control for `lag`, which is one of `LAGS`, or "" if it can."""
    for name in [f"{lag}_{name}" for name in (*LEXICAL_COLUMNS, "surprisal")]:
        if name not in data:
            return f"the table has no column {name} (whole sentences have no previous word)"
    if f"{lag}_is_unknown" in data and data[f"{lag}_is_unknown"].mean() > 0.5:
        return (
            "most previous words have no row from which to take the same model's surprisal. Put it "
            f"in a column named like the surprisal column, with the prefix {lag}_"
        )
    return ""


def build_control_steps(
    data: pd.DataFrame, covariates: list[Control], spillover: int, stimulus_df: int
) -> dict[str, list[Control]]:
    """Choose the controls that each step adds, and add the derived ones to `data` in place.

    Args:
        data: Analysis rows.
        covariates: The result of `add_covariates`.
        spillover: The number of lags in the last step. At 0 it has one lag, if that is available.
        stimulus_df: The number of distinct stimuli minus the number of item intercepts.

    Returns:
        The non-constant controls of each step, by step name and in order.
    """
    is_distinct = ~data["stimulus"].duplicated()

    def get_spline(name: str) -> Control:
        return make_spline(data.loc[is_distinct, name], stimulus_df)

    add_column = partial(_add_column, data)
    lexical = [get_spline("zipf_frequency"), get_spline("length")]
    lexical.append(add_column("unlisted", data["zipf_frequency"] == 0))
    if "frequency_from_parts" in data:
        lexical.append(add_column("frequency_from_parts", data["frequency_from_parts"] == 1))
    if "n_words" in data:  # surprisal is summed over a span's words, so frequency must be too
        summed_zipf = add_column("summed_zipf", data["n_words"] * data["zipf_frequency"])
        lexical += [get_spline("n_words"), summed_zipf]
    steps = {"Alone": [], "+ frequency, length": lexical}
    if set(POSITION_COLUMNS) <= set(data):
        position = [get_spline("position_in_sentence"), Control("ends_sentence")]
        position.append(add_column("starts_sentence", data["position_in_sentence"] == 1))
        if not data["before_punctuation"].equals(data["ends_sentence"]):
            position.append(Control("before_punctuation"))
        if not data["position_in_text"].equals(data["position_in_sentence"]):
            position.append(get_spline("position_in_text"))
            position.append(add_column("starts_text", data["position_in_text"] == 1))
        steps["+ position"] = position
    if covariates:
        steps["+ covariates"] = covariates
    if spillover or not find_lag_error(data, LAGS[0]):
        lags = LAGS[: max(spillover, 1)]
        steps[SPILLOVER_STEP] = [c for lag in lags for c in _add_lag(data, lag, stimulus_df)]
    return {step: _drop_constants(data, controls) for step, controls in steps.items()}


@dataclass
class StepPlan:
    """The regressions of a confound check.

    Attributes:
        steps: The controls that each step adds to those before it, by step name.
        base_step: The last step before repetition and word means enter.
        headline_step: The step whose slope determines the verdict.
        lag_step: The first step, from the headline on, that includes every available lag.
    """

    steps: dict[str, list[Control]]
    base_step: str
    headline_step: str
    lag_step: str

    def get_controls(self, step: str) -> list[Control]:
        """Return the controls of all steps up to and including `step`."""
        step_count = list(self.steps).index(step) + 1
        return [control for controls in [*self.steps.values()][:step_count] for control in controls]


def plan_steps(
    data: pd.DataFrame, covariates: list[Control], spillover: int, stimulus_df: int
) -> StepPlan:
    """Extend `build_control_steps`, which documents the arguments, to all steps of the check.

    The plan depends on the predictors in `data` only, and never on the outcome.
    """
    later_lags = list(takewhile(lambda lag: not find_lag_error(data, lag), LAGS[spillover:]))
    steps = build_control_steps(data, covariates, spillover, stimulus_df)
    later_controls = steps.pop(SPILLOVER_STEP, []) if spillover == 0 else []
    base_step, prefixes = list(steps)[-1], PREFIXES[: spillover + 1]
    if repetition := add_repetition_controls(data, prefixes):
        steps[REPETITION_STEP] = repetition

    def get_controls() -> list[Control]:
        return [control for controls in steps.values() for control in controls]

    if is_within_word := is_within_word_design(data):
        steps[WITHIN_WORD_STEP] = add_word_means(data, prefixes, get_controls())
    headline_step = list(steps)[-1]

    later_prefixes = [f"{lag}_" for lag in later_lags]
    if LAGS[1] in later_lags:
        later_controls += _drop_constants(data, _add_lag(data, LAGS[1], stimulus_df))
    later_controls += add_repetition_controls(data, later_prefixes)
    if is_within_word:
        later_controls += add_word_means(data, later_prefixes, get_controls() + later_controls)
    if later_lags:
        steps[SECOND_LAG_STEP if spillover else SPILLOVER_STEP] = later_controls
    lag_step = list(steps)[-1]
    if not is_within_word and _find_repeated_forms(data).any():
        steps[WITHIN_WORD_STEP] = add_word_means(data, prefixes + later_prefixes, get_controls())
    return StepPlan(steps, base_step, headline_step, lag_step)


def add_repetition_controls(data: pd.DataFrame, prefixes: list[str]) -> list[Control]:
    """Add an indicator of a first occurrence, and log(1 + earlier occurrences), to `data` in place.

    Returns the non-constant controls for each of `prefixes`, which are among `PREFIXES`.
    """
    controls = []
    for prefix in prefixes:
        if (counts := data.get(f"{prefix}earlier_occurrences")) is not None:
            counts = counts.fillna(0)
            controls.append(_add_column(data, f"{prefix}first_occurrence", counts == 0))
            if counts.nunique() > 2:  # otherwise it is collinear with the indicator
                controls.append(_add_column(data, f"{prefix}log_occurrences", np.log1p(counts)))
    return _drop_constants(data, controls)


def add_word_means(
    data: pd.DataFrame, prefixes: list[str], controls: Sequence[Control] = ()
) -> list[Control]:
    """Add each word form's mean surprisal, adjusted for `controls`, to `data` in place.

    With that mean held fixed, the slope of surprisal compares a form with itself (Mundlak 1978).
    An unadjusted mean would leave differences between forms in the slope, through controls such as
    position. The adjusted one gives the same slope as an intercept for every form.

    Returns:
        The non-constant controls for each of `prefixes`, which are among `PREFIXES`.
    """
    if not (prefixes := [prefix for prefix in prefixes if f"{prefix}form" in data]):
        return []
    surprisals = data[["surprisal", *(f"{prefix}surprisal" for prefix in prefixes if prefix)]]
    other_controls = [control for control in controls if control.name not in surprisals]
    columns = data.assign(**surprisals.fillna(0))
    design, names = build_design(columns, [*map(Control, surprisals), *other_controls])
    design -= design.mean(axis=0)
    scales = np.array([column.std() or 1 for column in design.T])
    design /= scales
    gram, means = design.T @ design, []
    for prefix in prefixes:
        forms = pd.factorize(data[f"{prefix}form"], use_na_sentinel=False)[0]
        sums = np.column_stack([np.bincount(forms, column) for column in design.T])
        form_means = sums / np.bincount(forms)[:, None]
        within_gram = (gram - sums.T @ form_means) / len(design)
        index = names.index(f"{prefix}surprisal")
        order = [index, *(other for other in range(len(names)) if other != index)]
        coefficients = partial_out(within_gram[np.ix_(order, order)], 1)[1][:, 0]
        adjusted = form_means[:, order] @ np.append(1, -coefficients) * scales[index]
        values = pd.Series(adjusted[forms], data.index) + columns[f"{prefix}surprisal"].mean()
        means.append(_add_column(data, f"{prefix}word_mean_surprisal", values))
    return _drop_constants(data, means)


def is_within_word_design(data: pd.DataFrame) -> bool:
    """Return whether at least half of the stimuli in `data` are forms with several contexts."""
    return bool(_find_repeated_forms(data).mean() >= 0.5)


def _find_repeated_forms(data: pd.DataFrame) -> pd.Series:
    """Return whether each distinct stimulus's form also occurs in a different context.

    Texts that differ only after a word give it the same context, and so the same surprisal.
    """
    stimuli = data.loc[~data["stimulus"].duplicated(), list(data.filter(["form", "surprisal"]))]
    if "form" not in stimuli:
        return pd.Series(False, stimuli.index)
    deviations = stimuli.groupby("form")["surprisal"].transform("std")
    return deviations > 1e-3 * stimuli["surprisal"].std()


def _add_lag(data: pd.DataFrame, lag: str, stimulus_df: int) -> list[Control]:
    # A row with no previous word gets an indicator, so that all steps use the same rows.
    names = [f"{lag}_surprisal", f"{lag}_zipf_frequency", f"{lag}_length"]
    indicator = _add_column(data, f"no_{lag}", data[names[0]].isna())
    data[names] = data[names].fillna(0)
    frequency = make_spline(data.loc[~data["stimulus"].duplicated(), names[1]], stimulus_df)
    return [indicator, Control(names[0]), frequency, Control(names[2])]


def _add_column(data: pd.DataFrame, name: str, values: pd.Series) -> Control:
    data[name] = values.astype(float)
    return Control(name)


def _drop_constants(data: pd.DataFrame, controls: list[Control]) -> list[Control]:
    return [control for control in controls if data[control.name].min() < data[control.name].max()]
