import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from helpers.errors import UserError
from improbable_book.stats import resampling
from improbable_book.stats.resampling import (
    bootstrap_pooled_means,
    bootstrap_statistics,
    percentile_interval,
    sample_cluster_weights,
)


def simulate_clustered_table(seed, n_clusters=12, cluster_size=10):
    """Simulate independent columns with cluster-level random intercepts, rounded to create ties."""
    rng, row_count = np.random.default_rng(seed), n_clusters * cluster_size
    table = pd.DataFrame({"cluster": np.repeat(range(n_clusters), cluster_size)})
    for name in "xyab":
        table[name] = (
            rng.normal(size=row_count) + rng.normal(size=n_clusters)[table.cluster]
        ).round(1)
    return table.assign(label=table.y > 0, stratum=rng.integers(3, size=row_count))


def compute_statistics(resamples):
    return {
        "mean": resamples.mean("x"),
        "pearson": resamples.pearson("x", "y"),
        "spearman": resamples.spearman("x", "y"),
        "partial": resamples.spearman("x", "y", ["a", "b"]),
        "auc": resamples.auc("x", "label"),
        "matched": resamples.auc("x", "label", "stratum"),
    }


def compute_reference_statistics(rows):
    ranks = rows.rank()
    residuals = [sm.OLS(ranks[c], sm.add_constant(ranks[["a", "b"]])).fit().resid for c in "xy"]
    pairs = rows[rows.label].merge(rows[~rows.label], on="stratum")
    return [
        rows.x.mean(),
        rows.x.corr(rows.y),
        rows.x.corr(rows.y, method="spearman"),
        residuals[0].corr(residuals[1]),
        roc_auc_score(rows.label, rows.x),
        ((np.sign(pairs.x_x - pairs.x_y) + 1) / 2).mean(),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_bootstrap_replicates_match_reference_implementations(seed):
    table = simulate_clustered_table(seed)
    replicates = bootstrap_statistics(table, "cluster", compute_statistics, 8, seed)
    assert_allclose(replicates.iloc[0], compute_reference_statistics(table))
    for index, counts in enumerate(sample_cluster_weights(12, 8, seed)):
        rows = table.loc[table.index.repeat(counts[table.cluster])].reset_index(drop=True)
        assert_allclose(replicates.iloc[index], compute_reference_statistics(rows))


@pytest.mark.parametrize("max_block_elements", [1, 500, 500_000])
def test_bootstrap_functions_share_resamples_for_any_block_size(monkeypatch, max_block_elements):
    monkeypatch.setattr(resampling, "MAX_BLOCK_ELEMENTS", max_block_elements)
    table = simulate_clustered_table(0)
    clusters = table.groupby("cluster")
    expected = bootstrap_pooled_means(clusters[["x"]].sum(), clusters.size(), 10, seed=1)
    actual = bootstrap_statistics(
        table, "cluster", lambda resamples: {"x": resamples.mean("x")}, 10, seed=1
    )
    assert_allclose(actual, expected)


def test_interval_has_nominal_coverage_for_clustered_null_correlation():
    def contains_zero(seed):
        replicates = bootstrap_statistics(
            simulate_clustered_table(seed, 60),
            "cluster",
            lambda resamples: {"r": resamples.pearson("x", "y")},
            200,
        )
        return percentile_interval(replicates).eval("low < 0 < high").item()

    assert 0.88 <= np.mean([contains_zero(seed) for seed in range(1000)]) <= 0.99


def test_correlation_ignores_redundant_covariates_and_is_nan_for_zero_variance():
    table = simulate_clustered_table(0).assign(constant=0.1, collinear=lambda t: t.a * 2)

    def compute_correlations(resamples):
        return {
            "minimal": resamples.pearson("x", "y", ["a"]),
            "redundant": resamples.pearson("x", "y", ["constant", "a", "collinear"]),
            "constant": resamples.spearman("constant", "y"),
            "zero_residual": resamples.pearson("a", "y", ["collinear"]),
        }

    replicates = bootstrap_statistics(table, "cluster", compute_correlations, 5)
    assert_allclose(replicates.minimal, replicates.redundant)
    assert replicates[["constant", "zero_residual"]].isna().all(axis=None)


def test_auc_is_nan_for_single_class_labels():
    table = simulate_clustered_table(0).assign(none=False, all=True)
    replicates = bootstrap_statistics(
        table, "cluster", lambda resamples: {n: resamples.auc("x", n) for n in ["none", "all"]}, 3
    )
    assert replicates.isna().all(axis=None)


def test_bootstrap_rejects_missing_values():
    with pytest.raises(UserError, match="x has missing"):
        bootstrap_statistics(
            simulate_clustered_table(0).assign(x=np.nan), "cluster", compute_statistics
        )
