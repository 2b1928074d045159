"""Text normalisation, so that a sentence is the same however it was typed or pasted.

Scoring, target matching, frequency lookup and counting all use it.
"""

import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import regex

# The patterns in capitals are read by both `regex` and JavaScript.
_UNSPACED_SCRIPTS = [
    "Han",
    "Hiragana",
    "Katakana",
    "Bopomofo",
    "Thai",
    "Lao",
    "Khmer",
    "Myanmar",
    "Tibetan",
]
# Letters and punctuation of the scripts in which a space does not mark the end of a word.
UNSPACED = (
    "["
    + "".join(rf"\p{{Script={name}}}" for name in _UNSPACED_SCRIPTS)
    + r"\u3001-\u303f\u30fc\uff01-\uff9f]"
)
LETTER = rf"(?:(?!{UNSPACED})[\p{{L}}\p{{M}}\p{{N}}])"  # of a word that a space would end
SPACE = r"\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"  # as str.split
# Soft hyphens, zero-width spaces, and byte-order and direction marks.
_FORMATTING = r"\xad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff"
# A joiner shapes an emoji, or a script such as Persian or Hindi. After any of these it is stray.
_UNJOINED = rf"{SPACE}\p{{P}}\p{{ASCII}}" + "".join(
    rf"\p{{Script={name}}}" for name in ["Latin", "Greek", "Cyrillic", "Han", "Hangul"]
)
INVISIBLE = rf"[{_FORMATTING}]|[\u200c\u200d](?<=(?:^|[{_UNJOINED}])[\p{{M}}\p{{Cf}}]{{1,9}})"
CURLY = rf"[‘’‚‛“”„‟](?<!{UNSPACED}[\p{{P}} ]{{1,4}})(?![\p{{P}} ]{{0,3}}{UNSPACED})"
LIGATURE = r"[\u0132\u0133\ufb00-\ufb06]"
HYPHEN = r"[\u2010\u2011]"
# A modifier letter apostrophe or an acute accent between Latin letters.
APOSTROPHE = r"[\xb4\u02bc](?<=\p{Script=Latin}\p{M}{0,4}.)(?=\p{Script=Latin})"

_ligature, _hyphen, _apostrophe = map(regex.compile, (LIGATURE, HYPHEN, APOSTROPHE))
_unspaced = regex.compile(UNSPACED)
_invisible = regex.compile(INVISIBLE)
_COMBINING = r"[\p{M}\p{NFC_QC=M}]"
_cluster = regex.compile(rf"(?s).?{_COMBINING}+|\p{{NFC_QC=N}}{_COMBINING}*")
_irregular_whitespace = regex.compile(rf"^[{SPACE}]+|[{SPACE}]+\Z|[{SPACE}]{{2,}}|(?! )[{SPACE}]")
_curly = regex.compile(CURLY)
_opening = regex.compile(r"""(?:[\p{Ps}\p{Pi}¿¡]|(?<!\S)["']|\w-)\Z""", regex.REVERSE)
_closing = regex.compile(r"[\p{Pe},.;:!?…]")


class NormalisedText:
    """The normalised form of `text`, with an offset mapping to and from the original.

    The attribute `text` is in NFC, with single spaces, no invisible formatting, no Latin ligatures,
    ASCII hyphens, and straight quotation marks and apostrophes outside unspaced scripts.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        # One array per step, of shape (edit_count, 4): old start, old end, new start, new end.
        self._edits: list[np.ndarray] = []
        is_ascii = text.isascii()
        if not is_ascii:
            self._rewrite(_invisible, lambda _: "")
            self._rewrite(_ligature, lambda m: unicodedata.normalize("NFKC", m[0]))
            if not unicodedata.is_normalized("NFC", self.text):
                self._rewrite(_cluster, lambda m: unicodedata.normalize("NFC", m[0]))
        if self.text != " ".join(self.text.split()):
            self._rewrite(_irregular_whitespace, partial(_collapse_whitespace, len(self.text)))
        if not is_ascii:
            self.text = _apostrophe.sub("'", _hyphen.sub("-", self.text))
            self.text = _curly.sub(lambda m: "'" if m[0] in "‘’‚‛" else '"', self.text)

    def _rewrite(self, pattern: regex.Pattern, replace: Callable[[Any], str]) -> None:
        edits, shift = [(0, 0, 0, 0)], 0

        def replace_and_record(match: Any) -> str:
            nonlocal shift
            (start, end), replacement = match.span(), replace(match)
            if len(replacement) != end - start:
                edits.append((start, end, start + shift, start + shift + len(replacement)))
                shift += len(replacement) - (end - start)
            return replacement

        self.text = pattern.sub(replace_and_record, self.text)
        if len(edits) > 1:
            self._edits.append(np.array(edits))

    def to_normalised_offsets(self, spans: np.ndarray) -> np.ndarray:
        """Map `spans`, of shape (span_count, 2), from the original text to the normalised one."""
        for edits in self._edits:
            spans = _map_offsets(spans, edits)
        return spans

    def to_original_offsets(self, spans: np.ndarray) -> np.ndarray:
        """Map `spans`, of shape (span_count, 2), from the normalised text to the original."""
        for edits in reversed(self._edits):
            spans = _map_offsets(spans, edits[:, [2, 3, 0, 1]])
        return spans


def _collapse_whitespace(length: int, match: Any) -> str:
    return "" if match.start() == 0 or match.end() == length else " "


def _map_offsets(spans: np.ndarray, edits: np.ndarray) -> np.ndarray:
    """An offset inside an edit moves outwards, so that its span covers the whole replacement."""
    old_start, old_end, new_start, new_end = edits.T
    starts, ends = spans.T
    index = np.searchsorted(old_start, starts, side="right") - 1
    starts = np.where(
        starts < old_end[index], new_start[index], starts - old_end[index] + new_end[index]
    )
    index = np.maximum(np.searchsorted(old_start, ends) - 1, 0)
    return np.column_stack([starts, np.maximum(ends - old_end[index], 0) + new_end[index]])


def normalise_text(text: str) -> str:
    """Return the normalised form of `text`."""
    return NormalisedText(text).text


def is_blank(text: str) -> bool:
    """Return whether `text` holds nothing but whitespace and invisible formatting."""
    return not (text if text.isascii() else _invisible.sub("", text)).strip()


def trim_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Return `start` and `end` without the leading and trailing whitespace of `text[start:end]`."""
    span = text[start:end]
    return end - len(span.lstrip()), start + len(span.rstrip())


def is_mostly_unspaced(text: str) -> bool:
    """Return whether over half of the characters of `text` are in unspaced scripts."""
    return not text.isascii() and 2 * len(_unspaced.findall(text)) > len("".join(text.split()))


def get_separator(before: str, after: str) -> str:
    """Return the separator, " " or "", that belongs between the texts `before` and `after`."""
    before, after = before.rstrip(), after.lstrip()
    if not before or not after or _opening.match(before[-2:]) or _closing.match(after):
        return ""
    return "" if _unspaced.match(before[-1]) and _unspaced.match(after) else " "
