"""The site's archive and the wheel contain the project's files and no others."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from improbable_book.paths import ROOT
from improbable_book.site.git import run_git
from improbable_book.site.origin import list_project_files, write_archive

USER_FILES = [
    "participants.csv",
    "participants/README.md",
    "book/participants.md",
    "book/_static/participants.js",
    "data/participants.tsv",
    "data/samples/participants.csv",
    "data/runs/decoding/participants.parquet",
    "notebooks/participants.py",
    "notebooks/participants.ipynb",
    "src/helpers/participants.csv",
    "tests/participants.csv",
]


def list_tracked_files():
    return run_git("ls-files", "-z", cwd=ROOT).split("\0")[:-1]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the tracked files and `USER_FILES`, with one untracked file."""
    directory = tmp_path_factory.mktemp("checkout")
    for name in [*list_tracked_files(), *USER_FILES]:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / ("LICENSE" if name in USER_FILES else name), directory / name)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Add participants"]):
        run_git(*arguments, cwd=directory)
    (directory / "data/participants_untracked.csv").touch()
    return directory


def test_every_tracked_file_is_listed_for_packaging(checkout):
    unlisted = set(list_tracked_files()) - set(list_project_files(checkout))
    assert not unlisted, "Add these to tool.hatch.build.include in pyproject.toml."


def test_archive_has_only_project_files_under_one_directory(checkout, tmp_path):
    write_archive(checkout, tmp_path / "code.zip")
    names = {n for n in zipfile.ZipFile(tmp_path / "code.zip").namelist() if not n.endswith("/")}
    assert names == {f"code/{name}" for name in list_project_files(checkout)}
    assert "code/pyproject.toml" in names
    assert not [name for name in names if "participants" in name]


def test_wheel_has_only_the_package_and_the_book(checkout, tmp_path):
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", checkout]
    subprocess.run(command, cwd=tmp_path, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    actual = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    expected = {
        name.removeprefix("src/") if name.startswith("src/") else f"improbable_book/_book/{name}"
        for name in list_project_files(checkout)
        if name.startswith(("src/", "book/", "data/", "notebooks/", "_config.yml", "_toc.yml"))
    }
    assert actual == expected
