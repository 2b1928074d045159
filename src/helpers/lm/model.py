"""The model that `load_model` returns: a network, its vocabulary and its window."""

import sys
from typing import Any

import torch
from torch import nn

from helpers.cache import hash_json
from helpers.errors import Parameter, UserError, is_integer
from helpers.lm.fast import Network, hash_tensors, with_inference_state
from helpers.lm.tokens import Vocabulary

MAX_DEFAULT_WINDOW = 4096  # memory grows with the window, and some models allow a million tokens
DEFAULT_CONTEXT_LENGTH = 2048  # the training length of Mamba and BLOOM, whose configs state none


class LanguageModel(Network):
    """A causal model and its tokenizer, as returned by `load_model`.

    Args:
        model: A transformers causal language model.
        tokenizer: Its tokenizer.
        name: The hub id, the directory or a description.
        revision: The hub commit, or None.
        window: The maximum number of tokens in one forward pass, or None for the default.
        start_token: Whether each text is preceded by a start token.
        dtype: The dtype to compute in if the user owns `model`, else None.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        name: str,
        revision: str | None = None,
        window: int | None = None,
        start_token: bool = True,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(model, dtype)
        self.tokenizer, self.name, self.revision = tokenizer, name, revision
        config = model.config.get_text_config()
        names = ("max_position_embeddings", "max_seq_len")
        context = max(getattr(config, name, None) or 0 for name in names)
        self.context_length: int | None = context or None
        if window is None:
            window = min(context or DEFAULT_CONTEXT_LENGTH, MAX_DEFAULT_WINDOW)
        if not is_integer(window) or not 4 <= window <= (context or window):
            limit = f"from 4 to {context:,}" if context else "of 4 or more"
            raise UserError(
                Parameter("window"), f" must be a number of tokens {limit}, not {window!r}."
            )
        self.window = int(window)
        self.vocabulary = Vocabulary(tokenizer, model, _check_causal_model(self), start_token)

    def __repr__(self) -> str:
        return f"<LanguageModel {self.description} on {self.device}>"

    @property
    def description(self) -> str:
        revision = f" at {self.revision[:10]}" if self.revision else ""
        return f"{self.name}{revision}, {str(self.dtype).removeprefix('torch.')}"

    def method(self, correction: bool | str = True) -> str:
        """Return sentences for a paper's methods section, for scores made with `correction`."""
        start = self.vocabulary.start_id
        token = (
            "no start token" if start is None else f"the start token {self.tokenizer.decode(start)}"
        )
        revision = (
            f"commit {self.revision}"
            if self.revision
            else f"fingerprint {self.compute_fingerprint()[:16]}"
        )
        if not self.vocabulary.space_initial_mask.any():
            boundary = "Its vocabulary needs no word-boundary correction."
        elif not correction:
            boundary = "We applied no word-boundary correction."
        else:
            boundary = (
                "We applied the word-boundary correction of Pimentel and Meister (2024) and Oh and "
                "Schuler (2024) in scripts written with spaces."
            )
            if correction != "space":
                boundary += " Punctuation, as well as whitespace, counted as the end of a target."
        return (
            f"We ran {self.name} ({revision}) in {str(self.dtype).removeprefix('torch.')} on "
            f"{self.device.type.upper()}, with {token}, in windows of up to {self.window:,} tokens "
            f"that overlap by half. {boundary}"
        )

    @with_inference_state
    def compute_fingerprint(self) -> str:
        """Return a hash of the weights and of all other model state that affects a score."""
        config = self.model.config.to_json_string(use_diff=True)
        settings: list[Any] = [str(self.model.dtype), self.device.type, self.window]
        settings += [
            self.vocabulary.start_id,
            self.vocabulary.end_ids,
            hash_tensors(self.model.buffers()),
        ]
        settings += [_describe_layer(layer) for layer in self.model.modules()]
        return hash_json([self.hash_weights(), config, self.vocabulary.fingerprint, settings])


def _describe_layer(layer: nn.Module) -> str:
    """Return the class and primitive attributes of `layer`, such as the active adapter."""

    def is_primitive(value: Any) -> bool:
        if type(value) in (list, tuple, dict):
            return all(map(is_primitive, value.values() if type(value) is dict else value))
        return isinstance(value, bool | int | float | str | None)

    attributes = {
        name: value for name, value in vars(layer).items() if is_primitive(value) and value
    }
    attributes.pop("name_or_path", None)
    return f"{type(layer).__name__}{sorted(attributes.items())}"


@with_inference_state
@torch.inference_mode()
def _check_causal_model(lm: LanguageModel) -> int:
    """Check by two forward passes that `lm` is causal, and return its vocabulary size."""
    if lm.head is None:
        raise UserError(f"{lm.name} has no output layer over its vocabulary.")
    ids = torch.tensor([[[1, 2, 3, 4]], [[1, 2, 4, 3]]], device=lm.device)
    hidden, swapped_hidden = (lm.compute_hidden_states(row)[0] for row in ids)
    differences = (hidden - swapped_hidden).float().abs().amax(1)
    if (
        differences[:2].max()
        > 1e-4 * differences[2:].max() + _get_rounding_tolerance(lm.model) * hidden.abs().max()
    ):
        raise make_non_causal_error(lm.name)
    (logits,) = lm.iter_logits(hidden[:1], sys.maxsize)
    return logits.shape[-1]


def _get_rounding_tolerance(model: Any) -> float:
    # A mixture of experts groups tokens, so a later token can change an earlier one's rounding.
    return 16 * torch.finfo(model.dtype).eps


def make_non_causal_error(name: str) -> UserError:
    """Return the error for the model `name`, which attends to later tokens."""
    return UserError(
        f"{name} is not a causal language model: it sees the words that follow, so its "
        "probabilities are not surprisal. Choose a left-to-right model such as gpt2."
    )
