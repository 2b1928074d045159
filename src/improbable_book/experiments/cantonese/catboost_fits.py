"""The stored CatBoost regressions of MCFIX's reading times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from improbable_book.datasets.mcfix import OUTCOMES
from improbable_book.experiments.cantonese.adaptation import AdaptationRuns
from improbable_book.experiments.cantonese.input_hashes import (
    hash_modified_observations,
    hash_modified_words,
)
from improbable_book.experiments.cantonese.measures import ADAPTED_MINIATURE, MeasureTables
from improbable_book.run_config import RunConfig
from improbable_book.stats.cross_validation import append_measures, compact_errors, cross_validate
from improbable_book.stored_runs import load_or_compute_run


@dataclass(frozen=True, eq=False)
class CatBoostExperiment:
    """Cross-validates sets of predictors on all three outcomes.

    Each method takes `seeds`, with one seed per split into folds, and returns errors in the format
    of `cross_validate`. The `run_` methods read a stored run if there is one for their inputs.

    Attributes:
        config: The chapter's run settings.
        rows: The observations from `load_cantonese_reading`.
        baseline: The baseline predictors of `rows`.
        iterations: Number of boosting iterations.
        scheduler: A Dask scheduler's address or file, or `None` to run locally.
    """

    config: RunConfig
    rows: pd.DataFrame
    baseline: pd.DataFrame
    iterations: int
    scheduler: str | None

    def build_predictors(self, measures: pd.DataFrame) -> pd.DataFrame:
        """Return the baseline with the columns of `measures`, which is indexed by `nr_row`."""
        return append_measures(self.baseline, measures, self.rows)

    def cross_validate(
        self, predictor_sets: dict[str, pd.DataFrame], folds: str, seeds: Sequence[int]
    ) -> pd.DataFrame:
        """Fit `predictor_sets` under the splitting scheme `folds`. No stored run is read."""
        options = self.iterations, self.scheduler, self.config.cache
        return cross_validate(self.rows, predictor_sets, list(OUTCOMES), folds, seeds, *options)

    def run_grid(self, tables: MeasureTables, name: str, seeds: list[int]) -> pd.DataFrame:
        """Fit the baseline alone, with each measure in `tables[name]`, and with all of them.

        Of the single measures, only the first is also fitted under folds by sentence.
        """

        def compute() -> pd.DataFrame:
            measures = tables[name]
            paper_sets = {"baseline": self.baseline}
            paper_sets |= {column: self.build_predictors(measures[[column]]) for column in measures}
            if len(measures.columns) > 1:
                paper_sets["all"] = self.build_predictors(measures)
            sentence_keys = ("baseline", measures.columns[0], "all")
            sentence_sets = {key: paper_sets[key] for key in sentence_keys if key in paper_sets}
            paper_errors = self.cross_validate(paper_sets, "paper", seeds)
            return pd.concat([paper_errors, self.cross_validate(sentence_sets, "sentence", seeds)])

        return self._run_for_model(f"fits of {name}", tables.get_request(name), seeds, compute)

    def run_placebo(self, tables: MeasureTables, seeds: list[int]) -> pd.DataFrame:
        """Fit the adapted miniature's measures in `tables`, permuted across words by each seed."""

        def compute() -> pd.DataFrame:
            measures, errors = tables[ADAPTED_MINIATURE], []
            for seed in seeds:
                permuted = measures.sample(frac=1, random_state=seed).set_axis(measures.index)
                predictor_sets = {
                    "baseline": self.baseline,
                    "lexical_surprisal": self.build_predictors(permuted[["lexical_surprisal"]]),
                    "all": self.build_predictors(permuted),
                }
                for folds in ("paper", "sentence"):
                    errors.append(self.cross_validate(predictor_sets, folds, [seed]))
            return pd.concat(errors)

        request = tables.get_request(ADAPTED_MINIATURE)
        return self._run_for_model("fits of the placebo", request, seeds, compute)

    def run_ablation(self, tables: MeasureTables, name: str, seeds: list[int]) -> pd.DataFrame:
        """Fit the baseline with all of `tables[name]` as "full", and without each block in turn."""

        def compute() -> pd.DataFrame:
            full = self.build_predictors(tables[name])
            ablated = {block: full.drop(columns=block, level=0) for block in full.columns.unique(0)}
            return self.cross_validate(ablated | {"full": full}, "paper", seeds)

        return self._run_for_model(f"ablation of {name}", tables.get_request(name), seeds, compute)

    def run_baseline_by_word(self, seeds: list[int]) -> pd.DataFrame:
        """Fit the baseline under folds that are grouped by word."""

        def compute() -> pd.DataFrame:
            return self.cross_validate({"baseline": self.baseline}, "word", seeds)

        name = "baseline under folds by word"
        return self._load_or_compute("cantonese_reading", name, {}, seeds, compute)

    def run_checkpoints(
        self, runs: AdaptationRuns, words: pd.DataFrame, folds: str, seeds: list[int]
    ) -> pd.DataFrame:
        """Fit the baseline alone, and with each checkpoint's measures of `words`, under `folds`.

        The predictor set of a checkpoint of `runs` is named "ARM DOSE".
        """

        def compute() -> pd.DataFrame:
            predictor_sets = {"baseline": self.baseline}
            for (arm, dose), measures in runs.score_words(words).groupby(["arm", "dose"]):
                predictors = self.build_predictors(measures.set_axis(words.index))
                predictor_sets[f"{arm} {dose}"] = predictors
            return self.cross_validate(predictor_sets, folds, seeds)

        name = f"fits, seed {runs.seed}"
        request = runs.request | {"folds": folds} | hash_modified_words(self.config, words)
        return self._load_or_compute("adaptation_depth", name, request, seeds, compute)

    def _run_for_model(
        self,
        name: str,
        model_request: dict[str, Any],
        seeds: list[int],
        compute: Callable[[], pd.DataFrame],
    ) -> pd.DataFrame:
        request = model_request | {"rows": len(self.rows)}
        return self._load_or_compute("cantonese_reading", name, request, seeds, compute)

    def _load_or_compute(
        self,
        chapter: str,
        name: str,
        request: dict[str, Any],
        seeds: list[int],
        compute: Callable[[], pd.DataFrame],
    ) -> pd.DataFrame:
        request = request | {"seeds": seeds, "iterations": self.iterations}
        request |= hash_modified_observations(self.config, self.rows, self.baseline)
        models = [request["model"]] if "model" in request else []
        return load_or_compute_run(
            self.config, chapter, name, request, lambda: compact_errors(compute()), models
        )
