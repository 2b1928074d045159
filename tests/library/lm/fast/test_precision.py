"""Results do not depend on the process's precision settings, which are restored after a call."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from threading import Event

import pytest
import tiny
import torch
from pandas.testing import assert_frame_equal

from helpers import Decoding, generate, load_model, next_words, score_words
from helpers.lm.fast import with_default_precision

TEXTS = tiny.ENGLISH_TEXT.split(". ")
OPERATORS = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul, torch.backends.cudnn.conv]


@contextmanager
def set_temporarily(setter, value, default):
    setter(value)
    try:
        yield
    finally:
        setter(default)
        for operator in OPERATORS[:2]:
            operator.fp32_precision = "none"


SETTINGS = {
    "autocast": partial(torch.autocast, "cpu", torch.bfloat16),
    "bfloat16": partial(set_temporarily, torch.set_default_dtype, torch.bfloat16, torch.float32),
    "float64": partial(set_temporarily, torch.set_default_dtype, torch.float64, torch.float32),
    "medium": partial(set_temporarily, torch.set_float32_matmul_precision, "medium", "highest"),
    "allow_tf32": partial(
        set_temporarily, partial(setattr, OPERATORS[0], "allow_tf32"), True, False
    ),
    "tf32": partial(
        set_temporarily, partial(setattr, torch.backends, "fp32_precision"), "tf32", "none"
    ),
}


def get_settings():
    precisions = [operator.fp32_precision for operator in OPERATORS]
    return torch.is_autocast_enabled("cpu"), torch.get_default_dtype(), precisions


def compute_results(lm, cache):
    return [
        score_words(lm, TEXTS, ["surprisal", "entropy_before"], cache=cache),
        generate(lm, TEXTS[:2], Decoding(top_p=0.9), 8, cache=cache),
        generate(lm, TEXTS[:2], Decoding(0, beams=3), 8, cache=cache),
        next_words(lm, "the", k=2),
    ]


@pytest.mark.parametrize(("kind", "setting"), list(zip(cycle(["neox", "gpt2"]), SETTINGS)))
def test_results_and_cache_entries_ignore_the_setting(
    get_model_directory, get_tiny_lm, kind, setting
):
    expected = compute_results(get_tiny_lm(kind), cache=False)
    initial_settings = get_settings()
    with SETTINGS[setting]():
        user_settings = get_settings()
        lm = load_model(get_model_directory(kind), device="cpu")
        actual = compute_results(lm, cache=True)
        assert get_settings() == user_settings != initial_settings
    assert get_settings() == initial_settings
    for pair in zip(actual + compute_results(lm, cache=True), expected * 2, strict=True):
        assert_frame_equal(*pair, check_exact=True)


@pytest.mark.parametrize("setting", ["medium", "allow_tf32", "tf32"])
def test_tf32_is_disabled_during_the_forward_pass(get_tiny_lm, setting):
    lm, observed = get_tiny_lm("gpt2"), []
    hook = lm.model.transformer.register_forward_pre_hook(
        lambda *_: observed.append((torch.get_float32_matmul_precision(), *get_settings()[2]))
    )
    with hook, SETTINGS[setting]():
        score_words(lm, "a book")
    assert set(observed) == {("highest", "ieee", "ieee", "ieee")}


def test_global_settings_are_restored_only_after_the_last_concurrent_call():
    started, first_call_finished = Event(), Event()

    @with_default_precision
    def read_dtype_later():
        started.set()
        first_call_finished.wait(30)
        return torch.get_default_dtype()

    @with_default_precision
    def start_second_call(pool):
        future = pool.submit(read_dtype_later)
        started.wait(30)
        return future

    with SETTINGS["float64"](), ThreadPoolExecutor(1) as pool:
        future = start_second_call(pool)
        first_call_finished.set()
        assert future.result() == torch.float32
        assert torch.get_default_dtype() == torch.float64


def test_bpe_dropout_is_ignored_and_left_unchanged(get_tiny_lm):
    model, tokenizer = tiny.build_model("gpt2")
    expected = compute_results(load_model(model, tokenizer=tokenizer), cache=False)
    tokenizer.backend_tokenizer.model.dropout = 0.5
    actual = compute_results(load_model(model, tokenizer=tokenizer), cache=False)
    for pair in zip(actual, expected, strict=True):
        assert_frame_equal(*pair, check_exact=True)
    assert tokenizer.backend_tokenizer.model.dropout == 0.5
