"""Slow checks for `make release-check`: clean installs and the largest inputs."""

import re
import shutil
import subprocess
import sys

import jupytext
import nbformat
import numpy as np
import pandas as pd
import pytest
import tiny

from improbable_book.paths import ROOT
from improbable_book.site.colab import Stamp
from improbable_book.site.execute import NOTEBOOKS_DIRECTORY

pytestmark = pytest.mark.release
PINS = ["--constraint", ROOT / "requirements.txt"]
# From github.com/googlecolab/backend-info: pip-freeze.gpu.txt at commit 003ff57. Installing the
# book must leave these unchanged, since a kernel that has imported one would need a restart.
COLAB_PYTHON = "python3.13"
COLAB_PACKAGES = [
    "ipykernel==6.17.1",
    "ipython==7.34.0",
    "matplotlib==3.10.0",
    "numpy==2.1.3",
    "pandas==2.2.3",
    "peft==0.21.2",
    "pyarrow==23.0.1",
    "scikit-learn==1.6.1",
    "scipy==1.16.3",
    "statsmodels==0.15.0",
    "torch==2.11.0",
    "transformers==5.21.0",
]


def run_command(*command, cwd, expect_failure=False):
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert bool(process.returncode) == expect_failure, (
        process.stdout[-2000:] + process.stderr[-4000:]
    )
    return process.stdout + process.stderr


def create_venv(directory, *packages, python=sys.executable):
    """Install `packages` in a new venv of `python`, and return its bin directory."""
    run_command(python, "-m", "venv", "env", cwd=directory)
    run_command(directory / "env/bin/pip", "install", "--no-compile", *packages, cwd=directory)
    return directory / "env/bin"


@pytest.fixture
def clone(tmp_path):
    run_command("git", "clone", ROOT, "clone", cwd=tmp_path)
    (tmp_path / "elsewhere").mkdir()
    yield tmp_path / "clone"
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_package_works_when_installed_outside_the_checkout(clone, source):
    directory, url = clone.parent / "elsewhere", f"git+file://localhost{clone}"
    if source == "wheel":
        run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", clone, cwd=directory)
        url = next(directory.glob("*.whl")).as_uri()
    bin_directory = create_venv(directory, *PINS, f"improbable-words @ {url}")
    assert not re.search(
        "sphinx|jupyter|matplotlib",
        run_command(bin_directory / "pip", "list", cwd=directory).lower(),
    )
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert "surprisal" in run_command(bin_directory / "python", "-c", example, cwd=directory)
    stimuli = ROOT / "data/samples/stimuli.csv"
    run_command(bin_directory / "improbable", "score", stimuli, "-o", "scored.xlsx", cwd=directory)
    assert "surprisal" in run_command(bin_directory / "improbable", "score", stimuli, cwd=directory)
    assert "[book]" in run_command(
        bin_directory / "improbable", "build", cwd=directory, expect_failure=True
    )

    run_command(
        bin_directory / "pip",
        "install",
        "--no-compile",
        *PINS,
        f"improbable-words[book] @ {url}",
        cwd=directory,
    )
    run_command(bin_directory / "improbable", "build", "--sample", "--strict", cwd=directory)
    assert "This is a sample run" in (directory / "_build/html/notebooks/decoding.html").read_text()


def test_notebook_installs_the_package_in_colabs_environment(clone):
    directory = clone.parent / "elsewhere"
    python = shutil.which(COLAB_PYTHON) or pytest.skip(f"needs {COLAB_PYTHON}")
    bin_directory = create_venv(directory, "papermill", *COLAB_PACKAGES, python=python)
    notebook = nbformat.read(NOTEBOOKS_DIRECTORY / "your_own_data.ipynb", as_version=4)
    command = [bin_directory / "papermill", "one.ipynb", "out.ipynb", "-p", "sample", "True"]

    nbformat.write(notebook, directory / "one.ipynb")
    assert "package is missing" in run_command(*command, cwd=directory, expect_failure=True)

    Stamp.from_url(clone.as_uri(), None).apply(notebook)
    nbformat.write(notebook, directory / "one.ipynb")
    run_command(*command, cwd=directory)
    assert (directory / "results" / "example_sample_scored.xlsx").exists()
    installed = run_command(bin_directory / "pip", "freeze", cwd=directory)
    assert all(package in installed for package in COLAB_PACKAGES)


def test_the_conda_environment_builds_the_book(clone):
    conda = shutil.which("micromamba") or shutil.which("conda") or pytest.skip("needs conda")
    prefix = clone.parent / "conda"
    run_command(
        conda, "env", "create", "--yes", "--prefix", prefix, "--file", "environment.yml", cwd=clone
    )
    run_command(prefix / "bin/improbable", "build", "--sample", "--strict", cwd=clone)
    assert (clone / "_build/html/index.html").exists()


def test_the_workflows_pass_actionlint():
    run_command(shutil.which("actionlint") or pytest.skip("needs actionlint"), cwd=ROOT)


def measure_peak_megabytes(script, directory):
    (directory / "script.py").write_text(script)
    # A child inherits its parent's peak RSS, so a small launcher process starts the script.
    launcher = """import resource, subprocess, sys
subprocess.run([sys.executable, "script.py"], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    process = subprocess.run(
        [sys.executable, "-c", launcher], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr[-3000:]
    return int(process.stdout.split()[-1]) / (1e6 if sys.platform == "darwin" else 1e3)


def test_counting_1_gb_uses_under_600_mb(tmp_path):
    with (tmp_path / "big.txt").open("w") as file:
        file.writelines(tiny.ENGLISH_TEXT for _ in range(550_000))
    script = """
from improbable_book.stats.counting import count_tokens
from improbable_book.datasets.corpora import load_corpus
assert count_tokens(load_corpus("big.txt")).equals(count_tokens(load_corpus("passage")) * 550_000)
"""
    assert measure_peak_megabytes(script, tmp_path) < 600
    (tmp_path / "big.txt").unlink()


def test_your_own_data_scores_a_million_words_in_under_3_gb(tmp_path, get_model_directory):
    rng, size = np.random.default_rng(0), 1_000_000
    words = {
        "sentence_id": np.arange(size) // 20,
        "word_index": np.arange(size) % 20 + 1,
        "word": rng.choice(tiny.ENGLISH_TEXT.split(), size),
    }
    pd.DataFrame(words).assign(rt=rng.normal(300, 30, size)).to_csv(
        tmp_path / "big.csv", index=False
    )
    cells = [
        c.source
        for c in jupytext.read(NOTEBOOKS_DIRECTORY / "your_own_data.py").cells
        if c.cell_type == "code"
    ]
    cells.insert(
        2, f"input, outcome, model = 'big.csv', 'rt', {str(get_model_directory('gpt2'))!r}"
    )
    assert measure_peak_megabytes("\n".join(cells), tmp_path) < 3000
    assert pd.read_parquet(tmp_path / "results/big_scored.parquet").surprisal.count() == size
