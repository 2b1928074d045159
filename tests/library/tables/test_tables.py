"""Reading delimited text, and converting its columns to numbers."""

import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import read_table
from helpers.errors import UserError
from helpers.tables.formats.limits import MAX_BYTES
from helpers.tables.numbers import parse_outcome

WORDS = ["NA", "null", "None", "nan", "007", '"so', "a, b; c", "=1+1", "<script>", "佢", "1.50"]
EXPECTED = pd.DataFrame({"item": range(11), "word": WORDS, "rt": [300.5 + n for n in range(11)]})
CSV = EXPECTED.to_csv(index=False)
TSV = "".join("\t".join(map(str, row)) + "\n" for row in [list(EXPECTED), *EXPECTED.to_numpy()])
DIALECTS = {
    "plain.csv": CSV,
    "bom.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mac.CSV": CSV.replace("\n", "\r"),
    "semicolons.csv": EXPECTED.to_csv(index=False, sep=";", decimal=","),
    "sep_directive.csv": "sep=;\n" + EXPECTED.to_csv(index=False, sep=";", decimal=","),
    "title.csv": "Study 1, pilot\n\nExported:,2027\n" + CSV,
    "blank.csv": "\n,,\n" + CSV.replace("\n", "\n,,\n\n"),
    "trailing.csv": CSV.replace("\n", ",,\n"),
    "concatenated.csv": CSV.replace("\n5,", "\nitem,word,rt\n5,"),
    "raw.tsv": TSV,
    "tabs.csv": TSV,
    "tabs.txt": TSV,
    "excel.tsv": EXPECTED.to_csv(index=False, sep="\t"),
    "r.tsv": EXPECTED.to_csv(index=False, sep="\t", quoting=2),
    "lines.jsonl": EXPECTED.to_json(orient="records", lines=True),
}


def write_and_read(tmp_path, name, text, **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(tmp_path / name, **options)


def assert_table_equal(actual, expected=EXPECTED):
    assert actual.to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize("name", DIALECTS)
def test_dialects_yield_the_same_table(tmp_path, name):
    assert_table_equal(write_and_read(tmp_path, name, DIALECTS[name]))


@pytest.mark.parametrize("name", ["a.tsv", "a.txt", "a.xls"])
def test_utf16_requires_a_byte_order_mark(tmp_path, name):
    assert_table_equal(write_and_read(tmp_path, name, TSV.encode("utf-16")))
    with pytest.raises(UserError, match="set encoding"):
        write_and_read(tmp_path, name, TSV.encode("utf-16-le"))


@given(
    st.lists(
        st.text(st.sampled_from('ab0",;\t\n é'), min_size=1).filter(lambda s: s == s.strip()),
        min_size=1,
    )
)
def test_any_text_is_read_from_pandas_csv(tmp_path_factory, words):
    rows = pd.DataFrame({"item": range(len(words)), "word": words})
    assert_table_equal(
        write_and_read(tmp_path_factory.mktemp("t"), "a.csv", rows.to_csv(index=False)), rows
    )


@pytest.mark.parametrize("words", [['"Hello', "there", 'you"'], ['"Hello"', "there"], ['a"b', '"']])
def test_unbalanced_or_unneeded_tsv_quotes_are_literal(tmp_path, words):
    text = "word\tn\n" + "".join(f"{word}\t1\n" for word in words)
    assert write_and_read(tmp_path, "a.tsv", text).word.tolist() == words


def test_header_detection_in_two_column_tables(tmp_path):
    assert write_and_read(tmp_path, "a.csv", "token,tag\na,DET\nword,NOUN\n").token.tolist() == [
        "a",
        "word",
    ]
    assert write_and_read(tmp_path, "a.csv", "Study 1, pilot\nword,rt\na,300\n").rt.tolist() == [
        300
    ]


def test_title_above_a_single_column_is_dropped(tmp_path):
    for name in ("a.csv", "a.tsv"):
        table = write_and_read(tmp_path, name, "My stimuli\nsentence\nThe cat sat.\nA dog ran.\n")
        assert table.to_dict("list") == {"sentence": ["The cat sat.", "A dog ran."]}


def test_leading_space_in_a_cell_is_preserved(tmp_path):
    table = write_and_read(tmp_path, "a.csv", "id,text,start,end\n1, The cat sat down.,5,8\n")
    assert table.text[0][5:8] == "cat"


def test_prose_with_separators_is_one_text_per_line(tmp_path):
    lines = ["Well, text, it is here.", '"Yes," he said; no.', "One, two, three."]
    assert write_and_read(tmp_path, "a.txt", "\n\n".join(lines)).text.tolist() == lines
    assert (
        write_and_read(tmp_path, "a.tsv", "Sentence\n" + "\n".join(lines)).Sentence.tolist()
        == lines
    )


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        ("\t", ["1", "NA", ""], [1, None, None]),
        ("\t", ["0,5", "1,234"], [0.5, 1.234]),
        (";", ["1,234", "2"], [1.234, 2]),
        ("\t", ["1,234", "987"], ["1,234", "987"]),
        (";", ["1.234", "987"], ["1.234", "987"]),
        *((separator, ["308", "1.316", "950"], ["308", "1.316", "950"]) for separator in "\t,"),
        ("\t", ["1", "2.333", "5"], [1, 2.333, 5]),
        ("\t", ["308", "312.125"], [308, 312.125]),
        ("\t", ["007", "12"], ["007", "12"]),
        ("\t", ["1.1", "1.10"], ["1.1", "1.10"]),
        *(("\t", ["5", cell], ["5", cell]) for cell in ("12E3", "+4915112345678", "none", "-")),
        ("\t", ["1" * 23], ["1" * 23]),
        ("\t", ["NA", "nan"], ["NA", "nan"]),
        ("\t", ["12345678901234567890"], ["12345678901234567890"]),
    ],
)
def test_numeric_conversion_is_lossless_and_unambiguous(tmp_path, separator, cells, expected):
    text = f"word{separator}x\n" + "".join(f"a{separator}{cell}\n" for cell in cells)
    assert [
        None if pd.isna(x) else x for x in write_and_read(tmp_path, "a.csv", text).x
    ] == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "word,rt\n", "no rows"),
        ("a.csv", "sentence,rt\nHi,1\nWell, no,2\n", "row 3 has more cells"),
        ("a.csv", "sentence\nWell, no\nWell, yes\n", "row 2 has more cells"),
        ("a.csv", 'word,rt\n"a,1\nb,2\n', "row 2 has a stray quotation"),
        ("a.csv", "sentence,rt,,\nWell, no,2,,\n", "row 2 has more cells"),
        ("a.tsv", "token\trt\nx\ta\t300\nx\tb\t310\n", "row 2 has more cells"),
        ("a.csv", "item,sentence\n1,Well, no\n2,Well, yes\n", "row 2 has more cells"),
        ("a.csv", "word,rt,rt\na,1,2\n", "two columns called rt"),
        ("a.jsonl", '{"word": "a"}\n[1]\n', "line 2"),
        ("a.xlsx", "not a workbook", "damaged"),
        ("a.parquet", "no", "damaged"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "CSV or xlsx"),
    ],
)
def test_invalid_file_raises_user_error_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        write_and_read(tmp_path, name, text)


