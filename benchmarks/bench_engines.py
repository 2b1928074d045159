"""Benchmark scoring and decoding against CTranslate2 in float32, at its fastest settings."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import ctranslate2
import numpy as np
import torch
from bench_scoring import (
    FLOP_COUNT_MODEL_TYPES,
    SCORING_OPTIONS,
    compute_max_difference,
    format_utilization_rows,
    make_span_task,
    make_word_task,
    measure_flop_rate,
    sample_sentences,
)
from common import MODELS, Report, parse_arguments, time_call

from helpers import Decoding, generate, load_model, score_spans, score_texts, score_words
from helpers.lm.generation.continuations import encode_prompts
from improbable_book.datasets.vuamc import load_rated_metaphors
from improbable_book.paths import DATA_DIRECTORY

MAX_NEW_TOKENS, PROMPT_COUNT = 100, 32


def load_generators(model_name, directory):
    """Convert `model_name` into `directory`. Return generators by worker count: 1, or all cores."""
    ctranslate2.converters.TransformersConverter(model_name).convert(
        directory, None, "float32", force=True
    )
    core_count = torch.get_num_threads()
    return {
        worker_count: ctranslate2.Generator(
            directory,
            compute_type="float32",
            inter_threads=worker_count,
            intra_threads=core_count // worker_count,
        )
        for worker_count in (1, core_count)
    }


def benchmark_scoring(report, lm, generators, words):
    """Add `lm`'s scoring times on `words` to `report`. Return the seconds to score every word."""
    texts = list(words.text.unique())
    start_token = lm.tokenizer.convert_ids_to_tokens(lm.vocabulary.start_id)

    def run_baseline(texts, worker_count, batch_tokens):
        tokens = [[start_token, *lm.tokenizer.tokenize(text)] for text in texts]
        results = generators[worker_count].score_batch(
            tokens, max_batch_size=batch_tokens, batch_type="tokens"
        )
        return [result.log_probs for result in results]

    best_setting = min(
        product(generators, [256, 512, 1024]),
        key=lambda setting: time_call(partial(run_baseline, texts[:100], *setting))[0],
    )
    baseline_seconds, tokens = time_call(partial(run_baseline, texts, *best_setting), 2)
    span_scores = score_spans(lm, words, correction=False, verbatim=True, **SCORING_OPTIONS)
    max_difference = compute_max_difference(
        span_scores, SimpleNamespace(tokenizer=lm.tokenizer), texts, tokens
    )
    assert max_difference < 0.1, max_difference
    workloads = {
        f"{len(words):,} rated words": make_span_task(words),
        "every word": make_word_task(texts, ["surprisal"]),
        "whole sentences": lambda lm: score_texts(lm, texts, **SCORING_OPTIONS),
    }
    durations = {
        workload: time_call(partial(task, lm), 2)[0] for workload, task in workloads.items()
    }
    for workload, seconds in durations.items():
        setting = "workers {}, batch {:,} tokens".format(*best_setting)
        report.add_row(
            f"{Path(lm.name).name}: {workload}",
            setting,
            baseline_seconds,
            seconds,
            f"within {max_difference:.1g} nats",
        )
    return durations["every word"]


def benchmark_decoding(report, lm, generators):
    """Add nucleus and greedy decoding times of `lm` and the fastest of `generators` to `report`."""
    passage = lm.tokenizer.encode(
        (DATA_DIRECTORY / "samples" / "english.txt").read_text(encoding="utf-8")
    )
    prompts = [
        passage[start : start + 40] for start in np.linspace(0, 350, PROMPT_COUNT, dtype=int)
    ]
    tokens = [lm.tokenizer.convert_ids_to_tokens(list(ids)) for ids in encode_prompts(lm, prompts)]
    lm.vocabulary.end_ids = []  # disables early stopping, as in the baseline

    def run_baseline(worker_count, generate_options, max_new_tokens=MAX_NEW_TOKENS):
        results = generators[worker_count].generate_batch(
            tokens,
            max_batch_size=PROMPT_COUNT // worker_count,
            max_length=max_new_tokens,
            end_token=[],
            include_prompt_in_result=False,
            **generate_options,
        )
        return [result.sequences_ids[0] for result in results]

    methods = {
        "nucleus": (Decoding(top_p=0.95), {"sampling_topk": 0, "sampling_topp": 0.95}),
        "greedy": (Decoding(0), {}),
    }
    for method, (decoding, generate_options) in methods.items():
        runs = {
            worker_count: time_call(partial(run_baseline, worker_count, generate_options))
            for worker_count in generators
        }
        worker_count = min(runs, key=lambda key: runs[key][0])
        baseline_seconds, expected = runs[worker_count]
        assert set(map(len, expected)) == {MAX_NEW_TOKENS}
        seconds, actual = time_call(
            partial(generate, lm, prompts, decoding, MAX_NEW_TOKENS, cache=False), 2
        )
        agreement = "same rule"
        if method == "greedy":
            equal_count = sum(list(a) == b for a, b in zip(actual.token_ids, expected, strict=True))
            assert equal_count >= 0.9 * PROMPT_COUNT
            agreement = f"{equal_count} of {PROMPT_COUNT} texts equal"
        workload = (
            f"{Path(lm.name).name}: {method}, {PROMPT_COUNT} prompts, {MAX_NEW_TOKENS} tokens"
        )
        report.add_row(workload, f"workers {worker_count}", baseline_seconds, seconds, agreement)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, models=MODELS, sentences=[221])
    words = sample_sentences(load_rated_metaphors(), *arguments.sentences)
    report = Report("engines", "torch", "ctranslate2", note=f"{arguments.sentences[0]} sentences.")
    texts, rates = words.text.unique(), []
    for model_name in arguments.models:
        with tempfile.TemporaryDirectory() as directory:
            lm = load_model(model_name, device="cpu")
            generators = load_generators(model_name, directory)
            seconds = benchmark_scoring(report, lm, generators, words)
            if lm.model.config.model_type in FLOP_COUNT_MODEL_TYPES:
                word_scores = score_words(lm, texts)
                word_scores["text"] = texts[word_scores.text_id]
                label = f"{Path(model_name).name}, every word"
                rates.append(
                    measure_flop_rate(SimpleNamespace(lm=lm, label=label), word_scores, seconds)
                )
            if model_name != MODELS[0]:
                benchmark_decoding(report, lm, generators)
    utilization_report = Report("engines-rate", "torch")
    utilization_report.rows = format_utilization_rows(rates)
    utilization_report.save()
