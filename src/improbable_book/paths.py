"""The location of the book's sources and data, in a checkout or inside the installed package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
IN_CHECKOUT = not (_PACKAGE / "_book").is_dir()
ROOT = _PACKAGE.parents[1] if IN_CHECKOUT else _PACKAGE / "_book"
DATA_DIRECTORY = ROOT / "data"
