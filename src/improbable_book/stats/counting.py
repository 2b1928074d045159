"""Count words or characters in a stream of text, and compute a vocabulary's coverage.

Text is normalised and lowercased. Words are delimited by whitespace or dashes, and stripped of
leading and trailing punctuation. A character includes its combining marks, and punctuation is not
counted. The explorer's script applies the same rules, and a browser test checks that they agree.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import regex

from helpers.errors import UserError
from helpers.text import UNSPACED, normalise_text

MAX_WORD_LENGTH = 1_000_000  # in characters; bounds the buffer for text without whitespace

DASH_PATTERN = r"[\u2012-\u2015\u2e3a\u2e3b]|--+"  # excludes hyphens; also used in JavaScript

_DASH_REGEX = regex.compile(DASH_PATTERN)
_WORD_REGEX = regex.compile(r"\P{P}(?:.*\P{P})?", regex.DOTALL)
_BASE_CHARACTER = r"[^\s\x1c-\x1f\p{P}\p{M}\p{Cf}]"
_CHARACTER_REGEX = regex.compile(rf"{_BASE_CHARACTER}\p{{M}}*")
_MARKED_CHARACTER_REGEX = regex.compile(rf"{_BASE_CHARACTER}\p{{M}}+")
# Searched in reverse. In NFC, marks and Korean jamo compose with the preceding character.
_BOUNDARY_REGEXES = {
    "words": regex.compile(r"(?r)[\s\x1c-\x1f]"),
    "characters": regex.compile(r"(?r)[^\p{M}\p{Cf}\u1160-\u11ff]"),
}

type TextStream = str | Iterable[str]  # a string, or its consecutive chunks, split at any offset


def infer_token_unit(text: TextStream) -> str:
    """Infer the counting unit from the first 10,000 characters of `text`.

    Returns:
        "characters" for unsegmented text in a script written without spaces, otherwise "words".
    """
    prefix = ""
    for chunk in [text] if isinstance(text, str) else text:
        prefix += chunk[:10_000]
        if len(prefix) >= 10_000:
            break
    prefix = prefix[:10_000]
    unspaced_count = len(regex.findall(UNSPACED, prefix))
    is_mostly_unspaced = 2 * unspaced_count > len("".join(prefix.split()))
    return (
        "characters" if is_mostly_unspaced and unspaced_count > 8 * prefix.count(" ") else "words"
    )


def _align_chunks(text: TextStream, unit: str) -> Iterator[str]:
    """Yield `text` in chunks that are split only at the boundaries of `unit`."""
    if unit not in _BOUNDARY_REGEXES:
        raise UserError(f"unit must be 'words' or 'characters', not {unit!r}.")
    if isinstance(text, str):
        text = [text[start : start + 2**20] for start in range(0, len(text), 2**20)]
    remainder = ""
    for chunk in text:
        boundary = _BOUNDARY_REGEXES[unit].search(chunk)
        if boundary:
            yield remainder + chunk[: boundary.start()]
            remainder = chunk[boundary.start() :]
        elif len(remainder := remainder + chunk) > MAX_WORD_LENGTH:
            raise UserError(
                f"The text has over {MAX_WORD_LENGTH:,} consecutive characters without a space. "
                "Set unit to 'characters', or segment the text into words first."
            )
    yield remainder


def _normalize_text(text: str) -> str:
    return normalise_text(text).lower()


def _extract_words(raw_token: str) -> list[str]:
    """Return the normalised words in `raw_token`, which contains no whitespace."""
    if raw_token.isalnum() and raw_token.isascii():
        return [raw_token.lower()]
    return [
        match[0]
        for part in _DASH_REGEX.split(_normalize_text(raw_token))
        if (match := _WORD_REGEX.search(part))
    ]


def tokenise_text(text: TextStream, unit: str = "words", limit: int | None = None) -> list[str]:
    """Split a text into normalised tokens.

    Args:
        text: A string, or an iterable of its consecutive chunks.
        unit: "words" or "characters".
        limit: Maximum number of tokens, or `None` for all.

    Returns:
        The tokens, in text order.
    """
    chunks = _align_chunks(text, unit)
    if unit == "characters":
        tokens = chain.from_iterable(
            _CHARACTER_REGEX.findall(_normalize_text(chunk)) for chunk in chunks
        )
        return list(islice(tokens, limit))
    words = (
        word
        for chunk in chunks
        for raw_token in chunk.split()
        for word in _extract_words(raw_token)
    )
    return list(islice(words, limit))


def count_tokens(text: TextStream, unit: str = "words") -> pd.Series:
    """Count the tokens of each type. Only the counts and one chunk of text are held in memory.

    Args:
        text: A string, or an iterable of its consecutive chunks.
        unit: "words" or "characters".

    Returns:
        The counts, indexed by type, in descending order.
    """
    counts: Counter[str] = Counter()
    for chunk in _align_chunks(text, unit):
        counts.update(
            chunk.split() if unit == "words" else _count_characters(_normalize_text(chunk))
        )
    if unit == "words":
        # Normalising once per raw type, instead of per token, is the main optimisation.
        raw_counts, counts = counts, Counter()
        while raw_counts:
            raw_token, frequency = raw_counts.popitem()
            for word in _extract_words(raw_token):
                counts[word] += frequency
    return rank_types(counts)


def _count_characters(text: str) -> dict[str, int]:
    histogram = np.bincount(np.frombuffer(text.encode("utf-32-le"), dtype=np.uint32))
    code_point_counts = {
        chr(code_point): int(histogram[code_point])
        for code_point in np.flatnonzero(histogram).tolist()
    }
    counts = Counter(
        {
            character: n
            for character, n in code_point_counts.items()
            if _CHARACTER_REGEX.match(character)
        }
    )
    if regex.search(r"\p{M}", "".join(code_point_counts)):
        for marked_character, frequency in Counter(_MARKED_CHARACTER_REGEX.findall(text)).items():
            counts[marked_character] = frequency
            counts[marked_character[0]] -= frequency
    return +counts


def rank_types(tokens: Iterable[str] | Counter[str]) -> pd.Series:
    """Return the count of each type in `tokens`, descending, with ties in code point order."""
    counts = tokens if isinstance(tokens, Counter) else Counter(tokens)
    if not counts:
        raise UserError("The text is empty, or contains only spaces and punctuation.")
    return pd.Series(counts, name="count").sort_index().sort_values(ascending=False, kind="stable")


def find_vocabulary_size(
    counts: Any, target_coverage: float, total: float | None = None
) -> int | None:
    """Find the smallest vocabulary that reaches a token coverage.

    Args:
        counts: Counts or relative frequencies in descending order, shape (n_types,).
        target_coverage: Proportion of tokens to cover.
        total: Number of tokens, if `counts` omits some types. Defaults to the sum of `counts`.

    Returns:
        The number of types, or `None` if all of `counts` covers less than `target_coverage`.
    """
    cumulative_counts = np.cumsum(np.asarray(counts))
    vocabulary_size = (
        int(
            np.searchsorted(
                cumulative_counts, target_coverage * (total or cumulative_counts[-1]) * (1 - 1e-12)
            )
        )
        + 1
    )
    return vocabulary_size if vocabulary_size <= len(cumulative_counts) else None


def compute_coverage(counts: pd.Series, vocabulary_size: int) -> dict[str, Any]:
    """Compute the coverage and out-of-vocabulary (OOV) rates of the most frequent types.

    Args:
        counts: Counts in descending order, shape (n_types,).
        vocabulary_size: Number of types in the vocabulary.

    Returns:
        The numbers of `tokens`, `types`, `hapaxes` and `dropped_types`; the proportions
        `token_coverage`, `token_oov` and `type_oov`; and `size_for_half`, the smallest vocabulary
        size that covers half of the tokens.
    """
    token_count, oov_counts = int(counts.sum()), counts.iloc[vocabulary_size:]
    return {
        "tokens": token_count,
        "types": len(counts),
        "hapaxes": int((counts == 1).sum()),
        "dropped_types": len(oov_counts),
        "token_coverage": (token_count - int(oov_counts.sum())) / token_count,
        "token_oov": int(oov_counts.sum()) / token_count,
        "type_oov": len(oov_counts) / len(counts),
        "size_for_half": find_vocabulary_size(counts, 0.5),
    }
