"""The variation in CatBoost's error that floating-point rounding of its inputs causes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from helpers.lm.load import load_model
from improbable_book.datasets.mcfix import load_cantonese_reading
from improbable_book.experiments.cantonese.catboost_fits import CatBoostExperiment
from improbable_book.experiments.cantonese.measures import compute_word_measures
from improbable_book.run_config import RunConfig
from improbable_book.stats.cross_validation import compact_errors
from improbable_book.stored_runs import load_or_compute_run

MODEL = "EleutherAI/pythia-70m"
FOLD_SEEDS, REFIT_COUNT = [42, 43, 44], 3


def estimate_refit_noise(config: RunConfig, iterations: int, scheduler: str | None) -> pd.Series:
    """Estimate the standard deviation of one seed's MAE when only rounding changes.

    Each refit adds a permutation of float32's rounding errors to `MODEL`'s float64 measures.

    Args:
        config: The chapter's run settings.
        iterations: Number of boosting iterations.
        scheduler: A Dask scheduler's address or file, or `None` to run locally.

    Returns:
        Milliseconds, by folds and outcome. `attrs["bits"]` is the mean absolute rounding error.
    """

    def compute() -> pd.DataFrame:
        words, rows, baseline = load_cantonese_reading(config.sample)
        experiment = CatBoostExperiment(config, rows, baseline, iterations, scheduler)
        float64_measures, float32_measures = (
            compute_word_measures(config, load_model(MODEL, None, "cpu", dtype), words, False)
            for dtype in ("float64", "float32")
        )
        rounding_errors = float32_measures - float64_measures
        predictor_sets = {
            f"rounding {index}": experiment.build_predictors(
                float64_measures + rounding_errors.sample(frac=1, random_state=index).to_numpy()
            )
            for index in range(REFIT_COUNT)
        }
        errors_by_folds = [
            experiment.cross_validate(predictor_sets, folds, FOLD_SEEDS)
            for folds in ("paper", "sentence")
        ]
        table = compact_errors(pd.concat(errors_by_folds))
        table.attrs["bits"] = float(rounding_errors.abs().to_numpy().mean())
        return table

    name = "refits under rounding"
    request = {"seeds": FOLD_SEEDS, "roundings": REFIT_COUNT, "iterations": iterations}
    errors = load_or_compute_run(config, "cantonese_reading", name, request, compute)
    sums = errors.groupby(["folds", "outcome", "seed", "predictors"])[["error", "n"]].sum()
    variances = (sums["error"] / sums["n"]).groupby(["folds", "outcome", "seed"]).var()
    refit_noise = variances.groupby(["folds", "outcome"]).mean() ** 0.5
    refit_noise.attrs = {"bits": errors.attrs["bits"]}
    return refit_noise


def add_refit_noise(gains: pd.DataFrame, noise_sds: Sequence[float], seed: int) -> pd.DataFrame:
    """Add Gaussian noise for each column's own fits, and for the baseline fits that all share.

    Args:
        gains: Bootstrap replicates, shape (n_resamples + 1, n_statistics).
        noise_sds: The standard deviation of one set of fits, shape (n_statistics,).
        seed: Seed of the random generator.

    Returns:
        `gains` with noise in every row but row 0, which holds the point estimates.
    """
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=gains.shape) - rng.normal(size=(len(gains), 1))
    noise[0] = 0
    return gains + noise * np.asarray(noise_sds)
