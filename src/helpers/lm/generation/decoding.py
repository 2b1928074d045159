"""The parameters of a decoding method, and its truncation of the next-token distribution."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from helpers.errors import UserError, is_integer

MAX_BEAMS = 1024
_TOP_P_TOLERANCE = 1e-6  # so that .5 + .3 reaches top_p = .8 despite float32 rounding


@dataclass(frozen=True)
class Decoding:
    """A decoding method. The default is pure sampling. Truncations apply in the order below.

    Attributes:
        temperature: Divides the logits. 0 is greedy decoding, or beam search with `beams`.
        top_k: Keep this many of the most probable tokens.
        top_p: Keep the smallest set of most probable tokens with this total probability.
        min_p: Keep tokens with at least this fraction of the highest probability.
        typical_p: Keep this total probability, of the tokens with surprisal nearest the entropy.
        beams: The beam width. With a nonzero temperature, a width above 1 is stochastic beam
            search, which samples whole texts without replacement.
        eta: Keep tokens with a probability of at least min(eta, sqrt(eta) * exp(-entropy)).
    """

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    typical_p: float | None = None
    beams: int = 1
    eta: float | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            is_count = name in ("top_k", "beams")
            if value is None and name not in ("temperature", "beams"):
                continue
            is_real = isinstance(value, Real) and not isinstance(value, bool)
            number: Any = value if is_real and (is_integer(value) or not is_count) else math.nan
            requirement, is_valid = {
                "temperature": ("a finite number, 0 or more", 0 <= number < math.inf),
                "top_k": ("an integer, 1 or more", number >= 1),
                "beams": (f"an integer from 1 to {MAX_BEAMS}", 1 <= number <= MAX_BEAMS),
            }.get(name, ("above 0 and at most 1", 0 < number <= 1))
            if not is_valid:
                raise UserError(f"{name} must be {requirement}, not {value!r}.")
            object.__setattr__(self, name, int(value) if is_count else float(value))

    def get_overrides(self) -> dict[str, float]:
        """Return the fields that differ from their defaults, by name."""
        return {name: v for name, v in asdict(self).items() if v != getattr(Decoding, name)}

    def compute_probabilities(self, logits: Tensor) -> Tensor:
        """Return the sampling distribution for `logits`, in their shape (..., vocabulary)."""
        rows = logits.reshape(-1, logits.shape[-1])
        rows = rows.to(torch.promote_types(rows.dtype, torch.float32), copy=True)
        if self.temperature == 0:
            weights = torch.zeros_like(rows).scatter_(1, rows.argmax(1, keepdim=True), 1)
        else:
            weights = self.truncate_weights(self.compute_weights(rows)[0])
        return (weights / weights.sum(1, keepdim=True)).reshape(logits.shape)

    def compute_weights(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Shift `logits`, shape (rows, vocabulary), in place to a row maximum of 0.

        Returns:
            The unnormalised probabilities at this temperature, and the log-normalisers without
            and with the temperature, each of shape (rows, 1).
        """
        weights = logits.sub_(logits.amax(1, keepdim=True)).exp()
        log_sum = tempered_log_sum = weights.sum(1, keepdim=True).log()
        if self.temperature not in (0, 1):
            weights = self.apply_temperature(logits).exp_()
            tempered_log_sum = weights.sum(1, keepdim=True).log()
        return weights, log_sum, tempered_log_sum

    def apply_temperature(self, logits: Tensor) -> Tensor:
        """Return `logits`, already shifted to a maximum of 0, divided by the temperature."""
        # The lower bound prevents 0 / 0 at a temperature that underflows in float32.
        return logits if self.temperature in (0, 1) else logits / max(self.temperature, 1e-30)

    def get_truncations(self) -> set[str]:
        """Return the names of the truncation fields that are set."""
        return self.get_overrides().keys() - {"temperature", "beams"}

    def is_certainly_retained(self, weights: Tensor, tokens: Tensor) -> Tensor:
        """Test, without sorting, a sufficient condition for `tokens` to survive truncation.

        `weights` has shape (rows, vocabulary), `tokens` (rows, 1), and the result (rows,).
        """
        # 1 where a token is at least as probable as the row's token, and 0 elsewhere.
        rank_mask = torch.ge(weights, weights.gather(1, tokens), out=torch.empty_like(weights))
        if self.top_k and self.get_truncations() == {"top_k"}:
            return rank_mask.sum(1) <= self.top_k
        if self.top_p and self.get_truncations() == {"top_p"}:
            mass_above = rank_mask.scatter_(1, tokens, 0).mul_(weights).sum(1)
            return mass_above < (self.top_p - 1e-4) * weights.sum(1)
        return torch.zeros(len(weights), dtype=torch.bool)

    def truncate_weights(self, weights: Tensor) -> Tensor:
        """Zero the truncated tokens in place, and return `weights`.

        `weights` has shape (rows, vocabulary): probabilities scaled to a row maximum of 1.
        """
        if self.top_k is not None and self.top_k < weights.shape[1]:
            _apply_threshold(weights, _sort_rows(weights)[:, -self.top_k, None])
        if self.top_p is not None and self.top_p < 1:
            _apply_top_p(weights, self.top_p)
        if self.min_p is not None:
            _apply_threshold(weights, self.min_p)
        if self.typical_p is not None and self.typical_p < 1:
            _apply_typical_p(weights, self.typical_p)
        if self.eta is not None:
            total = weights.sum(1, keepdim=True)
            entropy = _compute_entropy(weights / total)
            cutoff = (math.sqrt(self.eta) * (-entropy).exp()).clamp(max=self.eta)
            _apply_threshold(weights, torch.minimum(cutoff * total, weights.amax(1, keepdim=True)))
        return weights


