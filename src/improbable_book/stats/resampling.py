"""Confidence intervals by resampling: the cluster bootstrap and the delete-half jackknife.

A bootstrap resample is represented by row weights: the number of times each row's cluster was
drawn. A column is therefore sorted once for all resamples, and a block of resamples is vectorised.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from helpers.analysis.partial import compute_partial_moments
from helpers.errors import UserError

MAX_BLOCK_ELEMENTS = 500_000  # rows times resamples per block; sized to fit the CPU cache


class _ColumnCache:
    """Memoises the values, tie groups and AUC bins of a table's columns."""

    def __init__(self, table: pd.DataFrame, cluster_ids: np.ndarray) -> None:
        self.table = table
        self.cluster_ids = cluster_ids
        self.cluster_sizes = np.bincount(cluster_ids)
        self.get_values = cache(self._read_values)
        self.get_tie_groups = cache(self._build_tie_groups)
        self.get_auc_bins = cache(self._build_auc_bins)

    def _read_values(self, column: str) -> np.ndarray:
        values = self.table[column].to_numpy(dtype=float, na_value=np.nan)
        if not np.isfinite(values).all():
            raise UserError(f"{column} has missing or infinite values. Drop those rows first.")
        return values

    def _build_tie_groups(
        self, column: str, within: str | None
    ) -> tuple[np.ndarray, Any, np.ndarray]:
        """Group the rows by stratum (`within`) and value of `column`, in ascending order.

        Returns:
            Each row's tie group, shape (n_rows,); the sparse row counts, shape (n_groups,
            n_clusters); and each group's stratum, shape (n_groups,).
        """
        tie_ids = np.unique(self.get_values(column), return_inverse=True)[1]
        strata = pd.factorize(self.table[within])[0] if within else 0
        keys, tie_ids = np.unique(strata * len(tie_ids) + tie_ids, return_inverse=True)
        tie_counts = sparse.csr_array((np.ones(len(tie_ids)), (tie_ids, self.cluster_ids)))
        return tie_ids, tie_counts, keys // len(tie_ids)

    def _build_auc_bins(
        self, column: str, label: str, within: str | None
    ) -> tuple[Any, np.ndarray, Any]:
        """Bin the negative rows between the tie groups and stratum boundaries of the positives.

        Returns:
            The sparse counts of negatives, shape (n_bins, n_clusters); each positive's cluster,
            shape (n_positives,); and the last bin before its stratum, before its tie group, in
            its tie group and in its stratum, shape (4, n_positives).
        """
        tie_ids, _, strata = self.get_tie_groups(column, within)
        is_positive = self.get_values(label) != 0
        positive_ties = tie_ids[is_positive]
        stratum_start, stratum_stop = (
            np.searchsorted(strata, strata[positive_ties], side) for side in ("left", "right")
        )
        bin_edges, edge_indices = np.unique(
            [stratum_start, positive_ties, positive_ties + 1, stratum_stop], return_inverse=True
        )
        coordinates = (
            np.searchsorted(bin_edges, tie_ids[~is_positive], side="right"),
            self.cluster_ids[~is_positive],
        )
        negative_counts = sparse.csr_array(
            (np.ones(len(coordinates[0])), coordinates),
            (len(bin_edges) + 1, len(self.cluster_sizes)),
        )
        return negative_counts, self.cluster_ids[is_positive], edge_indices


