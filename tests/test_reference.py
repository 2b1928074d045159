"""Real models on real data, against published reference values."""

import unicodedata

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference_scorer import ReferenceScorer
from sklearn.metrics import roc_auc_score

from helpers import load_model, next_words, score_spans, score_words
from helpers.cache import hash_json
from improbable_book.datasets.cantonese_authors import load_authors_measures
from improbable_book.datasets.continuations import load_human_texts, tokenise_continuations
from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.datasets.english import load_ucl_words
from improbable_book.datasets.frequency import compute_nlf_human
from improbable_book.datasets.mcfix import (
    count_strokes,
    load_cantonese_reading,
    load_tagged_lexicon,
)
from improbable_book.datasets.papers import load_published_table, load_pythia_ngram_correlations
from improbable_book.datasets.training_text import (
    load_chinese_sentences,
    load_colloquial_sentences,
    load_parallel_sentences,
)
from improbable_book.datasets.vuamc import load_rated_metaphors
from improbable_book.stats import LinearTest
from improbable_book.stored_runs import RUNS_DIRECTORY

pytestmark = pytest.mark.reference


@pytest.fixture(scope="module")
def gpt2():
    return load_model("openai-community/gpt2")


@pytest.fixture(scope="module")
def words():
    return load_rated_metaphors()


@pytest.mark.parametrize(("correction", "column"), [("space", "fixed"), (False, "buggy")])
def test_score_spans_matches_200_published_gpt2_values(gpt2, correction, column):
    expected = pd.read_parquet(fetch_dataset("paper_surprisals")[0])
    spans = {
        "text": expected.sentence,
        "start": expected.offsets.str[0],
        "end": expected.offsets.str[1],
    }
    actual = score_spans(
        gpt2, pd.DataFrame(spans), unit="nats", correction=correction, cache=False, verbatim=True
    )
    assert len(actual) == 200
    assert_allclose(actual.surprisal, expected[f"surprisal_{column}"], atol=1e-3, rtol=0)


def test_score_words_matches_reference_scorer_on_pythia():
    name, text = "EleutherAI/pythia-70m", "He  said “no” to the unputdownable\nbook 🙂"
    actual = score_words(load_model(name), [text], unit="nats", verbatim=True)
    assert_allclose(
        actual[["n_tokens", "surprisal"]],
        [row[:2] for row in ReferenceScorer(name).score_words(text)],
        atol=0.02,
    )


@pytest.mark.parametrize(
    ("text", "expected_bits"),
    [
        *((f"I asked for a glass of{space}water", 2.35) for space in (" ", "  ", "\xa0", "\n")),
        ("The nurse checked the\u200b bandage", 11.45),
        ("The nurse che\xadcked the bandage", 11.45),
    ],
)
def test_score_words_normalises_whitespace_and_invisible_characters(gpt2, text, expected_bits):
    assert score_words(gpt2, text).surprisal.iloc[-1] == pytest.approx(expected_bits, abs=0.05)


@pytest.mark.parametrize(
    ("text", "verbatim_bits", "normalised_bits"),
    [
        (unicodedata.normalize("NFD", "Elle a commandé un café très léger."), 26.4, 15.6),
        ("The tenant wasn’t home.", 8.4, 6.1),
    ],
)
def test_score_spans_normalises_unicode_unless_verbatim(gpt2, text, verbatim_bits, normalised_bits):
    span = pd.DataFrame({"text": [text], "start": text.rfind(" ") + 1, "end": len(text) - 1})
    actual = [
        score_spans(gpt2, span, correction="space", verbatim=verbatim).surprisal[0]
        for verbatim in (1, 0)
    ]
    assert_allclose(actual, [verbatim_bits, normalised_bits], atol=0.06)


def test_default_correction_is_independent_of_following_text(gpt2):
    texts = [f"I asked for a glass of water{suffix}" for suffix in (".", " now")]
    table = pd.DataFrame({"text": texts, "start": 23, "end": 28})
    assert_allclose(score_spans(gpt2, table, correction="space").surprisal, [1.90, 2.35], atol=0.01)
    before_full_stop, before_space = score_spans(gpt2, table).surprisal
    assert before_full_stop == pytest.approx(before_space, abs=1e-4)


def test_next_words_returns_complete_words(gpt2):
    predictions = next_words(gpt2, ["I asked for a glass of", "She wanted to go, but she"], k=20)
    words = predictions.groupby("context_id").word.agg(list)
    assert "water" in words[0][:3]
    assert "didn't" in words[1]
    assert not {"didn", "couldn", "wasn"} & set(words[1])


def test_rated_metaphors_match_published_items(words):
    assert (len(words), words.fragment.nunique(), words.novel.sum()) == (15155, 117, 353)
    # The hash of the table that was checked, row by row, against the paper's list of items.
    assert hash_json(words[["text", "start", "end", "novelty"]].to_dict("list")).startswith(
        "3901cbe3f6dbcc90"
    )


def test_nlf_human_matches_published_values(words):
    expected = pd.read_csv(fetch_dataset("paper_frequencies")[0], na_filter=False)
    assert (
        words.word.str.replace("[- ]", "", regex=True)
        == expected.word.str.replace("[- ]", "", regex=True)
    ).all()
    assert_allclose(compute_nlf_human(expected.word), expected["NLF-Human"], atol=1e-4)


