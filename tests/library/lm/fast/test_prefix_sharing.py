"""Prefix sharing reduces computation and changes no value."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from helpers import score_texts, score_words
from helpers.lm.fast import kernels, prefix_sharing
from helpers.lm.scoring import predict

BATCHES = st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=7), min_size=1, max_size=8)
OTHER_KINDS = ["characters", "gpt", "capped", "scaled", "alibi", "recurrent"]


@pytest.mark.parametrize("kind", tiny.MODEL_KINDS + OTHER_KINDS)
@given(rows=BATCHES, seed=st.integers(0, 9))
@torch.inference_mode()
def test_hidden_states_match_unshared_forward_pass(get_tiny_lm, kind, rows, seed):
    lm, lengths = get_tiny_lm(kind), np.array([len(row) for row in rows])
    ids = np.array([row + row[-1:] * (lengths.max() - len(row)) for row in rows])
    token_positions = np.flatnonzero(np.arange(ids.shape[1]) < lengths[:, None])
    positions = np.random.default_rng(seed).choice(token_positions, 3)
    prefix_positions, prefix_indices = prefix_sharing.find_unique_prefixes(ids, lengths)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prefix_sharing, "MIN_TOKENS_FOR_PREFIX_SHARING", 0)
        actual = prefix_sharing.compute_prefix_states(
            lm, ids, prefix_positions, prefix_indices, prefix_indices[positions]
        )
    assert_allclose(
        actual, lm.compute_hidden_states(torch.from_numpy(ids)).flatten(0, 1)[positions], atol=1e-4
    )


@pytest.mark.parametrize("kind", ["gpt2", "neox", "llama"])
def test_linear_layers_compute_shared_prefix_once(get_tiny_lm, kind, monkeypatch):
    lm, prefix = get_tiny_lm(kind), tiny.ENGLISH_TEXT[:200]
    texts = [f"{prefix} {suffix}" for suffix in "abcdefgh"]
    expected = [score_words(lm, [text]).surprisal for text in texts]
    row_counts, original_linear = [], kernels.linear

    def record_row_count(inputs, *args):
        row_counts.append(inputs.numel() // inputs.shape[-1])
        return original_linear(inputs, *args)

    monkeypatch.setattr(kernels, "linear", record_row_count)
    actual = score_words(lm, texts, cache=False)
    assert_allclose(actual.surprisal, np.concatenate(expected), atol=1e-3)
    assert max(row_counts) < 1.5 * len(lm.tokenizer.encode(prefix))


def test_batch_limit_counts_shared_context_once(get_tiny_lm, monkeypatch):
    lm, context, suffixes = get_tiny_lm("llama"), tiny.ENGLISH_TEXT[:120], list("abcdefghijkl")
    expected = [score_texts(lm, suffix, context).surprisal[0] for suffix in suffixes]
    max_tokens = len(lm.tokenizer.encode(context)) + 12  # enough for one text, but not two
    limits = replace(predict.CPU_LIMITS, max_tokens=max_tokens, saturation_tokens=max_tokens)
    monkeypatch.setattr(predict, "CPU_LIMITS", limits)
    shapes, original = [], lm.compute_hidden_states
    monkeypatch.setattr(
        lm, "compute_hidden_states", lambda ids: shapes.append(ids.shape) or original(ids)
    )
    assert_allclose(score_texts(lm, suffixes, context, cache=False).surprisal, expected, atol=1e-3)
    assert max(row_count for row_count, _ in shapes) >= predict.MAX_PADDED_RATIO
    assert max(shape.numel() for shape in shapes) <= predict.MAX_PADDED_RATIO * max_tokens
