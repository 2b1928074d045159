"""`compare_conditions`, against t-tests, statsmodels and simulations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from helpers import compare_conditions, read_table, score_table
from helpers.analysis.contrasts import estimate_contrasts
from helpers.errors import UserError
from helpers.tables.schema import merge_models
from helpers.tables.writing import save_table

INTERVAL = ["estimate", "low", "high"]


def make_design(item_count=24, seed=0):
    """A 2 × 2 within-item design. `cloze` changes surprisal, and `noun` changes frequency."""
    rng = np.random.default_rng(seed)
    levels = [range(item_count), ["high", "low"], ["common", "rare"]]
    rows = pd.MultiIndex.from_product(levels, names=["item", "cloze", "noun"]).to_frame(index=False)
    rows["scored_text_id"] = rows.index
    word_ids = 2 * rows["item"] + (rows.noun == "rare")
    rows["zipf_frequency"] = rng.normal(5, 0.5, 2 * item_count)[word_ids] - 2 * (word_ids % 2)
    rows["length"] = 3 + (rows["item"] + 3 * (word_ids % 2)) % 8
    rows["surprisal"] = rng.normal(5, 2, len(rows)) + 8 * (rows.cloze == "low")
    rows["rt"] = rng.normal(300, 40, item_count)[rows["item"]] + rng.normal(0, 20, len(rows))
    return rows


def get_interval(estimate, test):
    return [estimate, *test.confidence_interval()]


def test_within_item_effects_equal_paired_t_tests():
    rows = make_design()
    result = compare_conditions(rows, "cloze, noun", "rt")
    assert result.design == {"cloze": "within items", "noun": "within items"}
    for measure in ["surprisal", "rt"]:
        cells = rows.pivot(index="item", columns=["cloze", "noun"], values=measure)
        simple_effects = cells["low"] - cells["high"]
        differences = {
            ("cloze", "low − high"): simple_effects.mean(axis=1),
            ("cloze × noun", "(low − high) × (rare − common)"): simple_effects["rare"]
            - simple_effects["common"],
        }
        for key, values in differences.items():
            expected = get_interval(values.mean(), stats.ttest_1samp(values, 0))
            assert_allclose(result.effects[INTERVAL].loc[(*key, measure)], expected)
        cell = cells["low", "rare"]
        expected = [*get_interval(cell.mean(), stats.ttest_1samp(cell, 0)), 24]
        assert_allclose(result.means.loc["low", "rare", measure], expected)


def test_between_item_effect_equals_welch_t_test():
    rows = make_design().drop(columns="item").query("noun == 'rare' or index % 16 == 0")
    result = compare_conditions(rows, "noun")
    rare, common = (rows.surprisal[rows.noun == level] for level in ("rare", "common"))
    test = stats.ttest_ind(rare, common, equal_var=False)
    actual = result.effects[INTERVAL].loc["noun", "rare − common", "surprisal"]
    assert_allclose(actual, get_interval(rare.mean() - common.mean(), test))
    assert result.design == {"noun": "between items"}


def test_unbalanced_mixed_design_equals_sum_coded_regression():
    rows = make_design(30).query("(item < 10) == (noun == 'rare')").sample(frac=0.9, random_state=0)
    for name in ["cloze", "noun"]:
        rows[name] = pd.Categorical(rows[name])  # the levels are in alphabetical order
    result = compare_conditions(rows, ["cloze", "noun"], "rt")
    coded = rows.assign(a=(rows.cloze == "low") - 0.5, b=(rows.noun == "rare") - 0.5)
    expected = smf.ols("rt ~ a * b", coded).fit().params[["a", "b", "a:b"]]
    assert_allclose(result.effects.xs("rt", level="measure").estimate, expected)
    assert result.design == {"cloze": "partly within items", "noun": "between items"}


@pytest.mark.filterwarnings("error")
def test_three_levels_give_every_pair():
    rows = make_design().query("cloze == 'high' or noun == 'rare'")
    result = compare_conditions(rows.assign(kind=["a", "b", "c"] * 24), "kind")
    effects = result.effects.xs(("kind", "surprisal"), level=["effect", "measure"]).estimate
    assert effects.index.tolist() == ["b − a", "c − a", "c − b"]
    assert_allclose(effects["c − b"], effects["c − a"] - effects["b − a"])
    assert len(result.effects.loc["kind", "c − a"]) == 3


def test_matching_verdict_follows_interval_and_margin():
    rows = make_design()
    result = compare_conditions(rows, ["cloze", "noun"])
    verdicts = result.effects.verdict.droplevel("contrast")
    assert verdicts["cloze", "zipf_frequency"] == "matched"
    assert verdicts["noun", "zipf_frequency"] == verdicts["cloze", "surprisal"] == "differs"
    assert verdicts["noun", "length"] == "unclear"  # includes zero, but exceeds the margin
    assert "is matched across the levels of cloze" in result.statements["length"]
    assert "does not clearly differ between the levels of noun" in result.statements["length"]
    assert "confound" not in str(result.statements)
    lenient = compare_conditions(rows, "noun", margins={"length": 3})
    assert lenient.effects.verdict["noun", "rare − common", "length"] == "matched"


def test_cell_with_one_item_has_no_interval():
    result = compare_conditions(make_design().query("cloze == 'high' or item == 0"), "cloze")
    assert result.effects.low.isna().all() and result.effects.estimate.notna().all()
    assert set(result.effects.verdict) == {"unclear"}
    assert "too few items" in result.statements["length"]


def test_stimulus_counts_once_however_often_it_is_read():
    rows = make_design()
    repeated = rows.loc[rows.index.repeat(1 + rows.index % 5)]
    expected, actual = (compare_conditions(table, "cloze").effects for table in (rows, repeated))
    assert_frame_equal(actual, expected)


def test_outcome_excludes_skips_and_applies_trim_and_transform():
    rows = make_design()
    rows.loc[[0, 5], "rt"] = [0, 9000]
    result = compare_conditions(rows, ["cloze", "noun"], "rt", transform="log", trim=(None, 3000))
    expected = np.log(rows.rt.drop([0, 5])).groupby([rows.cloze, rows.noun]).mean()
    assert_allclose(result.means.xs("log(rt)", level="measure").estimate, expected)


@pytest.mark.parametrize("design", ["latin square", "between items", "between participants"])
def test_outcome_interval_covers_true_effect(design):
    participant, item = np.divmod(np.arange(16 * 24), 24)
    cells = {
        "latin square": (participant + item) % 2,
        "between items": (item < 6).astype(int),
        "between participants": participant % 2,
    }[design]
    rng, hit_count = np.random.default_rng(0), 0
    for _ in range(200):
        values = 20.0 * cells + rng.normal(0, 60, len(cells))
        for ids in (participant, item):
            intercepts, slopes = rng.normal(0, [[40], [25]], (2, 24))
            values += intercepts[ids] + slopes[ids] * (cells - 0.5)
        row = estimate_contrasts(values, cells, [item, participant], np.array([[-1, 1]])).iloc[0]
        hit_count += row.low < 20 < row.high
    assert 0.92 <= hit_count / 200 < 1


def test_outcome_interval_allows_for_participants():
    rows = make_design().merge(pd.Series(range(8), name="participant"), "cross")
    rows["rt"] += (rows.participant - 2.5) * 30 * (rows.cloze == "low")
    key = "cloze", "low − high", "rt"
    assert compare_conditions(rows, "cloze", "rt").effects.verdict[key] == "unclear"
    by_items = compare_conditions(rows, "cloze", "rt", participant_column="none")
    assert by_items.effects.verdict[key] == "differs"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_saved_table_of_pairs_and_two_models_has_a_version_factor(get_tiny_lm, tmp_path):
    nouns = ["cat", "town", "river", "book", "door"]
    pairs = pd.DataFrame({"sentence_good": [f"The {noun} is here." for noun in nouns]})
    pairs = pairs.assign(sentence_bad=pairs.sentence_good.str.replace("is", "are"), length=0)
    scored = {kind: score_table(get_tiny_lm(kind), pairs) for kind in ("gpt2", "llama")}
    save_table(merge_models(scored, pairs.columns), tmp_path / "scored.tsv")
    result = compare_conditions(read_table(tmp_path / "scored.tsv"), "version")
    effects = result.effects[INTERVAL].droplevel(["effect", "contrast"])
    assert_allclose(effects.loc["length"], 1)
    for kind, rows in scored.items():
        differences = rows.surprisal_sentence_bad - rows.surprisal_sentence_good
        expected = get_interval(differences.mean(), stats.ttest_1samp(differences, 0))
        assert_allclose(effects.loc[f"surprisal_{kind}"], expected, atol=1e-4)
    with pytest.raises(UserError, match="one value of length"):
        compare_conditions(scored["gpt2"], "version", "length")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"factors": "group"}, "no column group"),
        ({"factors": []}, r"factors must name at least one column, not \[\]"),
        ({"factors": "item"}, r"item has 24 \('0', '1', '2'\)"),
        ({"factors": "constant"}, r"constant has 1 \('x'\)"),
        ({"factors": "cloze, copy"}, "cloze='high' and copy='low'"),
        ({"factors": "cloze, noun, block"}, "give 80 cells"),
        ({"factors": "cloze", "outcome": "cloze"}, "cloze is the outcome"),
        ({"factors": "cloze", "outcome": "typo"}, "Row 3: typo is '31O'"),
        ({"factors": "cloze", "margins": {"length": -1}}, "margins must.*'length': -1"),
    ],
)
def test_invalid_input_names_column_and_value(arguments, message):
    rows = make_design()
    rows = rows.assign(constant="x", copy=rows.cloze, block=rows["item"] % 20)
    rows["typo"] = rows.rt.astype(str).mask(rows.index == 3, "31O")
    with pytest.raises(UserError, match=message):
        compare_conditions(rows, **arguments)
