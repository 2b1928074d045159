"""Fill the prose pages' placeholders from the executed chapters, so that the two cannot disagree.

`<!-- scorecard -->` and `<!-- parameters -->` become tables, `<!-- figure CHAPTER N -->` a
chapter's Nth image, and `{{CHAPTER.FINDING DIGITS}}` one of its findings. `<!-- code -->`,
`<!-- colab -->` and `<!-- citation -->` depend on the site's origin.
"""

import ast
import json
import re
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from improbable_book.parameters import SHARED_PARAMETERS
from improbable_book.provenance import METADATA_KEY
from improbable_book.site.execute import read_toc_chapters
from improbable_book.site.scorecard import format_finding, format_scorecard

_PLACEHOLDER = re.compile(r"<!-- (scorecard|parameters|figure \w+ \d+) -->|\{\{(\w+\.\w+) (\d)\}\}")
ORIGIN_FILE = "origin.json"
NO_RESULT = "(no result in a sample build)"


def get_outputs(notebook: NotebookNode) -> list[Any]:
    """Return the outputs of all cells of `notebook`."""
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def get_trace(notebook: NotebookNode) -> dict[str, Any]:
    """Return the findings and stored runs in the output metadata of `notebook`, or {}."""
    entries = (output.get("metadata", {}).get("text/html", {}) for output in get_outputs(notebook))
    return next((metadata[METADATA_KEY] for metadata in entries if METADATA_KEY in metadata), {})


def format_parameter_table(notebook: NotebookNode) -> str:
    """Return a Markdown table of each parameter of `notebook`, its default and its comment."""
    (cell,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", []))
    rows, comment_lines = ["| Parameter | Default | Meaning |", "|---|---|---|"], []
    for line in cell.source.splitlines():
        if line.startswith("#"):
            comment_lines.append(line.removeprefix("# "))
        elif line:
            name, _, value = line.partition("  # @param")[0].partition(" = ")
            description = re.sub(r'"([^"]*)"', r'`"\1"`', " ".join(comment_lines))
            description = description or ("*Shared.*" if name in SHARED_PARAMETERS else "As above.")
            rows.append(f"| `{name}` | `{ast.literal_eval(value)!r}` | {description} |")
            comment_lines = []
    return "\n".join(rows)


def fill_placeholders(page: str, book_root: Path) -> str:
    """Return the Markdown `page`, filled from the executed notebooks under `book_root`."""
    if (book_root / ORIGIN_FILE).exists():
        for name, text in json.loads((book_root / ORIGIN_FILE).read_text(encoding="utf-8")).items():
            page = page.replace(f"<!-- {name} -->", text)
    if not _PLACEHOLDER.search(page):
        return page
    notebooks = {
        chapter: nbformat.read(book_root / "notebooks" / f"{chapter}.ipynb", 4)
        for chapter in read_toc_chapters(book_root)
    }
    traces = {chapter: get_trace(notebook) for chapter, notebook in notebooks.items()}
    is_sample = any(trace.get("sample") for trace in traces.values())
    findings = {
        f"{chapter}.{name}": finding
        for chapter, trace in traces.items()
        for name, finding in trace.get("findings", {}).items()
    }

    def get_replacement(match: re.Match[str]) -> str:
        directive, finding_name, digits = match.groups()
        if directive == "parameters":
            return "\n\n".join(
                f"## `{chapter}`\n\n{format_parameter_table(notebook)}"
                for chapter, notebook in notebooks.items()
            )
        if is_sample:
            return NO_RESULT
        if directive == "scorecard":
            return format_scorecard(book_root / "book" / "claims.toml", findings)
        if directive:
            _, chapter, number = directive.split()
            outputs = get_outputs(notebooks[chapter])
            html = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
            return f"<div>{re.findall('<img [^>]*>', html)[int(number) - 1]}</div>"
        return format_finding(findings[finding_name], int(digits))

    return _PLACEHOLDER.sub(get_replacement, page)
