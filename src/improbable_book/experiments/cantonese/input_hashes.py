"""Request entries for the tables that a notebook passes to a stored computation.

An unmodified table adds no entry, so the request matches the stored run. A modified table adds its
hash, so the result is computed from it.
"""

from collections.abc import Sequence
from functools import cache

import pandas as pd

from helpers.cache import hash_json
from improbable_book.datasets.mcfix import load_cantonese_reading
from improbable_book.run_config import RunConfig

_load_original_tables = cache(load_cantonese_reading)


def hash_if_modified(name: str, table: pd.DataFrame, original: pd.DataFrame) -> dict[str, str]:
    """Return `{NAME_hash: hash of table}`, or an empty dict if `table` equals `original`."""
    return {} if table.equals(original) else {f"{name}_hash": hash_json(table.to_csv())}


def hash_modified_words(
    config: RunConfig, words: pd.DataFrame, columns: Sequence[str] = ("context", "target", "pos")
) -> dict[str, str]:
    """Return a request entry if `words` differs from MCFIX's words in any of `columns`."""
    original = _load_original_tables(config.sample)[0]
    return hash_if_modified("words", words.filter(columns), original.filter(columns))


def hash_modified_observations(
    config: RunConfig, rows: pd.DataFrame, baseline: pd.DataFrame
) -> dict[str, str]:
    """Return a request entry for each of `rows` and `baseline` that differs from MCFIX's."""
    _, original_rows, original_baseline = _load_original_tables(config.sample)
    rows_entry = hash_if_modified("rows", rows.filter(original_rows.columns), original_rows)
    return rows_entry | hash_if_modified("baseline", baseline, original_baseline)
