from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from improbable_book.stats.ngrams import (
    ALPHABET_SIZE,
    DISCOUNT,
    compute_kneser_ney_probabilities,
    encode_characters,
)

TEXTS = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=8), min_size=1, max_size=6)


def compute_reference_probability(train_texts, context, symbol, order):
    padded = [[-1] * (order - 1) + text for text in train_texts]
    counts = Counter(
        tuple(t[index : index + order]) for t in padded for index in range(len(t) - order + 1)
    )
    count_tables = [counts]
    while len(count_tables) < order:
        count_tables.insert(0, Counter(ngram[1:] for ngram in count_tables[0]))
    history, probability = [-1] * order + context, 1 / (ALPHABET_SIZE - 1)
    for context_length, counts in enumerate(count_tables):
        prefix = tuple(history[len(history) - context_length :])
        if successor_counts := {
            ngram[-1]: n for ngram, n in counts.items() if ngram[:-1] == prefix
        }:
            discounted_count = max(successor_counts.get(symbol, 0) - DISCOUNT, 0)
            probability = (discounted_count + DISCOUNT * len(successor_counts) * probability) / sum(
                successor_counts.values()
            )
    return probability


@given(TEXTS, TEXTS, st.integers(1, 4))
def test_kneser_ney_matches_reference_formula(train_texts, test_texts, order):
    actual = compute_kneser_ney_probabilities(
        list(map(np.array, train_texts)), list(map(np.array, test_texts)), order
    )
    expected = [
        compute_reference_probability(train_texts, t[:index], t[index], order)
        for t in test_texts
        for index in range(len(t))
    ]
    assert_allclose(actual, expected)


@pytest.mark.parametrize("context", ["", "我哋去", "佢去", "未見過"])
def test_kneser_ney_probabilities_sum_to_one(context):
    train_texts = list(map(encode_characters, ["我哋去飲茶", "我哋去搭𨋢", "佢去飲茶"]))
    texts = [np.append(encode_characters(context), [symbol]) for symbol in range(ALPHABET_SIZE - 1)]
    assert compute_kneser_ney_probabilities(train_texts, texts, 4).reshape(len(texts), -1)[
        :, -1
    ].sum() == pytest.approx(1)
