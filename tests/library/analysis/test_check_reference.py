"""`confound_check` against slopes that were measured separately on real reading times.

The reference values are in ms per bit, with cluster-robust intervals. They come from regressions
with somewhat different controls, so an estimate must lie within their interval. Where they have
none, they must lie within ours.
"""

import pytest
from reading_corpora import load_scored_mcfix, load_scored_meco, load_scored_stories
from simulate import run_r_script

from helpers import confound_check
from improbable_book.datasets.mcfix import load_cantonese_reading

pytestmark = pytest.mark.reference
BETWEEN_WORDS, WITHIN_WORDS = "+ repetition", "+ word mean"
# Gaze duration over lags 0 and 1: between and within words, and within words alone.
MECO_SLOPES = {
    "Dutch": (2.2, 1.5),
    "English": (1.5, 1.4),
    "Finnish": (2.2, 2.7),
    "German": (2.2, 2.3),
    "Greek": (2.5, 1.7),
    "Hebrew": (1.9, 1.5),
    "Italian": (2.6, 2.4),
    "Korean": (2.5, -0.4),
    "Russian": (3.1, 2.5),
    "Spanish": (3.0, 3.4),
    "Turkish": (2.2, 2.5),
}


@pytest.mark.parametrize(
    ("outcome", "spillover", "between", "within"),
    [
        ("Self-paced", 0, (0.9, 1.5), (0.8, 1.5)),
        ("Self-paced", 2, (3.9, 5.1), (3.6, 5.2)),
        ("Maze", 2, (31.0, 37.5), (33.8, 41.6)),
    ],
)
def test_natural_stories_slopes_match_reference(outcome, spillover, between, within):
    check = confound_check(load_scored_stories(), outcome, spillover=spillover)
    assert (check.verdict, check.headline.held_fixed) == ("positive", WITHIN_WORDS)
    assert between[0] < check.slopes.estimate[BETWEEN_WORDS] < between[1]
    assert within[0] < check.headline.estimate < within[1]


def test_natural_stories_lags_match_reference_and_get_notices():
    check = confound_check(load_scored_stories(), "Self-paced")
    assert check.lags.estimate.tolist() == pytest.approx([1.06, 2.05, 1.39, 4.4], abs=0.15)
    assert [notice.parts[1].value for notice in check.notices] == [1, 2]


@pytest.mark.parametrize("language", MECO_SLOPES)
def test_meco_slopes_match_reference(language):
    check = confound_check(load_scored_meco()[language], "gaze_duration", spillover=1)
    slopes = check.slopes.loc[[BETWEEN_WORDS, WITHIN_WORDS]]
    assert ((slopes.low < MECO_SLOPES[language]) & (slopes.high > MECO_SLOPES[language])).all()
    has_few_repeats = language in ("Finnish", "Hebrew", "Korean")
    assert check.comparison == ("between words" if has_few_repeats else "within words")


@pytest.fixture(scope="module")
def mcfix():
    """Each word's total fixation duration, averaged over the two tasks."""
    return load_scored_mcfix().assign(rt=load_cantonese_reading()[1].groupby("nr_row").TFD.mean())


def test_mcfix_slopes_match_reference(mcfix):
    check = confound_check(mcfix, "rt", spillover=1, surprisal="CantoneseLLM")
    assert (check.verdict, check.comparison) == ("positive", "within words")
    assert 1.9 < check.slopes.estimate[BETWEEN_WORDS] < 4.0
    assert 2.2 < check.headline.estimate < 4.6
    assert not any("frequency list" in notice for notice in check.notices)


def test_english_model_does_not_fit_mcfix(mcfix):
    check = confound_check(mcfix, "rt", surprisal="SmolLM2")
    assert any("worse than the frequency list" in notice for notice in check.notices)
    unrepeated = mcfix.drop_duplicates("target").query("zipf_frequency > 0")
    check = confound_check(unrepeated, "rt", surprisal="SmolLM2")
    assert check.verdict == "none"
    assert "worse than the frequency list" in check.reason


def test_r_script_agrees_on_meco_with_log_and_trim(rscript, tmp_path):
    rows = load_scored_meco()["German"]
    check = confound_check(rows, "gaze_duration", spillover=1, transform="log", trim=(100, 600))
    estimates = run_r_script(rscript, check, tmp_path / "results")
    for name, slope in [("headline", check.headline), *check.lags.iterrows()]:
        assert abs(estimates[name] - slope.estimate) < (slope.high - slope.low) / 4
