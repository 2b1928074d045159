"""Prefix sharing: compute a batch's matrix products once for each unique prefix of its texts.

In a causal model, texts with a common prefix have the same hidden states over that prefix. Each
position-wise layer therefore receives only the unique prefixes, without padding, and its output is
scattered back. Attention receives the full batch, so no architecture needs a custom mask.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from helpers.lm.fast import hooks
from helpers.lm.fast.kernels import LINEAR_LAYERS
from helpers.lm.fast.network import Network

MIN_TOKENS_FOR_PREFIX_SHARING = 64  # in a smaller batch, reading the weights dominates the time


@dataclass
class _PositionwiseLayers:
    inner: list[nn.Module]
    final: list[nn.Module]  # after the last attention layer, where no position affects another


def find_unique_prefixes(ids: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the unique prefixes of a batch. Only adjacent rows are compared, so sort the rows.

    Args:
        ids: Right-padded token ids, shape (rows, tokens).
        lengths: Shape (rows,). The length of each row without padding.

    Returns:
        The flat position at which each unique prefix first ends, shape (prefixes,), and the index
        of the prefix that ends at each flat position, shape (rows * tokens,).
    """
    is_token = np.arange(ids.shape[1]) < lengths[:, None]
    is_new = is_token.copy()
    is_new[1:] &= ~np.logical_and.accumulate((ids[1:] == ids[:-1]) & is_token[:-1], axis=1)
    prefix_indices = np.where(is_new, is_new.cumsum().reshape(is_new.shape) - 1, 0)
    return np.flatnonzero(is_new), np.maximum.accumulate(prefix_indices, axis=0).ravel()


def compute_prefix_states(
    lm: Network,
    ids: np.ndarray,
    prefix_positions: np.ndarray,
    prefix_indices: np.ndarray,
    output_prefixes: np.ndarray,
) -> Tensor:
    """Return the hidden state after each of `output_prefixes`, shape (outputs, hidden_size).

    Args:
        lm: The model.
        ids: Right-padded token ids, shape (rows, tokens).
        prefix_positions: The flat position at which each unique prefix first ends.
        prefix_indices: The index of the unique prefix that ends at each flat position.
        output_prefixes: Indices of unique prefixes, shape (outputs,).
    """
    with ExitStack() as stack:
        # A user's hook must receive every position, in the batch's layout.
        if ids.size >= MIN_TOKENS_FOR_PREFIX_SHARING and not lm.has_user_hooks:
            positionwise = lm.run_probe(_find_positionwise_layers)
            outputs = np.unique(output_prefixes)
            output_indices = np.searchsorted(outputs, prefix_indices).clip(max=len(outputs) - 1)
            for layers, positions, inverse in [
                (positionwise.inner, prefix_positions, prefix_indices),
                (positionwise.final, prefix_positions[outputs], output_indices),
            ]:
                if len(positions) < 0.97 * ids.size:  # otherwise copying costs more than it saves
                    gather_index, scatter_index = lm.to_device(positions, inverse)
                    stack.enter_context(
                        _restrict_positions(layers, gather_index, scatter_index, ids.shape)
                    )
        tokens, rows = lm.to_device(ids, prefix_positions[output_prefixes])
        hidden = lm.compute_hidden_states(tokens).flatten(0, 1)
    return hidden[rows.to(hidden.device)]


@contextmanager
def _restrict_positions(
    layers: list[nn.Module], gather_index: Tensor, scatter_index: Tensor, shape: tuple[int, ...]
) -> Iterator[None]:
    """Run `layers` on the positions `gather_index` only, and expand their output to `shape`."""

    def gather_input(_: nn.Module, args: tuple[Tensor]) -> Tensor:
        return args[0].flatten(0, 1).index_select(0, gather_index.to(args[0].device))[None]

    def scatter_output(_: nn.Module, __: object, output: Tensor) -> Tensor:
        return output[0].index_select(0, scatter_index.to(output.device)).unflatten(0, shape)

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(hooks.register_pre_hook(layer, gather_input))
            stack.enter_context(hooks.register_post_hook(layer, scatter_output))
        yield


def _find_positionwise_layers(lm: Network) -> _PositionwiseLayers:
    """Run the model with injected NaNs, whose propagation shows which layers mix positions."""
    ids = torch.arange(1, 7, device=lm.device).view(2, 3)
    inputs: dict[nn.Module, list[Tensor | None]] = {}

    def record_input(layer: nn.Module, args: tuple[Any, ...], kwargs: Any, output: Any) -> None:
        is_unary = len(args) == 1 and not kwargs and isinstance(output, Tensor)
        has_batch_shape = is_unary and args[0].shape[:-1] == output.shape[:-1] == ids.shape
        inputs.setdefault(layer, []).append(args[0] if has_batch_shape else None)

    with ExitStack() as stack:
        for name, layer in lm.model.named_modules():
            weighted = [child for child in layer.modules() if list(child.parameters(recurse=False))]
            is_linear = all(type(child) in LINEAR_LAYERS for child in weighted)
            if weighted and is_linear and (weighted == [layer] or name.endswith(".mlp")):
                stack.enter_context(hooks.register_post_hook(layer, record_input, with_kwargs=True))
        lm.compute_hidden_states(ids)

    def is_positionwise(layer: nn.Module, calls: list[Tensor | None]) -> bool:
        if len(calls) > 1 or calls[0] is None:
            return False
        return not layer(_mask_with_nan(calls[0]))[:, -1].isnan().any()

    candidates = [layer for layer, calls in inputs.items() if is_positionwise(layer, calls)]
    nested = {child for layer in candidates for child in layer.modules() if child is not layer}
    layers = _PositionwiseLayers([layer for layer in candidates if layer not in nested], [])
    while layers.inner:
        with hooks.register_post_hook(
            layers.inner[-1], lambda _, __, output: _mask_with_nan(output)
        ):
            if lm.compute_hidden_states(ids)[:, -1].isnan().any():
                break
        layers.final.append(layers.inner.pop())
    return layers


def _mask_with_nan(states: Tensor) -> Tensor:
    """Return a copy of `states` with NaN at every position but the last."""
    states = states.clone()
    states[:, :-1] = torch.nan
    return states
