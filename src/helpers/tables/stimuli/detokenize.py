"""Detokenise a text's rows: `did n't` becomes `didn't`, and `loaf ,` becomes `loaf,`."""

from functools import lru_cache

import regex

_CLOSING = regex.compile(r"""[\p{Pe},.;:!?…%،؟。，、][\p{P}]*|''|[”’]\p{P}*|["'][,.;:!?)]+""")
_FRENCH_SPACED = regex.compile(r"[;:!?%«»]+")
_OPENING = regex.compile(r"[\p{Ps}¿¡$£‘]+|``?")
_CLITIC = regex.compile(r"(?i)(?:n['’]t|['’](?:s|re|ve|ll|d|m))\p{P}*")
_ELIDED = regex.compile(r"(?i)\p{P}*(?:[cdjlmnst]|\w*qu|(?:da|de|ne|su|que)ll|un)['’]")
_TRAILING_HYPHEN = regex.compile(r".*\w-")
# A trailing hyphen keeps its space before these: "pre- and post-test".
_CONJUNCTIONS = {"and", "or", "to", "en", "of", "und", "oder", "bzw.", "och", "og", "eller", "ja"}
_DOUBLE_QUOTES = '"“”„«»'


@lru_cache(maxsize=2**16)
def _get_attachment(word: str, language: str) -> tuple[bool, bool]:
    """Return whether `word` attaches to the previous word, and whether to the next."""
    if language == "fr" and _FRENCH_SPACED.fullmatch(word):
        return False, False
    first, last = word.split()[0], word.split()[-1]
    # In Dutch and Afrikaans, 's and 'm are words.
    is_clitic = language not in ("nl", "af") and _CLITIC.fullmatch(first)
    left = is_clitic or _CLOSING.fullmatch(first)
    right = _OPENING.fullmatch(last) or _ELIDED.fullmatch(last) or _TRAILING_HYPHEN.fullmatch(last)
    return bool(left), bool(right)


def get_separators(words: list[str], language: str) -> list[str]:
    """Return the separator, " " or "", that precedes each of `words` in `language`."""
    separators, previous_attaches = [], True
    in_double_quotes = in_single_quotes = False
    last_single_quote = max((index for index, word in enumerate(words) if word == "'"), default=-1)
    for index, word in enumerate(words):
        attaches_left, attaches_right = _get_attachment(word, language)
        if word in ('"', "“") or (word in ("«", "»") and language != "fr"):
            attaches_left = in_double_quotes or 0 < index == len(words) - 1
            attaches_right = not attaches_left
        elif word == "'":  # an unpaired one ends a possessive
            attaches_left = in_single_quotes or 0 < index == last_single_quote
            attaches_right = in_single_quotes = not attaches_left
        if not word.isalpha() and sum(map(word.count, _DOUBLE_QUOTES)) % 2:
            in_double_quotes = not in_double_quotes and word != "”"
        if word in _CONJUNCTIONS and index and words[index - 1].endswith("-"):
            previous_attaches = False
        separators.append("" if previous_attaches or attaches_left else " ")
        previous_attaches = attaches_right
    return separators
