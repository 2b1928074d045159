"""Assign a table's columns to roles, such as text, word and participant."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from helpers.errors import Parameter, UserError
from helpers.tables.formats.header import normalize_column_name
from helpers.tables.numbers import convert_to_text, parse_labels
from helpers.text import is_mostly_unspaced

type Columns = dict[str, list[Any]]  # the column names of each assigned role

# Default column names of each role. Two matches for one role are an error.
DEFAULT_NAMES = {
    "text": "text sentence",
    "word": "word target target_word",
    "index": "word_index word_number word_position position zone",
    "start": "start",
    "end": "end",
    "context": "context",
    "frame": "frame",
    "region": "region",
    "sentence_id": "sentence_id text_id sent_id sentence_number",
    "story": "story_id",
    "trial": "trial_index",
    "participant": "participant participant_id subject subject_id subj",
    "item": "item item_id",
    "condition": "condition",
}
# Tried in order if no default name matches. Upper-case names are EyeLink Data Viewer's.
FALLBACK_NAMES = {
    "text": "full_sentence region_text",
    "word": "IA_LABEL critical_word token ia",
    "index": "IA_ID word_num word_nr word_no word_idx token_index ianum",
    "context": "prefix preamble",
    "frame": "sentence_frame",
    "region": "region_number region_id region_name",
    "sentence_id": "sentence_num sentence_nr sentence_no sentence_index",
    "story": "story passage passage_id document document_id doc doc_id article chapter",
    "trial": "trial trial_id trial_number",
    "participant": "subj_id sub reader reader_id worker_id rater RECORDING_SESSION_LABEL sub_id",
    "item": "item_number item_num item_nr item_no",
    "condition": "cond version condition_name",
}
# Cells that R, pandas, Excel and SQL write for a missing value. Each may also be a word.
NA_STRINGS = ("NA", "N/A", "#N/A", "NaN", "nan", "NULL")
_MULTI_COLUMN_ROLES = {"text", "word", "index", "start", "end", "context", "frame", "region"}
_MULTI_COLUMN_PATTERNS = {
    "text": r"sentence(un)?(good|bad|grammatical|acceptable)|(good|bad)sentence",
    "region": r"region\d+",
}


def _normalize_name(name: object) -> str:
    return normalize_column_name(name).replace("_", "")


def make_column_parameter(role: str, column: Any = None) -> Parameter:
    """Return the parameter that sets `role`, with `column` as its suggested value."""
    return Parameter(f"{role}_column", None if column is None else str(column))


def get_known_names(*roles: str) -> list[str]:
    """Return the default and fallback column names of `roles`."""
    return [
        n for role in roles for n in f"{DEFAULT_NAMES[role]} {FALLBACK_NAMES.get(role, '')}".split()
    ]


def find_known_columns(table: pd.DataFrame, role: str) -> list[Any]:
    """Return the columns of `table` that have a known name for `role`, best first."""
    keys = map(_normalize_name, get_known_names(role))
    return [name for key in keys for name in table if _normalize_name(name) == key]


def format_column_names(table: pd.DataFrame) -> str:
    """Return the column names of `table`, comma-separated and truncated, for a message."""
    return ", ".join(map(str, table))[:500]


def resolve_column_names(table: pd.DataFrame, names: Any) -> list[Any]:
    """Return the columns of `table` for `names`: a name, a list, or a comma-separated string."""
    if not pd.api.types.is_list_like(names):
        is_one_name = _normalize_name(names) in map(_normalize_name, table)
        names = [names] if is_one_name else str(names).split(",")
    columns = []
    for name in names:
        matches = [column for column in table if _normalize_name(column) == _normalize_name(name)]
        if name in list(table):
            matches = [name]
        if not matches:
            raise UserError(
                f"There is no column {name}. The table has: {format_column_names(table)}."
            )
        if len(matches) > 1:
            raise UserError(f"Both {matches[0]} and {matches[1]} match {name}. Use the exact name.")
        columns += matches
    return list(dict.fromkeys(columns))


def parse_column_overrides(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the non-empty values of `keywords`, such as `text_column`, keyed by role."""
    valid = [f"{role}_column" for role in DEFAULT_NAMES]
    if unknown := [name for name in keywords if name not in valid]:
        raise UserError(
            f"There is no option {unknown[0]}. Columns are set with {', '.join(valid)}."
        )
    return {
        name.removesuffix("_column"): value
        for name, value in keywords.items()
        if value is not None and len(str(value))
    }


