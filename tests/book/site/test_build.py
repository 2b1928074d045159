"""The `improbable` command, on a book of two chapters."""

import shutil

import jupytext
import nbformat
import pandas as pd
import pytest

from helpers.cli import main
from helpers.errors import UserError
from improbable_book.paths import ROOT
from improbable_book.site import commands, execute, render

SOURCE = '# %% [markdown]\n# # Title\n\n# %% tags=["parameters"]\nsample = False\n\n# %%\n{}\n'


@pytest.fixture
def set_second_chapter(tmp_path, monkeypatch):
    """Create a book in `tmp_path / "root"`, and return a setter for its second chapter's code."""
    root = tmp_path / "root"
    shutil.copytree(ROOT / "book" / "_static", root / "book" / "_static")
    (root / "notebooks").mkdir()
    shutil.copy(ROOT / "_config.yml", root)
    toc = "format: jb-book\nroot: notebooks/first\nchapters: [{file: notebooks/second}]\n"
    (root / "_toc.yml").write_text(toc)
    monkeypatch.setattr(render, "ROOT", root)
    for module in (commands, execute):
        monkeypatch.setattr(module, "NOTEBOOKS_DIRECTORY", root / "notebooks")
    monkeypatch.chdir(tmp_path)

    def write_chapter(name, code):
        (root / "notebooks" / f"{name}.py").write_text(SOURCE.format(code))

    for name in ("first", "second"):
        write_chapter(name, "print(6 * 7)")
        committed = jupytext.reads(SOURCE.format("an_earlier_run"), "py:percent")
        committed.metadata.kernelspec = execute.KERNEL
        nbformat.write(committed, root / "notebooks" / f"{name}.ipynb")
    return lambda code: write_chapter("second", code)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_store_reuses_runs_and_remake_recomputes_them(
    set_second_chapter, tmp_path, monkeypatch, capsys
):
    runs = tmp_path / "runs"
    monkeypatch.setattr(commands, "RUNS_DIRECTORY", runs)

    def run_store(value, *options, size=1):
        set_second_chapter(f"""import pathlib, pandas as pd
from helpers.cache import Cache
from improbable_book import run_config, stored_runs
from improbable_book.display.tables import show_provenance_table
test_cache, config = Cache("test", "helpers.text"), run_config.RunConfig(**build_options)
stored_runs.RUNS_DIRECTORY = pathlib.Path({str(runs)!r})
compute = lambda: test_cache.get_or_compute("key", lambda: pd.DataFrame({{"x": [{value}]}}))[0]
stored_runs.load_or_compute_run(config, "second", "run", {{"size": {size}}}, compute)
show_provenance_table(sample=False)""")
        main(["store", "second", *options])
        return [pd.read_parquet(path).x[0] for path in runs.glob("second/*.parquet")]

    assert run_store(1) == [1]
    assert run_store(2, "--remake") == [2]  # neither the stored nor the cached value of 1
    (old_path,) = runs.glob("second/*.parquet")
    assert sorted(run_store(3, size=2)) == [1, 2]  # the default cache is unchanged
    assert f"{old_path} is no longer used" in capsys.readouterr().out


def test_unreachable_download_falls_back_unless_strict(set_second_chapter, tmp_path, capsys):
    set_second_chapter(
        "from helpers.errors import UnreachableError\nraise UnreachableError('no network')"
    )
    with pytest.raises(SystemExit, match="second: no network"):
        main(["build", "second", "--strict"])
    assert not list((tmp_path / "_build").iterdir())

    main(["build", "first"])  # a site that the next build replaces
    main(["build", "--publish"])
    assert "second: showing the committed run" in capsys.readouterr().out
    page = (tmp_path / "_build/html/notebooks/second.html").read_text()
    assert "could not be reached" in page
    assert "an_earlier_run" in page
    first, second = (
        (tmp_path / f"root/notebooks/{n}.ipynb").read_text() for n in ("first", "second")
    )
    assert "42" in first
    assert "papermill" not in first
    assert "injected" not in first
    assert "could not be reached" not in second


def test_build_removes_only_files_in_its_manifest(set_second_chapter, tmp_path):
    set_second_chapter(
        "import pathlib\npathlib.Path('results').mkdir()\nopen('results/old.tsv', 'w').close()"
    )
    main(["build", "second"])
    html = tmp_path / "_build/html"
    assert (html / "results/old.tsv").exists()
    (html / ".git").mkdir()
    user_paths = [html / name for name in ("CNAME", ".git/HEAD", "notebooks/user.html")]
    for path in user_paths:
        path.write_text("user")
    main(["build", "first"])
    assert [path.read_text() for path in user_paths] == ["user"] * 3
    assert not (html / "results/old.tsv").exists()


def test_build_ignores_user_files_among_the_sources(set_second_chapter, tmp_path):
    for name in ("notebooks/participants.py", "book/participants.md", "book/_static/participants"):
        (tmp_path / "root" / name).write_text(SOURCE.format("raise ValueError('participant_17')"))
    main(["build"])
    files = read_files(tmp_path / "_build")
    assert tmp_path / "_build/html/_static/book.css" in files
    assert not [path for path, content in files.items() if b"participant_17" in content]


def test_install_site_changes_nothing_if_one_file_cannot_be_written(tmp_path):
    rendered, html = tmp_path / "rendered", tmp_path / "html"
    rendered.mkdir()
    (rendered / "a.html").write_text("old")
    render.install_site(rendered, html)
    (html / "b.html").mkdir()
    expected = read_files(html)
    for name in ("a.html", "b.html", "c.html"):
        (rendered / name).write_text("new")
    with pytest.raises(UserError, match="not a regular file"):
        render.install_site(rendered, html)
    assert read_files(html) == expected


def test_failed_statement_check_fails_the_build(set_second_chapter):
    set_second_chapter(
        "from improbable_book import display, parameters\n"
        "parameters.validate_parameters = lambda *_: []\n"
        "recompute, output_dir = False, 'results'\n"
        "display.Chapter('second', globals()).show_text('Frequency **wins**.', holds=1 > 2)"
    )
    with pytest.raises(SystemExit, match="no longer support this statement: Frequency wins"):
        main(["build", "second"])


def test_exception_in_a_chapter_fails_the_build_and_keeps_the_site(set_second_chapter, tmp_path):
    (html := tmp_path / "_build/html").mkdir(parents=True)
    (html / "index.html").write_text("old")
    (html / ".improbable").write_text("index.html")
    expected = read_files(html.parent)
    set_second_chapter("1 / 0")
    with pytest.raises(SystemExit, match=r"(?s)second failed.*ZeroDivisionError"):
        main(["build", "second"])
    assert read_files(html.parent) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "third"], "Choose from first, second"),
        (["build", "--out", "."], "not made by this command"),
        (["build", "--repository", "https://me:token@github.com/a/b"], "no login"),
        (["push"], "no stamped notebooks"),
    ],
)
def test_invalid_arguments_change_nothing(set_second_chapter, tmp_path, arguments, message):
    (tmp_path / "html").mkdir()
    (tmp_path / "html" / "user.txt").touch()
    with pytest.raises(SystemExit, match=message):
        main(arguments)
    assert (tmp_path / "html" / "user.txt").exists()
