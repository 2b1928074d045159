"""Class surprisal, compared with scoring every word of the lexicon separately."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from tiny import CONTEXTS, LEXICON

from helpers.errors import UserError
from helpers.lm.scoring import word_classes
from helpers.lm.scoring.score import score_targets
from helpers.lm.scoring.word_classes import compute_class_surprisal


@torch.inference_mode()
def compute_by_brute_force(lm, lexicon, context, word_class):
    def encode_word(text):
        return tuple(lm.vocabulary.encode_continuations([text])[0])

    context_ids = [lm.vocabulary.start_id, *next(lm.vocabulary.encode([context]))[:, 0].tolist()]
    tags = defaultdict(list)
    for word, tag in lexicon.items():
        if lm.vocabulary.unknown_id not in encode_word(word):
            tags[encode_word(word)].append(tag)
    probs = {}
    for word in tags:
        logits = lm.model(torch.tensor([[*context_ids, *word]])).logits[
            0, len(context_ids) - 1 : -1
        ]
        probs[word] = logits.double().log_softmax(1)[range(len(word)), word].sum().exp().item()
    mass = dict(probs)
    for word in tags:
        if prefixes := [word[:n] for n in range(1, len(word)) if word[:n] in tags]:
            mass[prefixes[-1]] -= probs[word]
    class_mass = sum(mass[word] * tags[word].count(word_class) / len(tags[word]) for word in tags)
    return -np.log2(class_mass / sum(mass.values())) if class_mass else np.nan


@pytest.mark.parametrize(
    "kind", ["gpt2", "neox", "llama", "qwen", "wordpiece", "characters", "capped", "alibi"]
)
def test_exact_search_matches_brute_force(get_tiny_lm, kind, monkeypatch):
    monkeypatch.setattr(word_classes, "NODES_PER_BATCH", 3)
    pairs = [
        (context, word_class) for context in CONTEXTS for word_class in ["PRON", "NOUN", "ADJ", "X"]
    ] * 2
    actual = compute_class_surprisal(
        get_tiny_lm(kind), LEXICON, *zip(*pairs, strict=True), tolerance=0
    )
    expected = [
        compute_by_brute_force(get_tiny_lm(kind), LEXICON, *pair) for pair in pairs[:12]
    ] * 2
    assert_allclose(actual.class_surprisal, expected, atol=2e-4)
    assert actual.class_surprisal.isna().tolist() == [word_class == "X" for _, word_class in pairs]
    assert actual.bound.max() == 0


@given(
    lexicon=st.dictionaries(
        st.text("abet", min_size=1, max_size=4), st.sampled_from("NV"), min_size=25
    ),
    tolerance=st.sampled_from([0.001, 0.05, 1]),
)
def test_pruning_error_is_within_reported_bound(get_tiny_lm, lexicon, tolerance):
    lm, word_class = get_tiny_lm("characters"), next(iter(lexicon.values()))
    value, bound = compute_class_surprisal(
        lm, lexicon, ["a t"], [word_class], tolerance, cache=False
    ).iloc[0]
    assert abs(value - compute_by_brute_force(lm, lexicon, "a t", word_class)) <= bound + 1e-4
    assert bound <= tolerance


def test_long_context_is_truncated_on_the_left(get_tiny_lm):
    lm = get_tiny_lm("characters", window=12)
    actual = compute_class_surprisal(
        lm, {"ab": "N", "e": "V"}, ["t" * 50 + "a" * 10, "a" * 10], "NN"
    )
    assert actual.class_surprisal[0] == actual.class_surprisal[1]


def test_lexicon_of_unknown_tokens_is_rejected(get_tiny_lm):
    with pytest.raises(UserError, match="no word of the lexicon"):
        compute_class_surprisal(get_tiny_lm("wordpiece"), {"𨋢": "NOUN"}, [""], ["NOUN"])


@pytest.mark.parametrize("kind", ["gpt2", "qwen", "wordpiece"])
def test_score_targets_tokenizes_target_separately_from_context(get_tiny_lm, kind):
    lm = get_tiny_lm(kind)
    pairs = [("", "佢"), ("佢", "哋"), ("佢哋", "搭"), ("佢哋搭，", "車"), ("th", "e")]
    actual = score_targets(lm, *zip(*pairs, strict=True))
    for row, texts in zip(actual.itertuples(), pairs, strict=True):
        context_ids, target_ids, joint_ids = lm.tokenizer(
            [*texts, "".join(texts)], add_special_tokens=False
        ).input_ids
        ids = torch.tensor([lm.vocabulary.start_id, *context_ids, *target_ids])
        log2_probs = lm.model(ids[None]).logits[0].detach().log_softmax(1)[
            len(context_ids) :
        ] / np.log(2)
        entropy = -(2**log2_probs * log2_probs).sum(1)
        expected = (
            -log2_probs[range(len(target_ids)), target_ids].sum(),
            entropy[0],
            entropy[0] - entropy[-1],
        )
        assert_allclose(
            [row.surprisal, row.entropy_before, row.entropy_reduction], expected, atol=1e-3
        )
        assert row.splits_differ == (context_ids + target_ids != joint_ids)
    assert actual.splits_differ.any()
