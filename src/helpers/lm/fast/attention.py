"""Attention for a single query token on a CPU.

torch's kernel runs a separate matrix product for every batch row and head, which takes twice as
long as reading the key-value cache. Two sparse operators process all rows and heads at once.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

_IMPLEMENTATION_NAME = "one_token"


@contextmanager
def use_single_query_attention(model: Any) -> Iterator[None]:
    """Switch `model` to the sparse implementation, if it uses SDPA in float32 on a CPU."""
    uses_sdpa = model.config._attn_implementation == "sdpa"
    if uses_sdpa and model.device.type == "cpu" and model.dtype == torch.float32:
        model.config._attn_implementation = _IMPLEMENTATION_NAME
    try:
        yield
    finally:
        restore_attention_implementation(model)


def restore_attention_implementation(model: Any) -> None:
    """Switch `model` back to SDPA if the sparse implementation is active."""
    if model.config._attn_implementation == _IMPLEMENTATION_NAME:
        model.config._attn_implementation = "sdpa"


@lru_cache(maxsize=1)
def _build_sparsity_pattern(
    query_count: int, group_size: int, key_count: int, capacity: int
) -> tuple[Tensor, Tensor]:
    """Return the flattened cache rows that each query reads, as indices and as a CSR matrix."""
    slots = (torch.arange(query_count) // group_size * capacity)[:, None] + torch.arange(key_count)
    row_offsets = torch.arange(query_count + 1) * key_count
    csr_arrays = row_offsets, slots.flatten(), torch.zeros(query_count * key_count)
    with warnings.catch_warnings(action="ignore"):  # torch warns that sparse tensors are in beta
        shape = query_count, int(slots[-1, -1]) + 1
        return slots, torch.sparse_csr_tensor(*csr_arrays, shape, check_invariants=False)


def _compute_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor, **kwargs: Any
) -> tuple[Tensor, None]:
    batch_size, head_count, query_length, head_dim = query.shape
    _, kv_head_count, key_count, _ = key.shape
    capacity = key.stride(1) // head_dim
    strides = kv_head_count * capacity * head_dim, capacity * head_dim, head_dim, 1
    is_unsupported = any(
        kwargs.get(name) is not None for name in ("position_bias", "softcap", "s_aux")
    )
    if query_length > 1 or is_unsupported or not key.stride() == value.stride() == strides:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)
    slots, pattern = _build_sparsity_pattern(
        batch_size * head_count, head_count // kv_head_count, key_count, capacity
    )
    flat_shape = pattern.shape[1], head_dim
    keys, values = (tensor.as_strided(flat_shape, (head_dim, 1)) for tensor in (key, value))
    scale = kwargs.get("scaling") or head_dim**-0.5
    scores = torch.sparse.sampled_addmm(pattern, query.reshape(-1, head_dim), keys.T, alpha=scale)
    scores = scores.values().view(batch_size, head_count, 1, key_count) + attention_mask
    weights = scores.softmax(3).view(-1, key_count)
    output = torch.nn.functional.embedding_bag(
        slots, values, mode="sum", per_sample_weights=weights
    )
    return output.view(batch_size, 1, head_count, head_dim), None


AttentionInterface.register(_IMPLEMENTATION_NAME, _compute_attention)
