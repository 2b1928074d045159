"""`score_table` and `improbable score`."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from helpers import read_table, score_spans, score_table, score_texts, score_words
from helpers.cli import main
from helpers.commands import score
from helpers.tables.columns import DEFAULT_NAMES

TEXTS = ["The town opens its doors.", "The baker didn't sell the loaf, sadly."]
USER_CSV = (
    "sentence,target,code,phone,version_no,some,id,rt,surprisal,note\n"
    'The town opens,town,12E3,+4915112345678,1.10,none,12345678901234567890123,1.50,NA," a, b"\n'
    "The town sleeps,sleeps,007,+1,1.1,-,2,NA,3,=1+1\n"
)


@pytest.fixture
def lm(get_tiny_lm):
    return get_tiny_lm("gpt2")


@pytest.fixture
def run_command(tmp_path, monkeypatch, get_model_directory):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input.csv").write_text(USER_CSV)
    return lambda *arguments: main(
        ["score", *arguments, "--model", str(get_model_directory("gpt2"))]
    )


def test_text_rows_equal_score_words(lm):
    actual, expected = score_table(lm, pd.DataFrame({"text": TEXTS})), score_words(lm, TEXTS)
    assert actual.scored_word.tolist() == expected.word.tolist()
    assert actual.scored_text.unique().tolist() == TEXTS
    by_text = expected.groupby("text_id").surprisal
    for name, lag in [("surprisal", 0), ("prev_surprisal", 1), ("prev2_surprisal", 2)]:
        assert_allclose(actual[name], by_text.shift(lag), atol=1e-4)


def test_clitic_and_punctuation_rows_sum_to_word_surprisal(lm):
    rows = ["The", "baker", "did", "n't", "sell", "the", "loaf", ",", "sadly", "."]
    actual = score_table(lm, pd.DataFrame({"item": 1, "word": rows}))
    assert set(actual.scored_text) == {TEXTS[1]}
    summed = actual.surprisal.groupby([0, 1, 2, 2, 3, 4, 5, 5, 6, 6]).sum()
    assert_allclose(summed, score_words(lm, TEXTS[1:]).surprisal, atol=1e-3)
    assert actual.word[actual.zipf_frequency.isna()].tolist() == [",", "."]


def test_region_surprisal_is_sum_of_word_surprisals(lm):
    regions = ["The town", "", "opens its doors."]
    actual = score_table(lm, pd.DataFrame({"item": 1, "region": [1, 2, 3], "text": regions}))
    words = score_words(lm, TEXTS[:1]).surprisal
    assert_allclose(actual.surprisal, [words[:2].sum(), float("nan"), words[2:].sum()], atol=1e-3)
    assert actual.n_words.fillna(0).tolist() == [2, 0, 3]


@pytest.mark.parametrize("correction", [True, "space", False])
def test_target_surprisal_is_independent_of_table_shape(lm, correction):
    span = pd.DataFrame({"text": TEXTS[:1], "start": 19, "end": 24})
    expected = score_spans(lm, span, correction=correction).surprisal
    tables = [
        span,
        {"sentence": [" The  town opens\xa0its doors."], "target": ["doors"]},
        {"frame": ["The town opens its ___."], "target": ["doors"]},
        {"context": ["The town"], "sentence": ["opens its doors."], "target": ["doors"]},
    ]
    for table in tables:
        actual = score_table(lm, pd.DataFrame(table), correction=correction)
        assert_allclose(actual.surprisal, expected, atol=1e-4)
        assert actual.scored_text[0] == TEXTS[0]


def test_pairs_equal_score_texts(lm):
    actual = score_table(lm, pd.DataFrame({"sentence_good": TEXTS, "sentence_bad": TEXTS[::-1]}))
    expected = score_texts(lm, TEXTS).surprisal
    assert_allclose(actual.surprisal_sentence_good, expected, atol=1e-4)
    assert_allclose(actual.surprisal_sentence_bad, expected[::-1], atol=1e-4)


def test_input_dataframe_is_not_mutated_and_index_is_preserved(lm):
    table = pd.DataFrame({"sentence": TEXTS, "target": ["town", "loaf"], "Length": 9}, ["x", "x"])
    before = table.copy()
    actual = score_table(lm, table)
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_frame_equal(actual[list(table)], before)
    assert actual.length_new.tolist() == [4, 4]


def test_unsupported_language_warns_and_leaves_frequency_empty(lm):
    with pytest.warns(UserWarning, match="no frequency list"):
        actual = score_table(lm, pd.DataFrame({"text": TEXTS}), "sw")
    assert actual.zipf_frequency.isna().all()
    assert actual.surprisal.notna().all()


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("hr", "Ovo je vrlo dobar dan za nas i za sve ljude"),
        ("sr", "Ово је врло добар дан за нас и за све људе"),
        ("no", "Det er en veldig god dag for oss og for alle"),
        ("tl", "Ito ay isang magandang araw para sa atin at sa lahat"),
    ],
)
def test_language_alias_has_frequencies(lm, language, text):
    assert (score_table(lm, pd.DataFrame({"text": [text]}), language).zipf_frequency > 4).all()


def test_frequency_from_parts_flags_words_that_wordfreq_splits(lm):
    text = "That so-and-so didn't meet a has-been, and/or a xqzzv-man - today."
    scored = score_table(lm, pd.DataFrame({"text": [text]})).set_index("scored_word")
    is_flagged = scored.frequency_from_parts.dropna() == 1
    assert is_flagged.index[is_flagged].tolist() == ["so-and-so", "has-been,", "and/or"]
    assert scored.frequency_from_parts.isna().equals(scored.zipf_frequency.isna())


def test_verbatim_is_passed_to_read_stimuli(lm):
    table = pd.DataFrame({"text": ["The porter unlocked the *gate* , sadly."]})
    assert set(score_table(lm, table, verbatim=True).scored_text) == set(table.text)


def test_command_preserves_input_cells(run_command, tmp_path):
    run_command("input.csv", "-o", "out.csv")
    output_lines = (tmp_path / "out.csv").read_text().splitlines()
    assert all(
        b.startswith(f"{a},") for a, b in zip(USER_CSV.splitlines(), output_lines, strict=True)
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["input.csv", "out.csv"]


@pytest.mark.parametrize("suffix", ["tsv", "csv", "parquet", "xlsx"])
def test_command_output_equals_score_table(run_command, lm, suffix):
    run_command("input.csv", "-o", f"new/out.{suffix}", "--unit", "nats")
    actual, expected = read_table(f"new/out.{suffix}"), score_table(lm, "input.csv", unit="nats")
    assert list(actual) == list(expected)
    assert_allclose(actual.surprisal_new, expected.surprisal_new, atol=1e-4)
    assert actual.phone.tolist() == ["+4915112345678", "+1"]


def test_command_writes_only_the_table_to_stdout(run_command, capfd):
    run_command("input.csv")
    stdout, stderr = capfd.readouterr()
    assert pd.read_csv(io.StringIO(stdout), sep="\t").scored_word.tolist() == ["town", "sleeps"]
    assert "word = target" in stderr


def test_command_round_trips_nested_json(run_command, tmp_path):
    record = {"text": "The town", "tags": ["a", 1], "id": 10**23}
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    for name in ("out.parquet", "out.tsv", "out.xlsx"):
        run_command("in.jsonl", "-o", name, "--whole")
        actual = read_table(name)
        assert (json.loads(actual.tags[0]), actual.id[0]) == (["a", 1], str(10**23))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "no file absent.csv"),
        (["input.csv", "-o", "input.csv"], "would replace"),
        (["input.csv", "-o", "out.doc"], "must end in"),
        (
            ["input.csv", "-o", "input.csv/out.tsv"],
            "input.csv is not a (folder|writable directory)",
        ),
        (["input.csv", "--word-column", "code"], r"(?s)Row 2: '12E3'.*Row 3.*--skip-bad-rows"),
        (["input.csv", "--item-column", "x"], "no column x"),
        (["half.jsonl"], "line 1"),
    ],
)
def test_command_exits_on_invalid_input_without_writing(run_command, tmp_path, arguments, message):
    (tmp_path / "half.jsonl").write_text('{"text": "half an emoji \\ud83d"}')
    with pytest.raises(SystemExit, match=message):
        run_command(*arguments)
    assert (tmp_path / "input.csv").read_text() == USER_CSV
    assert len(list(tmp_path.iterdir())) == 2


def test_command_has_a_flag_for_each_role():
    assert set(score.COLUMN_HELP) == set(DEFAULT_NAMES)


def test_command_runs_without_optional_dependencies(tmp_path, get_model_directory):
    blocked_modules = ["nbformat", "papermill", "matplotlib", "seaborn", "IPython", "statsmodels"]
    blocked_modules += ["pooch", "sklearn", "pycantonese"]
    script = f"""import sys
