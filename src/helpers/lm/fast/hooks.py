"""Thread-local forward hooks, distinguishable from the hooks that a user registers."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from torch import nn
from torch.nn.modules import module as torch_modules
from torch.utils.hooks import RemovableHandle


class _ThreadLocalHook:
    """Calls `callback` only in the thread that created the hook."""

    def __init__(self, callback: Callable[..., Any]) -> None:
        self.callback, self.thread_id = callback, threading.get_ident()

    def __call__(self, *args: Any) -> Any:
        return self.callback(*args) if threading.get_ident() == self.thread_id else None


def register_pre_hook(layer: nn.Module, callback: Callable[..., Any]) -> RemovableHandle:
    """Register `callback` as a thread-local forward pre-hook of `layer`. Returns its handle."""
    return layer.register_forward_pre_hook(_ThreadLocalHook(callback))


def register_post_hook(
    layer: nn.Module, callback: Callable[..., Any], with_kwargs: bool = False
) -> RemovableHandle:
    """Register `callback` as a thread-local forward hook of `layer`. Returns its handle.

    With `with_kwargs`, it also receives the layer's keyword arguments.
    """
    return layer.register_forward_hook(_ThreadLocalHook(callback), with_kwargs=with_kwargs)


def remove_internal_hooks(layers: Iterable[nn.Module]) -> None:
    """Remove this module's hooks from `layers`.

    A KeyboardInterrupt can arrive between a hook's registration and the `with` that removes it.
    """
    for layer in layers:
        for hooks in (layer._forward_pre_hooks, layer._forward_hooks):
            if hooks:
                for key in [k for k, hook in hooks.items() if isinstance(hook, _ThreadLocalHook)]:
                    del hooks[key]
                    layer._forward_hooks_with_kwargs.pop(key, None)


def has_user_hooks(layers: Iterable[nn.Module]) -> bool:
    """Return whether `layers` run user code, as a hook or as an overridden `forward`."""
    callbacks = [
        *torch_modules._global_forward_pre_hooks.values(),
        *torch_modules._global_forward_hooks.values(),
    ]
    for layer in layers:
        if layer._forward_pre_hooks or layer._forward_hooks:
            callbacks += [*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()]
        # accelerate overrides `forward` only to move tensors between devices.
        if "forward" in vars(layer) and not hasattr(layer, "_hf_hook"):
            callbacks.append(layer.forward)
    # transformers leaves its own hooks registered after a call with output_hidden_states.
    return any(
        not str(getattr(hook, "__module__", "")).startswith("transformers.") for hook in callbacks
    )
