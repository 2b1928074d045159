"""The trainer's gradients, convergence and checkpoint resumption."""

import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose
from safetensors.torch import load_file

from helpers import load_model, score_words
from helpers.errors import UserError
from improbable_book.experiments.training import small_models, trainer
from improbable_book.experiments.training.trainer import (
    Recipe,
    accumulate_gradients,
    build_shuffled_stream,
    train_model,
)

RECIPE = Recipe(warm_up=2, sequences=2, length=16)


@pytest.fixture(scope="module")
def training_inputs():
    tokenizer = tiny.build_model("neox")[1]
    stream = build_shuffled_stream(
        small_models.tokenize_texts(tokenizer, tiny.ENGLISH_TEXT.split("\n\n")), 3000, seed=0
    )
    return small_models.build_small_neox(tokenizer, 32, seed=0), tokenizer, stream


def have_equal_weights(*directories):
    first, second = (load_file(directory / "model.safetensors") for directory in directories)
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("kind", ["neox", "gpt2"])  # gpt2 has tied embeddings
def test_gradients_match_autograd(kind):
    model, _ = tiny.build_model(kind)
    model.resize_token_embeddings(1100, mean_resizing=False)  # several blocks on both axes
    ids = torch.randint(1100, (6, 101), generator=torch.Generator().manual_seed(0))
    accumulate_gradients(model, ids)
    gradients = [weight.grad.clone() for weight in model.parameters()]
    model.zero_grad()
    model(ids, labels=ids).loss.backward()
    for actual, weight in zip(gradients, model.parameters(), strict=True):
        assert_allclose(actual, weight.grad, atol=1e-6, rtol=1e-3)


def test_training_lowers_surprisal_of_loaded_checkpoint(training_inputs):
    directories = train_model(*training_inputs, [0, 60], RECIPE, "cpu")
    untrained, trained = (
        score_words(load_model(path), [tiny.ENGLISH_TEXT]).surprisal
        for path in directories.values()
    )
    assert trained.mean() < 0.85 * untrained.mean()


@pytest.mark.parametrize("corrupt_file", [None, "model.safetensors", trainer.OPTIMIZER_FILE])
def test_resumed_run_matches_uninterrupted_weights(
    training_inputs, tmp_path, monkeypatch, corrupt_file
):
    uninterrupted = train_model(*training_inputs, [9], RECIPE, "cpu")[9]
    monkeypatch.setenv("IMPROBABLE_CACHE", str(tmp_path))
    checkpoint = train_model(*training_inputs, [2, 5], RECIPE, "cpu")[5]
    if corrupt_file:
        (checkpoint / corrupt_file).write_bytes(
            (checkpoint / corrupt_file).read_bytes()[:-4] + b"oops"
        )
    calls = []
    monkeypatch.setattr(
        trainer, "accumulate_gradients", lambda *args: calls.append(accumulate_gradients(*args))
    )
    assert have_equal_weights(
        train_model(*training_inputs, [2, 5, 9], RECIPE, "cpu")[9], uninterrupted
    )
    assert len(calls) == (9 if corrupt_file else 4)


def test_checkpoint_key_depends_on_token_stream(training_inputs):
    model, tokenizer, stream = training_inputs
    first, second = (
        train_model(model, tokenizer, s, [1], RECIPE, "cpu")[1] for s in (stream, stream[1:])
    )
    assert not have_equal_weights(first, second)
    with pytest.raises(UserError, match="steps need"):
        train_model(*training_inputs, [1000], RECIPE)


def test_shorter_stream_is_prefix_of_longer_stream():
    token_arrays = np.arange(12).reshape(4, 3)
    assert (
        build_shuffled_stream(token_arrays, 30, 1)[:7].tolist()
        == build_shuffled_stream(token_arrays, 7, 1).tolist()
    )
    assert sorted(build_shuffled_stream(token_arrays, 24, 1)) == sorted([*range(12)] * 2)


def test_arms_share_base_model_and_score_every_character():
    texts = {
        "base": ["我去了。"] * 20,
        "control": ["去我了。"] * 20,
        "cantonese": ["我哋去咗。"] * 20,
    }
    directories = small_models.train_adaptation_arms(texts, 2, [1, 3], seed=0, device="cpu")
    assert len(set(directories.values())) == 7
    scores = {
        key: score_words(load_model(directory), [["我", "哋", "𨋢"]], sep="")
        for key, directory in directories.items()
    }
    for (arm, _), arm_scores in scores.items():
        assert arm_scores.n_tokens.tolist() == [1, 1 if arm == "extended" else 3, 4]
        assert arm_scores.surprisal.notna().all()
    assert scores["cantonese", 3].surprisal[1] < scores["control", 3].surprisal[1]
