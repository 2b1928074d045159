"""Benchmark the bootstrap, Self-BLEU, the confound check and the comparisons against peers."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from common import Report, time_call
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from scipy.stats import norm, pearsonr, spearmanr, ttest_1samp
from sklearn.metrics import roc_auc_score

from helpers import compare_conditions, compare_models, confound_check
from helpers.lm.load import load_tokenizer
from improbable_book.datasets.corpora import load_corpus
from improbable_book.datasets.frequency import compute_nlf_human
from improbable_book.datasets.vuamc import load_rated_metaphors
from improbable_book.stats.resampling import bootstrap_statistics, sample_cluster_weights
from improbable_book.stats.text_metrics import SelfBleu


def benchmark_bootstrap(report, n_resamples=1000):
    """Add the times for `n_resamples` cluster bootstrap resamples to `report`."""
    words = load_rated_metaphors().assign(x=lambda rows: compute_nlf_human(rows.word))
    cluster_rows = [np.flatnonzero(words.fragment == name) for name in words.fragment.unique()]
    columns = [words[name].to_numpy() for name in ("x", "novelty", "novel")]

    def run_baseline():
        for counts in sample_cluster_weights(len(cluster_rows), n_resamples, 0)[1:]:
            sampled_clusters = np.repeat(range(len(counts)), counts)
            rows = np.concatenate([cluster_rows[cluster] for cluster in sampled_clusters])
            x, y, label = (column[rows] for column in columns)
            yield spearmanr(x, y)[0], pearsonr(x, y)[0], roc_auc_score(label, x)

    def compute_statistics(resamples):
        return {
            0: resamples.spearman("x", "novelty"),
            1: resamples.pearson("x", "novelty"),
            2: resamples.auc("x", "novel"),
        }

    baseline_seconds, expected = time_call(lambda: list(run_baseline()))
    seconds, actual = time_call(
        lambda: bootstrap_statistics(words, "fragment", compute_statistics, n_resamples)
    )
    assert np.allclose(actual[1:], expected, atol=1e-9, rtol=0)
    workload = f"{n_resamples:,} resamples of Spearman, Pearson and AUC on {len(words):,} words"
    report.add_row(
        workload, "a loop over SciPy and scikit-learn", baseline_seconds, seconds, "within 1e-9"
    )


def benchmark_self_bleu(report, checked_count=3):
    """Add Self-BLEU's times to `report`, extrapolating NLTK's from `checked_count` texts."""
    ids = load_tokenizer("openai-community/gpt2").encode(
        "".join(load_corpus("moby_dick")), verbose=False
    )
    starts = np.random.default_rng(0).integers(len(ids) - 200, size=5000)
    texts = [ids[start : start + 200] for start in starts]
    smoothing_function = SmoothingFunction().method1

    def run_baseline():
        for index in range(checked_count):
            yield sentence_bleu(
                texts[:index] + texts[index + 1 :],
                texts[index],
                smoothing_function=smoothing_function,
            )

    baseline_seconds, expected = time_call(lambda: list(run_baseline()))
    seconds, actual = time_call(lambda: SelfBleu(texts).compute_scores())
    assert np.allclose(actual[:checked_count], expected, atol=1e-9, rtol=0)
    baseline_name = f"NLTK, scaled up from {checked_count} texts"
    extrapolated_seconds = baseline_seconds * 1000 / checked_count
    report.add_row(
        "Self-BLEU of 1,000 texts against 5,000",
        baseline_name,
        extrapolated_seconds,
        seconds,
        "within 1e-9",
    )


def simulate_scored_tables(text_count, word_count=20, participant_count=100):
    """Return two models' scored tables, in which every participant reads every word."""
    rng, size = np.random.default_rng(0), text_count * word_count
    text_ids, positions = np.divmod(np.arange(size), word_count)
    word_ids = rng.zipf(1.3, size) % 5000
    stimuli = pd.DataFrame({"scored_text_id": text_ids, "scored_word": [f"w{n}" for n in word_ids]})
    stimuli["position_in_text"] = stimuli["position_in_sentence"] = positions + 1
    stimuli["ends_sentence"] = stimuli["before_punctuation"] = positions == word_count - 1
    stimuli["zipf_frequency"] = 7 - np.log10(word_ids + 1)
    stimuli["length"] = rng.integers(1, 12, 5000)[word_ids]
    stimuli["surprisal"] = 18 - 2 * stimuli.zipf_frequency + rng.normal(0, 2, size)
    stimuli["a"], stimuli["b"] = positions % 2, positions // 2 % 2
    by_text = stimuli.groupby("scored_text_id")[["surprisal", "zipf_frequency", "length"]]
    stimuli = stimuli.join(
        [by_text.shift().add_prefix("prev_"), by_text.shift(2).add_prefix("prev2_")]
    )
    rows = stimuli.merge(pd.Series(range(participant_count), name="participant"), "cross")
    rows["rt"] = 300 + rows.participant + 3 * rows.surprisal + rng.normal(0, 50, len(rows))
    noise = rng.normal(0, 2, size).repeat(participant_count)
    return {"accurate": rows, "noisy": rows.assign(surprisal=rows.surprisal + noise)}


