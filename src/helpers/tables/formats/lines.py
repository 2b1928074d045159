"""Split text into lines. Unlike `str.splitlines`, only CR and LF end a line."""

import re

_LINE_END = re.compile(r"\r\n?|\n")
_SAMPLE_LENGTH = 100_000  # characters


def split_lines(text: str) -> list[str]:
    """Return the lines of `text`, without their terminators."""
    return _LINE_END.split(text)


def sample_lines(text: str, line_count: int) -> list[str]:
    """Return up to `line_count` lines from the start of `text`, skipping leading empty lines."""
    lines = split_lines(text[:_SAMPLE_LENGTH].lstrip("\r\n"))
    is_truncated = len(text) > _SAMPLE_LENGTH and len(lines) > 2
    return (lines[:-1] if is_truncated else lines)[:line_count]
