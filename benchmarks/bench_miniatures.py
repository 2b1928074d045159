"""Benchmark sequence counting, class surprisal, a training step and cross-validation."""

from collections import defaultdict
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from catboost import CatBoostRegressor
from common import Report, time_call

from helpers import load_model
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.score import get_span_token_ids
from helpers.lm.scoring.word_classes import compute_class_surprisal
from improbable_book.datasets.mcfix import load_cantonese_reading, load_tagged_lexicon
from improbable_book.datasets.training_text import load_chinese_sentences, load_pile_documents
from improbable_book.datasets.vuamc import load_rated_metaphors
from improbable_book.experiments.training import small_models
from improbable_book.experiments.training.trainer import accumulate_gradients, build_shuffled_stream
from improbable_book.stats.cross_validation import CATBOOST_PARAMETERS, assign_folds, cross_validate
from improbable_book.stats.sequence_counter import SequenceCounter


def count_with_numpy(stream, sequences):
    """Return the count of each of `sequences` in `stream`, with a NumPy search per sequence."""
    counts = {}
    for ids in set(map(tuple, sequences)):
        starts = np.flatnonzero(stream[: len(stream) - len(ids) + 1] == int(ids[0]))
        counts[ids] = (stream[starts[:, None] + np.arange(len(ids))] == ids).all(1).sum()
    return [counts[tuple(ids)] for ids in sequences]


def benchmark_sequence_counting(report, pythia):
    """Add the times to count the rated words, as tokenised by `pythia`, to `report`."""
    word_token_ids = get_span_token_ids(pythia, load_rated_metaphors())
    sequences = small_models.pack_sequences(pythia.tokenizer, load_pile_documents())
    stream = build_shuffled_stream(sequences, 20_000_000, seed=0).astype(np.uint16)
    baseline_seconds, expected = time_call(partial(count_with_numpy, stream, word_token_ids))
    seconds, actual = time_call(
        lambda: SequenceCounter(word_token_ids).count([stream], [len(stream)])[0], 2
    )
    assert actual.tolist() == expected
    workload = f"Count the rated words in 20 million tokens ({20 / seconds:.0f} million a second)"
    report.add_row(workload, "a NumPy search for each", baseline_seconds, seconds, "equal counts")


@torch.inference_mode()
def compute_naive_class_surprisal(model, tokenizer, lexicon, words):
    """Compute the part-of-speech surprisal in bits of each row of `words`, without prefix sharing.

    `model` scores each entry of `lexicon` after its own copy of the context, in batches of equal
    token length under `tokenizer`.
    """
    tags, by_length, surprisals = defaultdict(list), defaultdict(list), []
    for ids, tag in zip(tokenizer(list(lexicon)).input_ids, lexicon.values(), strict=True):
        tags[tuple(ids)].append(tag)
    for ids in tags:
        by_length[len(ids)].append(ids)
    longest_prefix = {
        w: next((w[:n] for n in range(len(w) - 1, 0, -1) if w[:n] in tags), None) for w in tags
    }
    max_context_length = model.config.max_position_embeddings - max(by_length)
    for row in words.itertuples():
        context = torch.tensor([0, *tokenizer.encode(row.context)[-max_context_length:]])
        probabilities = {}
        for length, group in by_length.items():
            for batch in torch.tensor(group).split(128):
                ids = torch.cat([context.expand(len(batch), -1), batch[:, :-1]], dim=1)
                log_probs = model(ids, logits_to_keep=length, use_cache=False).logits.log_softmax(2)
                batch_probabilities = (
                    log_probs.gather(2, batch[..., None]).sum((1, 2)).double().exp()
                )
                probabilities |= zip(
                    map(tuple, batch.tolist()), batch_probabilities.tolist(), strict=True
                )
        mass = defaultdict(float, probabilities)
        for word in tags:
            mass[longest_prefix[word]] -= probabilities[word]
        class_mass = sum(mass[w] * tags[w].count(row.pos) / len(tags[w]) for w in tags)
        surprisals.append(-np.log2(class_mass / sum(mass[w] for w in tags)))
    return surprisals


