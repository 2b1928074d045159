import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from numpy.testing import assert_allclose

from improbable_book.stats.resampling import half_sample_interval
from improbable_book.stats.text_metrics import (
    SelfBleu,
    compute_distinct_n,
    ends_in_repetition,
    ends_in_repetition_by_paper_rule,
    fit_zipf_coefficient,
)

TEXTS = st.lists(st.lists(st.integers(0, 4), max_size=14), min_size=4, max_size=8)


def compute_nltk_scores(texts):
    smoothing_function = SmoothingFunction().method1
    return [
        sentence_bleu(
            texts[:index] + texts[index + 1 :], text, smoothing_function=smoothing_function
        )
        for index, text in enumerate(texts)
    ]


@given(TEXTS)
def test_self_bleu_matches_nltk(texts):
    bleu = SelfBleu(texts)
    assert_allclose(bleu.compute_scores(), compute_nltk_scores(texts), atol=1e-9, rtol=0)
    subset = [texts[3], texts[0], texts[2]]
    assert_allclose(
        bleu.compute_scores(np.array([3, 0, 2])), compute_nltk_scores(subset), atol=1e-9, rtol=0
    )


def test_distinct_n_excludes_ngrams_across_text_boundaries():
    assert compute_distinct_n([[1, 2, 1, 2], [2, 1], []], 3) == [2 / 6, 2 / 4, 2 / 2]


def test_zipf_coefficient_recovers_power_law_exponent():
    tokens = np.repeat([9, 3, 5, 0], [144, 36, 16, 9])
    assert fit_zipf_coefficient(tokens) == pytest.approx(2)


@pytest.mark.parametrize(
    ("tokens", "expected_by_code", "expected_by_paper"),
    [
        ([], False, False),
        ([9, 1, 2, 3, 1, 2, 3], True, False),
        ([9, 1, 2, 1, 2, 1, 2], False, True),
        ([1, 2, 3] * 3, True, True),
        ([1, 2, 3] * 3 + [4], False, False),
        ([7] * 50, False, True),
        ([7] * 51, True, True),
        (list(range(90)) * 2, True, False),
        (list(range(91)) * 2, False, False),
    ],
)
def test_repetition_detection_follows_code_and_paper_rules(
    tokens, expected_by_code, expected_by_paper
):
    assert (ends_in_repetition(tokens), ends_in_repetition_by_paper_rule(tokens)) == (
        expected_by_code,
        expected_by_paper,
    )


def test_half_sample_interval_estimates_self_bleu_standard_error():
    rng = np.random.default_rng(0)
    samples = [SelfBleu((rng.zipf(1.3, (40, 30)) % 500).tolist()) for _ in range(200)]
    standard_error = np.std([sample.compute_mean_score() for sample in samples])
    intervals = [
        half_sample_interval(
            lambda indices, sample=sample: {"b": sample.compute_mean_score(indices)}, 40, 50
        ).iloc[0]
        for sample in samples[:10]
    ]
    assert (
        0.8
        < np.mean([(row.high - row.estimate) / 1.96 for row in intervals]) / standard_error
        < 1.6
    )
