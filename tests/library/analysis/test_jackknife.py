"""The jackknife equals explicit refitting, and its intervals have nominal coverage."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from helpers.analysis import jackknife as module
from helpers.analysis.jackknife import compute_jackknife_intervals


def make_experiment(seed, participant_count=16, item_count=24, is_binary=False):
    """The outcome depends on frequency. Participants' surprisal slopes have a mean of zero."""
    rng = np.random.default_rng(seed)
    participant, item = np.divmod(np.arange(participant_count * item_count), item_count)
    frequency = rng.normal(size=item_count)
    surprisal = (rng.normal(size=item_count) - frequency)[item]
    y = rng.normal(size=participant_count)[participant]
    y += (rng.normal(size=item_count) - 0.3 * frequency)[item]
    y += 0.3 * rng.normal(size=participant_count)[participant] * surprisal + rng.normal(size=len(y))
    table = pd.DataFrame(
        {"y": 1.0 * (y > 0) if is_binary else y, "s": surprisal, "f": frequency[item]}
    )
    return table, pd.Series(participant), pd.Series(item)


def compute_statistics(moments):
    names = ("slope", "correlation", "added_r2")
    return {name: getattr(moments, name)("s", "y", ["f"]) for name in names}


def compute_reference_statistics(rows):
    full, base = (smf.ols(f"y ~ {terms}", rows).fit() for terms in ("s + f", "f"))
    partial_correlation = base.resid.corr(smf.ols("s ~ f", rows).fit().resid)
    return np.array([full.params["s"], partial_correlation, full.rsquared - base.rsquared])


def test_jackknife_equals_refitting_without_each_cluster(monkeypatch):
    monkeypatch.setattr(module, "CLUSTERS_PER_BATCH", 4)
    table, _, item = make_experiment(0, 3, 9)
    table = table * [100, 3, 1] + 1e4
    actual = compute_jackknife_intervals(table, [item], compute_statistics)
    estimate = compute_reference_statistics(table)
    replicates = np.array([compute_reference_statistics(table[item != n]) for n in range(9)])
    margin = stats.t.ppf(0.975, 8) * np.sqrt(((replicates - estimate) ** 2).sum(0) * 8 / 9)
    expected = np.column_stack([estimate, estimate - margin, estimate + margin])
    assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("is_binary", [False, True])
def test_two_way_interval_has_nominal_coverage(is_binary):
    covers_zero = []
    for seed in range(300):
        table, *clusters = make_experiment(seed, is_binary=is_binary)
        row = compute_jackknife_intervals(
            table, clusters, lambda m: {"b": m.slope("s", "y", ["f"])}
        ).loc["b"]
        covers_zero.append(row.low < 0 < row.high)
    assert 0.93 <= np.mean(covers_zero) <= 0.99


def test_constant_control_does_not_change_slope():
    table, _, item = make_experiment(0)
    actual = compute_jackknife_intervals(
        table.assign(length=0.1),
        [item],
        lambda m: {n: m.slope("s", "y", given) for n, given in enumerate([[], ["length"]])},
    )
    assert_allclose(actual.loc[0], actual.loc[1])


@pytest.mark.parametrize("seed", range(20))
def test_conditions_with_identical_values_differ_by_exactly_zero(seed):
    item, condition = np.divmod(np.arange(24), 2)
    zipf = np.random.default_rng(seed).uniform(2, 7, 12).round(2)[item]
    table = pd.DataFrame({"condition": condition, "zipf": zipf, "length": 4})
    actual = compute_jackknife_intervals(
        table, [pd.Series(item)], lambda m: {y: m.slope("condition", y) for y in ["zipf", "length"]}
    )
    assert (actual == 0).all(axis=None)
