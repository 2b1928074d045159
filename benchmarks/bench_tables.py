"""Benchmark a user's table through the API, the command and the chapter, from 10 to 1e6 rows.

The large tables use a tiny model, whose forward time is subtracted.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from bench_build import measure_process
from common import Report, time_call

from helpers import confound_check, load_model, score_table
from helpers.lm.scoring import surprisal as measures
from improbable_book.datasets.corpora import load_corpus
from improbable_book.paths import DATA_DIRECTORY, ROOT
from improbable_book.site.execute import NOTEBOOKS_DIRECTORY

sys.path.append(str(ROOT / "tests" / "support"))
import tiny

ROW_COUNT = 1_000_000


def simulate_experiment(participant_count):
    """Return `ROW_COUNT` reading times for 20-word excerpts, read by `participant_count` people."""
    rng, novel = np.random.default_rng(0), "".join(load_corpus("moby_dick")).split()
    words = pd.Series([word for word in novel if word.isalpha()], dtype="str")
    starts = rng.choice(len(words) - 20, ROW_COUNT // participant_count // 20, replace=False)
    table = pd.DataFrame({"word": words.take((starts[:, None] + np.arange(20)).ravel()).array})
    table["sentence_id"], table["word_index"] = np.divmod(np.arange(len(table)), 20)
    table = pd.concat(
        [table.assign(participant=participant) for participant in range(participant_count)],
        ignore_index=True,
    )
    return table.assign(rt=rng.normal(300, 60, ROW_COUNT).round())


def time_python_api(model, path):
    """Print the seconds of `model`'s forward passes, `score_table` and the check on `path`."""
    lm, forward_seconds, predict = load_model(model), [], measures.compute_position_statistics

    def time_predict(*arguments, **keywords):
        seconds, result = time_call(lambda: predict(*arguments, **keywords))
        forward_seconds.append(seconds)
        return result

    with patch.object(measures, "compute_position_statistics", time_predict):
        seconds, scored = time_call(lambda: score_table(lm, path, cache=False))
    print(sum(forward_seconds), seconds, time_call(lambda: confound_check(scored, "rt"))[0])


def benchmark_large_table(directory, model, participant_count):
    """Return report rows for `model` and `participant_count` participants, run in `directory`."""
    simulate_experiment(participant_count).to_csv(directory / "big.csv", index=False)
    api_command = [sys.executable, __file__, model, directory / "big.csv"]
    model_seconds, scoring_seconds, check_seconds = map(
        float, subprocess.check_output(api_command).split()
    )
    rows = [
        {"Work": "The model alone", "Seconds": f"{model_seconds:.3g}"},
        {
            "Work": "`score_table`, beyond the model",
            "Seconds": f"{scoring_seconds - model_seconds:.3g}",
        },
        {"Work": "`confound_check`", "Seconds": f"{check_seconds:.3g}"},
    ]
    command = [
        BIN_DIRECTORY / "improbable",
        "score",
        "big.csv",
        "-q",
        "--no-cache",
        "--model",
        model,
        "-o",
    ]
    chapter_command = [
        BIN_DIRECTORY / "papermill",
        NOTEBOOKS_DIRECTORY / "your_own_data.ipynb",
        "out.ipynb",
        "--no-progress-bar",
    ]
    for parameter in {
        "input": "big.csv",
        "model": model,
        "outcome": "rt",
        "recompute": "True",
    }.items():
        chapter_command += ["-p", *parameter]
    workloads = {
        "The command, to TSV": [*command, "out.tsv"],
        "The command, to Parquet": [*command, "out.parquet"],
        "The chapter, with its check and three files": chapter_command,
    }
    rows += [
        {"Work": workload} | measure_process(workload_command, directory)
        for workload, workload_command in workloads.items()
    ]
    return [
        {"Table": f"{ROW_COUNT // participant_count:,} words × {participant_count}"} | row
        for row in rows
    ]


def benchmark_cold_start(directory):
    """Return the best of 3 cold starts in `directory`, for the command and for transformers."""
    baseline_script = "import transformers as t; t.AutoTokenizer.from_pretrained('gpt2'); "
    baseline_script += "t.AutoModelForCausalLM.from_pretrained('gpt2')"
    pd.read_csv(DATA_DIRECTORY / "samples" / "stimuli.csv")[:10].to_csv(
        directory / "short.csv", index=False
    )
    workloads = {
        "The command, with GPT-2": [
            BIN_DIRECTORY / "improbable",
            "score",
            "short.csv",
            "-q",
            "-o",
            "out.tsv",
        ],
        "transformers, only loading GPT-2": [sys.executable, "-c", baseline_script],
    }
    return [
        {"Table": "10 sentences", "Work": workload}
        | min(
            (measure_process(workload_command, directory) for _ in range(3)),
            key=lambda row: float(row["Seconds"]),
        )
        for workload, workload_command in workloads.items()
    ]


BIN_DIRECTORY = Path(sys.executable).parent

if __name__ == "__main__" and sys.argv[1:]:
    time_python_api(*sys.argv[1:])
elif __name__ == "__main__":
    report = Report("tables", "pandas", "torch", "transformers")
    with tempfile.TemporaryDirectory() as directory:
        model = str(tiny.save_model(Path(directory, "tiny"), "gpt2"))
        rows = (
            benchmark_cold_start(Path(directory))
            + benchmark_large_table(Path(directory), model, 1)
            + benchmark_large_table(Path(directory), model, 50)
        )
    report.rows = pd.DataFrame(rows).fillna("")
    report.save()
    print(report.path.read_text())
