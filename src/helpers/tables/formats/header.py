"""Compare column names, and find the header among the first rows of a file."""

import re
from collections import Counter
from collections.abc import Iterable

type Row = tuple[int, list[str]]  # the row number in the file, and the cells


def normalize_column_name(name: object) -> str:
    """Return `name` case-folded, with each run of spaces, hyphens and underscores as one `_`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def count_known_names(cells: Iterable[str], known_names: set[str]) -> int:
    """Return how many of the normalised `known_names` occur in `cells`."""
    return len(known_names.intersection(map(normalize_column_name, cells)))


def get_row_width(cells: list[str]) -> int:
    """Return the number of `cells`, excluding trailing blank ones."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with any decimal or thousands separators."""
    return bool(re.fullmatch(r"-?\d[\d.,]*", cell))


def is_header_below_title(lines: list[str], index: int) -> bool:
    """Return whether `lines[index]`, a known column name, is a header and not a list entry."""
    above, below = lines[:index], list(filter(None, lines[index + 1 :]))
    has_phrases = 2 * sum(" " in line.strip() for line in below) > len(below)
    return has_phrases or all(" " in line or not line for line in above) or "" in above


def find_header_index(rows: list[Row], known_names: set[str]) -> int:
    """Return the index of the header in `rows`. The rows above it are titles.

    Args:
        rows: The first non-blank rows of a file.
        known_names: Normalised column names that identify a header.
    """
    widths = [get_row_width(cells) for _, cells in rows]
    modal_width = Counter(reversed(widths)).most_common(1)[0][0]
    first_full = next(index for index, width in enumerate(widths) if width >= modal_width)
    known_counts = [count_known_names(cells, known_names) for _, cells in rows]
    has_number = [any(map(is_number, cells)) for _, cells in rows]
    if max_known_count := max(known_counts[: first_full + 1]):
        return known_counts.index(max_known_count)
    # A title can be as wide as a narrow table, and a known name such as "word" can be data.
    for index in range(first_full + 1, min(first_full + 4, len(rows) - 1)):
        if modal_width > 2 or has_number[index] or not known_counts[index]:
            continue
        lines = [" ".join(cells).strip() for _, cells in rows]
        follows_blank_row = rows[index][0] > rows[index - 1][0] + 1
        follows_title = (
            is_header_below_title(lines, index) if modal_width == 1 else has_number[index + 1]
        )
        if follows_title or follows_blank_row or known_counts[index] > 1:
            return index
    # If the first full row is data, the header lacks a cell, which `build_grid` reports.
    if first_full and has_number[first_full] and widths[first_full - 1] == modal_width - 1 > 1:
        return first_full - 1
    return first_full
