"""Benchmark scoring and decoding on a GPU, with real models' shapes and random weights.

Nothing is downloaded. Without a GPU, it runs on tiny shapes and discards the tables.
"""

import re
import tempfile
import warnings
from argparse import Namespace
from pathlib import Path

import common
import numpy as np
import pandas as pd
import torch
from bench_decoding import benchmark_decoding
from bench_scoring import SPAN_COLUMNS, ScoringBenchmark, benchmark_typical_inputs
from transformers import GPT2Config, GPT2Tokenizer, GPTNeoXConfig

BOOK_DIRECTORY = Path(__file__).parents[1] / "book"
PYTHIA_SHAPE = {"hidden_size": 2048, "num_hidden_layers": 24, "num_attention_heads": 16}
GPT2_LARGE_SHAPE = {"hidden_size": 1280, "num_hidden_layers": 36, "num_attention_heads": 20}
TINY_SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def simulate_stimuli(words, text_count):
    """Sample spans in `text_count` excerpts of `words`, distributed like the metaphor corpus's."""
    rng, rows = np.random.default_rng(0), []
    for start in rng.choice(len(words) - 100, text_count, replace=False):
        text = " ".join(words[start : start + 3 + int(rng.gamma(2.5, 8))])
        spans = [match.span() for match in re.finditer(r"\w+", text)]
        span_count = min(1 + rng.poisson(1.4), len(spans))
        rows += [
            (text, *spans[index]) for index in rng.choice(len(spans), span_count, replace=False)
        ]
    return pd.DataFrame(rows, columns=SPAN_COLUMNS)


def save_config_and_tokenizer(directory, config, tokenizer):
    """Save `config` and `tokenizer` in `directory`, and return its path as a model name."""
    config.bos_token_id = config.eos_token_id = tokenizer.eos_token_id
    config.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


def main(directory):
    """Run both benchmarks, writing temporary files in `directory`."""
    has_gpu = torch.cuda.is_available()
    if not has_gpu:
        print("There is no GPU: this only shows that the benchmark runs.")
        common.FIGURES_DIRECTORY = directory
    arguments = Namespace(
        device="cuda" if has_gpu else "cpu", random_weights=True, batches=[64, 256]
    )
    prose = " ".join(
        page.read_text(encoding="utf-8") for page in sorted(BOOK_DIRECTORY.glob("*.md"))
    )
    words = re.findall(r"(?<!\S)[A-Za-z]+[,.]?(?!\S)", prose)
    tokenizer = GPT2Tokenizer().train_new_from_iterator([prose], 8000, show_progress=False)

    shape = PYTHIA_SHAPE if has_gpu else TINY_SHAPE
    config = GPTNeoXConfig(vocab_size=50_304, intermediate_size=4 * shape["hidden_size"], **shape)
    model_name = save_config_and_tokenizer(directory / "Pythia-1.4B's shape", config, tokenizer)
    spans = simulate_stimuli(words, 6000 if has_gpu else 8)
    note = f"Random weights, and {spans.text.nunique():,} stretches of the book's own text."
    report = common.Report("scoring-cuda", "torch", "transformers", "minicons", note=note)
    for dtype in ("float32", "bfloat16"):
        benchmark_typical_inputs(ScoringBenchmark(report, model_name, dtype, arguments), spans)

    model_name = save_config_and_tokenizer(
        directory / "GPT-2 Large's shape",
        GPT2Config(**GPT2_LARGE_SHAPE if has_gpu else TINY_SHAPE),
        tokenizer,
    )
    report = common.Report("decoding-cuda", "torch", "transformers", note="Random weights.")
    lm, model = common.load_model_pair(model_name, "bfloat16", arguments)
    for batch_size in (16, 256) if has_gpu else (2,):
        benchmark_decoding(report, lm, model, "nucleus", batch_size, 200 if has_gpu else 4)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "tokenizer is changed")
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
