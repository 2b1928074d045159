"""The cache returns a table only for the same key, and never a corrupt one."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
import tiny

from helpers import load_model, score_words
from helpers.cache import Cache
from helpers.lm.scoring import offsets

TEXTS = tiny.ENGLISH_TEXT.split(". ") + [f"The book {n} was read." for n in range(30)]
CACHE = Cache("test", "helpers.text")
TABLE = pd.DataFrame({"value": np.random.default_rng(0).normal(size=50), "n": range(50)})


@pytest.fixture
def calls(monkeypatch):
    """A list with one entry for each chunk that is computed."""
    recorded_calls, measure = [], offsets.compute_span_measures
    monkeypatch.setattr(
        offsets, "compute_span_measures", lambda *args: recorded_calls.append(1) or measure(*args)
    )
    return recorded_calls


def test_a_second_call_reads_the_cache(get_tiny_lm, calls):
    first, second = (score_words(get_tiny_lm("gpt2"), TEXTS) for _ in range(2))
    assert len(calls) == 1
    assert first.equals(second)
    score_words(get_tiny_lm("gpt2"), TEXTS, cache=False)
    assert len(calls) == 2


def test_key_includes_model_options_and_inputs(tmp_path, calls):
    lm = load_model(tiny.save_model(tmp_path / "model", "gpt2"))
    score_words(lm, TEXTS)
    score_words(lm, TEXTS[1:])
    score_words(lm, TEXTS, correction=False)
    score_words(lm, TEXTS, measures=["entropy_after"])
    score_words(load_model(tmp_path / "model", window=16), TEXTS)
    score_words(load_model(tmp_path / "model", dtype="bfloat16"), TEXTS)
    score_words(
        load_model(tmp_path / "model", tokenizer=tiny.save_model(tmp_path / "w", "gpt")), TEXTS
    )
    lm.model.transformer.h[0].mlp.c_fc.weight.data[3, 3] = 0
    score_words(lm, TEXTS)
    score_words(load_model(tiny.save_model(tmp_path / "model", "gpt2", seed=1)), TEXTS)
    assert len(calls) == 9


def test_cache_false_neither_reads_nor_writes(get_tiny_lm, calls, cache_directory):
    score_words(get_tiny_lm("gpt2"), TEXTS)
    for texts in (TEXTS, TEXTS[1:]):
        score_words(get_tiny_lm("gpt2"), texts, cache=False)
    assert (len(calls), len(list(cache_directory.rglob("*.parquet")))) == (3, 1)


def test_an_interrupted_run_resumes(get_tiny_lm, calls, monkeypatch):
    monkeypatch.setattr(offsets, "CHARACTERS_PER_CHUNK", 500)
    expected = score_words(get_tiny_lm("gpt2"), TEXTS, cache=False)
    chunk_count, measure = len(calls), offsets.compute_span_measures

    def interrupt_third_chunk(*args):
        if len(calls) == chunk_count + 2:
            raise KeyboardInterrupt
        return measure(*args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(offsets, "compute_span_measures", interrupt_third_chunk)
        score_words(get_tiny_lm("gpt2"), TEXTS)
    assert score_words(get_tiny_lm("gpt2"), TEXTS).equals(expected)
    assert len(calls) == 2 * chunk_count


def test_corrupt_entry_is_recomputed(cache_directory):
    CACHE.get_or_compute("key", TABLE.copy)
    (entry,) = cache_directory.rglob("*.parquet")
    content = entry.read_bytes()
    flipped = [
        content[:i] + bytes([content[i] ^ 4]) + content[i + 1 :] for i in range(0, len(content), 7)
    ]
    for damaged in [b"", content[:100], *flipped]:
        entry.write_bytes(damaged)
        pd.testing.assert_frame_equal(CACHE.get_or_compute("key", TABLE.copy)[0], TABLE)


def test_two_processes_share_the_cache(cache_directory):
    keys = [n // 2 for n in range(40)]
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        results = list(pool.map(CACHE.get_or_compute, keys, [TABLE.copy] * 40))
    assert all(table.equals(TABLE) for table, _ in results)
    assert len(list((cache_directory / "test").iterdir())) == 20


def test_failed_write_warns_and_returns_the_result(cache_directory):
    (cache_directory / "test").write_text("a file that blocks the directory")
    with pytest.warns(UserWarning, match="not cached"):
        assert CACHE.get_or_compute("key", TABLE.copy)[0].equals(TABLE)
