"""Results that ship with the book because they take too long for a default build."""

import json
import platform
import re
import time
from collections.abc import Callable, Iterable
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from helpers.cache import hash_json
from helpers.errors import UserError
from helpers.files import write_atomically
from improbable_book import provenance
from improbable_book.paths import DATA_DIRECTORY
from improbable_book.run_config import RunConfig

RUNS_DIRECTORY = DATA_DIRECTORY / "runs"
FORMAT_VERSION = 1
_RECORDED_PACKAGES = ["improbable-words", "torch", "transformers", "tokenizers", "numpy", "pandas"]
_RECORDED_PACKAGES += ["catboost", "scikit-learn", "pycantonese"]


def load_or_compute_run(
    config: RunConfig,
    chapter: str,
    name: str,
    request: dict[str, Any],
    compute: Callable[[], pd.DataFrame],
    models: Iterable[str] = (),
) -> pd.DataFrame:
    """Return the stored table for `name` and `request` if there is one, else `compute()`.

    Args:
        config: With `sample` or `recompute` the table is always computed. `stored_run_mode` says
            what happens to a missing run.
        chapter: The subdirectory of `RUNS_DIRECTORY`.
        name: A description for the reader. It is part of the file name's hash.
        request: The inputs and options that determine the table, and not the code, so that a run
            outlives changes to the code.
        compute: Computes the table. Define it in this package and not in a notebook, where an edit
            would be ignored.
        models: The models that `request` names. If one is a directory, its name does not identify
            its weights, so no run is read, required or saved.
    """
    if any(Path(model).expanduser().is_dir() for model in models):
        return compute()
    stem = re.sub(r"\W+", "-", name).strip("-")[-80:]
    relative_path = f"{chapter}/{stem}-{hash_json([name, request])[:12]}.parquet"
    path, mode = RUNS_DIRECTORY / relative_path, config.stored_run_mode
    must_compute, saves = config.recompute or config.sample, mode in ("store", "remake")
    is_first_use = relative_path not in provenance.used_runs
    can_load = path.exists() and not must_compute and not (mode == "remake" and is_first_use)
    if is_first_use and (saves or can_load):
        provenance.used_runs.append(relative_path)
    if can_load:
        record = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        source = f"{record['command']}, {record['date']}, on {record['hardware']}"
        provenance.record_source("stored", name, source)
        return pd.read_parquet(path)
    if mode == "require" and not must_compute:
        raise UserError(f"No stored run for {name}. Make it with `improbable store {chapter}`.")
    start_time = time.perf_counter()
    table = compute()
    if saves:
        _save_run(table, path, name, request, time.perf_counter() - start_time)
    return table


def describe_hardware() -> str:
    """Return the name of the GPU, or else the CPU's core count, name and vector extension."""
    import torch

    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    processor = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    core_count, extension = torch.get_num_threads(), torch.backends.cpu.get_cpu_capability()
    return f"{core_count} {'cores' if core_count > 1 else 'core'} of {processor} ({extension})"


def _save_run(
    table: pd.DataFrame, path: Path, name: str, request: dict[str, Any], seconds: float
) -> None:
    versions = {package: version(package) for package in _RECORDED_PACKAGES}
    record = {
        "format": FORMAT_VERSION,
        "name": name,
        "request": request,
        "what": ", ".join(table.columns),
        "details": table.attrs,
        "command": f"improbable store {path.parent.name}",
        "date": date.today().isoformat(),
        "seconds": round(seconds),
        "hardware": describe_hardware(),
        "versions": {"python": platform.python_version()} | versions,
    }
    # The record is written first, so that every table has one.
    with write_atomically(path.with_suffix(".json")) as temporary_path:
        temporary_path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    with write_atomically(path) as temporary_path:
        table.to_parquet(temporary_path, compression="zstd")
