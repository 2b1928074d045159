"""Read a user's prompts, with or without their human-written continuations."""

from typing import Any

import pandas as pd

from helpers.errors import UserError
from helpers.tables.columns import format_column_names
from helpers.tables.formats.header import normalize_column_name
from helpers.tables.numbers import convert_to_text
from helpers.tables.reading import read_cells
from helpers.text import get_separator, is_blank, normalise_text

PROMPT_COLUMNS = ("prompt", "prefix", "context", "text", "sentence")
CONTINUATION_COLUMNS = ("human", "continuation", "human_continuation", "reference", "completion")
MIN_PROMPT_COUNT = 4  # intervals come from half-samples, and Self-BLEU needs two texts


def read_prompts(path: str, encoding: str = "utf-8") -> pd.DataFrame:
    """Return a `prompt` for each row or line of `path`, and its `human` continuation if given.

    `encoding` applies to a text file that has no byte-order mark.
    """
    table = read_cells(path, [*PROMPT_COLUMNS, *CONTINUATION_COLUMNS], encoding, None)
    columns = {
        "prompt": _find_column(table, PROMPT_COLUMNS),
        "human": _find_column(table, CONTINUATION_COLUMNS),
    }
    if columns["prompt"] is None:
        raise UserError(
            f"{path} needs a column called prompt. It has: {format_column_names(table)}."
        )
    texts = pd.DataFrame(
        {role: convert_to_text(table[name]) for role, name in columns.items() if name is not None}
    )
    if "human" in texts and texts["human"].map(is_blank).all():
        del texts["human"]
    for role in texts:
        if len(blank_rows := texts.index[texts[role].map(is_blank)]):
            row_numbers = ", ".join(map(str, blank_rows[:20]))
            raise UserError(f"{path} has nothing in {columns[role]} in these rows: {row_numbers}.")
    if len(texts) < MIN_PROMPT_COUNT:
        raise UserError(
            f"The measures need {MIN_PROMPT_COUNT} prompts or more, and {path} has {len(texts)}."
        )
    prompts = list(map(_normalize_lines, texts["prompt"]))
    if "human" not in texts:
        return pd.DataFrame({"prompt": prompts})
    continuations = list(map(_normalize_continuation, prompts, texts["human"]))
    return pd.DataFrame({"prompt": prompts, "human": continuations})


def _find_column(table: pd.DataFrame, names: tuple[str, ...]) -> Any:
    """Return the column of `table` that has the earliest of `names`, or None."""
    return next(
        (column for name in names for column in table if normalize_column_name(column) == name),
        None,
    )


def _normalize_lines(text: str) -> str:
    """Normalise each line of `text`. Line breaks are preserved, since they affect generation."""
    return "\n".join(map(normalise_text, text.splitlines()))


def _normalize_continuation(prompt: str, continuation: str) -> str:
    """Return `continuation` normalised, with any space that must separate it from `prompt`."""
    continuation = _normalize_lines(continuation)
    if prompt[-1].isspace() or continuation[0].isspace():
        return continuation
    return get_separator(prompt, continuation) + continuation
