"""The generated pages, the documented commands, and the stored runs that the chapters use."""

import re
import shlex
import tomllib

import nbformat
import pytest
from notebook_runner import read_committed_notebook

from improbable_book import provenance, stored_runs
from improbable_book.datasets.papers import load_published_table
from improbable_book.paths import ROOT
from improbable_book.site.commands import find_unused_runs
from improbable_book.site.execute import list_chapters
from improbable_book.site.pages import (
    NO_RESULT,
    fill_placeholders,
    format_parameter_table,
    get_trace,
)
from improbable_book.site.scorecard import get_verdict

CLAIMS = tomllib.loads((ROOT / "book" / "claims.toml").read_text("utf-8"))
DOCS = [ROOT / "README.md", *sorted(ROOT.glob("book/*.md"))]


@pytest.mark.parametrize(
    ("claim", "finding", "expected"),
    [
        ({"equals": "0.66"}, (0.67, 0.664, 0.68), "replicated"),
        ({"equals": "0.660"}, (0.67, 0.664, 0.68), "differs"),
        ({"equals": "0"}, (1, None, None), "differs"),
        ({"above": 0, "on": "miniature"}, (2, 1, 3), "replicated in miniature"),
        ({"above": 0, "on": "other"}, (2, 1, 3), "replicated in miniature"),
        ({"above": 0, "on": "released"}, (2, 1, 3), "replicated"),
        ({"above": 0}, (2, -1, 5), "undecided"),
        ({"above": 0}, (-2, -3, -1), "differs"),
        ({"above": 0}, (0, None, None), "differs"),
        ({"below": 2}, (1.9, None, None), "replicated"),
        ({"below": 2}, (2.5, 1, 4), "undecided"),
        ({"between": [0, 1]}, (0.9, 0.7, 1.1), "undecided"),
        ({"between": [0, 1]}, (2.5, 2, 3), "differs"),
        ({"below": 2}, (None, None, None), "not run here"),
        ({"why": "It is a theorem."}, (None, None, None), "not a test"),
    ],
)
def test_get_verdict_follows_the_documented_rules(claim, finding, expected):
    finding = dict(zip(["estimate", "low", "high"], finding, strict=True))
    assert get_verdict({"on": "paper"} | claim, finding) == expected


def test_every_claim_has_exactly_one_criterion_or_explanation():
    claims = [claim for source in CLAIMS["source"] for claim in source["claims"]]
    for claim in claims:
        assert len(claim.keys() & {"equals", "above", "below", "between", "how", "why"}) == 1
        assert ("finding" in claim) == ("on" in claim) != ("how" in claim or "why" in claim)
    published_values = {
        claim["claim"]: float(claim["equals"]) for claim in claims if "equals" in claim
    }
    for row in load_published_table("degeneration").itertuples():
        assert published_values[f"{row.method}: perplexity"] == row.perplexity
        assert published_values[f"{row.method}: repetition (%)"] == row.repetition_pct


def test_fill_placeholders_reads_findings_from_the_notebook(tmp_path):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "_toc.yml").write_text("- file: notebooks/one.ipynb")
    for sample, value, expected in [
        (False, -1.25, "−1.25"),
        (False, 3, "3.00"),
        (True, 3, NO_RESULT),
    ]:
        findings = {"x": {"estimate": value, "low": None, "high": None}}
        metadata = {
            "text/html": {provenance.METADATA_KEY: {"findings": findings, "sample": sample}}
        }
        output = nbformat.v4.new_output("display_data", {"text/html": ""}, metadata=metadata)
        cell = nbformat.v4.new_code_cell(outputs=[output])
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "notebooks/one.ipynb")
        assert fill_placeholders("It is {{one.x 2}}.", tmp_path) == f"It is {expected}."


@pytest.mark.parametrize("chapter", list_chapters())
def test_chapter_reads_all_its_stored_runs(chapter):
    assert find_unused_runs(chapter, read_committed_notebook(chapter)) == []
    assert all(
        (stored_runs.RUNS_DIRECTORY / file).exists()
        for file in get_trace(read_committed_notebook(chapter))["stored"]
    )


def test_every_stored_run_has_a_chapter_and_a_table():
    assert {directory.name for directory in stored_runs.RUNS_DIRECTORY.iterdir()} <= set(
        list_chapters()
    )
    assert all(
        path.with_suffix(".parquet").exists() for path in stored_runs.RUNS_DIRECTORY.rglob("*.json")
    )


def list_documented_commands():
    text = "\n".join(path.read_text("utf-8") for path in DOCS).replace("\\\n", "")
    matches = re.findall(r"^papermill notebooks/(\w+)\.ipynb out\.ipynb (.*)", text, re.MULTILINE)
    instructions = (
        claim.get("how", "") for source in CLAIMS["source"] for claim in source["claims"]
    )
    return sorted({*matches, *re.findall(r"`(\w+) (-p .*?)`", "\n".join(instructions))})


@pytest.mark.parametrize(("chapter", "arguments"), list_documented_commands())
def test_documented_command_passes_parameter_validation(chapter, arguments):
    """A full run takes hours, so this stops after validation. Other tests use tiny models."""
    from papermill.cli import _resolve_type

    tokens = shlex.split(arguments)
    assert set(tokens[::3]) == {"-p"}
    parameters = dict(zip(tokens[1::3], map(_resolve_type, tokens[2::3]), strict=True))
    injected = "# Parameters\n" + "\n".join(
        f"{name} = {value!r}" for name, value in parameters.items()
    )
    _, defaults, validation = [
        c.source for c in read_committed_notebook(chapter).cells if c.cell_type == "code"
    ][:3]
    exec("\n".join([defaults, injected, validation]), {"In": [injected]})
    assert all(
        f"| `{name}` |" in format_parameter_table(read_committed_notebook(chapter))
        for name in parameters
    )
