"""Read plain text as one text per line, and reject structured text in unsupported formats."""

import re
from pathlib import Path

import pandas as pd

from helpers.errors import UserError
from helpers.tables.formats.lines import sample_lines, split_lines

_SAMPLE_LINE_COUNT = 500
_MAX_STRUCTURED_SHARE = 1 / 3  # of lines; numbered couplets reach this
# Operators and brackets, a JSON key, an unspaced separator, or a part-of-speech label.
_SYNTAX = re.compile(
    r'[=<>{}|\\]|":|[A-Za-z][,;]\w|\d[,;][A-Za-z]|\w[/_][A-Z]{2,5}\b|^\([A-Z]{1,5}$'
)
# A comment, a JSON object or key, a tag, an assignment, or three fields and the start of a fourth.
_SYNTAX_AT_START = re.compile(
    r'\s*(?:#(?: |$)|\[?\{\s*"|"\w+":|<[?!/\w]|[\w.]+ ?= ?\S'
    r"|(?![\d,]+(?:\s|$))(?:[A-Za-z0-9_.-]+[,;|]){3}\S)"
)
_NUMBER = re.compile(r"[-+]?\d+(?:[.,:;]\d+)*")
# These only name the format in the error message. The first that matches is used.
_FORMAT_SIGNATURES = {
    "CoNLL-U": r"^\d+(?:\t[^\t\n]+){9}$",
    "Ibex results without their comments": r"^\d+,\w+,(?:DashedSentence|PennController),",
    "a Praat TextGrid": r"ooTextFile",
    "subtitles": r"\d --> \d",
    "XML or HTML": r"^\s*<[?!\w]",
    "JSON": r'"\s*:\s*[\[{"\d]',
    "LaTeX or BibTeX": r"^\s*(?:\\[a-z]+|@\w+\{)",
    "bracketed parse trees": r"\([A-Z]+ \(",
    "part-of-speech-tagged text": r"\w[/_][A-Z]{2,5} ",
    "source code or a configuration file": r"\w ?= ?\S",
    "a table without a recognised header": r"\S[\t,;|]\S| \| |\d \d|\w \d+$",
}


def _is_structured(line: str) -> bool:
    """Return whether `line` consists of fields, syntax or numbers rather than of language."""
    tokens = line.split()
    if "\t" in line.strip() or _SYNTAX_AT_START.match(line):
        return True
    if 4 * sum(token != "{}" and bool(_SYNTAX.search(token)) for token in tokens) > len(tokens):
        return True
    number_count = sum(bool(_NUMBER.fullmatch(token)) for token in tokens)
    return 2 * number_count >= len(tokens) and tokens[-1][-1] not in ".!?"


def reject_structured_text(path: Path, text: str) -> None:
    """Raise `UserError` if too many lines of `text`, the contents of `path`, are not language."""
    lines = [line for line in sample_lines(text, _SAMPLE_LINE_COUNT) if line.strip()]
    structured_lines = list(filter(_is_structured, lines))
    if len(structured_lines) <= max(_MAX_STRUCTURED_SHARE * len(lines), len(lines) > 1):
        return
    sample = "\n".join(lines)
    format_names = (
        name for name, pattern in _FORMAT_SIGNATURES.items() if re.search(pattern, sample, re.M)
    )
    raise UserError(
        f"{path.name} looks like {next(format_names, 'structured text')}, which is not supported: "
        f"it has lines such as {structured_lines[0][:60]!r}. Save it as CSV with a header row. If "
        "each line is a text to score, add a first line that says: text"
    )


def read_plain_text(text: str) -> pd.DataFrame:
    """Return a `text` row for each non-blank line of `text`."""
    lines = pd.Series(dict(enumerate(split_lines(text), start=1)), name="text")
    return lines[lines.str.strip() != ""].to_frame()
