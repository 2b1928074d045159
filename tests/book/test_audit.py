"""A seeded sample of each kind of stored run is what the code gives today."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from helpers import (
    Decoding,
    confound_check,
    generate,
    load_model,
    score_spans,
    score_table,
)
from helpers.lm.scoring.score import PUBLISHED_OPTIONS, get_span_token_ids, score_targets
from helpers.lm.scoring.token_ranks import compute_token_ranks
from helpers.lm.scoring.word_classes import compute_class_surprisal
from improbable_book.datasets.continuations import load_human_texts, tokenise_continuations
from improbable_book.datasets.english import load_natural_stories, load_story_words
from improbable_book.datasets.mcfix import load_cantonese_reading, load_tagged_lexicon
from improbable_book.datasets.training_text import (
    load_chinese_sentences,
    load_parallel_sentences,
    load_pile_documents,
)
from improbable_book.datasets.vuamc import load_rated_metaphors
from improbable_book.experiments import score_with_count_models, score_with_pile_ngrams
from improbable_book.experiments.training import small_models
from improbable_book.experiments.training.trainer import build_shuffled_stream, train_model
from improbable_book.run_config import RunConfig
from improbable_book.stats.cross_validation import append_measures, cross_validate
from improbable_book.stats.sequence_counter import SequenceCounter
from improbable_book.stored_runs import RUNS_DIRECTORY

pytestmark = [pytest.mark.audit, pytest.mark.reference]
SEED = 0


def load_runs(chapter, prefix):
    """Return the request and table of each run whose name has `prefix`, in a seeded order."""
    records = {
        p: json.loads(p.read_bytes()) for p in sorted((RUNS_DIRECTORY / chapter).glob("*.json"))
    }
    paths = [path for path, record in records.items() if record["name"].startswith(prefix)]
    random.Random(SEED).shuffle(paths)
    assert paths
    return [(records[p]["request"], pd.read_parquet(p.with_suffix(".parquet"))) for p in paths]


@pytest.fixture(scope="module")
def gpt2():
    return load_model("openai-community/gpt2", device="cpu")


@pytest.fixture(scope="module")
def webtext(gpt2):
    return tokenise_continuations(load_human_texts("webtext")[:40], gpt2.tokenizer.encode, 200)


@pytest.fixture(scope="module")
def mcfix():
    return load_cantonese_reading()


def test_word_scores(gpt2):
    rows = load_rated_metaphors().sample(60, random_state=SEED)
    runs = load_runs("metaphor_novelty", "openai-community/gpt2")
    (table,) = (t for _, t in runs if t.attrs["parameters"] == gpt2.model.num_parameters())
    actual = score_spans(gpt2, rows, unit="nats", cache=False, **PUBLISHED_OPTIONS).surprisal
    assert_allclose(actual, table.surprisal[rows.index], atol=1e-3)


def test_generated_texts(gpt2, webtext):
    runs = [run for run in load_runs("degeneration", "gpt2, ") if "seed" in run[0]]
    for request, table in runs[:6]:
        settings = {k: v for k, v in request.items() if k in Decoding.__dataclass_fields__}
        rows = table.set_index("prompt_id").loc[:39].sample(3, random_state=SEED)
        options = Decoding(**settings), 12, request["seed"], False
        actual = generate(gpt2, webtext.prompt[rows.index], *options)
        for actual_row, expected in zip(actual.itertuples(), rows.itertuples(), strict=True):
            assert list(actual_row.token_ids) == list(expected.token_ids[:12])
            assert_allclose(actual_row.log_probs, expected.log_probs[:12], atol=2e-3)


def test_token_profiles(gpt2, webtext):
    ((_, table),) = load_runs("degeneration", "gpt2, human")
    prompts = webtext.sample(3, random_state=SEED).sort_index()
    actual = compute_token_ranks(gpt2, prompts.prompt, prompts.human, cache=False)
    expected = table[table.prompt_id.isin(prompts.index)]
    columns = ["log_prob", "rank", "mass_above", "nucleus_size"]
    assert_allclose(actual[columns], expected[columns], atol=2e-3, rtol=0.01)


def test_natural_stories_check(gpt2):
    ((_, table),) = load_runs("your_own_data", "GPT-2")
    actual = confound_check(score_table(gpt2, load_natural_stories(), cache=False), "rt").table
    pd.testing.assert_frame_equal(actual, table, atol=1e-3, check_dtype=False)


def test_english_corpus_scores(gpt2):
    ((_, stories),) = load_runs("reading_times", "Natural Stories")
    ((_, metaphors),) = load_runs("reading_times", "metaphors")
    first = load_story_words().query("item == 1")
    rated = load_rated_metaphors()[["text", "start", "end"]].sample(60, random_state=SEED)
    for rows, expected in [(first, stories), (rated, metaphors)]:
        actual = score_table(gpt2, rows, cache=False)
        for column in ["surprisal", "zipf_frequency", "length", "prev2_surprisal"]:
            assert_allclose(actual[column], expected[column][rows.index], atol=2e-3)


def test_stored_story_scores_give_same_check_as_fresh_scores():
    """A control that `score_table` adds later must reach the stored scores too."""
    ((_, expected),) = load_runs("your_own_data", "GPT-2")
    ((_, scores),) = load_runs("reading_times", "Natural Stories")
    actual = confound_check(load_natural_stories().join(scores), "rt").table
    # The stored scores have no words, so they lack the later steps, which reading_times omits.
    steps = ["Alone", "+ frequency, length", "+ position"]
    columns = ["held_fixed", "statistic", "estimate", "low", "high", "rows"]
    actual, expected = (t.loc[t.held_fixed.isin(steps), columns] for t in (actual, expected))
    assert set(actual.held_fixed) == set(steps)
    pd.testing.assert_frame_equal(actual, expected, atol=1e-3, check_dtype=False)


def test_miniature_early_steps_and_counts(tmp_path, monkeypatch):
    pythia, words = load_model("EleutherAI/pythia-70m", device="cpu"), load_rated_metaphors()
    rows, recipe = words.sample(200, random_state=SEED), small_models.BASE_RECIPE
    sequences = small_models.pack_sequences(pythia.tokenizer, load_pile_documents())
    ((request, table),) = load_runs("training_dynamics", "width 64, seed 1")
    stream = build_shuffled_stream(sequences, request["steps"] * recipe.tokens_per_step, 1)
    by_step = {s: t.reset_index(drop=True).loc[rows.index] for s, t in table.groupby("step")}
    stops = [expected.counted.iloc[0] for expected in by_step.values()]
    counts = SequenceCounter(get_span_token_ids(pythia, rows)).count([stream], stops)
    assert counts.tolist() == [expected["count"].tolist() for expected in by_step.values()]

    monkeypatch.setenv("IMPROBABLE_CACHE", str(tmp_path))
    model = small_models.build_small_neox(pythia.tokenizer, 64, 1)
    for step, directory in train_model(
        model, pythia.tokenizer, stream, [0, 32], recipe, "cpu"
    ).items():
        actual = score_spans(
            load_model(directory, device="cpu"), rows, unit="nats", **PUBLISHED_OPTIONS
        ).surprisal
        assert_allclose(actual, by_step[step].surprisal, atol=0.02)


def test_cantonese_miniatures(mcfix, tmp_path, monkeypatch):
    def assert_close(actual, expected):
        """Rounding grows over thousands of steps, but stays far below a seed's effect."""
        assert np.abs(np.asarray(actual) - np.asarray(expected)).mean() < 0.25

    texts, lexicon = load_chinese_sentences(), load_tagged_lexicon()
    words = mcfix[0].query("pos != 'X'").sample(100, random_state=SEED)
    held_out = load_parallel_sentences().cantonese.sample(50, random_state=SEED)
    monkeypatch.setenv("IMPROBABLE_CACHE", str(tmp_path))
    ((request, measures),) = load_runs("adaptation_depth", "reading measures, seed 0")
    ((_, bits),) = load_runs("adaptation_depth", "held-out surprisal, seed 0")
    arms = small_models.train_adaptation_arms(
        texts, request["base_steps"], request["doses"][:1], 0, "cpu"
    )
    for arm, directory in arms.items():
        lm = load_model(directory, device="cpu")
        actual = score_targets(lm, words.context, words.target)
        assert_close(actual[list(measures)], measures.sort_index().xs(arm).loc[words.index])
        length = held_out.str.len()
        sentence_scores = score_spans(
            lm, pd.DataFrame({"text": held_out, "start": 0, "end": length}), **PUBLISHED_OPTIONS
        )
        assert_close(
            sentence_scores.surprisal / length,
            bits.cantonese.sort_index().xs(arm)[held_out.index] / length,
        )
    ((_, base),) = load_runs("cantonese_reading", "measures of Base")
    actual = compute_class_surprisal(load_model(arms["base", 0]), lexicon, words.context, words.pos)
    assert_close(actual.class_surprisal, base.pos_surprisal[words.index])


