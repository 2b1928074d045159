"""Other authors' results: values quoted in `data/published`, and released tables."""

import tomllib

import pandas as pd

from improbable_book import provenance
from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.paths import DATA_DIRECTORY


def load_published_table(name: str) -> pd.DataFrame:
    """Return the table `data/published/NAME.tsv`, and record its citation in the provenance."""
    directory = DATA_DIRECTORY / "published"
    citation = tomllib.loads((directory / "citations.toml").read_text(encoding="utf-8"))[name]
    provenance.record_source("quoted", citation["what"], citation["source"])
    return pd.read_csv(directory / f"{name}.tsv", sep="\t")


def load_pythia_ngram_correlations() -> pd.DataFrame:
    """Load the correlations with Pile n-gram models from Michaelov, Levy and Bergen (2025).

    Only Pythia-70M is read, since some checkpoints of the larger sizes have the wrong weights.

    Returns:
        Spearman's correlation of log-probabilities, indexed by seed and step, with the columns
        1-gram, 2-gram and 3-gram. A step that equals the previous one, as step 1 does, is dropped.
    """
    table = pd.read_csv(fetch_dataset("pythia_phases")[0], sep="\t")
    table = table[(table["ModelFamily"] == "pythia") & (table["ModelSize"] == "70m")]
    names = {f"Pile_{order}gram": f"{order}-gram" for order in (1, 2, 3)}
    table = table.pivot(index=["ModelSeed", "ModelStep"], columns="CorrelatingVariable")
    table = table["SpearmanRho"][list(names)].rename(columns=names).astype(float).sort_index()
    table = table.rename_axis(index=["seed", "step"], columns=None)
    provenance.record_source(
        "released", "Pythia-70M's agreement with n-grams", "Michaelov et al. 2025"
    )
    return table[table.groupby("seed").diff().ne(0).any(axis=1)]
