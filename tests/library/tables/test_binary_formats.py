"""Excel workbooks and Parquet files."""

import datetime
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers.errors import UserError
from helpers.tables.formats import limits, xlsx
from helpers.tables.reading import read_cells, read_table
from helpers.tables.stimuli.reader import read_stimuli
from helpers.tables.writing import save_table


@pytest.fixture
def write_workbook(tmp_path):
    def write_rows(rows, merged_ranges=(), edit_sheet=lambda _: None):
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        for merged_range in merged_ranges:
            workbook.active.merge_cells(merged_range)
        edit_sheet(workbook.active)
        workbook.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return write_rows


def test_sheet_and_header_are_detected(tmp_path):
    expected = pd.DataFrame({"item": [0, 1, 2, 3], "word": ["NA", "007", '"so', "a, b"], "rt": 0.5})
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as writer:
        pd.DataFrame({"About": ["Run in May"]}).to_excel(writer, sheet_name="Notes", index=False)
        expected.to_excel(writer, sheet_name="Data", startrow=3, startcol=1, index=False)
        writer.sheets["Data"]["A1"] = "Experiment 1"
    assert read_table(tmp_path / "a.xlsx").to_dict("list") == expected.to_dict("list")


def test_dates_and_booleans_round_trip(tmp_path):
    table = pd.DataFrame({"word": ["a", "b"], "ok": [True, False], "id": ["1" * 23, "2"]})
    table["day"] = [datetime.datetime(2027, 1, day, 9, 30) for day in (4, 5)]
    table.to_excel(tmp_path / "a.xlsx", index=False)
    save_table(read_table(tmp_path / "a.xlsx"), tmp_path / "b.xlsx")
    expected, actual = (openpyxl.load_workbook(tmp_path / f"{n}.xlsx").active.values for n in "ab")
    assert list(actual) == list(expected)


def test_character_escapes_are_decoded(write_workbook):
    path = write_workbook([["text"], ["The old man_x000D_\nleft."]])
    assert read_table(path).text.tolist() == ["The old man\r\nleft."]


def test_number_stored_as_text_may_have_a_thousands_separator(write_workbook):
    for cell, expected in [("1.316", ["308", "1.316"]), (1.316, [308, 1.316])]:
        path = write_workbook([["word", "rt"], ["a", 308], ["b", cell]])
        assert read_table(path).rt.tolist() == expected


def test_merged_cells_fill_rows_but_not_columns(write_workbook):
    rows = [["Study 1"], ["item", "context", "sentence", "note"]]
    rows += [[1, "It rained.", "He left.", "a"], [], [None, None, "He sang."], [2, None, "He ran."]]
    table = read_table(write_workbook(rows, ["A1:D1", "A3:A5", "B3:B5", "C6:D6"]))
    assert table.to_dict("list") == {
        "item": [1, 1, 2],
        "context": ["It rained.", "It rained.", ""],
        "sentence": ["He left.", "He sang.", "He ran."],
        "note": ["a", "", ""],
    }


@pytest.mark.parametrize("cell", ["#NAME?", "#REF!", "#N/A", '=A2&" again"'])
def test_errors_and_formulas_without_values_are_bad_rows(write_workbook, cell):
    path = write_workbook([["sentence", "rt"], ["The porter left.", 300], [cell, cell]])
    table = read_table(path)
    assert table.isna().to_numpy().tolist() == [[False, False], [True, True]]
    assert table.rt[0] == 300
    with pytest.raises(UserError, match="Row 3"):
        read_stimuli(path)


@pytest.mark.parametrize("header", [["context", "sentence"], ["region1", "region2"]])
def test_error_in_an_optional_cell_is_a_bad_row(write_workbook, header):
    rows = [header, ["It rained.", "He left."], ["#REF!", "He sang."], [None, "He ran."]]
    with pytest.raises(UserError, match="Row 3: a cell has an error value"):
        read_stimuli(write_workbook(rows))


def test_cached_formula_values_are_read(write_workbook, tmp_path):
    path = write_workbook([["word", "note"], ["=B1", "=C1"]])
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as destination:
        for name in source.namelist():
            xml = source.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            xml = xml.replace("><f>B1</f><v>", ' t="str"><f>B1</f><v>gate')
            destination.writestr(name, xml.replace("><f>C1", ' t="str"><f>C1'))
    assert read_table(tmp_path / "b.xlsx").to_dict("list") == {"word": ["gate"], "note": [""]}


def test_formatted_empty_cells_do_not_widen_rows(write_workbook, monkeypatch):
    def colour_last_column(sheet):
        for cell in (sheet.cell(row, 16_384) for row in range(1, 5)):
            cell.fill = openpyxl.styles.PatternFill("solid", start_color="FFFF00")

    def record_widths(path, rows, *arguments):
        rows = list(rows)
        widths.extend(len(cells) for _, cells in rows)
        return build_grid(path, rows, *arguments)

    widths, build_grid = [], xlsx.build_grid
    monkeypatch.setattr(xlsx, "build_grid", record_widths)
    path = write_workbook([["word", "rt"], ["a", 1], ["b", 2]], edit_sheet=colour_last_column)
    assert read_table(path).to_dict("list") == {"word": ["a", "b"], "rt": [1, 2]}
    assert widths == [2, 2, 2, 0]


@pytest.mark.parametrize("is_merged", [False, True])
def test_repeated_xlsx_strings_count_towards_the_limit(write_workbook, monkeypatch, is_merged):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 1_000_000)
    rows = [["item", "text"], *([item, "a " * 10_000] for item in range(100))]
    with pytest.raises(UserError, match="when decompressed"):
        read_table(write_workbook(rows, ["B2:B101"] * is_merged))


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("store_schema", [False, True])
def test_parquet_dictionary_expansion_is_rejected(tmp_path, is_nested, store_schema):
    texts = pa.DictionaryArray.from_arrays([0] * 100_000, ["a " * 50_000])
    column = pa.ListArray.from_arrays(range(100_001), texts) if is_nested else texts
    pq.write_table(pa.table({"text": column}), tmp_path / "a.parquet", store_schema=store_schema)
    with pytest.raises(UserError, match="over 2,000,000,000 bytes when decompressed"):
        read_table(tmp_path / "a.parquet")


def test_parquet_prefix_expansion_is_rejected(tmp_path, monkeypatch):
    table, path = pa.table({"text": ["a " * 500] * 2000}), tmp_path / "a.parquet"
    pq.write_table(table, path, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    assert len(read_table(path)) == 2000
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 1_000_000)
    with pytest.raises(UserError, match="when decompressed"):
        read_table(path)


def test_parquet_with_nested_and_null_values(tmp_path):
    columns = {"text": ["a b", None], "tags": [["x"], None], "meta": [{"k": "v"}, None]}
    columns |= {"id": [2**60 + 1, None], "blob": [b"\xff", None], "empty": [None, None]}
    columns["pairs"] = pa.array([[("k", "v")], None], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    table = read_cells(tmp_path / "a.parquet", [], "utf-8", None)
    assert (list(table), table.id[1], table.meta[1]) == (list(columns), 2**60 + 1, {"k": "v"})
