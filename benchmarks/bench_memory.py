"""Measure the scorer's peak memory, excluding the loaded model, by corpus size."""

import threading
import time

import psutil
from common import Report

from helpers import load_model, score_words
from helpers.lm.scoring.offsets import MEASURES
from improbable_book.datasets.downloads import fetch_dataset

process = psutil.Process()
peak_rss = 0


def monitor_peak_memory():
    """Update `peak_rss` with this process's resident memory every 10 ms."""
    global peak_rss
    while True:
        peak_rss = max(peak_rss, process.memory_info().rss)
        time.sleep(0.01)


if __name__ == "__main__":
    lm = load_model("EleutherAI/pythia-70m", device="cpu")
    novel = fetch_dataset("moby_dick")[0].read_text(encoding="utf-8")
    paragraphs = novel.split("\n\n")
    threading.Thread(target=monitor_peak_memory, daemon=True).start()
    report, initial_rss = Report("memory", "torch", "transformers"), process.memory_info().rss
    for input_label, texts in {
        "paragraphs": paragraphs[:200],
        "more paragraphs": paragraphs[:1200],
        "one text": [novel[:100_000]],
    }.items():
        peak_rss = 0
        word_count = len(score_words(lm, texts, MEASURES, cache=False))
        row = {
            "Input": input_label,
            "Words": f"{word_count:,}",
            "Peak (MB)": f"{(peak_rss - initial_rss) / 1e6:.0f}",
        }
        report.rows.append(row)
        print(row, flush=True)
    report.save()
