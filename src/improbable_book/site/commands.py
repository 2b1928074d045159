"""`improbable build`, `store` and `push`."""

import argparse
import shutil
import tempfile
import time
from copy import deepcopy
from multiprocessing.pool import ThreadPool
from pathlib import Path

import nbformat

from helpers.errors import UnreachableError, UserError
from helpers.files import get_cache_directory, write_atomically
from improbable_book.paths import IN_CHECKOUT
from improbable_book.site.colab import Stamp, push_notebooks
from improbable_book.site.execute import NOTEBOOKS_DIRECTORY, execute_chapter, list_chapters
from improbable_book.site.pages import get_trace
from improbable_book.site.render import add_notice, check_destination, render_site
from improbable_book.stored_runs import RUNS_DIRECTORY
from improbable_book.sweeps import count_available_cores

MAX_CONCURRENT_CHAPTERS = 2  # each may use 2.5 GB


def build_book(
    chapter_names: list[str],
    output_directory: Path,
    strict: bool,
    sample: bool,
    publish: bool,
    stamp: Stamp | None,
) -> None:
    """Execute chapters and render the site.

    Args:
        chapter_names: The chapters to execute. The others use their committed notebooks.
        output_directory: The parent of the site's `html` directory.
        strict: Raise on a connection error, instead of using the committed notebook.
        sample: The value of each chapter's `sample` parameter.
        publish: Also replace the committed notebooks with the executed ones.
        stamp: The repository and commit that the site's notebooks install, if any.
    """
    html_directory = output_directory.absolute() / "html"
    check_destination(html_directory)
    with tempfile.TemporaryDirectory(dir=html_directory.parent, prefix=".building-") as directory:
        executed, skip_reasons = _execute_chapters(chapter_names, Path(directory), strict, sample)
        notebooks = deepcopy(executed)
        for chapter in sorted(set(list_chapters()) - executed.keys()):
            reason = skip_reasons.get(chapter, "other chapters were chosen")
            notice = f"This build did not execute the chapter, because {reason}. "
            committed = nbformat.read(NOTEBOOKS_DIRECTORY / f"{chapter}.ipynb", as_version=4)
            notebooks[chapter] = add_notice(committed, notice + "The page shows the committed run.")
        if stamp:
            for notebook in notebooks.values():
                stamp.apply(notebook)
        render_site(notebooks, Path(directory), html_directory, stamp)
    if publish:
        for chapter, notebook in executed.items():
            with write_atomically(NOTEBOOKS_DIRECTORY / f"{chapter}.ipynb") as temporary_path:
                nbformat.write(notebook, temporary_path)
    print(f"The book is at {html_directory / 'index.html'}")


def _execute_chapters(
    chapter_names: list[str], directory: Path, strict: bool, sample: bool
) -> tuple[dict[str, nbformat.NotebookNode], dict[str, str]]:
    """Return the executed notebooks, and the reason for each skipped one, by chapter."""
    # A chapter is mostly single-threaded, so two workers are nearly twice as fast.
    worker_count = min(MAX_CONCURRENT_CHAPTERS, count_available_cores(), len(chapter_names))
    executed, skip_reasons = {}, {}
    errors: list[UserError] = []

    def run_chapter(chapter: str) -> None:
        if errors:
            return
        start_time = time.perf_counter()
        _print_status(f"{chapter}: executing")
        build_options = {"stored_run_mode": "require", "strict": True}
        thread_count = count_available_cores() // worker_count
        try:
            executed[chapter] = execute_chapter(
                chapter, directory, {}, thread_count, sample=sample, build_options=build_options
            )
        except UserError as error:
            if strict or not isinstance(error, UnreachableError):
                errors.append(error)
                return
            _print_status(f"{error}\n{chapter}: showing the committed run instead")
            skip_reasons[chapter] = "a download could not be reached"
        else:
            _print_status(f"{chapter}: done in {time.perf_counter() - start_time:.0f} s")

    with ThreadPool(worker_count) as pool:
        pool.map(run_chapter, chapter_names, chunksize=1)
    if errors:
        raise errors[0]
    return executed, skip_reasons


def _print_status(line: str) -> None:
    print(f"{line}\n", end="", flush=True)  # one write, so that threads do not interleave


def store_runs(chapter_names: list[str], remake: bool) -> None:
    """Compute the missing stored runs of `chapter_names`, or all of them if `remake` is set."""
    # A separate cache has no entries from older code, and lets an interrupted remake resume.
    remake_cache = get_cache_directory() / "remake"
    variables = {"IMPROBABLE_CACHE": str(remake_cache)} if remake else {}
    build_options = {"stored_run_mode": "remake" if remake else "store"}
    with tempfile.TemporaryDirectory() as directory:
        for chapter in chapter_names:
            _print_status(f"{chapter}: making {'all' if remake else 'any missing'} stored runs")
            notebook = execute_chapter(
                chapter, Path(directory), variables, build_options=build_options
            )
            for path in find_unused_runs(chapter, notebook):
                print(f"{path} is no longer used. Delete it and its .json record.")
    if remake:
        shutil.rmtree(remake_cache, ignore_errors=True)


def find_unused_runs(chapter: str, notebook: nbformat.NotebookNode) -> list[Path]:
    """Return the stored runs of `chapter` that its executed `notebook` did not read."""
    used_paths = {RUNS_DIRECTORY / file for file in get_trace(notebook).get("stored", [])}
    return sorted(set((RUNS_DIRECTORY / chapter).glob("*.parquet")) - used_paths)


def run_book_command(options: argparse.Namespace) -> None:
    """Run the subcommand in the parsed `options`."""
    if options.command == "push":
        push_notebooks(options.out / "html", options.remote)
        return
    chapter_names = list(dict.fromkeys(options.chapters)) or list_chapters()
    if unknown := [name for name in chapter_names if name not in list_chapters()]:
        raise UserError(
            f"no chapter {unknown[0]!r} in _toc.yml. Choose from {', '.join(list_chapters())}."
        )
    if not IN_CHECKOUT and (options.command == "store" or options.publish):
        raise UserError("store and --publish change the book's sources. Run them in a checkout.")
    if options.command == "store":
        store_runs(chapter_names, options.remake)
        return
    stamp = Stamp.from_url(options.repository, options.commit) if options.repository else None
    build_book(chapter_names, options.out, options.strict, options.sample, options.publish, stamp)
