"""Generated and human-written continuations of the same prompts."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from helpers.cache import hash_json
from helpers.lm.generation.continuations import generate
from helpers.lm.generation.decoding import Decoding
from helpers.lm.load import load_model, load_tokenizer
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.token_ranks import compute_token_ranks
from improbable_book.datasets.continuations import load_human_texts, tokenise_continuations
from improbable_book.datasets.user_prompts import read_prompts
from improbable_book.run_config import RunConfig
from improbable_book.stored_runs import load_or_compute_run

DATASET_NAMES = ("webtext", "paragraphs", "writingprompts")
MAX_PROMPT_COUNT = 1000
HUMAN_TOP_P = 0.95
_load_cached_model = lru_cache(maxsize=1)(load_model)  # at most one model is held in memory


class ContinuationExperiment:
    """Generates and scores continuations with one model, which is loaded only if a run needs it.

    Args:
        config: The chapter's run settings.
        model: A hub id or a directory.
        dataset: One of `DATASET_NAMES`, or the path of a user's file. "paragraphs" selects the
            protocol of Holtzman et al.: first paragraphs as prompts, no start token, and
            `generate`'s `keep_ended`, under which a prompt may have a second row.
        prompt_count: How many of the first prompts to use.
        max_new_tokens: The maximum length of a generated or human continuation.
        seed: The random seed for generation.
        device: As for `load_model`.
        encoding: The encoding of a user's file.

    Attributes:
        token_ids: A row for each of up to `MAX_PROMPT_COUNT` prompts, with the column `prompt` and,
            if `has_human_texts`, `human`.
    """

    def __init__(
        self,
        config: RunConfig,
        model: str,
        dataset: str,
        prompt_count: int,
        max_new_tokens: int,
        seed: int,
        device: str,
        encoding: str,
    ) -> None:
        self.model, self.model_name, self.dataset = model, Path(model).name, dataset
        self.max_new_tokens = max_new_tokens
        self.is_user_dataset = dataset not in DATASET_NAMES
        self._config, self._seed, self._device = config, seed, device
        self._uses_paper_protocol = dataset == "paragraphs"
        if self.is_user_dataset:
            texts = read_prompts(dataset, encoding)[:MAX_PROMPT_COUNT]
        else:
            texts = load_human_texts("sample" if config.sample else dataset)
        self.tokenizer = load_tokenizer(model)
        encode = partial(self.tokenizer.encode, add_special_tokens=False, verbose=False)
        self.token_ids = tokenise_continuations(
            texts, encode, max_new_tokens, self._uses_paper_protocol
        )
        self.prompt_count = min(prompt_count, len(self.token_ids))
        self.has_human_texts = "human" in self.token_ids

    def generate_texts(
        self,
        label: str,
        decoding: Decoding,
        prompt_count: int | None = None,
        max_new_tokens: int | None = None,
    ) -> pd.DataFrame:
        """Return `generate`'s table, which has its `text` column only for a user's prompts.

        Args:
            label: Part of the stored run's name.
            decoding: The decoding method.
            prompt_count: Overrides the experiment's.
            max_new_tokens: Overrides the experiment's.
        """
        length = max_new_tokens or self.max_new_tokens

        def compute(lm: LanguageModel, token_ids: pd.DataFrame) -> pd.DataFrame:
            return generate(
                lm,
                token_ids["prompt"],
                decoding,
                length,
                self._seed,
                cache=self._config.cache,
                keep_ended=self._uses_paper_protocol,
            )

        options = decoding.get_overrides() | {"new": length, "seed": self._seed}
        return self._load_or_compute(label, prompt_count or self.prompt_count, options, compute)

    def score_human_tokens(self) -> pd.DataFrame:
        """Return `compute_token_ranks`'s table for the human continuations, at `HUMAN_TOP_P`."""

        def compute(lm: LanguageModel, token_ids: pd.DataFrame) -> pd.DataFrame:
            return compute_token_ranks(
                lm, token_ids["prompt"], token_ids["human"], HUMAN_TOP_P, cache=self._config.cache
            )

        options = {"top_p": HUMAN_TOP_P}
        return self._load_or_compute(f"human {self.dataset}", self.prompt_count, options, compute)

    def collect_human_texts(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Return each human text's token_ids, and its log_probs from `score_human_tokens`."""
        log_probs = scores.groupby("prompt_id")["log_prob"].agg(list)
        token_ids = self.token_ids["human"][: self.prompt_count]
        return pd.DataFrame({"token_ids": token_ids, "log_probs": log_probs})

    def _load_or_compute(
        self,
        label: str,
        prompt_count: int,
        options: dict[str, Any],
        compute: Callable[[LanguageModel, pd.DataFrame], pd.DataFrame],
    ) -> pd.DataFrame:
        # A prompt's rows do not depend on the other prompts, so a request for fewer prompts than
        # the main table's stored runs have is served from their first rows.
        stored_prompt_count = 0
        if (
            self.model == "openai-community/gpt2-large"
            and self.dataset in ("webtext", "paragraphs")
            and self._seed == 0
            and not self._config.recompute
        ):
            stored_prompt_count = 50 if "beams" in options else 200
        token_ids = self.token_ids[: max(prompt_count, stored_prompt_count)]

        def compute_rows() -> pd.DataFrame:
            start_token = not self._uses_paper_protocol
            lm = _load_cached_model(self.model, device=self._device, start_token=start_token)
            rows = compute(lm, token_ids)
            return rows if self.is_user_dataset else rows.drop(columns="text", errors="ignore")

        if self.is_user_dataset:
            return compute_rows()
        request = {"model": self.model, "dataset": self.dataset}
        request["texts"] = hash_json(token_ids.to_dict("list"))
        if self._uses_paper_protocol:
            label = f"first paragraphs, {label}"
        rows = load_or_compute_run(
            self._config,
            "degeneration",
            f"{self.model_name}, {label}",
            request | options,
            compute_rows,
            models=[self.model],
        )
        return rows[rows["prompt_id"] < prompt_count]
