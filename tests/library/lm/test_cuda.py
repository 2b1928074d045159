"""CUDA results match CPU results."""

import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose
from tiny import CONTEXTS, LEXICON

from helpers import Decoding, generate, load_model, score_words
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.offsets import MEASURES
from helpers.lm.scoring.token_ranks import compute_token_ranks
from helpers.lm.scoring.word_classes import compute_class_surprisal
from improbable_book.experiments.training.trainer import Recipe, train_model

pytestmark = pytest.mark.cuda
KINDS = [*tiny.MODEL_KINDS, "gpt", "capped", "scaled", "alibi"]
TEXTS = tiny.ENGLISH_TEXT.split(". ")


@pytest.mark.parametrize("kind", KINDS)
def test_scores_match_cpu(get_tiny_lm, kind):
    texts = [*TEXTS, tiny.ENGLISH_TEXT * 3]
    cpu, gpu = (score_words(get_tiny_lm(kind, device=d), texts, MEASURES) for d in ("cpu", "auto"))
    assert get_tiny_lm(kind, device="auto").device.type == "cuda"
    assert_allclose(gpu[list(MEASURES)], cpu[list(MEASURES)], atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("decoding", [Decoding(0), Decoding(0, beams=4), Decoding(top_p=0.9)])
def test_generated_tokens_match_cpu(get_tiny_lm, kind, decoding):
    cpu, gpu = (
        generate(get_tiny_lm(kind, device=d), TEXTS[:6], decoding, 40) for d in ("cpu", "cuda")
    )
    assert gpu.token_ids.tolist() == cpu.token_ids.tolist()


@pytest.mark.parametrize(
    "decoding", [Decoding(beams=4), Decoding(0.8, top_k=50, min_p=0.01, typical_p=0.9, eta=0.001)]
)
def test_sampled_log_probs_match_rescoring(get_tiny_lm, decoding):
    lm = get_tiny_lm("llama", device="cuda")
    actual = generate(lm, TEXTS, decoding, 40, all_beams=True)
    profile = compute_token_ranks(
        lm, [TEXTS[number] for number in actual.prompt_id], actual.token_ids
    )
    assert_allclose(profile.log_prob, actual.log_probs.explode().astype(float), atol=1e-3)


@pytest.mark.parametrize("kind", ["gpt2", "qwen", "alibi"])
def test_class_surprisal_matches_cpu(get_tiny_lm, kind):
    arguments = LEXICON, CONTEXTS, ["NOUN"] * len(CONTEXTS), 0
    cpu, gpu = (
        compute_class_surprisal(get_tiny_lm(kind, device=d), *arguments) for d in ("cpu", "cuda")
    )
    assert_allclose(gpu, cpu, atol=2e-3)


def test_training_matches_cpu():
    model, tokenizer = tiny.build_model("neox")
    stream, recipe = np.array(tokenizer.encode(tiny.ENGLISH_TEXT)), Recipe(sequences=2, length=16)
    directories = (
        train_model(model, tokenizer, stream, [5], recipe, d)[5] for d in ("cpu", "cuda")
    )
    cpu, gpu = (
        score_words(load_model(directory, device="cpu"), TEXTS) for directory in directories
    )
    assert_allclose(gpu.surprisal, cpu.surprisal, atol=0.01)


def test_scoring_retries_after_cuda_out_of_memory(get_model_directory):
    model, tokenizer = tiny.build_model("gpt2")
    model.resize_token_embeddings(200_000, mean_resizing=False)
    lm = LanguageModel(model.cuda(), tokenizer, "wide")
    texts = [f"{number} {tiny.ENGLISH_TEXT}" for number in range(8)]
    expected = score_words(lm, texts, MEASURES, cache=False)
    torch.cuda.empty_cache()
    oom_count = torch.cuda.memory_stats()["num_ooms"]
    max_memory = torch.cuda.memory_reserved() + 200e6
    torch.cuda.set_per_process_memory_fraction(max_memory / torch.cuda.mem_get_info()[1])
    try:
        actual = score_words(lm, texts, MEASURES, cache=False)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > oom_count
    assert_allclose(actual.surprisal, expected.surprisal, atol=1e-3)


def test_a_model_too_large_for_the_gpus_is_refused(get_model_directory, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (100_000, 100_000))
    with pytest.raises(ValueError, match="does not fit"):
        load_model(get_model_directory("llama"), device="cuda")
