"""The log-probability and rank of each token of a given text in the model's distribution."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from helpers.cache import Cache
from helpers.lm.chunks import ChunkedTask, map_cached_chunks, split_into_chunks
from helpers.lm.fast import with_inference_state
from helpers.lm.generation.continuations import encode_prompts
from helpers.lm.generation.decoding import Decoding, compute_nucleus_sizes
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.predict import compute_suffix_statistics
from helpers.progress import ProgressCallback

PROFILE_TASK = ChunkedTask(Cache("profiles", __name__), "Scoring", "token probabilities of")
TEXTS_PER_CHUNK = 100  # cached together
COLUMNS = ["log_prob", "rank", "mass_above", "nucleus_size"]


@with_inference_state
def compute_token_ranks(
    lm: LanguageModel,
    prompts: Sequence[str | Sequence[int]],
    continuations: Sequence[Sequence[int]],
    top_p: float = 0.95,
    cache: bool = True,
) -> pd.DataFrame:
    """Locate each token of each continuation in the distribution that predicts it.

    Args:
        lm: The model.
        prompts: Strings or lists of token ids, encoded as in `generate`.
        continuations: The token ids that follow each prompt.
        top_p: The probability mass for nucleus_size.
        cache: Whether to read and write the disk cache.

    Returns:
        A row for each token: prompt_id, position, log_prob, rank, mass_above and nucleus_size.
        Top-k sampling can draw the token if k >= rank, and nucleus sampling if p > mass_above.
        nucleus_size is the number of tokens that `top_p` retains at that position.
    """
    pairs = [
        (prompt, [int(token) for token in new_ids])
        for prompt, new_ids in zip(encode_prompts(lm, prompts), continuations, strict=True)
    ]
    compute, chunks = partial(_profile_chunk, lm, top_p), split_into_chunks(pairs, TEXTS_PER_CHUNK)
    table = pd.concat(
        map_cached_chunks(lm, PROFILE_TASK, compute, chunks, top_p, cache), ignore_index=True
    )
    lengths = [len(new_ids) for _, new_ids in pairs]
    table.insert(0, "prompt_id", np.repeat(np.arange(len(pairs)), lengths))
    table.insert(1, "position", table.groupby("prompt_id").cumcount())
    return table


def _profile_chunk(
    lm: LanguageModel,
    top_p: float,
    pairs: list[tuple[list[int], list[int]]],
    report_progress: ProgressCallback,
) -> pd.DataFrame:
    def reduce_states(hidden: Tensor, targets: Tensor, max_logit_count: int) -> Tensor:
        (logits,) = lm.iter_logits(hidden, lm.vocabulary.size)
        block_size = max(max_logit_count // lm.vocabulary.size, 1)
        blocks = zip(logits.split(block_size), targets.split(block_size), strict=True)
        return torch.cat(
            [_rank_targets(rows.to(lm.device).float(), ids, top_p) for rows, ids in blocks]
        )

    placeholder = [0] if lm.vocabulary.start_id is None else []  # every text needs a start slot
    token_lists = [placeholder + prompt + new_ids for prompt, new_ids in pairs]
    lengths = [len(new_ids) for _, new_ids in pairs]
    values = compute_suffix_statistics(lm, token_lists, lengths, reduce_states, report_progress)
    return pd.DataFrame(values, columns=COLUMNS).astype({"rank": int, "nucleus_size": int})


def _rank_targets(logits: Tensor, targets: Tensor, top_p: float) -> Tensor:
    """Return the COLUMNS of `targets` under `logits`, shape (rows, 4)."""
    weights, log_sum, _ = Decoding().compute_weights(logits)
    log_prob = logits.gather(1, targets[:, None]) - log_sum
    nucleus_sizes, sorted_weights = compute_nucleus_sizes(weights, top_p)
    target_weights = weights.gather(1, targets[:, None])
    count_above = logits.shape[1] - torch.searchsorted(sorted_weights, target_weights, right=True)
    weight_above = (weights * (weights > target_weights)).sum(1, keepdim=True)
    mass_above = weight_above / weights.sum(1, keepdim=True)
    return torch.cat([log_prob, count_above + 1, mass_above, nucleus_sizes], dim=1)
