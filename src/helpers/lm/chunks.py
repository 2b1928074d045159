"""Run a model over chunks that are cached as they finish, and retry after running out of memory."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import torch

from helpers.cache import Cache
from helpers.errors import UserError
from helpers.lm.model import LanguageModel
from helpers.progress import ProgressCallback, open_progress_bar

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChunkedTask:
    """A kind of chunked computation."""

    cache: Cache
    progress_label: str
    description: str  # precedes the model's name in the log record


def map_cached_chunks(
    lm: LanguageModel,
    task: ChunkedTask,
    compute: Callable[[Any, ProgressCallback], pd.DataFrame],
    chunks: Sequence[Any],
    settings: object,
    cache: bool,
    size: Callable[[Any], int] = len,
) -> list[pd.DataFrame]:
    """Compute a table for each chunk that is not cached, so that an interrupted run resumes.

    Args:
        lm: The model, whose fingerprint is part of each cache key.
        task: The cache and the labels.
        compute: Maps a chunk and a progress callback to a table.
        chunks: JSON-serialisable inputs.
        settings: Everything that determines a result besides the model, the code and the chunk.
        cache: Whether to read and write the cache.
        size: Maps a chunk to its share of the progress bar.

    Returns:
        One table per chunk.
    """
    cache = cache and not lm.has_user_hooks  # a cache key cannot describe a user's hook
    fingerprint, tables, any_cached = lm.compute_fingerprint() if cache else None, [], False
    with open_progress_bar(task.progress_label, sum(map(size, chunks))) as bar:

        def update_progress(total: int, fraction: float) -> None:
            bar.update(total * fraction)

        for chunk in chunks:
            run = partial(compute, chunk, partial(update_progress, size(chunk)))
            table, is_cached = task.cache.get_or_compute([fingerprint, settings, chunk], run, cache)
            tables.append(table)
            if is_cached:
                update_progress(size(chunk), 1)
                any_cached = True
    fields = {"task": task.description, "name": lm.name, "model": lm.description}
    _logger.info(
        "%(task)s %(model)s on %(device)s (cached: %(is_cached)s)",
        fields | {"device": lm.device.type, "is_cached": any_cached},
    )
    return tables


def split_into_chunks[T](items: list[T], size: int) -> list[list[T]]:
    """Return consecutive sublists of `items`, each of at most `size` elements."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def retry_on_out_of_memory[T](run: Callable[[], T], shrink: Callable[[], bool], advice: str) -> T:
    """Return `run()`. After an out-of-memory error, call `shrink()` and retry.

    Raises:
        UserError: Ending in `advice`, if `shrink()` returns False.
    """
    while True:
        try:
            return run()
        except (RuntimeError, MemoryError) as error:
            if not _is_out_of_memory(error):
                raise
        # Outside the except block, the traceback no longer references the failed call's tensors.
        if not shrink():
            raise UserError("Out of memory ", advice)


def _is_out_of_memory(error: Exception) -> bool:
    # Only CUDA has an exception class for it.
    phrases = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        phrase in str(error) for phrase in phrases
    )