def center_by_participant(values, rows):
    """Return `values`, of shape (rows, columns), minus each participant's means."""
    values = pd.DataFrame(values)
    return (values - values.groupby(rows.participant).transform("mean")).to_numpy()


def benchmark_check(report, rows):
    """Add the times of the check of `rows` to `report`. The peer is given each step's design."""
    seconds, check = time_call(lambda: confound_check(rows, "rt"))
    groups, baseline_seconds = rows[["participant", "scored_text_id"]].to_numpy(), 0

    def fit_slope(design):
        values = center_by_participant(np.column_stack([rows.rt, rows.surprisal, design]), rows)
        model = sm.OLS(values[:, 0], values[:, 1:])
        return model.fit(cov_type="cluster", cov_kwds={"groups": groups}).params[0]

    for step, actual in check.slopes.estimate.items():
        step_seconds, expected = time_call(partial(fit_slope, check.design(step)))
        assert np.isclose(actual, expected, atol=1e-6, rtol=0)
        baseline_seconds += step_seconds
    workload = f"`confound_check` on {len(rows):,} simulated rows"
    peer = "statsmodels at each step, with two-way clustered errors"
    report.add_row(workload, peer, baseline_seconds, seconds, "slopes within 1e-6")


def benchmark_model_comparison(report, tables):
    """Add the times of cross-validating `tables` to `report`. The peer gets design and folds."""
    seconds, comparison = time_call(lambda: compare_models(tables, "rt"))
    rows, folds = tables["accurate"], comparison.rows.fold.to_numpy()
    check = confound_check(rows, "rt")
    controls = check.design("+ repetition").to_numpy()

    def cross_validate(*added):
        values = center_by_participant(np.column_stack([rows.rt, controls, *added]), rows)
        outcome, design, total = values[:, 0], sm.add_constant(values[:, 1:]), 0
        for is_held_out in (folds == fold for fold in np.unique(folds)):
            fit = sm.OLS(outcome[~is_held_out], design[~is_held_out]).fit()
            means, sd = fit.predict(design[is_held_out]), np.sqrt(fit.ssr / fit.nobs)
            total += norm.logpdf(outcome[is_held_out], means, sd).sum()
        return total / len(rows)

    def run_baseline():
        return np.array([cross_validate(t.surprisal) for t in tables.values()]) - cross_validate()

    baseline_seconds, expected = time_call(run_baseline)
    assert np.allclose(comparison.models.estimate, expected, atol=1e-9, rtol=0)
    workload = f"`compare_models`, two models on {len(rows):,} simulated rows"
    peer = "statsmodels in each fold, without intervals"
    report.add_row(workload, peer, baseline_seconds, seconds, "gains within 1e-9")


def benchmark_condition_comparison(report, rows):
    """Add the times for a 2 × 2 within-item design in `rows` to `report`."""
    contrasts = np.array([[-0.5, -0.5, 0.5, 0.5], [-0.5, 0.5, -0.5, 0.5], [1, -1, -1, 1]])

    def run_baseline():
        for measure in ["zipf_frequency", "length", "surprisal", "rt"]:
            cells = rows.pivot_table(measure, "scored_text_id", ["a", "b"]).to_numpy()
            yield np.transpose(ttest_1samp(cells @ contrasts.T, 0).confidence_interval())

    baseline_seconds, expected = time_call(lambda: np.hstack(list(run_baseline())).reshape(-1, 2))
    seconds, comparison = time_call(
        lambda: compare_conditions(rows, ["a", "b"], "rt", participant_column="none")
    )
    assert np.allclose(comparison.effects[["low", "high"]], expected, atol=1e-9, rtol=0)
    workload = f"`compare_conditions`, 2 × 2, on {len(rows):,} simulated rows"
    peer = "pandas and SciPy's t-tests, without validation"
    report.add_row(workload, peer, baseline_seconds, seconds, "intervals within 1e-9")


if __name__ == "__main__":
    report = Report("statistics", "numpy", "scipy", "nltk", "statsmodels")
    benchmark_bootstrap(report)
    benchmark_self_bleu(report)
    tables = simulate_scored_tables(text_count=500)
    benchmark_check(report, tables["accurate"])
    benchmark_model_comparison(report, tables)
    benchmark_condition_comparison(report, tables["accurate"])
