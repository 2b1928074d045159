"""Least squares in each resample equals a direct fit to the resampled rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from improbable_book.stats import bootstrap_residual_sum_of_squares
from improbable_book.stats.resampling import sample_cluster_weights


@pytest.mark.parametrize("seed", range(5))
def test_residual_sum_of_squares_equals_direct_fit_in_each_resample(seed):
    rng = np.random.default_rng(seed)
    clusters = pd.Series(rng.permutation(np.arange(200) % 17))
    x = pd.DataFrame(rng.normal(size=(200, 2)) * [1, 1000])
    x["collinear"], x["sparse"] = 2 * x[0], clusters == 3  # sparse is all zero in some resamples
    y = pd.DataFrame({"a": 900 + x[0] + rng.normal(size=200), "b": rng.normal(size=200)})
    actual = bootstrap_residual_sum_of_squares(y, [x], clusters, 20, seed)
    for resample, counts in enumerate(sample_cluster_weights(17, 20, seed)):
        indices = np.repeat(np.arange(200), counts[clusters].astype(int))
        design = np.column_stack([np.ones(200), x]).astype(float)[indices]
        residuals = y.iloc[indices] - design @ np.linalg.lstsq(design, y.iloc[indices])[0]
        assert_allclose(actual.loc[resample], (residuals**2).sum())


def test_residual_sum_of_squares_without_predictors_is_total_sum_of_squares():
    y = pd.DataFrame({"y": [1.0, 2, 3, 6]})
    actual = bootstrap_residual_sum_of_squares(y, [], pd.Series(list("aabb")), 1, 0)
    assert actual.y[0] == pytest.approx(14)
