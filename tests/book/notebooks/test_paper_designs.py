"""The papers' full-size designs, run through papermill and the real hub client on tiny models."""

import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from mock_servers import serve_mock_hub
from notebook_runner import get_output_text, run_chapter
from numpy.testing import assert_allclose

from helpers import load_model, score_spans
from helpers.errors import UserError
from helpers.lm.scoring.score import PUBLISHED_OPTIONS, get_span_token_ids
from helpers.lm.scoring.word_classes import compute_class_surprisal
from improbable_book.datasets import cantonese_authors
from improbable_book.datasets.cantonese_authors import COLUMN_PREFIXES
from improbable_book.datasets.mcfix import MEASURES, load_cantonese_reading, load_tagged_lexicon
from improbable_book.datasets.pythia import TOKENS_PER_STEP
from improbable_book.datasets.vuamc import load_rated_metaphors

PYTHIA = "EleutherAI/pythia-70m"
# Puts one checkpoint in the user's hub cache before the chapter runs.
PRELOAD_CELL = f"from helpers import load_model\nload_model({PYTHIA!r}, 'step4')"
# Blocks the first load until the next checkpoint is on disk, which requires prefetching.
WAIT_FOR_PREFETCH_CELL = """
import time
from helpers.files import get_cache_directory
from improbable_book.experiments import checkpoints as checkpoints_module
original_load_model, was_prefetched = checkpoints_module.load_model, False
def load_after_prefetch(*args, **kwargs):
    global was_prefetched
    for _ in range(0 if was_prefetched else 300):
        if len(list(get_cache_directory().glob("fetching/*/model.safetensors"))) == 2:
            was_prefetched = True
            break
        time.sleep(0.1)
    return original_load_model(*args, **kwargs)
checkpoints_module.load_model = load_after_prefetch
"""
# Asserts that a second sweep reads every score from the cache while the hub is unreachable.
OFFLINE_RERUN_CELL = """
from helpers.lm import hub
def raise_connection_error(*_, **__):
    raise ConnectionError
hub.get_hf_file_metadata = raise_connection_error
pythia_runs = sweep.score_pythias(models, revisions, count_steps, shards)[0]
assert pythia_runs[main_run].equals(runs[main_run])
"""
SAVE_RUN_CELL = "runs[main_run].to_parquet('run.parquet')\nassert was_prefetched"


@pytest.fixture
def set_hub_endpoint(tmp_path, monkeypatch):
    """Return a function that sets the next kernel's hub address. The hub cache starts empty."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("HF_HUB_DISABLE_XET", "1")
    return lambda address: monkeypatch.setenv("HF_ENDPOINT", address)


def convert_to_pickle_format(model, directory):
    """Replace the safetensors file in `directory` with a pickle of `model`'s weights."""
    torch.save(model.state_dict(), directory / "pytorch_model.bin")
    (directory / "model.safetensors").unlink()


def read_result_table(working_directory, name, **options):
    path = working_directory / "results" / "cantonese_reading-sample" / f"{name}.tsv"
    return pd.read_csv(path, sep="\t", **options)


