"""Statistical power."""

import pandas as pd

CRITICAL_Z, POWER_Z = 1.96, 0.84  # normal quantiles for a two-sided 5% test, and for 80% power


def compute_minimum_detectable_effect(interval: pd.Series) -> float:
    """Return the true effect that a two-sided 5% test detects with 80% power.

    Args:
        interval: The bounds `low` and `high` of a 95% interval for a normally distributed estimate.
    """
    standard_error = (interval["high"] - interval["low"]) / (2 * CRITICAL_Z)
    return (CRITICAL_Z + POWER_Z) * standard_error
