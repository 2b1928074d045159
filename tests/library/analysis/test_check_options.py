"""The check's within-word slope, lags, skipping, transform, trim, model fit and reports."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from simulate import make_experiment

from helpers import confound_check
from helpers.analysis.summary import format_interval
from helpers.errors import UserError
from helpers.frequency import encode_word_forms


def add_words(rows, form_count=30):
    """Give each stimulus one of `form_count` forms, with that form's frequency and length."""
    stimuli = 6 * rows.scored_text_id + rows.position_in_text
    forms = np.random.default_rng(2).permutation(stimuli.max() + 1)[stimuli] % form_count
    lexical = rows.groupby(forms)[["zipf_frequency", "length"]].transform("first")
    return rows.assign(scored_word=[f"w{form}" for form in forms], **lexical)


@pytest.fixture(scope="module")
def rows():
    return add_words(make_experiment())


@pytest.fixture(scope="module")
def check(rows):
    return confound_check(rows, "rt", "trial no., class")


def test_word_forms_ignore_case_and_surrounding_punctuation():
    words = pd.Series(["The", "“the”,", "it's", "it’s", "its", "書。", "「書」", "की", "क"])
    assert encode_word_forms(words).tolist() == [0, 0, 1, 1, 2, 3, 3, 4, 5]


@pytest.mark.parametrize(
    ("form_count", "comparison", "step"),
    [(192, "within words", "+ word mean"), (230, "between words", "+ position")],
)
def test_headline_follows_share_of_repeated_forms(form_count, comparison, step):
    rows = add_words(make_experiment(), form_count).assign(earlier_occurrences=0)
    for times in (rows.rt, rows.rt - 3 * rows.surprisal):
        check = confound_check(rows.assign(rt=times), "rt")
        assert (check.comparison, check.headline.held_fixed) == (comparison, step)
        assert ("each word with itself" in check.statement) == (comparison == "within words")
        assert check.table.headline.sum() == 1
        assert "+ word mean" in check.slopes.index


