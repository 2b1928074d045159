"""Surprisal of the rated metaphors under fully trained models."""

import pandas as pd

from helpers.lm.load import load_model
from helpers.lm.scoring.score import PUBLISHED_OPTIONS, score_spans
from improbable_book.datasets.vuamc import SPAN_COLUMNS, hash_spans
from improbable_book.run_config import RunConfig
from improbable_book.stored_runs import load_or_compute_run


def score_rated_metaphors(
    config: RunConfig,
    model: str,
    words: pd.DataFrame,
    revision: str | None,
    device: str,
    dtype: str,
) -> tuple[pd.Series, int]:
    """Score `words` by the published method. Any model but Pythia-70M may have a stored run.

    Args:
        config: The chapter's settings.
        model: A hub id or a directory.
        words: Has the columns text, start and end.
        revision: As in `load_model`.
        device: As in `load_model`.
        dtype: As in `load_model`.

    Returns:
        The surprisal in nats of each row of `words`, and the model's parameter count.
    """

    def compute_scores() -> pd.DataFrame:
        lm, spans = load_model(model, revision, device, dtype), words[SPAN_COLUMNS]
        scores = score_spans(lm, spans, unit="nats", cache=config.cache, **PUBLISHED_OPTIONS)
        scores.attrs = {"parameters": lm.model.num_parameters(), "commit": lm.revision}
        return scores[["surprisal"]].astype("float32")

    if model == "EleutherAI/pythia-70m":
        scores = compute_scores()
    else:
        request = {"spans": hash_spans(words), "revision": revision, "dtype": dtype}
        scores = load_or_compute_run(
            config,
            "metaphor_novelty",
            model,
            request | {"unit": "nats", "correction": True},
            compute_scores,
            models=[model],
        )
    return scores["surprisal"], scores.attrs["parameters"]
