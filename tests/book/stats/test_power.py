import numpy as np
import pandas as pd
import pytest

from improbable_book.stats import compute_minimum_detectable_effect


def test_minimum_detectable_effect_has_80_percent_power():
    standard_error = 0.3
    margin = 1.96 * standard_error
    effect = compute_minimum_detectable_effect(pd.Series({"low": 5 - margin, "high": 5 + margin}))
    estimates = np.random.default_rng(0).normal(effect, standard_error, 100_000)
    assert (np.abs(estimates) > margin).mean() == pytest.approx(0.8, abs=0.005)
