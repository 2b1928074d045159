"""Benchmark the build (cold and warm cache), a papermill run and `import helpers`."""

import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from common import Report

from helpers.files import get_cache_directory
from improbable_book.site.execute import NOTEBOOKS_DIRECTORY


def measure_process(command, directory):
    """Run `command` in `directory`. Return its time and its process tree's peak RSS, as cells."""
    environment = os.environ | {"IMPROBABLE_CACHE": str(directory / "cache")}
    start_time, peak_rss = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=directory, env=environment)
    while True:
        with suppress(psutil.NoSuchProcess):
            process_tree = [process, *process.children(recursive=True)]
            peak_rss = max(peak_rss, sum(member.memory_info().rss for member in process_tree))
        with suppress(psutil.TimeoutExpired):
            assert process.wait(0.2) == 0
            return {
                "Seconds": f"{time.perf_counter() - start_time:.3g}",
                "Peak (GB)": f"{peak_rss / 1e9:.1f}",
            }


if __name__ == "__main__":
    report = Report("build", "jupyter-book", "papermill")
    bin_directory = Path(sys.executable).parent
    build_command = [bin_directory / "improbable", "build", "--strict"]
    chapter_command = [
        bin_directory / "papermill",
        NOTEBOOKS_DIRECTORY / "your_own_data.ipynb",
        "out.ipynb",
        "--no-progress-bar",
    ]
    workloads = {
        "`improbable build`, empty cache": build_command,
        "`improbable build`, full cache": build_command,
        "`papermill` on `your_own_data`, with its example": chapter_command,
        "`import helpers`, with Python's start": [sys.executable, "-c", "import helpers"],
    }
    with tempfile.TemporaryDirectory() as directory:
        if (download_directory := get_cache_directory() / "downloads").is_dir():
            shutil.copytree(download_directory, Path(directory, "cache", "downloads"))
        report.rows = [
            {"Work": workload} | measure_process(command, Path(directory))
            for workload, command in workloads.items()
        ]
    report.save()
