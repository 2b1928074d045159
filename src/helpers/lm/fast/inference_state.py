"""Put a model that other threads or the user's code share into inference state, and restore it."""

from collections.abc import Callable
from functools import partial, wraps
from threading import RLock
from typing import Any, Concatenate
from weakref import WeakKeyDictionary

from torch import nn

from helpers.errors import UserError
from helpers.lm.fast import attention, hooks, kernels
from helpers.lm.fast.network import Network
from helpers.lm.fast.precision import override_precision_settings
from helpers.lm.fast.undo_log import UndoLog, call_with_undo_log, override_attribute

_locks: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()


def with_inference_state[**P, T](
    function: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], T]:
    """Run `function(lm, ...)` under the model's lock, in evaluation mode and in `lm.dtype`.

    Autocast, TF32 and the default dtype are overridden for the duration of the call.
    """

    @wraps(function)
    def wrapper(lm: Any, *args: P.args, **kwargs: P.kwargs) -> T:
        if not isinstance(lm, Network):
            raise UserError(f"lm must be what load_model returns, not {lm!r:.60}.")
        # An adapter's wrapper and its base model share one embedding layer, and so one lock.
        with _locks.setdefault(lm.model.get_input_embeddings(), RLock()):
            if lm.in_inference_state:
                return function(lm, *args, **kwargs)
            return call_with_undo_log(
                partial(_enter_inference_state, lm), partial(function, lm, *args, **kwargs)
            )

    return wrapper


def _enter_inference_state(lm: Network, undo_log: UndoLog) -> None:
    override = partial(override_attribute, undo_log)
    layers = list(lm.model.modules())
    override_precision_settings(undo_log)
    override(lm, "in_inference_state", True)
    lm.begin_call(layers)
    for layer in layers:
        if layer.training:  # dropout would make the results random
            override(layer, "training", False)
    if lm.is_user_owned and get_attention_implementation(lm.model.config):
        override(
            lm.model.config, "_attn_implementation", get_attention_implementation(lm.model.config)
        )
    if lm.is_user_owned:
        for tensor in [*lm.model.parameters(), *lm.model.buffers()]:
            if tensor.is_floating_point() and tensor.dtype.itemsize in range(2, lm.dtype.itemsize):
                override(tensor, "data", tensor.data.to(lm.dtype))
    undo_log.append(partial(_remove_optimisations, lm, layers))


def _remove_optimisations(lm: Network, layers: list[nn.Module]) -> None:
    hooks.remove_internal_hooks(layers)
    kernels.detach_packed_weights(layers)
    attention.restore_attention_implementation(lm.model)


def get_attention_implementation(config: Any) -> str | None:
    """Return "eager" if `config` soft-caps attention, which torch's fused kernel omits."""
    return "eager" if getattr(config.get_text_config(), "attn_logit_softcapping", None) else None
