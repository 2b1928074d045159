"""The Sphinx extension that fills placeholders, adds links and writes the search index."""

from pathlib import Path
from typing import Any

import nbformat
from bs4 import BeautifulSoup

from improbable_book.site.evidence import add_evidence_anchors
from improbable_book.site.links import link_results, link_terms
from improbable_book.site.pages import fill_placeholders, get_trace
from improbable_book.site.scorecard import load_chapter_claims
from improbable_book.site.search import write_index

MANIFEST_NAME = ".improbable"  # marks a site that a later build may update, and lists its files
EXTRA_DIRECTORY = "_extra"  # in the source directory: files that are copied to the site unchanged


def _remove_thebe(_app: Any, _page: str, _template: str, context: dict[str, Any], _: Any) -> None:
    # Jupyter Book adds Thebe's scripts even when Thebe is off, and they throw on every page.
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename}{script.attributes.get('body', '')}".lower()
    ]


def _update_links(app: Any, name: str, _template: str, context: dict[str, Any], _: Any) -> None:
    source, chapter = Path(app.srcdir), name.removeprefix("notebooks/")
    if chapter == name:
        # A prose page's source has placeholders instead of numbers, so it is not offered.
        buttons = context.get("header_buttons", [])
        buttons[:] = [button for button in buttons if button.get("label") != "download-buttons"]
    elif "book/scorecard" in app.env.found_docs:
        page = BeautifulSoup(context["body"], "html.parser")
        objects = app.env.get_domain("std").objects.items()
        link_terms(page, {term: anchor for (kind, term), (_, anchor) in objects if kind == "term"})
        trace = get_trace(nbformat.read(source / f"{name}.ipynb", 4))
        if not trace["sample"]:
            claims = load_chapter_claims(chapter, source / "book/claims.toml")
            add_evidence_anchors(page, claims, trace["findings"])
        files = (source / EXTRA_DIRECTORY / "results" / chapter).glob("*.tsv")
        link_results(page, chapter, sorted(path.name for path in files))
        context["body"] = str(page)


def _finish_build(app: Any, error: Exception | None) -> None:
    Path(app.outdir, MANIFEST_NAME).touch()
    if not error:
        write_index(Path(app.outdir), app.env.found_docs)


def _fill_page(app: Any, name: str, text: list[str]) -> None:
    if name.startswith("book/"):
        text[0] = fill_placeholders(text[0], Path(app.srcdir))


def _list_outdated_pages(_app: Any, env: Any, *_: Any) -> list[str]:
    # Sphinx does not track a prose page's dependency on the chapters.
    return [name for name in env.found_docs if name.startswith("book/")]


def setup(app: Any) -> dict[str, bool]:
    """Register the event handlers on the Sphinx `app`, and return the extension's metadata."""
    app.connect("html-page-context", _remove_thebe, priority=900)
    app.connect("html-page-context", _update_links, priority=900)
    app.connect("source-read", _fill_page)
    app.connect("env-get-outdated", _list_outdated_pages)
    app.connect("build-finished", _finish_build)
    return {"parallel_read_safe": True}
