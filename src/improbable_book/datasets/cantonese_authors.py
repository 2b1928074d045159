"""The measures that Zhang, Chersoni and Momenian (2026) released for their four models."""

from pathlib import Path

import pandas as pd

from helpers.errors import UserError
from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.datasets.mcfix import MEASURES, normalise_labels

# Each model's column prefix, in the order of the pinned files.
COLUMN_PREFIXES = {
    "CKIP": "ckip_gpt2_tiny",
    "JED351": "jed351",
    "Qwen2.5-7B": "qwen25_7b",
    "CantoneseLLM-7B": "cantonese7b",
}


def load_authors_measures(words: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return each model's measures in bits, indexed by the `nr_row` of `words`."""
    files = zip(COLUMN_PREFIXES.items(), fetch_dataset("cantonese_authors"), strict=True)
    return {name: _read_measures(path, prefix, words) for (name, prefix), path in files}


def _read_measures(path: Path, prefix: str, words: pd.DataFrame) -> pd.DataFrame:
    table = pd.read_csv(path, dtype={"IA_LABEL": str}, low_memory=False)
    measure_columns = {f"{prefix}_{name}": name for name in MEASURES}
    for column in ["canonical_row_id", "TASK", "IA_LABEL", *measure_columns]:
        if column not in table:
            raise UserError(f"{path} has no column {column}.")
    # The TSR rows duplicate the measures of the NR rows.
    table = table[table["TASK"] == "NR"].set_index("canonical_row_id").rename_axis("nr_row")
    is_mismatch = normalise_labels(table["IA_LABEL"]) != words["label"].reindex(table.index)
    if is_mismatch.any() or table.index.has_duplicates:
        raise UserError(
            f"{path} is not aligned with MCFIX. Of its NR rows, {table.index.duplicated().sum():,} "
            f"repeat a canonical_row_id, and {is_mismatch.sum():,} have another word's IA_LABEL."
        )
    return table[list(measure_columns)].rename(columns=measure_columns).sort_index()
