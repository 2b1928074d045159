"""Run git."""

import subprocess
from pathlib import Path

from helpers.errors import UserError


def run_git(*arguments: str, stdin: str | None = None, cwd: Path | None = None) -> str:
    """Run git with `arguments` and `stdin` in `cwd`, and return its stripped standard output."""
    process = subprocess.run(
        ["git", *arguments], input=stdin, cwd=cwd, capture_output=True, text=True
    )
    if process.returncode:
        raise UserError(f"git {' '.join(arguments)} failed: {process.stderr.strip()}")
    return process.stdout.strip()
