"""Every chapter runs through papermill, and its committed run is the run of its source."""

import re
import subprocess
import sys
from pathlib import Path

import jupytext
import nbformat
import pandas as pd
import papermill
import pytest
from notebook_runner import get_output_text, read_committed_notebook, run_chapter
from numpy.testing import assert_allclose

from helpers import Decoding, confound_check, generate, load_model, score_table, score_words
from improbable_book.paths import ROOT
from improbable_book.site.execute import NOTEBOOKS_DIRECTORY, list_chapters

parametrize_chapters = pytest.mark.parametrize("chapter", list_chapters())


@parametrize_chapters
def test_source_matches_committed_run(chapter):
    def get_cells(notebook):
        return [(c.cell_type, c.source, c.metadata.get("tags", [])) for c in notebook.cells]

    assert get_cells(jupytext.read(NOTEBOOKS_DIRECTORY / f"{chapter}.py")) == get_cells(
        read_committed_notebook(chapter)
    )


@parametrize_chapters
def test_committed_run_has_no_warnings_or_local_paths(chapter):
    notebook = read_committed_notebook(chapter)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in code)
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in code) == 1
    assert (
        code[0].source == read_committed_notebook("zipf_coverage").cells[1].source
    )  # one set-up cell for all
    assert not re.search(
        r"sample run|rerun, with|bear out|Warning|/root/|/home/|/tmp/|/work/|\bnan\b",
        get_output_text(notebook),
    )
    assert "Quoted: from a paper" in str(code[-1].outputs)


@parametrize_chapters
def test_sample_run_and_exercise_solutions_execute(chapter, tmp_path, monkeypatch):
    monkeypatch.delenv("IMPROBABLE_MIRROR", raising=False)
    prose = "\n".join(
        cell.source
        for cell in jupytext.read(NOTEBOOKS_DIRECTORY / f"{chapter}.py").cells
        if cell.cell_type == "markdown"
    )
    solutions = re.findall(r"```python\n(.*?)```", prose, re.DOTALL)
    assert solutions
    no_torch = ["assert 'torch' not in sys.modules"] if chapter == "zipf_coverage" else []
    notebook = run_chapter(chapter, tmp_path, *solutions, *no_torch, sample=True)
    assert "This is a sample run" in get_output_text(notebook).partition("\n")[0]
    assert not re.search("Loading weights|Writing model", get_output_text(notebook))
    assert not re.findall(r"\w*Warning: .*", get_output_text(notebook))
    assert list((tmp_path / "results").glob("*sample*/*.tsv"))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"corpsu": "x"}, "no parameter corpsu"), ({"vocabulary_size": 0}, "must be a whole number")],
)
def test_invalid_parameter_fails_before_any_output(tmp_path, parameters, message):
    with pytest.raises(papermill.PapermillExecutionError, match=message):
        run_chapter("zipf_coverage", tmp_path, **parameters)
    assert not (tmp_path / "results").exists()


def test_papermill_command_scores_a_user_file(tmp_path, get_model_directory, get_tiny_lm):
    sentences = ["The town <script>alert(1)</script> opens", "NA =1+1 007 books $x$"]
    rows = pd.DataFrame(
        [
            (person, number, word, "ab"[number], 300 + len(word) * (3 + person) + 0.5, "mine")
            for person in range(3)
            for number, sentence in enumerate(sentences)
            for word in sentence.split()
        ],
        columns=["Reader", "Sentence ID", "WORD", "Condition", "RT", "length"],
    )
    file_content = "My study\n\n" + rows.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "in.csv").write_text(file_content, encoding="utf-8-sig")
    parameters = {
        "input": "in.csv",
        "outcome": "rt",
        "participant_column": "reader",
        "verbatim": "True",  # markup is refused otherwise
        "output_dir": "out",
    }
    parameters["model"] = f"{get_model_directory('gpt2')},{get_model_directory('llama')}"
    command = [
        sys.executable,
        "-m",
        "papermill",
        NOTEBOOKS_DIRECTORY / "your_own_data.ipynb",
        "out.ipynb",
    ]
    command += [part for pair in parameters.items() for part in ("-p", *pair)]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-3000:]

    actual = pd.read_parquet(tmp_path / "out" / "in_scored.parquet")
    assert actual[list(rows)].to_dict("list") == rows.to_dict("list")
    assert actual.length_new[:2].tolist() == [3, 4]
    for kind in ("gpt2", "llama"):
        expected = score_words(get_tiny_lm(kind), sentences * 3)
        assert_allclose(actual[f"surprisal_{kind}"], expected.surprisal, atol=1e-3)
        previous_surprisal = expected.groupby("text_id").surprisal.shift()
        assert_allclose(actual[f"prev_surprisal_{kind}"], previous_surprisal, atol=1e-3)
    page = get_output_text(nbformat.read(tmp_path / "out.ipynb", as_version=4))
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "There is no verdict" in page
    check = pd.read_csv(tmp_path / "out/in_scored/check.tsv", sep="\t")
    assert check[["model", "outcome", "headline", "verdict"]].to_numpy().tolist() == [
        [kind, "RT", False, "none"] for kind in ("gpt2", "llama")
    ]
    assert "float32" in (tmp_path / "out" / "in_scored_methods.txt").read_text()
    assert (tmp_path / "in.csv").read_text(encoding="utf-8-sig") == file_content


