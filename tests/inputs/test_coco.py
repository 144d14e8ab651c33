import json

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import ovczsl
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.scenes import read_phases, read_scene_set, read_scenes
from tests.helpers import save_photo


def write_coco(file, *annotations, images=("1.png",), encoding="utf-8", **fields):
    file.parent.mkdir(parents=True, exist_ok=True)
    fields = {
        "images": [{"id": n, "file_name": name, "width": 200, "height": 100} for n, name in enumerate(images)],
        "categories": [{"id": 1, "name": "bag"}, {"id": 2, "name": "hat"}],
        "annotations": [
            {"id": 70 + n, "image_id": 0, "category_id": 1, "bbox": [20, 10, 80, 40]} | one
            for n, one in enumerate(annotations)
        ],
    } | fields
    file.write_text(json.dumps(fields, ensure_ascii=False), encoding)
    return file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_cvat_export(tmp_path, encoding):
    own = {"occluded": False, "rotation": 0.0, "track_id": 3}
    write_coco(
        tmp_path / "annotations/instances_default.json",
        {"attributes": own | {"Colour": "crème", "striped": True, "size": 38}},
        {"attributes": own | {"colour": "__undefined__", "striped": "false", "rotation": 90}, "image_id": "0"},
        {"iscrowd": 1, "category_id": 2, "bbox": [-3, 0, 206, 101]},
        images=["1.png", "2.png"],
        encoding=encoding,
    )
    photo = tmp_path / "images/default/1.png"
    photo.parent.mkdir(parents=True)
    save_photo(photo, 0)
    scenes, crowds, objects = read_scene_set(tmp_path, "test")
    assert scenes == {
        photo: [
            ({"Colour": "crème"}, "bag", pytest.approx((0.1, 0.1, 0.5, 0.5))),
            ({}, "bag", pytest.approx((0.2, 0, 0.4, 0.7))),
        ],
        photo.with_name("2.png"): [],
    }
    assert (crowds, objects) == ({photo: [({}, "hat", (0, 0, 1, 1))]}, ["bag", "hat"])
    ticked = [label.attributes for label in read_scenes(tmp_path, "test", ["Striped"])[photo]]
    assert ticked == [{"striped": "striped"}, {"striped": "not striped"}]


def test_a_roboflow_export(tmp_path):
    categories = [{"id": 0, "name": "shop", "supercategory": "none"}, {"id": 1, "name": "bag", "supercategory": "shop"}]
    for name in ("train", "valid"):
        write_coco(tmp_path / name / "_annotations.coco.json", {}, images=["1_jpg.rf.0a.jpg"], categories=categories)
    assert {phase: list(scenes) for phase, scenes in read_phases(tmp_path, None).items()} == {
        "train": [tmp_path / "train/1_jpg.rf.0a.jpg"],
        "val": [tmp_path / "valid/1_jpg.rf.0a.jpg"],
    }
    assert read_scene_set(tmp_path, "val").objects == read_scene_set(tmp_path / "train", "test").objects == ["bag"]
    with pytest.raises(ovczsl.DatasetError, match="no things in the split test"):
        read_scenes(tmp_path, "test")
    with pytest.raises(ovczsl.DatasetError, match="is a COCO data set"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_a_sideways_photo_as_it_is_stored_are_turned_with_it(tmp_path, orientation):
    pixels = np.zeros((100, 200), np.uint8)
    pixels[10:50, 20:80] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(tmp_path / "1.png", exif=exif)
    [[label]] = read_scenes(write_coco(tmp_path / "a.json", {"bbox": [20, 10, 60, 40]}), "test").values()
    turned = ImageOps.exif_transpose(Image.open(tmp_path / "1.png"))
    assert np.multiply(label.box, 2 * turned.size) == pytest.approx(turned.getbbox())


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"bbox": [150, 10, 100, 10]}, "leaves 1.png, which is 200 x 100"),
        ({"bbox": [201, 10, 1, 10]}, "leaves 1.png"),
        ({"bbox": [5, 5, 0, 10]}, "no area"),
        ({"bbox": [5, 5, 10]}, "not four numbers"),
        ({"bbox": [5, 5, 10, float("nan")]}, "bbox is unusable"),
        ({"image_id": 9}, "the image 9"),
        ({"category_id": 9}, "the category 9"),
        ({"category_id": None}, "category_id is unusable"),
        ({"attributes": ["red"]}, "not by name"),
    ],
)
def test_a_bad_annotation_is_named(tmp_path, entry, message):
    with pytest.raises(ovczsl.DatasetError, match=f"annotations.json, annotation 71: .*{message}"):
        read_scenes(write_coco(tmp_path / "annotations.json", {}, entry).parent, "test")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"categories": None}, "no list 'categories'"),
        ({"categories": [{"id": 1, "name": "bag"}, {"id": 1, "name": "hat"}]}, "category 1: Another category"),
        ({"annotations": [3]}, "at place 1 .* no JSON object"),
        ({"annotations": [{"image_id": 0, "category_id": 1, "bbox": [0.1, 0.1, 0.5, 0.5]}]}, "not as fractions"),
    ],
)
def test_a_bad_file(tmp_path, fields, message):
    with pytest.raises(ovczsl.DatasetError, match=message):
        read_scenes(write_coco(tmp_path / "a.json", {}, **fields), "test")


def test_training_learns_the_groups_of_a_coco_file(tmp_path, folder):
    names = [f"{n}.png" for n in range(4)]
    for seed, name in enumerate(names):
        save_photo(tmp_path / name, seed)
    things = [{"image_id": n, "attributes": {"colour": ["red", "blue"][n % 2], "occluded": True}} for n in range(4)]
    write_coco(tmp_path / "annotations.json", *things, {"iscrowd": 1, "category_id": 2}, images=names)
    ovczsl.train(tmp_path, tmp_path / "mine", model=folder, thin=True)
    [thing] = ovczsl.describe(tmp_path / "0.png", model=tmp_path / "mine", known=["bag"], precision="fp32")
    assert {word.name for word in thing.attributes["colour"]} == {"red", "blue"}
