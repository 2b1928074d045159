"""A site's origin: how to get its code, and how to cite it."""

import tomllib
from datetime import date
from importlib.metadata import version
from pathlib import Path

from improbable_book.paths import ROOT
from improbable_book.site.colab import Stamp
from improbable_book.site.git import run_git

ARCHIVE = "improbable-words.zip"
_UPLOAD_STEP = "download a chapter with the button at its top, and upload it in Colab"


def list_project_files(checkout: Path) -> list[str]:
    """Return the paths in the HEAD of `checkout` that its pyproject.toml lists for packaging."""
    config = tomllib.loads((checkout / "pyproject.toml").read_text(encoding="utf-8"))
    patterns = config["tool"]["hatch"]["build"]["include"]
    pathspecs = [f":(glob){pattern.removeprefix('/')}" for pattern in patterns]
    # Of the commands that list a commit's files, only diff-tree accepts globs.
    empty_tree = run_git("hash-object", "-t", "tree", "--stdin", stdin="", cwd=checkout)
    arguments = ["-r", "-z", "--name-only", empty_tree, "HEAD", "--", *pathspecs]
    return run_git("diff-tree", *arguments, cwd=checkout).split("\0")[:-1]


def write_archive(checkout: Path, path: Path) -> None:
    """Write the project files in the HEAD of `checkout` to the zip `path`, in one directory."""
    options = [f"--prefix={path.stem}/", f"--output={path.absolute()}"]
    files = list_project_files(checkout)
    run_git("--literal-pathspecs", "archive", *options, "HEAD", "--", *files, cwd=checkout)


def describe_origin(stamp: Stamp | None, extra_directory: Path) -> dict[str, str]:
    """Return Markdown for the placeholders `code`, `colab` and `citation`.

    Without a `stamp`, a checkout also writes an archive of its code to `extra_directory`.
    """
    fields = {"title": "Improbable Words", "author": "{The Improbable Words contributors}"}
    fields |= {"year": str(date.today().year), "version": version("improbable-words")}
    if stamp:
        fields |= {"url": stamp.repository, "note": f"Commit {stamp.commit}"}
        code = f"Get the code with `git clone {stamp.repository}`."
        has_button = stamp.get_launch_config()
        step = "press the rocket at the top of a chapter" if has_button else _UPLOAD_STEP
        colab = f"For this site, {step}. Its first cell installs the site's commit."
    elif (ROOT / ".git").exists():
        fields["note"] = f"Commit {run_git('describe', '--always', '--dirty', cwd=ROOT)}"
        write_archive(ROOT, extra_directory / ARCHIVE)
        link = f'<a href="../{ARCHIVE}">{ARCHIVE}</a>'
        code = f"Get the code by unpacking {link}."
        colab = (
            f"For this site, {_UPLOAD_STEP}. Put {link} among that notebook's files, and run "
            f'`%pip install "./{ARCHIVE}[chapters]"` in a new first cell.'
        )
    else:
        code = "This site was built with no repository, so ask its maker for the code's address."
        colab = f"For this site, {_UPLOAD_STEP}. Put that address in the first cell's `repository`."
    entry = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
    citation = f"```bibtex\n@misc{{improbable-words,\n{entry}}}\n```"
    return {"code": code, "colab": colab, "citation": citation}
