"""The real site, stamped with a repository, in a browser and as files."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup

from helpers.cli import main
from improbable_book.paths import ROOT
from improbable_book.site import origin
from improbable_book.site.execute import list_chapters
from improbable_book.site.git import run_git
from improbable_book.site.pages import get_trace
from improbable_book.site.scorecard import format_finding, load_chapter_claims

REPOSITORY_URL = "https://github.com/example/book"


def get_head_commit():
    return run_git("rev-parse", "HEAD", cwd=ROOT)


def parse_page(site, name):
    return BeautifulSoup((site / f"{name}.html").read_text("utf-8"), "html.parser")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The real book: one chapter executed, and the others from their committed runs."""
    out, initial_status = (
        tmp_path_factory.mktemp("site"),
        run_git("status", "--porcelain", cwd=ROOT),
    )
    main(
        [
            "build",
            "zipf_coverage",
            "--out",
            str(out),
            "--repository",
            REPOSITORY_URL,
            "--commit",
            get_head_commit(),
        ]
    )
    assert run_git("status", "--porcelain", cwd=ROOT) == initial_status
    return out / "html"


def test_colab_link_targets_a_pushed_notebook_that_installs_the_commit(site, tmp_path, monkeypatch):
    link = parse_page(site, "notebooks/decoding").select_one("a[href*='colab.research']")["href"]
    repository, branch, path = re.search("/github/(.+)/blob/([^/]+)/(.+)", link).groups()
    assert f"https://github.com/{repository}" == REPOSITORY_URL
    run_git("init", "--bare", "remote.git", cwd=tmp_path)
    run_git("clone", "remote.git", "clone", cwd=tmp_path)
    monkeypatch.chdir(tmp_path / "clone")
    for setting in (["user.name", "Test"], ["user.email", "test@example.org"]):
        run_git("config", *setting, cwd=Path())
    (site / "_sources/notebooks/participants.ipynb").write_text("{}")
    for _ in range(2):
        main(["push", "--out", str(site.parent)])
    remote = tmp_path / "remote.git"
    assert run_git("rev-list", "--count", branch, cwd=remote) == "2"
    pushed_paths = run_git("ls-tree", "-r", "--name-only", branch, cwd=remote).split()
    assert pushed_paths == [f"notebooks/{chapter}.ipynb" for chapter in list_chapters()]
    notebook = nbformat.reads(run_git("show", f"{branch}:{path}", cwd=remote), 4)
    assert notebook.metadata.accelerator == "GPU"

    # An empty venv, with the URL redirected here. The release check adds the dependencies.
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    subprocess.run(["env/bin/pip", "install", "--quiet", "hatchling"], check=True)
    variables = {
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",
        "PYTHONPATH": "",
        "GIT_CONFIG_COUNT": "1",
    }
    variables |= {
        "GIT_CONFIG_KEY_0": f"url.{ROOT.as_uri()}.insteadOf",
        "GIT_CONFIG_VALUE_0": REPOSITORY_URL,
    }
    cell = notebook.cells[1].source
    cell += "\nprint(metadata.distribution('improbable-words').read_text('direct_url.json'))"
    process = subprocess.run(
        ["env/bin/python", "-c", cell], env=os.environ | variables, capture_output=True, text=True
    )
    assert get_head_commit() in process.stdout, process.stderr


def test_site_without_a_repository_includes_an_archive(tmp_path):
    placeholders = origin.describe_origin(None, tmp_path)
    assert origin.ARCHIVE in placeholders["colab"]
    assert get_head_commit()[:7] in placeholders["citation"]
    names = zipfile.ZipFile(tmp_path / origin.ARCHIVE).namelist()
    assert "improbable-words/pyproject.toml" in names


def test_pages_link_to_result_tables_citation_and_glossary(site):
    page = parse_page(site, "notebooks/zipf_coverage")
    assert "../results/zipf_coverage/fits.tsv" in [a["href"] for a in page.select("p.data a")]
    assert page.select("article a[href$='citing.html']")
    assert get_head_commit() in parse_page(site, "book/citing").article.text
    assert f"git clone {REPOSITORY_URL}" in " ".join(
        parse_page(site, "book/running").article.text.split()
    )
    assert not parse_page(site, "book/scorecard").select("a[href*='_sources']")
    assert parse_page(site, "notebooks/cantonese_reading").select("a.term[href*='FFD']")


@pytest.mark.parametrize("chapter", list_chapters())
def test_scorecard_anchor_is_in_an_output_with_its_value(site, chapter):
    page = parse_page(site, f"notebooks/{chapter}")
    findings = get_trace(nbformat.read(site / f"_sources/notebooks/{chapter}.ipynb", 4))["findings"]
    for claim in load_chapter_claims(chapter, ROOT / "book/claims.toml"):
        name = claim["finding"].partition(".")[2]
        block = page.find(id=f"finding-{name}").find_parent(class_="cell_output")
        values = [format_finding(findings[name] | {"low": None}, digits) for digits in range(4)]
        displayed_numbers = re.findall(r"−?\d+(?:[.,]\d+)*", block.get_text(" "))
        assert {*values[max(claim.get("digits", 2) - 1, 0) :]} & {*displayed_numbers}, name