def test_file_over_the_size_limit_is_rejected(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(UserError, match="over 500,000,000 bytes"):
        read_table(tmp_path / "a.csv")


def test_outcome_parsing_codes_two_levels_and_rejects_ambiguous_values():
    with pytest.raises(UserError, match="3 labels"):
        parse_outcome(pd.Series(["none", "some", "many"]))
    with pytest.raises(UserError, match="Row 1"):
        parse_outcome(pd.Series(["312.5", "1,288.25"]))
    for cells, label in [
        (["no", "Yes", ""], "yes"),
        (["wrong", "right", "NA"], "wrong"),
        ([1, 2, None], "2"),
    ]:
        values, positive = parse_outcome(pd.Series(cells))
        assert positive == label
        assert sorted(values.dropna()) == [0, 1]
    for cells in (["300", "250 ms", "1"], ["1,234", "987", "5"], ["1.234", "987", "5"]):
        with pytest.raises(UserError, match="not clearly a number"):
            parse_outcome(pd.Series(cells, name="rt"))


def test_quoted_tab_from_another_writer_is_part_of_its_cell(tmp_path):
    expected = pd.DataFrame({"word": ["The\tgate", "b"], "surprisal": [56.9, 9.5]})
    text = expected.to_csv(index=False, sep="\t")
    assert_table_equal(write_and_read(tmp_path, "a.tsv", text), expected)


def test_quotation_marks_in_adjacent_tsv_cells_are_literal(tmp_path):
    table = write_and_read(tmp_path, "a.tsv", 'word\tlemma\tn\n"\t"\t1\nis\tbe\t2\n')
    assert table.to_dict("list") == {"word": ['"', "is"], "lemma": ['"', "be"], "n": [1, 2]}


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_word_over_the_length_limit_is_rejected(tmp_path, name):
    with pytest.raises(UserError, match="row 2: text has 10,000,000 characters without a space"):
        write_and_read(tmp_path, name, "text\n" + "a" * 10_000_000)
    assert len(write_and_read(tmp_path, name, "text\n" + "a b " * 500_000).text[0]) == 2_000_000


def test_reading_text_imports_no_model_or_spreadsheet_library(tmp_path):
    (tmp_path / "a.csv").write_text(CSV, encoding="utf-8")
    script = "import sys, helpers; helpers.read_table('a.csv'); print(*sys.modules)"
    command = [sys.executable, "-c", script]
    modules = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    assert not {"torch", "transformers", "openpyxl"}.intersection(modules)
