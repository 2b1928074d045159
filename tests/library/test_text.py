"""A sentence gets the same scores however it was typed."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from helpers import score_spans, score_words
from helpers.errors import UserError
from helpers.text import NormalisedText, get_separator, normalise_text

WORDS = ["The", "café", "wasn't", '"open,"', "léger.", "Việt", "한국", "a", "office", "so-so"]
GAPS = [" ", "  ", "\xa0", "\n", "\r\n", "\t", " \u200b ", "\u202f", "\u3000"]
INVISIBLE = ["", "", "\xad", "\u200b", "\ufeff", "\u200e", "\u2060", "\u200d"]


@st.composite
def typed_sentences(draw):
    """Some words, the same words as someone typed them, and the text that holds those."""
    words, variants, text = draw(st.lists(st.sampled_from(WORDS), min_size=1, max_size=6)), [], ""
    for word in words:
        if draw(st.booleans()):
            word = word.replace("'", "’").replace('"', "“", 1).replace('"', "”")
        if draw(st.booleans()):
            word = word.replace("'", draw(st.sampled_from("\u02bc\xb4"))).replace("ffi", "\ufb03")
            word = word.replace("-", draw(st.sampled_from("\u2010\u2011")))
        index = draw(st.integers(0, len(word)))
        word = word[:index] + draw(st.sampled_from(INVISIBLE)) + word[index:]
        variants.append(unicodedata.normalize(draw(st.sampled_from(["NFC", "NFD"])), word))
        text += draw(st.sampled_from(GAPS if text else ["", *GAPS])) + variants[-1]
    return words, variants, text + draw(st.sampled_from(["", *GAPS]))


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@given(typed_sentences())
def test_scores_are_invariant_to_typing_variants(get_tiny_lm, kind, sentence):
    lm, (words, variants, text) = get_tiny_lm(kind), sentence
    expected, actual = score_words(lm, [words]), score_words(lm, [text])
    assert actual.word.tolist() == [
        text[a:b] for a, b in zip(actual.start, actual.end, strict=True)
    ]
    assert actual.word.tolist() == variants
    assert_allclose(actual.surprisal, expected.surprisal, atol=1e-4)
    assert_allclose(score_words(lm, [variants]).surprisal, expected.surprisal, atol=1e-4)
    unspaced_scores = (score_words(lm, [text], sep="").surprisal for text in (variants, words))
    assert_allclose(*unspaced_scores, atol=1e-4)
    pairs = [(actual, text), (expected, " ".join(words))]
    targets = (
        score_spans(lm, rows[["start", "end"]].assign(text=t)).surprisal for rows, t in pairs
    )
    assert_allclose(*targets, atol=1e-4)


@given(typed_sentences())
def test_offset_mapping_round_trips(sentence):
    words, _, text = sentence
    prepared = NormalisedText(text)
    assert prepared.text == " ".join(words) == normalise_text(prepared.text)
    ends = np.cumsum([len(word) + 1 for word in words]) - 1
    spans = np.column_stack([ends - list(map(len, words)), ends])
    assert [normalise_text(text[a:b]) for a, b in prepared.to_original_offsets(spans)] == words
    assert (
        prepared.to_normalised_offsets(prepared.to_original_offsets(spans)).tolist()
        == spans.tolist()
    )


@pytest.mark.parametrize(
    "text",
    [
        "👩\u200d🔬",
        "❤️\u200d🔥",
        "می\u200cروم",
        "क्\u200dष",
        "他说：“你好！”",
        "x²",
        "пʼять",
        "œuf",
        "5´",
    ],
)
def test_meaningful_characters_are_preserved(text):
    assert normalise_text(text) == text


def test_verbatim_scores_the_characters_as_given(get_tiny_lm):
    single, double = (
        score_words(get_tiny_lm("gpt2"), [t], verbatim=True) for t in ("a book", "a  book")
    )
    assert double.n_tokens[1] == single.n_tokens[1] + 1


def test_a_span_of_invisible_characters_is_refused(get_tiny_lm):
    with pytest.raises(UserError, match="only whitespace"):
        score_spans(
            get_tiny_lm("gpt2"), pd.DataFrame({"text": ["a\u200b b"], "start": [1], "end": [2]})
        )


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("with a", "spoon", " "),
        ('He said "no."', "Then", " "),
        ('He said "', "no", ""),
        ("sun-", "dried", ""),
        ("It ended", ", sadly", ""),
        ("我想飲", "茶", ""),
        ("", "The", ""),
    ],
)
def test_separator_after_a_context(before, after, expected):
    assert get_separator(before, after) == expected


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        ("o\ufb03ce \ufb01rst", "office first"),
        ("\ufb01\u0301n", "fín"),
        ("well\u2011known re\u2010do", "well-known re-do"),
        ("didn\u02bct didn\xb4t", "didn't didn't"),
    ],
)
def test_ligatures_hyphens_and_apostrophes_are_normalised(pasted, expected):
    assert normalise_text(pasted) == expected