def test_check_and_conditions_files_match_the_api(tmp_path):
    rows = pd.read_csv(ROOT / "data/samples/stimuli.csv")
    rows["slow"] = rows.rt > rows.rt.median()
    for name in ("exp1", "exp2"):
        (tmp_path / name).mkdir()
        rows.to_csv(tmp_path / name / "data.csv", index=False)
    parameters = {
        "input": "exp1/data.csv",
        "model": "EleutherAI/pythia-70m",  # an untrained model gets no between-word verdict
        "output_dir": 2027,
    }
    run_chapter("your_own_data", tmp_path, outcome="rt,slow", **parameters)

    directory = tmp_path / "2027/data_scored"
    scored = score_table(load_model(parameters["model"]), rows)
    headlines = (
        pd.read_csv(directory / "check.tsv", sep="\t").query("headline").set_index("outcome")
    )
    assert headlines.index.tolist() == ["rt", "slow"]
    for outcome, row in headlines.iterrows():
        expected = confound_check(scored, outcome).headline
        assert_allclose([row.low, row.high], [expected.low, expected.high], atol=1e-3)
    conditions = pd.read_csv(directory / "conditions.tsv", sep="\t").set_index("measure")
    means = scored.groupby("condition")[
        ["zipf_frequency", "length", "surprisal", "rt", "slow"]
    ].mean()
    assert_allclose(conditions.estimate, means.loc["unexpected"] - means.loc["expected"], atol=1e-3)
    assert "glmer" in (directory / "analysis_2.R").read_text()
    assert len(pd.read_csv(directory / "analysis_2.tsv", sep="\t")) == len(rows)

    with pytest.raises(papermill.PapermillExecutionError, match="another input"):
        run_chapter("your_own_data", tmp_path, **parameters | {"input": "exp2/data.csv"})
    run_chapter("your_own_data", tmp_path, **parameters)
    names = {path.name for path in directory.rglob("[!.]*.*")}
    assert names == {"conditions.tsv", "condition_means.tsv", "conditions.pdf", "conditions.svg"}


def test_rerun_shows_a_notice_and_marks_failed_claims(tmp_path):
    (tmp_path / "even.txt").write_text("".join(f"w{n % 3000} " for n in range(24_000)))
    page = get_output_text(
        run_chapter("zipf_coverage", tmp_path, corpus="even.txt", output_dir="elsewhere")
    )
    assert "This is a rerun, with your own `corpus`." in page.partition("\n")[0]
    assert page.count("does not bear out") == 1
    assert "Good-Turing is too hopeful" in page


@pytest.mark.parametrize("columns", [["prompt"], ["prompt", "Continuation"]])
def test_degeneration_on_a_users_prompts(tmp_path, columns):
    prompts = [f"On day {n}, the <b>town</b> " for n in range(5)]
    rows = pd.DataFrame({"prompt": prompts, "Continuation": "opened its doors to all of them."})
    rows[columns].to_csv(tmp_path / "mine.csv", index=False)
    run_chapter("degeneration", tmp_path, dataset="mine.csv", sample=True)
    directory = tmp_path / "results/degeneration-sample"
    methods = set(pd.read_csv(directory / "table.tsv", sep="\t").method)
    assert ("Human" in methods) == (len(columns) == 2)
    greedy = pd.read_csv(directory / "texts.tsv", sep="\t").query("method == 'Greedy'")
    lm, prompts = load_model("EleutherAI/pythia-70m"), [prompt.strip() for prompt in prompts]
    assert greedy.text.tolist() == generate(lm, prompts, Decoding(temperature=0), 4).text.tolist()


@parametrize_chapters
def test_colab_text_fields_are_not_raw(chapter):
    """A raw field is run as Python, so step128 would be a NameError."""
    (cell,) = (
        c
        for c in read_committed_notebook(chapter).cells
        if "parameters" in c.metadata.get("tags", [])
    )
    raw = re.findall(r'(\w+) = .*# @param \{type:"raw"\}', cell.source)
    assert set(raw) <= {"first_index", "sep"}


@pytest.mark.parametrize("page", ["README.md", "book/api.md"])
def test_documented_examples_execute(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", Path(ROOT, page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(examples), names)
    assert (names["scores"].surprisal > 0).all()
