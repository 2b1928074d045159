"""Tables from R's `write.table`, plain text, and structured text that is not supported."""

import shutil
import subprocess
from pathlib import Path

import pytest

from helpers.errors import UserError
from helpers.tables.reading import read_cells, read_table
from helpers.tables.stimuli.reader import read_stimuli

CASES = Path(__file__).parent / "cases" / "formats"
STRUCTURED_TEXTS = {
    "CoNLL-U": (CASES / "sentence.conllu").read_text(),
    "Ibex": "100,p1,DashedSentence,1,0,a,1,1,The,410,false,The old porter left at noon.\n" * 2,
    "TextGrid": 'File type = "ooTextFile"\nxmin = 0\nxmax = 2.3\n    text = "porter"\n',
    "subtitles": "1\n00:00:01,000 --> 00:00:02,500\nThe porter left.\n",
    "XML": '<?xml version="1.0"?>\n<s>\n<w pos="AT">The</w>\n</s>\n',
    "JSON": '{"text": "The porter left the hotel at noon."}\n{"text": "A sparrow sang to us."}\n',
    "BibTeX": "@book{key,\n  title = {Words},\n  year = 1999\n}\n",
    "parse trees": "(S (NP (DT The) (NN porter)) (VP (VBD left)))\n",
    "tagged": "The/DT porter/NN left/VBD ./.\nA/DT sparrow/NN sang/VBD ./.\n",
    "source code": "x = 1\ny = x + 2\n",
    "a table": "1 1 The 310\n1 2 porter 388\n1 3 left. 452\n",
    "a table without": "100,p1,The,410\n100,p1,porter,388\n",
}


@pytest.fixture
def read_text(tmp_path):
    def read_file(text, name="a.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_table(tmp_path / name)

    return read_file


def test_default_r_table_yields_its_texts():
    assert read_table(CASES / "r_write_table.txt").rt.tolist() == [310, 388, 452, 295, 401, 433]
    texts = read_stimuli(CASES / "r_write_table.txt").texts
    assert texts == ["The porter left.", "A sparrow sang."]


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize(
    "text",
    [
        '"word" "rt"\n"1" "\\"So" 310\n"2" "it" NA\n',
        '"word" "rt"\n"\\"So" 310\n"it" NA\n',
        '"" "word" "rt"\n"1" """So" 310\n"2" "it" NA\n',
        '"word" "rt"\n"1" "\\"So" 310\n"word" "rt"\n"1" "it" NA\n',
        'word rt\n1 "So 310\n2 it NA\n',
        'word rt\n"So 310\nit NA\n',
        '  word  rt\n1  "So 310 \n2   it  NA\n',
        'word\trt\n1\t"So\t310\n2\tit\tNA\n',
        '"word"\t"rt"\n"1"\t"\\"So"\t310\n"2"\t"it"\tNA\n',
        '"word","rt"\n"a","\\"So",310\n"b","it",NA\n',
    ],
)
def test_r_table_with_any_row_names_and_quoting(read_text, text, name):
    table = read_text(text, name)
    assert (table.word.tolist(), table.rt.fillna(0).tolist()) == (['"So', "it"], [310, 0])


@pytest.mark.parametrize(
    "text", ['"text"\n"1" "He left."\n"2" "It sang."\n', "text\n1 He left.\n2 It sang.\n"]
)
def test_row_names_are_split_from_a_single_column(read_text, text):
    assert read_text(text).text.tolist() == ["He left.", "It sang."]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_files_written_by_r(tmp_path):
    script = r"""
    words <- c("\"Well,", "it's", "#1;", "a\\b", "no.\"")
    table <- data.frame(item = 1, word = words, rt = c(310.5, NA, 1e5, 2, 3))
    for (names in c(TRUE, FALSE)) for (sep in c(" ", "\t", ",", ";")) for (quote in c(TRUE, FALSE))
        if (quote || sep %in% c(" ", "\t"))
            write.table(table, tempfile(tmpdir = "."), quote = quote, sep = sep, row.names = names)
    """
    subprocess.run(["Rscript", "-"], input=script, text=True, cwd=tmp_path, check=True)
    tables = list(map(read_table, tmp_path.iterdir()))
    assert len(tables) == 12
    for table in tables:
        assert table.word.tolist() == ['"Well,', "it's", "#1;", "a\\b", 'no."']
        assert table.rt.fillna(0).tolist() == [310.5, 0, 1e5, 2, 3]


def test_unquoted_sentences_in_a_space_separated_table_are_rejected(read_text):
    with pytest.raises(UserError, match=r"space-separated table .* row 2 has 5 cells"):
        read_text("item sentence rt\n1 The porter left. 310\n2 It sang. 295\n")


@pytest.mark.parametrize("format_name", STRUCTURED_TEXTS)
def test_structured_text_is_rejected_with_its_format_name(read_text, format_name):
    with pytest.raises(UserError, match=f"looks like .*{format_name}.*which is not supported"):
        read_text(STRUCTURED_TEXTS[format_name])


def test_text_header_overrides_the_structured_text_check(read_text):
    lines = STRUCTURED_TEXTS["source code"].splitlines()
    assert read_text("\n".join(["text", *lines])).text.tolist() == lines


def test_verbatim_overrides_the_structured_text_check():
    table = read_cells(CASES / "sentence.conllu", ["text"], "utf-8", None, verbatim=True)
    assert table.text.tolist() == STRUCTURED_TEXTS["CoNLL-U"].strip().splitlines()


@pytest.mark.parametrize(
    "lines",
    [
        ["Every word is a door", "and each door a room", "where the light is low"],
        ["1", "The rain came down,", "the town went grey;", "2", "The sun came up", "another day."],
        ["\tThe rain came down", "\tupon the town"],
        ["cat", "dog", "word", "ice cream", "R2-D2", "007", "and/or", "NASA"],
        ["Tom has 3 of 5 apples.", "Ann has 4 of 9 pears.", "In 1999, 1,250 people paid $3.50."],
        ["1,000,000,000 people live there.", "2,000,000,000 more will."],
        ["It was 1984.", "He scored 12 13 14.", "Call 555 0100 now"],
        ["1. The porter left.", "2. A sparrow sang."],
        ['"Yes," he said.', '"No" "Never"', "Anna: We left at 10:30."],
        ["If x = 5, then the sum is even.", "He opened the {}", "She closed the ___."],
        ["佢食咗飯,我未食。", "今日 天氣 好 好"],
    ],
)
def test_language_is_read_as_one_text_per_line(read_text, lines):
    assert read_text("\n".join(lines)).to_dict("list") == {"text": lines}
