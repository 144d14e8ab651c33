"""`ovczsl label`, and labels from the table that is indexed."""

import os
import shutil
import sys

import pytest
from typer.testing import CliRunner

import ovczsl
from ovczsl.cli import app
from ovczsl.collection.labels import Labels, read_labels
from ovczsl.collection.store import Store
from ovczsl.model.model import Model
from tests.collection.test_labels import read
from tests.collection.test_lasting import change, shop
from tests.helpers import GROUPS, ROOT
from tests.toy import write_rows


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "200"}, catch_exceptions=False).stdout


@pytest.fixture
def label(collection, tmp_path):
    """Stores a table with this text."""

    def store(text, *arguments, name="labels.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return run("label", tmp_path / "collection", tmp_path / name, *arguments)

    return store


@pytest.fixture
def catalogue(collection, photos, tmp_path):
    collection.update(shop(tmp_path, a=0, b=1, c=2), id_column="sku")
    collection.label({}, GROUPS)
    return collection


def test_a_sheet_of_guesses_is_stored_without_a_model(catalogue, label, tmp_path, monkeypatch):
    monkeypatch.delattr(Model, "load")
    header = "id,image,Object,object_score,colour,colour_score,format_version\n"
    assert "3 added, 0 changed" in label(f"{header}a,x.png,Shirt,0.9,red,0.5,1\nb,,,,RED,,1\nc,,,,,,1\nb,,,,red,,1\n")
    said = label("id;SKU;thing;colour\n1;a;;blue\n2;b;;(Remove)\n3;c;bag;green\n")
    assert "1 added, 1 changed, 1 taken back" in said
    assert catalogue.labels() == {"a": {"object": "shirt", "colour": "blue"}, ("c", "bag"): {"colour": "green"}}
    summary = " ".join(run("label", tmp_path / "collection").split())
    assert "Labelled photos: 1. Labelled things: 1." in summary
    assert "colour 2 blue 1, green 1" in summary


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,colour\na,red\nx,red\n", "line 3: The collection has no photo with the id 'x'"),
        ("id,colour\na,red\n,red\n", "line 3: The row has labels, but no id"),
        ("id,colour\na,red\n\nb,bleu\n", "line 4: 'bleu' .* nearest is 'blue'"),
        ("id,colour,price\na,red,\nb,red,9\n", "line 3: The column 'price' is unknown"),
        ("id,object,sleeves\na,shirt,\nb,bag,\nb,,sleeveless\n", "line 4: The group 'sleeves' does not apply"),
        ("id,colour\na,red\nb,red\na,blue\n", "line 4: Its colour is 'blue', but 'red' at .*line 2"),
        ("id,colour\na,red\na,(remove)\n", r"line 3: Its colour is taken back, but 'red'"),
        ("id,,colour,,object\na,blue,red,,bag\n", "column with no name"),
        ("id,colour,format_version\na,red,2\n", "line 2: It has format version 2"),
        ("id,image\na,0.png\n", "no column of labels"),
        ("image,colour\nphotos/0.png,red\n", "lacks id"),
        ('{"id": "a", "colour": "red"}\n{"id"\n', "line 2 is not JSON"),
        ('{"id": "a", "colour": ["red"]}\n', "line 1 is no row of labels"),
    ],
)
def test_a_bad_table_is_refused_whole(text, message, catalogue, label):
    with pytest.raises(ovczsl.OvczslError, match=message):
        label(text, name="labels.jsonl" if text.startswith("{") else "labels.csv")
    assert catalogue.labels() == {}


def test_a_sheet_from_tag_teaches_but_is_no_fair_sample(catalogue, label, tmp_path):
    label("id,object,object_score\na,shirt,0.9\n")
    label("id,object\nb,shirt\n")
    assert [one.is_chosen for one in read(Store(tmp_path / "collection"), read_labels)] == [True, False]


def test_an_id_is_found_in_either_form_of_its_accents_and_a_lone_score_is_passed_over(catalogue, label, tmp_path):
    catalogue.update(shop(tmp_path, **{"\u00c5": 0, "e\u0301": 1, "007": 2}))
    label("id,colour,sleeves_score\nA\u030a,red,0.5\n\u00e9,blue,0.5\n")
    assert catalogue.labels() == {"\u00c5": {"colour": "red"}, "e\u0301": {"colour": "blue"}}
    with pytest.raises(ovczsl.DatasetError, match="leading zeros"):
        label("id,colour\n7,red\n")


