import shutil

import pytest
from PIL import Image
from typer.testing import CliRunner

import ovczsl
from ovczsl.auditing import cells
from ovczsl.cli import app
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.learn.learning import words_of
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.runs.photos import load_photos
from ovczsl.runs.plan import Plan
from ovczsl.training.labelled import embedded, read_photos
from ovczsl.training.registry import load_recipe
from tests import toy
from tests.helpers import save_labelled_photos

EXACT = {"device": "cpu", "precision": "fp32"}
MISTAKE = {"id": "1.png", "column": "attribute", "label": "blue", "suggestion": "red"}


@pytest.fixture
def mislabelled(toy_photos, tmp_path):
    photos = shutil.copytree(toy_photos, tmp_path / "photos")
    rows = toy.read_rows(photos / "labels.csv")
    rows[1][1] = "blue"
    toy.write_rows(photos / "labels.csv", rows)
    return photos


@pytest.fixture
def doubled(tmp_path):
    """Each photo N.png has a larger copy, N.jpg."""
    photos = save_labelled_photos(tmp_path / "photos", ["red", "green", "blue"], ["coal", "ice"], per_pair=5)
    header, *rows = toy.read_rows(photos / "labels.csv")
    copies = [[name.replace("png", "jpg"), *pair] for name, *pair in rows]
    for row, copy in zip(rows, copies, strict=True):
        Image.open(photos / row[0]).resize((96, 96), Image.Resampling.BILINEAR).save(photos / copy[0], quality=90)
    toy.write_rows(photos / "labels.csv", [header, *rows, *copies])
    return photos


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_a_data_sets_wrong_label_comes_first(mislabelled, folder, tmp_path):
    out = tmp_path / "audit.csv"
    sheet = tmp_path / "audit.html"
    said = run("audit", mislabelled, "--out", out, "--sheet", sheet, "--model", folder, "--precision", "fp32")
    header, *rows = toy.read_rows(out)
    assert header[:5] == [*MISTAKE, "score"]
    assert rows[0][:4] == list(MISTAKE.values())
    assert len(rows) == 2 * 78
    assert [float(row[4]) for row in rows] == sorted((float(row[4]) for row in rows), reverse=True)
    assert "156 labels, 1 of them" in said
    assert "<del>blue</del> → <ins>red</ins>" in sheet.read_text(encoding="utf-8")


def test_a_collection_is_audited_without_its_photos(mislabelled, folder, tmp_path):
    rows = toy.read_rows(mislabelled / "labels.csv")[1:]
    listed = toy.write_rows(mislabelled / "ids.csv", [["image", "sku"], *([row[0], f"<b>{row[0]}"] for row in rows)])
    collection = ovczsl.Collection.open(tmp_path / "collection", folder, **EXACT)
    collection.update(listed, id_column="sku")
    with pytest.raises(ovczsl.DatasetError, match="no labels"):
        ovczsl.audit(tmp_path / "collection", **EXACT)
    labels = {f"<b>{name}": {"colour": colour, "object": thing} for name, colour, thing, _ in rows}
    labels["<b>2.png"] = {"colour": "(none)"}
    labels["<b>3.png", "coal"] = {"colour": "green"}
    words = {"attributes": {"colour": [*toy.COLOURS, "pink"]}, "objects": list(toy.THINGS)}
    collection.label(labels, words | {"read_as": {"red": ["red", "lime"]}})
    shutil.rmtree(mislabelled)
    found = ovczsl.audit(tmp_path / "collection", sheet=tmp_path / "audit.html", **EXACT)
    assert len(found) == 2 * 78
    assert {(row["id"], row["thing"], row["label"], row["suggestion"]) for row in found[:3]} == {
        ("<b>1.png", None, "blue", "red"),
        ("<b>2.png", None, "(none)", "red"),
        ("<b>3.png", "coal", "green", "red"),
    }
    assert "&lt;b&gt;1.png" in (tmp_path / "audit.html").read_text(encoding="utf-8")


def test_things_and_whole_photos_keep_their_own_vectors(mislabelled, folder):
    header, *rows = toy.read_rows(mislabelled / "labels.csv")
    boxes = [[0, 0, 1, 1] if number in {0, 40} else [""] * 4 for number in range(len(rows))]
    rows[5][1] = ""
    edges = ["left", "top", "right", "bottom"]
    toy.write_rows(mislabelled / "labels.csv", [header + edges, *map(list.__add__, rows, boxes)])
    found = ovczsl.audit(mislabelled, model=folder, **EXACT)
    assert len(found) == 2 * 78 - 1
    assert {row["id"] for row in found if row["thing"]} == {"1.png", "41.png"}
    assert not [row for row in found if row["suggestion"] and row["column"] == "attribute" and not row["thing"]]