# Returns the characters that are rasterised like an unassigned code point.
FIND_MISSING_GLYPHS = """() => {
    const article = document.querySelector("article");
    const context = new OffscreenCanvas(40, 40).getContext("2d");
    context.font = `24px ${getComputedStyle(article).fontFamily}`;
    const rasterise = (character) => {
        context.clearRect(0, 0, 40, 40);
        context.fillText(character, 4, 30);
        return context.getImageData(0, 0, 40, 40).data.join();
    };
    const missingGlyph = rasterise("\\u0378");
    return [...new Set(article.innerText)].filter((c) => c > "~" && c.trim())
        .filter((c) => rasterise(c) == missingGlyph);
}"""

# Returns the first characters of each table or code block that overflows its container.
FIND_OVERFLOWS = """(nodes) => nodes.filter((node) => node.checkVisibility())
    .filter((node) => node.scrollWidth > node.closest("pre, :has(> table)").clientWidth + 1)
    .map((node) => node.innerText.slice(0, 60))"""


@pytest.mark.browser
def test_every_page_renders_offline(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    paths = [*site.glob("book/*.html"), *site.glob("notebooks/*.html")]
    assert len(paths) == len(re.findall("(?:file|root): ", (ROOT / "_toc.yml").read_text()))
    for path in paths:
        page.goto(path.as_uri())
        if page.locator(".math").count():
            page.wait_for_selector("mjx-container")
        page.locator("details").evaluate_all("nodes => nodes.forEach(node => node.open = true)")
        page.evaluate("dispatchEvent(new Event('resize'))")
        assert page.locator("mjx-container[tabindex='0']").count() == 0, path
        assert page.locator("mjx-merror, article img:not([alt]), .stderr").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
        assert page.evaluate(FIND_MISSING_GLYPHS) == [], path
        assert page.locator("article :is(table, pre)").evaluate_all(FIND_OVERFLOWS) == [], path
        prose = " ".join(page.locator("article p:not(.results p)").all_inner_texts())
        markup = r"\*\*|```|\]\(|\$|&#|<!--|<br>|\{\{\w+\.\w+ \d"
        assert not re.findall(markup, prose), path
        log_noise = r"\wWarning|\d%\||it/s|/(?:root|home|tmp|work)/"
        assert not re.findall(
            log_noise, " ".join(page.locator("article :is(p, .cell_output)").all_inner_texts())
        ), path
        for link in page.locator("article a[href]").evaluate_all("nodes => nodes.map(a => a.href)"):
            if (url := urlsplit(link)).scheme == "file":
                target = Path(unquote(url.path)).read_text("utf-8")
                assert not url.fragment or f'id="{unquote(url.fragment)}"' in target, link

    page.evaluate("document.querySelector('article').append('\\u0379')")
    assert page.evaluate(FIND_MISSING_GLYPHS) == ["\u0379"]  # the check can fail
    page.goto((site / "notebooks" / "zipf_coverage.html").as_uri())
    page.locator("[data-part=text]").fill("row row row your boat")
    assert page.locator("[data-part=types]").inner_text() == "3"
    page.locator("input[type=radio]").nth(1).check()
    assert page.locator(".feedback:visible").inner_text().startswith("✓ Right.")
    page.goto((site / "notebooks" / "decoding.html").as_uri())
    page.locator("[data-part=k]").fill("0")
    assert page.locator(".numbers > div", has_text="tokens kept").locator("b").inner_text() == "1"


@pytest.mark.browser
@pytest.mark.parametrize(
    ("query", "expected"),
    [("餐廳", "cantonese_reading"), ("Nucleus", "decoding"), ("spreadsheet", "your_own_data")],
)
def test_search_ranks_the_expected_page_first(site, page, query, expected):
    page.goto((site / "search.html").as_uri() + f"?q={query}")
    top_result = page.locator("ul.search li").first
    assert f"notebooks/{expected}.html#" in top_result.locator("a").get_attribute("href")
    assert top_result.locator("mark").inner_text().lower() == query.lower()


@pytest.mark.browser
@pytest.mark.parametrize(
    "chapter",
    ["zipf_coverage", "decoding", "metaphor_novelty", "training_dynamics", "reading_times"],
)
def test_explorer_state_is_consistent_after_history_navigation(site, page, chapter):
    def get_state():
        controls = explorer.locator("input, select").evaluate_all(
            "nodes => nodes.map(c => [c.value, c.checked])"
        )
        return controls, explorer.inner_text()

    page.goto((site / "notebooks" / f"{chapter}.html").as_uri())
    explorer = page.locator(".explorer:not(.quiz)")
    initial_state = get_state()
    explorer.locator("[type=range], [type=checkbox]").first.click()
    changed_state = get_state()
    assert changed_state[1] != initial_state[1]
    page.locator("a.right-next").click()
    page.wait_for_load_state()
    page.go_back()
    assert get_state() in (initial_state, changed_state)


@pytest.mark.browser
def test_figure_enlarges_on_click_and_focus_is_visible(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((site / "book/introduction.html").as_uri())
    for _ in range(6):
        page.keyboard.press("Tab")
        assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    page.locator("article img").click()
    assert page.locator("dialog.enlarged img").bounding_box()["width"] > 700
    page.keyboard.press("Escape")
    assert page.locator("dialog.enlarged").is_hidden()
