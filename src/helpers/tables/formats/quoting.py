"""Decide what the quotation marks in a delimited file mean."""

import re
from collections import Counter

from helpers.tables.formats.lines import sample_lines, split_lines


def _compile_quoted_cell(separator: str, excluded: str = "") -> re.Pattern[str]:
    """Return a pattern for a whole quoted cell that has none of the `excluded` characters."""
    boundary = rf"[^{separator}\r\n]"
    return re.compile(rf'(?<!{boundary})"((?:[^"{excluded}]|"")*+)"(?!{boundary})')


def _is_well_quoted(text: str, quoted_cell: re.Pattern[str]) -> bool:
    return '"' not in quoted_cell.sub("", text)


def convert_backslash_escapes(text: str, separator: str) -> str:
    r"""Return `text` with R's `\"` as CSV's `""`, if only that makes its quoting valid."""
    if '\\"' not in text:
        return text
    quoted_cell, converted = _compile_quoted_cell(separator), text.replace('\\"', '""')
    if _is_well_quoted(text, quoted_cell) or not _is_well_quoted(converted, quoted_cell):
        return text
    return converted


def has_quoted_tsv_cells(text: str) -> bool:
    """Return whether the quotation marks in the tab-separated `text` delimit cells.

    Excel, R and pandas quote cells, but most corpora contain quotation marks as literal text.
    """
    if '"' not in text:
        return False
    quoted_cell = _compile_quoted_cell("\t")
    tabless_cell = _compile_quoted_cell("\t", excluded="\t")
    if tabless_cell.search(sample_lines(text, 1)[0]):  # a quoted column name
        return _is_well_quoted(text, quoted_cell)
    if not _is_well_quoted(text, tabless_cell):
        if not _is_well_quoted(text, quoted_cell):
            return False
        # Either a cell contains a tab, or literal quotation marks open and close in two cells.
        return _count_ragged_rows(quoted_cell.sub("x", text)) < _count_ragged_rows(text)
    needs_quotes = (re.search('[",;\r\n]', cell[1]) for cell in quoted_cell.finditer(text))
    return ("\t" in text and all(needs_quotes)) or '""' in text


def _count_ragged_rows(text: str) -> int:
    """Return how many lines of `text` have other than the most common number of tabs."""
    tab_counts = Counter(line.count("\t") for line in split_lines(text) if line)
    return tab_counts.total() - max(tab_counts.values())
