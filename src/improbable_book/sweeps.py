"""Run many independent jobs, in threads or on a Dask cluster, and cache each result on arrival."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from helpers.cache import Cache, hash_json
from helpers.errors import UnreachableError, UserError
from helpers.progress import open_progress_bar
from helpers.source_hash import hash_source

type Run = Callable[[], pd.DataFrame]
type Outcome = pd.DataFrame | Exception
CONNECT_TIMEOUT = 10  # seconds


@dataclass
class Job:
    key: object  # everything that determines the result
    run: Run


@dataclass
class SweepResult:
    """The tables of the jobs that succeeded and the errors of the other_count, by label."""

    results: dict[Any, pd.DataFrame] = field(default_factory=dict)
    failures: dict[Any, Exception] = field(default_factory=dict)

    def raise_on_failure(self) -> None:
        """Raise `UserError` if any job failed. The other jobs' results stay cached."""
        # A build tolerates an unreachable download, so any other failure is reported first.
        failures = sorted(
            self.failures.items(), key=lambda pair: isinstance(pair[1], UnreachableError)
        )
        for label, error in failures:
            error_type = UnreachableError if isinstance(error, UnreachableError) else UserError
            other_count = len(self.failures) - 1
            raise error_type(f"{label} failed, and {other_count} more: {error}") from error


def count_available_cores() -> int:
    """Return the number of cores in this process's affinity mask."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()


def run_sweep(
    store: Cache,
    jobs: Mapping[Any, Job],
    scheduler: str | None = None,
    threads: int = 1,
    cache: bool = True,
) -> SweepResult:
    """Run each distinct job that the cache lacks. A job that fails does not stop the other_count.

    Args:
        store: The cache for the jobs' tables.
        jobs: The jobs, by label.
        scheduler: A Dask scheduler's address or scheduler file, or None to run in this process.
        threads: The number of concurrent jobs without a scheduler.
        cache: Whether to read and write `store`.

    Returns:
        Each label's table or error.
    """
    keys = {label: hash_json(job.key) for label, job in jobs.items()}
    runs = {keys[label]: job.run for label, job in jobs.items()}
    outcomes: dict[str, Outcome] = {
        key: table for key in runs if cache and (table := store.load(key)) is not None
    }
    if pending_keys := [key for key in runs if key not in outcomes]:
        executor = _open_dask_executor(scheduler) if scheduler else _open_thread_pool(threads)
        with executor as pool, open_progress_bar(store.kind.capitalize(), len(pending_keys)) as bar:
            futures = {pool.submit(_run_job, runs[key], store): key for key in pending_keys}
            for future in as_completed(futures):
                key, executor_error = (
                    futures[future],
                    future.exception(),
                )  # as when a job kills its workers
                outcomes[key] = outcome = (
                    _to_user_error(executor_error) if executor_error else future.result()
                )
                if cache and isinstance(outcome, pd.DataFrame):
                    store.save(key, outcome)
                bar.update()
    sweep_result = SweepResult()
    for label, key in keys.items():
        if isinstance(outcome := outcomes[key], Exception):
            sweep_result.failures[label] = outcome
        else:
            sweep_result.results[label] = outcome
    return sweep_result


def _run_job(run: Run, store: Cache) -> Outcome:
    try:
        # The result is cached under the client's source hash, so the worker's must be the same.
        if hash_source(store.module) != store.source_hash:
            raise UserError(
                f"The Dask worker has another version of {store.module} than the client. "
                "Install the same version of the book on every machine, and restart the workers."
            )
        return run()
    except Exception as error:
        return _to_user_error(error)


def _to_user_error(error: BaseException) -> UserError:
    """Return a copy of `error` without its traceback, which references the failed job's model."""
    if isinstance(error, UserError):
        return type(error)(error.message)
    return UserError(f"{type(error).__name__}: {error}")


@contextmanager
def _open_thread_pool(threads: int) -> Iterator[Executor]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)  # otherwise Ctrl-C would wait for every job


@contextmanager
def _open_dask_executor(scheduler: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError as error:
        raise UserError(
            'A scheduler needs Dask. Install the extra: pip install ".[cluster]"'
        ) from error
    file = Path(scheduler).expanduser()
    connection = {"scheduler_file": str(file)} if file.is_file() else {"address": scheduler}
    try:
        client = distributed.Client(**connection, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        # Dask gives a dead worker's jobs to another, and gives up on a job that kills several.
        yield client.get_executor(pure=False)
