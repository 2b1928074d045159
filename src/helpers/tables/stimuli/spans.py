"""The common representation of all table layouts: texts, word spans and one span for each row."""

import re
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import regex

from helpers.errors import Message, Parameter, UserError
from helpers.text import UNSPACED, is_blank

MAX_WORDS = 5_000_000
_UNSPACED_LETTER = regex.compile(rf"(?=\p{{L}}){UNSPACED}")
_HAN_CHARACTER = regex.compile(r"\p{Script=Han}")


@dataclass
class Spans:
    """The texts of a table, and the span of each of its rows.

    Attributes:
        layout: A description of what a row of the table is.
        texts: The distinct texts.
        words: Text index, start and end of every word or region, in order. Shape (n_words, 3).
        span_indices: Each row's index in `targets`, or in `words` if there are no targets, or in
            `texts` if a row is a text whose every word is scored. -1 for none. Shape (n_rows,).
        row_errors: Each row's error message, or "". Shape (n_rows,).
        targets: Text index, start and end of each distinct target. Shape (n_targets, 3).
        contexts: The unscored prefix of each text.
        first_index: The index base of the word indices, if the table has any.
    """

    layout: str
    texts: list[str]
    words: np.ndarray
    span_indices: np.ndarray
    row_errors: np.ndarray
    targets: np.ndarray | None = None
    contexts: list[str] | None = None
    first_index: int | None = None


def check_word_count(word_count: int) -> None:
    """Raise `UserError` if `word_count` exceeds `MAX_WORDS`."""
    if word_count > MAX_WORDS:
        raise UserError(f"The table has over {MAX_WORDS:,} words. Split it into smaller files.")


def record_row_errors(row_errors: np.ndarray, mask: np.ndarray, message: str | np.ndarray) -> None:
    """Store `message`, one or one per row, in `row_errors` where `mask` is set and it is empty."""
    is_new = np.asarray(mask, dtype=bool) & (row_errors == "")
    row_errors[is_new] = (
        np.array([message], object) if isinstance(message, str) else message[is_new]
    )


def factorize_texts(fields: pd.DataFrame) -> tuple[np.ndarray, list[str], list[str]]:
    """Return the text index of each row of `fields`, the distinct texts, and their contexts."""
    text_indices = compute_group_indices(
        fields, [role for role in ("text", "context") if role in fields]
    )
    first_rows = fields.iloc[np.unique(text_indices, return_index=True)[1]]
    texts = first_rows["text"].tolist()
    contexts = first_rows["context"].tolist() if "context" in fields else [""] * len(texts)
    return text_indices, texts, contexts


def compute_group_indices(table: pd.DataFrame, by: list[str]) -> np.ndarray:
    """Return each row's group index when `table` is grouped `by` columns, in order of first row."""
    return table.groupby(by, sort=False, dropna=False).ngroup().to_numpy()


def find_word_spans(texts: list[str]) -> np.ndarray:
    """Return text index, start and end of each whitespace-delimited word of `texts`: (n, 3)."""
    check_word_count(sum(len(text.split()) for text in texts))
    spans = (
        (text_index, *match.span())
        for text_index, text in enumerate(texts)
        for match in re.finditer(r"\S+", text)
        if text.isascii() or not is_blank(match[0])
    )
    return np.fromiter(chain.from_iterable(spans), np.int64).reshape(-1, 3)


def count_unspaced_letters(text: str) -> int:
    """Return the number of letters in `text` that belong to an unspaced script."""
    return 0 if text.isascii() else len(_UNSPACED_LETTER.findall(text))


def is_unsegmented(text: str) -> bool:
    """Return whether `text` is in an unspaced script, with chunks too long to be words."""
    if text.isascii():
        return False
    letter_counts = list(map(count_unspaced_letters, text.split())) or [0]
    if len(letter_counts) == 1:
        return letter_counts[0] >= 3
    return max(letter_counts) > 20 or len(_HAN_CHARACTER.findall(text)) > 4 * len(letter_counts)


def format_row_errors(messages: np.ndarray, labels: pd.Index, limit: int = 100) -> Message:
    """Return the first `limit` distinct `messages`, each with the `labels` of its rows."""
    groups = pd.Series(labels).groupby(pd.factorize(messages)[0]).indices
    parts: list[str | Parameter] = [f"Rows that cannot be scored: {labels.nunique():,}."]
    for rows in list(groups.values())[:limit]:
        parts += [f"\n{_format_labels(labels[rows].unique())}: ", messages[rows[0]]]
    if len(groups) > limit:
        parts.append(f"\nThere are {len(groups) - limit:,} more causes.")
    return Message(
        *parts,
        "\nCorrect them, or set ",
        Parameter("skip_bad_rows", True),
        " to score the other rows, with the cause in scoring_note.",
    )


def _format_labels(labels: pd.Index) -> str:
    if len(labels) == 1:
        return f"Row {labels[0]}"
    suffix = f" and {len(labels) - 20:,} more" if len(labels) > 20 else ""
    return f"Rows {', '.join(map(str, labels[:20]))}{suffix}"