@pytest.mark.parametrize("model", ["gpt2", "gpt2-large"])
def test_stored_metaphor_runs_match_published_statistics(words, model):
    (path,) = (RUNS_DIRECTORY / "metaphor_novelty").glob(f"*-{model}-{'?' * 12}.parquet")
    surprisal = pd.read_parquet(path).surprisal
    correlations = [surprisal.corr(words.novelty, method) for method in ("pearson", "spearman")]
    row = load_published_table("metaphor_scores").query(
        "model == @model and context == 'direct' and surprisal == 'corrected'"
    )
    expected = row[["pearson", "spearman", "auc"]].iloc[0]
    assert_allclose(
        [*correlations, roc_auc_score(words.novel, surprisal)], expected, atol=0.005, rtol=0
    )


def test_cantonese_corpus_and_lexicon_have_expected_sizes():
    words, rows, baseline = load_cantonese_reading()
    assert (len(words), baseline.shape, len(baseline.columns.unique(0))) == (5072, (10011, 23), 11)
    assert rows.task.value_counts().to_dict() == {"NR": 5007, "TSR": 5004}
    assert not words.context.str.contains("噉").any()
    lexicon = load_tagged_lexicon()
    prefixes = {word[:length] for word in lexicon for length in range(1, len(word))}
    assert (len(lexicon), len(prefixes)) == (22857, 5951)


@pytest.fixture
def baseline_errors():
    (path,) = (RUNS_DIRECTORY / "cantonese_reading").glob("fits-of-JED351*.parquet")
    errors = pd.read_parquet(path).query("predictors == 'baseline'")
    return errors.groupby(["folds", "outcome", "seed"]).error.sum().unstack("seed") / 10011


@pytest.mark.parametrize(
    ("folds", "outcome", "expected"),
    [
        ("paper", "FFD", 35.38),
        ("paper", "SFD", 23.11),
        ("paper", "TFD", 69.43),
        ("sentence", "FFD", 38.44),
        ("sentence", "SFD", 24.87),
        ("sentence", "TFD", 74.77),
    ],
)
def test_stored_baseline_errors_match_independent_measurements(
    baseline_errors, folds, outcome, expected
):
    tolerance = 0.6 if folds == "sentence" else 0.3  # CatBoost varies with seed and column order
    assert_allclose(baseline_errors[42][folds, outcome], expected, atol=tolerance, rtol=0)


def test_chinese_training_text_excludes_mcfix_sentences():
    words, _, _ = load_cantonese_reading()
    texts = load_chinese_sentences()
    training_text = "\n".join(sentence for text in texts.values() for sentence in text)
    assert "小王子" not in training_text
    contexts = words.groupby("sentence").context.last()
    assert not [context for context in contexts if context[12:] and context in training_text]
    assert not set(texts["base"]) & set(texts["control"])


def test_colloquial_text_excludes_mcfix_and_held_out_sentences():
    training_text = "\n".join(load_colloquial_sentences())
    mcfix_sentences = load_cantonese_reading()[0].groupby("sentence").label.sum()
    assert len(training_text) > 2_000_000
    assert "小王子" not in training_text
    assert not [
        text
        for text in [*load_parallel_sentences().cantonese, *mcfix_sentences]
        if text[12:] and text in training_text
    ]


def test_released_surprisals_include_preceding_punctuation():
    words, _, _ = load_cantonese_reading()
    excess = words.JED351 - load_authors_measures(words)["JED351"].lexical_surprisal
    has_comma = words.label.str.endswith("，")
    assert excess[has_comma.shift(fill_value=False)].median() > 2
    assert abs(excess[has_comma].median()) < 0.5


def test_linear_test_of_released_surprisals_matches_punctuation_free_values():
    words, rows, baseline = load_cantonese_reading()
    test = LinearTest(words, rows, baseline, ["FFD", "SFD", "TFD"])
    surprisals = {
        "released": words.JED351,
        "authors": load_authors_measures(words)["JED351"].lexical_surprisal,
    }
    gains = test.compute_gains(surprisals, 0, 0).iloc[0]
    assert_allclose(gains["released"], gains["authors"], atol=0.2)
    assert gains["authors", "TFD"] == pytest.approx(0.52, abs=0.05)  # measured separately


def test_count_strokes_sums_over_characters():
    assert count_strokes(pd.Series(["一", "我", "我係"])).tolist() == [1, 7, 16]


def test_ucl_cloze_is_missing_for_capitalised_words():
    words = load_ucl_words()
    assert words.Cloze.isna().equals(words.word.str[0].str.isupper())
    assert words.Cloze.isna().sum() == 39
    assert words.Cloze.max() == pytest.approx(7.1, abs=0.05)


def test_pythia_ngram_correlations_peak_at_published_steps():
    curves = load_pythia_ngram_correlations().loc["seed1234"]
    assert curves.idxmax().tolist() == [128, 512, 2000]
    assert_allclose(curves.loc[128], [0.97, 0.83, 0.70], atol=0.005)
    assert curves.index[:2].tolist() == [0, 2]


def test_first_paragraphs_are_tokenised_as_in_running_text(gpt2):
    texts = load_human_texts("paragraphs")
    prompts = tokenise_continuations(texts, gpt2.tokenizer.encode, 5, ends_paragraph=True).prompt
    for prompt, full_text in zip(prompts, texts.prompt + texts.human, strict=True):
        assert prompt == gpt2.tokenizer.encode(full_text)[: len(prompt)]
    assert {prompt[-1] for prompt in prompts} == {198}
    assert prompts.map(len).max() < 40
