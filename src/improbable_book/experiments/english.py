"""Scores of the longer English corpora, and the confound check on Natural Stories."""

import pandas as pd

from helpers.analysis.check import confound_check
from helpers.cache import hash_json
from helpers.lm.load import load_model
from helpers.lm.model import LanguageModel
from helpers.tables.schema import select_scores
from helpers.tables.score_table import score_table
from improbable_book.datasets.english import load_natural_stories
from improbable_book.run_config import RunConfig
from improbable_book.stored_runs import load_or_compute_run

STORIES_MODEL = "openai-community/gpt2"
# The hash of `load_natural_stories()`, pinned so that reading the stored run needs no download.
STORIES_HASH = "4556309783d9da22758c8e3d45658d02663c490f23d7cfaea820e95b0d7328e2"


def check_natural_stories(config: RunConfig, device: str) -> pd.DataFrame:
    """Return `confound_check`'s table for GPT-2's surprisal of Natural Stories.

    Args:
        config: Determines whether the stored run and the cache are read.
        device: The device that scores the stories, if the table is computed.
    """

    def compute_check_table() -> pd.DataFrame:
        words, lm = load_natural_stories(), load_model(STORIES_MODEL, device=device)
        return confound_check(score_table(lm, words, cache=config.cache), "rt").table

    request = {
        "model": STORIES_MODEL,
        "rows": STORIES_HASH,
        "check": "splines, position, repetition and word means, slopes by lag, two-way jackknife",
    }
    return load_or_compute_run(
        config, "your_own_data", "GPT-2 on Natural Stories", request, compute_check_table
    )


def score_corpus(
    config: RunConfig, lm: LanguageModel, name: str, table: pd.DataFrame
) -> pd.DataFrame:
    """Score a corpus with `score_table`, or load the stored scores.

    Args:
        config: Determines whether the stored run and the cache are read.
        lm: The result of `load_model`.
        name: The corpus's name, which is part of the stored run's name.
        table: The corpus, with the columns item and word, or text, start and end.

    Returns:
        `table` with the numeric scores except entropy and token counts, rounded to three decimals.
    """

    def compute_scores() -> pd.DataFrame:
        scores = select_scores(score_table(lm, table, cache=config.cache), table.columns)
        scores = scores.select_dtypes("number").filter(regex="^(?!.*entropy|n_tokens)")
        return scores.round(3).astype("float32")

    input_columns = table.filter(["text", "start", "end", "item", "word"]).to_dict("list")
    request = {
        "model": lm.name,
        "commit": lm.revision,
        "dtype": str(lm.dtype),
        "rows": hash_json(input_columns),
    }
    run_name = f"{name} under {lm.name}"
    scores = load_or_compute_run(
        config, "reading_times", run_name, request, compute_scores, models=[lm.name]
    )
    return table.join(scores)
