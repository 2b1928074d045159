"""Formatting of numbers and of users' text in a chapter's prose."""

import re
from html import escape
from typing import Any

import pandas as pd


def wrap_in_details(html: str, summary: str) -> str:
    """Return `html` in a collapsed element with `summary`, or unchanged if `summary` is empty."""
    return f"<details><summary>{escape(summary)}</summary>{html}</details>" if summary else html


def escape_markdown(text: object) -> str:
    """Return `text` with its Markdown, HTML and maths characters escaped."""
    return re.sub(r"[\\`*_{}\[\]<>&$#|~@!]|:(?=//)", lambda m: f"&#{ord(m[0])};", str(text))


def format_signed(value: float, digits: int = 2) -> str:
    """Format `value` to `digits` decimals, with U+2212 as its minus sign and no negative zero."""
    return f"{value:z,.{digits}f}".replace("-", "−")


def format_estimate(row: Any, digits: int = 3) -> str:
    """Format the `estimate`, `low` and `high` of `row` to `digits` decimals."""
    if pd.isna(row["estimate"]):
        return "undefined"
    value, low, high = (format_signed(row[name], digits) for name in ("estimate", "low", "high"))
    return f"{value} (no interval)" if pd.isna(row["low"]) else f"{value} [{low}, {high}]"
