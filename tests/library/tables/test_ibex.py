"""Results files from Ibex and PCIbex. The fixtures are model-written in those formats."""

import csv
from pathlib import Path

import numpy as np
import pytest

from helpers.errors import UserError
from helpers.tables.reading import read_table
from helpers.tables.stimuli.reader import read_stimuli

CASES = Path(__file__).parent / "cases" / "formats"
FIXED = ["Time results were received", "MD5 hash of participant's IP address", "Controller name"]
FIXED += ["Item number", "Element number", "Type", "Group"]
DASHED = ["Word number", "Word", "Reading time", "Newline?", "Sentence (or sentence MD5)"]
MAZE = ["Word number", "Word", "Alternative", "Correct", "Reading time", "Sentence"]
QUESTION = ["Question (NULL if none)", "Answer", "Whether or not answer was correct", "Time taken"]
FORM = ["Field name", "Field value"]


def format_block(names, lines):
    comments = (f"# {number}. {name}." for number, name in enumerate([*FIXED, *names], start=1))
    return ["# Columns below this comment are as follows:", *comments, *lines]


def format_words(sentence, item=1, label="a", group="NULL", element=0, reader="p1", times=None):
    escaped = sentence.replace(",", "%2C")
    prefix = f"100,{reader},DashedSentence,{item},{element},{label},{group}"
    words = escaped.split(" ")
    pairs = enumerate(zip(words, times or [300] * len(words), strict=True), start=1)
    return [f"{prefix},{number},{word},{rt},false,{escaped}" for number, (word, rt) in pairs]


@pytest.fixture
def write_results(tmp_path):
    def write_lines(lines):
        (tmp_path / "results").write_text("\n".join(["#", *lines, ""]), encoding="utf-8")
        return tmp_path / "results"

    return write_lines


def test_ibex_file_yields_a_row_per_word():
    table = read_table(CASES / "ibex_results")
    assert table.word.tolist() == ["Later,", "the", "porter", "left."]
    assert table.rt.tolist() == [410, 305, 388, 452]
    assert table.participant.tolist() == ["p1"] * 4
    assert read_stimuli(CASES / "ibex_results").texts == ["Later, the porter left."]


def test_pcibex_uses_logged_design_and_separates_submissions_with_one_hash():
    table = read_table(CASES / "pcibex_results.csv")
    assert table.rt.tolist() == [410, 305, 452, 390, 298, 611]
    columns = ["participant", "item", "condition", "sentence_id", "logged_target"]
    assert table[columns].drop_duplicates().to_numpy().tolist() == [
        ["aa_100", 7, "likely", 1, "left"],
        ["aa_200", 7, "unlikely", 2, "melted"],
    ]
    expected = ["Later, he left.", "Later, he melted."]
    assert read_stimuli(CASES / "pcibex_results.csv").texts == expected


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_results_saved_by_a_spreadsheet_are_unchanged(tmp_path, write_results, separator):
    lines = format_block(DASHED, format_words('"Stop," she said; twice.'))
    with (tmp_path / "saved.csv").open("w", newline="") as file:
        rows = ([*line.split(","), *[""] * 12][:12] for line in lines)
        csv.writer(file, delimiter=separator).writerows(rows)
    assert read_table(tmp_path / "saved.csv").equals(read_table(write_results(lines)))


@pytest.mark.parametrize(
    ("sentences", "expected"),
    [
        (['"Prices rose 50%, or 20%25," he said.'], ['"Prices rose 50%, or 20%25," he said.']),
        (["The_old_porter left_at_noon."], ["The old porter left at noon."]),
        ([" The porter left. "], ["The porter left."]),
        (["The NULL result stood."], ["The NULL result stood."]),
        (["It rained.", "The porter left."], ["It rained. The porter left."]),
    ],
)
def test_text_is_what_the_trial_displayed(write_results, sentences, expected):
    lines = [line for i, text in enumerate(sentences) for line in format_words(text, element=i)]
    assert read_stimuli(write_results(format_block(DASHED, lines))).texts == expected


def test_titles_and_whitespace_lines_are_ignored(write_results):
    lines = ["Pilot study", *format_block(DASHED, [*format_words("He left."), "  "])]
    assert read_table(write_results(lines)).word.tolist() == ["He", "left."]