def find_columns(
    table: pd.DataFrame, overrides: Mapping[str, Any], roles: tuple[str, ...] = tuple(DEFAULT_NAMES)
) -> Columns:
    """Assign the columns of `table` to roles.

    Args:
        table: The user's table.
        overrides: Column names by role. "none" leaves a role unassigned.
        roles: The roles to look up by their known names, unless they are in `overrides`.

    Returns:
        The column names of each assigned role.
    """
    if table.columns.has_duplicates:
        duplicate = table.columns[table.columns.duplicated()][0]
        raise UserError(f"The table has two columns called {duplicate}. Rename one.")
    columns = {
        role: resolve_column_names(table, name)
        for role, name in overrides.items()
        if str(name) != "none"
    }
    for role, names in columns.items():
        if not names or (len(names) > 1 and role not in {*_MULTI_COLUMN_ROLES, "sentence_id"}):
            raise UserError(make_column_parameter(role), f" takes one column, not {len(names)}.")
    # A participant, item or condition column may also be part of the sentence id.
    id_columns = set(columns.get("sentence_id", []))
    assigned = {name for names in columns.values() for name in names}
    for role in roles:
        excluded = (
            assigned - id_columns if role in ("participant", "item", "condition") else assigned
        )
        available = table[[name for name in table if name not in excluded]]
        if role not in overrides and (names := _detect_columns(available, role)):
            columns[role] = names
    return columns


def _detect_columns(table: pd.DataFrame, role: str) -> list[Any]:
    """Return the columns for `role` by name, skipping those whose cells do not fit the role."""
    default_keys = set(map(_normalize_name, DEFAULT_NAMES[role].split()))
    known = find_known_columns(table, role)
    defaults = [name for name in table if _normalize_name(name) in default_keys]
    if len(defaults) > 1:
        best = min(defaults, key=lambda name: _rank_candidate(table[name], role))
        raise UserError(
            f"Both {defaults[0]} and {defaults[1]} could be the {role} column. Set one, such as ",
            make_column_parameter(role, best),
            ".",
        )
    if role in ("context", "frame"):  # these names are also used for condition labels
        return [name for name in known[:1] if contains_phrases(table[name])]
    if role == "word":  # this name is also used for word ids
        return [name for name in known if not _is_mostly(table[name], r"[\d.]+")][:1] or defaults
    if role == "index":  # a position may be relative to the sentence length
        return [name for name in known if not _is_mostly(table[name], r"0\.\d*[1-9]\d*")][:1]
    if not known and role in _MULTI_COLUMN_PATTERNS:
        pattern = _MULTI_COLUMN_PATTERNS[role]
        matches = [name for name in table if re.fullmatch(pattern, _normalize_name(name))]
        if role == "region":
            matches.sort(key=lambda name: int(_normalize_name(name).removeprefix("region")))
            if any(parse_labels(table[name]) is None for name in matches):  # reading times
                return []
        return matches if len(matches) > 1 else []
    return known[:1]


def _rank_candidate(column: pd.Series, role: str) -> tuple[bool, int]:
    """Return a sort key that prefers the type of cell that `role` needs, then completeness."""
    return contains_phrases(column) != (role == "text"), int(
        is_missing(convert_to_text(column)).sum()
    )


def _is_mostly(column: pd.Series, pattern: str) -> bool:
    cells = convert_to_text(column.iloc[:: 1 + len(column) // 1000]).str.strip()
    return bool(cells.str.fullmatch(pattern).mean() > 0.5)


def is_missing(cells: pd.Series) -> pd.Series:
    """Return a mask of the strings in `cells` that are empty or in `NA_STRINGS`."""
    return cells.str.strip().isin(["", *NA_STRINGS])


def estimate_word_count(text: str) -> float:
    """Return the number of words in `text`, at two characters each in an unspaced script."""
    return len(text) / 2 if is_mostly_unspaced(text) else len(text.split())


def contains_phrases(column: pd.Series) -> bool:
    """Return whether `column` holds phrases, not numbers or labels such as "high constraint"."""
    cells = [cell for cell in convert_to_text(column).drop_duplicates().iloc[:200] if cell.strip()]
    max_word_count = max(map(estimate_word_count, cells), default=0)
    if max_word_count < 2:
        return False
    has_sentences = any(re.search(r"[.!?。！？]|__", cell) for cell in cells)
    return has_sentences or max_word_count > 3 or len(cells) > 8 or len(cells) == len(column)
