"""Tables that are written as .xlsx, read back by openpyxl."""

import openpyxl
import pytest
from PIL import Image

import ovczsl
from ovczsl.collection.tagging.output import PICTURE, write_table
from ovczsl.collection.tagging.workbook import Picture
from ovczsl.inputs.tables import read_rows, unescaped
from tests.collection.test_label_tables import run
from tests.collection.test_lasting import shop
from tests.helpers import GROUPS


def pictured_rows(sheet):
    return [image.anchor._from.row for image in sheet._images]


def test_text_stays_text_and_scores_stay_numbers(tmp_path):
    texts = ["007", "=1+1", "'=x", "https://example.org", "a\x01b", "_x0001_", "<r>a</r>", "{=A1}"]
    write_table(tmp_path / "t.xlsx", {"id": "string", "score": "double"}, ({"id": t, "score": 0.5} for t in texts))
    rows = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows(min_row=2))
    assert {(row[1].data_type, row[1].hyperlink, row[2].value) for row in rows} == {("s", None, 0.5)}
    assert [unescaped(row.cells["id"]) for row in read_rows(tmp_path / "t.xlsx", [["id"]], ovczsl.OvczslError)] == texts
    with pytest.raises(ovczsl.OvczslError, match="32,767 characters"):
        write_table(tmp_path / "long.xlsx", {"id": "string"}, [{"id": "a" * 40_000}])
    assert not (tmp_path / "long.xlsx").exists()


def test_no_row_is_lost_past_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr("ovczsl.collection.tagging.workbook.ROWS_PER_SHEET", 2)
    monkeypatch.setattr("ovczsl.collection.tagging.workbook.MAX_THUMBNAILS", 3)
    Image.new("RGB", (300, 200)).save(tmp_path / "a.png")
    picture = Picture(str(tmp_path / "a.png"), (0.1, 0.1, 0.5, 0.5))
    write_table(tmp_path / "t.xlsx", {"id": "string"}, ({"id": name, PICTURE: picture} for name in "abcd"))
    sheets = openpyxl.load_workbook(tmp_path / "t.xlsx").worksheets
    assert [[cell.value for cell in sheet["B"]] for sheet in sheets] == [["id", "a", "b"], ["id", "c", "d"]]
    assert list(map(pictured_rows, sheets)) == [[1, 2], [1]]


def test_each_command_shows_its_photos_and_a_filled_sheet_is_stored(collection, photos, tmp_path, folder):
    table = shop(tmp_path, **{"007": 0, "=b": 1, "c": 2})
    collection.update(table, id_column="sku")
    collection.label({}, GROUPS)
    stored = tmp_path / "collection"
    run("review", stored, "--ask", 3, "--out", tmp_path / "ask.xlsx")
    book = openpyxl.load_workbook(tmp_path / "ask.xlsx")
    column = [cell.value for cell in book.active[1]].index("colour")
    for row in book.active.iter_rows(min_row=2):
        row[column].value = "red"
    book.save(tmp_path / "ask.xlsx")
    run("label", stored, tmp_path / "ask.xlsx")
    assert {key: words["colour"] for key, words in collection.labels().items()} == dict.fromkeys(
        ["007", "=b", "c"], "red"
    )
    run("label", stored, "--out", tmp_path / "labels.xlsx")
    ovczsl.tag(table, tmp_path / "files.xlsx", GROUPS, model=folder)
    ovczsl.tag(stored, tmp_path / "stored.xlsx", per_group=True)
    for name in ["ask", "labels", "files", "stored"]:
        assert pictured_rows(openpyxl.load_workbook(tmp_path / f"{name}.xlsx").active) == [1, 2, 3]
    for _ in range(2):
        rows = ovczsl.audit(stored, tmp_path / "audit.xlsx", overwrite=True)
    assert len(pictured_rows(openpyxl.load_workbook(tmp_path / "audit.xlsx").active)) == len(rows) > 0
    with pytest.raises(ovczsl.OvczslError, match="not as ovczsl writes it"):
        ovczsl.audit(stored, tmp_path / "labels.xlsx", overwrite=True)
