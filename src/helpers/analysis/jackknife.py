"""Jackknife intervals for slopes and correlations when rows share participants, items, or both.

Each cluster is deleted in turn. With few clusters this has better coverage than the sandwich
estimator. A cluster enters only through its Gram matrix, so time is linear in the row count.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from helpers.analysis.partial import compute_partial_moments

CLUSTERS_PER_BATCH = 50_000


class Moments:
    """The covariances of named columns in several samples. Methods return shape (samples,).

    Args:
        names: The k column names.
        grams: Shape (samples, 1 + k, 1 + k), for an intercept and the standardised columns.
        scales: The columns' standard deviations, of shape (k,).
    """

    def __init__(self, names: list[str], grams: np.ndarray, scales: np.ndarray) -> None:
        means = grams[:, 0, 1:] / grams[:, :1, 0]
        self._covariances = grams[:, 1:, 1:] / grams[:, :1, :1] - means[:, :, None] * means[:, None]
        self._names, self._scales = names, dict(zip(names, scales, strict=True))

    def _get_partial_moments(self, x: str, y: str, given: Sequence[str]) -> tuple[np.ndarray, ...]:
        """Return the variances of `x` and `y` and their covariance, controlling for `given`."""
        indices = [self._names.index(name) for name in (x, y, *given)]
        return compute_partial_moments(self._covariances[:, indices][:, :, indices])

    def correlation(self, x: str, y: str, given: Sequence[str] = ()) -> np.ndarray:
        """Return the partial correlation of `x` and `y`, controlling for `given`."""
        xx, yy, xy = self._get_partial_moments(x, y, given)
        return xy / np.sqrt(xx * yy)

    def slope(self, x: str, y: str, given: Sequence[str] = ()) -> np.ndarray:
        """Return the coefficient of `x` in a least-squares regression of `y` on `x` and `given`."""
        xx, _, xy = self._get_partial_moments(x, y, given)
        return xy / xx * self._scales[y] / self._scales[x]

    def added_r2(self, x: str, y: str, given: Sequence[str] = ()) -> np.ndarray:
        """Return the increase in R² when `x` joins `given` as a predictor of `y`."""
        xx, _, xy = self._get_partial_moments(x, y, given)
        return xy**2 / xx / self._get_partial_moments(y, y, ())[1]


def _iterate_cluster_grams(design: np.ndarray, codes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the clusters' Gram matrices in batches, of shape (clusters, columns, columns)."""
    width = design.shape[1]
    upper = np.triu_indices(width)
    sums = np.array(
        [np.bincount(codes, design[:, i] * design[:, j]) for i, j in zip(*upper, strict=True)]
    )
    for start in range(0, sums.shape[1], CLUSTERS_PER_BATCH):
        batch = sums[:, start : start + CLUSTERS_PER_BATCH].T
        grams = np.empty((len(batch), width, width))
        grams[:, *upper] = grams[:, *upper[::-1]] = batch
        yield grams


def compute_jackknife_intervals(
    table: pd.DataFrame,
    clusters: Sequence[pd.Series],
    statistics: Callable[[Moments], Mapping[Hashable, np.ndarray]],
    variance_inflation: float = 1,
    max_df: float = np.inf,
) -> pd.DataFrame:
    """Estimate statistics of `table`, with 95% delete-one-cluster jackknife intervals.

    Args:
        table: Numeric columns.
        clusters: One or two clusterings, each a label for every row. Two clusterings' variances
            add, minus that of their intersection, and the result is never below either alone.
        statistics: Computes named statistics from `Moments`.
        variance_inflation: Multiplies the variance, for columns that are residuals.
        max_df: An upper limit on the degrees of freedom.

    Returns:
        A row for each statistic, with `estimate`, `low` and `high`.
    """
    scales = table.std().to_numpy(dtype=float)
    is_constant = ~(scales > 1e-12 * table.abs().max().to_numpy(dtype=float))
    standardised = (table - table.mean()) / np.where(is_constant, np.inf, scales)
    design = np.vstack([np.ones(len(table)), standardised.to_numpy(float).T]).T  # column-major
    total_gram = (design.T @ design)[None]

    def evaluate_statistics(grams: np.ndarray) -> pd.DataFrame:
        with np.errstate(invalid="ignore", divide="ignore"):
            return pd.DataFrame(dict(statistics(Moments(list(table), grams, scales))))

    def compute_variance(codes: np.ndarray) -> pd.Series:
        sum_of_squares = sum(
            ((evaluate_statistics(total_gram - grams) - estimate) ** 2).sum(skipna=False)
            for grams in _iterate_cluster_grams(design, codes)
        )
        return sum_of_squares * codes.max() / (codes.max() + 1)

    estimate = evaluate_statistics(total_gram).iloc[0]
    cluster_codes = [pd.factorize(labels, use_na_sentinel=False)[0] for labels in clusters]
    variances = list(map(compute_variance, cluster_codes))
    if len(cluster_codes) == 2:
        first, second = cluster_codes
        intersection = pd.factorize(first * (second.max() + 1) + second)[0]
        variances.append(sum(variances) - compute_variance(intersection))
    df = min(max_df, *(codes.max() for codes in cluster_codes))
    margin = stats.t.ppf(0.975, df) * np.sqrt(variance_inflation * np.max(variances, axis=0))
    return pd.DataFrame({"estimate": estimate, "low": estimate - margin, "high": estimate + margin})