def test_training_dynamics_streams_and_scores_pythia_checkpoints(
    tmp_path, set_hub_endpoint, cache_directory
):
    seeds_by_step = {0: 0, 1: 0, 2: 2, 4: 4, 8: 8, 143_000: 9}  # as in Pythia, step 1 equals step 0
    revisions = {
        f"step{step}": tiny.save_model(tmp_path / str(step), "neox", seed=seed)
        for step, seed in seeds_by_step.items()
    }
    convert_to_pickle_format(load_model(revisions["step8"]).model, revisions["step8"])
    (revisions["step2"] / "pytorch_model.bin").write_bytes(b"redundant weights, never downloaded")
    lm, words = load_model(revisions["step0"]), load_rated_metaphors(sample=True)
    word_token_ids = get_span_token_ids(lm, words)
    rng = np.random.default_rng(0)
    stream = rng.integers(len(lm.tokenizer), size=2 * TOKENS_PER_STEP, dtype="<u2")
    longest_index = int(np.argmax([len(ids) for ids in word_token_ids]))
    longest_ids, start = word_token_ids[longest_index], TOKENS_PER_STEP - 1
    stream[start : start + len(longest_ids)] = longest_ids  # spans a step boundary
    stream.tofile(tmp_path / "document-00000-of-00020.bin")
    scratch_directory = cache_directory / "fetching"
    shutil.copytree(revisions["step0"], scratch_directory / "0" / "stale download")

    downloaded_paths, directory_counts = [], []

    def count_scratch_directories():
        return sum(path.is_dir() for path in scratch_directory.iterdir())

    def record_download(method, path):
        if method == "GET" and path.endswith((".safetensors", ".bin")):
            downloaded_paths.append(path)
            directory_counts.append(count_scratch_directories())

    repositories = {PYTHIA: revisions | {"main": revisions["step143000"]}}
    with serve_mock_hub(repositories, record_download) as address:
        set_hub_endpoint(address)
        notebook = run_chapter(
            "training_dynamics",
            tmp_path,
            OFFLINE_RERUN_CELL,
            SAVE_RUN_CELL,
            setup_cells=[PRELOAD_CELL, WAIT_FOR_PREFETCH_CELL],
            sample=True,
            checkpoints="pythia",
            revisions="0,1,2,4,8,16,143000",
            count_steps=2,
            shards=str(tmp_path),
        )

    output = get_output_text(notebook)
    assert "pythia-70m has equal checkpoints at steps 0, 1." in output
    assert "pythia-70m at step 16." in output
    assert "counted on 4,196,352 tokens" in output
    assert len(downloaded_paths) == len(set(downloaded_paths)) == 7  # main, and each step once
    assert max(directory_counts) == 2
    assert count_scratch_directories() == 0
    cached_weights = (tmp_path / "home").rglob("snapshots/*/*.safetensors")
    assert {path.parent.name for path in cached_weights} == {
        hashlib.sha1(f"{PYTHIA}{revision}".encode()).hexdigest() for revision in ("main", "step4")
    }

    results_by_step = pd.read_parquet(tmp_path / "run.parquet").groupby("step")
    for step in seeds_by_step:
        actual, lm = results_by_step.get_group(step), load_model(revisions[f"step{step}"])
        expected = score_spans(lm, words, unit="nats", **PUBLISHED_OPTIONS)
        assert_allclose(actual.surprisal, expected.surprisal, atol=1e-4)
        tokens = stream[: min(step, 2) * TOKENS_PER_STEP]
        for ids, count in list(zip(word_token_ids, actual["count"], strict=True))[::5]:
            starts = np.flatnonzero(tokens[: len(tokens) - len(ids) + 1] == ids[0])
            assert count == (tokens[starts[:, None] + np.arange(len(ids))] == ids).all(1).sum()
    assert results_by_step.get_group(2)["count"].iloc[longest_index] >= 1


