"""Cumulative counts of token sequences in Pythia's training stream."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from helpers.cache import Cache
from improbable_book.datasets.pythia import get_stream_cache_key, stream_pythia_tokens
from improbable_book.stats.sequence_counter import SequenceCounter

COUNT_CACHE = Cache("counts", __name__)


def count_in_pythia_stream(
    sequences: list[np.ndarray], stops: set[int], shard_directory: str | None, cache: bool = True
) -> dict[int, Any]:
    """Count `sequences` in prefixes of the stream. Each range between two stops is cached.

    Args:
        sequences: Arrays of token ids.
        stops: The lengths of the prefixes, in tokens.
        shard_directory: As in `stream_pythia_tokens`.
        cache: Whether to read and write the disk cache.

    Returns:
        For each stop, the counts, of shape (len(sequences),). For the stop 0, the scalar 0.
    """
    counter = SequenceCounter(sequences)

    def count_range(start: int, stop: int) -> pd.DataFrame:
        # A match that ends in this range may begin before `start`.
        overlap = min(start, counter.max_sequence_length - 1)
        blocks = stream_pythia_tokens(start - overlap, stop, shard_directory)
        start_counts, stop_counts = counter.count(blocks, [overlap, overlap + stop - start])
        return pd.DataFrame({"count": stop_counts - start_counts})

    totals: dict[int, Any] = {0: 0}
    for start, stop in pairwise(sorted({0, *stops})):
        key = [get_stream_cache_key(shard_directory), sequences, (start, stop)]
        range_counts, _ = COUNT_CACHE.get_or_compute(key, partial(count_range, start, stop), cache)
        totals[stop] = totals[start] + range_counts["count"]
    return totals