@pytest.mark.parametrize("kind", ["grid", "ablation", "dose"])
def test_catboost_errors(mcfix, kind):
    _, rows, baseline = mcfix
    chapter = "adaptation_depth" if kind == "dose" else "cantonese_reading"
    name = {"grid": "fits of Adapted", "ablation": "ablation of Adapted", "dose": "fits, seed 0"}
    ((_, errors),) = load_runs(chapter, name[kind])
    job = errors[errors.predictors != "baseline"].sample(random_state=SEED).iloc[0]
    if kind == "dose":
        arm, dose = job.predictors.split()
        measures = (
            load_runs(chapter, "reading measures, seed 0")[0][1].sort_index().xs((arm, int(dose)))
        )
    else:
        measures = load_runs(chapter, "measures of Adapted")[0][1]
    is_single_measure = kind == "grid" and job.predictors != "all"
    x = append_measures(
        baseline, measures[[job.predictors]] if is_single_measure else measures, rows
    )
    if kind == "ablation":
        x = x.drop(columns=job.predictors, level=0, errors="ignore")
    actual = cross_validate(rows, {"x": x}, [job.outcome], job.folds, [int(job.seed)], cache=False)
    keys = ["predictors", "folds", "outcome", "seed"]
    assert_allclose(actual.error, errors[(errors[keys] == job[keys]).all(axis=1)].error, atol=0.06)


def test_count_models(mcfix):
    ((request, cantonese),) = load_runs("adaptation_depth", "count models")
    ((_, pile),) = load_runs("training_dynamics", "n-gram models")
    config = RunConfig(recompute=True)
    assert_allclose(
        score_with_count_models(config, mcfix[0], request["doses"]), cantonese.surprisal, atol=0.011
    )
    assert_allclose(
        score_with_pile_ngrams(config, load_rated_metaphors(), load_model("EleutherAI/pythia-70m")),
        pile,
        atol=0.011,
    )


def test_smollm2_surprisal_of_cantonese(mcfix):
    ((request, table),) = load_runs("cantonese_reading", "surprisal of SmolLM2")
    words = mcfix[0].sample(60, random_state=SEED)
    actual = score_targets(load_model(request["model"]), words.context, words.target, cache=False)
    assert_allclose(actual.surprisal, table.lexical_surprisal[words.index], atol=0.01)
