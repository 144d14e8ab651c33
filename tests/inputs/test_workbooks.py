"""Tables in .xlsx files. XlsxWriter makes them, and so is independent of the reader."""

import zipfile
from datetime import date, datetime

import openpyxl
import pytest
from xlsxwriter import Workbook

import ovczsl
from ovczsl.errors import DatasetError
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.scenes import table_of
from ovczsl.inputs.sources import list_photos
from ovczsl.inputs.tables import read_rows


def save(path, hidden=(), **sheets):
    with Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
            if name in hidden:
                sheet.hide()
    return path


def read(path):
    return list(read_rows(path, [["id"]], DatasetError))


def test_cells_are_the_text_that_people_see(tmp_path):
    cases = [
        ("007", "@", "007"),
        (7, "00000", "00007"),
        (123456, "000", "123456"),
        (42, '"SKU-"000\\-00', "SKU-000-42"),
        (12.0, "General", "12"),
        (1200, "#,##0.00", "1200"),
        (5, '0" kg"', "5"),
        (4006381333931, "General", "4006381333931"),
        (0.1 + 0.2, "General", "0.3"),
        (0.00001, "General", "0.00001"),
        (True, "General", "TRUE"),
        (date(2024, 2, 1), "dd/mm/yyyy", "2024-02-01"),
        (datetime(2024, 2, 1, 9, 30), "m/d/yy h:mm", "2024-02-01 09:30:00"),
        (" a_x1080_b\x01c ", "General", "a_x1080_b\x01c"),
    ]
    with Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["ID"])
        for line, (value, style, _) in enumerate(cases, start=1):
            sheet.write(line, 0, value, book.add_format({"num_format": style}))
        sheet.write_formula(30, 0, '="a"&"b"', None, "ab")
    assert [cells["id"] for _, cells in read(tmp_path / "t.xlsx")] == [text for *_, text in cases] + ["ab"]


def test_a_title_empty_rows_and_merged_cells(tmp_path):
    with Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B1:C1", "Spring")
        sheet.write_row("B3", ["id", "colour"])
        sheet.write_column("B5", ["a", "b", "c"])
        sheet.merge_range("C5:C6", "red")
    found = [(line, cells["id"], cells["colour"]) for line, cells in read(tmp_path / "t.xlsx")]
    assert found == [(5, "a", "red"), (6, "b", "red"), (7, "c", "")]


def test_the_sheet_that_is_meant(tmp_path):
    sheets = {"Notes": [["Hello"]], "Empty": [], "Old": [["id"], ["a"]], "Template": [["id"]], "New": [["id"], ["b"]]}
    assert read(save(tmp_path / "t.xlsx", ["Old"], **sheets)) == [(2, {"id": "b"})]
    with pytest.raises(DatasetError, match="several sheets that could be meant: 'Old', 'New'"):
        read(save(tmp_path / "t.xlsx", **sheets))
    with pytest.raises(DatasetError, match="line 2 has 'red' in a column with no name"):
        read(save(tmp_path / "t.xlsx", One=[["id"], ["a", "red"]]))


def test_a_formula_without_a_result_is_no_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id"])
    book.active.append(["=1+1"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(DatasetError, match="cell A2 has a formula that was never calculated"):
        read(tmp_path / "t.xlsx")


def test_files_that_cannot_be_read_name_their_cause(tmp_path, monkeypatch):
    good = save(tmp_path / "good.xlsx", One=[["id"], ["a"]])
    with zipfile.ZipFile(good) as whole, zipfile.ZipFile(tmp_path / "cut.zip", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: -30 if "sheet1" in name else None])
    for name, content, message in [
        ("t.xls", b"\xd0\xcf\x11\xe0", "is a .xls file"),
        ("t.xlsx", b"\xd0\xcf\x11\xe0", "has a password"),
        ("t.xlsx", good.read_bytes()[:-200], "is damaged"),
        ("t.xlsx", (tmp_path / "cut.zip").read_bytes(), "is damaged"),
        ("t.xlsx", b"", "is damaged"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(DatasetError, match=message):
            read(tmp_path / name)
    monkeypatch.setattr("ovczsl.inputs.workbooks.MAX_UNPACKED_BYTES", good.stat().st_size)
    with pytest.raises(DatasetError, match="past the limit"):
        read(good)


def test_sources_data_sets_and_vocabularies_take_a_workbook(tmp_path):
    (tmp_path / "a.jpg").touch()
    table = save(tmp_path / "Labels.xlsx", One=[["image", "attribute", "object"], ["a.jpg", "red", "car"]])
    assert [photo.cells for photo in list_photos(table).photos] == [{"attribute": "red", "object": "car"}]
    assert [photo.pair for photo in load_dataset(tmp_path).photos] == [("red", "car")]
    assert table_of(tmp_path) == table
    assert list(ovczsl.Vocabulary.load(table).objects) == ["car"]
    lists = save(tmp_path / "words.xlsx", One=[["attributes", "objects"], ["red", 911], ["blue"]])
    assert list(ovczsl.Vocabulary.load(lists).objects) == ["911"]
