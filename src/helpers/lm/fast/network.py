"""A transformers model with its forward pass split at the output layer.

The output layer is most of a small model's work and memory, and scoring needs it at few positions.
Hooks make the split, so that no architecture is written out again here.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from helpers.lm.fast import hooks, kernels


class _StopForward(Exception):
    """Stops a forward pass at the output layer."""


class Network:
    """`hidden` and then `logits` are one forward pass. Call them in inference state.

    Args:
        model: A transformers causal language model.
        dtype: None if the library owns `model`. Otherwise the user owns it: its layers are not
            swapped, and lower-precision weights are upcast to `dtype` during each call.
    """

    def __init__(self, model: Any, dtype: torch.dtype | None) -> None:
        self.model, self.dtype, self.is_user_owned = model, dtype or model.dtype, dtype is not None
        if not self.is_user_owned:
            model.eval()
            kernels.optimise_layers(model)
        self.in_inference_state = False
        self.has_user_hooks = False  # whether the user's own code runs inside the model
        self._layers: list[nn.Module] = []
        self._probes: dict[Callable[..., Any], Any] = {}
        self._packed: tuple[str | None, dict[Any, Tensor]] = None, {}
        self._weights_hash: str | None = None

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def head(self) -> nn.Module:
        return self.model.get_output_embeddings()

    def begin_call(self, layers: list[nn.Module]) -> None:
        """Invalidate state that the user may have changed. `layers` are the model's modules."""
        self.has_user_hooks, self._weights_hash = hooks.has_user_hooks(layers), None
        if layers != self._layers:  # a layer was swapped, or an adapter added
            self._probes, self._packed = {}, (None, {})
            self._layers = layers

    def run_probe[T](self, probe: Callable[["Network"], T]) -> T:
        """Return `probe(self)`, memoised until the model's layers change."""
        if probe not in self._probes:
            self._probes[probe] = probe(self)
        return self._probes[probe]

    def hash_weights(self) -> str:
        """Return a hash of the current weights, memoised while in inference state."""
        if self._weights_hash is None or not self.in_inference_state:
            self._weights_hash = kernels.hash_tensors(self.model.parameters())
        return self._weights_hash

    def use_packed_weights(self) -> None:
        """On a CPU, use oneDNN's packed weights until inference state ends."""
        if self.device.type != "cpu" or self.is_user_owned or self.has_user_hooks:
            return
        if self._packed[0] != self.hash_weights():
            self._packed = None, {}  # free the old copy first
            self._packed = self.hash_weights(), kernels.pack_weights(self.model)
        kernels.attach_packed_weights(self._packed[1])

    def to_device(self, *arrays: np.ndarray) -> list[Tensor]:
        """Copy `arrays` to the model's device, asynchronously on CUDA."""
        is_cuda = self.device.type == "cuda"
        return [torch.from_numpy(array).to(self.device, non_blocking=is_cuda) for array in arrays]

    def compute_hidden_states(self, ids: Tensor, **inputs: Any) -> Tensor:
        """Return the output layer's input, of shape (batch, length, hidden_size).

        `ids` has the shape (batch, length). `inputs` are further keywords for the model.
        """
        captured = []

        def capture_input(_: nn.Module, args: tuple[Tensor, ...]) -> None:
            captured.append(args[0])
            raise _StopForward

        with hooks.register_pre_hook(self.head, capture_input), suppress(_StopForward):
            self.model(input_ids=ids, **{"use_cache": False} | inputs)
        return captured[0]

    def iter_logits(self, hidden: Tensor, width: int) -> Iterator[Tensor]:
        """Yield the logits of `hidden`, of shape (rows, hidden_size), in slices of the vocabulary.

        A slice has the shape (rows, width), or covers the whole vocabulary if the model scales or
        caps its logits or has user hooks.
        """
        if self.has_user_hooks or not self.run_probe(_has_linear_head):
            # Run one token and substitute `hidden`, so the model does its own scaling or capping.
            with hooks.register_pre_hook(self.head, lambda *_: hidden[None]):
                ids = torch.zeros((1, 1), dtype=torch.long, device=self.device)
                logits = self.model(input_ids=ids, use_cache=False).logits[0]
            yield logits
            return
        head: Any = self.head
        hidden = hidden.to(head.weight.device)
        if width >= len(head.weight):
            yield head(hidden)
            return
        for start in range(0, len(head.weight), width):
            bias = None if head.bias is None else head.bias[start : start + width]
            yield kernels.linear(hidden, head.weight[start : start + width], bias)


@torch.inference_mode()
def _has_linear_head(lm: Network) -> bool:
    """Return whether the logits are one matrix product, with no scaling or capping after it."""
    injected = []

    def inject_logits(_: nn.Module, __: object, output: Tensor) -> Tensor:
        injected.append(torch.linspace(-200, 200, output.shape[-1]).to(output))
        return injected[0].expand_as(output).clone()

    with hooks.register_post_hook(lm.head, inject_logits):
        ids = torch.ones((1, 1), dtype=torch.long, device=lm.device)
        logits = lm.model(input_ids=ids, use_cache=False).logits[0, 0]
    is_unchanged = torch.equal(logits.float().cpu(), injected[0].float().cpu())
    return is_unchanged and type(lm.head) in (kernels.Linear, nn.Linear)
