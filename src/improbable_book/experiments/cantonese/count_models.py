"""Character n-gram models of Standard Chinese, interpolated with growing doses of Cantonese."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from improbable_book.datasets.training_text import (
    load_chinese_sentences,
    load_colloquial_sentences,
    load_parallel_sentences,
)
from improbable_book.experiments.cantonese.input_hashes import hash_modified_words
from improbable_book.experiments.training.small_models import BASE_RECIPE
from improbable_book.run_config import RunConfig
from improbable_book.stats.ngrams import (
    DISCOUNT,
    compute_kneser_ney_probabilities,
    encode_characters,
    sum_suffix_surprisal,
)
from improbable_book.stored_runs import load_or_compute_run

ORDER = 4
MIXTURE_WEIGHTS = np.linspace(0.05, 0.95, 19)  # candidate weights of the dose's model


def score_with_count_models(
    config: RunConfig, words: pd.DataFrame, doses: Sequence[int]
) -> pd.Series:
    """Compute each word's surprisal under character 4-gram models.

    Each dose's model is interpolated with the base model, with the weight that maximises the
    likelihood of the held-out Cantonese sentences. The arms "cantonese alone" and "colloquial
    alone" are trained on the whole corpus, and are not interpolated.

    Args:
        config: The chapter's run settings.
        words: The columns `context` and `target`.
        doses: Amounts of training text, in steps of `BASE_RECIPE.tokens_per_step` characters.

    Returns:
        Bits, indexed by arm, dose and row.
    """
    request = {
        "doses": list(doses),
        "step": BASE_RECIPE.tokens_per_step,
        "order": ORDER,
        "discount": DISCOUNT,
        "alone": ["cantonese", "colloquial"],
        **hash_modified_words(config, words),
    }

    def compute() -> pd.DataFrame:
        return _train_and_score(words, doses, config.sample)

    table = load_or_compute_run(config, "adaptation_depth", "count models", request, compute)
    return table["surprisal"]


def _train_and_score(words: pd.DataFrame, doses: Sequence[int], sample: bool) -> pd.DataFrame:
    corpora = load_chinese_sentences(sample) | {"colloquial": load_colloquial_sentences(sample)}
    test_texts = list(map(encode_characters, words["context"] + words["target"]))
    target_lengths = [len(encode_characters(target)) for target in words["target"]]
    validation_texts = list(map(encode_characters, load_parallel_sentences(sample)["cantonese"]))
    validation_start = sum(map(len, test_texts))

    def compute_probabilities(train_sentences: Iterable[str]) -> np.ndarray:
        train_texts = list(map(encode_characters, train_sentences))
        return compute_kneser_ney_probabilities(train_texts, test_texts + validation_texts, ORDER)

    def sum_surprisal(probabilities: np.ndarray) -> pd.Series:
        test_probabilities = probabilities[:validation_start]
        return pd.Series(sum_suffix_surprisal(test_probabilities, test_texts, target_lengths))

    base_probabilities = compute_probabilities(corpora.pop("base"))
    surprisals = {("base", 0): sum_surprisal(base_probabilities)}
    for arm, corpus in corpora.items():
        sentences = np.random.default_rng(0).permutation(np.array(corpus, dtype=object))
        cumulative_lengths = np.cumsum(list(map(len, sentences)))
        for dose in doses:
            last_index = np.searchsorted(cumulative_lengths, dose * BASE_RECIPE.tokens_per_step)
            dose_probabilities = compute_probabilities(sentences[: last_index + 1])
            mixtures = (
                weight * dose_probabilities + (1 - weight) * base_probabilities
                for weight in MIXTURE_WEIGHTS
            )
            best_mixture = max(mixtures, key=lambda p: np.log(p[validation_start:]).sum())
            surprisals[arm, dose] = sum_surprisal(best_mixture)
        if arm != "control":
            full_dose = round(cumulative_lengths[-1] / BASE_RECIPE.tokens_per_step)
            surprisals[f"{arm} alone", full_dose] = sum_surprisal(compute_probabilities(corpus))
    bits = pd.concat(surprisals, names=["arm", "dose", "row"])
    table = bits.round(2).astype("float32").to_frame("surprisal")
    table.attrs = {"characters": {arm: sum(map(len, corpus)) for arm, corpus in corpora.items()}}
    return table
