"""A disk cache of tables, keyed by a hash of everything that determines them."""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from helpers.files import get_cache_directory, write_atomically
from helpers.source_hash import hash_source


def hash_json(value: object) -> str:
    """Return the SHA-256 of `value`, which may hold JSON types and arrays."""
    text = json.dumps(value, sort_keys=True, default=lambda array: array.tolist())
    return hashlib.sha256(text.encode()).hexdigest()


def hash_bytes(buffers: Iterable[Any]) -> str:
    """Return the XXH3 hash of `buffers`, which are bytes or contiguous arrays."""
    hasher = xxhash.xxh3_128()
    for buffer in buffers:
        hasher.update(buffer)
    return hasher.hexdigest()


def hash_directory(directory: Path, ignore: Iterable[str] = ()) -> str:
    """Return a hash of the files directly in `directory`, except those named in `ignore`."""

    def read_blocks() -> Iterator[bytes]:
        for path in sorted(directory.iterdir()):
            if path.is_file() and path.name not in ignore:
                with path.open("rb") as file:
                    yield from iter(partial(file.read, 2**22), b"")

    return hash_bytes(read_blocks())


def _compute_checksum(table: pd.DataFrame) -> str:
    # Parquet's own checksums leave out the footer, where the names and types are.
    return hash_json(table.to_json(orient="split", index=False, double_precision=15))


class Cache:
    """The tables that `module` computes, in the cache's subdirectory `kind`.

    Every key includes a hash of that module's source. Create the Cache when the module is imported,
    so that the hashed source is the source that runs.
    """

    def __init__(self, kind: str, module: str) -> None:
        self.kind, self.module, self.source_hash = kind, module, hash_source(module)

    def get_path(self, key: object) -> Path:
        """Return the path, without a suffix, of the entry for the JSON-serialisable `key`."""
        return get_cache_directory() / self.kind / hash_json([self.source_hash, key])[:32]

    def load(self, key: object) -> pd.DataFrame | None:
        """Return the table for `key`, or None if it is missing or corrupt."""
        try:
            file = self.get_path(key).with_suffix(".parquet")
            entry = pq.read_table(file, page_checksum_verification=True)
            table = entry.to_pandas()
            is_intact = entry.schema.metadata[b"checksum"].decode() == _compute_checksum(table)
        except (OSError, pa.ArrowException, ValueError, KeyError, TypeError):
            return None
        return table if is_intact else None

    def save(self, key: object, table: pd.DataFrame) -> None:
        """Store `table` under `key`. A failed write gives a warning."""
        entry = pa.Table.from_pandas(table, preserve_index=False)
        entry = entry.replace_schema_metadata({"checksum": _compute_checksum(table)})
        try:
            with write_atomically(self.get_path(key).with_suffix(".parquet")) as temporary_path:
                pq.write_table(entry, temporary_path, write_page_checksum=True)
        except OSError as error:  # a full or read-only disk must not lose the result
            warnings.warn(f"The result was not cached: {error}", stacklevel=2)

    def get_or_compute(
        self, key: object, compute: Callable[[], pd.DataFrame], enabled: bool = True
    ) -> tuple[pd.DataFrame, bool]:
        """Return the cached table for `key`, or else `compute()`, and whether it was cached.

        With `enabled` False, the cache is neither read nor written.
        """
        if not enabled:
            return compute(), False
        if (table := self.load(key)) is not None:
            return table, True
        table = compute()
        self.save(key, table)
        return table, False
