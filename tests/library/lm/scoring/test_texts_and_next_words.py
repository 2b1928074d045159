"""`score_texts` and `next_words`, compared with `score_words` and `score_spans`."""

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from numpy.testing import assert_allclose

from helpers import load_model, next_words, score_spans, score_texts, score_words
from helpers.errors import UserError

TEXTS = ["The book opens.", " a  b ", "Hello"]


@pytest.mark.parametrize("kind", tiny.MODEL_KINDS)
def test_score_texts_equals_sum_of_word_scores(get_tiny_lm, kind):
    actual, words = score_texts(get_tiny_lm(kind), TEXTS), score_words(get_tiny_lm(kind), TEXTS)
    columns = ["n_tokens", "surprisal"]
    assert actual.text.tolist() == TEXTS
    assert_allclose(actual[columns], words.groupby("text_id")[columns].sum(), atol=1e-3)


def test_score_texts_conditions_on_context_without_scoring_it(get_tiny_lm):
    lm = get_tiny_lm("gpt2")
    expected = score_words(lm, "He said so. The book opens.").surprisal[3:].sum()
    actual = score_texts(lm, [TEXTS[0]] * 3 + [""], ["He said so.", "He said so.\n", None, "a"])
    assert_allclose(
        actual.surprisal,
        [expected, expected, score_texts(lm, TEXTS[0]).surprisal[0], np.nan],
        atol=1e-3,
    )
    assert actual.scoring_note.tolist() == ["", "", "", "empty"]
    assert score_texts(lm, TEXTS[0], "He said so.").surprisal[0] == pytest.approx(
        expected, abs=1e-3
    )
    unspaced = score_words(lm, [["佢", "哋"]], sep="").surprisal[1]
    assert score_texts(lm, "哋", "佢").surprisal[0] == pytest.approx(unspaced, abs=1e-4)
    with pytest.raises(UserError, match="3 texts, but 1 contexts"):
        score_texts(lm, TEXTS, ["one"])
    assert score_texts(lm, []).empty


def test_score_texts_omits_first_token_without_start_token(get_tiny_lm):
    lm = get_tiny_lm("gpt2", start_token=False)
    actual = score_texts(lm, ["a book a", "a"])
    assert actual.scoring_note.tolist() == ["first token left out", "no context"]
    assert_allclose(
        actual.surprisal, [score_words(lm, "a book a").surprisal.sum(), np.nan], atol=1e-4
    )


def compute_word_probs(lm, prompt, words):
    table = pd.DataFrame({"text": [prompt + word for word in words], "start": len(prompt)})
    return 2 ** -score_spans(lm, table.assign(end=table.text.str.len())).surprisal.to_numpy()


@pytest.mark.parametrize("kind", ["gpt2", "neox", "llama"])
@pytest.mark.parametrize("prompt", ["He said the ", "", "The sun-"])
def test_next_words_returns_top_k_by_score_spans(get_tiny_lm, kind, prompt):
    lm = get_tiny_lm(kind)
    actual = next_words(lm, ["a book", prompt], k=8).query("context_id == 1")
    assert actual["rank"].tolist() == list(range(1, 9))
    assert_allclose(actual.probability, compute_word_probs(lm, prompt, actual.word), rtol=1e-3)
    token_texts = {lm.tokenizer.decode([token]).strip() for token in range(len(lm.tokenizer))}
    other_words = sorted(
        {text for text in token_texts if text.isascii() and text.isalnum()} - set(actual.word)
    )
    assert compute_word_probs(lm, prompt, other_words).max() <= actual.probability.min() * 1.001


def test_next_words_finds_multi_token_word():
    model, tokenizer = tiny.build_model("gpt2")
    ids = tokenizer("<|endoftext|>a zyzzyva.", return_tensors="pt").input_ids
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(60):
        model(ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    top_word = next_words(load_model(model, tokenizer=tokenizer), "a", k=3).iloc[0]
    assert top_word.word == "zyzzyva"
    assert top_word.probability > 0.5


@pytest.mark.parametrize(
    ("kind", "context", "k", "message"),
    [
        ("wordpiece", "a", 1, "where a word"),
        ("gpt2", "佢哋", 1, "script"),
        ("gpt2", "a", 0, "k must"),
    ],
)
def test_next_words_rejects_unsupported_arguments(get_tiny_lm, kind, context, k, message):
    with pytest.raises(UserError, match=message):
        next_words(get_tiny_lm(kind), context, k)
