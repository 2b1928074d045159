"""The slopes of an outcome on surprisal and its lags, controlling for other variables.

Intercepts and controls are regressed out of both first. The slope between the two residuals is
that of the full regression (Frisch-Waugh-Lovell), and its jackknife needs only two columns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.sparse.linalg import cg

from helpers.analysis.jackknife import Moments, compute_jackknife_intervals
from helpers.analysis.partial import partial_out
from helpers.tables.schema import LAGS

# A spline has one degree of freedom, plus one for each threshold that `stimulus_df` reaches.
SPLINE_DF_THRESHOLDS = (20, 60, 150, 500)
MIN_RESIDUAL_DF = 4
SURPRISAL_COLUMNS = ["surprisal", *(f"{lag}_surprisal" for lag in LAGS)]
INTERVAL_COLUMNS = ["estimate", "low", "high"]
# The share of a lag's variance that the controls must leave. Less may be rounding error.
MIN_LAG_VARIANCE = 1e-4


@dataclass(frozen=True)
class Control:
    """The column `name` as a linear term, a natural cubic spline with `knots`, or a factor.

    `label` is the user's own name for a covariate.
    """

    name: str
    knots: tuple[float, ...] = ()
    is_categorical: bool = False
    label: str = ""

    def count_columns(self, data: pd.DataFrame) -> int:
        """Return the number of columns of `build_basis(data)`."""
        if self.is_categorical:
            return data[self.name].nunique() - 1
        return max(len(self.knots) - 1, 1)

    def build_basis(self, data: pd.DataFrame) -> np.ndarray:
        """Return this control's design columns for `data`, of shape (rows, degrees of freedom)."""
        if not self.is_categorical and not self.knots:
            return data[[self.name]].to_numpy(float)
        codes, values = pd.factorize(data[self.name], sort=True)
        if self.is_categorical:
            return np.eye(len(values))[codes, 1:]
        basis = CubicSpline(self.knots, np.eye(len(self.knots)), bc_type="natural")
        return basis(values.to_numpy(float))[codes, 1:]


def build_design(data: pd.DataFrame, controls: Sequence[Control]) -> tuple[np.ndarray, list[str]]:
    """Return the column-major design matrix of `controls`, and each column's control name."""
    names = [control.name for control in controls for _ in range(control.count_columns(data))]
    design, end = np.empty((len(data), len(names)), order="F"), 0
    for control in controls:
        basis = control.build_basis(data)
        design[:, end : (end := end + basis.shape[1])] = basis
    return design, names


def make_spline(values: pd.Series, stimulus_df: int) -> Control:
    """Return a spline with knots at the quantiles of `values`, which has one row per stimulus.

    `stimulus_df` sets the number of knots. With fewer than 3 distinct knots the term is linear.
    """
    df = 1 + sum(stimulus_df >= threshold for threshold in SPLINE_DF_THRESHOLDS)
    knots = np.unique(np.quantile(values, np.linspace(0, 1, df + 1), method="nearest"))
    return Control(str(values.name), tuple(knots.tolist()) if len(knots) > 2 else ())


def remove_intercepts(design: np.ndarray, groups: Sequence[np.ndarray]) -> None:
    """Regress group intercepts out of `design`, of shape (rows, columns), in place.

    Each array in `groups` holds a label for every row. The groupings may be crossed.
    """
    design -= design.mean(axis=0)
    if not groups:
        return
    rows = np.arange(len(design))
    dummies = sparse.hstack(
        [sparse.csr_array((np.ones(len(rows)), (rows, pd.factorize(g)[0]))) for g in groups], "csr"
    )
    counts = (dummies.T @ dummies).tocsr()
    preconditioner = sparse.diags_array(1 / counts.diagonal())
    for column in design.T:
        tolerance = 1e-11 * np.linalg.norm(column) * np.sqrt(counts.max())
        intercepts = cg(counts, column @ dummies, rtol=0, atol=tolerance, M=preconditioner)[0]
        column -= dummies @ intercepts


@dataclass
class Grouping:
    """The dependence between the rows of a regression.

    Attributes:
        intercepts: The groupings for `remove_intercepts`, by their singular name.
        clusters: The clusterings for `compute_jackknife_intervals`, by their plural name.
        stimulus_df: The number of distinct stimuli minus the number of item intercepts. The
            controls use up some of these degrees of freedom, which widens the interval.
        leverage: Any further mean leverage of a row, which also widens the interval.
    """

    intercepts: dict[str, np.ndarray]
    clusters: dict[str, pd.Series]
    stimulus_df: int
    leverage: float


