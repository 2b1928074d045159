"""A stored run of the Cantonese chapters is returned only for the inputs that produced it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from helpers.errors import UserError
from improbable_book.datasets import load_cantonese_reading, load_parallel_sentences
from improbable_book.experiments import (
    AdaptationRuns,
    CatBoostExperiment,
    MeasureTables,
    add_refit_noise,
    compute_lexical_surprisal,
    score_with_count_models,
)
from improbable_book.run_config import RunConfig

# Under this config, a result that is not stored raises instead of being computed.
CONFIG = RunConfig(stored_run_mode="require")
FOLD_SEEDS, DOSES = [42, 43, 44, 45, 46], [8, 32, 128, 512]
ADAPTED = "Adapted miniature"


def assert_only_original_is_stored(run, original, modified):
    assert len(run(original))
    with pytest.raises(UserError, match="No stored run"):
        run(modified)


@pytest.mark.reference
@pytest.mark.parametrize(
    ("method", "arguments"),
    [("run_grid", [ADAPTED]), ("run_ablation", [ADAPTED]), ("run_placebo", [])],
)
def test_modified_regression_input_bypasses_stored_fits(method, arguments):
    words, rows, baseline = load_cantonese_reading()
    tables = MeasureTables(CONFIG, words)
    tables.add_miniatures(AdaptationRuns(CONFIG, 2048, [512], 0, "cpu"))
    experiment = CatBoostExperiment(CONFIG, rows, baseline, 1000, None)

    def run_method(experiment):
        return getattr(experiment, method)(tables, *arguments, FOLD_SEEDS)

    for changes in [
        {"rows": rows.assign(FFD=np.log1p(rows.FFD))},
        {"baseline": baseline.drop(columns="Frequency", level=0)},
    ]:
        assert_only_original_is_stored(run_method, experiment, replace(experiment, **changes))
    tables[ADAPTED].loc[0, "entropy_before"] += 1
    with pytest.raises(UserError, match="No stored run"):
        run_method(experiment)


@pytest.mark.reference
def test_modified_text_bypasses_stored_scores():
    words, rows, baseline = load_cantonese_reading()
    runs = AdaptationRuns(CONFIG, 2048, DOSES, 0, "cpu")
    experiment = CatBoostExperiment(CONFIG, rows, baseline, 1000, None)
    for run in [
        runs.score_words,
        runs.score_colloquial_arm,
        lambda table: experiment.run_checkpoints(runs, table, "sentence", [42]),
        lambda table: score_with_count_models(CONFIG, table, DOSES),
        lambda table: compute_lexical_surprisal(
            CONFIG, "EleutherAI/pythia-410m", table, "cpu", "float32"
        ),
    ]:
        assert_only_original_is_stored(run, words.assign(unused=1), words.assign(context=""))
    sentences = load_parallel_sentences()
    assert_only_original_is_stored(runs.score_held_out, sentences, sentences[:10])


def test_add_refit_noise_cancels_baseline_noise_in_contrast():
    noisy = add_refit_noise(pd.DataFrame(np.ones((20_000, 2))), [0.1, 0.1], 0)
    assert noisy.iloc[0].tolist() == [1, 1]
    assert_allclose([noisy[0].std(), (noisy[0] - noisy[1]).std()], 0.1 * 2**0.5, rtol=0.03)
