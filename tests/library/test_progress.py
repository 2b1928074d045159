import pytest
import tiny

from helpers import load_model, progress
from helpers.progress import open_progress_bar


def test_only_the_outermost_bar_is_drawn(monkeypatch, capsys):
    monkeypatch.setitem(progress.TQDM_OPTIONS, "delay", 0)
    with (
        pytest.raises(KeyError),
        open_progress_bar("Outer", 1),
        open_progress_bar("Inner", 1) as bar,
    ):
        bar.update()
        raise KeyError
    with open_progress_bar("Later", 1):
        pass
    stderr = capsys.readouterr().err
    assert [label in stderr for label in ["Outer", "Inner", "Later"]] == [True, False, True]


def test_quick_load_draws_no_bar_and_restores_the_tqdm_hook(tmp_path, capsys):
    directory = tiny.save_model(tmp_path, "gpt2")
    capsys.readouterr()
    model = load_model(directory).model
    assert "Loading weights" not in capsys.readouterr().err
    type(model).from_pretrained(directory)
    assert "Loading weights" in capsys.readouterr().err
