import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from improbable_book.stats import LinearTest, percentile_interval


def simulate_reading_times(ms_per_bit, seed=0):
    """Simulate times that are nonlinear in frequency, with a baseline that is linear in it."""
    rng, word_count = np.random.default_rng(seed), 1200
    words = pd.DataFrame({"sentence": np.arange(word_count) // 10, "target": "字", "label": "字"})
    words["context"] = ["字" * (index % 10) for index in range(word_count)]
    zipf = pd.Series(rng.integers(1, 7, word_count))
    surprisal = 30 / zipf + rng.normal(0, 2, word_count)
    rows = pd.concat([words[["sentence"]]] * 2).rename_axis("nr_row").reset_index()
    means = 200 + 100 / zipf + ms_per_bit * surprisal
    rows["TFD"] = rows.nr_row.map(means) + rng.normal(0, 40, len(rows))
    return LinearTest(words, rows, rows.nr_row.map(zipf).to_frame(), ["TFD"]), rows, surprisal, zipf


def compute_held_out_error(x, y, splits):
    return sum(
        ((x[test] @ np.linalg.lstsq(x[train], y[train])[0] - y[test]) ** 2).sum()
        for train, test in splits
    )


def test_compute_gains_matches_direct_least_squares():
    linear_test, rows, surprisal, _ = simulate_reading_times(2)
    surprisal[5] = np.nan
    terms = linear_test.build_surprisal_terms(surprisal)
    assert_allclose(terms[[0, 1, 10], 1], [0, surprisal[0], 0])
    control_error, full_error = (
        compute_held_out_error(x, rows.TFD.to_numpy(), linear_test.splits)
        for x in (linear_test.controls, np.hstack([linear_test.controls, terms]))
    )
    actual = linear_test.compute_gains({"original": surprisal, "negated": -surprisal}, 10, 0).iloc[
        0
    ]
    assert_allclose(actual, 100 * (1 - full_error / control_error), atol=1e-8)
    for train, test in linear_test.splits:
        assert set(rows.sentence[train]).isdisjoint(rows.sentence[test])


def test_constant_surprisal_has_zero_gain():
    linear_test, _, surprisal, _ = simulate_reading_times(2)
    gains = linear_test.compute_gains({"constant": surprisal * 0 + 7.3}, 10, 0)
    assert_allclose(gains, 0, atol=1e-6)


@pytest.mark.parametrize("ms_per_bit", [0, 4])
def test_placebo_gains_separate_true_effect_from_misspecified_frequency(ms_per_bit):
    linear_test, _, surprisal, zipf = simulate_reading_times(ms_per_bit)
    gain = percentile_interval(linear_test.compute_gains({"model": surprisal}, 200, 0)).iloc[0]
    placebo_gains = linear_test.compute_placebo_gains(surprisal, zipf, 60, 0).TFD
    assert gain.low > 0  # also with ms_per_bit = 0, because surprisal is a proxy for 1 / zipf
    assert (gain.estimate > placebo_gains.quantile(0.95)) == (ms_per_bit > 0)


def test_cost_of_preceding_punctuation_does_not_change_gain():
    _, rows, surprisal, zipf = simulate_reading_times(2)
    rng = np.random.default_rng(1)
    punctuation = pd.Series(rng.choice(["", "，", "？」", "⋯⋯"], len(surprisal)))
    words = pd.DataFrame({"target": "字", "label": "字" + punctuation})
    words["context"] = words.label.groupby(words.index // 10).transform(
        lambda labels: labels.cumsum().shift(fill_value="")
    )
    cost = punctuation.map({"": 0, "，": 3, "？」": 20, "⋯⋯": 60}).shift(fill_value=0)
    linear_test = LinearTest(words, rows, rows.nr_row.map(zipf).to_frame(), ["TFD"])
    surprisals = {"without cost": surprisal, "with cost": surprisal + cost}
    expected, actual = linear_test.compute_gains(surprisals, 0, 0).iloc[0]
    assert expected > 1
    assert actual == pytest.approx(expected)
