import shutil

import pytest

import ovczsl
from ovczsl.cli.split import split
from ovczsl.inputs.data.scenes import Label, read_phases
from tests.helpers import ROOT, save_photo
from tests.toy import write_rows

COLOURS = ["red", "green", "blue", "=black", "white", "grey", "pink", "brown"]
THINGS = ["shirt", "bag", "hat", "shoe", "coat", "skirt", "belt", "scarf"]


@pytest.fixture(scope="module")
def things(tmp_path_factory):
    """Every fourth photo has a second thing. The last is empty, and the first has a copy."""
    folder = tmp_path_factory.mktemp("things")
    rows = [["image", "object", "Colour", "-size", "sku", "left", "top", "right", "bottom"]]
    for n in range(128):
        save_photo(folder / f"{n}.png", n)
        rows.append([f"{n}.png", THINGS[n % 8], COLOURS[n // 8 % 8], ["big", "small", ""][n % 3], n, 0, 0.25, 0.5, 1])
        if n % 4 == 0:
            rows.append([f"{n}.png", "shirt", "red", "", n, "", "", "", ""])
    shutil.copy(folder / "0.png", folder / "copy.png")
    save_photo(folder / "empty.png", 999)
    rows += [["copy.png", "bag", "red", *[""] * 6], ["empty.png", *[""] * 8]]
    write_rows(folder / "labels.csv", rows)
    return folder


def pairs_in(scenes):
    return {(word, one.object) for labels in scenes.values() for one in labels for word in one.attributes.values()}


def words_in(scenes):
    return {word for pair in pairs_in(scenes) for word in pair}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("open_vocabulary", [False, True])
def test_a_photo_keeps_all_its_rows_on_one_side(things, tmp_path, seed, open_vocabulary):
    split(things, tmp_path / "split", open_vocabulary, seed=seed, group_columns=["colour,-size"])
    phases = read_phases(tmp_path / "split", None)
    whole = read_phases(things, ["colour", "-size"])[None]
    assert sum(map(len, phases.values())) == len(whole)
    assert phases["train"] | phases["val"] | phases["test"] == whole
    assert all((things / "0.png" in part) == (things / "copy.png" in part) for part in phases.values())
    assert all(pairs_in(phases[phase]) - pairs_in(phases["train"]) for phase in ("val", "test"))
    assert (words_in(phases["train"]) < words_in(whole)) == open_vocabulary
    assert len(phases["train"]) > len(whole) * (0.28 if open_vocabulary else 0.55)


def test_the_split_trains_evaluates_and_splits_again(things, folder, tmp_path):
    split(things, tmp_path / "split", group_columns=["colour"])
    phases = read_phases(tmp_path / "split", None)
    assert ovczsl.train(tmp_path / "split", tmp_path / "model", model=folder, thin=True).photos == len(phases["train"])
    found = ovczsl.evaluate(tmp_path / "split", tmp_path / "model").to_dict()
    assert found["photos"] == len(phases["test"])
    split(tmp_path / "split", tmp_path / "again")
    assert (tmp_path / "again/labels.csv").read_text() == (tmp_path / "split/labels.csv").read_text()
    split(tmp_path / "split", tmp_path / "conventional", conventional=True)
    conventional = read_phases(tmp_path / "conventional", None)
    assert conventional.keys() == {"train", "test"}
    assert pairs_in(conventional["train"]) == pairs_in(phases["train"])


def test_a_stored_split_of_things_is_read_whole():
    photos = ROOT / "tests/stored/v1/photos"
    first = [Label({"colour": "red", "size": "+1"}, "coal", (0.1, 0.2, 0.5, 0.9)), Label({"colour": "blue"}, "snow")]
    expected = {"train": {photos / "1.png": first}, "test": {photos / "2.png": []}}
    assert read_phases(ROOT / "tests/stored/v7/split", None) == expected
