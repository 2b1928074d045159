"""A scored table gives the same check in memory, saved, reordered, or merged with other models'."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from helpers import confound_check, read_table, score_table
from helpers.errors import UserError
from helpers.tables.schema import merge_models, read_schema
from helpers.tables.writing import save_table

SUFFIXES = ["tsv", "csv", "parquet", "xlsx"]
WORDS = ["the", "old", "town", "opens", "its", "doors", "and", "books", "sleep", "so-and-so"]
# Written by version 0.1.0, which has no scored_schema column, with tiny models and simulated times.
LEGACY_DIRECTORY = Path(__file__).parent / "data"
# That version's estimate and interval for the tables in memory, with spillover=2.
LEGACY_HEADLINES = {
    "gpt2": [-0.5052258611056484, -3.7463063791894697, 2.735854656978173],
    "llama": [0.7135549625574461, -3.013080331122606, 4.440190256237498],
}


def make_word_table():
    """20 sentences of 6 words and a full stop, in pairs, each read by 3 participants."""
    rng = np.random.default_rng(0)
    sentences = [[*rng.choice(WORDS, 6), "."] for _ in range(20)]
    rows = [
        (participant, index // 2, index, word)
        for participant in "abc"
        for index, sentence in enumerate(sentences)
        for word in sentence
    ]
    table = pd.DataFrame(rows, columns=["participant", "item", "sentence_id", "word"])
    return table.assign(rt=rng.normal(300, 30, len(table)).round())


def add_clashing_columns(table):
    names = ["surprisal", "Length", "n_words", "zipf_frequency_new", "prev_surprisal"]
    names += ["surprisal_gpt2", "scoring_note_old", "scored_text_id", "scored_schema"]
    values = np.random.default_rng(1).integers(1, 9, (len(names), len(table)))
    return table.assign(**dict(zip(names, values, strict=True)))


def save_and_shuffle_columns(scored, path):
    save_table(scored, path)
    return read_table(path).sample(frac=1, axis=1, random_state=0)


def assert_checks_equal(actual, expected):
    assert_frame_equal(actual.table, expected.table)
    assert_frame_equal(actual.analysis, expected.analysis)
    assert (actual.reason, actual.method) == (expected.reason, expected.method)


@pytest.fixture(scope="module")
def expected_checks(get_tiny_lm):
    return {
        model: confound_check(score_table(get_tiny_lm(model), make_word_table()), "rt", spillover=2)
        for model in ("gpt2", "llama")
    }


@pytest.fixture(scope="module")
def clashing_table():
    """Its roles have unusual names, and the usual names belong to unrelated columns."""
    table = make_word_table().rename(columns={"participant": "讀者 & id=", "item": "Set No."})
    return add_clashing_columns(table).assign(subject="biology", item=0)


@pytest.fixture(scope="module")
def scored_by_model(get_tiny_lm, clashing_table):
    roles = {"participant_column": "讀者 & id=", "item_column": "set no."}
    return {m: score_table(get_tiny_lm(m), clashing_table, **roles) for m in ("gpt2", "llama")}


def test_check_ignores_clashing_user_columns_and_punctuation(scored_by_model, expected_checks):
    check = confound_check(scored_by_model["gpt2"], "rt", spillover=2)
    assert_checks_equal(check, expected_checks["gpt2"])
    assert (check.headline.rows, check.clusters) == (360, {"participants": 3, "items": 10})
    user_check = confound_check(scored_by_model["gpt2"], "rt", surprisal="surprisal")
    assert set(user_check.analysis.surprisal) == set(range(1, 9))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_table_gives_same_check(scored_by_model, expected_checks, tmp_path, suffix):
    saved = save_and_shuffle_columns(scored_by_model["gpt2"], tmp_path / f"scored.{suffix}")
    assert_checks_equal(confound_check(saved, "rt", spillover=2), expected_checks["gpt2"])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_table_of_two_models_gives_each_models_check(
    scored_by_model, clashing_table, expected_checks, tmp_path, suffix
):
    merged = merge_models(scored_by_model, clashing_table.columns)
    saved = save_and_shuffle_columns(merged, tmp_path / f"scored.{suffix}")
    models = {"surprisal_gpt2_new": "gpt2", "gpt2": "gpt2", "surprisal_llama": "llama"}
    for surprisal, model in models.items():
        check = confound_check(saved, "rt", spillover=2, surprisal=surprisal)
        assert_checks_equal(check, expected_checks[model])
    with pytest.raises(UserError, match="surprisal to 'surprisal_gpt2_new' or 'surprisal_llama'"):
        confound_check(saved, "rt")


def test_user_surprisal_column_supplies_every_lag(scored_by_model, expected_checks):
    scored = scored_by_model["gpt2"].assign(other=scored_by_model["llama"].surprisal_new)
    check = confound_check(scored, "rt", spillover=2, surprisal="other")
    assert_checks_equal(check, expected_checks["llama"])


def test_user_surprisal_column_supplies_every_lag_of_regions(get_tiny_lm):
    table = make_word_table().query("word != '.'")
    table["region"] = np.tile([1, 1, 2, 3, 3, 4], 60)
    regions = table.groupby(["participant", "sentence_id", "region"], as_index=False)
    table = regions.agg({"word": " ".join, "rt": "sum"})
    scored, other = (score_table(get_tiny_lm(model), table) for model in ("gpt2", "llama"))
    check = confound_check(scored.assign(x=other.surprisal), "rt", spillover=2, surprisal="x")
    assert check.verdict != "none"
    assert_checks_equal(check, confound_check(other, "rt", spillover=2))


def test_rescored_table_gives_each_models_check(get_tiny_lm, expected_checks):
    scored = score_table(get_tiny_lm("llama"), score_table(get_tiny_lm("gpt2"), make_word_table()))
    for surprisal, model in [(None, "llama"), ("surprisal", "gpt2")]:
        check = confound_check(scored, "rt", spillover=2, surprisal=surprisal)
        assert_checks_equal(check, expected_checks[model])


def test_saved_table_retains_disabled_role_and_no_frequency_reason(get_tiny_lm, tmp_path):
    with pytest.warns(UserWarning, match="no frequency list"):
        scored = score_table(get_tiny_lm("gpt2"), make_word_table(), "sw", item_column="none")
    saved = save_and_shuffle_columns(scored, tmp_path / "scored.tsv")
    assert read_schema(saved) == read_schema(scored)
    check = confound_check(saved, "rt")
    assert "no frequency list for the language 'sw'" in check.reason
    assert check.analysis["item"].nunique() == 20


@pytest.mark.parametrize(
    ("filename", "surprisal", "model"),
    [
        ("scored_without_schema_one_model.tsv", None, "gpt2"),
        ("scored_without_schema_two_models.tsv", "surprisal_gpt2", "gpt2"),
        ("scored_without_schema_two_models.tsv", "llama", "llama"),
    ],
)
def test_table_without_schema_column_gives_its_original_check(filename, surprisal, model):
    saved = read_table(LEGACY_DIRECTORY / filename)
    table = confound_check(saved, "rt", spillover=2, surprisal=surprisal).table
    headline = table.set_index(["held_fixed", "statistic"]).loc["+ previous word", "slope_lag_0"]
    assert_allclose([headline.estimate, headline.low, headline.high], LEGACY_HEADLINES[model])


def test_table_without_repetition_columns_gives_same_check(scored_by_model, expected_checks):
    scored = scored_by_model["gpt2"].filter(regex="^(?!.*earlier_occurrences)")
    assert_checks_equal(confound_check(scored, "rt", spillover=2), expected_checks["gpt2"])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_table_retains_unit_and_word_forms(get_tiny_lm, tmp_path, suffix):
    replacements = {"the": "null", "old": "007", "town": "7", "its": "NA", "and": "None"}
    table = make_word_table().replace({"word": replacements})
    scored = score_table(get_tiny_lm("gpt2"), table, unit="nats", verbatim=True)
    saved = save_and_shuffle_columns(scored, tmp_path / f"scored.{suffix}")
    actual, expected = confound_check(saved, "rt"), confound_check(scored, "rt")
    assert_checks_equal(actual, expected)
    assert (actual.unit, actual.summary()) == ("nat", expected.summary())
