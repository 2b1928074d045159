"""Writing tables, and reading them back."""

import csv

import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from helpers.errors import UserError
from helpers.tables import writing
from helpers.tables.reading import read_table

WORDS = ["NA", "null", "None", "nan", "007", '"so', "a, b; c", "=1+1", "<script>", "佢", "1.50"]
TABLE = pd.DataFrame({"item": range(11), "word": WORDS, "rt": [300.5 + n for n in range(11)]})
FRAGMENTS = [*'a0",;|\t\r\n é\\#\x0b', "word", "NA", "_x000D_"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join)
NUMBERS = st.sampled_from([308.0, 1.316, 0.0]) | st.floats(-1e9, 1e9).map(lambda x: round(x, 4))


@pytest.mark.parametrize("suffix", writing.OUTPUT_SUFFIXES)
def test_number_like_words_round_trip(tmp_path, suffix):
    writing.save_table(TABLE, tmp_path / f"out{suffix}")
    assert read_table(tmp_path / f"out{suffix}").to_dict("list") == TABLE.to_dict("list")


@pytest.mark.parametrize("suffix", writing.OUTPUT_SUFFIXES)
@given(rows=st.lists(st.tuples(TEXTS, NUMBERS, TEXTS), min_size=1, max_size=5))
@example(rows=[("The\tgate", 56.9, "a"), ("b", 9.0, "c")])
@example(rows=[("a\t1\tb\nc", 1.5, "d")])
@example(rows=[("a", 308.0, ""), ("b", 1.316, ""), ("c", 950.0, "")])
def test_any_table_round_trips(tmp_path_factory, suffix, rows):
    expected = pd.DataFrame(rows, columns=["word", "surprisal", "sentence"])
    writing.save_table(expected, path := tmp_path_factory.mktemp("t") / f"out{suffix}")
    assert read_table(path).to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_known_column_name_in_a_cell_is_not_a_header(tmp_path, suffix):
    expected = pd.DataFrame({"id": [1, 2], "stimulus": ["A; word; or, text, too", "No"], "n": 3})
    writing.save_table(expected, tmp_path / f"out{suffix}")
    assert read_table(tmp_path / f"out{suffix}").to_dict("list") == expected.to_dict("list")


@given(st.lists(st.text(st.sampled_from('a0",\t\r\n é')), min_size=1), st.sampled_from(",\t"))
def test_delimited_output_is_valid_csv(tmp_path_factory, words, separator):
    table = pd.DataFrame(
        {'a,"b': words, "x": 0.1 + 0.2, "n": pd.array([None] * len(words), "Int64")}
    )
    path = tmp_path_factory.mktemp("t") / ("a.csv" if separator == "," else "a.tsv")
    writing.save_table(table, path)
    with path.open(newline="", encoding="utf-8") as file:
        header, *body = csv.reader(file, delimiter=separator)
    assert (header, body) == (list(table), [[word, str(0.1 + 0.2), ""] for word in words])


def test_xlsx_stores_formula_like_words_as_strings(tmp_path):
    writing.save_table(TABLE, tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["B"]
    assert {cell.data_type for cell in cells} == {"s"}


def test_xlsx_rows_over_the_limit_continue_on_further_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_SHEET_ROWS", 4)
    expected = TABLE.assign(rt=TABLE.rt.where(TABLE.item != 2))
    writing.save_table(expected, path := tmp_path / "out.xlsx")
    sheets = [read_table(path, sheet=f"Sheet{n}") for n in (1, 2, 3)]
    assert pd.concat(sheets).rt.fillna(0).tolist() == expected.rt.fillna(0).tolist()
    with pytest.raises(UserError, match="Set sheet"):
        read_table(path)


@pytest.mark.parametrize(
    "output", ["new/../same.csv", "a/b/../../symlink.csv", "hardlink.csv", "new/../here/same.csv"]
)
def test_check_output_rejects_every_path_to_the_input(tmp_path, output):
    (source := tmp_path / "same.csv").write_text("text\nHe left.\n")
    (tmp_path / "symlink.csv").symlink_to(source)
    (tmp_path / "hardlink.csv").hardlink_to(source)
    (tmp_path / "here").symlink_to(tmp_path)
    with pytest.raises(UserError, match="would replace"):
        writing.check_output_path(tmp_path / output, source)


def test_check_output_rejects_an_indirect_path_to_a_directory(tmp_path):
    (tmp_path / "out.csv").mkdir()
    with pytest.raises(UserError, match="is a directory"):
        writing.check_output_path(tmp_path / "new/../out.csv", None)
