"""`find_target_words` returns what scoring every candidate with `score_spans` would select."""

import re

import pandas as pd
import pytest
import tiny
from numpy.testing import assert_allclose

from helpers import find_target_words, score_spans, score_table
from helpers.errors import UserError
from helpers.tables import target_words

WORDS = list(dict.fromkeys(re.findall(r"[A-Za-z]+", tiny.ENGLISH_TEXT)))


def score_all_words(lm, prefix, suffix):
    spans = pd.DataFrame({"word": WORDS, "text": [prefix + word + suffix for word in WORDS]})
    return score_spans(lm, spans.assign(start=len(prefix), end=len(prefix) + spans.word.str.len()))


@pytest.mark.parametrize("kind", ["gpt2", "llama", "wordpiece", "capped"])
@pytest.mark.parametrize(
    ("frame", "prefix", "suffix"),
    [
        ("He said  the ___, twice.", "He said  the ", ", twice."),
        ("___ was read.", "", " was read."),
        ("The sun-", "The sun-", ""),
        ("a b___s", "a b", "s"),
    ],
)
def test_pruning_drops_no_word_in_range(get_tiny_lm, kind, frame, prefix, suffix):
    lm = get_tiny_lm(kind)
    scores = score_all_words(lm, prefix, suffix)
    limits = scores.surprisal.nsmallest(12).iloc[[1, -1]] + 1e-3
    expected = scores[scores.surprisal.between(*limits)]
    actual = find_target_words(lm, frame, limits, k=1000, candidates=WORDS)
    assert actual.word.tolist() == expected.word.tolist() != []
    assert_allclose(actual.surprisal, expected.surprisal, atol=1e-4)


def test_improbable_first_tokens_are_not_scored(get_tiny_lm, monkeypatch):
    monkeypatch.setattr(target_words, "score_spans", None)
    assert find_target_words(get_tiny_lm("gpt2"), "the ___", (0, 0.5), candidates=WORDS).empty


@pytest.mark.parametrize("frequencies", [(4, 5), (1.5, 2)])
def test_frequency_list_words_match_score_table(get_tiny_lm, frequencies):
    lm = get_tiny_lm("gpt2")
    actual = find_target_words(lm, "She saw the ___ today.", (20, 45), frequencies, (4, 6), k=7)
    assert len(actual) == 7
    assert actual.zipf_frequency.is_monotonic_decreasing
    assert actual.zipf_frequency.iloc[0] == pytest.approx(frequencies[1], abs=0.02)
    assert actual.length.between(4, 6).all()
    expected = score_table(lm, actual[["text", "start", "end"]])
    columns = ["surprisal", "zipf_frequency", "length", "n_tokens"]
    assert_allclose(actual[columns], expected[columns], atol=1e-4)


def test_search_stops_with_a_warning_at_the_limit(get_tiny_lm, monkeypatch):
    monkeypatch.setattr(target_words, "MAX_SCORED_CANDIDATES", 10)
    with pytest.warns(UserWarning, match="stopped after scoring"):
        assert find_target_words(get_tiny_lm("gpt2"), "the", (900, 1000)).empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"surprisal": (20, 15)}, r"surprisal must be two numbers.*\(20, 15\)"),
        ({"length": 4}, "length must be two numbers"),
        ({"frame": "a ___ b ___"}, "one blank, not 2"),
        ({"language": "xx"}, "not 'xx'"),
        ({"candidates": ["a", None]}, "candidates: the text is None"),
        ({"unit": "dits"}, "unit must be"),
        ({"k": 0}, "k must be"),
    ],
)
def test_invalid_arguments_are_named(get_tiny_lm, options, message):
    with pytest.raises(UserError, match=message):
        find_target_words(get_tiny_lm("gpt2"), **{"frame": "the ___"} | options)
