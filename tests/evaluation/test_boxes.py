import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import ovczsl
from ovczsl.evaluation.boxes import BoxedPhoto, Found, box_figures
from ovczsl.evaluation.scenes import average_precision
from ovczsl.inputs.data.scenes import Label
from ovczsl.scenes import index
from tests.helpers import save_photo
from tests.inputs.test_coco import write_coco

LEFT, RIGHT = (0, 0, 0.4, 1), (0.6, 0, 1, 1)
WORDS = {"attributes": {"colour": ["blue", "red"]}, "objects": ["bag", "hat"]}
BOXES = [[0, 0, 200, 100], [20, 10, 160, 80], [10, 10, 20, 10]]


def test_figures_worked_out_on_paper():
    cups = [Label({}, "cup", LEFT), Label({}, "cup", RIGHT)]
    found = [Found("cup", 0.9, LEFT), Found("cup", 0.7, LEFT), Found("cup", 0.3, RIGHT), Found("cup", 0.05, RIGHT)]
    in_crowd = BoxedPhoto([], [Label({}, "cup", (0, 0, 1, 1))], [Found("cup", 0.95, LEFT)])
    unboxed = BoxedPhoto([Label({}, "cup")], [], [Found("cup", 0.99, LEFT)])
    ap = (51 + 50 * 2 / 3) / 101
    assert box_figures([BoxedPhoto(cups, [], found), in_crowd, unboxed]) == pytest.approx(
        {"ap50": ap, "ap": ap, "boxed": 0.5, "box_precision": 0.5, "calibration_error": (0.1 + 0.7 + 0.7) / 3}
    )
    assert box_figures([BoxedPhoto(cups, [], [])])["ap"] == 0
    assert set(box_figures([unboxed]).values()) == {None}


@pytest.fixture
def labelled(tmp_path):
    names = [f"{n}.png" for n in range(6)]
    for seed, name in enumerate(names):
        save_photo(tmp_path / name, seed)
    things = [
        {"image_id": n, "category_id": 1 + n % 2, "bbox": BOXES[n % 3], "area": 1, "iscrowd": 0}
        | {"attributes": {"colour": "red" if n < 4 else "blue"}}
        for n in range(6)
    ]
    return COCO(write_coco(tmp_path / "annotations.json", *things, images=names, info={}))


def test_ap_is_that_of_pycocotools_on_the_things_of_describe(labelled, folder, model, tmp_path):
    evaluation = ovczsl.evaluate(tmp_path, folder, precision="fp32", finder="patches")
    results = [
        {"image_id": n, "category_id": 1 + (thing.object == "hat"), "score": thing.score}
        | {"bbox": [200 * left, 100 * top, 200 * (right - left), 100 * (bottom - top)]}
        for n in range(6)
        for thing in model.describe(tmp_path / f"{n}.png", WORDS, min_score=0.02)
        for left, top, right, bottom in [thing.box]
    ]
    theirs = COCOeval(labelled, labelled.loadRes(results), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    ours = evaluation.to_dict()["describe"]
    assert [ours["ap"], ours["ap50"]] == pytest.approx(theirs.stats[:2]) and ours["ap"] > 0
    assert "AP at IoU 0.5" in ovczsl.write_report([evaluation], tmp_path / "report").read_text()


def test_with_boxes_given_nothing_is_looked_for(labelled, folder, model, tmp_path):
    evaluation = ovczsl.evaluate(tmp_path, folder, precision="fp32", boxes_given=True)
    reds = []
    for entry in labelled.anns.values():
        x, y, width, height = entry["bbox"]
        given = {"known": [labelled.cats[entry["category_id"]]["name"]]}
        given["boxes"] = [(x / 200, y / 100, (x + width) / 200, (y + height) / 100)]
        [thing] = model.describe(tmp_path / f"{entry['image_id']}.png", WORDS, **given)
        reds += [word.score for word in thing.attributes["colour"] if word.name == "red"]
    reds, is_red = np.array(reds), np.arange(6) < 4
    mean = (average_precision(reds, is_red) + average_precision(1 - reds, ~is_red)) / 2
    fields = evaluation.to_dict()
    expected = {"things": 6, "accuracy": np.mean((reds > 0.5) == is_red), "map": mean}
    assert fields["describe"]["boxes_given"] == {"colour": pytest.approx(expected)}
    assert (fields["finder"], fields["describe"]["ap50"], fields["describe"]["presence_f1"]) == (None, None, None)
    assert "colour, 6 things" in ovczsl.write_report([evaluation], tmp_path / "report").read_text()


def test_things_whose_attributes_nobody_reads_get_no_crops(folder, tmp_path, monkeypatch):
    save_photo(tmp_path / "1.png", 0)
    write_coco(tmp_path / "annotations.json", {}, {"category_id": 2, "attributes": {"colour": "red"}})
    cropped, real = [], index.with_crops
    monkeypatch.setattr(index, "with_crops", lambda *given: cropped.extend(given[2]) or real(*given))
    ovczsl.evaluate(tmp_path, folder, precision="fp32")
    assert [thing.object for thing in cropped] == ["hat", "hat"]  # As known, and in its box.
