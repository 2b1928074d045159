"""Cross-validated CatBoost errors for many sets of predictors, on the same rows and folds."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from itertools import product

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, cross_val_predict

from helpers.cache import Cache, hash_bytes
from improbable_book.sweeps import Job, count_available_cores, run_sweep

N_FOLDS = 5
CATBOOST_PARAMETERS = {"random_seed": 10, "verbose": False, "allow_writing_files": False}
FIT_CACHE = Cache("fits", __name__)
JOB_KEY_COLUMNS = ["predictors", "folds", "outcome", "seed"]


def assign_folds(rows: pd.DataFrame, folds: str, seed: int) -> np.ndarray:
    """Assign each row to a test fold.

    Args:
        rows: Observations, with the columns `nr_row` (the word's id) and `sentence`.
        folds: "paper" for shuffled k-fold; "word" or "sentence" for k-fold grouped by that unit.
        seed: Seed of the shuffle.

    Returns:
        The fold index of each row, shape (n_rows,).
    """
    splitter_class = KFold if folds == "paper" else GroupKFold
    groups = {"paper": None, "word": rows["nr_row"], "sentence": rows["sentence"]}[folds]
    splits = splitter_class(N_FOLDS, shuffle=True, random_state=seed).split(rows, groups=groups)
    fold_indices = np.empty(len(rows), dtype=np.int8)
    for fold_index, (_, test_indices) in enumerate(splits):
        fold_indices[test_indices] = fold_index
    return fold_indices


def append_measures(
    baseline: pd.DataFrame, measures: pd.DataFrame, rows: pd.DataFrame
) -> pd.DataFrame:
    """Append word-level measures to the baseline predictors.

    Args:
        baseline: Predictors of each row, with two column levels: block and name.
        measures: One column per measure, indexed by word id.
        rows: Observations, whose `nr_row` column is the word id.

    Returns:
        `baseline`, with one more single-column block per measure.
    """
    row_measures = measures.loc[rows["nr_row"]].set_axis(rows.index)
    return pd.concat([baseline, row_measures.set_axis([list(row_measures)] * 2, axis=1)], axis=1)


def compact_errors(errors: pd.DataFrame) -> pd.DataFrame:
    """Return the cross-validation `errors` as float32, rounded to 0.1 ms, for storage.

    The `seconds` column is replaced by the totals `fits` and `core_seconds` in `attrs`.
    """
    errors = errors.astype({"error": "float32"}).round({"error": 1}).reset_index(drop=True)
    jobs = errors.drop_duplicates(JOB_KEY_COLUMNS)
    errors.attrs = {"fits": N_FOLDS * len(jobs), "core_seconds": round(jobs["seconds"].sum())}
    return errors.drop(columns="seconds")


def cross_validate(
    rows: pd.DataFrame,
    predictors: Mapping[str, pd.DataFrame],
    outcomes: Sequence[str],
    folds: str,
    seeds: Sequence[int],
    iterations: int = 1000,
    scheduler: str | None = None,
    cache: bool = True,
) -> pd.DataFrame:
    """Compute CatBoost's out-of-fold errors for each predictor set, outcome and seed.

    Each job uses one core. Identical jobs run once.

    Args:
        rows: Observations, with the columns `nr_row`, `sentence`, `task` and `outcomes`.
        predictors: Named predictor sets, each of shape (n_rows, n_features).
        outcomes: Names of the columns to predict.
        folds: Splitting scheme: "paper" (shuffled rows), "word" or "sentence" (grouped).
        seeds: One seed per split into folds.
        iterations: Number of boosting iterations.
        scheduler: A Dask scheduler's address or file, or `None` to run locally.
        cache: Whether to read and write cached results.

    Returns:
        One row per `predictors`, `folds`, `outcome`, `seed`, `sentence` and `task`. `error` is the
        sum of absolute errors over its `n` observations. `seconds` is the run time of the job's
        five fits.
    """
    grouped = rows.groupby(["sentence", "task"])
    group_ids, group_sizes = grouped.ngroup().to_numpy(), grouped.size().rename("n").reset_index()
    fold_indices = {seed: assign_folds(rows, folds, seed) for seed in seeds}
    jobs = {}
    for name, table in predictors.items():
        x = np.ascontiguousarray(table.to_numpy(dtype=np.float32))
        for outcome, seed in product(outcomes, seeds):
            inputs = (
                x,
                np.ascontiguousarray(rows[outcome], dtype=float),
                fold_indices[seed],
                group_ids,
            )
            cache_key = [hash_bytes(inputs), iterations, version("catboost")]
            jobs[name, folds, outcome, seed] = Job(
                cache_key, partial(_compute_out_of_fold_errors, *inputs, iterations)
            )
    sweep_result = run_sweep(FIT_CACHE, jobs, scheduler, count_available_cores(), cache)
    sweep_result.raise_on_failure()
    tables = {label: group_sizes.join(errors) for label, errors in sweep_result.results.items()}
    return (
        pd.concat(tables, names=JOB_KEY_COLUMNS).reset_index(JOB_KEY_COLUMNS).reset_index(drop=True)
    )


def _compute_out_of_fold_errors(
    x: np.ndarray, y: np.ndarray, fold_indices: np.ndarray, group_ids: np.ndarray, iterations: int
) -> pd.DataFrame:
    from catboost import CatBoostRegressor

    start_time = time.perf_counter()
    model = CatBoostRegressor(iterations=iterations, thread_count=1, **CATBOOST_PARAMETERS)
    errors = np.abs(cross_val_predict(model, x, y, cv=PredefinedSplit(fold_indices)) - y)
    return pd.DataFrame(
        {"error": np.bincount(group_ids, errors), "seconds": time.perf_counter() - start_time}
    )
