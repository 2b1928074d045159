"""The cache directory, atomic file replacement, and streaming text input."""

import codecs
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import platformdirs
import webencodings

from helpers.errors import Parameter, UserError

READ_BLOCK_SIZE = 2**20  # bytes


def get_cache_directory() -> Path:
    """Return the directory in `IMPROBABLE_CACHE`, or else the platform's cache directory."""
    if override := os.environ.get("IMPROBABLE_CACHE"):
        return Path(override).expanduser()
    return platformdirs.user_cache_path("improbable-words")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block exits without an exception.

    A symlink at `path` is kept, and its target is replaced. An existing file keeps its mode and
    group, and only its owner can read the temporary file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path.resolve()
    previous = target.stat() if target.exists() else None
    if previous and not stat.S_ISREG(previous.st_mode):
        raise UserError(f"{path} is not a regular file, so it cannot be replaced.")
    # A private directory also covers writers that recreate the file with their own mode.
    temporary_directory = target.with_name(f".{uuid.uuid4().hex}")
    temporary_directory.mkdir(0o700 if previous else 0o777)
    temporary_path = temporary_directory / f".partial{path.suffix}"
    try:
        if previous:
            temporary_path.touch(0o600)
        yield temporary_path
        if previous:
            _copy_permissions(previous, temporary_path)
        temporary_path.replace(target)
    finally:
        shutil.rmtree(temporary_directory)


def _copy_permissions(source: os.stat_result, path: Path) -> None:
    mode = stat.S_IMODE(source.st_mode)
    if path.stat().st_gid != source.st_gid:
        try:
            os.chown(path, -1, source.st_gid)
        except OSError:  # the user is not in that group, and another must not gain its access
            mode &= ~stat.S_IRWXG
    path.chmod(mode)


@contextmanager
def replace_files(sources: Mapping[Path, Path]) -> Iterator[None]:
    """Replace each key of `sources` with a copy of its value, as the block exits.

    Every copy is complete before the block starts, so an error up to its end replaces nothing.
    """
    with ExitStack() as stack:
        for destination, source in sources.items():
            shutil.copyfile(source, stack.enter_context(write_atomically(destination)))
        yield


def is_writable_directory(directory: Path) -> bool:
    """Return whether `directory` is writable, or can be created in a writable ancestor."""
    directory = directory.expanduser().absolute()
    ancestor = next(path for path in (directory, *directory.parents) if path.exists())
    return ancestor.is_dir() and os.access(ancestor, os.W_OK)


def remove_files(directory: Path, names: Iterable[str]) -> None:
    """Delete each of `names`, relative to `directory`. Paths outside it are ignored."""
    for path in (directory / name for name in names):
        if path.is_file() and path.parent.resolve().is_relative_to(directory.resolve()):
            path.unlink()


def read_text(path: Path, encoding: str) -> Iterator[str]:
    """Yield the text of `path` in chunks. A byte-order mark overrides `encoding`."""
    decoding_error = UserError(
        f"{path} is binary, or not {encoding} text. Save it as plain text in UTF-8, or set ",
        Parameter("encoding"),
        " to its own, such as cp1252.",
    )
    try:
        fallback_encoding = webencodings.Encoding(encoding, codecs.lookup(encoding))
        with path.open("rb") as file:
            blocks = iter(partial(file.read, READ_BLOCK_SIZE), b"")
            for chunk in webencodings.iter_decode(blocks, fallback_encoding, errors="strict")[0]:
                if "\0" in chunk:
                    raise decoding_error
                yield chunk
    except UnicodeError as error:
        raise decoding_error from error
    except (OSError, LookupError) as error:
        raise UserError(f"{path} could not be read: {error}") from error
