"""The small models that this book trains: a Pythia-like model, and a set for Cantonese."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models
from transformers import AutoModelForCausalLM, GPT2Config, GPTNeoXConfig, PreTrainedTokenizerFast

from helpers.lm.runtime import NO_HUB_KERNELS, delay_progress_bars
from improbable_book.experiments.training.trainer import Recipe, build_shuffled_stream, train_model

BASE_RECIPE = Recipe()
ADAPTATION_RECIPE = replace(BASE_RECIPE, rate=1e-3, warm_up=4)
LAYER_COUNT, HEAD_DIM = 2, 32
CHARACTER_MODEL_HIDDEN_SIZE = 128
MIN_CHARACTER_COUNT = 10  # occurrences that a character needs to enter the vocabulary
EOS_TOKEN = "<|endoftext|>"
DEFAULT_ARMS = ("control", "cantonese", "extended")


def _initialize_model(config: Any, seed: int) -> Any:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return AutoModelForCausalLM.from_config(config)


def _get_config_arguments(tokenizer: Any, hidden_size: int) -> dict[str, int]:
    return {
        "vocab_size": len(tokenizer),
        "hidden_size": hidden_size,
        "num_hidden_layers": LAYER_COUNT,
        "num_attention_heads": hidden_size // HEAD_DIM,
        "max_position_embeddings": BASE_RECIPE.length,
        "bos_token_id": tokenizer.eos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }


def build_small_neox(tokenizer: Any, hidden_size: int, seed: int) -> Any:
    """Return an untrained Pythia architecture for `tokenizer`, of `hidden_size`, from `seed`."""
    arguments = _get_config_arguments(tokenizer, hidden_size)
    return _initialize_model(GPTNeoXConfig(**arguments, intermediate_size=4 * hidden_size), seed)


def build_small_gpt2(tokenizer: Any, seed: int) -> Any:
    """Return an untrained GPT-2 without dropout for `tokenizer`, initialised from `seed`."""
    no_dropout = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    arguments = _get_config_arguments(tokenizer, CHARACTER_MODEL_HIDDEN_SIZE)
    config = GPT2Config(**arguments, **no_dropout, activation_function="gelu")
    return _initialize_model(config, seed)


def tokenize_texts(tokenizer: Any, texts: Sequence[str]) -> list[np.ndarray]:
    """Return the ids of each of `texts` after `tokenizer`'s EOS, which is also the start token."""
    encoded: list[np.ndarray] = []
    for start in range(0, len(texts), 1000):
        batch = tokenizer.backend_tokenizer.encode_batch_fast(texts[start : start + 1000], False)
        encoded += (np.array([tokenizer.eos_token_id, *text.ids], np.int32) for text in batch)
    return encoded


def pack_sequences(tokenizer: Any, documents: Sequence[str]) -> np.ndarray:
    """Concatenate `documents` and split them into training sequences, as Pythia's were.

    Returns:
        The token ids from `tokenizer`, shape (sequence count, context length + 1).
    """
    tokens, length = np.concatenate(tokenize_texts(tokenizer, documents)), BASE_RECIPE.length + 1
    return tokens[: len(tokens) // length * length].reshape(-1, length)


def find_frequent_characters(texts: Iterable[str]) -> list[str]:
    """Return the sorted characters that occur at least MIN_CHARACTER_COUNT times in `texts`."""
    return sorted(c for c, count in Counter("".join(texts)).items() if count >= MIN_CHARACTER_COUNT)


def build_character_tokenizer(characters: Iterable[str]) -> Any:
    """Return a tokenizer with a token for each of `characters`, and byte fallback for the rest.

    Every text then has a probability, so per-character perplexities compare across vocabularies.
    """
    tokens = dict.fromkeys([EOS_TOKEN, *(f"<0x{byte:02X}>" for byte in range(256)), *characters])
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=EOS_TOKEN, eos_token=EOS_TOKEN
    )


def build_adaptation_request(
    base_steps: int, doses: Sequence[int], seed: int, sample: bool
) -> dict[str, Any]:
    """Return the request that identifies a set of adapted models in a stored run.

    Args:
        base_steps: Training steps of the base model.
        doses: The numbers of adaptation steps.
        seed: The training seed.
        sample: Whether the training text is the bundled sample, and not Wikipedia.
    """
    architecture = {
        "layers": LAYER_COUNT,
        "width": CHARACTER_MODEL_HIDDEN_SIZE,
        "own_token": MIN_CHARACTER_COUNT,
    }
    training = {"base_steps": base_steps, "doses": list(doses), "training_seed": seed}
    recipes = {"base": asdict(BASE_RECIPE), "adapting": asdict(ADAPTATION_RECIPE)}
    return architecture | training | recipes | {"text": "sample" if sample else "wikipedia"}


def train_adaptation_arms(
    texts: dict[str, list[str]],
    base_steps: int,
    doses: Sequence[int],
    seed: int,
    device: str = "auto",
    cache: bool = True,
    arms: Sequence[str] = DEFAULT_ARMS,
) -> dict[tuple[str, int], Path]:
    """Train a character-level GPT-2 on the base corpus, and continue training it in each arm.

    Args:
        texts: Sentences by corpus: "base", and those that `arms` train on.
        base_steps: Training steps of the base model.
        doses: The numbers of adaptation steps after which to save a checkpoint.
        seed: Seeds the initial weights and the order of the sentences.
        device: As in `load_model`.
        cache: Whether to reuse cached checkpoints.
        arms: "control" and "cantonese" train on the corpus of that name. "extended" trains on the
            same Cantonese in the same order, with tokens added for its frequent characters.
            "colloquial" is like "extended", on the corpus of that name.

    Returns:
        The checkpoint directory for each (arm, dose), and for ("base", 0).
    """

    def train_on_corpus(
        model: Any, tokenizer: Any, corpus: str, steps: Sequence[int], recipe: Recipe
    ) -> Any:
        stream = build_shuffled_stream(
            tokenize_texts(tokenizer, texts[corpus]), max(steps) * recipe.tokens_per_step, seed
        )
        return train_model(model, tokenizer, stream, steps, recipe, device, cache)

    characters = find_frequent_characters(texts["base"])
    tokenizer = build_character_tokenizer(characters)
    save_steps = [*range(512, base_steps, 512), base_steps]  # an interrupted run resumes from these
    checkpoints = train_on_corpus(
        build_small_gpt2(tokenizer, seed), tokenizer, "base", save_steps, BASE_RECIPE
    )
    base_directory = checkpoints[base_steps]
    directories = {("base", 0): base_directory}
    for arm in arms:
        corpus = "cantonese" if arm == "extended" else arm
        with delay_progress_bars():
            model = AutoModelForCausalLM.from_pretrained(base_directory, **NO_HUB_KERNELS)
        arm_tokenizer = tokenizer
        if arm in ("extended", "colloquial"):
            arm_tokenizer = build_character_tokenizer(
                characters + find_frequent_characters(texts[corpus])
            )
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                embedding = model.resize_token_embeddings(len(arm_tokenizer), mean_resizing=False)
                embedding.weight[len(tokenizer) :] = embedding.weight[: len(tokenizer)].mean(0)
        checkpoints = train_on_corpus(model, arm_tokenizer, corpus, doses, ADAPTATION_RECIPE)
        directories |= {(arm, dose): directory for dose, directory in checkpoints.items()}
    return directories