def _sort_rows(values: Tensor) -> Tensor:
    # On a CPU, numpy's vectorised sort is about thirty times as fast as torch's.
    return torch.from_numpy(np.sort(values.numpy())) if values.is_cpu else values.sort().values


def _apply_threshold(weights: Tensor, threshold: Tensor | float) -> None:
    weights.mul_(weights >= threshold)


def _compute_entropy(probs: Tensor) -> Tensor:
    return -(probs * probs.clamp(min=1e-37).log()).sum(1, keepdim=True)


def compute_nucleus_sizes(weights: Tensor, top_p: float) -> tuple[Tensor, Tensor]:
    """Count the fewest tokens that hold `top_p` of each row of `weights`, (rows, vocabulary).

    Returns:
        The counts, shape (rows, 1), and `weights` with each row in ascending order.
    """
    sorted_weights = _sort_rows(weights)
    tail_mass = sorted_weights.cumsum(1)  # ascending order minimises the rounding error
    max_tail_mass = (1 - top_p) * (1 + _TOP_P_TOLERANCE) * tail_mass[:, -1:]
    sizes = weights.shape[1] - torch.searchsorted(tail_mass, max_tail_mass, right=True)
    return sizes.clamp(min=1), sorted_weights


def _apply_top_p(weights: Tensor, top_p: float) -> None:
    sizes, sorted_weights = compute_nucleus_sizes(weights, top_p)
    threshold_index = weights.shape[1] - sizes
    threshold = sorted_weights.gather(1, threshold_index)
    _apply_threshold(weights, threshold)
    # Of the tokens tied at the threshold, only as many as `top_p` needs are retained. On a GPU
    # this runs unconditionally, since testing for ties would synchronise with the host.
    excess_count = threshold_index - torch.searchsorted(sorted_weights, threshold)
    if not weights.is_cpu or excess_count.any():
        is_tied = weights == threshold
        weights.masked_fill_(is_tied & (is_tied.cumsum(1, dtype=torch.int32) <= excess_count), 0)


def _apply_typical_p(weights: Tensor, typical_p: float) -> None:
    probs = weights / weights.sum(1, keepdim=True)
    distance = (probs.log() + _compute_entropy(probs)).abs()
    order = torch.from_numpy(np.argsort(distance.numpy())) if weights.is_cpu else distance.argsort()
    last_index = (probs.gather(1, order).cumsum(1) < typical_p).sum(1, keepdim=True)
    max_distance = distance.gather(1, order.gather(1, last_index.clamp(max=weights.shape[1] - 1)))
    weights.mul_(distance <= max_distance)
