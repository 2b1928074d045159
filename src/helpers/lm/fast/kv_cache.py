"""A preallocated key-value cache, in which an explicit mask selects the keys of each query."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from transformers import Cache
from transformers.cache_utils import DynamicLayer

from helpers.lm.fast.network import Network

# Takes a layer's first keys or values, and returns a buffer for all of them.
type AllocateBuffer = Callable[[Tensor], Tensor]
# Takes a buffer and new keys or values, writes them, and returns those to attend to.
type UpdateBuffer = Callable[[Tensor, Tensor], Tensor]


class _CacheLayer(DynamicLayer):
    is_initialized: bool

    def __init__(self, callbacks: SimpleNamespace) -> None:
        super().__init__()
        self.callbacks = callbacks

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.keys, self.values = self.callbacks.allocate(keys), self.callbacks.allocate(values)
            self.is_initialized = True
        return self.callbacks.update(self.keys, keys), self.callbacks.update(self.values, values)

    def get_seq_length(self) -> int:
        return 0  # positions and masks are always passed explicitly


class KeyValueCache:
    """Runs `lm` with key and value buffers that `allocate` creates.

    No callback may refer to the cache's owner: the reference cycle would delay freeing the buffers.
    """

    def __init__(self, lm: Network, allocate: AllocateBuffer) -> None:
        self.lm, self._callbacks = lm, SimpleNamespace(allocate=allocate)
        self._cache = Cache(layer_class_to_replicate=partial(_CacheLayer, self._callbacks))
        # A LoRA wrapper hides the signature of the model's `forward`.
        model = lm.model.get_base_model() if hasattr(lm.model, "get_base_model") else lm.model
        parameters = inspect.signature(model.forward).parameters
        cache_keyword = "cache" if "cache" in parameters else "past_key_values"
        self._inputs = {cache_keyword: self._cache, "use_cache": True}

    def prefill(self, ids: Tensor, update: UpdateBuffer) -> Tensor:
        """Return the hidden states of `ids`, shape (rows, tokens), under the causal mask.

        `update` writes each layer's keys and values to its buffers.
        """
        self._callbacks.update = update
        return self.lm.compute_hidden_states(ids, **self._inputs)

    def extend(self, ids: Tensor, positions: Tensor, mask: Tensor, update: UpdateBuffer) -> Tensor:
        """Return the hidden states of further tokens, shape (rows, tokens, hidden_size).

        Args:
            ids: Token ids, shape (rows, tokens).
            positions: Their position ids, in the same shape.
            mask: Shape (rows, tokens, keys). True where a token attends to a key.
            update: Writes each layer's keys and values to its buffers.
        """
        self._callbacks.update = update
        bias = torch.where(mask[:, None], 0.0, -torch.inf).to(self.lm.model.dtype)
        return self.lm.compute_hidden_states(
            ids, attention_mask=bias, position_ids=positions, **self._inputs
        )

    def get_buffers(self) -> list[Tensor]:
        """Return the key buffer and the value buffer of every initialised layer."""
        layers = (layer for layer in self._cache.layers if layer.is_initialized)
        return [buffer for layer in layers for buffer in (layer.keys, layer.values)]
