"""Argument parsing, timing, model loading and reporting for the benchmarks."""

import argparse
import time
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from helpers.lm.model import LanguageModel
from helpers.lm.runtime import NO_HUB_KERNELS
from improbable_book.stored_runs import describe_hardware

FIGURES_DIRECTORY = Path(__file__).parents[1] / "book" / "_figures"
MODELS = ["EleutherAI/pythia-70m", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"]


def parse_arguments(description, **defaults):
    """Parse `--device`, `--random-weights` and one list-valued flag per key of `defaults`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--random-weights", action="store_true", help="download no weights")
    for name, value in defaults.items():
        parser.add_argument(f"--{name}", default=value, nargs="+", type=type(value[0]))
    return parser.parse_args()


def time_call(function, repeats=1):
    """Call `function` `repeats` times. Return the minimum time in seconds, and the last result."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        result = function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        durations.append(time.perf_counter() - start_time)
    return min(durations), result


def load_model_pair(model_name, dtype, arguments, **config_overrides):
    """Load two copies of a model with identical weights.

    Args:
        model_name: Hub name or local directory.
        dtype: Name of a torch dtype.
        arguments: Parsed flags, with `device` and `random_weights`.
        **config_overrides: Changes to the model's configuration. Any change implies random weights.

    Returns:
        A `LanguageModel`, and an unmodified transformers model for the baseline.
    """

    def load_copy():
        dtype_options = {"dtype": getattr(torch, dtype)}
        if not (arguments.random_weights or config_overrides):
            return AutoModelForCausalLM.from_pretrained(
                model_name, **dtype_options, **NO_HUB_KERNELS
            ).to(arguments.device)
        torch.manual_seed(0)
        with torch.device(arguments.device):
            config = AutoConfig.from_pretrained(model_name, **config_overrides)
            return AutoModelForCausalLM.from_config(config, **dtype_options)

    lm = LanguageModel(load_copy(), AutoTokenizer.from_pretrained(model_name), model_name)
    return lm, load_copy().eval()


def _format_seconds(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Report:
    """A results table, saved as Markdown for the book's speed page.

    Args:
        name: Stem of the file in `FIGURES_DIRECTORY`.
        *packages: Packages whose versions the footer lists.
        note: Text to append to the footer.
    """

    def __init__(self, name, *packages, note=""):
        versions = ", ".join(f"{package} {version(package)}" for package in packages)
        self.path, self.rows = FIGURES_DIRECTORY / f"{name}.md", []
        self.footer = f"Measured on {describe_hardware()}, with {versions}. {note}".strip()

    def add_row(self, workload, baseline_name, baseline_seconds, seconds, agreement):
        """Print and save a row: both times for `workload`, and the `agreement` of the results."""
        row = {
            "Work": workload,
            "Peer": baseline_name,
            "Peer (s)": _format_seconds(baseline_seconds),
            "Ours (s)": _format_seconds(seconds),
            "Ratio": f"**{baseline_seconds / seconds:.1f}×**",
        }
        self.rows.append(row | {"Agreement": agreement})
        print(*self.rows[-1].values(), sep=" | ", flush=True)
        self.save()

    def save(self):
        """Write the rows and the footer to `path`."""
        FIGURES_DIRECTORY.mkdir(exist_ok=True)
        table = pd.DataFrame(self.rows).to_markdown(index=False, disable_numparse=True)
        self.path.write_text(f"{table}\n\n{self.footer}\n", encoding="utf-8")