sys.modules.update(dict.fromkeys({blocked_modules}))
from helpers.cli import main
main()"""
    (tmp_path / "input.csv").write_text(USER_CSV)

    def run_subprocess(*arguments):
        command = [sys.executable, "-c", script, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    process = run_subprocess(
        "score", "input.csv", "--quiet", "--model", get_model_directory("gpt2")
    )
    assert (process.returncode, process.stderr, process.stdout.count("\n")) == (0, "", 3)
    assert run_subprocess("score", "absent.csv").returncode == 1
    assert run_subprocess("score").returncode == 2
    assert "[book]" in run_subprocess("build").stderr


def test_earlier_occurrences_count_forms_in_the_text_and_its_context(lm):
    table = pd.DataFrame({"context": ["The cat sat.", ""], "sentence": "The dog saw the cat."})
    scored = score_table(lm, table)
    assert scored.earlier_occurrences.tolist() == [1, 0, 0, 2, 1, 0, 0, 0, 1, 0]
    assert scored.prev_earlier_occurrences.tolist()[:5] == [pd.NA, 1, 0, 0, 2]
    targets = score_table(lm, table.assign(target="cat"))
    assert targets.filter(like="occurrences").to_numpy().tolist() == [[1, 2, 0], [0, 1, 0]]


@pytest.mark.parametrize("options", [{}, {"whole": True}, {"unit": "nats"}])
def test_model_worse_than_frequency_list_warns(lm, options):
    table = pd.DataFrame({"sentence": [f"They could never find house {n}" for n in range(10, 40)]})
    with pytest.warns(UserWarning, match="worse than the frequency list") as records:
        score_table(lm, table, **options)
    assert records[0].filename == __file__
