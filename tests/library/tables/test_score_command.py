"""`improbable score`: --dry-run, the summary on standard error, and parameters as flags."""

import io
import pickle
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from helpers import read_table
from helpers.cli import format_flag, main
from helpers.commands import score
from helpers.errors import Message, Parameter, UserError

CASES = Path(__file__).parent / "cases" / "stimuli"


def test_dry_run_prints_roles_index_base_and_texts_without_importing_torch(tmp_path):
    script = "import sys; sys.modules['torch'] = None; import helpers.cli as c; c.main()"
    arguments = ["--dry-run", "--first-index", "1", "--skip-bad-rows", "-o", tmp_path / "out.tsv"]
    command = [sys.executable, "-c", script, "score", CASES / "index_base.csv", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout.splitlines() == [
        "Read as: a target in each sentence. Columns: text = sentence; index = word_position; "
        "item = item; condition = condition.",
        "Word indices start at 1.",
        "Rows: 3. Different texts: 3.",
        "Text 1: The porter unlocked the gate at dawn.",
        "  Target: gate",
        "Text 2: The sparrow built a nest in May.",
        "  Target: nest",
        "Rows that would be skipped: 1.",
    ]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], "It rained. We didn't go"), (["--verbatim"], "It rained. We  didn’t go")],
)
def test_run_prints_first_model_input_to_stderr(
    tmp_path, get_model_directory, capfd, flags, expected
):
    path = tmp_path / "in.csv"
    path.write_text("context,text\nNA,NA\nIt rained.,We  didn’t go\n,They went\n", "utf-8")
    main(
        ["score", str(path), "--model", str(get_model_directory("gpt2")), "--skip-bad-rows", *flags]
    )
    stdout, stderr = capfd.readouterr()
    assert [line for line in stderr.splitlines() if line.startswith("Text")] == [
        f"Text 1: {expected}"
    ]
    assert expected in stdout


def test_per_word_times_are_saved_beside_their_words(tmp_path, get_model_directory):
    arguments = ["--model", str(get_model_directory("gpt2")), "-o", str(tmp_path / "out.tsv")]
    main(["score", str(CASES / "list_of_times.csv"), *arguments])
    rows = read_table(tmp_path / "out.tsv")[["scored_word", "times"]].to_numpy().tolist()
    assert rows[1:4] == [["porter", 388], ["left.", 452], ["A", 295]]


def test_dry_run_writes_utf8_in_ascii_locale(tmp_path, monkeypatch):
    (tmp_path / "in.txt").write_text("The café closed.\n", "utf-8")
    stdout = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", stdout)
    main(["score", str(tmp_path / "in.txt"), "--dry-run"])
    assert "Text 1: The café closed." in stdout.buffer.getvalue().decode()


def test_suggested_flag_can_be_pasted_into_a_shell(tmp_path, capsys):
    path = tmp_path / "in.csv"
    path.write_text("item,The opening,target\n1,He unlocked the,gate\n1,He unlocked the,melon\n")
    flag = "--frame-column 'The opening'"
    with pytest.raises(SystemExit, match=flag):
        main(["score", str(path), "--dry-run"])
    main(["score", str(path), "--dry-run", *shlex.split(flag)])
    assert "Text 2: He unlocked the melon\n" in capsys.readouterr().out


def test_error_does_not_rewrite_user_data_as_flags(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("sentence,target\nThe porter left.,Set whole first_index\n")
    with pytest.raises(
        SystemExit, match=r"(?s)'Set whole first_index'.*--frame-column.*--skip-bad"
    ):
        main(["score", str(path), "--dry-run"])


def test_warning_parameters_are_printed_as_flags(monkeypatch, capsys):
    message = Message("text_column is data. Check ", Parameter("language"), ".")
    monkeypatch.setattr(score, "run_score_command", lambda _: warnings.warn(message, stacklevel=1))
    main(["score", "in.csv"])
    assert capsys.readouterr().err == "warning: text_column is data. Check --language.\n"


def test_user_error_keeps_nested_parameters_through_pickle():
    parameters = [Parameter("first_index", 0), Parameter("verbatim", True)]
    error = UserError("Set ", Message(parameters[0], " or ", parameters[1]), ".")
    error = pickle.loads(pickle.dumps(error))
    assert (str(error), error.parameters) == ("Set first_index=0 or verbatim=True.", parameters)
    assert error.message.render(format_flag) == "Set --first-index 0 or --verbatim."
