"""Device selection, and the settings under which transformers loads and saves a model."""

import gc
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers.utils.logging import set_tqdm_hook

from helpers.errors import UserError
from helpers.progress import TQDM_OPTIONS

GPU_WEIGHT_FRACTION = 0.85  # of free memory, for weights; the rest is for batches
# Without these, transformers downloads and runs hub kernels, by default or if a config names one.
NO_HUB_KERNELS = {"use_kernels": False, "attn_implementation": None, "experts_implementation": None}
os.environ.setdefault("USE_HUB_KERNELS", "0")  # RWKV and some quantisers read only this variable
# Otherwise transformers asks a web service to convert a hub model that has only .bin weights.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")


@contextmanager
def delay_progress_bars() -> Iterator[None]:
    """Give transformers' progress bars our delay, so that a quick load or save shows none."""
    previous_hook = set_tqdm_hook(
        lambda factory, args, options: factory(*args, **options | TQDM_OPTIONS)
    )
    try:
        yield
    finally:
        set_tqdm_hook(previous_hook)


def resolve_device(device: str) -> str:
    """Return `device` if it is available, or for "auto" the first of CUDA, MPS and the CPU."""
    available = []
    if torch.cuda.is_available():
        available += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    elif device == "auto" and torch.cuda.device_count():
        message = "There is a GPU, but torch cannot use it: check its driver. Running on the CPU."
        warnings.warn(message, stacklevel=2)
    if torch.backends.mps.is_available():
        available.append("mps")
    available.append("cpu")
    if device == "auto":
        device = available[0]
    if device not in available:
        raise UserError(f"No device {device!r} here. Choose from auto, {', '.join(available)}.")
    return device


def get_device_options(device: str, dtype: str) -> dict[str, Any]:
    """Return the `from_pretrained` keywords that load a model in `dtype` on `device`."""
    device = resolve_device(device)
    if (device, dtype) == ("mps", "float64"):
        raise UserError("MPS has no float64. Use device='cpu', or dtype='float32'.")
    if device != "cuda":
        return {"device_map": device}
    # "sequential" fills one GPU before the next, so a model that fits on one stays on one.
    gc.collect()
    torch.cuda.empty_cache()  # otherwise a deleted model's memory still counts as in use
    gpu_indices = range(torch.cuda.device_count())
    max_memory = {
        index: int(GPU_WEIGHT_FRACTION * torch.cuda.mem_get_info(index)[0]) for index in gpu_indices
    }
    return {"device_map": "sequential", "max_memory": max_memory}
