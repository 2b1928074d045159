"""Sweeps give the same results in this process and on a real cluster of worker processes."""

import os
import shutil
import signal
from functools import partial
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import pytest
import tiny
from catboost import CatBoostRegressor
from mock_servers import find_unused_port
from pandas.testing import assert_frame_equal

from helpers import score_spans
from helpers.cache import Cache
from helpers.errors import UserError
from helpers.lm.scoring.score import PUBLISHED_OPTIONS
from improbable_book.datasets.mcfix import load_cantonese_reading
from improbable_book.experiments.checkpoints import (
    PYTHIA_STEPS,
    parse_pythia_steps,
    score_checkpoints,
)
from improbable_book.stats.cross_validation import CATBOOST_PARAMETERS, assign_folds, cross_validate
from improbable_book.sweeps import Job, run_sweep

CACHE = Cache("test", "helpers.text")
SPANS = pd.DataFrame({"text": ["The old library", "A book"], "start": [4, 2], "end": [7, 6]})


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options, host="127.0.0.1", silence_logs=50) as local:
        yield local.scheduler_address


def test_distinct_jobs_run_once_and_failures_keep_other_results():
    started_jobs = []

    def run_job(number):
        started_jobs.append(number)
        return pd.DataFrame({"x": [6 // number]})

    jobs = {
        label: Job(n, partial(run_job, n)) for label, n in {"a": 1, "b": 0, "c": 2, "d": 1}.items()
    }
    for _ in range(2):
        result = run_sweep(CACHE, jobs, threads=2)
    assert sorted(started_jobs) == [0, 0, 1, 2]
    assert {label: table.x[0] for label, table in result.results.items()} == {
        "a": 6,
        "c": 3,
        "d": 6,
    }
    with pytest.raises(UserError, match=r"b failed.*ZeroDivisionError"):
        result.raise_on_failure()


def test_cluster_matches_serial_results_after_a_worker_is_killed(
    cluster, tmp_path, get_model_directory, get_tiny_lm, monkeypatch
):
    from improbable_book.experiments import checkpoints

    broken = shutil.copytree(get_model_directory("neox"), tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"not weights")
    directories = {
        seed: tiny.save_model(tmp_path / str(seed), "neox", seed=seed) for seed in range(3)
    }
    checkpoint_sources = {
        label: (f, None) for label, f in (directories | {"broken": broken}).items()
    }
    checkpoint_sources["absent"] = (tmp_path, None)
    serial = score_checkpoints(checkpoint_sources, SPANS, "cpu", cache=False)

    score, fatal_checkpoint, marker_path = (
        checkpoints._score_checkpoint,
        str(directories[1]),
        str(tmp_path / "killed"),
    )

    def kill_worker_once(name, *args):
        if name == fatal_checkpoint and not Path(marker_path).exists():
            Path(marker_path).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        from improbable_book.experiments.checkpoints import _score_checkpoint

        return _score_checkpoint(name, *args)

    monkeypatch.setattr(checkpoints, "_score_checkpoint", kill_worker_once)
    parallel = score_checkpoints(checkpoint_sources, SPANS, "cpu", scheduler=cluster)
    monkeypatch.setattr(checkpoints, "_score_checkpoint", score)
    assert Path(marker_path).exists()
    assert set(parallel.failures) == set(serial.failures) == {"broken", "absent"}
    assert "could not be loaded" in str(parallel.failures["broken"])
    for seed in directories:
        assert_frame_equal(parallel.results[seed], serial.results[seed], atol=1e-5)
    expected = score_spans(get_tiny_lm("neox"), SPANS, unit="nats", **PUBLISHED_OPTIONS).surprisal
    assert parallel.results[0].surprisal.tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_local_and_cluster_fits_match_plain_catboost(cluster):
    _, rows, baseline = load_cantonese_reading(sample=True)
    sets = {"all": baseline, "less": baseline.drop(columns="Syllables", level=0)}
    fits = partial(cross_validate, rows, sets, ["FFD"], "sentence", [42], 10, cache=False)
    local, remote = (fits(scheduler=s).drop(columns="seconds") for s in (None, cluster))
    assert_frame_equal(local, remote)

    fold, x, y = assign_folds(rows, "sentence", 42), baseline.to_numpy(), rows.FFD.to_numpy()
    assert pd.Series(fold).groupby(rows.sentence).nunique().max() == 1
    total = 0
    for test in (fold == number for number in range(5)):
        model = CatBoostRegressor(iterations=10, **CATBOOST_PARAMETERS).fit(x[~test], y[~test])
        total += np.abs(model.predict(x[test]) - y[test]).sum()
    actual = local[local.predictors == "all"]
    assert (actual.error.sum(), actual.n.sum()) == (pytest.approx(total), len(rows))


def test_unreachable_scheduler_raises_user_error(monkeypatch):
    monkeypatch.setattr("improbable_book.sweeps.CONNECT_TIMEOUT", 0.2)
    with pytest.raises(UserError, match="No Dask scheduler answers"):
        run_sweep(CACHE, {1: Job(1, pd.DataFrame)}, f"tcp://127.0.0.1:{find_unused_port()}")


def test_pythia_steps_are_validated():
    assert len(parse_pythia_steps(["all"])) == len(set(PYTHIA_STEPS)) == 154
    with pytest.raises(UserError, match="It is 0, 100"):
        parse_pythia_steps(["0", "100"])


def test_worker_with_different_source_is_refused_and_nothing_is_cached(cluster, cache_directory):
    edited_store = Cache("test", "helpers.text")
    edited_store.source_hash = "the hash of a client's edited source"
    jobs = {1: Job(1, partial(pd.DataFrame, {"x": [1]}))}
    with pytest.raises(UserError, match=r"worker has another version of helpers\.text"):
        run_sweep(edited_store, jobs, cluster).raise_on_failure()
    assert not list(cache_directory.rglob("*.parquet"))
    assert run_sweep(CACHE, jobs, cluster).results[1].x[0] == 1
