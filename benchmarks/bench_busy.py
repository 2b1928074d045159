"""Benchmark scoring and decoding while other processes compete for the CPU cores.

Each implementation runs in its own process, so that the baselines use OpenMP's default spin count.
"""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import torch
from bench_scoring import make_span_task, sample_sentences, score_tokens_with_minicons
from common import Report, time_call
from minicons.scorer import IncrementalLMScorer

from helpers import Decoding, generate, load_model
from improbable_book.datasets.vuamc import load_rated_metaphors

MODEL, MAX_NEW_TOKENS = "EleutherAI/pythia-70m", 40
SPIN_COUNTS = {"helpers": os.environ["GOMP_SPINCOUNT"], "baseline": "300000"}  # libgomp's default


def make_tasks(implementation):
    """Return the scoring and generation callables of `implementation`: "helpers" or "baseline"."""
    words = sample_sentences(load_rated_metaphors(), 100)
    texts, ids = sorted(words.text.unique(), key=len), torch.arange(1000, 1160).view(8, 20)
    if implementation == "helpers":
        lm = load_model(MODEL, device="cpu")
        lm.vocabulary.end_ids = []
        generation_task = partial(
            generate, lm, ids.tolist(), Decoding(top_p=0.95), MAX_NEW_TOKENS, cache=False
        )
        return partial(make_span_task(words), lm), generation_task
    baseline = IncrementalLMScorer(MODEL, "cpu", dtype=torch.float32)
    sampling_options = {"do_sample": True, "top_p": 0.95, "top_k": 0, "eos_token_id": None}
    generation_task = partial(
        baseline.model.generate,
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=MAX_NEW_TOKENS,
        **sampling_options,
    )
    return partial(score_tokens_with_minicons, baseline, texts, 16, True), generation_task


def time_under_load(implementation):
    """Return the seconds per task of `implementation`, keyed by the number of busy processes."""
    tasks, seconds = make_tasks(implementation), {}
    for task in tasks:
        task()
    for process_count in range(3):
        busy_processes = [
            subprocess.Popen([sys.executable, "-c", "while 1: pass"]) for _ in range(process_count)
        ]
        try:
            seconds[process_count] = [time_call(task)[0] for task in tasks]
        finally:
            for process in busy_processes:
                process.kill()
    return seconds


if __name__ == "__main__":
    seconds = {}
    for implementation, spin_count in SPIN_COUNTS.items():
        os.environ["GOMP_SPINCOUNT"] = spin_count
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            seconds[implementation] = executor.submit(time_under_load, implementation).result()
    report = Report("busy", "torch", "minicons", note="Pythia-70M, and one run of each.")
    labels = {"Rated words of 100 sentences": "minicons", "Nucleus, 8 prompts": "`generate`"}
    for index, (workload, baseline_name) in enumerate(labels.items()):
        for process_count in range(3):
            durations = (
                seconds[implementation][process_count][index]
                for implementation in ("baseline", "helpers")
            )
            report.add_row(
                f"{workload}; other programs: {process_count}",
                baseline_name,
                *durations,
                "as above",
            )
