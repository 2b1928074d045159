"""Render executed notebooks and prose pages as the HTML site."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import yaml
from nbformat import NotebookNode

from helpers.errors import UserError
from helpers.files import remove_files, replace_files, write_atomically
from improbable_book.paths import ROOT
from improbable_book.site.colab import Stamp
from improbable_book.site.extension import EXTRA_DIRECTORY, MANIFEST_NAME
from improbable_book.site.origin import describe_origin
from improbable_book.site.pages import ORIGIN_FILE


def check_destination(html_directory: Path) -> None:
    """Raise unless `html_directory` is absent, empty or an earlier site. Create its parent."""
    is_foreign = html_directory.exists() and not (html_directory / MANIFEST_NAME).exists()
    if is_foreign and (html_directory.is_file() or any(html_directory.iterdir())):
        raise UserError(
            f"{html_directory} was not made by this command. Move it, or choose another --out."
        )
    html_directory.parent.mkdir(parents=True, exist_ok=True)


def add_notice(notebook: NotebookNode, notice: str) -> NotebookNode:
    """Insert `notice` as a warning under the title of `notebook`, and return the notebook."""
    title, _, body = notebook.cells[0].source.partition("\n")
    notebook.cells[0].source = f"{title}\n\n```{{warning}}\n{notice}\n```\n{body}"
    return notebook


def render_site(
    notebooks: dict[str, NotebookNode],
    work_directory: Path,
    html_directory: Path,
    stamp: Stamp | None,
) -> None:
    """Render the site with Jupyter Book.

    Args:
        notebooks: The executed notebook of every chapter, by name.
        work_directory: A temporary directory, with the chapters' files in `results`.
        html_directory: The destination, which changes only after the whole site is rendered.
        stamp: The repository and commit that the site refers to, if any.
    """
    source = work_directory / "source"
    shutil.copytree(ROOT / "book", source / "book")
    shutil.copyfile(ROOT / "_toc.yml", source / "_toc.yml")
    config = yaml.safe_load((ROOT / "_config.yml").read_text(encoding="utf-8"))
    config |= stamp.get_launch_config() if stamp else {}
    config["sphinx"]["config"]["html_extra_path"] = [EXTRA_DIRECTORY]
    (extra_directory := source / EXTRA_DIRECTORY).mkdir()
    if (results := work_directory / "results").is_dir():
        shutil.copytree(results, extra_directory / "results", ignore=shutil.ignore_patterns(".*"))
    origin = describe_origin(stamp, extra_directory)
    (source / ORIGIN_FILE).write_text(json.dumps(origin), encoding="utf-8")
    (source / "_config.yml").write_text(yaml.safe_dump(config), encoding="utf-8")
    (source / "notebooks").mkdir()
    for chapter, notebook in notebooks.items():
        nbformat.write(notebook, source / "notebooks" / f"{chapter}.ipynb")
    jupyter_book = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    options = ["build", str(source), "--quiet", "--warningiserror", "--keep-going"]
    process = subprocess.run([*jupyter_book, *options], capture_output=True, text=True)
    if process.returncode:
        raise UserError(f"Jupyter Book failed:\n{process.stdout[-3000:]}{process.stderr[-3000:]}")
    install_site(source / "_build" / "html", html_directory)


def install_site(rendered_directory: Path, html_directory: Path) -> None:
    """Copy `rendered_directory` to `html_directory`, and delete stale files in its manifest."""
    manifest = html_directory / MANIFEST_NAME
    old_names = set(manifest.read_text(encoding="utf-8").splitlines() if manifest.exists() else [])
    files = (p for p in rendered_directory.rglob("*") if p.is_file() and p.name != MANIFEST_NAME)
    names = {path.relative_to(rendered_directory).as_posix() for path in files}

    def write_manifest(entries: set[str]) -> None:
        with write_atomically(manifest) as temporary_path:
            temporary_path.write_text("\n".join(sorted(entries)), encoding="utf-8")

    write_manifest(old_names)  # so that `check_destination` accepts a retry of a first build
    with replace_files({html_directory / n: rendered_directory / n for n in sorted(names)}):
        write_manifest(old_names | names)  # covers both builds, if this one is killed
    remove_files(html_directory, old_names - names)
    write_manifest(names)
