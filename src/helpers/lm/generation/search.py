"""The two generation loops: one sequence per prompt, and beam search.

Neither synchronises with a GPU at every token. Each prompt has its own random generator, so its
continuation does not depend on the rest of the batch.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from helpers.lm.fast import BeamTreeCache, FallbackCache
from helpers.lm.generation.decoding import Decoding
from helpers.lm.model import LanguageModel
from helpers.progress import ProgressCallback

# Both loops return token records of shape (prompts, sequences, steps, 3). The last axis holds:
TOKEN = 0  # the token id, or -1 past the end; float32 is exact up to 16 million
LOG_PROB = 1  # under the unmodified model
TEMPERED_LOG_PROB = 2  # after the temperature, before any truncation


def _compute_logits(lm: LanguageModel, hidden: Tensor) -> Tensor:
    (logits,) = lm.iter_logits(hidden.flatten(0, 1), lm.vocabulary.size)
    return logits.to(lm.device, torch.float32)


def _should_check_finished(lm: LanguageModel, step: int) -> bool:
    """Return whether to test for finished sequences at `step`, which synchronises with a GPU."""
    return lm.device.type == "cpu" or step % 16 == 0


def _build_eos_mask(lm: LanguageModel) -> Tensor:
    is_eos = torch.zeros(lm.vocabulary.size, dtype=torch.bool, device=lm.device)
    is_eos[lm.vocabulary.end_ids] = True
    return is_eos


def _map_row_blocks(function: Callable[..., tuple[Tensor, ...]], *tensors: Tensor) -> list[Tensor]:
    """Apply `function` to `tensors`, on a CPU in blocks of rows that fit the processor's cache."""
    block_size = max(2**19 // tensors[0][0].numel(), 1) if tensors[0].is_cpu else len(tensors[0])
    blocks = zip(*(tensor.split(block_size) for tensor in tensors), strict=True)
    outputs = [function(*block) for block in blocks]
    return [torch.cat(output) for output in zip(*outputs, strict=True)]


def _build_records(
    tokens: Tensor, logits: Tensor, decoding: Decoding, log_sum: Tensor, tempered_log_sum: Tensor
) -> Tensor:
    """Return the records of `tokens`, given `logits` shifted to a row maximum of 0."""
    token_logits = logits.gather(1, tokens)
    tempered_log_probs = decoding.apply_temperature(token_logits) - tempered_log_sum
    return torch.stack([tokens, token_logits - log_sum, tempered_log_probs], dim=-1)


def _sample_tokens(weights: Tensor, noise: Tensor) -> Tensor:
    """Gumbel-max sampling with exponential `noise`: first a block of the vocabulary, then a token.

    Rounding rarely changes an argmax, whereas it often changes an index into a cumulative sum.
    Two stages need about 450 random numbers, and a single stage would need one for every token.
    """
    block_size = noise.shape[-1]
    blocks = torch.nn.functional.pad(weights, (0, block_size * block_size - weights.shape[1]))
    blocks = blocks.view(-1, block_size, block_size)
    block_index = (blocks.sum(2) / noise[:, 0]).argmax(1, keepdim=True)
    block_weights = blocks.gather(1, block_index[..., None].expand(-1, 1, block_size))[:, 0]
    return block_index * block_size + (block_weights / noise[:, 1]).argmax(1, keepdim=True)


def _sample_truncated(weights: Tensor, noise: Tensor, decoding: Decoding) -> Tensor:
    """Sample from all tokens, and resample from the truncated distribution on rejection.

    The result follows the truncated distribution, but on a CPU most rows never compute it.
    """
    tokens = _sample_tokens(weights, noise[:, :2])
    if not decoding.get_truncations():
        return tokens
    rows: Any = slice(None)
    if weights.is_cpu:
        rows = (~decoding.is_certainly_retained(weights, tokens)).nonzero()[:, 0]
        if not len(rows):
            return tokens
    truncated, proposals = decoding.truncate_weights(weights[rows]), tokens[rows]
    is_accepted = truncated.gather(1, proposals) > 0
    tokens[rows] = torch.where(is_accepted, proposals, _sample_tokens(truncated, noise[rows, 2:]))
    return tokens


def sample_sequences(
    lm: LanguageModel,
    cache: BeamTreeCache | FallbackCache,
    decoding: Decoding,
    step_count: int,
    seeds: list[int],
    report_progress: ProgressCallback,
) -> Tensor:
    """Generate one sequence per prompt, by sampling or greedily.

    Args:
        lm: The model.
        cache: A new key-value cache, which holds the prompts.
        decoding: The decoding method.
        step_count: The maximum number of new tokens.
        seeds: A random seed for each prompt.
        report_progress: Called with each further fraction of the work that is complete.

    Returns:
        Token records, shape (prompts, 1, step_count, 3).
    """

    def select_tokens(logits: Tensor, noise: Tensor) -> tuple[Tensor]:
        weights, *log_sums = decoding.compute_weights(logits)
        if decoding.temperature == 0:
            tokens = logits.argmax(1, keepdim=True)
        else:
            tokens = _sample_truncated(weights, noise, decoding)
        return (_build_records(tokens, logits, decoding, *log_sums),)

    block_size = math.isqrt(lm.vocabulary.size - 1) + 1 if decoding.temperature else 0
    rngs = [np.random.default_rng(seed) for seed in seeds]
    output = torch.full((len(seeds), 1, step_count, 3), -1.0, device=lm.device)
    rows, is_eos = torch.arange(len(seeds), device=lm.device), _build_eos_mask(lm)
    is_active = torch.ones_like(rows, dtype=torch.bool)
    hidden = cache.prefill_prompts()
    for step in range(step_count):
        if step % 16 == 0:
            draws = [rng.standard_exponential((16, 4, block_size), np.float32) for rng in rngs]
            noise = torch.from_numpy(np.stack(draws)).to(lm.device).clamp_(min=1e-12)
        (records,) = _map_row_blocks(
            select_tokens, _compute_logits(lm, hidden), noise[rows, step % 16]
        )
        output[rows, :, step] = torch.where(is_active[:, None, None], records, -1)
        tokens = records[..., TOKEN].long().clamp_(max=lm.vocabulary.size - 1)
        is_active &= ~is_eos[tokens[:, 0]]
        report_progress(1 / step_count)
        if _should_check_finished(lm, step) and not is_active.all():
            if not is_active.any():
                break
            if (order := cache.drop_finished_rows(is_active)) is not None:
                rows, is_active, tokens = rows[order], is_active[order], tokens[order]
        if step + 1 < step_count:
            hidden = cache.append_tokens(tokens, torch.zeros_like(tokens))
    return output


def _find_top_k(values: Tensor, k: int) -> Tensor:
    """Return the indices of the `k` largest `values` in each row, the largest first."""
    block_size = 128
    if not values.is_cpu or values.shape[1] < 4 * block_size * k:
        return values.topk(k).indices
    # torch's top-k is slow on a CPU. The top k values lie in the k blocks with the largest maxima.
    padded = torch.nn.functional.pad(values, (0, -values.shape[1] % block_size), value=-math.inf)
    blocks = padded.view(len(values), -1, block_size).amax(2).topk(k).indices
    candidates = (blocks[..., None] * block_size + torch.arange(block_size)).flatten(1)
    indices = candidates.gather(1, padded.gather(1, candidates).topk(k).indices)
    return indices.clamp_(max=values.shape[1] - 1)


def _gather_beams(tensor: Tensor, index: Tensor) -> Tensor:
    """Return `tensor[p, index[p]]` for each prompt p."""
    return tensor[torch.arange(len(index), device=index.device)[:, None], index]


def run_beam_search(
    lm: LanguageModel,
    cache: BeamTreeCache | FallbackCache,
    decoding: Decoding,
    step_count: int,
    seeds: list[int],
    report_progress: ProgressCallback,
    beam_count: int,
    return_count: int,
    keep_ended: bool,
) -> Tensor:
    """Find the sequences with the highest scores for each prompt.

    The score is the total log-probability. With a temperature it also has Gumbel noise, drawn so
    that a parent's score is the maximum of its children's (Kool, van Hoof and Welling 2019). Scores
    never rise along a sequence, so the search stops once no beam outscores the finished sequences.

    Args:
        lm: The model.
        cache: A new key-value cache, which holds the prompts.
        decoding: The decoding method.
        step_count: The maximum number of new tokens.
        seeds: A random seed for each prompt.
        report_progress: Called with each further fraction of the work that is complete.
        beam_count: The beam width.
        return_count: Sequences to return per prompt.
        keep_ended: Also return the best sequence with an end token, if it is not among those.

    Returns:
        Token records, shape (prompts, return_count + 1, step_count, 3). The last sequence is all
        -1 unless `keep_ended` supplies it.
    """
    is_eos, prompt_count = _build_eos_mask(lm), len(seeds)
    # Enough candidates that `beam_count` of them continue, even if every end token is among them.
    candidate_count = min(beam_count * (1 + len(lm.vocabulary.end_ids)), lm.vocabulary.size)
    children_per_beam = min(beam_count + len(lm.vocabulary.end_ids), lm.vocabulary.size)

    def expand_beams(logits: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the records, log-probabilities and score increments of each beam's children."""
        weights, *log_sums = decoding.compute_weights(logits)
        if noise is None:
            tokens = _find_top_k(logits, children_per_beam)
            records = _build_records(tokens, logits, decoding, *log_sums)
            return records, records[..., LOG_PROB], records[..., LOG_PROB]
        weights = decoding.truncate_weights(weights).div_(weights.sum(1, keepdim=True))
        perturbed = weights / noise
        tokens = _find_top_k(perturbed, children_per_beam)
        records = _build_records(tokens, logits, decoding, *log_sums)
        return records, weights.gather(1, tokens).log(), perturbed.gather(1, tokens).log()

    # The top beam has its own generator, so that its sequence does not depend on `beam_count`.
    generators = [[torch.Generator(lm.device).manual_seed(s // n) for n in (2, 3)] for s in seeds]
    rows = torch.arange(prompt_count, device=lm.device)
    running = torch.full((prompt_count, 1, step_count, 3), -1.0, device=lm.device)
    total_log_probs = scores = torch.zeros(prompt_count, 1, device=lm.device)
    finished = running.repeat(1, return_count, 1, 1)
    finished_scores = torch.full((prompt_count, return_count), -math.inf, device=lm.device)
    best_ended = torch.full_like(finished[:, :1], -1)
    hidden = cache.prefill_prompts()
    for step in range(step_count):
        inputs = [_compute_logits(lm, hidden)]
        if decoding.temperature:
            uniform = [
                torch.rand((row_count, lm.vocabulary.size), generator=generator, device=lm.device)
                for pair in generators
                for row_count, generator in zip((1, hidden.shape[1] - 1), pair, strict=True)
            ]
            inputs.append(torch.cat(uniform).add_(2**-25).clamp_(max=1 - 2**-24).log_().neg_())
        records, log_probs, child_scores = (
            output.unflatten(0, hidden.shape[:2])
            for output in _map_row_blocks(expand_beams, *inputs)
        )
        child_scores = total_log_probs[..., None] + child_scores
        if decoding.temperature and step > 0:
            # -log(exp(-parent) - exp(-largest) + exp(-child)), in a form that cannot overflow.
            log_diff = (-(child_scores - child_scores[..., :1]).expm1()).log() - child_scores
            negated = torch.logaddexp(-scores[..., None], log_diff)
            child_scores = -negated.nan_to_num(math.inf, math.inf)

        child_scores = child_scores.flatten(1)
        child_scores, top_indices = child_scores.topk(min(candidate_count, child_scores.shape[1]))
        parents = top_indices // children_per_beam
        records = _gather_beams(records.flatten(1, 2), top_indices)
        total_log_probs = (total_log_probs[..., None] + log_probs).flatten(1)
        total_log_probs = _gather_beams(total_log_probs, top_indices)
        candidates = _gather_beams(running, parents)
        candidates[:, :, step] = records
        tokens = records[..., TOKEN].long()
        is_finished = is_eos[tokens] | (step + 1 == step_count)

        # As in transformers, a sequence finishes only if it is among the top `beam_count`.
        new_scores = child_scores.masked_fill(~is_finished, -math.inf)[:, :beam_count]
        merged_scores = torch.cat([finished_scores[rows], new_scores], 1)
        merged = torch.cat([finished[rows], candidates[:, :beam_count]], 1)
        finished_scores[rows], top_indices = merged_scores.topk(return_count)
        finished[rows] = _gather_beams(merged, top_indices)
        if keep_ended and step + 1 == step_count:
            # Only at the last step can a sequence without an end token displace one that has it.
            lacks_eos = torch.nn.functional.pad(~is_eos[tokens][:, :beam_count], (return_count, 0))
            score, index = merged_scores.masked_fill(lacks_eos, -math.inf).topk(1)
            omit = (score == -math.inf) | (top_indices == index).any(1, keepdim=True)
            best_ended[rows] = _gather_beams(merged, index).masked_fill(omit[..., None, None], -1)
        report_progress(1 / step_count)
        if step + 1 == step_count:
            break

        # With fewer candidates than beams, the remaining beams get a score of -inf.
        scores = child_scores.masked_fill(is_finished, -math.inf)
        scores = torch.nn.functional.pad(scores, (0, beam_count), value=-math.inf)
        scores, top_indices = scores.topk(beam_count)
        top_indices = top_indices.clamp_(max=is_finished.shape[1] - 1)
        state = [
            _gather_beams(tensor, top_indices)
            for tensor in (total_log_probs, candidates, tokens, parents)
        ]
        state[0] = state[0].masked_fill(scores == -math.inf, -math.inf)
        is_active = scores[:, 0] > finished_scores[rows, -1]
        if _should_check_finished(lm, step) and not is_active.all():
            if not is_active.any():
                break
            if (order := cache.drop_finished_rows(is_active)) is not None:
                rows, scores, *state = (tensor[order] for tensor in (rows, scores, *state))
                generators = [generators[row] for row in order.tolist()]
        total_log_probs, running, tokens, parents = state
        hidden = cache.append_tokens(tokens, parents)
    finished.masked_fill_((finished_scores == -math.inf)[..., None, None], -1)
    return torch.cat([finished, best_ended], 1)
