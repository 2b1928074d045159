"""Load a causal model from the hub or a directory, or wrap one that is in memory."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
)
from transformers.utils import cached_file

from helpers.errors import Parameter, UserError, check_flag
from helpers.lm.fast import get_attention_implementation, with_default_precision
from helpers.lm.hub import (
    ADAPTER_CONFIG,
    MODEL_CONFIG,
    pin_cached_revision,
    resolve_model,
    to_user_error,
)
from helpers.lm.model import LanguageModel, make_non_causal_error
from helpers.lm.runtime import NO_HUB_KERNELS, delay_progress_bars, get_device_options

DTYPES = ("float32", "bfloat16", "float16", "float64")


@dataclass(frozen=True)
class _Checkpoint:
    """A resolved hub id or directory. `hub_options` are keywords for `from_pretrained`."""

    name: str
    revision: str | None
    commit: str | None
    hub_options: dict[str, Any]

    def has_file(self, filename: str) -> bool:
        options = self.hub_options | {"_raise_exceptions_for_missing_entries": False}
        try:
            return cached_file(self.name, filename, **options) is not None
        except OSError:  # offline and not cached; loading the file reports any other cause
            return False


@with_default_precision
def load_model(
    model: Any,
    revision: str | None = None,
    device: str = "auto",
    dtype: str = "float32",
    *,
    tokenizer: Any = None,
    window: int | None = None,
    start_token: bool = True,
    trust_remote_code: bool = False,
) -> LanguageModel:
    """Load a causal language model.

    Args:
        model: A hub id or a directory, of a model or of a PEFT adapter, or a model in memory.
        revision: A hub branch, tag or commit, such as Pythia's "step128".
        device: "auto", "cpu", "mps", "cuda" (as many GPUs as the model needs) or "cuda:N".
        dtype: The dtype of the arithmetic, regardless of the checkpoint's. 16-bit dtypes can change
            surprisal by several bits.
        tokenizer: A tokenizer, or another hub id or directory to load it from.
        window: The maximum number of tokens in one forward pass. By default the model's context
            length, up to 4,096.
        start_token: False scores the bare text, and leaves its first word without a value.
        trust_remote_code: Whether the model's repository may run its own Python code.

    Returns:
        The model and its tokenizer, for the scoring and generation functions.
    """
    if dtype not in DTYPES:
        raise UserError(Parameter("dtype"), f" must be one of {', '.join(DTYPES)}, not {dtype!r}.")
    check_flag("start_token", start_token)
    check_flag("trust_remote_code", trust_remote_code)
    if isinstance(tokenizer, str | Path):
        tokenizer = load_tokenizer(tokenizer, None, trust_remote_code) if tokenizer else None
    if isinstance(model, torch.nn.Module):
        _check_in_memory_model(model, tokenizer, revision, device, dtype)
        config: Any = model.config
        name = f"a {config.model_type} model in memory"
        return LanguageModel(
            model, tokenizer, name, None, window, start_token, getattr(torch, dtype)
        )

    model_options = get_device_options(device, dtype) | {"dtype": getattr(torch, dtype)}
    checkpoint = base = _resolve_checkpoint(model, revision, trust_remote_code)
    if not checkpoint.has_file(MODEL_CONFIG) and checkpoint.has_file(ADAPTER_CONFIG):
        base = _resolve_adapter_base(checkpoint, trust_remote_code)
    config = _load_config(base)
    if tokenizer is None:
        has_tokenizer = base is checkpoint or checkpoint.has_file("tokenizer_config.json")
        tokenizer = _load_tokenizer(checkpoint if has_tokenizer else base)
    network = _load_weights(base, config, model_options)
    if base is not checkpoint:
        network = _load_adapter(network, checkpoint)
    # An adapter's commit does not identify the base weights, so its fingerprint is cited instead.
    commit = checkpoint.commit if base is checkpoint else None
    return LanguageModel(network, tokenizer, checkpoint.name, commit, window, start_token)


def _resolve_checkpoint(
    model: str | Path, revision: str | None, trust_remote_code: bool
) -> _Checkpoint:
    name, commit, is_local = resolve_model(model, revision)
    hub_options = {
        "revision": pin_cached_revision(name, revision, commit),
        "local_files_only": is_local,
        "trust_remote_code": trust_remote_code,
    }
    return _Checkpoint(name, revision, commit, hub_options)


def _load_config(checkpoint: _Checkpoint) -> Any:
    name = checkpoint.name
    try:
        config = AutoConfig.from_pretrained(name, **checkpoint.hub_options)
    except (OSError, ValueError) as error:
        raise to_user_error(error, name, checkpoint.revision) from error
    is_masked = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(
        config, "is_decoder", False
    )
    if is_masked or getattr(config, "is_encoder_decoder", False):
        raise make_non_causal_error(name)
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING and not hasattr(config, "auto_map"):
        description = "multimodal model" if config.get_text_config() is not config else "model"
        raise UserError(
            f"{name} is a {description} of type {config.model_type!r}, which transformers cannot "
            "load as a causal language model. Choose a text-only, left-to-right checkpoint."
        )
    return config


def _load_weights(checkpoint: _Checkpoint, config: Any, model_options: dict[str, Any]) -> Any:
    name = checkpoint.name
    options = checkpoint.hub_options | model_options | NO_HUB_KERNELS
    options["attn_implementation"] = get_attention_implementation(config)
    try:
        with delay_progress_bars():
            network, loading_info = AutoModelForCausalLM.from_pretrained(
                name, output_loading_info=True, **options
            )
    except Exception as error:  # each weight format and quantiser raises its own classes
        user_error = to_user_error(error, name, checkpoint.revision)
        quantization = getattr(config, "quantization_config", None)
        if quantization and type(user_error) is UserError:
            user_error = UserError(
                f"{name} is quantised ({quantization.get('quant_method', 'unknown method')}), "
                "which changes surprisal. Choose its unquantised checkpoint. ",
                user_error.message,
            )
        raise user_error from error
    if missing_keys := sorted(loading_info["missing_keys"]):
        raise UserError(
            f"{name} lacks {len(missing_keys)} of its weights ({missing_keys[0]}, ...), which "
            "would be random. Choose a checkpoint that was saved as a whole causal language model."
        )
    if any(weight.is_meta for weight in network.parameters()):
        raise UserError(
            f"{name} does not fit on the GPUs. Set ",
            Parameter("device", "cpu"),
            " or ",
            Parameter("dtype", "bfloat16"),
            ".",
        )
    return network


def _resolve_adapter_base(adapter: _Checkpoint, trust_remote_code: bool) -> _Checkpoint:
    path: Any = cached_file(adapter.name, ADAPTER_CONFIG, **adapter.hub_options)
    try:
        from peft import PeftConfig

        config = PeftConfig.from_pretrained(str(Path(path).parent))
    except ImportError as error:
        raise UserError(f"{adapter.name} is a PEFT adapter. Run: pip install peft") from error
    except (ValueError, KeyError, TypeError) as error:
        raise to_user_error(error, adapter.name, adapter.revision) from error
    _check_adapter_config(config)
    try:
        return _resolve_checkpoint(
            config.base_model_name_or_path or "", config.revision, trust_remote_code
        )
    except UserError as error:
        prefix = f"The base_model_name_or_path in {adapter.name}/{ADAPTER_CONFIG} is unusable. "
        raise type(error)(prefix, error.message) from error


def _load_adapter(network: Any, adapter: _Checkpoint) -> Any:
    from peft import PeftModel

    options = {key: adapter.hub_options[key] for key in ("revision", "local_files_only")}
    try:
        with warnings.catch_warnings():
            # PEFT would initialise the missing weights, and silently score the base model.
            warnings.filterwarnings("error", ".*missing adapter keys")
            return PeftModel.from_pretrained(network, adapter.name, **options)
    except Exception as error:
        raise to_user_error(error, adapter.name, adapter.revision) from error


def _check_adapter_config(config: Any) -> None:
    if config.is_prompt_learning:
        raise UserError(
            f"An adapter that adds tokens to the prompt ({type(config).__name__}) cannot be used. "
            "LoRA can."
        )


def _check_in_memory_model(
    network: Any, tokenizer: Any, revision: str | None, device: str, dtype: str
) -> None:
    """Check that `network` matches the arguments, since it is never moved or downcast."""
    if not hasattr(network, "get_output_embeddings"):
        raise UserError(f"model must be a transformers model, not {network!r:.60}.")
    if getattr(network.config, "is_encoder_decoder", False):
        raise make_non_causal_error(type(network).__name__)
    if tokenizer is None:
        raise UserError("A model in memory needs its tokenizer: load_model(model, tokenizer=...)")
    if revision is not None:
        raise UserError(f"A model in memory has no revisions. Omit revision={revision!r}.")
    if device not in ("auto", network.device.type, str(network.device)):
        raise UserError(f"The model is on {network.device}. Move it, or omit device={device!r}.")
    torch_dtype = getattr(torch, dtype)
    if network.dtype != torch_dtype and network.dtype.itemsize >= torch_dtype.itemsize:
        model_dtype = str(network.dtype).removeprefix("torch.")
        raise UserError(f"The model is in {model_dtype}. Convert it, or set dtype={model_dtype!r}.")
    for adapter_config in getattr(network, "peft_config", {}).values():
        _check_adapter_config(adapter_config)


def load_tokenizer(
    model: str | Path, revision: str | None = None, trust_remote_code: bool = False
) -> Any:
    """Return the tokenizer of the hub id or directory `model`, without downloading its weights."""
    return _load_tokenizer(_resolve_checkpoint(model, revision, trust_remote_code))


def _load_tokenizer(checkpoint: _Checkpoint) -> Any:
    name = checkpoint.name
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, **checkpoint.hub_options)
    except (OSError, ValueError) as error:
        raise to_user_error(error, name, checkpoint.revision) from error
    # Without tokenizer files, transformers silently returns an empty tokenizer.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise UserError(f"{name} has no tokenizer. Pass tokenizer= the one it was trained with.")
    return tokenizer


def shorten_model_names(models: list[str]) -> list[str]:
    """Return the last path component of each of `models`, or `models` if those are not unique."""
    names = [Path(model).name for model in models]
    return names if len(set(names)) == len(names) and all(names) else models