def test_duplicates_of_a_data_set_and_of_a_collection(doubled, folder, tmp_path):
    said = run("audit", doubled, "--duplicates", "--out", tmp_path / "copies.csv", "--sheet", tmp_path / "copies.html")
    header, *rows = toy.read_rows(tmp_path / "copies.csv")
    assert header[:2] == ["id", "group"]
    assert "60 photos in 30 group" in said
    assert len({(name.split(".")[0], group) for name, group, _ in rows}) == 30
    assert (tmp_path / "copies.html").read_text(encoding="utf-8").count("<img") == 60

    listed = toy.write_rows(
        doubled / "ids.csv",
        [["image", "sku"], *zip(["0.png", "1.png", "0.jpg", "2.png", "2.png"], "abcde", strict=True)],
    )
    ovczsl.Collection.open(tmp_path / "collection", folder, **EXACT).update(listed, id_column="sku")
    found = ovczsl.audit(tmp_path / "collection", duplicates=True)
    assert {row["id"]: row["group"] for row in found} == {"a": 1, "c": 1, "d": 2, "e": 2}


@pytest.mark.parametrize("duplicates", [False, True])
def test_a_bad_photo_is_refused_or_left_out(duplicates, doubled, folder):
    (doubled / "0.jpg").write_text("junk")
    with pytest.raises(ovczsl.DatasetError, match=r"Unreadable images \(1\)"):
        ovczsl.audit(doubled, duplicates=duplicates, model=folder, **EXACT)
    found = ovczsl.audit(doubled, duplicates=duplicates, model=folder, skip_bad_images=True, **EXACT)
    assert len(found) == (58 if duplicates else 118)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_only_an_audits_own_files_are_replaced(ending, tmp_path):
    photos = save_labelled_photos(tmp_path, ["red"], ["coal"], per_pair=2)
    labels = (photos / "labels.csv").read_bytes()
    shutil.copy(photos / "0.png", photos / "1.png")
    for _ in range(2):
        ovczsl.audit(photos, tmp_path / f"out.{ending}", duplicates=True, overwrite=True)
    with pytest.raises(ovczsl.OvczslError, match="already exists"):
        ovczsl.audit(photos, tmp_path / f"out.{ending}", duplicates=True)
    with pytest.raises(ovczsl.OvczslError, match="not as ovczsl writes it"):
        ovczsl.audit(photos, photos / "labels.csv", duplicates=True, overwrite=True)
    with pytest.raises(ovczsl.OvczslError, match="web page"):
        ovczsl.audit(photos, sheet=photos / "labels.csv", duplicates=True)
    assert (photos / "labels.csv").read_bytes() == labels


def test_too_many_words_are_refused(doubled, folder, monkeypatch):
    monkeypatch.setattr(cells, "MAX_WORDS", 4)
    with pytest.raises(ovczsl.DatasetError, match="5 words are past the limit of 4"):
        ovczsl.audit(doubled, model=folder, **EXACT)


def test_split_keeps_copies_on_one_side(doubled, tmp_path):
    assert "each kept on one side: 30" in run("split", doubled, "--out", tmp_path / "split")
    sides = {(photo.path.stem, photo.phase) for photo in load_dataset(tmp_path / "split").photos}
    assert len(sides) == 30
    assert {phase for _, phase in sides} == {"train", "val", "test"}


def test_train_keeps_copies_on_one_side(doubled, folder):
    options = LoadOptions(**EXACT)
    photos = load_photos(Plan(doubled, None, load_recipe(None, ["method=compcos", "keep=best"]), options))
    sides = {(photo.path.stem, photo.phase) for photo in photos.dataset.photos}
    assert len(sides) == 30
    assert sum(phase == "val" for _, phase in sides) == 6

    train, _ = read_photos(Plan(doubled, None, load_recipe(None, []), options))
    words = words_of([label for photo in train for label in photo.labels])
    names = embedded(train, words, Model.load(folder, options)).photos
    assert len(set(names)) == len({(photo.path.stem, name) for photo, name in zip(train, names, strict=True)}) == 30
