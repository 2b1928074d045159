"""The search index: the text of every section."""

import json
from collections.abc import Iterable
from pathlib import Path

from bs4 import BeautifulSoup

from improbable_book.site.links import get_plain_text

# Explorers are indexed, since a reader may search for a sample.
_EXCLUDED = "script, style, .cell_input, .headerlink, details.hide, .toctree-wrapper, .data"


def write_index(html_directory: Path, page_names: Iterable[str]) -> None:
    """Write `sections.js` to `html_directory`, indexing its pages in `page_names`."""
    pages = []
    for name in sorted(page_names):
        html = (html_directory / f"{name}.html").read_text(encoding="utf-8")
        page = BeautifulSoup(html, "html.parser")
        for element in page.select(_EXCLUDED):
            element.extract()
        sections = []
        for section in reversed(page.select("article section")):  # inner sections first
            title = get_plain_text(section.extract().select("h1, h2, h3, h4")[0].extract())
            text = " ".join(section.get_text(" ").split())
            bold_texts = (get_plain_text(strong) for strong in section.select("strong"))
            terms = " ".join(term for term in bold_texts if len(term.split()) < 3)  # defined here
            sections.append({"id": section["id"], "title": title, "text": text, "terms": terms})
        metadata = {"url": f"{name}.html", "isChapter": name.startswith("notebooks/")}
        pages.append(metadata | {"title": sections[-1]["title"], "sections": sections[::-1]})
    index = f"const PAGES = {json.dumps(pages, ensure_ascii=False)};"
    (html_directory / "sections.js").write_text(index, encoding="utf-8")
