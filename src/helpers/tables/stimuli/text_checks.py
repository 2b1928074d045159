"""Reject texts that are not natural language as a reader would see it."""

from itertools import islice

import regex

from helpers.errors import Parameter, UserError
from helpers.tables.stimuli.spans import count_unspaced_letters

SAMPLE_TEXT_COUNT, MAX_TEXT_LENGTH = 1000, 2000
# One marked target in each passage of 100 words is above this rate. A novel's italics are below.
MAX_ARTIFACTS_PER_WORD = 0.005
MIN_ALPHABETIC_SHARE = 1 / 3
_ARTIFACTS = {
    "HTML or XML markup": r"</?[a-zA-Z][^<>]{0,200}>|&(?:[a-zA-Z]{2,8}|#\d{1,6});",
    "escape sequences": r"\p{L}%[0-9A-F]{2}|\\\p{L}",
    "the fields of a table or of structured data": (
        r"\S\t+[^\t]{1,200}\t+\S|^\S{0,20}\d\t|"
        r"""^\d+[,;]"?\p{Latin}|[,;](?<!\d,)[^\s,;]{1,40}[,;]\p{Latin}|\{["']|^#+ """
    ),
    "marked targets or blanks": (
        r"(?<!\S)\*+\p{L}\S*|\p{L}\*|[^\s_]{0,40}_\S*|[\[{]\p{L}[^\[\]{}]{0,80}[\]}]"
    ),
    "region delimiters": r"\||(?<=\p{L}\p{P}? ?)(?:\^|/(?= ))|(?<= )/(?=\p{L})",
    "item numbers": r"^\(?\d{1,3}[a-z]?[.)]\s+(?=\P{Ll})",
    "spaces before punctuation": r"(?<=[\p{L}\p{N}]) +(?:[,.](?!\S| \.)|n['’]t\b)",
}
_ARTIFACT_PATTERNS = {name: regex.compile(pattern) for name, pattern in _ARTIFACTS.items()}
_LETTER = regex.compile(r"\p{L}")


def check_natural_language(texts: list[str]) -> None:
    """Raise `UserError` if a sample of `texts` has frequent markup or few alphabetic words."""
    sample = [
        text[:MAX_TEXT_LENGTH].strip() for text in texts[:: 1 + len(texts) // SAMPLE_TEXT_COUNT]
    ]
    tokens = [token for text in sample for token in text.split()]
    word_count = len(tokens) + sum(map(count_unspaced_letters, sample)) / 2
    # A few isolated matches among many texts are not an annotation scheme.
    max_match_count = max(int(MAX_ARTIFACTS_PER_WORD * word_count), min(len(sample) // 10, 3))
    for description, pattern in _ARTIFACT_PATTERNS.items():
        matches = (match for text in sample for match in pattern.finditer(text))
        if match := next(islice(matches, max_match_count, None), None):
            excerpt = match.string[max(match.start() - 40, 0) : match.end() + 40]
            raise UserError(
                f"The texts contain {description}, as in {excerpt!r:.160}, which would be "
                "scored. Give the text that readers saw, or set ",
                Parameter("verbatim", True),
                " to score it as it is typed.",
            )
    words = [token for token in tokens if any(map(str.isalnum, token))]
    if sum(bool(_LETTER.search(word)) for word in words) < MIN_ALPHABETIC_SHARE * len(words):
        raise UserError(
            f"The texts are mostly numbers, as in {max(sample, key=len)!r:.80}. Set ",
            Parameter("text_column"),
            " or ",
            Parameter("word_column"),
            " to the stimuli, or set ",
            Parameter("verbatim", True),
            " to score the numbers.",
        )
