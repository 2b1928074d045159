"""What `your_own_data` reports for a user's design."""

import numpy as np
import pandas as pd
import pytest
from notebook_runner import get_output_text, run_chapter
from numpy.testing import assert_allclose

from helpers import compare_models, confound_check
from helpers.errors import UserError
from improbable_book.experiments import Study
from improbable_book.run_config import RunConfig


def test_chapter_analyses_a_factorial_design_under_two_models(tmp_path, get_model_directory):
    nouns = "gate nest cup book road time melon piano shoe fork sky garden"
    subjects = {"plain": "porters", "marked": "people in town"}
    verbs = {"short": "saw the", "long": "had mentioned any"}
    rows = [
        (
            participant,
            item,
            subject,
            verb,
            f"All {item + 2} {subjects[subject]} {verbs[verb]} {noun}.",
            noun,
        )
        for participant in range(6)
        for item, noun in enumerate(nouns.split())
        for subject in subjects
        for verb in verbs
    ]
    columns = ["participant", "item", "opening", "verb", "sentence", "target"]
    table = pd.DataFrame(rows, columns=columns)
    table["rt"] = np.random.default_rng(0).normal(250, 40, len(table)).round()
    table.loc[::13, "rt"], table.loc[1, "rt"] = 0, 5000
    table.to_csv(tmp_path / "input.csv", index=False)
    parameters = {"factors": "opening,verb", "transform": "log", "trim": ",3000"}
    model = f"{get_model_directory('gpt2')},{get_model_directory('llama')}"
    page = get_output_text(
        run_chapter(
            "your_own_data", tmp_path, input="input.csv", outcome="rt", model=model, **parameters
        )
    )
    assert "length is matched across the levels of verb" in page
    assert "confounded" not in page
    assert "23 that marked a skipped word" in page

    directory = tmp_path / "results/input_scored"
    conditions = pd.read_csv(directory / "conditions.tsv", sep="\t").set_index("measure")
    assert conditions.effect["log(rt)"].tolist() == ["opening", "verb", "opening × verb"]
    lexical = conditions.loc[["zipf_frequency", "length"]]
    assert (lexical[["estimate", "low", "high"]] == 0).all(axis=None)

    scored = pd.read_parquet(tmp_path / "results/input_scored.parquet")
    options = {"transform": "log", "trim": (None, 3000)}
    headlines = pd.read_csv(directory / "check.tsv", sep="\t").query("headline")
    assert headlines.outcome.tolist() == ["rt", "rt", "P(rt = skipped)", "P(rt = skipped)"]
    expected = confound_check(scored, "rt", surprisal="gpt2", **options).headline
    assert_allclose(headlines.estimate.iloc[0], expected.estimate)
    models = pd.read_csv(directory / "models.tsv", sep="\t")
    assert_allclose(models.estimate, compare_models(scored, "rt", **options).models.estimate)
    for name in ["conditions", "partial_effect_1", "slope_by_lag_2", "model_comparison"]:
        assert (directory / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert "</svg>" in (directory / f"figures/{name}.svg").read_text("utf-8")
    methods = (tmp_path / "results/input_scored_methods.txt").read_text("utf-8")
    assert all(part in methods for part in ["natural logarithm", "3000", "cross-validation"])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"factors": "group"}, "no column group"), ({"trim": (3000, 100)}, r"not \(3000, 100\)")],
)
def test_study_rejects_invalid_options_before_scoring(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        Study(RunConfig(), "example", "en", "rt", "", str(tmp_path), **options)
