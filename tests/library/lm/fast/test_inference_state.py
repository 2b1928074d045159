"""A model is safe to share with threads, interrupts, hooks and the user's own network."""

import linecache
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose

from helpers import Decoding, generate, load_model, score_words
from helpers.errors import UserError
from helpers.text import normalise_text

TEXTS = tiny.ENGLISH_TEXT.split(". ") + [f"The book {n} was read." for n in range(30)]
GREEDY = Decoding(temperature=0)


def get_surprisals(lm, texts=TEXTS, **options):
    return score_words(lm, texts, **options).surprisal.to_numpy()


def get_model_state(network):
    layers = [
        (type(m), m.training, len(m._forward_hooks), len(m._forward_pre_hooks), "packed" in vars(m))
        for m in network.modules()
    ]
    weights = [(w.data_ptr(), w.dtype, w.stride(), w.requires_grad) for w in network.parameters()]
    return layers, weights, network.config._attn_implementation


def test_concurrent_calls_match_serial_results(get_tiny_lm):
    lm, ids = get_tiny_lm("gpt2"), torch.arange(1, 40)[None]
    jobs = [lambda n=n: get_surprisals(lm, TEXTS[n::3], cache=False) for n in range(3)]
    jobs.append(lambda: generate(lm, TEXTS[:3], GREEDY, 5, cache=False).log_probs.tolist())
    jobs.append(lambda: lm.model(ids).logits.detach())
    expected = [job() for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        for actual, serial in zip(
            pool.map(lambda job: job(), jobs * 10), expected * 10, strict=True
        ):
            assert_allclose(actual, serial, atol=1e-4)


@pytest.mark.parametrize("in_memory", [False, True])
def test_keyboard_interrupt_at_any_line_restores_model_state(get_model_directory, in_memory):
    network, tokenizer = tiny.build_model("gpt2")
    lm = load_model(network.half().train(), tokenizer=tokenizer) if in_memory else None
    lm = lm or load_model(get_model_directory("gpt2"), device="cpu")
    traced_files = ("/lm/fast/", "/lm/model.py", "torch/utils/hooks.py", "contextlib")

    def run_until_line(stop_at):
        lines = 0

        def trace(frame, event, _):
            nonlocal lines
            if not any(part in frame.f_code.co_filename for part in traced_files):
                return None
            # A trace can stop where no signal is ever handled: at a try, or on leaving a with.
            source = linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip()
            if event != "line" or source.startswith(("try:", "with _lock")):
                return trace
            lines += 1
            if lines == stop_at:
                raise KeyboardInterrupt
            return trace

        sys.settrace(trace)
        try:
            return get_surprisals(lm, TEXTS[-12:]), generate(lm, "a", GREEDY, 2).log_probs[0], lines
        finally:
            sys.settrace(None)

    expected, before, tracebacks = run_until_line(None), get_model_state(lm.model), []
    for stop_at in np.random.default_rng(0).integers(1, run_until_line(None)[2], 150):
        with torch.inference_mode(False), pytest.raises(KeyboardInterrupt) as raised:
            run_until_line(stop_at)
        tracebacks.append(raised)  # as a notebook keeps the traceback, and with it every frame
        assert get_model_state(lm.model) == before
    with ThreadPoolExecutor(1) as pool:
        assert_allclose(
            pool.submit(get_surprisals, lm, TEXTS[-12:]).result(30), expected[0], atol=1e-5
        )


def zero_position_two(_, __, output):
    return output * (torch.arange(output.shape[1]) != 2)[:, None]


@pytest.mark.parametrize(
    ("layer", "hook"),
    [
        ("transformer.h.0.mlp", lambda _, __, output: output * 0),
        ("transformer.h.0.mlp.c_fc", zero_position_two),
        ("lm_head", lambda _, __, output: output / 2),
    ],
)
def test_user_hook_affects_scores_and_bypasses_the_cache(get_model_directory, layer, hook):
    from reference_scorer import ReferenceScorer

    lm, naive = (
        load_model(get_model_directory("gpt2"), device="cpu"),
        ReferenceScorer(get_model_directory("gpt2")),
    )
    naive.model.get_submodule(layer).register_forward_hook(hook)
    expected = [row[1] for text in TEXTS for row in naive.score_words(normalise_text(text))]
    plain = get_surprisals(lm, cache=False)
    for _ in range(2):  # before and after the plain values are in the cache
        with lm.model.get_submodule(layer).register_forward_hook(hook):
            assert_allclose(get_surprisals(lm, unit="nats"), expected, atol=2e-4)
        assert_allclose(get_surprisals(lm), plain, atol=1e-5)


def test_changed_layer_or_attribute_invalidates_the_cache(get_model_directory):
    lm = load_model(get_model_directory("gpt2"), device="cpu")
    totals = [get_surprisals(lm).sum()]
    lm.model.transformer.h[1].mlp.act = torch.nn.ReLU()
    totals.append(get_surprisals(lm).sum())
    lm.model.transformer.ln_f.eps = 1.0
    totals.append(get_surprisals(lm).sum())
    lm.model.transformer.h[0].mlp.forward = lambda x: x * 0
    assert len({*totals, get_surprisals(lm).sum()}) == 4


@pytest.mark.parametrize("kind", ["gpt2", "llama", "capped_attention"])
def test_in_memory_model_matches_loaded_model_and_is_unchanged(get_tiny_lm, kind):
    network, tokenizer = tiny.build_model(kind)
    before = get_model_state(network.train())
    lm = load_model(network, tokenizer=tokenizer)
    assert_allclose(get_surprisals(lm), get_surprisals(get_tiny_lm(kind)), atol=1e-3)
    texts = (generate(model, TEXTS[:2], GREEDY, 4).token_ids for model in (lm, get_tiny_lm(kind)))
    assert next(texts).equals(next(texts))
    assert get_model_state(network) == before
    ids = torch.tensor([[5, 6, 7]])
    network(ids, labels=ids).loss.backward()
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    assert abs(get_surprisals(lm) - get_surprisals(get_tiny_lm(kind))).max() > 0.01


def test_16_bit_model_is_scored_in_float32():
    network, tokenizer = tiny.build_model("neox")
    before = get_model_state(network.bfloat16())
    float32_lm = load_model(deepcopy(network).float(), tokenizer=tokenizer)
    lm = load_model(network, tokenizer=tokenizer)
    assert_allclose(get_surprisals(lm), get_surprisals(float32_lm, cache=False), atol=1e-4)
    assert "float32" in lm.method()
    assert get_model_state(network) == before


def test_cache_key_includes_the_active_adapter():
    import peft

    network, tokenizer = tiny.build_model("llama")
    plain = get_surprisals(load_model(deepcopy(network), tokenizer=tokenizer), cache=False)
    settings = {
        "target_modules": "all-linear",
        "init_lora_weights": False,
        "task_type": "CAUSAL_LM",
    }
    network = peft.get_peft_model(network, peft.LoraConfig(**settings), "one")
    lm = load_model(network, tokenizer=tokenizer)
    network.add_adapter("two", peft.LoraConfig(**settings))
    for name in ("one", "two", "one"):
        network.set_adapter(name)
        merged = load_model(deepcopy(network).merge_and_unload(), tokenizer=tokenizer)
        assert_allclose(get_surprisals(lm), get_surprisals(merged, cache=False), atol=2e-3)
        texts = (generate(model, TEXTS[:2], GREEDY, 20).token_ids for model in (lm, merged))
        assert next(texts).equals(next(texts))
    with network.disable_adapter():
        assert_allclose(get_surprisals(lm), plain, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": None}, "needs its tokenizer"),
        ({"dtype": "bfloat16"}, "is in float32"),
        ({"device": "mps"}, "is on cpu"),
    ],
)
def test_in_memory_model_rejects_conflicting_arguments(options, message):
    network, tokenizer = tiny.build_model("gpt2")
    with pytest.raises(UserError, match=message):
        load_model(network, **{"tokenizer": tokenizer} | options)