class StepwiseRegression:
    """Regressions of `outcome` on `surprisal` under cumulative sets of controls.

    Args:
        data: Has the columns `outcome` and `surprisal`, and one for each control.
        steps: The controls that each step adds to those before it, by step name. Those named in
            `SURPRISAL_COLUMNS` are the lags of surprisal.
        grouping: The intercepts and clusters of the rows of `data`.
    """

    def __init__(
        self, data: pd.DataFrame, steps: Mapping[str, Sequence[Control]], grouping: Grouping
    ) -> None:
        self._grouping = grouping
        self._cluster_codes = [pd.factorize(labels)[0] for labels in grouping.clusters.values()]
        controls = [Control("outcome"), Control("surprisal")]
        self._widths = {}
        for step, step_controls in steps.items():
            controls += step_controls
            self._widths[step] = sum(control.count_columns(data) for control in controls)
        design, names = build_design(data, controls)
        self._design = design
        self._lag_indices = {
            lag: names.index(name) for lag, name in enumerate(SURPRISAL_COLUMNS) if name in names
        }
        self._scales = np.array([column.std() or 1 for column in design.T])
        # Lags share a scale, so that their coefficients can be added.
        self._scales[list(self._lag_indices.values())] = self._scales[1]
        design /= self._scales
        remove_intercepts(design, list(grouping.intercepts.values()))
        self._gram = design.T @ design / len(design)

    def find_lags(self, step: str) -> list[int]:
        """Return 0, and each lag in `step` whose surprisal varies independently of the controls.

        A previous word that is the same in all versions of an item has no slope of its own.
        """
        width = self._widths[step]

        def has_residual_variance(index: int) -> bool:
            order = [index, *(other for other in range(1, width) if other != index)]
            return partial_out(self._gram[np.ix_(order, order)], 1)[0].item() > MIN_LAG_VARIANCE

        return [
            lag
            for lag, index in self._lag_indices.items()
            if lag == 0 or (index < width and has_residual_variance(index))
        ]

    def compute_residuals(self, step: str, lags: Sequence[int]) -> tuple[pd.DataFrame, int]:
        """Return two columns whose slope is the sum of the slopes of `lags` at `step`.

        Returns:
            The residuals `x` and `y` in the original units, and the rank of the controls.
        """
        width = self._widths[step]
        first, *others = (self._lag_indices[lag] for lag in lags)
        # b0 x0 + b1 x1 = (b0 + b1) x0 + b1 (x1 - x0), so the other lags enter as differences.
        basis = np.eye(width)
        basis[first, others] = -1
        basis = basis[:, [first, 0, *(index for index in range(1, width) if index != first)]]
        _, coefficients, rank = partial_out(basis.T @ self._gram[:width, :width] @ basis, 2)
        weights = (basis[:, :2] - basis[:, 2:] @ coefficients) * self._scales[[1, 0]]
        return pd.DataFrame(self._design[:, :width] @ weights, columns=["x", "y"]), int(rank)

    def fit_slope(self, step: str, lags: Sequence[int]) -> pd.DataFrame:
        """Fit the sum of the slopes of `lags`, which are among `find_lags(step)`.

        Returns:
            `estimate`, `low` and `high` by statistic: slope, correlation and added_r2. They are NaN
            where the slope cannot be estimated.
        """
        residuals, rank = self.compute_residuals(step, lags)
        variances = residuals.var(ddof=0) / self._scales[[1, 0]] ** 2
        stimulus_df, leverage = self._grouping.stimulus_df, self._grouping.leverage
        residual_df = stimulus_df - 1 - rank
        if residual_df < MIN_RESIDUAL_DF or variances.min() < 1e-8:
            result = pd.DataFrame(np.nan, ["slope", "correlation"], INTERVAL_COLUMNS)
        else:
            # The share of the error variance that remains in the residuals.
            retained_variance = (1 - leverage) ** 2 * (residual_df + 1) / stimulus_df
            predictor, clusters = residuals["x"].to_numpy(), self._cluster_codes
            max_df = min(residual_df, *(_count_effective_clusters(predictor, c) for c in clusters))
            result = compute_jackknife_intervals(
                residuals,
                list(map(pd.Series, clusters)),
                _compute_statistics,
                1 / retained_variance,
                max_df,
            )
            result.loc["correlation"] = result.loc["correlation"].clip(-1, 1)
        added_r2 = result["estimate"]["correlation"] ** 2 * variances["y"]
        result.loc["added_r2"] = [added_r2, np.nan, np.nan]  # a square has no symmetric interval
        return result

    def fit_step(self, step: str, spillover: int, by_lag: bool) -> pd.DataFrame:
        """Return `fit_slope` for the lags up to `spillover`, with a column `lags` such as "0+1".

        With `by_lag`, a step with several lags also has rows `slope_lag_N` and `slope_sum`.
        """
        lags = tuple(self.find_lags(step))
        covered_lags = tuple(lag for lag in lags if lag <= spillover)
        statistics = {}
        if by_lag and len(lags) > 1:
            statistics = {f"slope_lag_{lag}": (lag,) for lag in lags} | {"slope_sum": lags}
        fits = {
            key: self.fit_slope(step, key).assign(lags="+".join(map(str, key)))
            for key in {covered_lags, *statistics.values()}
        }
        slopes = [fits[key].iloc[:1].set_axis([name]) for name, key in statistics.items()]
        return pd.concat([fits[covered_lags], *slopes])[["lags", *INTERVAL_COLUMNS]]


def _count_effective_clusters(predictor: np.ndarray, codes: np.ndarray) -> float:
    """Return the effective cluster count, which is low if a few hold most of the variance.

    This is Satterthwaite's approximation, as in Bell and McCaffrey (2002).
    """
    weights = np.bincount(codes, predictor**2)
    return max(weights.sum() ** 2 / (weights**2).sum(), 1)


def _compute_statistics(moments: Moments) -> dict:
    return {"slope": moments.slope("x", "y"), "correlation": moments.correlation("x", "y")}
