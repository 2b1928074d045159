"""Override the process's torch settings that change floating-point results, and restore them."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

import torch

from helpers.lm.fast.undo_log import UndoLog, call_with_undo_log, override_attribute, undo_changes

_AUTOCAST_DEVICE_TYPES = ("cpu", "cuda", "mps")
_BACKENDS: Any = torch.backends
_MATMUL_SCOPES = [_BACKENDS.cuda.matmul, _BACKENDS.mkldnn.matmul]
# The objects that have `fp32_precision`, parents first. The value "none" inherits the parent's.
_PRECISION_SCOPES = [_BACKENDS, _BACKENDS.cudnn, _BACKENDS.mkldnn, *_MATMUL_SCOPES]
_PRECISION_SCOPES += [_BACKENDS.cudnn.conv, _BACKENDS.mkldnn.conv]

# All settings but autocast are global, so the first call overrides them and the last restores them.
_lock = threading.RLock()
_active_calls: set[object] = set()
_global_undo_log: UndoLog = []


def with_default_precision[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` under `override_precision_settings`."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        return call_with_undo_log(override_precision_settings, partial(function, *args, **kwargs))

    return wrapper


def override_precision_settings(undo_log: UndoLog) -> None:
    """Disable autocast and TF32 and default to float32, appending the inverses to `undo_log`."""
    for device_type in filter(torch.is_autocast_enabled, _AUTOCAST_DEVICE_TYPES):
        undo_log.append(partial(torch.set_autocast_enabled, device_type, True))
        torch.set_autocast_enabled(device_type, False)
    call_id = object()
    undo_log.append(partial(_release_global_settings, call_id))
    with _lock:
        _active_calls.add(call_id)
        _override_global_settings(_global_undo_log)


def _release_global_settings(call_id: object) -> None:
    with _lock:
        _active_calls.discard(call_id)
        if not _active_calls:
            undo_changes(_global_undo_log)


def _override_global_settings(undo_log: UndoLog) -> None:
    if torch.get_default_dtype() != torch.float32:
        undo_log.append(partial(torch.set_default_dtype, torch.get_default_dtype()))
        torch.set_default_dtype(torch.float32)
    if _BACKENDS.cuda.matmul.allow_fp16_accumulation:
        override_attribute(undo_log, _BACKENDS.cuda.matmul, "allow_fp16_accumulation", False)

    matmul_precision = "highest"
    with suppress(RuntimeError):  # the user has set `fp32_precision` instead
        matmul_precision = torch.get_float32_matmul_precision()
    for scope in _PRECISION_SCOPES:
        if scope.fp32_precision != "ieee":  # a scope that inherits is not written to
            override_attribute(undo_log, scope, "fp32_precision", "ieee")
        elif scope in _MATMUL_SCOPES and matmul_precision != "highest":
            undo_log.append(partial(setattr, scope, "fp32_precision", "none"))
    # torch raises if this older setting disagrees with `_MATMUL_SCOPES`, which it also writes to.
    if matmul_precision != "highest":
        undo_log.append(partial(torch.set_float32_matmul_precision, matmul_precision))
        torch.set_float32_matmul_precision("highest")