def test_repeated_item_is_a_second_trial(write_results):
    table = read_table(write_results(format_block(DASHED, format_words("He left.") * 2)))
    assert table.word_index.tolist() == [1, 2, 1, 2]


def test_deleted_line_is_a_gap_and_not_a_shorter_sentence(write_results):
    lines = format_words("The old porter left.")
    del lines[1]
    path = write_results(format_block(DASHED, lines))
    assert read_table(path).word_index.tolist() == [1, 3, 4]
    with pytest.raises(UserError, match="cannot be scored"):
        read_stimuli(path)


def test_maze_words_are_numbered_from_one(write_results):
    cells = ["0,He,x-x-x,yes,700", "1,left,of,no,810", "2,early.,cats.,NULL,None"]
    lines = [f"100,p1,Maze,1,0,a,NULL,{cell},He left early." for cell in cells]
    table = read_table(path := write_results(format_block(MAZE, lines)))
    assert table.word_index.tolist() == [1, 2, 3]
    assert table.rt.fillna(-1).tolist() == [700, 810, -1]
    assert table.logged_correct.tolist() == ["yes", "no", ""]
    assert read_stimuli(path).texts == ["He left early."]


def test_grouped_and_inline_column_comments(write_results):
    first, second = format_words("He left.")
    question = "100,p1,Question,1,1,a,NULL,Who?,He,1,900"
    grouped = ["# The lines below this comment are in groups of 3.", "#"]
    inline = []
    for number, (names, line) in enumerate(
        [(DASHED, first), (DASHED, second), (QUESTION, question)]
    ):
        grouped.append(f"# Line {number + 1}:")
        grouped += (f"#     Col. {n}: {name}." for n, name in enumerate([*FIXED, *names], start=1))
        columns = " -- ".join(f"[{n}] {name}" for n, name in enumerate(names, start=8))
        inline += [f"# ...First 7... {columns}", line]
    for lines in ([*grouped, *[first, second, question] * 2], inline * 2):
        assert read_table(write_results(lines)).word.tolist() == ["He", "left."] * 2


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (format_block(FORM, ["100,p1,Form,0,0,intro,NULL,age,23"]), "without word-by-word.*Form"),
        (format_block(DASHED, ["100,p1,DashedSentence,1,0,a,NULL,1,He"]), "line 15 does not match"),
        (format_block(FORM, format_words("He left.")), "line 12 does not match"),
    ],
)
def test_unusable_results_raise_user_error(write_results, lines, message):
    with pytest.raises(UserError, match=message):
        read_table(write_results(lines))


def test_latin_square_experiment_is_scored_and_checked(
    write_results, tmp_path, get_model_directory
):
    from helpers import confound_check
    from helpers.cli import main

    rng = np.random.default_rng(0)
    nouns = "cat dog bird horse king child farmer teacher doctor sailor queen boy".split()  # noqa: SIM905
    lines, expected_texts = [], []
    for reader in range(8):
        lines += format_block(FORM, [f"100,p{reader},Form,0,0,intro,NULL,about,tired, but well"])
        for group in rng.permutation(len(nouns)):
            version = (reader + group) % 2
            sentence = f"Later, the {nouns[group]} {['left', 'melted'][version]} the old house."
            item, label = 1 + 2 * group + version, "ab"[version]
            times = rng.integers(250, 600, 7).tolist()
            words = format_words(sentence, item, label, group + 1, 0, f"p{reader}", times)
            question = f"100,p{reader},Question,{item},1,{label},{group + 1},Who?,He,1,900"
            lines += format_block(DASHED, words) + format_block(QUESTION, [question])
            expected_texts += [sentence] * 7
    output = tmp_path / "scored.tsv"
    main(
        [
            "score",
            str(write_results(lines)),
            "--model",
            str(get_model_directory("gpt2")),
            "-o",
            str(output),
        ]
    )
    scored = read_table(output)
    assert scored.scored_text.tolist() == expected_texts
    check = confound_check(scored, "rt")
    assert check.verdict != "none"
    assert check.analysis.outcome.tolist() == scored.rt.tolist()
    assert (check.analysis.participant.nunique(), check.analysis.item.nunique()) == (8, 12)
