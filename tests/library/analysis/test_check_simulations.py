"""False-positive rates and power of `confound_check`, for simulated times on real texts.

English is Natural Stories under GPT-2. Chinese is MCFIX under SmolLM2, an English model whose
surprisal mostly reflects the characters. `book/own_data.md` quotes the release tests' rates.
"""

from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
import simulate
from reading_corpora import load_scored_mcfix, load_scored_stories

from helpers import confound_check
from improbable_book.datasets.mcfix import count_strokes, load_cantonese_reading

pytestmark = pytest.mark.reference
LEGACY_SIMULATORS = {
    "position": simulate.simulate_position_effect,
    "first word": simulate.simulate_first_word_effect,
    "wrap-up": simulate.simulate_wrap_up_effect,
    "hinge frequency": simulate.simulate_hinge_frequency_effect,
    "quadratic frequency": simulate.simulate_quadratic_frequency_effect,
    "items": simulate.simulate_item_effects,
}
WORD_CONFOUNDS = [
    ("English", "first mention"),
    ("English", "word property"),
    ("Chinese", "strokes"),
    ("Chinese", "character frequency"),
]


@cache
def load_corpus(language):
    """Return the scored words, with real mean times as `rt` and a column for each confound."""
    if language == "English":
        rows = load_scored_stories().rename(columns={"Self-paced": "rt"})
    else:
        import pycantonese

        rows = load_scored_mcfix().rename(columns={"SmolLM2": "surprisal"})
        rows["rt"] = load_cantonese_reading()[1].groupby("nr_row").TFD.mean()
        counts = Counter("".join(pycantonese.hkcancor().words()))
        rows["strokes"] = count_strokes(rows.target)
        rows["character frequency"] = [np.log1p([counts[c] for c in w]).mean() for w in rows.target]
    rows = rows.assign(form=rows.word.str.lower().str.strip("'\".,;:!?，。、：；！？「」"))
    rows["first mention"] = ~rows.duplicated(["scored_text_id", "form"])
    # The worst case: a property of the word that is a nonlinear function of its mean surprisal.
    rows["word property"] = np.sqrt(rows.groupby("form").surprisal.transform("mean").clip(0))
    return rows.dropna(subset="rt")


@cache
def fit_real_times(language, *predictors):
    """Return the slopes of `predictors` on the real times, and the residual standard deviation."""
    rows = load_corpus(language)
    check = confound_check(rows, "rt")
    values = rows[list(predictors)].iloc[check.analysis.row - 1].to_numpy(float)
    design = np.column_stack([values, check.design(), np.ones(len(values))])
    coefficients = np.linalg.lstsq(design, check.analysis.outcome)[0]
    return coefficients[: len(predictors)], np.std(check.analysis.outcome - design @ coefficients)


def simulate_confound(language, confound, rng):
    """Chinese properties have their fitted sizes. Other word properties add 10 ms per SD."""
    rows = load_corpus(language)
    if confound in LEGACY_SIMULATORS:
        return LEGACY_SIMULATORS[confound](rows, rng).astype(float)
    if confound in ("strokes", "character frequency"):
        return fit_real_times(language, confound)[0][0] * rows[confound]
    return 10 * rows[confound] / rows[confound].std()


def compute_detection_rates(language, run_count, confound=None, effect=0.0, lag=0, spillover=0):
    """Return the share of runs whose interval excludes zero, for each step and for the verdict.

    The times have the real residual SD, `confound`, and `effect` ms per bit `lag` words later.
    """
    rows, detections = load_corpus(language), []
    signal = effect * rows.groupby("scored_text_id").surprisal.shift(lag).fillna(0)
    for seed in range(run_count):
        rng = np.random.default_rng([seed, *f"{language}{confound}".encode()])
        times = 1000 + signal + rng.normal(0, fit_real_times(language)[1], len(rows))
        times += simulate_confound(language, confound, rng) if confound else 0
        check = confound_check(rows.assign(rt=times), "rt", spillover=spillover)
        assert check.comparison == "within words"
        is_clear = (check.slopes.low > 0) | (check.slopes.high < 0)
        has_notice = any("spillover" in notice for notice in check.notices)
        detections.append({**is_clear, "verdict": check.verdict != "unclear", "notice": has_notice})
    return pd.DataFrame(detections).mean()


def test_word_confounds_give_few_false_verdicts():
    rates = pd.DataFrame([compute_detection_rates(lang, 20, name) for lang, name in WORD_CONFOUNDS])
    assert rates["+ position"].mean() > 0.5  # the between-word slope is confounded
    # At a true 5%, either limit is passed by chance in under 1% of such tests.
    assert rates.verdict.max() <= 0.25
    assert rates.verdict.mean() <= 0.125


@pytest.mark.parametrize("language", ["English", "Chinese"])
@pytest.mark.parametrize("lag", [0, 1, 2])
def test_effect_is_detected_at_each_lag_that_spillover_covers(language, lag):
    assert compute_detection_rates(language, 2, effect=4, lag=lag, spillover=2).verdict == 1


@pytest.mark.release
@pytest.mark.parametrize(
    ("language", "confound", "spillover"),
    [
        *((language, confound, 0) for language, confound in WORD_CONFOUNDS),
        ("English", "first mention", 2),
        ("Chinese", "strokes", 2),
        ("Chinese", "first mention", 0),
    ],
)
def test_false_verdict_rate_of_word_confound(language, confound, spillover):
    rates = compute_detection_rates(language, 200, confound, spillover=spillover)
    print(language, confound, spillover, rates.to_dict())
    assert rates.verdict <= 0.1


@pytest.mark.release
@pytest.mark.parametrize("language", ["English", "Chinese"])
def test_false_verdict_rate_of_position_frequency_and_item_confounds(language):
    rates = pd.Series(
        {c: compute_detection_rates(language, 60, c).verdict for c in LEGACY_SIMULATORS}
    )
    print(language, rates.to_dict(), rates.mean())
    assert rates.max() <= 0.15
    assert rates.mean() <= 0.08


@pytest.mark.release
@pytest.mark.parametrize(("language", "effect"), [("English", 0.4), ("Chinese", 0.7)])
def test_within_word_slope_has_less_power_than_between_word_slope(language, effect):
    rates = compute_detection_rates(language, 200, effect=effect)
    print(language, effect, fit_real_times(language)[1], rates.to_dict())
    assert 0.1 < rates.verdict < rates["+ repetition"]


@pytest.mark.release
def test_effect_on_next_word_needs_spillover_and_gets_a_notice_without_it():
    default, covered = (
        compute_detection_rates("English", 30, effect=4, lag=1, spillover=n) for n in (0, 1)
    )
    print(default.to_dict(), covered.to_dict())
    assert default.notice == covered.verdict == 1