def benchmark_class_surprisal(report, words):
    """Add the times for part-of-speech surprisal on 20 rows of `words` to `report`."""
    characters = small_models.find_frequent_characters(load_chinese_sentences()["base"])
    tokenizer, lexicon = small_models.build_character_tokenizer(characters), load_tagged_lexicon()
    model = small_models.build_small_gpt2(tokenizer, seed=0).eval()
    lm = LanguageModel(deepcopy(model), tokenizer, "miniature")
    words = words[words.pos != "X"].sample(20, random_state=1)
    baseline_seconds, expected = time_call(
        partial(compute_naive_class_surprisal, model, tokenizer, lexicon, words)
    )
    run_helpers = partial(
        compute_class_surprisal, lm, lexicon, words.context, words.pos, tolerance=0, cache=False
    )
    seconds, actual = time_call(run_helpers, 2)
    max_difference = np.abs(actual.class_surprisal - expected).max()
    assert max_difference < 1e-3
    workload = f"POS surprisal over {len(lexicon):,} words, 20 contexts, no pruning"
    report.add_row(
        workload,
        "each candidate separately",
        baseline_seconds,
        seconds,
        f"within {max_difference:.1g} bits",
    )


def benchmark_training_step(report, tokenizer):
    """Add the times for one gradient of a small model with `tokenizer`'s vocabulary to `report`."""
    model, ids = (
        small_models.build_small_neox(tokenizer, 64, seed=0),
        torch.randint(50_000, (16, 129)),
    )

    def compute_gradient(run_backward):
        model.zero_grad()
        run_backward()
        return torch.cat([weight.grad.flatten() for weight in model.parameters()])

    baseline_seconds, expected = time_call(
        partial(compute_gradient, lambda: model(ids, labels=ids).loss.backward()), 3
    )
    seconds, actual = time_call(
        partial(compute_gradient, partial(accumulate_gradients, model, ids)), 3
    )
    relative_error = (actual - expected).norm() / expected.norm()
    assert relative_error < 1e-4
    workload = "The gradient of one training step, width 64"
    report.add_row(
        workload,
        "transformers' loss",
        baseline_seconds,
        seconds,
        f"relative error {relative_error:.1g}",
    )


def benchmark_cross_validation(report, rows, predictors):
    """Add the times for ten CatBoost fits of FFD in `rows` on `predictors` to `report`."""

    def run_baseline():
        x, y, total_error = predictors.to_numpy(), rows.FFD.to_numpy(), 0
        for is_test in (
            assign_folds(rows, "paper", seed) == fold_index
            for seed in (1, 2)
            for fold_index in range(5)
        ):
            model = CatBoostRegressor(iterations=1000, **CATBOOST_PARAMETERS).fit(
                x[~is_test], y[~is_test]
            )
            total_error += np.abs(model.predict(x[is_test]) - y[is_test]).sum()
        return total_error

    baseline_seconds, expected = time_call(run_baseline)
    run_helpers = partial(
        cross_validate, rows, {"": predictors}, ["FFD"], "paper", [1, 2], cache=False
    )
    seconds, actual = time_call(run_helpers)
    assert np.isclose(actual.error.sum(), expected)
    report.add_row(
        "Ten CatBoost fits", "a loop, on all cores", baseline_seconds, seconds, "equal errors"
    )


if __name__ == "__main__":
    report = Report("miniatures", "torch", "catboost", note="The two models have random weights.")
    pythia = load_model("EleutherAI/pythia-70m", device="cpu")
    words, rows, predictors = load_cantonese_reading()
    benchmark_sequence_counting(report, pythia)
    benchmark_class_surprisal(report, words)
    benchmark_training_step(report, pythia.tokenizer)
    benchmark_cross_validation(report, rows, predictors)
