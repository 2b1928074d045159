"""An edit to the code changes the cache's keys if, and only if, it could change a value."""

import shutil

import pytest

from helpers import source_hash

TRAINER_PATH = "improbable_book/experiments/training/trainer.py"
MODULES = {
    "scores": "helpers.lm.scoring.offsets",
    "texts": "helpers.lm.generation.continuations",
    "training": "improbable_book.experiments.training.trainer",
    "fits": "improbable_book.stats.cross_validation",
    "counts": "improbable_book.experiments.counts",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        (
            "helpers/lm/scoring/surprisal.py",
            "+ boundary_after, 0",
            "- boundary_after, 0",
            {"scores"},
        ),
        ("helpers/text.py", "\\ufeff", "", {"scores", "texts"}),
        ("helpers/lm/fast/kernels.py", "0.044715", "0.05", {"scores", "texts", "training"}),
        (TRAINER_PATH, "0.9, 0.95", "0.9, 0.99", {"training"}),
        (
            "improbable_book/stats/cross_validation.py",
            '"random_seed": 10',
            '"random_seed": 11',
            {"fits"},
        ),
        ("improbable_book/stats/sequence_counter.py", "depth + 1", "depth", {"counts"}),
        (TRAINER_PATH, "# no denormals", "\n\n# Another comment.", set()),
        (TRAINER_PATH, "How long the steps", "The time that the steps", set()),
        ("improbable_book/display/figures.py", "DPI = 150", "DPI = 300", set()),
        ("helpers/progress.py", '"delay": 3', '"delay": 1', set()),
    ],
)
def test_source_edit_changes_only_the_dependent_hashes(
    tmp_path, monkeypatch, file, old, new, changed
):
    before = {kind: source_hash.hash_source(module) for kind, module in MODULES.items()}
    shutil.copytree(source_hash.SOURCE_ROOT, tmp_path, dirs_exist_ok=True)
    path = tmp_path / file
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    monkeypatch.setattr(source_hash, "SOURCE_ROOT", tmp_path)
    monkeypatch.setattr(source_hash, "_parse_module", source_hash._parse_module.__wrapped__)
    assert {
        kind for kind in MODULES if source_hash.hash_source(MODULES[kind]) != before[kind]
    } == changed
