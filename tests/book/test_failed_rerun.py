"""A failed rerun of `your_own_data` leaves the previous results unchanged."""

import papermill
import pytest
from notebook_runner import run_chapter


def test_rerun_that_fails_after_scoring_keeps_the_previous_files(tmp_path, get_model_directory):
    def read_results():
        return {p: p.read_bytes() for p in (tmp_path / "results").rglob("*") if p.is_file()}

    run_chapter("your_own_data", tmp_path, model=str(get_model_directory("gpt2")))
    expected = read_results()
    assert tmp_path / "results/example_scored/check.tsv" in expected
    with pytest.raises(papermill.PapermillExecutionError) as error:
        run_chapter(
            "your_own_data", tmp_path, model=str(get_model_directory("llama")), covariates="rt"
        )
    assert "confound_check" in error.value.source
    assert read_results() == expected
