"""The result files of one chapter run, staged and then committed to `output_dir` together."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock

from helpers.cache import hash_json
from helpers.errors import UserError
from helpers.files import remove_files, replace_files, write_atomically

MANIFEST_NAME = ".run.json"
LOCK_NAME = ".run.lock"


class Outputs:
    """Stages a run's result files. Nothing in `output_dir` changes before `commit`.

    A manifest lists the committed files and identifies their input. A run on the same input
    replaces them all, and a run on another input raises `UserError`.

    Args:
        output_dir: The root directory for results.
        name: The run's subdirectory.
        source: The user's input file, or None for the book's own data.
        root_files: The names of the files that the run writes directly into `output_dir`.
    """

    def __init__(
        self, output_dir: str, name: str, source: str | Path | None, root_files: Sequence[str] = ()
    ) -> None:
        self.root = Path(output_dir).expanduser().resolve()
        self.directory = self.root / name
        self._source = Path(source).expanduser().resolve() if source else None
        self._root_paths = [self.root / file_name for file_name in root_files]
        self._input_id = None
        if self._source:  # relative, so that a project's directory can move
            same_drive = self._source.drive == self.root.drive
            path = os.path.relpath(self._source, self.root) if same_drive else str(self._source)
            self._input_id = {"name": self._source.name, "path": hash_json(path)}
        self._find_replaceable_files()
        self._staged_paths: dict[Path, Path] = {}  # by destination
        self._staging_directory = Path(tempfile.mkdtemp(prefix="improbable-"))
        weakref.finalize(self, shutil.rmtree, self._staging_directory, ignore_errors=True)

    def _is_source(self, path: Path) -> bool:
        source = self._source
        return bool(source and source.exists() and path.exists() and path.samefile(source))

    def _find_replaceable_files(self) -> list[str]:
        """Return the previous run's files, relative to `root`, or raise if they must be kept."""
        advice = "Choose another output_dir, or move them away."
        if any(map(self._is_source, self._root_paths)):
            raise UserError(f"The results would replace {self._source}. Choose another output_dir.")
        try:
            manifest = json.loads((self.directory / MANIFEST_NAME).read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            manifest = {"input": None, "files": []}
        names = [name for name in manifest["files"] if (self.root / name).exists()]
        if names and manifest["input"] not in (None, self._input_id):
            raise UserError(
                f"{self.root} holds results for another input, {manifest['input']['name']}, such "
                f"as {names[0]}. {advice}"
            )
        if self._source and not names:  # without a manifest, a file's input is unknown
            for path in [*self._root_paths, *self.directory.glob("[!.]*.tsv")]:
                if path.exists() and not self._is_source(path):
                    raise UserError(f"{path} may hold results for another input. {advice}")
        return [name for name in names if not self._is_source(self.root / name)]

    @contextmanager
    def stage_file(self, path: Path) -> Iterator[Path]:
        """Yield the staging path to write to, which `commit` copies to `path`."""
        while self._is_source(path):
            path = path.with_stem(f"{path.stem}_new")
        staged_path = self._staging_directory / path.relative_to(self.root)
        with write_atomically(staged_path) as temporary_path:
            yield temporary_path
        self._staged_paths[path] = staged_path

    def save_text(self, path: Path, text: str) -> None:
        """Stage `text` as the content of `path`."""
        with self.stage_file(path) as staged_path:
            staged_path.write_text(text, encoding="utf-8")

    def save_tables(self, **tables: pd.DataFrame) -> None:
        """Stage each of `tables` as NAME.tsv in the run's subdirectory."""
        for name, rows in tables.items():
            with self.stage_file(self.directory / f"{name}.tsv") as staged_path:
                rows.to_csv(staged_path, sep="\t", index=any(rows.index.names))

    def commit(self) -> None:
        """Replace the previous run's files with the staged ones. Concurrent commits take turns."""
        names = [path.relative_to(self.root).as_posix() for path in self._staged_paths]
        self.directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self.directory / LOCK_NAME):
            stale_names = sorted(set(self._find_replaceable_files()) - set(names))
            with replace_files(self._staged_paths):
                self._write_manifest(names + stale_names)  # covers both runs, if this one is killed
            remove_files(self.root, stale_names)
            self._write_manifest(names)

    def _write_manifest(self, names: list[str]) -> None:
        with write_atomically(self.directory / MANIFEST_NAME) as temporary_path:
            temporary_path.write_text(json.dumps({"input": self._input_id, "files": names}))
