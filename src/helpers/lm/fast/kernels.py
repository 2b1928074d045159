"""Faster arithmetic on x86 processors, under an otherwise unchanged model.

torch sends float32 matrix products to MKL, which uses no AVX-512 on AMD processors and so runs at
half of oneDNN's rate. With only AVX2, MKL is the faster of the two once it has enough rows.
"""

import math
import os
from collections.abc import Iterable
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from helpers.cache import hash_bytes

# oneDNN and torch each keep a kernel for every batch shape, 1,024 by default: a gigabyte in all.
for _cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache, "64")

_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
MIN_MKL_ROWS = 128  # rows per thread from which MKL is faster
MIN_UPCAST_ROWS = 8  # with fewer, upcasting a matrix costs more than it saves
# Bytes that generation may take for a second copy of the weights, and again for keys and values.
MEMORY_BUDGET = min(psutil.virtual_memory().total // 6, 4 * 2**30)


def _supports_onednn(x: Tensor) -> bool:
    # oneDNN's operator has no gradient.
    return _HAS_ONEDNN and x.is_cpu and x.dtype == torch.float32 and not torch.is_grad_enabled()


def _count_rows(x: Tensor) -> int:
    return math.prod(x.shape[:-1])


def _prefers_onednn(x: Tensor) -> bool:
    return _supports_onednn(x) and (
        _HAS_AVX512 or _count_rows(x) < MIN_MKL_ROWS * torch.get_num_threads()
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return `x @ weight.T + bias`, for `x` of shape (..., in) and `weight` of shape (out, in)."""
    if (
        _HAS_ONEDNN
        and not _HAS_AVX512
        and x.is_cpu
        and x.itemsize == 2
        and _count_rows(x) >= MIN_UPCAST_ROWS
    ):
        # AVX2 has no 16-bit products. torch too sums in float32 and rounds once, but far slower.
        float_bias = None if bias is None else bias.float()
        return linear(x.float(), weight.float(), float_bias).to(x.dtype)
    if _prefers_onednn(x):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return nn.functional.linear(x, weight, bias)


def _apply_layer(layer: Any, x: Tensor, weight: Tensor) -> Tensor:
    packed = layer.packed  # read once: another thread may delete it
    return linear(x, packed if packed is not None and _prefers_onednn(x) else weight, layer.bias)


class Linear(nn.Linear):
    packed: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        return _apply_layer(self, x, self.weight)


class _Conv1D(Conv1D):
    packed: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        return _apply_layer(self, x, self.weight.t())


class _Gelu(NewGELUActivation):
    def forward(self, x: Tensor) -> Tensor:
        """Return GELU of `x` from one kernel, or on a CPU, where tanh is slow, from a sigmoid."""
        if not _supports_onednn(x):
            return nn.functional.gelu(x, approximate="tanh")
        scale = math.sqrt(8 / math.pi)
        return (
            torch.addcmul(x.new_tensor(scale), x, x, value=0.044715 * scale)
            .mul_(x)
            .sigmoid_()
            .mul_(x)
        )


LINEAR_LAYERS = (Linear, _Conv1D, nn.Linear, Conv1D)
_OPTIMISED_CLASSES = {nn.Linear: Linear, Conv1D: _Conv1D, NewGELUActivation: _Gelu}


def optimise_layers(model: nn.Module) -> None:
    """Swap the layers of `model` for equivalent subclasses, if it is on a CPU or CUDA device.

    Parameters keep their names, shapes and values. Other devices keep transformers' layers: on
    MPS, `linear` with a transposed weight is reported to give wrong results.
    """
    if not all(weight.is_cpu or weight.is_cuda for weight in model.parameters()):
        return
    for module in model.modules():
        if type(module) is Conv1D and module.weight.is_cpu:
            # Lay the matrix out in memory as nn.Linear does, which oneDNN reads faster.
            weight: Any = module.weight
            weight.data = weight.data.t().contiguous().t()
        module.__class__ = _OPTIMISED_CLASSES.get(type(module), type(module))


def hash_tensors(tensors: Iterable[Tensor]) -> str:
    """Return a hash of the bytes of `tensors`. A transposed matrix is read without a copy."""
    contiguous = (w.t() if w.ndim == 2 and not w.is_contiguous() else w for w in tensors)
    return hash_bytes(w.detach().reshape(-1).view(torch.uint8).cpu().numpy() for w in contiguous)


def pack_weights(model: nn.Module) -> dict[Any, Tensor]:
    """Return each linear layer of `model` with a copy of its weight in oneDNN's packed layout.

    That layout is a third faster for a few dozen rows. The result is empty if the copies would
    exceed the memory budget, or if oneDNN does not apply.
    """
    layers: list[Any] = [module for module in model.modules() if type(module) in (Linear, _Conv1D)]
    weights = {m: m.weight if type(m) is Linear else m.weight.t() for m in layers}
    if (
        not all(map(_supports_onednn, weights.values()))
        or sum(w.nbytes for w in weights.values()) > MEMORY_BUDGET
    ):
        return {}
    return {m: torch.ops.mkldnn._reorder_linear_weight(w.detach(), 64) for m, w in weights.items()}


def attach_packed_weights(packed: dict[Any, Tensor]) -> None:
    """Make each layer in `packed` use its packed weight, until those are detached."""
    for layer, weight in packed.items():
        layer.packed = weight


def detach_packed_weights(layers: list[nn.Module]) -> None:
    """Detach packed weights from `layers`, so that changes to their parameters take effect."""
    for layer in layers:
        vars(layer).pop("packed", None)
