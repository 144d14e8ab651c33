import pytest

from ovczsl import Hit, Hits
from ovczsl.collection import sheet
from ovczsl.collection.captions import captions_of
from tests.helpers import APPLE


@pytest.mark.parametrize(
    ("matches", "verdict", "labels"),
    [([0.9, 0.1], "1 found, and 1 more", ["<b>cat", "no match"]), ([0.4], "Nothing matches.", ["no match"])],
)
def test_a_near_miss_is_neither_counted_nor_labelled_as_found(tmp_path, monkeypatch, matches, verdict, labels):
    drawn = []
    monkeypatch.setattr(sheet, "draw_boxes", lambda photo, labelled: drawn.append(labelled[0][1]) or photo)
    hits = Hits([Hit("<i>", str(APPLE), 0.3, (0, 0, 1, 1), match) for match in matches], "things")
    sheet.write_sheet(tmp_path / "hits.html", "<b>cat", hits)
    page = (tmp_path / "hits.html").read_text()
    assert drawn == labels
    assert f'"verdict">{verdict}' in page
    assert "The things in the photos were ranked" in page
    assert "<i>" not in page
    assert "<b>cat" not in page


def test_photos_of_one_name_get_different_captions():
    paths = ["/shop/red/new/1.jpg", "/shop/blue/new/1.jpg", "/shop/1.jpg"]
    hits = [*(Hit(path, path, 0) for path in paths), Hit("sku/7", "/other/1.jpg", 0)]
    assert captions_of(hits) == ["red/new/1.jpg", "blue/new/1.jpg", "1.jpg", "sku/7"]
    assert captions_of(hits[:1]) == ["1.jpg"]
