"""Small models of Standard Chinese that are adapted to Cantonese, and their stored evaluations."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from helpers.cache import hash_json
from helpers.lm.load import load_model
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.score import PUBLISHED_OPTIONS, score_spans, score_targets
from improbable_book.datasets.training_text import (
    load_chinese_sentences,
    load_colloquial_sentences,
    load_parallel_sentences,
)
from improbable_book.experiments.cantonese.input_hashes import hash_if_modified, hash_modified_words
from improbable_book.experiments.training.small_models import (
    DEFAULT_ARMS,
    build_adaptation_request,
    train_adaptation_arms,
)
from improbable_book.experiments.training.trainer import read_training_seconds
from improbable_book.run_config import RunConfig
from improbable_book.stored_runs import load_or_compute_run

_load_training_texts = cache(load_chinese_sentences)


class AdaptationRuns:
    """A base model, and the arms that continue its training, for one seed.

    The models are trained only if a result is needed that no stored run holds.

    Args:
        config: The chapter's run settings.
        base_steps: Training steps of the base model.
        doses: The numbers of adaptation steps after which each arm is evaluated, ascending.
        seed: The training seed.
        device: As in `load_model`.

    Attributes:
        request: Identifies these models in a stored run.
    """

    def __init__(
        self, config: RunConfig, base_steps: int, doses: Sequence[int], seed: int, device: str
    ) -> None:
        self._config, self._base_steps, self._device = config, base_steps, device
        self.doses, self.seed = doses, seed
        self.request = build_adaptation_request(base_steps, doses, seed, config.sample)
        self._tables: dict[str, pd.DataFrame] = {}  # memoised results, by name and request

    def load_checkpoint(self, arm: str, dose: int) -> LanguageModel:
        """Return the model of `arm` after `dose` steps. The base model is ("base", 0)."""
        return load_model(self._checkpoint_directories[arm, dose], device=self._device)

    def score_held_out(self, sentences: pd.DataFrame) -> pd.DataFrame:
        """Compute the surprisal of whole sentences under every checkpoint.

        Args:
            sentences: A column of sentences for each language.

        Returns:
            Bits, with the columns of `sentences`, indexed by arm, dose and row. `attrs` has `sizes`
            (the vocabulary size and parameter count of each arm), `training_seconds`, and
            `characters` (the length of each training corpus).
        """

        def score_sentences(lm: LanguageModel) -> pd.DataFrame:
            surprisals = {}
            for language, texts in sentences.items():
                spans = pd.DataFrame({"text": texts, "start": 0, "end": texts.str.len()})
                scores = score_spans(lm, spans, cache=self._config.cache, **PUBLISHED_OPTIONS)
                surprisals[language] = scores["surprisal"]
            return pd.DataFrame(surprisals)

        original = load_parallel_sentences(self._config.sample)
        return self._load_or_compute(
            "held-out surprisal",
            hash_if_modified("sentences", sentences, original),
            lambda: self._evaluate_checkpoints(score_sentences),
        )

    def score_words(self, words: pd.DataFrame) -> pd.DataFrame:
        """Score each `target` of `words` after its `context`, under every checkpoint.

        Returns:
            surprisal, entropy_before and entropy_reduction in bits, indexed by arm, dose and row.
        """

        def compute_measures(lm: LanguageModel) -> pd.DataFrame:
            scores = score_targets(lm, words["context"], words["target"], self._config.cache)
            return scores[["surprisal", "entropy_before", "entropy_reduction"]]

        return self._load_or_compute(
            "reading measures",
            hash_modified_words(self._config, words),
            lambda: self._evaluate_checkpoints(compute_measures),
        )

    def score_colloquial_arm(self, words: pd.DataFrame) -> pd.Series:
        """Return the bits of `words`, by dose and row, under an arm trained on colloquial text."""
        config = self._config

        def compute() -> pd.DataFrame:
            corpus = {"colloquial": load_colloquial_sentences(config.sample)}
            directories = self._train_arms(["colloquial"], corpus)
            surprisals = {}
            for dose in self.doses:
                lm = load_model(directories["colloquial", dose], device=self._device)
                scores = score_targets(lm, words["context"], words["target"], config.cache)
                surprisals[dose] = scores[["surprisal"]]
            return pd.concat(surprisals, names=["dose", "row"]).round(2).astype("float32")

        input_hashes = hash_modified_words(config, words)
        return self._load_or_compute("colloquial arm", input_hashes, compute)["surprisal"]

    @cached_property
    def _checkpoint_directories(self) -> dict[tuple[str, int], Path]:
        return self._train_arms(DEFAULT_ARMS, {})

    def _train_arms(
        self, arms: Sequence[str], extra_texts: dict[str, list[str]]
    ) -> dict[tuple[str, int], Path]:
        texts = _load_training_texts(self._config.sample) | extra_texts
        return train_adaptation_arms(
            texts, self._base_steps, self.doses, self.seed, self._device, self._config.cache, arms
        )

    def _load_or_compute(
        self, description: str, input_hashes: dict[str, str], compute: Callable[[], pd.DataFrame]
    ) -> pd.DataFrame:
        name, request = f"{description}, seed {self.seed}", self.request | input_hashes
        if (key := hash_json([name, request])) not in self._tables:
            self._tables[key] = load_or_compute_run(
                self._config, "adaptation_depth", name, request, compute
            )
        return self._tables[key].copy()

    def _evaluate_checkpoints(
        self, evaluate: Callable[[LanguageModel], pd.DataFrame]
    ) -> pd.DataFrame:
        results, sizes, seconds = {}, {}, 0.0
        for (arm, dose), directory in self._checkpoint_directories.items():
            lm = self.load_checkpoint(arm, dose)
            results[arm, dose] = evaluate(lm)
            sizes[arm] = [lm.vocabulary.size, lm.model.num_parameters()]
            if dose in (0, self.doses[-1]):
                seconds += read_training_seconds(directory)
        table = pd.concat(results, names=["arm", "dose", "row"]).round(2).astype("float32")
        texts = _load_training_texts(self._config.sample)
        lengths = {corpus: sum(map(len, sentences)) for corpus, sentences in texts.items()}
        table.attrs = {"sizes": sizes, "training_seconds": round(seconds), "characters": lengths}
        return table