def test_cantonese_reading_scores_paper_models_and_loads_user_measures(
    tmp_path, set_hub_endpoint, get_model_directory
):
    words, _, _ = load_cantonese_reading(sample=True)
    model, tokenizer = tiny.build_model("wordpiece", extra_characters="".join(words.target))
    directories = {name: tmp_path / name for name in ["ckip", "bert", "jed"]}
    for component, names in [(model, ["ckip", "jed"]), (tokenizer, ["bert", "jed"])]:
        for name in names:
            component.save_pretrained(directories[name])
    (directories["bert"] / "config.json").write_text('{"model_type": "bert"}')
    convert_to_pickle_format(model, directories["ckip"])
    directories_by_id = {
        PYTHIA: get_model_directory("neox"),
        "ckiplab/gpt2-tiny-chinese": directories["ckip"],
        "google-bert/bert-base-chinese": directories["bert"],
        "jed351/gpt2_tiny_zh-hk-wiki": directories["jed"],
        "Qwen/Qwen2.5-7B": get_model_directory("qwen"),
        "hon9kon9ize/CantoneseLLMChat-v1.0-7B": tiny.save_model(tmp_path / "chat", "qwen", seed=1),
    }
    user_measures = pd.DataFrame(
        {"NR row": words.index, "Entropy before": words.JED351 + 0.5, "Model": "粵"}
    )
    user_measures.to_csv(tmp_path / "user.csv", sep=";", decimal=",", index=False)
    parameters = {"models": "paper", "measures_file": "user.csv", "ablate": "CKIP", "sample": True}
    repositories = {name: {"main": directory} for name, directory in directories_by_id.items()}
    with serve_mock_hub(repositories) as address:
        set_hub_endpoint(address)
        output = get_output_text(run_chapter("cantonese_reading", tmp_path, **parameters))
    assert "bfloat16" in output

    actual = read_result_table(tmp_path, "measures", index_col=["model", "nr_row"])
    expected = compute_class_surprisal(
        load_model(directories["jed"]), load_tagged_lexicon(sample=True), words.context, words.pos
    )
    for name in ["CKIP", "JED351"]:
        assert_allclose(actual.pos_surprisal[name], expected.class_surprisal, atol=2e-3)
    assert actual.loc[["Qwen2.5-7B", "CantoneseLLM-7B"]].lexical_surprisal.notna().all()
    assert_allclose(actual.entropy_before["粵"], user_measures["Entropy before"])
    contrasts = read_result_table(tmp_path, "contrasts").groupby("pair").estimate
    assert len(contrasts) == 3
    assert (contrasts.get_group("JED351 − CKIP") == 0).all()  # the two mocks share their weights


def build_released_table(words, rows, prefix):
    """Return a table in the format of the Cantonese paper's released measures."""
    table = rows.rename(columns={"nr_row": "canonical_row_id", "task": "TASK"})
    table["IA_LABEL"] = rows.nr_row.map(words.label) + " "
    for index, name in enumerate(MEASURES):
        table[f"{prefix}_{name}"] = rows.nr_row % 7 + index + len(prefix) / 100
    return table[::-1]


def test_cantonese_reading_loads_authors_measures(tmp_path, monkeypatch):
    words, rows, _ = load_cantonese_reading(sample=True)
    files = []
    for prefix in COLUMN_PREFIXES.values():
        path = tmp_path / f"{prefix}.csv"
        build_released_table(words, rows, prefix).to_csv(path, index=False)
        files.append({"path": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()})
    monkeypatch.setenv("IMPROBABLE_MIRROR", str(tmp_path))
    setup_cell = "from improbable_book.datasets.downloads import SOURCES\n"
    setup_cell += f"SOURCES['cantonese_authors']['files'] = {files}"
    parameters = {"models": "authors", "ablate": "CKIP", "sample": True}
    run_chapter("cantonese_reading", tmp_path, setup_cells=[setup_cell], **parameters)
    actual = read_result_table(tmp_path, "measures", index_col=["model", "nr_row"])
    for name, prefix in COLUMN_PREFIXES.items():
        assert_allclose(actual.entropy_before[name], words.index % 7 + 2 + len(prefix) / 100)
    assert set(COLUMN_PREFIXES) < set(read_result_table(tmp_path, "linear_test").model)
    assert read_result_table(tmp_path, "contrasts").pair.nunique() == 3


@pytest.mark.parametrize(
    ("corrupt_table", "message"),
    [
        (lambda table: table.assign(canonical_row_id=table.canonical_row_id + 1), "not aligned"),
        (lambda table: table.drop(columns="TASK"), "no column TASK"),
    ],
)
def test_load_authors_measures_rejects_invalid_table(tmp_path, monkeypatch, corrupt_table, message):
    words, rows, _ = load_cantonese_reading(sample=True)
    table = corrupt_table(build_released_table(words, rows, COLUMN_PREFIXES["CKIP"]))
    table.to_csv(tmp_path / "invalid.csv", index=False)
    monkeypatch.setattr(
        cantonese_authors, "fetch_dataset", lambda _: [tmp_path / "invalid.csv"] * 4
    )
    with pytest.raises(UserError, match=message):
        cantonese_authors.load_authors_measures(words)
