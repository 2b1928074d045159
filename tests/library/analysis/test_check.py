"""`confound_check` and its lme4 script, on simulated scores."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from simulate import make_experiment, run_r_script

from helpers import confound_check, score_table
from helpers.errors import UserError


def add_compounds(rows):
    """Give a sixth of the stimuli a high surprisal and a slow time that their frequency hides."""
    is_compound = (rows.scored_text_id + rows.position_in_text) % 6 == 0
    return rows.assign(
        frequency_from_parts=is_compound.astype(int),
        rt=rows.rt - 3 * rows.surprisal + 100 * is_compound,
        surprisal=rows.surprisal + 10 * is_compound,
    )


def test_slope_equals_full_regression_coefficient():
    check = confound_check(make_experiment(), "RT", "trial no., class", spillover=2)
    fixed = check.formula.split(" +\n    (1")[0].replace("\n", "").replace("factor(", "C(")
    for old, new in [("ns(", "cr("), ("knots = c(", "knots=("), ("Boundary.knots=(", "*bounds(")]:
        fixed = fixed.replace(old, new)
    fixed = re.sub(r"\*bounds\((\S+), (\S+)\)\)", r"lower_bound=\1, upper_bound=\2)", fixed)
    fit = smf.ols(f"{fixed} + C(participant) + C(item)", check.analysis)
    coefficients = pd.Series(np.linalg.lstsq(fit.exog, fit.endog, rcond=1e-10)[0], fit.exog_names)
    slopes = coefficients[["surprisal", "prev_surprisal", "prev2_surprisal"]]
    assert_allclose(check.lags.estimate, [*slopes, slopes.sum()], rtol=1e-6)
    assert_allclose(check.headline.estimate, slopes.sum(), rtol=1e-6)
    assert (check.headline.held_fixed, check.headline.lags) == ("+ previous word", "0+1+2")
    assert check.lags.low["0"] > 0
    assert check.table.headline.sum() == 1
    assert check.clusters == {"participants": 8, "items": 24}


def test_design_matrix_reproduces_headline_slope():
    rows = make_experiment(item_count=60, participant_count=1).drop(columns="participant")
    check = confound_check(rows, "rt")
    x = np.column_stack([check.analysis.surprisal, check.design(), np.ones(len(check.analysis))])
    slope = np.linalg.lstsq(x, check.analysis.outcome)[0][0]
    assert slope == pytest.approx(check.headline.estimate)
    with pytest.raises(UserError, match="Nothing was held fixed"):
        confound_check(make_experiment(item_count=3), "rt").design()


def test_interval_is_invariant_to_row_order_units_and_labels():
    rows = make_experiment()
    recoded = rows[::-1].assign(rt=rows.rt / -1000, participant="p" + rows.participant.astype(str))
    first, second = (confound_check(table, "rt").headline for table in (rows, recoded))
    assert_allclose([first.low, first.high], [-1000 * second.high, -1000 * second.low], rtol=1e-6)
    assert (first.held_fixed, second.verdict) == ("+ position", "negative")


def test_covariate_and_spillover_controls_remove_confounded_effects():
    rows = make_experiment()
    rows["cloze"] = rows.surprisal + np.random.default_rng(1).normal(0, 2, len(rows))
    rows["rt"] += 20 * rows.cloze - 3 * rows.surprisal
    assert confound_check(rows, "rt").verdict == "positive"
    assert confound_check(rows, "rt", ["cloze"]).verdict == "unclear"

    rows = make_experiment().fillna(0)
    rows["rt"] += 20 * rows.prev_surprisal - 3 * rows.surprisal
    rows["surprisal"] += rows.prev_surprisal
    assert confound_check(rows, "rt").verdict == "positive"
    lags = confound_check(rows, "rt", spillover=1).lags
    assert lags.low["0"] < 0 < lags.high["0"]
    assert lags.low["1"] < 20 < lags.high["1"]


def test_frequency_from_parts_is_a_control():
    rows = add_compounds(make_experiment())
    assert confound_check(rows.drop(columns="frequency_from_parts"), "rt").verdict == "positive"
    check = confound_check(rows, "rt")
    assert check.verdict == "unclear"
    assert "scale(frequency_from_parts)" in check.script()


def test_binary_labels_are_coded_as_zero_and_one():
    rows = make_experiment()
    is_slow = rows.rt > rows.rt.median()
    check = confound_check(rows.assign(rt=np.where(is_slow, "Yes", "no")), "rt")
    expected = confound_check(rows.assign(rt=is_slow), "rt")
    assert check.positive == "yes"
    assert check.headline.estimate == expected.headline.estimate
    assert "glmer" in check.script()


def test_few_long_texts_are_clustered_by_block():
    rows = make_experiment(item_count=2, participant_count=2, word_count=400).query("version == 0")
    check = confound_check(rows.drop(columns="participant"), "rt")
    assert check.clusters["stretches of text"] >= 10
    assert check.verdict == "positive"


@pytest.mark.parametrize(("code", "scale"), [(0, 1), (0, 0.001), (-1, 1), (-999, 1)])
def test_skip_code_gives_same_check_as_missing_value(code, scale):
    rows, rng = make_experiment(participant_count=20), np.random.default_rng(1)
    durations = rng.lognormal(5.4, 0.35, len(rows)).round()
    durations[:5] = [3, 8, 15, 21, 30]  # an unfiltered report has a few very short fixations
    durations *= scale
    is_skipped = rng.random(len(rows)) < 0.7 - 0.04 * rows.surprisal
    actual = confound_check(rows.assign(rt=np.where(is_skipped, code, durations)), "rt")
    expected = confound_check(rows.assign(rt=np.where(is_skipped, ".", durations)), "rt")
    assert_frame_equal(actual.table, expected.table)
    assert (actual.verdict, actual.skipped_count) == ("unclear", is_skipped.sum())
    # An offset disables the exclusion, and the skip rate then appears as a duration effect.
    shifted = rows.assign(rt=np.where(is_skipped, code, durations) + 1000)
    assert confound_check(shifted, "rt").verdict == "positive"
    assert f"excluded {is_skipped.sum():,} rows" in actual.method


@pytest.mark.parametrize(
    "sample_outcome",
    [
        pytest.param(lambda rng, n: rng.poisson(1.5, n), id="fixation count"),
        pytest.param(lambda rng, n: rng.choice([0, 4, 5, 6, 7], n), id="rating"),
        pytest.param(lambda rng, n: rng.integers(0, 101, n), id="slider"),
        pytest.param(lambda rng, n: rng.binomial(40, rng.beta(0.5, 1, n)) / 40, id="cloze"),
        pytest.param(lambda rng, n: rng.normal(0, 50, n).clip(0), id="censored"),
        pytest.param(lambda rng, n: rng.normal(0, 3, n).round(), id="signed"),
        pytest.param(lambda rng, n: rng.random(n) < 0.02, id="rare event"),
    ],
)
def test_measured_zeros_are_retained(sample_outcome):
    rows = make_experiment()
    rows["rt"] = sample_outcome(np.random.default_rng(0), len(rows))
    assert (rows.rt == 0).any()
    assert confound_check(rows, "rt").headline.rows == len(rows)


@pytest.mark.parametrize("has_participants", [True, False])
def test_text_level_outcome_with_repeated_text_has_no_verdict(get_tiny_lm, has_participants):
    nouns = ["gate", "nest", "cup", "book", "road", "time", "melon", "piano", "shoe", "fork", "sky"]
    sentences = [f"The porter unlocked the {noun}." for noun in [*nouns, "gate"]]
    table = pd.DataFrame({"sentence": sentences, "rating": [7, 6, 7, 7, 6, 7, 2, 1, 2, 1, 2, 6]})
    if has_participants:
        table["participant"] = "p1"
    check = confound_check(score_table(get_tiny_lm("gpt2"), table), "rating")
    assert check.verdict == "none"
    assert "whole texts" in check.reason


def make_text_level_outcome_with_outlier(rows):
    outcome = (rows.scored_text_id + rows.participant).to_numpy(copy=True)
    outcome[0] += 1
    return rows.assign(rt=outcome)


@pytest.mark.parametrize(
    ("transform", "reason"),
    [
        (lambda rows: rows[rows["item"] < 9], "at least 10 items"),
        (lambda rows: rows.rename(columns={"participant": "who"}), "participant_column"),
        (lambda rows: rows.assign(participant=1), "participant_column"),
        (lambda rows: rows.assign(zipf_frequency=np.nan), "frequency cannot be held fixed"),
        (lambda rows: rows.assign(zipf_frequency=0), "lacks 100%"),
        (lambda rows: rows.assign(surprisal=2.0 * rows["item"]), "too little variation"),
        (lambda rows: rows.assign(rt=np.arange(len(rows)) < 5), "one has 5"),
        (lambda rows: rows.assign(rt=rows.scored_text_id + rows.participant), "whole texts"),
        (lambda rows: rows.assign(rt=rows.scored_text_id % 3 == 0), "whole texts"),
        (make_text_level_outcome_with_outlier, "whole texts"),
        (lambda rows: rows.assign(surprisal=np.nan), "too few rows"),
        (lambda rows: rows.rename(columns={"scored_text_id": "scored_text_id_a"}), "several"),
    ],
)
def test_insufficient_data_gives_no_verdict_and_a_reason(transform, reason):
    check = confound_check(transform(make_experiment()), "rt")
    assert check.verdict == "none"
    assert reason in check.reason
    assert not check.table.headline.any()
    assert check.table.low.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "time"}, "no column time"),
        ({"outcome": "class"}, "3 labels"),
        ({"outcome": "rt,length"}, "one column at a time"),
        ({"outcome": "rt", "covariates": ["rt"]}, "is the outcome"),
        ({"outcome": "rt", "spillover": 3}, "0, 1 or 2"),
    ],
)
def test_invalid_arguments_raise_user_error(options, message):
    with pytest.raises(UserError, match=message):
        confound_check(make_experiment(), **options)


@pytest.mark.parametrize("pattern", ["^prev2_", "^prev2_length", "^prev2_zipf"])
def test_spillover_without_lag_columns_raises_user_error(pattern):
    rows = make_experiment()
    rows = rows.drop(columns=rows.filter(regex=pattern).columns)
    with pytest.raises(UserError, match="spillover cannot be 2: the table has no column prev2_"):
        confound_check(rows, "rt", spillover=2)
    check = confound_check(rows, "rt", spillover=1)
    assert (check.headline.lags, list(check.lags.index)) == ("0+1", ["0", "1", "sum"])
    assert check.lags.low["0"] > 0


def test_rows_whose_previous_word_has_no_row_are_excluded_from_spillover():
    rows = make_experiment().query("position_in_text > 1").filter(regex="^(?!prev2)")
    actual = confound_check(rows.assign(other=rows.surprisal), "rt", surprisal="other", spillover=1)
    expected = confound_check(rows.query("position_in_text > 2"), "rt", spillover=1)
    assert_frame_equal(actual.table, expected.table)


def test_user_surprisal_for_targets_needs_its_own_lag_column():
    rows = make_experiment().query("position_in_text == 4").filter(regex="^(?!prev2)")
    expected = confound_check(rows, "rt", spillover=1)
    lagged = rows.prev_surprisal
    rows = rows.assign(other=rows.surprisal, surprisal=1.0, prev_surprisal=lagged[::-1].to_numpy())
    assert "+ previous word" not in confound_check(rows, "rt", surprisal="other").slopes.index
    with pytest.raises(UserError, match="with the prefix prev_"):
        confound_check(rows, "rt", surprisal="other", spillover=1)
    actual = confound_check(rows.assign(prev_other=lagged), "rt", surprisal="other", spillover=1)
    assert_frame_equal(actual.table, expected.table)


def test_check_imports_only_core_dependencies():
    script = "import sys; from helpers import confound_check; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    forbidden = ["torch", "transformers", "sklearn", "statsmodels", "pooch", "matplotlib"]
    forbidden += [
        "helpers.lm",
        "improbable_book.datasets",
        "improbable_book",
        "improbable_book.stats.resampling",
    ]
    assert not set(modules) & set(forbidden)


DESIGNS = {
    "crossed": lambda rows: rows,
    "binary": lambda rows: rows.assign(rt=rows.rt > rows.rt.median()),
    "means": lambda rows: rows.query("participant < 2").drop(columns="participant"),
    "one row each": lambda rows: rows.drop_duplicates("item").drop(columns="participant"),
    "compounds": add_compounds,
    "regions": lambda rows: rows.assign(n_words=1 + rows.length % 4),
}


@pytest.mark.parametrize(
    ("design", "spillover"), [*((design, 0) for design in DESIGNS), ("crossed", 2)]
)
def test_r_script_runs_and_agrees_with_the_check(rscript, tmp_path, design, spillover):
    rows = DESIGNS[design](make_experiment(item_count=30, word_count=4))
    check = confound_check(rows, "rt", "trial no., class", spillover)
    estimates = run_r_script(rscript, check, tmp_path / "my results")
    for name, slope in [("headline", check.headline), *check.lags.iterrows()]:
        assert slope.low < estimates[name] < slope.high
    assert (design == "binary") == (estimates.get("log_odds", 0) > 0)
