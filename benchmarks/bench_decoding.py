"""Benchmark `generate` against transformers, at the same dtype and batch size."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from common import Report, load_model_pair, parse_arguments, time_call

from helpers import Decoding, generate
from helpers.lm.generation.continuations import encode_prompts
from improbable_book.paths import DATA_DIRECTORY

METHODS = {
    "nucleus": (Decoding(top_p=0.95), {"do_sample": True, "top_p": 0.95, "top_k": 0}),
    "greedy": (Decoding(0), {"do_sample": False}),
    "beams": (Decoding(0, beams=16), {"do_sample": False, "num_beams": 16, "length_penalty": 0.0}),
}


def benchmark_decoding(report, lm, model, method, batch_size, max_new_tokens, warm_up=True):
    """Time one decoding method with both implementations, and add the result to `report`.

    Args:
        report: The `Report` to extend.
        lm: The `LanguageModel` to benchmark.
        model: A transformers model with the same weights, for the baseline.
        method: A key of `METHODS`.
        batch_size: Number of sequences per batch, counting each beam.
        max_new_tokens: Number of tokens to generate per prompt.
        warm_up: Whether to call both implementations once before timing.
    """
    decoding, generate_options = METHODS[method]
    passage = lm.tokenizer.encode(
        (DATA_DIRECTORY / "samples" / "english.txt").read_text(encoding="utf-8")
    )
    prompt_count = max(batch_size // decoding.beams, 1)
    prompts = [
        passage[start : start + 40] for start in np.linspace(0, 350, prompt_count, dtype=int)
    ]
    ids = torch.tensor(encode_prompts(lm, prompts), device=lm.device)
    # Without an end token, both implementations generate exactly max_new_tokens tokens.
    lm.vocabulary.end_ids, model.generation_config.eos_token_id = [], None
    run_baseline = partial(
        model.generate, ids, attention_mask=torch.ones_like(ids), **generate_options
    )
    run_helpers = partial(generate, lm, prompts, decoding, cache=False, batch_size=prompt_count)
    if warm_up:
        run_baseline(max_new_tokens=3)
        run_helpers(3)
    baseline_seconds, expected = time_call(partial(run_baseline, max_new_tokens=max_new_tokens))
    seconds, actual = time_call(partial(run_helpers, max_new_tokens))
    agreement = "same distribution (tests)"
    if not decoding.temperature:
        expected_ids = expected[:, ids.shape[1] :].cpu().numpy()
        is_equal = (np.array(actual.token_ids.tolist()) == expected_ids).all(1)
        assert is_equal.mean() >= 0.9 or model.dtype != torch.float32
        agreement = f"{is_equal.sum()} of {prompt_count} texts equal"
    model_name = f"{Path(lm.name).name}, {str(model.dtype).removeprefix('torch.')}"
    method = "16 beams" if method == "beams" else method
    workload = (
        f"{model_name}: {method}, {prompt_count} prompts, {max_new_tokens} tokens"
        + ", first call" * (not warm_up)
    )
    report.add_row(workload, "`generate`", baseline_seconds, seconds, agreement)
    if lm.device.type == "cuda" and method == "nucleus":
        run_static_baseline = partial(
            run_baseline, max_new_tokens=max_new_tokens, cache_implementation="static"
        )
        baseline_name = "`generate`, compiled static cache"
        static_seconds = time_call(run_static_baseline, 3)[0]  # the first call compiles
        report.add_row(workload, baseline_name, static_seconds, seconds, agreement)


if __name__ == "__main__":
    arguments = parse_arguments(
        __doc__,
        models=["openai-community/gpt2"],
        dtypes=["float32"],
        methods=list(METHODS),
        batches=[32],
        tokens=[100, 200],
    )
    note = "Random weights." * arguments.random_weights
    backend = (
        torch.backends.cpu.get_cpu_capability() if arguments.device == "cpu" else arguments.device
    )
    report = Report(f"decoding-{backend.lower()}", "torch", "transformers", note=note)
    for model_name in arguments.models:
        for dtype in arguments.dtypes:
            lm, model = load_model_pair(model_name, dtype, arguments)
            benchmark_decoding(
                report,
                lm,
                model,
                arguments.methods[0],
                arguments.batches[0],
                arguments.tokens[0],
                warm_up=False,
            )
            for method, batch_size, max_new_tokens in product(
                arguments.methods, arguments.batches, arguments.tokens
            ):
                benchmark_decoding(report, lm, model, method, batch_size, max_new_tokens)
