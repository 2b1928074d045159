"""Anchor each scorecard row to the one table cell, caption or sentence that shows its value."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from bs4 import BeautifulSoup, Tag

from helpers.errors import UserError
from improbable_book.site.links import get_plain_text
from improbable_book.site.scorecard import Finding, format_finding

CELL_KEYS = ("row", "column", "caption")  # the keys of a claim that select a table cell


def add_evidence_anchors(
    page: BeautifulSoup, claims: Sequence[Mapping[str, Any]], findings: Mapping[str, Finding]
) -> None:
    """Insert the anchor `finding-NAME` into the element of `page` that shows each claim's value.

    Args:
        page: A rendered chapter, modified in place.
        claims: The chapter's rows of `claims.toml`.
        findings: The chapter's reported findings, by name.

    Raises:
        UserError: Lists every claim that matches no element or several.
    """
    elements = page.select(".cell_output :is(td, p, figcaption)")
    candidates = [(get_plain_text(element), element) for element in elements]
    targets: dict[str, Tag] = {}
    errors = []
    for claim in claims:
        name = claim["finding"].partition(".")[2]
        if name not in findings:
            errors.append(
                f"The chapter's run does not report {claim['finding']}. Pass it to "
                "provenance.report_findings, and execute the chapter again."
            )
            continue
        pattern = _compile_pattern(claim, findings[name])
        matches = [element for text, element in candidates if pattern.search(text)]
        selected = [element for element in matches if _matches_cell_keys(element, claim)]
        if len(selected) != 1:
            errors.append(_describe_failure(claim, len(selected), selected or matches))
        elif targets.setdefault(name, selected[0]) is not selected[0]:
            errors.append(f"The rows of {claim['finding']} select different elements.")
    if errors:
        raise UserError("\n".join(errors))
    for name, element in targets.items():
        element.insert(0, page.new_tag("span", id=f"finding-{name}"))


def _compile_pattern(claim: Mapping[str, Any], finding: Finding) -> re.Pattern[str]:
    """Match the claim's `shown` phrase, or else its value to within one digit of `digits`."""
    if "shown" in claim:
        return re.compile(re.escape(claim["shown"]))
    digits = claim.get("digits", 2)
    patterns = []
    for digit_count in range(max(digits - 1, 0), digits + 2):
        value, _, interval = format_finding(finding, digit_count).partition(" ")
        if interval:
            patterns.append(r"(?<![\d.,−])" + re.escape(f"{value} {interval}"))
        if "row" in claim and "column" in claim:  # a fully named cell needs no interval
            patterns.append(f"^{re.escape(value)}$")
    return re.compile("|".join(patterns) or "(?!)")


def _matches_cell_keys(element: Tag, claim: Mapping[str, Any]) -> bool:
    """`row` and `column` must equal the cell's labels, and `caption` must be part of its own."""
    labels = _get_cell_labels(element)
    return all(
        key in labels
        and (claim[key] in labels[key] if key == "caption" else claim[key] == labels[key])
        for key in CELL_KEYS
        if key in claim
    )


def _get_cell_labels(element: Tag) -> dict[str, str]:
    """Return a table cell's value for each of `CELL_KEYS`. Nested headers are joined by " / "."""
    row, table = element.find_parent("tr"), element.find_parent("table")
    if row is None or table is None:
        return {}
    row_headers = [
        header
        for distance, earlier_row in enumerate([row, *row.find_previous_siblings("tr")])
        for header in reversed(earlier_row.select("th"))
        if _get_span(header, "rowspan") > distance
    ][::-1]
    index_from_end = -1 - len(element.find_next_siblings("td"))
    column_headers = [
        [th for th in header_row.select("th") for _ in range(_get_span(th, "colspan"))]
        for header_row in table.select("thead tr")
    ]
    elements = {
        "row": row_headers or row.select("td")[:1],
        "column": [headers[index_from_end] for headers in column_headers],
        "caption": table.find_previous_siblings("p", limit=1),
    }
    return {key: " / ".join(map(get_plain_text, elements[key])) for key in CELL_KEYS}


def _get_span(header: Tag, attribute: str) -> int:
    return int(str(header.get(attribute, "1")))


def _describe_failure(claim: Mapping[str, Any], match_count: int, options: Sequence[Tag]) -> str:
    """Return an error message with the keys that would select each of `options`."""
    subject = f"{claim['finding']} (claim {claim.get('claim')!r})"
    if not options:
        return (
            f"No table or sentence of its chapter shows {subject}. Show the value there, or "
            "correct the row's `digits` in book/claims.toml. A value with no interval needs "
            "`shown`, or both `row` and `column`."
        )
    lines = [
        f"{match_count} elements match {subject}, and exactly one must. In book/claims.toml, set "
        "the row's `row`, `column` or `caption` to select a table cell, or `shown` to a phrase "
        "that only one sentence has. The candidates are:"
    ]
    for element in options:
        keys = _get_cell_labels(element) or {"shown": get_plain_text(element)[:60]}
        pairs = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
        lines.append("  " + "; ".join(pairs))
    return "\n".join(lines)
