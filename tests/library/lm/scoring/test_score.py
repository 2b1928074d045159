"""The scoring functions, compared with the reference scorer, including edge cases."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from tiny import ENGLISH_TEXT, MODEL_KINDS

from helpers import Decoding, generate, load_model, score_spans, score_words
from helpers.errors import UserError
from helpers.lm import tokens
from helpers.lm.scoring import offsets, predict, softmax
from helpers.lm.scoring.offsets import MEASURES
from helpers.lm.scoring.score import get_span_token_ids

ALL_MEASURES_IN_NATS = {"measures": MEASURES, "unit": "nats"}
COLUMNS = ["n_tokens", *MEASURES]
OTHER_KINDS = ["capped", "capped_attention", "scaled", "alibi", "recurrent", "characters", "gpt"]
parametrize_kinds = pytest.mark.parametrize("kind", MODEL_KINDS)


def build_span_table(text, *pairs):
    return pd.DataFrame([(text, *pair) for pair in pairs], columns=["text", "start", "end"])


@pytest.mark.parametrize("kind", MODEL_KINDS + OTHER_KINDS)
@pytest.mark.parametrize("correction", [True, False])
def test_score_words_matches_reference(get_tiny_lm, get_reference_scorer, kind, correction):
    texts = [
        "Hello",
        "It isn't cheap today",
        "unputdownable",
        "He said “no” twice",
        ENGLISH_TEXT[:150],
    ]
    texts += ["a  b", "a   b\nc", "one\n\nword \n more\n", " the book"]
    actual = score_words(
        get_tiny_lm(kind), texts, correction=correction, verbatim=True, **ALL_MEASURES_IN_NATS
    )
    expected = [
        row for text in texts for row in get_reference_scorer(kind).score_words(text, correction)
    ]
    assert actual.word.tolist() == " ".join(texts).split()
    assert_allclose(actual[COLUMNS], expected, atol=2e-4)


@parametrize_kinds
def test_score_words_scores_single_word_in_bits_and_nats(get_tiny_lm, kind):
    actual = score_words(get_tiny_lm(kind), ["Hello"])
    assert list(actual) == [
        "text_id",
        "word",
        "start",
        "end",
        "n_tokens",
        "surprisal",
        "scoring_note",
    ]
    assert len(actual) == 1
    assert 0 < actual.surprisal[0] < math.inf
    nats = score_words(get_tiny_lm(kind), "Hello", unit="nats").surprisal[0]
    assert actual.surprisal[0] == pytest.approx(nats / math.log(2))


@pytest.mark.parametrize("kind", ["gpt2", "neox", "llama", "qwen"])
@given(st.text(st.sampled_from("ab.'“佢𨋢🙂é\u0301 \t\n\xa0\u3000"), min_size=1, max_size=25))
def test_each_token_is_assigned_to_exactly_one_word(get_tiny_lm, get_reference_scorer, kind, text):
    actual = score_words(get_tiny_lm(kind), [text], unit="nats", correction=False, verbatim=True)
    ids, _ = get_reference_scorer(kind).tokenize_text(text.rstrip())
    assert actual.word.tolist() == text.split()
    assert [text[a:b] for a, b in zip(actual.start, actual.end, strict=True)] == text.split()
    assert actual.n_tokens.sum() == len(ids)
    expected = -get_reference_scorer(kind).compute_log_probs(ids)[range(len(ids)), ids].sum().item()
    assert actual.surprisal.sum() == pytest.approx(expected, abs=1e-3)


@parametrize_kinds
def test_blank_texts_produce_no_rows(get_tiny_lm, kind):
    actual = score_words(get_tiny_lm(kind), ["", "a\tb\n", " \n", [], "c"])
    assert actual[["text_id", "word"]].to_numpy().tolist() == [[1, "a"], [1, "b"], [4, "c"]]
    for empty_input in ([], [""]):
        assert list(score_words(get_tiny_lm(kind), empty_input)) == list(actual)
    assert score_spans(get_tiny_lm(kind), build_span_table("a"), **ALL_MEASURES_IN_NATS).empty


@parametrize_kinds
def test_spans_adjacent_to_punctuation_match_reference(get_tiny_lm, get_reference_scorer, kind):
    text, pairs = "The sun-dried dog, said it.", [(8, 13), (14, 17), (4, 17), (0, 3), (24, 26)]
    actual = score_spans(
        get_tiny_lm(kind),
        build_span_table(text, *pairs),
        correction="space",
        **ALL_MEASURES_IN_NATS,
    )
    assert_allclose(
        actual[COLUMNS],
        [get_reference_scorer(kind).score_span(text, *pair) for pair in pairs],
        atol=2e-4,
    )
    actual = score_spans(get_tiny_lm(kind), build_span_table(text, *pairs), unit="nats")
    assert_allclose(
        actual.surprisal,
        [get_reference_scorer(kind).score_target(text, *p) for p in pairs],
        atol=2e-4,
    )


@parametrize_kinds
@given(
    st.sampled_from(["a book", "Hi.", "He said “no”", "sun-dried", "佢"]),
    st.sampled_from([".", " now", ", and", "\nmore", "'s", "”", "\n\n", "…", ")", "-like", "哋"]),
    st.booleans(),
)
@example(prefix="Hi.", suffix="\nmore", verbatim=True)  # a token may end in whitespace
def test_target_scores_are_independent_of_suffix(get_tiny_lm, kind, prefix, suffix, verbatim):
    assume(not (prefix.endswith("”") and suffix == "哋"))  # the quote is then Chinese punctuation
    pair = prefix.rfind(" ") + 1, len(prefix)
    table = pd.concat([build_span_table(prefix, pair), build_span_table(prefix + suffix, pair)])
    actual = score_spans(get_tiny_lm(kind), table, verbatim=verbatim, **ALL_MEASURES_IN_NATS)
    assert_allclose(actual[COLUMNS].iloc[0], actual[COLUMNS].iloc[1], atol=1e-4)


def test_rescored_target_uses_same_window(get_tiny_lm):
    lm, text = get_tiny_lm("gpt2", window=16), f"{ENGLISH_TEXT[:400]} 佢"
    pair = len(text) - 1, len(text)
    table = pd.concat([build_span_table(text, pair), build_span_table(text + "哋", pair)])
    assert score_spans(lm, table, correction="space").scoring_note.iloc[1] == "shares a token"
    actual = score_spans(lm, table)
    assert actual.scoring_note.tolist() == ["", ""]
    assert actual.surprisal.iloc[0] == pytest.approx(actual.surprisal.iloc[1], abs=1e-4)


def test_arguments_accept_numpy_pandas_and_float_types(get_tiny_lm, get_model_directory):
    table = build_span_table("a book", (2, 6))
    expected = score_spans(get_tiny_lm("gpt2"), table, list(MEASURES))
    mixed_types = table.astype(object).assign(end=6.0)
    mixed_types.loc[0, "start"] = np.int64(2)
    for measures in (np.array(MEASURES), pd.Index(MEASURES)):
        actual = score_spans(get_tiny_lm("gpt2"), mixed_types, measures, correction=np.True_)
        assert actual[COLUMNS].equals(expected[COLUMNS])
    assert [
        load_model(get_model_directory("gpt2"), window=w).window for w in (np.int64(8), 8.0)
    ] == [8, 8]
    generated = generate(
        get_tiny_lm("gpt2"), [[5.0]], Decoding(top_k=5.0), 3.0, np.int64(1), batch_size=1.0
    )
    assert generated.equals(generate(get_tiny_lm("gpt2"), [[5]], Decoding(top_k=5), 3, 1))


def test_score_spans_does_not_compare_repeated_text_per_row(get_tiny_lm):
    class CountingString(str):
        comparison_count = 0

        def __eq__(self, other):
            CountingString.comparison_count += 1
            return str.__eq__(self, other)

        __hash__ = str.__hash__

    text = pd.Series([CountingString("a book " * 100)] * 500, dtype=object)
    assert (
        len(score_spans(get_tiny_lm("gpt2"), pd.DataFrame({"text": text, "start": 2, "end": 6})))
        == 500
    )
    assert CountingString.comparison_count < 5


def test_boundary_terms_have_expected_signs(get_tiny_lm):
    table = build_span_table("The sun-dried dog, said", (8, 13), (14, 17))
    corrected, uncorrected = (
        score_spans(get_tiny_lm("gpt2"), table, correction=c) for c in ("space", False)
    )
    assert np.sign(corrected.surprisal - uncorrected.surprisal).tolist() == [1, -1]


@parametrize_kinds
def test_scores_are_independent_of_batch(get_tiny_lm, kind):
    unbatched = score_words(get_tiny_lm(kind), ["Hi."], **ALL_MEASURES_IN_NATS)
    batched = score_words(
        get_tiny_lm(kind),
        [" ".join(ENGLISH_TEXT.split()[:200]), "Hi.", "a b", "Hi."],
        **ALL_MEASURES_IN_NATS,
    )
    assert_allclose(
        batched.query("word == 'Hi.'")[COLUMNS], [unbatched[COLUMNS].iloc[0]] * 2, atol=1e-4
    )


@parametrize_kinds
@pytest.mark.parametrize("length", [1023, 1024, 1025, 3000])
def test_long_texts_use_half_overlapping_windows(get_tiny_lm, get_reference_scorer, kind, length):
    text = " ".join(np.random.default_rng(0).choice(["the", "book", "a"], length - 1))
    text = f"a {text}"
    reference = get_reference_scorer(kind)
    ids, _ = reference.tokenize_text(text)
    assert len(ids) == length
    rows = [reference.compute_log_probs(ids[:1023])]
    for start in range(512, length - 511, 512):
        rows.append(reference.compute_log_probs(ids[start : start + 1023])[512:])
    rows = torch.cat(rows)
    actual = score_words(get_tiny_lm(kind), [text], correction=False, **ALL_MEASURES_IN_NATS)
    assert_allclose(actual.surprisal, -rows[range(length), ids], atol=1e-3)
    assert_allclose(actual.entropy_after, -(rows.exp() * rows).sum(1)[1:], atol=1e-3)
    corrected = score_words(get_tiny_lm(kind), [text])
    last_word = score_spans(
        get_tiny_lm(kind),
        build_span_table(text, corrected[["start", "end"]].iloc[-1]),
        correction="space",
    )
    assert last_word.surprisal[0] == pytest.approx(corrected.surprisal.iloc[-1], abs=1e-3)


def test_windows_without_start_token_match_reference(get_model_directory, get_reference_scorer):
    lm, text = (
        load_model(get_model_directory("gpt"), window=8, device="cpu"),
        "the a the a the the a a the a",
    )
    actual = score_words(lm, [text], unit="nats")
    assert actual.scoring_note.tolist() == ["no context"] + [""] * 9
    assert np.isnan(actual.surprisal[0])
    second_window = get_reference_scorer("gpt").score_words(text.split(maxsplit=4)[-1])
    assert actual.surprisal[9] == pytest.approx(second_window[-1][1], abs=1e-4)


@parametrize_kinds
@pytest.mark.parametrize(
    "text", [ENGLISH_TEXT, ENGLISH_TEXT.replace(" ", "   "), "佢哋搭𨋢，車。" * 200]
)
def test_chunked_tokenization_matches_single_pass(get_tiny_lm, kind, text, monkeypatch):
    (expected,) = get_tiny_lm(kind).vocabulary.encode([text])
    monkeypatch.setattr(tokens, "TOKENIZER_CHUNK_LENGTH", 300)
    monkeypatch.setattr(tokens, "TOKENIZER_CHUNK_OVERLAP", 40)
    (actual,) = get_tiny_lm(kind).vocabulary.encode([text])
    assert actual.tolist() == expected.tolist()


@parametrize_kinds
def test_special_token_strings_are_tokenized_as_plain_text(get_tiny_lm, kind):
    lm = get_tiny_lm(kind)
    text = "a <|endoftext|> </s> [CLS] [SEP] <|im_end|>"
    (ids,) = get_span_token_ids(lm, build_span_table(text, (0, len(text))))
    assert set(ids) & set(lm.tokenizer.all_special_ids) <= {lm.tokenizer.unk_token_id} - {0}
    assert (score_words(lm, [text]).n_tokens[1:] > 1).all()


@pytest.mark.parametrize("kind", ["wordpiece", "characters", "gpt"])
@pytest.mark.parametrize("word", ["𨋢", "a🙂b", "\u200b"])
def test_unknown_character_sets_note_and_nan(get_tiny_lm, kind, word):
    actual = score_words(
        get_tiny_lm(kind), [f"a the {word} book"], verbatim=True, **ALL_MEASURES_IN_NATS
    )[1:]
    assert actual.scoring_note.tolist() == ["", "unknown character", ""]
    assert actual.surprisal.isna().tolist() == [False, True, False]


def test_span_inside_token_sets_shared_token_note(get_tiny_lm):
    actual = score_spans(
        get_tiny_lm("gpt2"), build_span_table("a book", (2, 4), (2, 6), (1, 6)), correction="space"
    )
    assert actual.scoring_note.tolist() == ["shares a token", "", ""]
    assert actual.surprisal.nunique() == 1


@parametrize_kinds
def test_empty_sep_tokenizes_words_separately(get_tiny_lm, get_reference_scorer, kind):
    words, reference = ["佢", "哋搭", "車"], get_reference_scorer(kind)
    actual = score_words(get_tiny_lm(kind), [words], sep="", unit="nats")
    word_ids = [reference.tokenize_text(word)[0] for word in words]
    if kind == "llama":  # only the text's first word gets the space that SentencePiece adds
        word_ids[1:] = [
            [reference.tokenizer.convert_tokens_to_ids(c) for c in w] for w in words[1:]
        ]
    ids = [token for ids_of_word in word_ids for token in ids_of_word]
    surprisals = -reference.compute_log_probs(ids)[range(len(ids)), ids]
    assert_allclose(
        actual.surprisal, [p.sum() for p in surprisals.split(list(map(len, word_ids)))], atol=2e-4
    )
    assert actual[["start", "end"]].to_numpy().tolist() == [[0, 1], [1, 3], [3, 4]]


@parametrize_kinds
@pytest.mark.parametrize("text", ["佢哋搭車。", "佢哋 搭 車"])
def test_correction_is_skipped_for_unspaced_scripts(get_tiny_lm, kind, text):
    corrected, uncorrected = (
        score_words(get_tiny_lm(kind), [text], correction=c) for c in (True, False)
    )
    assert_allclose(corrected.surprisal, uncorrected.surprisal, atol=1e-4)


def test_word_list_scores_match_joined_string(get_tiny_lm):
    actual = score_words(get_tiny_lm("gpt2"), [["The", "town library", "opens "]])
    sentence = score_words(get_tiny_lm("gpt2"), ["The town library opens"]).surprisal
    assert_allclose(
        actual.surprisal, [sentence[0], sentence[1] + sentence[2], sentence[3]], atol=1e-4
    )


def test_score_spans_preserves_row_order_index_and_columns(get_tiny_lm, monkeypatch):
    texts = ENGLISH_TEXT.split(". ")
    table = score_words(get_tiny_lm("neox"), texts).sample(frac=0.5, random_state=0)
    table["text"] = [texts[index] for index in table.text_id]
    table.index = table.index // 3
    inputs = table[["word", "text", "end", "start"]]
    original = inputs.copy()
    monkeypatch.setattr(offsets, "CHARACTERS_PER_CHUNK", 300)
    actual = score_spans(get_tiny_lm("neox"), inputs, correction="space")
    pd.testing.assert_frame_equal(actual[list(inputs)], original)
    pd.testing.assert_frame_equal(inputs, original)
    assert_allclose(actual.surprisal, table.surprisal, atol=1e-4)


@pytest.mark.parametrize(
    "pair", [(2, 2), (3, 1), (-1, 2), (2, 7), (1, 2), (0.5, 3), (None, 3), ("0", 3)]
)
def test_invalid_span_error_names_row_label(get_tiny_lm, pair):
    table = build_span_table("a book", (0, 1), pair).set_axis(["valid", "invalid"])
    with pytest.raises(UserError, match="Row invalid"):
        score_spans(get_tiny_lm("gpt2"), table)


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a", None], {}, "Text 1: the text is None"),
        ([["a", ""]], {}, "Text 0, word 1"),
        (["a\udc80"], {}, "not valid Unicode"),
        (pd.DataFrame({"text": ["a"]}), {}, "list of texts"),
        (["a"], {"measures": ["surprise"]}, "measures must be among"),
        (["a"], {"unit": "bit"}, "unit must be"),
        (["a"], {"correction": "False"}, "True or False"),
        (["a"], {"sep": "|"}, "sep must be"),
        (["a" * 20_000_001], {}, "Split it"),
    ],
)
def test_score_words_rejects_invalid_arguments(get_tiny_lm, texts, options, message):
    with pytest.raises(UserError, match=message):
        score_words(get_tiny_lm("gpt2"), texts, **options)


def test_score_spans_rejects_existing_output_column(get_tiny_lm):
    with pytest.raises(UserError, match="already has surprisal"):
        score_spans(get_tiny_lm("gpt2"), build_span_table("a", (0, 1)).assign(surprisal=1.0))


def test_sliced_softmax_matches_reference(get_model_directory, get_reference_scorer, monkeypatch):
    monkeypatch.setattr(softmax, "SLICE_ALIGNMENT", 64)
    limits = predict.BatchLimits(
        max_tokens=16, saturation_tokens=4, max_head_rows=3, max_logit_count=1
    )
    monkeypatch.setattr(predict, "CPU_LIMITS", limits)
    actual = score_words(
        load_model(get_model_directory("neox"), device="cpu"),
        [ENGLISH_TEXT[:80]],
        **ALL_MEASURES_IN_NATS,
    )
    assert_allclose(
        actual[COLUMNS], get_reference_scorer("neox").score_words(ENGLISH_TEXT[:80]), atol=2e-4
    )


def test_batch_limits_are_halved_on_out_of_memory(get_model_directory):
    lm, texts = load_model(get_model_directory("gpt2"), device="cpu"), ENGLISH_TEXT.split(". ")
    expected, failed_sizes = score_words(lm, texts, cache=False), []

    def enforce_memory_limit(_, args):
        if args[0].numel() > max_tokens:
            failed_sizes.append(args[0].numel())
            raise torch.OutOfMemoryError("CUDA out of memory")

    lm.model.get_input_embeddings().register_forward_pre_hook(enforce_memory_limit)
    max_tokens = 100
    assert_allclose(score_words(lm, texts, cache=False).surprisal, expected.surprisal, atol=1e-4)
    assert failed_sizes
    max_tokens = 2
    with pytest.raises(UserError, match="smaller window"):
        score_words(lm, texts, cache=False)
