"""For Colab: stamp the executed notebooks with a repository URL, and push them to a branch."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbformat import NotebookNode

from helpers.errors import UserError
from improbable_book.paths import ROOT
from improbable_book.site.execute import list_chapters
from improbable_book.site.git import run_git

BRANCH = "executed-notebooks"


@dataclass(frozen=True)
class Stamp:
    """The `repository` and `commit` that a notebook's set-up cell installs from."""

    repository: str
    commit: str

    @classmethod
    def from_url(cls, repository: str, commit: str | None) -> "Stamp":
        """Validate the URL `repository`. `commit` defaults to the checkout's HEAD."""
        # The URL is published, so it must not contain credentials. Nor may the error.
        if not re.fullmatch(r"(https?|file)://[^\s@?\"\\]+", repository):
            raise UserError("--repository must be an https:// or file:// URL, with no login.")
        return cls(repository.rstrip("/"), commit or run_git("rev-parse", "HEAD", cwd=ROOT))

    def apply(self, notebook: NotebookNode) -> None:
        """Write both fields into the set-up cell of `notebook`, in place."""
        (setup,) = (cell for cell in notebook.cells if cell.metadata.get("cellView") == "form")
        for name, default in (("repository", '""'), ("commit", '"HEAD"')):
            value = json.dumps(getattr(self, name))
            setup.source = setup.source.replace(f"{name} = {default}", f"{name} = {value}")

    def get_launch_config(self) -> dict[str, Any]:
        """Return Jupyter Book's launch button settings. Colab opens notebooks from GitHub only."""
        if not self.repository.startswith("https://github.com/"):
            return {}
        return {
            "repository": {"url": self.repository.removesuffix(".git"), "branch": BRANCH},
            "launch_buttons": {"colab_url": "https://colab.research.google.com"},
        }


def push_notebooks(html_directory: Path, remote: str) -> None:
    """Commit the chapters in `html_directory` to `BRANCH` on `remote`, leaving the work tree."""
    paths = [
        html_directory / "_sources" / "notebooks" / f"{name}.ipynb" for name in list_chapters()
    ]
    if any(not p.exists() or 'repository = \\"\\"' in p.read_text("utf-8") for p in paths):
        raise UserError(
            f"{html_directory} has no stamped notebooks. Run improbable build --repository first."
        )
    entries = (f"100644 blob {run_git('hash-object', '-w', str(p))}\t{p.name}" for p in paths)
    notebooks_tree = run_git("mktree", stdin="\n".join(entries))
    root_tree = run_git("mktree", stdin=f"040000 tree {notebooks_tree}\tnotebooks")
    parent = []
    if run_git("ls-remote", "--heads", remote, BRANCH):
        run_git("fetch", "--quiet", remote, BRANCH)
        parent = ["-p", "FETCH_HEAD"]
    commit = run_git("commit-tree", root_tree, *parent, "-m", "Publish the executed notebooks")
    run_git("push", "--quiet", "--no-follow-tags", remote, f"{commit}:refs/heads/{BRANCH}")
