"""N-gram models of the Pile sample, applied to the rated metaphors."""

import numpy as np
import pandas as pd

from helpers.lm.model import LanguageModel
from helpers.lm.scoring.score import get_span_token_ids
from improbable_book.datasets.training_text import load_pile_documents
from improbable_book.datasets.vuamc import hash_spans
from improbable_book.experiments.training.small_models import tokenize_texts
from improbable_book.run_config import RunConfig
from improbable_book.stats.ngrams import (
    DISCOUNT,
    compute_kneser_ney_probabilities,
    sum_suffix_surprisal,
)
from improbable_book.stored_runs import load_or_compute_run


def score_with_pile_ngrams(
    config: RunConfig, words: pd.DataFrame, pythia: LanguageModel
) -> pd.DataFrame:
    """Score `words` with Kneser-Ney models of the miniatures' training text.

    Args:
        config: The chapter's settings.
        words: Has the columns text, start and end.
        pythia: Supplies the tokenizer.

    Returns:
        Surprisal in bits, with a row for each word and the columns 1-gram, 2-gram and 3-gram.
    """

    def compute_scores() -> pd.DataFrame:
        training_ids = tokenize_texts(pythia.tokenizer, load_pile_documents(config.sample))
        spans = zip(words["text"], words["start"], strict=True)
        contexts = [text[:start].rstrip() for text, start in spans]
        context_ids = tokenize_texts(pythia.tokenizer, contexts)
        word_ids = get_span_token_ids(pythia, words)
        sequences = [np.concatenate(pair) for pair in zip(context_ids, word_ids, strict=True)]
        word_lengths, scores = list(map(len, word_ids)), {}
        for order in (1, 2, 3):
            probabilities = compute_kneser_ney_probabilities(training_ids, sequences, order)
            scores[f"{order}-gram"] = sum_suffix_surprisal(probabilities, sequences, word_lengths)
        return pd.DataFrame(scores).round(2).astype("float32")

    request = {"spans": hash_spans(words), "text": "pile_sample", "discount": DISCOUNT}
    return load_or_compute_run(
        config, "training_dynamics", "n-gram models", request, compute_scores
    )
