"""Evaluate each claim of the four sources against the findings that the chapters report."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

type Finding = Mapping[str, Any]
VERDICTS = ["replicated", "replicated in miniature", "undecided", "differs", "not run here"]
VERDICTS += ["not a test"]
# The label for each value of a claim's `on`.
BASIS_LABELS = {
    "paper": "the source's own model or data",
    "released": "released values",
    "miniature": "our miniature",
    "other": "another model or text",
}


def get_verdict(claim: Mapping[str, Any], finding: Finding | None) -> str:
    """Return the one of `VERDICTS` that `finding` gives `claim`, as book/scorecard.md defines."""
    if "why" in claim:
        return "not a test"
    if finding is None or finding["estimate"] is None:
        return "not run here"
    low, high = (finding["estimate" if finding[key] is None else key] for key in ("low", "high"))
    if "equals" in claim:
        tolerance = 0.5 * 10 ** -len(claim["equals"].partition(".")[2])
        holds = is_possible = low - tolerance <= float(claim["equals"]) <= high + tolerance
    elif "between" in claim:
        minimum, maximum = claim["between"]
        holds, is_possible = minimum <= low and high <= maximum, low <= maximum and minimum <= high
    elif "above" in claim:
        holds, is_possible = low > claim["above"], high > claim["above"]
    else:
        holds, is_possible = high < claim["below"], low < claim["below"]
    if not holds:
        return "undecided" if is_possible else "differs"
    return "replicated" if claim["on"] in ("paper", "released") else "replicated in miniature"


def format_finding(finding: Finding, digits: int) -> str:
    """Return the estimate of `finding`, and its interval if it has one, to `digits` decimals."""
    value, low, high = (finding[key] for key in ("estimate", "low", "high"))
    if value is None:
        return "undefined"
    text = f"{value:z,.{digits}f}"
    if low is not None and high is not None:
        text += f" [{low:z,.{digits}f}, {high:z,.{digits}f}]"
    return text.replace("-", "−")


def _format_criterion(claim: Mapping[str, Any]) -> str:
    if "between" in claim:
        return "from {:,} to {:,}".format(*claim["between"]).replace("-", "−")
    key = next((key for key in ("above", "below") if key in claim), None)
    return f"{key} {claim[key]:,}".replace("-", "−") if key else claim.get("equals", "")


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    body = "\n".join("| " + " | ".join(cells) + " |" for cells in lines)
    return f"```{{div}} scorecard\n{body}\n```\n"


def _format_result(claim: Mapping[str, Any], findings: Mapping[str, Finding]) -> str:
    chapter, _, name = claim["finding"].partition(".")
    finding = findings[claim["finding"]]
    link = f'<a href="../notebooks/{chapter}.html#finding-{name}">{finding["basis"]}</a>'
    basis = BASIS_LABELS[claim["on"]].capitalize()
    return f"{format_finding(finding, claim.get('digits', 2))}<br><small>{basis}: {link}</small>"


def load_chapter_claims(chapter: str, claims_file: Path) -> list[Mapping[str, Any]]:
    """Return the rows of `claims_file` whose finding `chapter` reports."""
    claims = tomllib.loads(claims_file.read_text(encoding="utf-8"))
    rows = [claim for source in claims["source"] for claim in source["claims"]] + claims["own"]
    return [row for row in rows if row.get("finding", "").startswith(f"{chapter}.")]


def format_scorecard(claims_file: Path, findings: Mapping[str, Finding]) -> str:
    """Return Markdown tables of `claims_file`. A claim missing from `findings` is a KeyError."""
    claims = tomllib.loads(claims_file.read_text(encoding="utf-8"))
    sections, totals = [], []
    for source in claims["source"]:
        rows, verdict_counts = [], Counter[str]()
        for claim in source["claims"]:
            name = claim.get("finding")
            verdict = get_verdict(claim, findings[name] if name else None)
            verdict_counts[verdict] += 1
            criterion = _format_criterion(claim)
            published = claim.get("published", criterion)
            if "published" in claim and criterion:
                published += f"<br><small>test: {criterion}</small>"
            result = _format_result(claim, findings) if name else claim.get("how") or claim["why"]
            rows.append([claim["claim"], published, result, f"**{verdict}**"])
        table = _format_table(["Claim", "Published", "Ours", "Verdict"], rows)
        sections.append(f"## {source['title']}\n\n{source['note']}\n\n{table}")
        totals.append([source["title"], *(str(verdict_counts[name]) for name in VERDICTS)])
    rows = [[claim["claim"], _format_result(claim, findings)] for claim in claims["own"]]
    sections.append(f"## This book's own findings\n\n{_format_table(['Question', 'Answer'], rows)}")
    summary = _format_table(["Source", *map(str.capitalize, VERDICTS)], totals)
    return "\n".join([summary, *sections])
