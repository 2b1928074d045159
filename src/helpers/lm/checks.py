"""Validation of the texts and prompts that are passed to a model."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from helpers.errors import UserError

MAX_TEXT_LENGTH = 20_000_000  # characters in one text, whose token arrays are all in memory at once


def to_text_iterable(texts: object, name: str) -> Iterable[Any]:
    """Return `texts`, of the parameter `name`, as an iterable. A string is one text.

    Mappings, tables, sets and bytes are rejected, because iterating them gives no ordered texts.
    """
    is_unordered = isinstance(texts, Mapping | pd.DataFrame | set | bytes)
    if is_unordered or not isinstance(texts, Iterable):
        raise UserError(f"{name} must be a list of {name}, not a {type(texts).__name__}.")
    return [texts] if isinstance(texts, str) else texts


def check_text(text: object, label: str) -> None:
    """Raise `UserError`, prefixed with `label`, unless `text` is valid and within the limit."""
    if not isinstance(text, str):
        raise UserError(f"{label}: the text is {text!r:.60}, not a string.")
    if len(text) > MAX_TEXT_LENGTH:
        raise UserError(
            f"{label} has over {MAX_TEXT_LENGTH:,} characters. Split it into several texts."
        )
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise UserError(f"{label} is not valid Unicode. Read its file in the right encoding.")
