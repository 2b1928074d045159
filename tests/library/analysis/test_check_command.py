"""`improbable check`."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from helpers import confound_check
from helpers.cli import main


@pytest.fixture
def scored(tmp_path, monkeypatch):
    """A table in which surprisal slows the next word. It is also saved as scored.tsv."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    text_ids, positions = np.divmod(np.arange(400), 20)
    rows = pd.DataFrame({"scored_text_id": text_ids, "position_in_text": positions + 1})
    for name in ["surprisal", "zipf_frequency", "length"]:
        rows[name] = rng.uniform(2, 7, 400).round(2)
        rows[f"prev_{name}"] = rows.groupby("scored_text_id")[name].shift()
    rows["rt"] = (300 + 9 * rows.prev_surprisal.fillna(4) + rng.normal(0, 20, 400)).round(1)
    rows = rows.assign(cloze=rng.random(400), who=rng.integers(5, size=400), set=text_ids // 2)
    rows.to_csv("scored.tsv", sep="\t", index=False)
    return rows


def run_check(options, path="scored.tsv"):
    main(["check", str(path), *options.split()])


def test_command_prints_report_without_importing_torch(scored, tmp_path):
    code = "import sys; from helpers.cli import main; main(); assert 'torch' not in sys.modules"
    arguments = ["check", "scored.tsv", "--outcome", "rt", "-o", "results"]
    process = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True)
    assert process.returncode == 0, process.stderr
    report = process.stdout.decode()
    assert confound_check(scored, "rt").statement in report
    assert "--spillover 1" in report


def test_flags_reach_the_check_and_its_files(scored, tmp_path):
    scored.assign(mine=scored.surprisal**0.5).to_csv("scored.tsv", sep="\t", index=False)
    run_check(
        "--outcome RT --covariates cloze --spillover 1 --surprisal mine --participant-column who "
        "--item-column set --transform log --trim 300 none -o results"
    )
    options = {"participant_column": "who", "item_column": "set", "surprisal": "mine"}
    table = scored.assign(mine=scored.surprisal**0.5)
    expected = confound_check(table, "rt", "cloze", 1, transform="log", trim=(300, None), **options)
    actual = pd.read_csv("results/check.tsv", sep="\t")
    assert_allclose(actual[["estimate", "low"]], expected.table[["estimate", "low"]])
    assert actual.headline.tolist() == expected.table.headline.tolist()
    assert_allclose(pd.read_csv("results/analysis.tsv", sep="\t"), expected.analysis)
    assert (tmp_path / "results/analysis.R").read_text("utf-8") == expected.script()
    assert expected.method in (tmp_path / "results/methods.txt").read_text("utf-8")


def test_skipping_is_saved_as_another_outcome_and_a_rerun_removes_it(scored, tmp_path):
    scored.assign(gaze=scored.rt.mask(scored.cloze < 0.2, 0)).to_csv("scored.csv", index=False)
    run_check("--outcome gaze -o results", "scored.csv")
    headlines = pd.read_csv("results/check.tsv", sep="\t").query("headline")
    assert headlines.outcome.tolist() == ["gaze", "P(gaze = skipped)"]
    assert "binomial" in (tmp_path / "results/analysis_2.R").read_text("utf-8")
    run_check("--outcome rt -o results", "scored.csv")
    names = sorted(path.name for path in tmp_path.glob("results/[!.]*"))
    assert names == ["analysis.R", "analysis.tsv", "check.tsv", "methods.txt"]


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [("check.tsv", "check.tsv", "is the input"), ("analysis.R", "scored.tsv", "is not from an")],
)
def test_results_never_replace_the_input_or_another_file(scored, tmp_path, name, source, message):
    content = (tmp_path / "scored.tsv").read_bytes()
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SystemExit, match=f"{name}, which {message}.*--output-dir"):
        run_check("--outcome rt -o new/..", source)
    assert (tmp_path / name).read_bytes() == content
    assert {path.name for path in tmp_path.iterdir()} == {name, "scored.tsv"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--outcome time", "There is no column time"),
        ("--outcome typo", "Row 5: typo is '31O'"),
        ("--outcome rt --trim 3000 100", "--trim must be a lower and a higher limit"),
        ("--outcome rt --spillover 2", "--spillover cannot be 2"),
        ("--outcome rt -o scored.tsv", "--output-dir scored.tsv is not a writable directory"),
    ],
)
def test_invalid_input_exits_with_message(scored, options, message):
    typo = scored.rt.astype(str).mask(scored.index == 3, "31O")
    scored.assign(typo=typo).to_csv("scored.tsv", sep="\t", index=False)
    with pytest.raises(SystemExit, match=message):
        run_check(options)


def test_row_of_totals_is_rejected(scored):
    scored.loc[len(scored)] = scored.sum().drop("scored_text_id")
    scored.assign(item=scored["set"]).to_csv("scored.tsv", sep="\t", index=False)
    with pytest.raises(SystemExit, match=r"Row 402: surprisal is [\d.]+, but scored_text_id is"):
        run_check("--outcome rt")
