"""Surprisal and training-data counts of the rated metaphors, at each checkpoint of a run."""

from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import UserError
from helpers.lm.load import shorten_model_names
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.score import get_span_token_ids
from improbable_book import provenance
from improbable_book.datasets.pythia import TOKENS_PER_STEP
from improbable_book.datasets.training_text import load_pile_documents
from improbable_book.datasets.vuamc import hash_spans
from improbable_book.experiments.checkpoints import parse_pythia_steps, score_checkpoints
from improbable_book.experiments.counts import count_in_pythia_stream
from improbable_book.experiments.training.small_models import (
    BASE_RECIPE,
    LAYER_COUNT,
    build_small_neox,
    pack_sequences,
)
from improbable_book.experiments.training.trainer import (
    build_shuffled_stream,
    read_training_seconds,
    train_model,
)
from improbable_book.run_config import RunConfig
from improbable_book.stats.sequence_counter import SequenceCounter
from improbable_book.stored_runs import load_or_compute_run
from improbable_book.sweeps import SweepResult

# The steps at which a miniature is saved: the powers of two, and from 32 on their midpoints.
SAVE_STEPS = {0, *(2**n for n in range(17)), *(3 * 2**n for n in range(4, 17))}


@dataclass
class CheckpointSweep:
    """Scores and counts the same words at each checkpoint of several training runs.

    A run's table has a row for each step and word, with the columns surprisal (in nats), step,
    count (of the word's token sequence) and counted (the number of training tokens searched).

    Attributes:
        config: The chapter's settings.
        words: Has the columns text, start and end.
        pythia: Supplies the tokenizer.
        device: As in `load_model`.
        dtype: As in `load_model`.
        scheduler: The address of a Dask scheduler, or None to score in this process.
    """

    config: RunConfig
    words: pd.DataFrame
    pythia: LanguageModel
    device: str
    dtype: str
    scheduler: str | None

    def score_miniatures(self, specs: list[str], step_count: int) -> dict[str, pd.DataFrame]:
        """Train small models on a sample of the Pile, unless their runs are stored.

        Args:
            specs: A WIDTH/SEED pair for each model.
            step_count: The number of training steps.

        Returns:
            Each run's table, by name. Its `attrs` hold parameters, corpus and training_seconds.
        """
        request = {"spans": hash_spans(self.words), "steps": step_count, "dtype": self.dtype}
        request |= {"layers": LAYER_COUNT, "recipe": asdict(BASE_RECIPE), "text": "pile_sample"}
        runs = {}
        for width, seed in (map(int, spec.split("/")) for spec in specs):
            name = f"width {width}, seed {seed}"
            compute = partial(self._train_and_score, width, seed, step_count)
            runs[name] = load_or_compute_run(
                self.config, "training_dynamics", name, request, compute
            )
        return runs

    def score_pythias(
        self,
        models: list[str],
        revisions: list[str],
        max_count_step: int,
        shard_directory: str | None,
    ) -> tuple[dict[str, pd.DataFrame], pd.DataFrame, dict[Any, Exception]]:
        """Download and score Pythia's checkpoints.

        Args:
            models: Hub ids.
            revisions: As in `parse_pythia_steps`.
            max_count_step: Later steps reuse the counts of this step.
            shard_directory: As in `stream_pythia_tokens`.

        Returns:
            The table of each run with at least two checkpoints, by name; the commit and weights
            hash of each scored checkpoint; and the errors of the others, by (name, step).
        """
        steps = parse_pythia_steps(revisions)
        stops = {step: min(step, max_count_step) * TOKENS_PER_STEP for step in steps}
        counts_by_stop = count_in_pythia_stream(
            self._word_token_ids, set(stops.values()), shard_directory, cache=self.config.cache
        )
        counts = {step: counts_by_stop[stop] for step, stop in stops.items()}

        model_ids = dict(zip(shorten_model_names(models), models, strict=True))
        sweep = self._score_checkpoints(
            {(name, n): (model_ids[name], f"step{n}") for name in model_ids for n in steps}
        )
        runs = {}
        for name in model_ids:
            scores = {step: table for (run, step), table in sweep.results.items() if run == name}
            if len(scores) > 1:
                runs[name] = _build_run_table(scores, counts, stops)
        if not runs:
            sweep.raise_on_failure()
            raise UserError(f"No model in models={models} has two or more scored checkpoints.")
        hashes = {key: table.loc[0, ["commit", "weights"]] for key, table in sweep.results.items()}
        provenance.record_source(
            "computed", f"{len(hashes)} Pythia checkpoints", "now, or from the cache"
        )
        return runs, pd.DataFrame(hashes).T.rename_axis(["run", "step"]), sweep.failures

    @cached_property
    def _word_token_ids(self) -> list[np.ndarray]:
        return get_span_token_ids(self.pythia, self.words)

    @cached_property
    def _pile_sequences(self) -> np.ndarray:
        return pack_sequences(self.pythia.tokenizer, load_pile_documents(self.config.sample))

    def _score_checkpoints(self, checkpoints: dict[Any, tuple[Any, str | None]]) -> SweepResult:
        return score_checkpoints(
            checkpoints, self.words, self.device, self.dtype, self.scheduler, self.config.cache
        )

    def _train_and_score(self, width: int, seed: int, step_count: int) -> pd.DataFrame:
        steps = sorted(step for step in {*SAVE_STEPS, step_count} if step <= step_count)
        stops = {step: step * BASE_RECIPE.tokens_per_step for step in steps}
        stream = build_shuffled_stream(self._pile_sequences, stops[step_count], seed)
        tokenizer = self.pythia.tokenizer
        model = build_small_neox(tokenizer, width, seed)
        directories = train_model(
            model, tokenizer, stream, steps, BASE_RECIPE, self.device, cache=self.config.cache
        )
        sweep = self._score_checkpoints({step: (directories[step], None) for step in steps})
        sweep.raise_on_failure()
        counts = SequenceCounter(self._word_token_ids).count([stream], list(stops.values()))
        run = _build_run_table(sweep.results, dict(zip(steps, counts, strict=True)), stops)
        run = run.round(2).astype({"surprisal": "float32"})
        run.attrs = {"parameters": model.num_parameters(), "corpus": self._pile_sequences.size}
        run.attrs["training_seconds"] = round(read_training_seconds(directories[step_count]))
        return run


def _build_run_table(
    scores: dict[int, pd.DataFrame], counts: dict[int, Any], stops: dict[int, int]
) -> pd.DataFrame:
    """Concatenate `scores`, with each step's word `counts` within its first `stops` tokens."""
    return pd.concat(
        scores[step][["surprisal"]].assign(step=step, count=counts[step], counted=stops[step])
        for step in scores
    ).reset_index(drop=True)
