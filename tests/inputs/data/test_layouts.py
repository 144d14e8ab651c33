import json
import os
import pickle
import shutil
from collections import Counter

import pytest
import torch

from ovczsl import DatasetError
from ovczsl.inputs.data.checks import review
from ovczsl.inputs.data.dataset import GROUPS, PHASES
from ovczsl.inputs.data.layouts import load_dataset
from tests.helpers import real_data, save_photo

EXPECTED = [("images/a.png", ("dark red", "coffee cup"), "train"), ("images/b c.png", ("dark red", "Hat"), "val")]


def contents(dataset):
    return [(photo.path.relative_to(dataset.root).as_posix(), photo.pair, photo.phase) for photo in dataset.photos]


def save_field_layout(root, pairs, rows, folder="compositional-split-natural", **save_options):
    (root / folder).mkdir(parents=True)
    for phase, text in pairs.items():
        (root / folder / f"{phase}_pairs.txt").write_text(text)
    name = f"metadata_{folder}.t7" if "val" in pairs else "metadata.t7"
    torch.save(
        [dict(zip(("image", "attr", "obj", "set"), row, strict=False)) for row in rows], root / name, **save_options
    )


@pytest.mark.parametrize(
    "text",
    [
        "image,attribute,object,split\nimages/a.png,dark red,coffee cup,train\nimages/b c.png,dark red,Hat,val\n",
        "\ufeffMy photos;;\r\n\r\nSplit;OBJECT;Image;Attribute\r\nTrain;coffee cup;images\\a.png;dark red\r\n;;;\r\n"
        "Validation;Hat;images\\b c.png; Dark  Red\r\n",
        "image\tattribute\tobject\tsplit\n"
        "C:\\Users\\me\\images\\a.png\tdark red\tcoffee cup\ttrain\nb c.png\tdark red\tHat\tval",
    ],
)
def test_labels_as_people_save_them(tmp_path, text):
    for number, (name, *_) in enumerate(EXPECTED):
        save_photo(tmp_path / name, number)
    (tmp_path / "Labels.CSV").write_bytes(text.encode())
    assert contents(load_dataset(tmp_path)) == contents(load_dataset(tmp_path / "Labels.CSV")) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,attribute,object\na.png,red,\nb.png,,hat", r"Empty cells \(2\): attribute on line 3; object on line 2"),
        ("image,attribute,object,split\na.png,red,hat,train\nb.png,red,hat,", "split on line 3"),
        ("image,attribute,object,split\na.png,red,hat,holdout", "'holdout' on line 2"),
        ("file,colour,thing\na.png,red,hat", "no header"),
        ("image,attribute,object\n", "no labelled photos"),
    ],
)
def test_unclear_labels(tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(DatasetError, match=message):
        load_dataset(tmp_path)


def test_pair_folders(tmp_path):
    for name in [
        "dark red_coffee cup/a.JPG",
        "Dark Red_hat/2024/b.png",
        "loose.png",
        "Dark Red_hat/notes.txt",
        ".cache/c.png",
    ]:
        save_photo(tmp_path / name, 0)
    (tmp_path / "old_shoe").mkdir()
    dataset = load_dataset(tmp_path)
    assert [photo.pair for photo in dataset.photos] == [("Dark Red", "hat"), ("Dark Red", "coffee cup")]
    assert "(2)" in dataset.warnings[0]
    assert dataset.warnings[1] == "Pairs with no photo (1): old_shoe"
    save_photo(tmp_path / "dark_red_apple/a.png", 0)
    with pytest.raises(DatasetError, match="dark_red_apple"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("zipped", [True, False])
def test_the_fields_layout_and_its_quirks(tmp_path, zipped):
    rows = [
        ("old_car/1.jpg", "old", "car", "train"),
        ("2.jpg", "light blue", "traffic light", "anything"),
        ("3.jpg", "NA", "car", "NA"),
        ("4.jpg", "wet", "car", "val"),
    ]
    pairs = {"train": "old car\n\n", "val": "old car\r\nold\ttree\r\n", "test": "light blue+traffic light\n"}
    save_field_layout(tmp_path, pairs, rows, _use_new_zipfile_serialization=zipped)
    save_photo(tmp_path / "images/old car/1.jpg", 0)
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == [
        ("images/old car/1.jpg", ("old", "car"), "train"),
        ("images/2.jpg", ("light blue", "traffic light"), "test"),
    ]
    warnings = "\n".join(review(dataset, [], skip_bad_images=False))
    for message in ["NA (1)", "outside the pair lists (1): wet car", "no photo (1): old tree", "does not need (1)"]:
        assert message in warnings


def test_pickled_code_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "MIT_splits.pkl").write_bytes(pickle.dumps({"sa_so_tr": Trap()}))
    save_field_layout(tmp_path, dict.fromkeys(PHASES, "a b"), [("x", Trap(), "b", "train")])
    for name in ("MIT_splits.pkl", "compositional-split-natural"):
        with pytest.raises(DatasetError, match="never run"):
            load_dataset(tmp_path / name)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(DatasetError, match="several splits"):
        load_dataset(tmp_path)


@pytest.mark.slow
def test_ut_zappos():
    dataset = load_dataset(real_data("ut-zappos"))
    assert Counter(photo.phase for photo in dataset.photos) == {"train": 22_998, "val": 3_214, "test": 2_914}
    assert (len(dataset.attributes), len(dataset.objects), len(dataset.pairs)) == (16, 12, 116)
    assert all(photo.path.is_file() for photo in dataset.photos)


@pytest.mark.parametrize(("name", "release"), [("mit-states", "MIT"), ("c-gqa", "CGQA"), ("vaw-czsl", "VAW")])
@pytest.mark.slow
def test_the_published_open_vocabulary_splits(name, release, tmp_path):
    expected = json.loads((real_data("splits") / f"{name}.json").read_text())
    shutil.copytree(real_data("published") / "ov-czsl" / release, tmp_path, dirs_exist_ok=True)
    pairs = {
        tuple(pair)
        for group in [expected["train"], *expected["val"].values(), *expected["test"].values()]
        for pair in group
    }
    if release == "MIT":
        for attribute, thing in pairs:
            (folder := tmp_path / "images" / f"{attribute} {thing}").mkdir(parents=True)
            for number in range(6):
                (folder / f"{number}.jpg").touch()
    elif release == "VAW":
        rows = [
            (f"{n}-{a}-{o}.jpg", a.replace("_", " "), o.replace("_", " "), "train") for a, o in pairs for n in range(6)
        ]
        save_field_layout(tmp_path, dict.fromkeys(PHASES, ""), rows)

    dataset = load_dataset(tmp_path / f"{release}_splits.pkl")
    assert sorted(dataset.seen_attributes) == expected["seen_attrs"]
    assert sorted(set(dataset.attributes) - dataset.seen_attributes) == expected["unseen_attrs"]
    assert sorted(dataset.seen_objects) == expected["seen_objs"]
    assert sorted(set(dataset.objects) - dataset.seen_objects) == expected["unseen_objs"]
    assert dataset.listed["train"] == set(map(tuple, expected["train"]))
    counts = Counter(photo.phase for photo in dataset.photos)
    for phase in ("val", "test"):
        for group in GROUPS:
            assert {p for p in dataset.listed[phase] if dataset.group_of(p) == group} == set(
                map(tuple, expected[phase][group])
            )
        if release != "CGQA":
            assert counts[phase] == sum(
                len(listed) * (1 if group == "AO" else 6) for group, listed in expected[phase].items()
            )
    if release == "CGQA":
        assert counts == {"train": 16_820, "val": 9_077, "test": 13_401}
        assert sum(photo.pair not in dataset.listed["val"] for photo in dataset.photos_of("val")) == 98


@pytest.mark.parametrize(
    ("folder", "words", "pairs"),
    [
        ("c-gqa/compositional-split-natural", (413, 674), (5592, 1811)),
        ("mit-states/compositional-split", (115, 245), (1262, 700)),
    ],
)
@pytest.mark.slow
def test_the_published_pair_lists(folder, words, pairs, tmp_path):
    source = real_data("published") / folder
    lists = {path.name.partition("_")[0]: path.read_text() for path in source.iterdir()}
    rows = [(f"{phase}.jpg", *lists[phase].split()[:2], *[phase][: "val" in lists]) for phase in ("train", "test")]
    save_field_layout(tmp_path, lists, rows, source.name)
    dataset = load_dataset(tmp_path)
    assert (len(dataset.attributes), len(dataset.objects)) == words
    assert (len(dataset.listed["train"]), len(dataset.listed["test"])) == pairs
    assert [photo.phase for photo in dataset.photos] == ["train", "test"]