def _dot_columns(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("nb,nb->b", a, b)


class Resamples:
    """A block of resamples. Methods take column names and return shape (n_block_resamples,)."""

    def __init__(self, columns: _ColumnCache, cluster_weights: np.ndarray) -> None:
        self._columns, self._cluster_weights = columns, cluster_weights
        self._sqrt_row_weights = np.sqrt(cluster_weights)[columns.cluster_ids]
        self._row_counts = columns.cluster_sizes @ cluster_weights
        self._deviations: dict[tuple[str, bool], tuple[np.ndarray, np.ndarray]] = {}

    def mean(self, x: str) -> np.ndarray:
        """Return the mean of column `x`."""
        return self._compute_mean(self._columns.get_values(x))

    def _compute_mean(self, values: np.ndarray) -> np.ndarray:
        cluster_sums = np.bincount(self._columns.cluster_ids, values)
        return cluster_sums @ self._cluster_weights / self._row_counts

    def pearson(self, x: str, y: str, covariates: Sequence[str] = ()) -> np.ndarray:
        """Return Pearson's correlation of `x` and `y`, controlling for any `covariates`."""
        return self._compute_correlation([x, y, *covariates], use_ranks=False)

    def spearman(self, x: str, y: str, covariates: Sequence[str] = ()) -> np.ndarray:
        """Return Spearman's correlation of `x` and `y`, controlling for any `covariates`."""
        return self._compute_correlation([x, y, *covariates], use_ranks=True)

    def auc(self, x: str, label: str, within: str | None = None) -> np.ndarray:
        """Return the ROC AUC of the score column `x` for the binary column `label`.

        If `within` names a column of strata, only pairs from the same stratum are compared.
        """
        negative_counts, positive_clusters, edge_indices = self._columns.get_auc_bins(
            x, label, within
        )
        cumulative_negatives = (negative_counts @ self._cluster_weights).cumsum(0)
        stratum_start, tie_start, tie_stop, stratum_stop = cumulative_negatives[edge_indices]
        weights = self._cluster_weights[positive_clusters]
        concordant_counts = (tie_start + tie_stop) / 2 - stratum_start
        pair_counts = stratum_stop - stratum_start
        return (weights * concordant_counts).sum(0) / (weights * pair_counts).sum(0)

    def _centre_column(self, column: str, use_ranks: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted deviations of `column`, (n_rows, n_resamples), and their norms."""
        if (column, use_ranks) not in self._deviations:
            if use_ranks:
                tie_ids, tie_counts, _ = self._columns.get_tie_groups(column, None)
                tie_weights = tie_counts @ self._cluster_weights
                ranks = tie_weights.cumsum(0)
                # Twice the centred mid-rank, in place: allocation costs more than the arithmetic.
                ranks *= 2
                ranks -= tie_weights
                ranks -= self._row_counts
                centred = ranks.take(tie_ids, axis=0)
            else:
                values = self._columns.get_values(column)
                values = values - values[0]  # so that a constant column is exactly zero
                centred = values[:, None] - self._compute_mean(values)
            centred *= self._sqrt_row_weights
            self._deviations[column, use_ranks] = centred, np.sqrt(_dot_columns(centred, centred))
        return self._deviations[column, use_ranks]

    def _compute_correlation(self, columns: list[str], use_ranks: bool) -> np.ndarray:
        deviations, norms = zip(
            *(self._centre_column(column, use_ranks) for column in columns), strict=True
        )
        matrix = np.ones((len(columns), len(columns), self._cluster_weights.shape[1]))
        for i, j in zip(*np.triu_indices(len(columns), 1), strict=True):
            matrix[i, j] = matrix[j, i] = _dot_columns(deviations[i], deviations[j]) / (
                norms[i] * norms[j]
            )
        xx, yy, xy = compute_partial_moments(matrix.T)
        return xy / np.sqrt(xx * yy)


def bootstrap_statistics(
    table: pd.DataFrame,
    cluster_column: str,
    compute_statistics: Callable[[Resamples], Mapping[Hashable, np.ndarray]],
    n_resamples: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Compute statistics on cluster bootstrap resamples of a table.

    The same table and seed give the same resamples, so differences between columns are paired.

    Args:
        table: One row per observation.
        cluster_column: Column that identifies the clusters, which are sampled with replacement.
        compute_statistics: Maps a block of `Resamples` to named arrays with a value per resample.
        n_resamples: Number of resamples.
        seed: Seed of the random generator.

    Returns:
        Shape (n_resamples + 1, n_statistics). Row 0 is computed on the original table.
    """
    cluster_ids, cluster_labels = pd.factorize(table[cluster_column], use_na_sentinel=False)
    columns, block_size = _ColumnCache(table, cluster_ids), max(MAX_BLOCK_ELEMENTS // len(table), 1)
    blocks = []
    for weights in _sample_weight_blocks(len(cluster_labels), n_resamples, seed, block_size):
        cluster_weights = np.ascontiguousarray(weights.T, dtype=float)
        with np.errstate(invalid="ignore", divide="ignore"):  # an undefined statistic is NaN
            blocks.append(compute_statistics(Resamples(columns, cluster_weights)))
    return pd.DataFrame(
        {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    )


def sample_cluster_weights(n_clusters: int, n_resamples: int, seed: int) -> np.ndarray:
    """Sample `n_clusters` clusters with replacement, `n_resamples` times, from `seed`.

    Returns:
        The number of times each cluster was drawn, shape (n_resamples + 1, n_clusters). Row 0 is
        all ones, and represents the original sample.
    """
    return next(_sample_weight_blocks(n_clusters, n_resamples, seed, n_resamples + 1))


def _sample_weight_blocks(
    n_clusters: int, n_resamples: int, seed: int, block_size: int
) -> Iterator[np.ndarray]:
    """Yield the rows of `sample_cluster_weights`, at most `block_size` at a time."""
    rng, probabilities = np.random.default_rng(seed), np.full(n_clusters, 1 / n_clusters)
    for start in range(0, n_resamples + 1, block_size):
        row_count = min(block_size, n_resamples + 1 - start)
        cluster_weights = rng.multinomial(n_clusters, probabilities, row_count)
        if start == 0:
            cluster_weights[0] = 1
        yield cluster_weights


def bootstrap_pooled_means(
    sums: pd.DataFrame, sizes: pd.DataFrame | pd.Series, n_resamples: int = 1000, seed: int = 0
) -> pd.DataFrame:
    """Compute cluster bootstrap replicates of pooled means, from per-cluster sums.

    Args:
        sums: Sums of the observations, shape (n_clusters, n_statistics).
        sizes: Observation counts with the same index, shape (n_clusters,) or that of `sums`.
        n_resamples: Number of resamples.
        seed: Seed of the random generator.

    Returns:
        Shape (n_resamples + 1, n_statistics). Row 0 is computed on the original sample.
    """
    weights = sample_cluster_weights(len(sums), n_resamples, seed)
    counts = pd.DataFrame(sizes).loc[sums.index].to_numpy(float)
    return pd.DataFrame(weights @ sums.to_numpy(float) / (weights @ counts), columns=sums.columns)


def percentile_interval(replicates: pd.DataFrame) -> pd.DataFrame:
    """Compute 95% percentile intervals.

    Args:
        replicates: Bootstrap statistics, shape (n_resamples + 1, n_statistics), with the point
            estimates in row 0.

    Returns:
        One row per statistic, with the columns `estimate`, `low` and `high`.
    """
    resamples = replicates.iloc[1:]
    return pd.DataFrame(
        {
            "estimate": replicates.iloc[0],
            "low": resamples.quantile(0.025),
            "high": resamples.quantile(0.975),
        }
    )


def half_sample_interval(
    compute_statistics: Callable[[np.ndarray], dict],
    n_units: int,
    n_resamples: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """Compute 95% intervals by the delete-half jackknife.

    It suits statistics that the duplicate units in a bootstrap resample would bias. The standard
    deviation over half-samples, drawn without replacement, estimates the standard error.

    Args:
        compute_statistics: Maps an array of unit indices to named statistics.
        n_units: Number of units in the full sample.
        n_resamples: Number of half-samples.
        seed: Seed of the random generator.

    Returns:
        One row per statistic, with the columns `estimate`, `low` and `high`.
    """
    rng, half_size = np.random.default_rng(seed), n_units // 2
    replicates = pd.DataFrame(
        [compute_statistics(rng.permutation(n_units)[:half_size]) for _ in range(n_resamples)]
    )
    estimate = pd.Series(compute_statistics(np.arange(n_units)), dtype=float)
    margin = 1.96 * replicates.std().to_numpy() * np.sqrt(half_size / (n_units - half_size))
    return pd.DataFrame({"estimate": estimate, "low": estimate - margin, "high": estimate + margin})
