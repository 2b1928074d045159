"""Benchmark the scorer against minicons, on the metaphor corpus and on other input shapes."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import MODELS, Report, load_model_pair, parse_arguments, time_call
from minicons.scorer import IncrementalLMScorer
from transformers import AutoTokenizer

from helpers import score_spans, score_texts, score_words
from helpers.lm.scoring.offsets import MEASURES
from helpers.lm.scoring.score import get_span_token_ids
from improbable_book.datasets.corpora import load_corpus
from improbable_book.datasets.mcfix import load_cantonese_reading
from improbable_book.datasets.vuamc import load_rated_metaphors

SCORING_OPTIONS, SPAN_COLUMNS = {"unit": "nats", "cache": False}, ["text", "start", "end"]
FLOP_COUNT_MODEL_TYPES = ("gpt2", "gpt_neox")  # supported by `measure_flop_rate`


def score_tokens_with_minicons(baseline, texts, batch_size, correction):
    """Return the token log probabilities of each text, from minicons' lowest-overhead call.

    Args:
        baseline: A minicons scorer.
        texts: The strings to score.
        batch_size: Number of texts per batch.
        correction: Whether to apply minicons' word-boundary correction.
    """
    scores = []
    for start in range(0, len(texts), batch_size):
        prepared = baseline.prepare_text(texts[start : start + batch_size], bos_token=True)
        scores += baseline.compute_stats(prepared, bow_correction=correction)
    return scores


def compute_max_difference(span_scores, baseline, texts, token_scores):
    """Return the maximum absolute difference in span surprisal, in nats.

    Text-initial spans are excluded, because minicons does not correct them.

    Args:
        span_scores: The result of `score_spans`.
        baseline: An object with the baseline's `tokenizer`.
        texts: The texts to compare.
        token_scores: The baseline's token log probabilities for each of `texts`.
    """
    max_difference = 0
    for text, scores in zip(texts, token_scores, strict=True):
        encoding = baseline.tokenizer(text, return_offsets_mapping=True)
        starts, ends = np.array(encoding.offset_mapping).T
        for row in span_scores[(span_scores.text == text) & (span_scores.start > 0)].itertuples():
            overlaps = (starts < row.end) & (ends > row.start)
            is_in_span = overlaps | (starts == ends) & (ends == row.start)
            difference = abs(row.surprisal + np.array(scores)[is_in_span].sum())
            max_difference = max(max_difference, difference)
    return max_difference


class ScoringBenchmark:
    """One model, loaded for both this library and minicons.

    Args:
        report: The `Report` to extend.
        model_name: Hub name or local directory.
        dtype: Name of a torch dtype.
        arguments: Parsed flags, with `device`, `random_weights` and `batches`.
        label: The model's name in the report.
        **config_overrides: Changes to the model's configuration. Any change implies random weights.
    """

    def __init__(self, report, model_name, dtype, arguments, label=None, **config_overrides):
        self.lm, model = load_model_pair(model_name, dtype, arguments, **config_overrides)
        self.baseline = IncrementalLMScorer(
            model, arguments.device, AutoTokenizer.from_pretrained(model_name)
        )
        self.report, self.dtype, self.batch_sizes = report, dtype, arguments.batches
        self.label = label or Path(model_name).name + f", {dtype}" * (dtype != "float32")
        # On a GPU minicons' correction is several times slower than its scoring, so it is disabled.
        self.use_correction = arguments.device == "cpu" and not (
            config_overrides or arguments.random_weights
        )
        score_tokens_with_minicons(self.baseline, ["A first call."] * 8, 8, self.use_correction)
        score_words(self.lm, ["A first call."] * 32, cache=False)

    def run(self, spans, workloads, batch_sizes=None, repeats=2, use_correction=True):
        """Time minicons on the texts of `spans`, then each of `workloads`, and report both.

        Args:
            spans: A table with `SPAN_COLUMNS`, on which the scores are also compared.
            workloads: Maps a label to a function of a `LanguageModel`.
            batch_sizes: Candidate batch sizes for minicons. The fastest is used.
            repeats: Number of timed calls. The minimum time is reported.
            use_correction: Whether minicons may apply its word-boundary correction.

        Returns:
            This library's seconds, by workload label.
        """
        use_correction &= self.use_correction
        texts = sorted(spans.text.unique(), key=lambda text: len(self.lm.tokenizer.encode(text)))
        run_baseline = partial(score_tokens_with_minicons, self.baseline, correction=use_correction)
        batch_size, *alternatives = batch_sizes or self.batch_sizes
        if alternatives:  # select the fastest batch size on texts of median length
            median_texts = texts[len(texts) // 2 :][: 2 * max(alternatives)]
            batch_size = min(
                [batch_size, *alternatives],
                key=lambda size: time_call(partial(run_baseline, median_texts, size))[0],
            )
        baseline_seconds, token_scores = time_call(
            partial(run_baseline, texts, batch_size), repeats
        )
        span_scores = score_spans(
            self.lm, spans, correction=use_correction and "space", verbatim=True, **SCORING_OPTIONS
        )
        stride = max(len(texts) // 100, 1)
        max_difference = compute_max_difference(
            span_scores, self.baseline, texts[::stride], token_scores[::stride]
        )
        assert max_difference < 0.1 or self.dtype != "float32", max_difference
        setting = f"minicons, batch {batch_size}" + ", uncorrected" * (not use_correction)
        seconds = {
            workload: time_call(partial(task, self.lm), repeats)[0]
            for workload, task in workloads.items()
        }
        for workload, workload_seconds in seconds.items():
            agreement = f"within {max_difference:.1g} nats"
            self.report.add_row(
                f"{self.label}: {workload}", setting, baseline_seconds, workload_seconds, agreement
            )
        self.best_batch_size = batch_size
        return seconds


def make_span_task(spans):
    """Return a function of a `LanguageModel` that scores `spans`."""
    return lambda lm: score_spans(lm, spans, **SCORING_OPTIONS)


def make_word_task(texts, measures=MEASURES):
    """Return a function of a `LanguageModel` that computes `measures` for all words of `texts`."""
    return lambda lm: score_words(lm, texts, measures, **SCORING_OPTIONS)


def make_last_word_spans(texts):
    """Return a span table with the last word of each of `texts`."""
    return pd.DataFrame(
        [(text, text.rindex(" ") + 1, len(text)) for text in texts], columns=SPAN_COLUMNS
    )


def sample_sentences(words, sentence_count):
    """Return the rows of `words` that belong to `sentence_count` random sentences."""
    return words[
        words.text.isin(words.text.drop_duplicates().sample(sentence_count, random_state=1))
    ]


def benchmark_typical_inputs(benchmark, words):
    """Run `benchmark` on `words` and on a short sentence. Return the seconds to score `words`."""
    texts, rated_label = words.text.unique(), f"{len(words):,} rated words"
    workloads = {
        rated_label: make_span_task(words),
        "every word, with entropies": make_word_task(texts),
    }
    seconds = benchmark.run(words, workloads)[rated_label]
    short_texts = ["The cat sat on the mat."]
    run_baseline = partial(
        score_tokens_with_minicons, benchmark.baseline, short_texts, 1, benchmark.use_correction
    )
    durations = [
        time_call(task, 20)[0]
        for task in (run_baseline, partial(score_words, benchmark.lm, short_texts))
    ]
    benchmark.report.add_row(
        f"{benchmark.label}: one short sentence", "minicons", *durations, "as above"
    )
    return seconds


@torch.inference_mode()
def measure_flop_rate(benchmark, words, seconds):
    """Count the operations that scoring requires, and measure the machine's matmul rate.

    Args:
        benchmark: An object with the `lm` and its `label`.
        words: The scored spans.
        seconds: The time that scoring took.

    Returns:
        The label, the required GFLOP, `seconds`, and the machine's GFLOP/s.
    """
    lm, input_prefixes, output_prefixes = benchmark.lm, set(), set()
    for row, ids in zip(words.itertuples(), get_span_token_ids(lm, words), strict=True):
        tokens = tuple(lm.tokenizer.encode(row.text[: row.end]))
        stop = len(tokens) + (row.text[row.end :][:1] in " ")  # includes any word boundary
        input_prefixes |= {tokens[:n] for n in range(stop)}
        output_prefixes |= {tokens[:n] for n in range(len(tokens) - len(ids), stop)}
    config = lm.model.config
    layer_weights, output_only_weights = 12 * config.hidden_size**2, 9 * config.hidden_size**2
    weights_per_input = config.num_hidden_layers * layer_weights - output_only_weights
    weights_per_output = output_only_weights + lm.head.weight.numel()
    multiply_adds = weights_per_input * len(input_prefixes)
    multiply_adds += weights_per_output * len(output_prefixes)
    required_gflop = 2 * multiply_adds / 1e9
    return benchmark.label, required_gflop, seconds, measure_matmul_gflops()


def measure_matmul_gflops():
    """Return the matmul GFLOP/s of torch's default backend or oneDNN, whichever is faster."""
    matrix = torch.randn(2048, 2048)
    tasks = [partial(torch.nn.functional.linear, matrix, matrix)]
    if hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        tasks += [partial(torch.ops.mkldnn._linear_pointwise, matrix, matrix, None, "none", [], "")]
    return 2 * 2048**3 / 1e9 / min(time_call(task, 20)[0] for task in tasks)


