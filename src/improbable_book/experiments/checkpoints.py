"""Score the same spans with many checkpoints, deleting each download after use."""

import shutil
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from huggingface_hub import list_repo_files, snapshot_download

from helpers.cache import Cache, hash_directory, hash_json
from helpers.errors import UnreachableError, UserError
from helpers.files import get_cache_directory
from helpers.lm.hub import resolve_model, to_user_error
from helpers.lm.load import load_model
from helpers.lm.scoring.score import PUBLISHED_OPTIONS, score_spans
from helpers.retry import retry_request
from improbable_book.sweeps import Job, SweepResult, run_sweep

SCORE_CACHE = Cache("checkpoint scores", __name__)
COMMIT_CACHE = Cache("commits", "helpers.lm.hub")
PYTHIA_STEPS = [0, *(2**n for n in range(10)), *range(1000, 143_001, 1000)]
MAX_CONCURRENT_LOOKUPS = 16

_model_lock = threading.Lock()  # a process loads one model at a time, while other threads download


def parse_pythia_steps(revisions: list[str]) -> list[int]:
    """Return the step numbers in `revisions`, sorted. "all" is every step with a checkpoint."""
    steps = PYTHIA_STEPS if "all" in revisions else sorted(set(map(int, revisions)))
    if len(steps) < 2 or not set(steps) <= set(PYTHIA_STEPS):
        raise UserError(
            "revisions must be two or more of Pythia's steps: 0, the powers of two up to 512, and "
            f"the thousands up to 143000. It is {', '.join(revisions)}."
        )
    return steps


def score_checkpoints(
    checkpoints: Mapping[Any, tuple[str | Path, str | None]],
    spans: pd.DataFrame,
    device: str = "auto",
    dtype: str = "float32",
    scheduler: str | None = None,
    cache: bool = True,
) -> SweepResult:
    """Score `spans` with each checkpoint, by the published method.

    One checkpoint downloads while another is scored. Hugging Face's cache is read, never written.

    Args:
        checkpoints: Maps a label to a model (a hub id or a directory) and its revision.
        spans: Has the columns text, start and end.
        device: As in `load_model`.
        dtype: As in `load_model`.
        scheduler: The address of a Dask scheduler, or None to run in this process.
        cache: Whether to read and write the disk cache.

    Returns:
        For each label, its error or a table with a row for each span: surprisal in nats, weights
        (their hash) and commit.
    """
    spans = spans[["text", "start", "end"]].reset_index(drop=True)
    key = [hash_json(spans.to_dict("list")), device, dtype]
    jobs, failures = {}, {}
    with ThreadPoolExecutor(MAX_CONCURRENT_LOOKUPS) as pool:
        futures = {
            label: pool.submit(_resolve_checkpoint, *checkpoint, cache)
            for label, checkpoint in checkpoints.items()
        }
    for label, future in futures.items():
        try:
            name, commit, is_local = future.result()
        except UserError as error:
            failures[label] = error
            continue
        compute = partial(_score_checkpoint, name, commit, is_local, spans, device, dtype)
        jobs[label] = Job([*key, commit or hash_directory(Path(name))], compute)
    result = run_sweep(SCORE_CACHE, jobs, scheduler, threads=2, cache=cache)
    result.failures |= failures
    return result


def _resolve_checkpoint(
    model: str | Path, revision: str | None, cache: bool
) -> tuple[str, str | None, bool]:
    """Return the name and commit of `model`, and whether it is on disk.

    With `cache`, commits are cached, so that cached scores load when the hub is unreachable.
    """
    key = [str(model), revision]
    try:
        name, commit, is_local = resolve_model(model, revision)
    except UnreachableError:
        if not cache or (cached := COMMIT_CACHE.load(key)) is None:
            raise
        return str(model), cached["commit"][0], True
    if commit is None:  # a directory: absolute, since a worker has another working directory
        return str(Path(name).absolute()), None, True
    if cache:
        COMMIT_CACHE.save(key, pd.DataFrame({"commit": [commit]}))
    return name, commit, is_local


def _score_checkpoint(
    name: str, commit: str | None, is_local: bool, spans: pd.DataFrame, device: str, dtype: str
) -> pd.DataFrame:
    with _fetch_checkpoint(name, commit, is_local) as source, _model_lock:
        lm = load_model(*source, device, dtype)
        scores = score_spans(lm, spans, unit="nats", cache=False, **PUBLISHED_OPTIONS)
        scores = scores[["surprisal"]].assign(weights=lm.hash_weights(), commit=commit or "")
        del lm  # free it before the next thread loads a model
    return scores


@contextmanager
def _fetch_checkpoint(
    name: str, commit: str | None, is_local: bool
) -> Iterator[tuple[str | Path, str | None]]:
    """Yield the model and revision to load. A download is deleted on exit."""
    if is_local:
        yield name, commit
        return
    with _acquire_scratch_directory() as directory:
        try:
            repository_files = retry_request(lambda: list_repo_files(name, revision=commit))
            files = [file for file in repository_files if "/" not in file]
            config_files = [file for file in files if file.endswith((".json", ".txt", ".model"))]
            patterns = config_files + _select_weight_files(files)
            snapshot_download(name, revision=commit, allow_patterns=patterns, local_dir=directory)
        except Exception as error:  # its class depends on which HTTP library the hub client uses
            raise to_user_error(error, name, commit) from error
        yield directory, None


def _select_weight_files(files: list[str]) -> list[str]:
    """Return the weight `files` in the format that transformers prefers. Pythia has two formats."""
    for stem, suffix in [("model", ".safetensors"), ("pytorch_model", ".bin")]:
        if matches := [file for file in files if file.startswith(stem) and file.endswith(suffix)]:
            return [stem + suffix] if stem + suffix in matches else matches
    return []


@contextmanager
def _acquire_scratch_directory() -> Iterator[Path]:
    """Lock and yield the first unlocked scratch directory, cleared of a killed job's files."""
    root = get_cache_directory() / "fetching"
    root.mkdir(parents=True, exist_ok=True)
    for index in count():
        lock, directory = FileLock(root / f"{index}.lock"), root / str(index)
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
    try:
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        lock.release()
