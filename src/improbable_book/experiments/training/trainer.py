"""Train a small causal model on a stream of tokens, saving checkpoints for `load_model`."""

import json
import math
import shutil
import time
import uuid
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from helpers.cache import Cache, hash_bytes, hash_directory
from helpers.errors import UserError
from helpers.lm.fast import hash_tensors, linear, with_default_precision
from helpers.lm.runtime import NO_HUB_KERNELS, delay_progress_bars, resolve_device
from helpers.progress import open_progress_bar

CHECKPOINT_CACHE = Cache("checkpoints", __name__)
OPTIMIZER_FILE, METADATA_FILE = "optimiser.safetensors", "training.json"


@dataclass(frozen=True)
class Recipe:
    """AdamW with a constant learning rate after warm-up, so a short run is a prefix of a long one.

    The field names are keys in the requests of stored runs, and must not change.

    Attributes:
        rate: The learning rate.
        warm_up: Steps of linear warm-up.
        sequences: The batch size.
        length: Tokens predicted per sequence.
        weight_decay: AdamW's weight decay.
    """

    rate: float = 3e-3
    warm_up: int = 100
    sequences: int = 16
    length: int = 128
    weight_decay: float = 0.01

    @property
    def tokens_per_step(self) -> int:
        """Tokens read per step. As in Pythia, a sequence has one more token than it predicts."""
        return self.sequences * (self.length + 1)


def build_shuffled_stream(
    token_arrays: Sequence[np.ndarray] | np.ndarray, token_count: int, seed: int
) -> np.ndarray:
    """Return a stream of shape (token_count,): `token_arrays`, reshuffled each epoch by `seed`."""
    rng, epoch_length = np.random.default_rng(seed), sum(map(len, token_arrays))
    epoch_count = token_count // epoch_length + 1
    orders = (rng.permutation(len(token_arrays)).tolist() for _ in range(epoch_count))
    stream = np.concatenate([token_arrays[index] for order in orders for index in order])
    return stream[:token_count]


@with_default_precision
def train_model(
    model: Any,
    tokenizer: Any,
    stream: np.ndarray,
    steps: Iterable[int],
    recipe: Recipe,
    device: str = "auto",
    cache: bool = True,
) -> dict[int, Path]:
    """Train a copy of `model`. An interrupted run resumes from its last checkpoint.

    Args:
        model: A causal model from transformers. It is not modified.
        tokenizer: Saved with each checkpoint.
        stream: The token ids to train on, in order, shape (tokens,).
        steps: The step counts after which to save a checkpoint.
        recipe: The hyperparameters.
        device: As in `load_model`.
        cache: Whether to reuse cached checkpoints. New ones are always saved in the cache.

    Returns:
        The checkpoint directory for each of `steps`.
    """
    steps = sorted(set(steps))
    if len(stream) < steps[-1] * recipe.tokens_per_step:
        raise UserError(
            f"{steps[-1]:,} steps need {steps[-1] * recipe.tokens_per_step:,} tokens, "
            f"but stream has {len(stream):,}."
        )
    stream, device = stream.astype(np.int64), resolve_device(device)
    model_key = [hash_tensors(model.parameters()), model.config.to_json_string()]
    tokenizer_key = tokenizer.backend_tokenizer.to_str()
    root = CHECKPOINT_CACHE.get_path([model_key, tokenizer_key, asdict(recipe), device])
    directories = {
        n: root / f"step{n}-{hash_bytes([stream[: n * recipe.tokens_per_step]])[:12]}"
        for n in steps
    }
    missing_steps = [n for n in steps if not (cache and _is_intact(directories[n]))]
    if not missing_steps:
        return directories

    model = deepcopy(model).to(device).train()
    optimizer = torch.optim.AdamW(
        model.parameters(), betas=(0.9, 0.95), weight_decay=recipe.weight_decay, fused=True
    )
    step, seconds = 0, 0.0
    for saved_step in reversed(steps[: steps.index(missing_steps[0])]):
        if _load_checkpoint(model, optimizer, directories[saved_step]):
            step, seconds = saved_step, read_training_seconds(directories[saved_step])
            break
    with open_progress_bar("Training", missing_steps[-1] - step) as bar:
        for save_step in missing_steps:
            start_time = time.perf_counter()
            while step < save_step:
                ids = torch.from_numpy(
                    stream[step * recipe.tokens_per_step :][: recipe.tokens_per_step]
                )
                step += 1
                optimizer.param_groups[0]["lr"] = recipe.rate * min(step / recipe.warm_up, 1)
                accumulate_gradients(model, ids.view(recipe.sequences, -1).to(device))
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
                bar.update()
            seconds += time.perf_counter() - start_time
            _save_checkpoint(model, tokenizer, optimizer, seconds, directories[save_step])
            # Only the latest optimizer state is retained: it is twice the size of the weights.
            for earlier_step in steps[: steps.index(save_step)]:
                (directories[earlier_step] / OPTIMIZER_FILE).unlink(missing_ok=True)
    return directories


