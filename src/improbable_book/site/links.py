"""Link a rendered chapter to the glossary and to its result tables."""

import re
from collections.abc import Mapping, Sequence

from bs4 import BeautifulSoup, NavigableString, Tag

_AMBIGUOUS_TERMS = {"type", "gain"}  # their first use is often not the technical one


def _parse_html(text: str) -> BeautifulSoup:
    return BeautifulSoup(text, "html.parser")


def get_plain_text(element: Tag) -> str:
    """Return the text of `element`, with each run of whitespace collapsed to a space."""
    return " ".join(element.get_text().split())


def link_terms(page: BeautifulSoup, anchors: Mapping[str, str]) -> None:
    """Link each glossary term's first use in `page`, skipping bold text, which defines it.

    Args:
        page: A rendered chapter, modified in place.
        anchors: The glossary's anchor for each entry. An entry may list synonyms, with commas.
    """
    unlinked = {
        name: anchor
        for term, anchor in anchors.items()
        for name in term.split(", ")
        if name.lower() not in _AMBIGUOUS_TERMS
    }
    for paragraph in page.select("p:not(.results p, .explorer p, td p, th p)"):
        for name in sorted(unlinked, key=len, reverse=True):
            pattern = re.compile(rf"(?<![\w-]){re.escape(name)}s?(?![\w-])", re.IGNORECASE)
            for text in paragraph.children:
                if isinstance(text, NavigableString) and (match := pattern.search(text)):
                    url = f"../book/glossary.html#{unlinked.pop(name)}"
                    link = page.new_tag("a", string=match[0], href=url, attrs={"class": "term"})
                    text.replace_with(text[: match.start()], link, text[match.end() :])
                    break


def link_results(page: BeautifulSoup, chapter: str, files: Sequence[str]) -> None:
    """Link NAME.tsv under each cell tagged `data-NAME`, and every file at the end of `page`.

    Args:
        page: A rendered chapter, modified in place.
        chapter: The chapter's name, which is its directory under `results`.
        files: The names of the chapter's result files.
    """

    def format_links(names: Sequence[str]) -> str:
        return ", ".join(f'<a href="../results/{chapter}/{n}" download>{n}</a>' for n in names)

    for cell in page.select("div.cell"):
        tags = {tag.replace("_", "-") for tag in cell.get_attribute_list("class")}
        names = [n for n in files if f"tag-data-{n.removesuffix('.tsv')}".replace("_", "-") in tags]
        if names:
            cell.append(_parse_html(f'<p class="data">Data: {format_links(names)}</p>'))
    file_list = f"This chapter's result tables are {format_links(files)}. " if files else ""
    citation_link = '<a href="../book/citing.html">how to cite the book</a>'
    footer = f"<p>{file_list}If you use a number, see {citation_link}.</p>"
    page.select("section")[-1].append(_parse_html(footer))
