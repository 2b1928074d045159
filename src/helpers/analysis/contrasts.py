"""Linear contrasts of cell means, with jackknife intervals over one or two clusterings.

With one row per cluster and cell, the interval is that of the paired t-test if the cells share
their clusters, and that of Welch's t-test if they share none.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components


def estimate_contrasts(
    values: np.ndarray,
    cells: np.ndarray,
    clusters: Sequence[np.ndarray],
    contrasts: np.ndarray,
    weights: np.ndarray | float = 1.0,
) -> pd.DataFrame:
    """Estimate contrasts of the weighted means of `values` in each cell, with 95% intervals.

    Args:
        values: Shape (rows,).
        cells: Each row's cell index, of shape (rows,).
        clusters: One or two clusterings, each an integer code for every row.
        contrasts: Coefficients, of shape (contrasts, cells).
        weights: Each row's weight in its cell's mean.

    Returns:
        A row for each contrast, with `estimate`, `low` and `high`. The interval is NaN if one of
        the contrast's cells has a single cluster, and the estimate is too if one has no rows.
    """
    cell_count, is_involved = contrasts.shape[1], contrasts != 0
    weights = np.broadcast_to(weights, len(values))
    totals = np.bincount(cells, weights, cell_count)
    means = np.bincount(cells, weights * values, cell_count) / np.where(totals > 0, totals, 1)
    residuals = weights * (values - means[cells])

    def compute_variance(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each contrast's variance and its Welch-Satterthwaite degrees of freedom."""
        pair_codes, pairs = pd.factorize(codes.astype(np.int64) * cell_count + cells)
        cluster, cell = np.divmod(pairs, cell_count)
        counts = np.bincount(cell, minlength=cell_count)
        remaining = np.where(counts[cell] > 1, totals[cell] - np.bincount(pair_codes, weights), 1)
        # The change in a cell's mean when a cluster is deleted, times the jackknife's factor.
        shifts = np.bincount(pair_codes, residuals) / remaining * np.sqrt(1 - 1 / counts[cell])
        shape = (codes.max(initial=0) + 1, cell_count)
        shift_matrix = sparse.csr_array((shifts, (cluster, cell)), shape)
        covariance = (shift_matrix.T @ shift_matrix).toarray()
        # Cells that are linked by shared clusters form one sample.
        incidence = sparse.csr_array((np.ones(len(pairs)), (cluster, cell)), shape)
        sample_count, samples = connected_components(incidence.T @ incidence)
        in_sample = samples == np.arange(sample_count)[:, None, None]
        parts = contrasts * in_sample
        variances = ((parts @ covariance) * parts).sum(axis=2)
        variances[variances < 1e-13 * (parts**2 @ covariance.diagonal())] = 0  # rounding error
        dfs = np.where(is_involved & in_sample, counts - 1, np.inf).min(axis=2)
        variance, min_df = variances.sum(axis=0), dfs.min(axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            df = np.where(variance > 0, 1 / ((variances / variance) ** 2 / dfs).sum(axis=0), min_df)
        return variance, np.where(min_df > 0, df, np.nan)

    variances, dfs = map(list, zip(*map(compute_variance, clusters), strict=True))
    if len(clusters) == 2:
        intersection = pd.factorize(clusters[0] * (clusters[1].max(initial=0) + 1) + clusters[1])[0]
        variances.append(sum(variances) - compute_variance(intersection)[0])
    estimate = np.where((is_involved & (totals == 0)).any(axis=1), np.nan, contrasts @ means)
    margin = stats.t.ppf(0.975, np.min(dfs, axis=0)) * np.sqrt(np.max(variances, axis=0))
    return pd.DataFrame({"estimate": estimate, "low": estimate - margin, "high": estimate + margin})
