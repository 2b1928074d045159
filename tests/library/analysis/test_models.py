"""`compare_models`, against statsmodels, paired t-tests and simulations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from helpers import compare_models, confound_check, read_table, score_table
from helpers.errors import UserError
from helpers.tables.schema import merge_models
from helpers.tables.writing import save_table
from improbable_book.paths import DATA_DIRECTORY

INTERVAL = ["estimate", "low", "high"]


def make_tables(text_count=30, word_count=20, noise_sds=(1, 4), slope=8, seed=0):
    """Return a table for each model, whose surprisal is the true value plus noise."""
    rng, row_count = np.random.default_rng(seed), text_count * word_count
    text_ids, positions = np.divmod(np.arange(row_count), word_count)
    rows = pd.DataFrame({"scored_text_id": text_ids, "position_in_text": positions + 1})
    rows["zipf_frequency"] = rng.uniform(2, 7, row_count)
    rows["length"] = rng.integers(1, 12, row_count)
    true_surprisal = 20 - 2 * rows.zipf_frequency + rng.normal(0, 3, row_count)
    rows["rt"] = 300 + slope * true_surprisal + rng.normal(0, 30, row_count)
    rows["rt"] += rng.normal(0, 15, text_count)[text_ids]
    tables = {}
    for label, noise_sd in zip("abc", noise_sds, strict=False):
        table = rows.assign(surprisal=true_surprisal + rng.normal(0, noise_sd, row_count))
        previous = table.groupby("scored_text_id")[["surprisal", "zipf_frequency", "length"]]
        tables[label] = table.join(previous.shift().add_prefix("prev_"))
    return tables


@pytest.mark.parametrize("spillover", [0, 1])
def test_gains_equal_statsmodels_cross_validation_and_paired_t_test(spillover):
    tables = make_tables()
    result = compare_models(tables, "rt", spillover=spillover)
    design = confound_check(tables["a"], "rt", spillover=spillover).design()
    baseline = sm.add_constant(design.loc[:, design.columns != "prev_surprisal"].to_numpy())
    outcome, folds = tables["a"].rt.to_numpy(), result.rows.fold.to_numpy()

    def cross_validate(predictors):
        values = np.empty(len(outcome))
        for is_held_out in (folds == fold for fold in set(folds)):
            fit = sm.OLS(outcome[~is_held_out], predictors[~is_held_out]).fit()
            means, sd = fit.predict(predictors[is_held_out]), np.sqrt(fit.ssr / fit.nobs)
            values[is_held_out] = stats.norm.logpdf(outcome[is_held_out], means, sd)
        return values

    text_means = {}
    for label, table in tables.items():
        added = table[["surprisal", "prev_surprisal"][: spillover + 1]].fillna(0)
        gains = cross_validate(np.column_stack([baseline, added])) - cross_validate(baseline)
        assert_allclose(result.rows[f"gain_{label}"], gains, atol=1e-7)
        text_means[label] = gains.reshape(30, 20).mean(axis=1)
        assert_allclose(result.models.estimate[label], gains.mean())
        assert_allclose(result.models.perplexity[label], 2 ** table.surprisal.mean())
    test = stats.ttest_rel(text_means["b"], text_means["a"])
    pair = result.pairs.loc["b", "a"]
    assert_allclose([pair.low, pair.high], test.confidence_interval())
    assert pair.better == "a"
    log_ratios = (tables["b"].surprisal - tables["a"].surprisal).to_numpy().reshape(30, 20)
    expected = np.exp2(stats.ttest_1samp(log_ratios.mean(axis=1), 0).confidence_interval())
    assert_allclose([pair.perplexity_ratio_low, pair.perplexity_ratio_high], expected)


@pytest.mark.parametrize(("text_count", "word_count", "texts_per_item"), [(48, 5, 2), (3, 300, 1)])
def test_folds_never_split_an_item_or_a_long_text(text_count, word_count, texts_per_item):
    table = make_tables(text_count, word_count)["a"]
    table["item"] = table.scored_text_id // texts_per_item
    folds = compare_models(table, "rt").rows.fold
    assert folds.groupby(table["item"]).nunique().max() == 1
    assert folds.nunique() == min(10, table["item"].nunique())


def test_all_models_use_the_rows_that_each_of_them_scored():
    tables = make_tables()
    tables["a"].loc[5, "surprisal"] = tables["b"].loc[[7, 8], "surprisal"] = np.nan
    tables["b"].loc[9, "prev_surprisal"] = np.nan
    result = compare_models(tables, "rt", spillover=1)
    complete = {label: table.drop([5, 7, 8, 9]) for label, table in tables.items()}
    assert_frame_equal(result.models, compare_models(complete, "rt", spillover=1).models)
    assert sum(result.exclusions.values()) == 4


def test_result_is_invariant_to_row_order_outcome_units_and_participant_means():
    readers = pd.Series(range(4), name="participant")
    tables = {label: table.merge(readers, "cross") for label, table in make_tables().items()}
    noise = np.random.default_rng(0).normal(0, 30, 2400)
    tables = {label: table.assign(rt=table.rt + noise) for label, table in tables.items()}
    recoded = {
        label: table.assign(rt=table.rt / 1000 + table.participant).sample(frac=1, random_state=0)
        for label, table in tables.items()
    }
    assert_frame_equal(compare_models(recoded, "rt").pairs, compare_models(tables, "rt").pairs)


def test_rescaled_surprisal_has_equal_gain_and_needs_a_unit_for_perplexity():
    table = make_tables()["a"]
    table["released"] = table.surprisal * np.log(2)
    result = compare_models(table, "rt", surprisal="surprisal, released")
    assert_allclose(result.pairs[INTERVAL], 0, atol=1e-10)
    assert result.pairs.better.tolist() == [""]
    assert result.models.perplexity.isna().tolist() == [False, True]
    result = compare_models(table, "rt", surprisal=["surprisal", "released"], unit="nats")
    assert_allclose(result.pairs.perplexity_ratio, 1)


def test_paired_interval_covers_zero_for_equally_good_models():
    results = [
        compare_models(make_tables(20, 25, (2, 2, 8), seed=seed), "rt") for seed in range(50)
    ]
    assert sum(result.pairs.better["b", "a"] != "" for result in results) <= 5
    assert sum(result.pairs.better["c", "a"] == "a" for result in results) >= 45


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_saved_table_of_two_models_equals_separate_tables(get_tiny_lm, tmp_path):
    stimuli = pd.read_csv(DATA_DIRECTORY / "samples" / "stimuli.csv")
    scored = {kind: score_table(get_tiny_lm(kind), stimuli) for kind in ("gpt2", "llama")}
    save_table(merge_models(scored, stimuli.columns), tmp_path / "scored.tsv")
    expected = compare_models(scored, "rt", transform="log", trim=(250, None))
    actual = compare_models(
        read_table(tmp_path / "scored.tsv"), "rt", transform="log", trim=(250, None)
    )
    assert_frame_equal(actual.models, expected.models, rtol=1e-4)
    assert len(actual.rows) == (stimuli.rt >= 250).sum() < len(stimuli)
    scored["llama"] = score_table(get_tiny_lm("llama"), stimuli, unit="nats")
    in_nats = compare_models(scored, "rt", transform="log", trim=(250, None))
    assert_frame_equal(in_nats.models, expected.models, rtol=1e-4)
    scored["llama"].loc[1, "scored_word"] = "cows"
    with pytest.raises(UserError, match="Row 1: scored_word is 'yaks' for gpt2, but 'cows'"):
        compare_models(scored, "rt")


@pytest.mark.parametrize(
    ("modify", "arguments", "message"),
    [
        (lambda t: [t["a"], t["b"]], {}, "dict from each model's label"),
        (lambda t: {}, {}, "1 to 50 models, not 0"),
        (lambda t: t | {"b": t["b"][1:]}, {}, "a has 600 rows, but b has 599"),
        (lambda t: t | {"b": t["b"][::-1]}, {}, r"Row 0: rt is '[\d.]+' for a, but '[\d.]+' for b"),
        (lambda t: t["a"].assign(rt=t["a"].rt > 400), {}, "rt has only two values"),
        (lambda t: t["a"][:20], {}, "at least 2 items.*have 1"),
        (lambda t: t["a"][:100], {}, "at least 10 items, and these data have 5"),
        (lambda t: t["a"].assign(x=t["a"].rt), {"covariates": "x"}, "too little variation"),
        (lambda t: t, {"spillover": 2}, "spillover cannot be 2 for a.*prev2_"),
        (lambda t: t, {"unit": "hartleys"}, "not 'hartleys'"),
    ],
)
def test_invalid_input_names_column_and_value(modify, arguments, message):
    with pytest.raises(UserError, match=message):
        compare_models(modify(make_tables()), "rt", **arguments)
