"""Result files are replaced together, by a complete run on the same input only."""

import json
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from helpers.errors import UserError
from improbable_book.outputs import MANIFEST_NAME, Outputs

TABLE = pd.DataFrame({"x": [1]})


def stage_run(directory, source, *names, text=None):
    outputs = Outputs(directory / "out", "data", source and directory / source, ["data.txt"])
    outputs.save_text(outputs.root / "data.txt", text or str(source))
    outputs.save_tables(**dict.fromkeys(names, TABLE))
    return outputs


def commit_run(directory, source, *names, text=None):
    stage_run(directory, source, *names, text=text).commit()


def list_tables(directory):
    return sorted(path.stem for path in directory.glob("out/data/*.tsv"))


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def test_rerun_replaces_only_the_files_in_the_manifest(tmp_path):
    commit_run(tmp_path, "exp1/data.csv", "check", "conditions")
    (tmp_path / "out/data/user.tsv").touch()
    commit_run(tmp_path, "exp1/../exp1/data.csv", "conditions")
    assert list_tables(tmp_path) == ["conditions", "user"]


def test_uncommitted_run_changes_nothing_and_removes_its_staging_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    commit_run(tmp_path, "data.csv", "check")
    expected = read_tree(tmp_path)
    outputs = stage_run(tmp_path, "data.csv", "conditions", text="second")
    (staging_directory,) = tmp_path.glob("improbable-*")
    assert stat.S_IMODE(staging_directory.stat().st_mode) == 0o700
    del outputs
    assert read_tree(tmp_path) == expected


def test_commit_that_cannot_write_its_last_file_changes_nothing(tmp_path):
    commit_run(tmp_path, "data.csv", "check")
    (tmp_path / "out/data/conditions.tsv").mkdir()
    expected = read_tree(tmp_path)
    with pytest.raises(UserError, match="not a regular file"):
        commit_run(tmp_path, "data.csv", "conditions", text="second")
    assert read_tree(tmp_path) == expected


def test_second_commit_keeps_the_files_of_the_first(tmp_path):
    outputs = stage_run(tmp_path, "data.csv", "check")
    outputs.commit()
    outputs.save_tables(conditions=TABLE)
    outputs.commit()
    assert list_tables(tmp_path) == ["check", "conditions"]


def test_concurrent_runs_leave_the_files_of_one(tmp_path):
    names, barrier = list("abcd"), threading.Barrier(4, timeout=30)

    def run_concurrently(name):
        outputs = stage_run(tmp_path, None, name, text=name)
        barrier.wait()
        outputs.commit()

    for _ in range(10):
        with ThreadPoolExecutor(len(names)) as pool:
            list(pool.map(run_concurrently, names))
        assert list_tables(tmp_path) == [(tmp_path / "out/data.txt").read_text()]


def test_commit_keeps_modes_and_symlinks(tmp_path):
    commit_run(tmp_path, "data.csv", "check")
    (tmp_path / "out/data/check.tsv").chmod(0o600)
    link = tmp_path / "out/data.txt"
    link.symlink_to(link.rename(tmp_path / "target.txt"))
    commit_run(tmp_path, "data.csv", "check", text="second")
    assert stat.S_IMODE((tmp_path / "out/data/check.tsv").stat().st_mode) == 0o600
    assert link.is_symlink()
    assert (tmp_path / "target.txt").read_text() == "second"


def test_manifest_of_version_0_1_0_is_recognised(tmp_path):
    (tmp_path / "out/data").mkdir(parents=True)
    for name in ("data.txt", "data/check.tsv"):
        (tmp_path / "out" / name).touch()
    (tmp_path / "out/data/.run.json").write_text(
        '{"input": {"name": "data.csv", '
        '"path": "2a85330b6ef87cfefb11737ad7b2b07633847f97e4c5473601dad3db49031899"}, '
        '"files": ["data.txt", "data/check.tsv"]}'
    )
    with pytest.raises(UserError, match="another input"):
        commit_run(tmp_path, "exp2/data.csv")
    commit_run(tmp_path, "exp1/data.csv", "conditions")
    assert list_tables(tmp_path) == ["conditions"]


@pytest.mark.parametrize("second_source", ["exp2/data.csv", "exp1/data.xlsx", None])
def test_run_on_another_input_raises(tmp_path, second_source):
    commit_run(tmp_path, "exp1/data.csv", "check")
    with pytest.raises(UserError, match=r"another input, data\.csv"):
        commit_run(tmp_path, second_source)
    assert list_tables(tmp_path) == ["check"]
    assert (tmp_path / "out/data.txt").read_text() == "exp1/data.csv"


def test_overlapping_run_on_another_input_raises_on_commit(tmp_path):
    slow_run = stage_run(tmp_path, "exp2/data.csv", "other")
    commit_run(tmp_path, "exp1/data.csv", "check")
    with pytest.raises(UserError, match="another input"):
        slow_run.commit()
    assert list_tables(tmp_path) == ["check"]


def test_results_without_an_input_file_are_replaced(tmp_path):
    commit_run(tmp_path, None, "check")
    commit_run(tmp_path, "data.csv", "conditions")
    assert list_tables(tmp_path) == ["conditions"]


def test_manifest_survives_moving_the_project_directory(tmp_path):
    commit_run(tmp_path / "before", "data.csv", "check")
    commit_run((tmp_path / "before").rename(tmp_path / "after"), "data.csv", "conditions")
    assert list_tables(tmp_path / "after") == ["conditions"]


@pytest.mark.parametrize("name", ["data.txt", "data/check.tsv"])
def test_files_without_a_manifest_are_not_replaced(tmp_path, name):
    (tmp_path / "out/data").mkdir(parents=True)
    (tmp_path / "out" / name).write_text("user")
    with pytest.raises(UserError, match="may hold results"):
        commit_run(tmp_path, "data.csv", "check")
    assert (tmp_path / "out" / name).read_text() == "user"


def test_result_file_used_as_input_is_not_replaced(tmp_path):
    commit_run(tmp_path, None, "measures")
    (edited_path := tmp_path / "out/data/measures.tsv").write_text("user")
    for _ in range(2):
        commit_run(tmp_path, "out/data/measures.tsv", "measures")
    assert edited_path.read_text() == "user"
    assert list_tables(tmp_path) == ["measures", "measures_new"]


def test_manifest_entry_outside_output_dir_is_not_deleted(tmp_path):
    commit_run(tmp_path, None)
    (tmp_path / "user.txt").touch()
    (tmp_path / "out/data" / MANIFEST_NAME).write_text(
        json.dumps({"input": None, "files": ["../user.txt"]})
    )
    commit_run(tmp_path, None)
    assert (tmp_path / "user.txt").exists()