def format_utilization_rows(rates):
    """Return a table row for each result of `measure_flop_rate` in `rates`.

    Utilisation is relative to the highest machine rate, since a low sample would inflate it.
    """
    peak_rate = max(rate for *_, rate in rates)
    return [
        {
            "Model": label,
            "Needed (GFLOP)": f"{required_gflop:,.0f}",
            "Ours (GFLOP/s)": f"{required_gflop / seconds:.0f}",
            "Machine (GFLOP/s)": f"{peak_rate:.0f}",
            "Share": f"**{required_gflop / seconds / peak_rate:.0%}**",
        }
        for label, required_gflop, seconds, _ in rates
    ]


def benchmark_atypical_inputs(benchmark, words, sentence_count):
    """Run `benchmark` on other input shapes, sized by `sentence_count` and sampled from `words`."""
    novel = " ".join("".join(load_corpus("moby_dick")).split()[20_000:30_000])
    documents = [novel[start:][:3500].rpartition(" ")[0] for start in range(0, 28_000, 3500)]
    workloads = {"8 documents of 850 tokens, every word": make_word_task(documents)}
    benchmark.run(make_last_word_spans(documents), workloads, [1])

    stems = words.text.drop_duplicates().sample(sentence_count // 2, random_state=2)
    pairs = make_last_word_spans(
        [f"{stem[:-1]} {verb}" for stem in stems for verb in ("is", "are")]
    )
    benchmark.run(
        pairs, {f"{len(stems)} minimal pairs": make_span_task(pairs)}, [benchmark.batch_sizes[0]]
    )

    context, continuations = novel[:1400].rpartition(" ")[0], list(stems[:40])
    workloads = {
        "40 sentences after one paragraph": lambda lm: score_texts(
            lm, continuations, context, **SCORING_OPTIONS
        ),
    }
    benchmark.run(
        make_last_word_spans([f"{context} {text}" for text in continuations]), workloads, [4]
    )

    cantonese_words = load_cantonese_reading()[0].query("sentence <= 100")
    spans = cantonese_words.assign(
        start=cantonese_words.context.str.len(),
        text=cantonese_words.context + cantonese_words.target,
    )
    spans["end"] = spans.text.str.len()
    spans["text"] = spans.groupby("sentence").text.transform("last")
    workloads = {f"{len(spans):,} Cantonese words": make_span_task(spans[SPAN_COLUMNS])}
    benchmark.run(spans[SPAN_COLUMNS], workloads, [benchmark.batch_sizes[0]], use_correction=False)

    large_sample = sample_sentences(words, 10 * sentence_count)
    benchmark.run(
        large_sample,
        {f"{len(large_sample):,} rated words": make_span_task(large_sample)},
        benchmark.batch_sizes[:1],
        repeats=1,
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "tokenizer is changed")
    arguments = parse_arguments(
        __doc__,
        models=MODELS,
        dtypes=["float32"],
        batches=[8, 16, 32],
        sentences=[400],
    )
    (sentence_count,), all_words, rates = arguments.sentences, load_rated_metaphors(), []
    words = sample_sentences(all_words, sentence_count)
    note = (
        f"{sentence_count:,} sentences unless stated"
        + ", random weights" * arguments.random_weights
    )
    report = Report(
        f"scoring-{arguments.device}", "torch", "transformers", "minicons", note=f"{note}."
    )
    for model_name in arguments.models:
        for dtype in arguments.dtypes:
            benchmark = ScoringBenchmark(report, model_name, dtype, arguments)
            seconds = benchmark_typical_inputs(benchmark, words)
            if (
                arguments.device == "cpu"
                and benchmark.lm.model.config.model_type in FLOP_COUNT_MODEL_TYPES
            ):
                rates.append(measure_flop_rate(benchmark, words, seconds))
            if arguments.device == "cpu" and model_name == arguments.models[0]:
                benchmark.batch_sizes = [benchmark.best_batch_size]
                benchmark_atypical_inputs(benchmark, all_words, sentence_count)
    if arguments.device == "cpu":
        label = "Pythia-70M's shape with 151,936 tokens, random weights"
        benchmark = ScoringBenchmark(
            report, "EleutherAI/pythia-70m", "float32", arguments, label, vocab_size=151_936
        )
        word_sample = sample_sentences(all_words, sentence_count // 4)
        benchmark.run(
            word_sample, {f"{len(word_sample):,} rated words": make_span_task(word_sample)}
        )
        utilization_report = Report("matrix-rate", "torch")
        utilization_report.rows = format_utilization_rows(rates)
        utilization_report.save()
