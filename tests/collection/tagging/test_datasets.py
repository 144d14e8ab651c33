import csv
import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from pycocotools.coco import COCO

import ovczsl
from ovczsl.collection.tagging import datasets, files
from ovczsl.inputs.data.scenes import read_scenes
from ovczsl.inputs.images.decoder import decode
from ovczsl.inputs.images.headers import read_header
from tests.helpers import GROUPS
from tests.toy import write_rows

NAMES = ["a/1.jpg", "a/1.png", "a_1.jpg", "b/1.jpg", "turned.jpg"]


def save(path, seed=0, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    pixels = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    Image.fromarray(pixels).resize((80, 48), Image.Resampling.BILINEAR).save(path, exif=exif)


@pytest.fixture
def photos(tmp_path):
    for seed, name in enumerate(NAMES):
        save(tmp_path / "photos" / name, seed, 6 if "turned" in name else 1)
    (tmp_path / "photos/broken.jpg").write_text("no photo")
    return tmp_path / "photos"


@pytest.fixture
def export(photos, folder):
    def run(out, format, source=photos, **settings):
        settings = {"model": folder, "precision": "fp32", "min_score": 0, "describe": True} | settings
        return ovczsl.tag(source, photos.parent / out, GROUPS, format=format, **settings)

    return run


def upright(path):
    return ImageOps.exif_transpose(Image.open(path))


def listed(folder):
    return list(csv.DictReader((folder / "photos.csv").read_text().splitlines()))


@pytest.mark.filterwarnings("ignore:OpenCV")
@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_supervision_reads_back_the_photos_and_the_boxes_of_describe(export, model, tmp_path, format):
    import supervision  # It is slow to import, and only this test needs it.

    assert export("out", format) == ovczsl.TagSummary(photos=6, errors=1)
    out = tmp_path / "out"
    if format == "coco":
        dataset = supervision.DetectionDataset.from_coco(str(out / "images"), str(out / "annotations.json"))
    else:
        dataset = supervision.DetectionDataset.from_yolo(
            *(str(out / name) for name in ("images", "labels", "data.yaml"))
        )
    assert len(dataset) == 5
    [broken] = [row for row in listed(out) if row["error"]]
    assert broken["source"].endswith("broken.jpg") and not broken["file_name"]
    for row in listed(out):
        if row != broken:
            copy = out / "images" / row["file_name"]
            original, things = upright(row["source"]), model.describe(row["source"], GROUPS, min_score=0)
            assert np.abs(np.asarray(Image.open(copy), float) - np.asarray(original)).mean() < 3
            assert upright(copy).size == original.size
            found = dataset.annotations[str(copy)]
            assert [dataset.classes[kind] for kind in found.class_id] == [thing.object for thing in things] != []
            assert found.xyxy == pytest.approx(np.array([t.box for t in things]) * (2 * original.size), abs=0.01)


def test_pycocotools_and_our_own_reader_read_a_coco_file(export, photos, model, tmp_path):
    export("away/things.json", "coco")
    coco = COCO(tmp_path / "away/things.json")
    scenes = {path.resolve(): labels for path, labels in read_scenes(tmp_path / "away/things.json", "test").items()}
    assert [image["file_name"] for image in coco.imgs.values()] == NAMES
    assert [error["image"] for error in coco.dataset["errors"]] == [str(photos / "broken.jpg")]
    for number, image in coco.imgs.items():
        path = photos / image["file_name"]
        assert (image["width"], image["height"]) == upright(path).size
        things = model.describe(path, GROUPS, min_score=0)
        for thing, entry, label in zip(things, coco.imgToAnns[number], scenes[path], strict=True):
            words = {group: word for group, word in thing.words.items() if word}
            assert (entry["attributes"], coco.cats[entry["category_id"]]["name"]) == (words, thing.object)
            assert entry["score"] == pytest.approx(thing.score, abs=1e-4)
            assert label == (words, thing.object, pytest.approx(thing.box, abs=1e-4))


def test_a_group_of_which_no_word_fits_is_left_out(photos, tmp_path):
    rankings = {"colour": [{"name": "green", "score": 0.9}], "size": [{"name": "big", "score": 0.7}]}
    thing = {"object": "kite", "score": 0.8, "box": [0.25, 0.5, 1, 1], "attributes": rankings}
    row = {"image": "1", "path": str(photos / NAMES[0]), "digest": "", "error": None}
    rows = [row | {"things": [thing | {"words": {"colour": None, "size": "big"}}]}]
    with datasets.DatasetOutput("coco", tmp_path / "out.json", None).writing(rows, ["bag"], print, False):
        pass
    coco = COCO(tmp_path / "out.json")
    [entry] = coco.anns.values()
    assert (entry["attributes"], entry["attribute_scores"]) == ({"size": "big"}, {"size": 0.7})
    assert (entry["bbox"], coco.cats[entry["category_id"]]["name"]) == ([20, 24, 60, 24], "kite")


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tiff", "avif"])
def test_a_header_has_the_size_of_the_decoded_photo(ending, tmp_path):
    save(tmp_path / f"1.{ending}", orientation=8)
    assert read_header(str(tmp_path / f"1.{ending}")).size == decode(tmp_path / f"1.{ending}", 100).size == (48, 80)


def test_photos_without_things_stay_and_a_photo_of_two_rows_is_one_image(export, photos, tmp_path):
    export("none", "yolo", min_score=1)
    assert [path.read_text() for path in (tmp_path / "none/labels").iterdir()] == [""] * 5
    table = write_rows(
        photos / "shop.csv", [["image", "type"], [NAMES[0], "shirt"], [NAMES[1], "bag"], [NAMES[0], "bag"]]
    )
    assert export("two.json", "coco", table, known_column="type").photos == 2
    assert [len(entries) for entries in COCO(tmp_path / "two.json").imgToAnns.values()] == [2, 1]


def test_a_collection_is_exported_and_a_photo_that_has_gone_or_changed_is_reported(export, photos, folder, tmp_path):
    ovczsl.Collection.open(tmp_path / "shop", model=folder, precision="fp32").update(photos, vocabulary=GROUPS)
    (photos / "b/1.jpg").unlink()
    save(photos / "a/1.png", seed=9)
    assert export("out", "coco", tmp_path / "shop", min_score=None) == ovczsl.TagSummary(photos=6, errors=3)
    coco = COCO(tmp_path / "out/annotations.json")
    assert sorted(path.name for path in (tmp_path / "out/images").iterdir()) == sorted(
        image["file_name"] for image in coco.imgs.values()
    )
    assert (len(coco.imgs), len(coco.dataset["errors"])) == (3, 3)


def test_only_what_we_wrote_is_replaced(export, photos, tmp_path):
    def refused(out, format, message, **settings):
        before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
        with pytest.raises(ovczsl.OvczslError, match=message):
            export(out, format, **{"overwrite": True} | settings)
        assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before

    export("out", "coco")
    refused("out", "yolo", "--overwrite", overwrite=False)
    export("out", "yolo", overwrite=True)
    assert not (tmp_path / "out/annotations.json").exists()
    refused("out", "yolo", "0 of 1 photos", source=[photos / "broken.jpg"])
    refused("new", "yolo", "Not one photo", source=[photos / "broken.jpg"])
    (tmp_path / "out/labels/notes.txt").write_text("mine")
    refused("out", "yolo", "notes.txt was not written")
    (tmp_path / "out/labels/turned.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    refused("out", "yolo", "turned.txt has changed")
    shutil.copytree(photos, tmp_path / "theirs")
    refused("theirs", "yolo", "not as ovczsl writes it")
    (tmp_path / "theirs.json").write_text(json.dumps({"images": []}))
    refused("theirs.json", "coco", "not as ovczsl writes it")
    refused("photos/out", "yolo", "within the source")
    refused("new.json", "yolo", "Give a folder")
    refused("new", "voc", "coco, yolo or xmp")
    refused("new", "coco", "Add --describe", describe=False, min_score=None)


def test_a_stopped_export_leaves_nothing_and_goes_on(export, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(datasets, "decode", stop)
        export("out", "yolo")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.progress", "photos"]
    again, record = [], files.record
    monkeypatch.setattr(files, "record", lambda database, key, tags: (again.append(key), record(database, key, tags)))
    assert export("out", "yolo") == ovczsl.TagSummary(photos=6, errors=1)
    assert again == [str(tmp_path / "photos/broken.jpg")]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "photos"]
