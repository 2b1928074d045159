"""Surprisal and entropy measures for the words of MCFIX, from models and from released tables."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from helpers.cache import hash_json
from helpers.errors import UserError
from helpers.lm.load import load_model, shorten_model_names
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.score import score_targets
from helpers.lm.scoring.word_classes import compute_class_surprisal
from improbable_book import provenance
from improbable_book.datasets.cantonese_authors import load_authors_measures
from improbable_book.datasets.mcfix import MEASURES, load_tagged_lexicon
from improbable_book.experiments.cantonese.adaptation import AdaptationRuns
from improbable_book.experiments.cantonese.input_hashes import hash_if_modified, hash_modified_words
from improbable_book.run_config import RunConfig
from improbable_book.stored_runs import load_or_compute_run

# By name, the hub id and the `load_model` arguments of each model of Zhang et al. (2026).
PAPER_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "CKIP": ("ckiplab/gpt2-tiny-chinese", {"tokenizer": "google-bert/bert-base-chinese"}),
    "JED351": ("jed351/gpt2_tiny_zh-hk-wiki", {}),
    "Qwen2.5-7B": ("Qwen/Qwen2.5-7B", {"dtype": "bfloat16"}),
    "CantoneseLLM-7B": ("hon9kon9ize/CantoneseLLMChat-v1.0-7B", {"dtype": "bfloat16"}),
}
BASE_MINIATURE, ADAPTED_MINIATURE = MINIATURES = "Base miniature", "Adapted miniature"
_load_lexicon = cache(load_tagged_lexicon)


def compute_word_measures(
    config: RunConfig, lm: LanguageModel, words: pd.DataFrame, with_pos: bool
) -> pd.DataFrame:
    """Compute the paper's measures for each word.

    Args:
        config: The chapter's run settings.
        lm: The model.
        words: The columns `context` and `target`, and `pos` if `with_pos` is true.
        with_pos: Whether to compute POS surprisal.

    Returns:
        The `MEASURES` in bits, with the index of `words`. `attrs` has `splits_differ`, the number
        of words whose tokens change when tokenised with their context, and with `with_pos` also
        `bound`, the largest pruning error of POS surprisal.
    """
    scores = score_targets(lm, words["context"], words["target"], config.cache)
    scores = scores.rename(columns={"surprisal": "lexical_surprisal"})
    metadata: dict[str, float] = {"splits_differ": int(scores["splits_differ"].sum())}
    if with_pos:
        pos_scores = compute_class_surprisal(
            lm, _load_lexicon(config.sample), words["context"], words["pos"], cache=config.cache
        )
        scores["pos_surprisal"] = pos_scores["class_surprisal"]
        metadata["bound"] = float(pos_scores["bound"].max())
    measures = scores.filter(MEASURES).round(3).astype("float32").set_axis(words.index)
    measures.attrs = metadata
    return measures


def _score_miniature(
    config: RunConfig, runs: AdaptationRuns, name: str, words: pd.DataFrame
) -> pd.DataFrame:
    arm, dose = ("base", 0) if name == BASE_MINIATURE else ("extended", runs.doses[-1])
    return compute_word_measures(config, runs.load_checkpoint(arm, dose), words, with_pos=True)


class MeasureTables(dict[str, pd.DataFrame]):
    """A table of word measures for each model name.

    Args:
        config: The chapter's run settings.
        words: The words from `load_cantonese_reading`.
    """

    def __init__(self, config: RunConfig, words: pd.DataFrame) -> None:
        self._config, self._words = config, words
        self._requests: dict[str, dict[str, Any]] = {}
        self._original_tables: dict[str, pd.DataFrame] = {}

    def get_request(self, name: str) -> dict[str, Any]:
        """Return the request entries that identify the current table of the model `name`."""
        if name not in self:
            raise UserError(f"There is no model {name}. Choose from: {'; '.join(self)}.")
        original = self._original_tables.get(name, pd.DataFrame())
        return self._requests.get(name, {}) | hash_if_modified("measures", self[name], original)

    def add_released(self, column: str) -> None:
        """Add the surprisals released with MCFIX, from `column` of the words."""
        measures = self._words[[column]].set_axis(["lexical_surprisal"], axis=1).round(3)
        input_hashes = hash_modified_words(self._config, self._words, [column])
        self._add_table(f"{column} (released)", measures, {"column": column} | input_hashes)
        provenance.record_source("released", f"surprisals of {column}", "Li et al. 2023")

    def add_models(self, models: list[str], with_pos: bool, device: str, dtype: str) -> list[str]:
        """Score the words with each model, and return the models' names.

        Args:
            models: Hub ids or directories. ["paper"] scores with `PAPER_MODELS`, including POS
                surprisal. ["authors"] loads the measures that the paper's authors released.
            with_pos: Whether to compute POS surprisal.
            device: As in `load_model`.
            dtype: As in `load_model`, unless `PAPER_MODELS` sets it.
        """
        if models == ["authors"]:
            self.add_tables(load_authors_measures(self._words))
            provenance.record_source(
                "released", "measures of the paper's models", "Zhang et al. 2026"
            )
            return list(PAPER_MODELS)
        paper_options = dict(PAPER_MODELS.values())
        if models == ["paper"]:
            names, models, with_pos = list(PAPER_MODELS), list(paper_options), True
        else:
            names = shorten_model_names(models)
        input_hashes = hash_modified_words(self._config, self._words)
        for name, model in zip(names, models, strict=True):
            options: dict[str, Any] = {"dtype": dtype} | paper_options.get(model, {})
            # No variable holds the model, so it is freed before the next one loads.
            measures = compute_word_measures(
                self._config, load_model(model, device=device, **options), self._words, with_pos
            )
            request = options | {"model": model, "pos": with_pos} | input_hashes
            self._add_table(name, measures, request)
        return names

    def add_miniatures(self, runs: AdaptationRuns) -> tuple[str, str]:
        """Add the base of `runs` and its extended arm at the last dose, and return their names."""
        request = runs.request | hash_modified_words(self._config, self._words)
        for name in MINIATURES:
            compute = partial(_score_miniature, self._config, runs, name, self._words)
            measures = load_or_compute_run(
                self._config, "cantonese_reading", f"measures of {name}", request, compute
            )
            self._add_table(name, measures, request)
        return MINIATURES

    def add_tables(self, tables: dict[str, pd.DataFrame]) -> None:
        """Add `tables` of precomputed measures, keyed by model name and indexed by `nr_row`."""
        for name, measures in tables.items():
            self._add_table(name, measures, {"table": hash_json(measures.to_json())})

    def _add_table(self, name: str, measures: pd.DataFrame, request: dict[str, Any]) -> None:
        if name in self or name == "Placebo":
            raise UserError(f"Two models are called {name}. Rename one of them.")
        self[name], self._requests[name] = measures, request
        self._original_tables[name] = measures.copy()


def compute_lexical_surprisal(
    config: RunConfig, model: str, words: pd.DataFrame, device: str, dtype: str
) -> pd.Series:
    """Return the surprisal of `words` in bits under `model`, loaded on `device` as `dtype`."""

    def compute() -> pd.DataFrame:
        lm = load_model(model, None, device, dtype)
        return compute_word_measures(config, lm, words, with_pos=False)[["lexical_surprisal"]]

    name = f"surprisal of {Path(model).name}"
    request = {"model": model, "dtype": dtype, "words": len(words)}
    request |= hash_modified_words(config, words)
    table = load_or_compute_run(config, "cantonese_reading", name, request, compute, [model])
    return table["lexical_surprisal"]


def compute_example_measures(
    config: RunConfig, example: pd.DataFrame, runs: AdaptationRuns
) -> pd.DataFrame:
    """Return the measures of the words in `example`, indexed by miniature of `runs` and by row."""

    def compute() -> pd.DataFrame:
        return pd.concat(
            {name: _score_miniature(config, runs, name, example) for name in MINIATURES}
        )

    request = runs.request | example.to_dict("list")
    return load_or_compute_run(config, "cantonese_reading", "example sentence", request, compute)
