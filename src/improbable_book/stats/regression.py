"""Least squares in every resample of a cluster bootstrap."""

import numpy as np
import pandas as pd

from helpers.analysis.partial import partial_out
from improbable_book.stats.resampling import sample_cluster_weights


def compute_orthonormal_basis(design: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis, of shape (rows, rank), for the columns of `design`."""
    basis, singular_values, _ = np.linalg.svd(design, full_matrices=False)
    return basis[:, singular_values > 1e-9 * singular_values[0]]


def bootstrap_residual_sum_of_squares(
    y: pd.DataFrame, x: list[pd.DataFrame], clusters: pd.Series, n_resamples: int, seed: int
) -> pd.DataFrame:
    """Compute the residual sum of squares of each column of `y` in each cluster resample.

    Args:
        y: The outcomes, of shape (rows, outcomes).
        x: Blocks of predictors, each with the rows of `y`. An intercept is added.
        clusters: The cluster label of each row.
        n_resamples: The number of bootstrap resamples.
        seed: Equal `clusters` and `seed` give equal resamples, so that results are paired.

    Returns:
        Shape (1 + n_resamples, outcomes). Row 0 is for the original data.
    """
    basis = compute_orthonormal_basis(np.column_stack([np.ones(len(y)), *x]).astype(float))
    design = np.column_stack([y - y.mean(), basis])
    cluster_rows = clusters.groupby(clusters.to_numpy()).indices.values()
    cluster_grams = np.stack([design[rows].T @ design[rows] for rows in cluster_rows])
    grams = np.tensordot(
        sample_cluster_weights(len(cluster_grams), n_resamples, seed), cluster_grams, 1
    )
    residual_grams = partial_out(grams, y.shape[1])[0]
    return pd.DataFrame(residual_grams.diagonal(axis1=1, axis2=2), columns=y.columns)
