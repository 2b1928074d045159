"""Scorecard anchors, on small tables and on the outputs of the committed notebooks."""

import re
import tomllib

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from notebook_runner import read_committed_notebook

from helpers.errors import UserError
from improbable_book.display import tables
from improbable_book.paths import ROOT
from improbable_book.site.evidence import add_evidence_anchors
from improbable_book.site.execute import list_chapters
from improbable_book.site.pages import get_outputs, get_trace
from improbable_book.site.scorecard import load_chapter_claims

VALUE = "0.45 [0.40, 0.50]"
FINDINGS = {"x": {"estimate": 0.45, "low": 0.4, "high": 0.5}}


def parse_output(html):
    return BeautifulSoup(f'<div class="cell_output">{html}</div>', "html.parser")


def anchor_committed_chapter(chapter):
    notebook, markdown = read_committed_notebook(chapter), MarkdownIt()
    bundles = [output.get("data", {}) for output in get_outputs(notebook)]
    page = parse_output(
        "".join(b.get("text/html") or markdown.render(b.get("text/markdown", "")) for b in bundles)
    )
    claims = load_chapter_claims(chapter, ROOT / "book/claims.toml")
    add_evidence_anchors(page, claims, get_trace(notebook)["findings"])
    return page, claims


@pytest.fixture
def ambiguous_html(monkeypatch):
    """Two tables and a sentence. The value is in all eight cells and in the sentence."""
    parts = []
    monkeypatch.setattr(tables, "display", lambda html: parts.append(html.data))
    index = pd.MultiIndex.from_product([["gpt2"], ["Human", "Sampling"]])
    for caption in ("First.", "Second."):
        tables.show_table(pd.DataFrame(VALUE, index, ["Loops", "Perplexity"]), caption)
    return "".join(parts) + f"<p>It is {VALUE}.</p>"


@pytest.mark.parametrize("chapter", list_chapters())
def test_every_claim_matches_one_element_of_its_committed_chapter(chapter):
    page, claims = anchor_committed_chapter(chapter)
    assert len(page.select("[id^=finding-]")) == len({claim["finding"] for claim in claims})


def test_decoding_methods_with_equal_values_link_to_their_own_rows():
    page, _ = anchor_committed_chapter("degeneration")
    methods = ["Human", "Pure Sampling", "Sampling, t=0.9", "Top-k=40", "Top-k=640"]
    for method in [*methods, "Stochastic Beam, b=16"]:
        name = re.sub(r"\W+", "_", method.lower())
        assert page.find(id=f"finding-{name}_loops").find_parent("tr").th.text == method


def test_each_candidate_in_the_ambiguity_error_selects_its_own_element(ambiguous_html):
    with pytest.raises(UserError, match=r"9 elements match one\.x") as error:
        add_evidence_anchors(parse_output(ambiguous_html), [{"finding": "one.x"}], FINDINGS)
    hints = str(error.value).splitlines()[1:]
    assert hints[2] == '  row = "gpt2 / Sampling"; column = "Loops"; caption = "First."'
    for index, hint in enumerate(hints):
        page = parse_output(ambiguous_html)
        claim = {"finding": "one.x"} | tomllib.loads(hint.replace("; ", "\n"))
        add_evidence_anchors(page, [claim], FINDINGS)
        assert page.select("td, .cell_output > p")[index].find(id="finding-x")


def test_a_row_label_that_no_cell_has_raises(ambiguous_html):
    claim = {"finding": "one.x", "row": "Beam"}
    with pytest.raises(UserError, match=r"(?s)0 elements match.*gpt2 / Human"):
        add_evidence_anchors(parse_output(ambiguous_html), [claim], FINDINGS)


def test_two_claims_on_one_finding_must_select_one_element(ambiguous_html):
    keys = {"finding": "one.x", "row": "gpt2 / Human", "column": "Loops"}
    claims = [keys | {"caption": caption} for caption in ("First", "Second")]
    with pytest.raises(UserError, match="different elements"):
        add_evidence_anchors(parse_output(ambiguous_html), claims, FINDINGS)


@pytest.mark.parametrize("text", ["0.45", f"1{VALUE}", f"−{VALUE}"])
def test_a_value_that_the_page_lacks_raises(text):
    with pytest.raises(UserError, match=r"shows one\.x"):
        add_evidence_anchors(parse_output(f"<p>{text}</p>"), [{"finding": "one.x"}], FINDINGS)


def test_a_finding_that_the_chapter_does_not_report_raises():
    with pytest.raises(UserError, match=r"does not report one\.y"):
        add_evidence_anchors(parse_output(""), [{"finding": "one.y"}], FINDINGS)