def read_training_seconds(directory: Path) -> float:
    """How long the steps up to the checkpoint in `directory` took, in seconds."""
    return json.loads((directory / METADATA_FILE).read_text(encoding="utf-8"))["seconds"]


def accumulate_gradients(model: Any, ids: Tensor) -> None:
    """Accumulate in `model` the gradient of the mean next-token loss on `ids`, (batch, tokens).

    The output layer is 90% of a small model's computation. In blocks that fit the processor's
    cache it is several times faster than through autograd, which stores all the logits.
    """
    weight = model.get_output_embeddings().weight
    hidden = model.base_model(input_ids=ids[:, :-1], use_cache=False)[0].flatten(0, 1)
    targets, block_size = ids[:, 1:].flatten(), 512 if hidden.is_cpu else 16384
    with torch.no_grad():
        # The gradient with respect to the logits is the probabilities, minus 1 at the target.
        hidden_grad = -weight[targets]
        weight_grad = torch.zeros_like(weight).index_add_(0, targets, hidden, alpha=-1)
        weight_blocks, weight_grad_blocks = weight.split(block_size), weight_grad.split(block_size)
        row_blocks = zip(hidden.split(block_size), hidden_grad.split(block_size), strict=True)
        for rows, rows_grad in row_blocks:
            exps, maxima, base2_rows = [], [], rows / math.log(2)  # exp2 is twice as fast as exp
            for block in weight_blocks:
                logits = linear(base2_rows, block, None)
                maxima.append(logits.amax(1, keepdim=True))
                exps.append(logits.sub_(maxima[-1]).clamp_(min=-60).exp2_())  # no denormals
            scales = (torch.stack(maxima) * math.log(2)).softmax(0)
            scales /= (scales * torch.stack([exp.sum(1, keepdim=True) for exp in exps])).sum(0)
            blocks = zip(weight_blocks, weight_grad_blocks, exps, scales, strict=True)
            for block, block_grad, exp, scale in blocks:
                rows_grad.addcmul_(linear(exp, block.T, None), scale)
                block_grad += linear((rows * scale).T.contiguous(), exp.T, None).T
    gradients = [hidden_grad.div_(len(targets)), weight_grad.div_(len(targets))]
    torch.autograd.backward([hidden, weight], gradients)


def _compute_checksum(directory: Path) -> str:
    return hash_directory(directory, ignore=(OPTIMIZER_FILE, METADATA_FILE))


def _is_intact(directory: Path) -> bool:
    try:
        metadata = json.loads((directory / METADATA_FILE).read_bytes())
        return metadata["checksum"] == _compute_checksum(directory)
    except (OSError, ValueError, KeyError):
        return False


@delay_progress_bars()
def _save_checkpoint(
    model: Any, tokenizer: Any, optimizer: Any, seconds: float, directory: Path
) -> None:
    temporary_path = directory.with_name(f".{uuid.uuid4().hex}")
    try:
        model.save_pretrained(temporary_path)
        tokenizer.save_pretrained(temporary_path)
        state = optimizer.state_dict()["state"]
        flat_state = {f"{i}.{name}": value for i in state for name, value in state[i].items()}
        save_file(flat_state, temporary_path / OPTIMIZER_FILE)
        metadata = {"seconds": seconds, "checksum": _compute_checksum(temporary_path)}
        metadata["optimiser"] = hash_bytes([(temporary_path / OPTIMIZER_FILE).read_bytes()])
        (temporary_path / METADATA_FILE).write_text(json.dumps(metadata), encoding="utf-8")
        shutil.rmtree(directory, ignore_errors=True)
        temporary_path.rename(directory)
    except OSError:
        if not _is_intact(directory):  # otherwise another process has saved the same checkpoint
            raise
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


@delay_progress_bars()
def _load_checkpoint(model: Any, optimizer: Any, directory: Path) -> bool:
    """Restore `model` and `optimizer`. Returns False if the optimizer file is absent or corrupt."""
    try:
        checksum = hash_bytes([(directory / OPTIMIZER_FILE).read_bytes()])
        if checksum != json.loads((directory / METADATA_FILE).read_bytes())["optimiser"]:
            return False
        flat_state = load_file(directory / OPTIMIZER_FILE)
    except (OSError, SafetensorError):
        return False
    model.load_state_dict(type(model).from_pretrained(directory, **NO_HUB_KERNELS).state_dict())
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in flat_state.items():
        index, name = key.split(".")
        state.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return True
