"""The result of a confound check."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from helpers.analysis.controls import StepPlan
from helpers.analysis.jackknife import Moments, compute_jackknife_intervals
from helpers.analysis.lme4 import build_formula, build_script
from helpers.analysis.outcome import SKIPPED, Outcome
from helpers.analysis.stepwise import INTERVAL_COLUMNS, Control
from helpers.analysis.summary import describe_verdict, format_slopes
from helpers.errors import Message, Parameter, UserError, validate_integer


@dataclass
class Check:
    """The result of `confound_check`.

    Attributes:
        verdict: "positive", "negative" or "unclear", by the headline slope's interval. It is
            "none" if the data cannot support a verdict.
        reason: Why `verdict` is "none", or "".
        table: The slope, partial correlation and added R² at each step, and the slope of each lag.
        analysis: The numeric rows that were fitted. `row` indexes the scored table from 1.
        variable: How the outcome was coded, trimmed and transformed.
        unit: What a slope is per: "bit", "nat", or "unit" for a column of the user's own.
        comparison: "within words" or "between words", or "" if nothing was fitted.
        clusters: The number of jackknife clusters, by their plural name.
        notices: Findings that qualify the verdict.
        skipping: The check of whether a word was skipped, if the outcome marks skipped words.
        method: The fit, in sentences for a paper.
        plan: The steps that were fitted, or None.
        residuals: The word's surprisal `x` and the outcome `y`, less the headline's controls.
    """

    verdict: str
    reason: str
    table: pd.DataFrame
    analysis: pd.DataFrame = field(repr=False)
    variable: Outcome = field(repr=False)
    unit: str = "bit"
    comparison: str = ""
    clusters: dict[str, int] = field(default_factory=dict)
    notices: list[Message] = field(default_factory=list)
    skipping: "Check | None" = field(default=None, repr=False)
    method: str = field(default="", repr=False)
    plan: StepPlan | None = field(default=None, repr=False)
    residuals: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @property
    def outcome(self) -> str:
        """The outcome as it was fitted, such as "rt", "log(rt)" or "P(answer = yes)"."""
        return self.variable.label

    @property
    def positive(self) -> str | None:
        """The value that is coded 1, if the outcome is binary."""
        return self.variable.positive

    @property
    def exclusions(self) -> dict[str, int]:
        """The number of excluded rows, by reason."""
        return self.variable.exclusions

    @property
    def skipped_count(self) -> int:
        """The number of rows excluded because their outcome codes a skipped word."""
        return self.exclusions.get(SKIPPED, 0)

    @property
    def controls(self) -> list[Control]:
        """The controls of the headline slope."""
        return self.plan.get_controls(self.plan.headline_step) if self.plan else []

    @property
    def formula(self) -> str:
        """The lme4 formula of the mixed model that matches the headline, or ""."""
        return self._build_headline_model()[0] if self.plan else ""

    @property
    def slopes(self) -> pd.DataFrame:
        """The slope per unit of surprisal, indexed by step."""
        return self.table[self.table["statistic"] == "slope"].set_index("held_fixed")

    @property
    def lags(self) -> pd.DataFrame:
        """The slope of each lag in one regression, indexed by "0", "1", "2" and "sum".

        It is empty if no previous word has a slope.
        """
        step = self.plan.lag_step if self.plan else None
        rows = self.table[self.table["held_fixed"] == step]
        lag = rows["statistic"].str.extract("^slope_(?:lag_)?(.+)", expand=False).rename("lag")
        return rows.set_index(lag).loc[lag.notna().to_numpy(), INTERVAL_COLUMNS]

    @property
    def headline(self) -> pd.Series:
        """The row of `table` that determines the verdict."""
        if self.verdict == "none":
            raise UserError("There is no verdict: ", self.reason)
        return self.table[self.table["headline"]].iloc[0]

    @property
    def statement(self) -> Message:
        """The verdict in sentences, with its slope and what that compares."""
        if self.verdict == "none":
            return Message(f"There is no verdict on {self.outcome}: ", self.reason)
        return Message(describe_verdict(self.headline, self.outcome, self.unit, self.comparison))

    def summary(self) -> Message:
        """Return the verdict, the slopes, the exclusions and the notices as plain text."""
        lines: list[str] = [f"Verdict on {self.outcome}: {self.verdict}", self.statement]
        if self.plan:
            lines += format_slopes(self.slopes, self.lags, self.unit)
            clusters = " and ".join(f"{count:,} {name}" for name, count in self.clusters.items())
            lines += ["", f"Rows used: {len(self.analysis):,}, from {clusters}."]
        lines += [f"Rows excluded that {why}: {count:,}." for why, count in self.exclusions.items()]
        for notice in self.notices:
            lines += ["", Message("Note: ", notice)]
        if self.skipping:
            lines += ["", self.skipping.summary()]
        return Message(*[part for line in lines for part in ("\n", line)][1:])

    def design(self, step: str | None = None) -> pd.DataFrame:
        """Return the design matrix of the controls up to `step`, with the rows of `analysis`.

        By default these are frequency, length, position, the covariates and the previous words that
        `spillover` covers, without repetition and word means. A spline has several columns under
        one name. Intercepts are not included.
        """
        plan = self._get_plan("Nothing was held fixed: ")
        if step is not None and step not in plan.steps:
            raise UserError(Parameter("step"), f" must be one of {list(plan.steps)}, not {step!r}.")
        controls = plan.get_controls(step or plan.base_step)
        blocks = {c.name: pd.DataFrame(c.build_basis(self.analysis)) for c in controls}
        return pd.concat(blocks, axis=1).droplevel(1, axis=1) if blocks else self.analysis[[]]

    def partial_effect(self, bin_count: int = 10) -> pd.DataFrame:
        """Return the outcome against the word's surprisal, adjusted for the headline's controls.

        This is an added-variable plot: both variables are residuals, plus their original means.

        Returns:
            A row for each of up to `bin_count` quantile bins: its mean `surprisal`, the mean
            outcome as `estimate`, the regression line's value `fitted`, and the number of `rows`.
            `low` and `high` are a 95% interval, which takes the overall mean as known.
        """
        self._get_plan("There is no partial effect: ")
        bin_count = validate_integer("bin_count", bin_count, 2)
        x, y = self.residuals["x"], self.residuals["y"]
        # Rounding keeps the rows of one stimulus in one bin.
        bins = pd.qcut((x / x.std()).round(6), bin_count, labels=False, duplicates="drop")
        ids = self.analysis.filter(["participant", "item"])
        clusters = [labels for _, labels in ids.items() if labels.nunique() > 1]

        def compute_contrast(moments: Moments) -> dict:
            return {"contrast": moments.slope("is_in_bin", "y")}

        rows = []
        for _, values in x.groupby(bins):
            pair = pd.DataFrame({"is_in_bin": 0.0, "y": y})
            pair.loc[values.index, "is_in_bin"] = 1
            contrast = compute_jackknife_intervals(pair, clusters, compute_contrast).iloc[0]
            deviation = contrast * (1 - len(values) / len(x))
            rows.append({"surprisal": values.mean(), **deviation, "rows": len(values)})
        effect = pd.DataFrame(rows)
        effect.insert(4, "fitted", effect["surprisal"] * np.dot(x, y) / np.dot(x, x))
        effect["surprisal"] += self.analysis["surprisal"].mean()
        effect[[*INTERVAL_COLUMNS, "fitted"]] += self.analysis["outcome"].mean()
        return effect

    def script(self, table: str = "analysis.tsv") -> str:
        """Return R code that fits the matching mixed models to `analysis`, saved as `table`."""
        if self.verdict == "none" or self.plan is None:
            raise UserError("There is no model to fit: ", self.reason)
        lags = [int(lag) for lag in self.lags.index if lag != "sum"]
        lag_formula = build_formula(self.analysis, self.plan.get_controls(self.plan.lag_step), lags)
        return build_script(table, self.variable, self._build_headline_model(), (lag_formula, lags))

    def _get_plan(self, error_prefix: str) -> StepPlan:
        if self.plan is None:
            raise UserError(error_prefix, self.reason)
        return self.plan

    def _build_headline_model(self) -> tuple[str, list[int]]:
        """Return the lme4 formula of the headline, and the lags that its slope sums."""
        step = self._get_plan("There is no model to fit: ").headline_step
        lags = list(map(int, self.slopes["lags"][step].split("+")))
        return build_formula(self.analysis, self.controls, lags), lags