def test_without_ids_a_photo_is_found_by_any_path_to_it(collection, photos, label, tmp_path):
    collection.update(photos)
    label("id,image,colour\n17,photos/0.png,red\n18,photos/../photos/1.png,blue\n")
    label("id,colour\nphotos\\2.png,green\n")
    with pytest.raises(ovczsl.DatasetError, match=r"line 2: .* 'photos/9\.png'"):
        label("image,colour\nphotos/9.png,red\n")
    colours = enumerate(["red", "blue", "green"])
    assert collection.labels() == {str(photos / f"{n}.png"): {"colour": colour} for n, colour in colours}


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_an_export_takes_the_labels_to_another_encoder(ending, has_ids, collection, photos, folders, tmp_path, caplog):
    ids = ["007", "=1+1", '\'é, "b"', "gone"]
    source = shop(tmp_path, **{its_id: number for number, its_id in enumerate(ids)})
    if not has_ids:
        odd = photos / (os.fsdecode(b"caf\xe9.png") if sys.platform == "linux" else "café.png")
        source = photos
        ids = [str(photos / "0.png"), str(photos / "1.png"), str((photos / "2.png").rename(odd)), str(photos / "3.png")]
    id_column = "sku" if has_ids else None
    old = Store(tmp_path / "collection")
    collection.update(source, id_column=id_column)
    Labels(old).note_asked({2: True})
    labels = {
        ids[0]: {"object": "-x", "@size": "007"},
        ids[1]: {"object": "(none)"},
        (ids[2], "hat"): {"@size": "big"},
    }
    collection.label(labels | {ids[3]: {"object": "hat"}})
    (photos / "3.png").unlink()
    source = shop(tmp_path, **{its_id: number for number, its_id in enumerate(ids[:3])}) if has_ids else source
    collection.update(source)
    with pytest.raises(ovczsl.ModelError, match=r"ovczsl label .* --out"):
        ovczsl.Collection.open(old.folder, folders["clip"], "cpu", "fp32")

    out = tmp_path / f"labels.{ending}"
    run("label", old.folder, "--out", out)
    with pytest.raises(ovczsl.OvczslError, match="already exists"):
        run("label", old.folder, "--out", out)
    assert "0 added, 0 changed" in run("label", old.folder, out)
    new = ovczsl.Collection.open(tmp_path / "new", folders["clip"], "cpu", "fp32")
    new.update(source, id_column=id_column)
    run("label", tmp_path / "new", out)
    assert new.labels() == labels
    assert [label.id for label in read(Store(tmp_path / "new"), read_labels) if label.is_chosen] == [ids[1]]
    assert "set aside and are not here: 1" in caplog.text


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_a_stored_export_is_read_whole(ending, tmp_path):
    stored = ROOT / "tests/stored"
    original = Store(shutil.copytree(stored / "v5/collection", tmp_path / "original"))
    store = Store(shutil.copytree(stored / "v4/collection", tmp_path / "unlabelled"))
    run(
        "label",
        store.folder,
        stored / f"v5/labels.{ending}",
        "--group",
        "colour=red,Pink",
        "--group",
        "size=big",
        "-o",
        "coal,ice",
    )
    assert read(store, read_labels) == read(original, read_labels)


@pytest.mark.parametrize("setting", ["encoder", "vocabulary"])
def test_the_labels_of_a_damaged_collection_are_exported_as_its_error_says(setting, collection, photos, tmp_path):
    collection.update(photos)
    collection.label({photos / "0.png": {"colour": "red"}})
    change(tmp_path / "collection", f"UPDATE settings SET value = '[' WHERE name = '{setting}'")
    with pytest.raises(ovczsl.OvczslError, match="ovczsl label FOLDER --out"):
        collection.update(photos)
    run("label", tmp_path / "collection", "--out", tmp_path / "saved.csv")
    assert ",red," in (tmp_path / "saved.csv").read_text()


def products(tmp_path, *rows):
    header = ["sku", "image", "Category", "colour", "sleeves"]
    return write_rows(
        tmp_path / "shop.csv", [header, *([sku, f"photos/{ord(sku) - 97}.png", *rest] for sku, *rest in rows)]
    )


def test_a_source_changes_its_own_labels_and_no_others(collection, photos, tmp_path, caplog):
    columns = ["object=category", "colour", "sleeves"]
    source = products(tmp_path, ("a", "shirt", "red", "sleeveless"), ("b", "shirt", "red", ""), ("c", "", "red", ""))
    run(
        "index",
        source,
        "--out",
        tmp_path / "collection",
        "--id-column",
        "sku",
        "--label-columns",
        ",".join(columns),
        "--precision",
        "fp32",
    )
    collection.label({"b": {"object": "bag"}, "c": {"colour": "red"}}, GROUPS)
    source = products(tmp_path, ("a", "bag", "", ""), ("b", "shirt", "blue", "sleeveless"), ("c", "bag", "blue", ""))
    collection.update(source, label_columns=columns)
    assert collection.labels() == {
        "a": {"object": "bag", "colour": "red"},
        "b": {"object": "bag", "colour": "blue"},
        "c": {"object": "bag", "colour": "red"},
    }
    assert "by hand, which stays: 3. The first is the object 'shirt' at" in caplog.text


def test_a_bad_label_of_a_source_is_refused_before_any_photo_is_read(collection, photos, tmp_path, decoded):
    source = products(tmp_path, ("a", "shirt", "red", ""), ("b", "shirt", "redd", ""))
    with pytest.raises(ovczsl.VocabularyError, match="line 3: 'redd'"):
        collection.update(source, vocabulary=GROUPS, label_columns="colour")
    with pytest.raises(ovczsl.DatasetError, match="no column 'colour'"):
        collection.update(photos, label_columns=["colour"])
    assert (decoded, len(collection)) == ([], 0)
    collection.update(source, label_columns="colour")
    assert collection.labels() == {str(photos / "0.png"): {"colour": "red"}, str(photos / "1.png"): {"colour": "redd"}}
