"""An online softmax for surprisal, boundary terms and entropy, which stores no distribution."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from helpers.lm.model import LanguageModel
from helpers.lm.scoring.predict import Reducer

# Columns of the result, in nats.
SURPRISAL = 0  # of the token in the next slot
BOUNDARY = 1  # -log P(a space-initial token, or the end of the text)
NO_BOUNDARY = 2  # -log P(a token that is not space-initial, or the end of the text)
WORD_END = 3  # -log P(a token that cannot continue a word, or the end of the text)
ENTROPY = 4

SLICE_ALIGNMENT = 1024  # vocabulary slices start at multiples of this


def build_reducer(lm: LanguageModel, with_entropy: bool) -> Reducer:
    """Return a reducer to the five columns above for `lm`. ENTROPY is 0 unless `with_entropy`."""
    return partial(_compute_statistics, lm, _build_token_masks(lm), with_entropy)


def _build_token_masks(lm: LanguageModel) -> Tensor:
    """Return masks of shape (4, vocabulary): all tokens, BOUNDARY, NO_BOUNDARY and WORD_END."""
    is_space_initial = lm.vocabulary.space_initial_mask
    masks = np.ones((4, len(is_space_initial)), dtype=bool)
    if is_space_initial.any():
        masks[1:] = is_space_initial, ~is_space_initial, lm.vocabulary.word_boundary_mask
    masks[:, lm.vocabulary.end_ids] = True
    dtype = torch.promote_types(lm.model.dtype, torch.float32)
    return torch.from_numpy(masks).to(lm.device, dtype)


def _compute_statistics(
    lm: LanguageModel,
    token_masks: Tensor,
    with_entropy: bool,
    hidden: Tensor,
    targets: Tensor,
    max_logit_count: int,
) -> Tensor:
    """Reduce each vocabulary slice while it is in the processor's cache, then combine them."""
    slice_width = max(max_logit_count // len(hidden) // SLICE_ALIGNMENT, 1) * SLICE_ALIGNMENT
    maxima, masses, target_logits, moments = [], [], [], []
    start = 0
    for logits in lm.iter_logits(hidden, slice_width):
        logits = logits.to(token_masks)
        width = logits.shape[1]
        target_logits.append(logits.gather(1, (targets - start).clamp(0, width - 1)[:, None])[:, 0])
        maxima.append(logits.amax(1).clamp_(min=-1e30))
        # The lower bound keeps exp() above zero and out of the slow denormal range.
        logits = logits.sub_(maxima[-1][:, None]).clamp_(min=-80)
        weights = logits.exp() if with_entropy else logits.exp_()
        masses.append(token_masks[:, start : start + width] @ weights.T)
        if with_entropy:
            moments.append(logits.mul_(weights).sum(1))
        start += width

    slice_max = torch.stack(maxima)
    row_max = slice_max.amax(0)
    shift, mass = slice_max - row_max, torch.stack(masses)
    log_mass = (mass.log() + shift[:, None]).logsumexp(0)
    target_slice = (targets // slice_width).clamp_(max=len(target_logits) - 1)
    target_logit = torch.stack(target_logits).gather(0, target_slice[None])[0] - row_max
    entropy = torch.zeros_like(row_max)
    if with_entropy:
        scale = (shift - log_mass[0]).exp()
        entropy = log_mass[0] - (scale * (torch.stack(moments) + shift * mass[:, 0])).sum(0)
    return torch.stack([log_mass[0] - target_logit, *(log_mass[0] - log_mass[1:]), entropy], dim=1)
