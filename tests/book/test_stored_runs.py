"""Each `RunConfig` reads, requires or saves a stored run as documented."""

import json

import pandas as pd
import pytest

from helpers.errors import UserError
from improbable_book import provenance, stored_runs
from improbable_book.run_config import RunConfig

TABLE = pd.DataFrame({"value": range(50)})


@pytest.fixture
def get_run(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_runs, "RUNS_DIRECTORY", tmp_path / "runs")
    monkeypatch.setattr(provenance, "used_runs", [])

    def get(request, compute=None, models=(), **settings):
        config = RunConfig(**settings)
        return stored_runs.load_or_compute_run(config, "one", "lab/model", request, compute, models)

    return get


def test_default_mode_computes_without_saving(get_run, tmp_path):
    assert get_run({"n": 1}, TABLE.copy).equals(TABLE)
    assert not list(tmp_path.iterdir())


def test_stored_run_is_saved_with_a_record_and_loaded(get_run, tmp_path):
    get_run({"n": 1}, TABLE.copy, stored_run_mode="store")
    record = json.loads(next(tmp_path.rglob("*.json")).read_text())
    assert record["command"] == "improbable store one"
    assert {"hardware", "seconds", "versions"} < record.keys()
    assert get_run({"n": 1}, stored_run_mode="require").equals(TABLE)
    assert "lab/model" in provenance.get_sources().query("kind == 'stored'").what.iloc[-1]
    with pytest.raises(UserError, match="improbable store one"):
        get_run({"n": 2}, stored_run_mode="require")


def test_recompute_sample_and_local_models_bypass_a_stored_run(get_run, tmp_path):
    get_run({"n": 1}, TABLE.copy, stored_run_mode="store")
    for options in [{"recompute": True}, {"sample": True}, {"models": [str(tmp_path)]}]:
        assert len(get_run({"n": 1}, TABLE.head, stored_run_mode="require", **options)) == 5


def test_remake_recomputes_each_run_once(get_run):
    get_run({"n": 1}, TABLE.copy, stored_run_mode="store")
    provenance.used_runs.clear()
    assert len(get_run({"n": 1}, TABLE.head, stored_run_mode="remake")) == 5
    assert len(get_run({"n": 1}, stored_run_mode="remake")) == 5


def test_shipped_runs_are_small_and_each_has_its_record():
    tables = list(stored_runs.RUNS_DIRECTORY.rglob("*.parquet"))
    records = set(stored_runs.RUNS_DIRECTORY.rglob("*.json"))
    assert {path.with_suffix(".json") for path in tables} == records
    assert sum(path.stat().st_size for path in tables) < 25e6