def test_form_that_repeats_only_in_the_same_context_is_not_compared_with_itself():
    rows = make_experiment().drop(columns="item")
    by_word = rows.groupby([rows.scored_text_id // 2, "position_in_text"])
    rows = rows.assign(scored_word=by_word.ngroup(), surprisal=by_word.surprisal.transform("first"))
    assert confound_check(rows, "rt").comparison == "between words"


def test_within_word_slope_equals_slope_with_an_intercept_for_each_form(rows):
    rows = rows.drop(columns=["participant", "item"]).drop_duplicates(
        ["scored_text_id", "position_in_text"]
    )
    check = confound_check(rows, "rt", "trial no.")
    forms = pd.get_dummies(rows.scored_word).iloc[check.analysis.row - 1]
    design = np.column_stack([check.analysis.surprisal, check.design("+ repetition"), forms])
    slope = np.linalg.lstsq(design.astype(float), check.analysis.outcome)[0][0]
    assert check.headline.estimate == pytest.approx(slope)


def test_earlier_steps_and_default_design_do_not_depend_on_word_forms(rows, check):
    expected = confound_check(rows.drop(columns="scored_word"), "rt", "trial no., class")
    assert expected.headline.held_fixed == "+ covariates"
    assert_frame_equal(check.table.iloc[:12, :7], expected.table.iloc[:12, :7])
    assert_frame_equal(check.design(), expected.design())
    assert "word_mean_surprisal" in check.design("+ word mean")
    with pytest.raises(UserError, match=r"step must be one of .*, not 'last'"):
        check.design("last")


@pytest.mark.parametrize("spillover", [0, 1, 2])
def test_headline_sums_covered_lags_and_later_lag_gets_a_notice(rows, spillover):
    times = rows.rt + 15 * rows.prev2_surprisal.fillna(0)
    check = confound_check(rows.assign(rt=times), "rt", spillover=spillover)
    assert list(check.lags.index) == ["0", "1", "2", "sum"]
    assert check.lags.estimate["sum"] == pytest.approx(check.lags.estimate[:3].sum())
    assert check.headline.lags == "0+1+2"[: 2 * spillover + 1]
    assert (check.headline.low > 10) == (spillover == 2)
    assert any("spillover=2" in notice for notice in check.notices) == (spillover < 2)
    assert not check.table.duplicated(["held_fixed", "statistic"]).any()


def test_lag_that_is_constant_within_items_is_left_out_of_the_sum():
    rows = make_experiment(item_count=60).query("position_in_text == 4")
    lagged = rows.filter(like="prev").groupby(rows["item"]).transform("first")
    rows = rows.assign(**lagged)
    check = confound_check(rows, "rt", spillover=2)
    assert (check.headline.lags, len(check.lags)) == ("0", 0)
    assert check.headline.estimate == pytest.approx(confound_check(rows, "rt").headline.estimate)


def test_skipping_is_checked_as_a_second_outcome(rows):
    is_skipped = np.random.default_rng(1).random(len(rows)) < 0.8 - 0.05 * rows.surprisal
    table = rows.assign(rt=rows.rt.round().mask(is_skipped, 0), skipped=is_skipped)
    check = confound_check(table, "rt", transform="log", trim=(300, None))
    assert_frame_equal(check.skipping.table, confound_check(table, "skipped").table)
    assert (check.skipping.verdict, check.skipping.outcome) == ("negative", "P(rt = skipped)")
    assert check.skipped_count == is_skipped.sum()
    assert "Verdict on P(rt = skipped): negative" in check.summary()
    assert "whether a word was skipped" in check.method


def test_transform_and_trim_equal_preparing_the_column(rows):
    check = confound_check(rows, "rt", transform="log", trim=(300, 450))
    is_retained = rows.rt.between(300, 450)
    expected = confound_check(rows.assign(rt=np.log(rows.rt).where(is_retained)), "rt")
    assert_frame_equal(check.table.iloc[:, :-2], expected.table.iloc[:, :-2])
    assert check.headline[["transform", "trim"]].tolist() == ["log", "300 to 450"]
    assert "the natural logarithm of rt" in check.method
    assert f"{(~is_retained).sum()} rows that had a value outside 300 to 450" in check.method
    assert "log(data$raw_outcome)" in check.script()
    assert "300 to 450" in check.script()


def test_extreme_values_that_decide_the_verdict_get_a_notice(rows, check):
    times = rows.rt.copy()
    times.iloc[:3] = 60_000
    contaminated = confound_check(rows.assign(rt=times), "rt")
    assert (check.verdict, contaminated.verdict) == ("positive", "unclear")
    assert not any("extreme" in notice for notice in check.notices)
    assert re.search("Without the 3 of .* whose rt .* it is positive", contaminated.summary())
    trimmed = confound_check(rows.assign(rt=times), "rt", trim=(100, 3000))
    assert trimmed.verdict == "positive"


def test_model_worse_than_frequency_list_gets_only_a_within_word_verdict(rows):
    rows = rows.assign(**rows.filter(like="surprisal") + 20)
    within = confound_check(rows, "rt")
    assert within.verdict == "positive"
    assert "worse than the frequency list" in within.notices[-1]
    between = confound_check(rows.drop(columns="scored_word"), "rt")
    assert (between.verdict, between.table.headline.sum(), between.method) == ("none", 0, "")
    assert "worse than the frequency list" in between.reason
    assert len(between.design()) == len(rows)


def test_improbable_targets_after_well_predicted_words_get_a_verdict():
    rows = make_experiment().query("position_in_text == 4")
    assert confound_check(rows.assign(surprisal=rows.surprisal + 20), "rt").verdict != "none"


def test_partial_effect_has_headline_slope_and_original_means(rows, check):
    effect = check.partial_effect(5)
    assert (len(effect), effect.rows.sum()) == (5, len(rows))
    assert_allclose(np.diff(effect.fitted) / np.diff(effect.surprisal), check.headline.estimate)
    means = np.average(effect[["surprisal", "estimate"]], axis=0, weights=effect.rows)
    assert_allclose(means, rows[["surprisal", "rt"]].mean())
    assert ((effect.low < effect.estimate) & (effect.estimate < effect.high)).all()


def test_method_has_counts_and_controls_in_words(rows, check):
    assert (
        f"{len(rows):,} observations from 288 stimuli in 24 items, and 8 participants"
        in check.method
    )
    assert "trial no. (linear) and class (categorical)" in check.method
    assert "mean surprisal of the word form" in check.method
    assert "_" not in check.method


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3.5304, 2.441, 4.629], "3.53 [2.44, 4.63]"),
        ([0.00123456, -0.0004, 0.00287], "0.00123 [-0.00040, 0.00287]"),
        ([1234.5, 1000.2, 1468.8], "1234 [1000, 1469]"),
        ([0.5, np.nan, np.nan], "0.500"),
        ([np.nan] * 3, "not estimable"),
    ],
)
def test_interval_is_formatted_to_significant_digits(values, expected):
    assert format_interval(pd.Series(values, ["estimate", "low", "high"])) == expected


def test_summary_without_verdict_has_the_reason():
    check = confound_check(make_experiment(item_count=3), "rt")
    assert "There is no verdict on rt: an interval needs at least 10 items" in check.summary()
    assert check.lags.empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": "sqrt"}, "transform must be 'log' or None, not 'sqrt'"),
        ({"trim": 100}, "trim must be .*, not 100"),
        ({"trim": (3000, 100)}, r"trim must be .*, not \(3000, 100\)"),
        ({"trim": ("100", "3000")}, "trim must be .*, not .'100'"),
        ({"trim": (np.nan, 3000)}, "trim must be .*, not .nan"),
        ({"trim": (0.1, 3)}, "trim keeps 0.1 to 3, but rt runs from"),
        (
            {"outcome": "trial no.", "transform": "log"},
            r"Row \d+: trial no. is 0, which has no log",
        ),
        ({"outcome": "version", "transform": "log"}, "'log', because version has only two values"),
        ({"outcome": "version", "trim": (0, 1)}, r"trim cannot be \(0, 1\), because version"),
    ],
)
def test_invalid_transform_or_trim_names_the_column_and_value(rows, options, message):
    with pytest.raises(UserError, match=message):
        confound_check(rows, **{"outcome": "rt"} | options)
