"""Each word-by-word corpus has its measures aligned with its words.

An outcome is regressed on the surprisal, frequency and length of the word, the two before it and
the one after it, and on its position and punctuation, which correlate with the next word's
surprisal. Each criterion is also shown to reject the same outcome when it is shifted.
"""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from helpers import confound_check, load_model, score_table
from helpers.cache import hash_json
from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.datasets.english import load_natural_stories, load_story_words, load_ucl_words
from improbable_book.datasets.mcfix import load_cantonese_reading
from improbable_book.experiments.english import STORIES_HASH, score_corpus
from improbable_book.run_config import RunConfig

pytestmark = pytest.mark.reference
LAGS = [-1, 0, 1, 2]  # -1 is the next word
PREDICTORS = ["surprisal", "zipf_frequency", "length"]


def fit_lagged_regression(words, outcome):
    """Fit terms named `PREDICTOR_LAG`. `words` is in reading order within each `text`."""
    by_text = words.groupby("text")
    terms = {f"{name}_{lag}": by_text[name].shift(lag) for name in PREDICTORS for lag in LAGS}
    terms["log_position"] = np.log1p(by_text.cumcount())
    design = pd.DataFrame(terms).join(words.filter(["before_punctuation", "ends_sentence"]))
    design = design.loc[:, design.nunique() > 1].astype(float)
    return sm.OLS(outcome, sm.add_constant(design), missing="drop").fit()


def is_aligned(words, outcome):
    """Return whether the next word's surprisal slope is under a quarter of the word's own."""
    slopes = fit_lagged_regression(words, outcome).params
    return slopes["surprisal_-1"] < slopes["surprisal_0"] / 4


def load_mcfix_task(task):
    words, rows, baseline = load_cantonese_reading()
    rows = rows.assign(zipf_frequency=baseline["Frequency"].iloc[:, 0])
    measures = rows[rows.task == task].set_index("nr_row").drop(columns="sentence")
    return words.join(measures).assign(
        text=words.sentence, surprisal=words.JED351, length=words.target.str.len()
    )


@pytest.fixture(scope="module")
def corpora():
    gpt2 = load_model("openai-community/gpt2")
    stories = score_corpus(RunConfig(), gpt2, "Natural Stories", load_story_words())
    ucl = score_table(gpt2, load_ucl_words(), first_index=0)
    meco = pd.read_csv(fetch_dataset("meco_dutch")[0]).sort_values(["trialid", "ianum"])
    return {
        "stories": stories.assign(text=stories["item"]),
        "ucl": ucl.assign(text=ucl.unit, negativity=-ucl.N400),
        "mcfix_nr": load_mcfix_task("NR"),
        "mcfix_tsr": load_mcfix_task("TSR"),
        "meco_dutch": meco.assign(
            text=meco.trialid,
            surprisal=meco.surp,
            zipf_frequency=np.log10(meco.freq.where(meco.freq > 0)),
            length=meco.ia.str.len(),
        ),
    }


@pytest.mark.parametrize(
    ("corpus", "outcome"),
    [("stories", "Self-paced"), ("stories", "Maze"), ("ucl", "negativity")],
)
def test_surprisal_of_unseen_next_word_has_small_slope(corpora, corpus, outcome):
    words = corpora[corpus]
    assert is_aligned(words, words[outcome])
    assert not is_aligned(words, words.groupby("text")[outcome].shift(-1))


def test_next_word_slope_of_ucl_self_paced_is_not_significant(corpora):
    """The word's own slope is only two standard errors here, too imprecise for `is_aligned`."""
    words = corpora["ucl"]
    actual, shifted = (
        fit_lagged_regression(words, words.groupby("text")["Self-paced"].shift(shift))
        for shift in (0, -1)
    )
    assert shifted.pvalues["surprisal_-1"] < 0.05 < actual.pvalues["surprisal_-1"]


@pytest.mark.parametrize(
    ("corpus", "outcome"),
    [
        ("ucl", "First pass"),
        ("meco_dutch", "gaze_rt"),
        *((task, time) for task in ("mcfix_nr", "mcfix_tsr") for time in ("FFD", "SFD", "TFD")),
    ],
)
@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_length_slope_of_eye_tracking_peaks_at_lag_of_shift(corpora, corpus, outcome, shift):
    words = corpora[corpus]
    slopes = fit_lagged_regression(words, words.groupby("text")[outcome].shift(shift)).params
    assert slopes.filter(like="length").idxmax() == f"length_{shift}"


def test_unshifted_natural_stories_file_fails_alignment(corpora):
    words = corpora["stories"]
    pinned = pd.read_csv(fetch_dataset("natural_stories")[0], sep="\t", quoting=3)
    unshifted = words.join(pinned.set_index(["item", "zone"]).meanItemRT, on=["item", "zone"])
    assert not is_aligned(words, unshifted.meanItemRT)


def test_natural_stories_matches_corrected_upstream_mean():
    words = load_natural_stories().set_index(["item", "zone"])
    assert words.word[1, 2] == "you"
    assert words.rt[1, 2] == pytest.approx(369.01, abs=0.005)
    assert words.rt.xs(1, level="zone").isna().all()


def test_natural_stories_matches_hash_in_stored_run_request():
    assert hash_json(load_natural_stories().to_json(double_precision=3)) == STORIES_HASH


def test_natural_stories_slope_matches_separate_measurement(corpora):
    """The reference slope was measured without the control `frequency_from_parts`."""
    words = corpora["stories"].drop(columns=["text", "frequency_from_parts"])
    slope = confound_check(words, "Self-paced").slopes.estimate["+ position"]
    assert slope == pytest.approx(1.04, abs=0.01)
