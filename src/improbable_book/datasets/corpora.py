"""Load text corpora: a named corpus, or a user's file or directory."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from helpers.errors import UserError
from helpers.files import read_text
from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.paths import DATA_DIRECTORY

CORPUS_NAMES = ("passage", "hkcancor", "moby_dick", "vietnamese")
# Hidden files, and the metadata and lock files of Windows, macOS and Office.
_HIDDEN_NAME = re.compile(
    r"\.|~\$|(?:(?:eh)?thumbs\.db|desktop\.ini|__MACOSX|Icon\r)\Z", re.IGNORECASE
)


def load_corpus(corpus: str, encoding: str = "utf-8") -> Iterator[str]:
    """Yield the text of a corpus in consecutive chunks.

    Args:
        corpus: One of `CORPUS_NAMES`, or the path of a file or of a directory, read recursively.
        encoding: The encoding of those files.
    """
    if corpus == "passage":
        yield load_sample_text("english")
    elif corpus == "hkcancor":
        yield " ".join(load_cantonese_words())
    elif corpus == "moby_dick":
        yield _load_moby_dick()
    elif corpus == "vietnamese":
        yield " ".join(load_vietnamese_words())
    else:
        for path in _list_corpus_files(corpus):
            yield from read_text(path, encoding)
            yield "\n"


def load_sample_text(language: str) -> str:
    """Return the model-written passage in `language`, such as "english" or "cantonese"."""
    return (DATA_DIRECTORY / "samples" / f"{language}.txt").read_text(encoding="utf-8").strip()


def load_cantonese_words() -> list[Any]:
    """Return the words and punctuation of HKCanCor, which is bundled with PyCantonese."""
    import pycantonese

    return pycantonese.hkcancor().words()


def load_cantonese_recordings() -> list[str]:
    """Return the text of each HKCanCor recording, with spaces between words."""
    import pycantonese

    recordings: Any = pycantonese.hkcancor().words(by_file=True)
    return list(map(" ".join, recordings))


def load_vietnamese_words() -> list[str]:
    """Return the words of the Vietnamese treebank. Spaces separate a word's syllables."""
    lines = (
        line
        for path in fetch_dataset("vietnamese")
        for line in path.read_text(encoding="utf-8").split("\n")
    )
    rows = (line.split("\t") for line in lines)
    return [row[1] for row in rows if row[0].isdigit()]


def _load_moby_dick() -> str:
    """Return Moby-Dick without Project Gutenberg's header and licence."""
    text = fetch_dataset("moby_dick")[0].read_text(encoding="utf-8")
    return text[text.index("\n", text.index("*** START OF")) : text.index("*** END OF")]


def _list_corpus_files(corpus: str) -> list[Path]:
    root = Path(corpus).expanduser()
    if not root.exists():
        raise UserError(
            f"corpus={corpus!r} is not a file, a directory, or one of {', '.join(CORPUS_NAMES)}."
        )
    if not root.is_dir():
        return [root]
    paths = sorted(
        path
        for path in root.rglob("*")
        if path.is_file() and not any(map(_HIDDEN_NAME.match, path.relative_to(root).parts))
    )
    if not paths:
        raise UserError(f"corpus={corpus!r} is a directory that contains no files.")
    return paths
