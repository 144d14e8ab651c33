import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovczsl import DatasetError
from ovczsl.inputs.data.dataset import GROUPS, Dataset, Photo
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.splitting import conventional_split, open_vocabulary_split, standard_split
from tests.helpers import run_cli, save_labelled_photos


def grid(attributes, objects, photos_per_pair):
    pairs = [(a, o) for a in attributes for o in objects]
    return Dataset(Path(), [Photo(Path(f"{a}-{o}-{n}"), (a, o)) for a, o in pairs for n in range(photos_per_pair())])


def names(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


@given(st.integers(0, 10**6), st.sampled_from([standard_split, open_vocabulary_split]))
def test_any_split_keeps_every_photo_and_ignores_their_order(seed, make):
    random = np.random.default_rng(seed)
    source = grid(names("a", 7), names("o", 9), lambda: random.integers(9))
    split = make(source, seed)
    assert sorted(photo[:2] for photo in split.photos) == sorted(photo[:2] for photo in source.photos)
    assert split.listed["val"] & split.listed["test"] <= split.listed["train"]
    assert split == make(Dataset(Path(), source.photos[::-1]), seed) != make(source, seed + 1)
    if make is standard_split:
        assert (sorted(split.seen_attributes), sorted(split.seen_objects)) == (source.attributes, source.objects)


@given(st.integers(0, 10**6), st.sampled_from([standard_split, open_vocabulary_split]))
def test_near_duplicates_stay_together_and_move_nothing_else(seed, make):
    source = grid(names("a", 5), names("o", 6), lambda: 8)
    drawn = np.random.default_rng(seed).permutation(len(source.photos))[:30].reshape(-1, 3)
    groups = [[source.photos[number].path for number in group] for group in drawn]
    plain = make(source, seed)
    split = make(source, seed, groups)
    assert split.listed["train"] == plain.listed["train"]
    assert {photo.path for photo in set(split.photos) - set(plain.photos)} <= set().union(*groups)
    for made in (split, conventional_split(split, groups)):
        phases = {photo.path: photo.phase for photo in made.photos}
        assert all(len({phases[path] for path in group}) == 1 for group in groups)


def test_a_pair_whose_photos_are_all_copies_stays_seen():
    source = grid(names("a", 5), names("o", 6), lambda: 4)
    groups = [[photo.path for photo in source.photos if photo.pair == pair] for pair in source.pairs]
    assert standard_split(source, 0, groups).listed["train"] == standard_split(source, 0).listed["train"]


def test_small_pairs_still_give_seen_photos_to_val_and_test():
    split = standard_split(grid(names("a", 5), names("o", 10), lambda: 4), seed=0)
    counts = Counter((photo.phase, split.group_of(photo.pair)) for photo in split.photos)
    assert counts == {
        ("train", "AO"): 112,
        ("val", "AO"): 24,
        ("test", "AO"): 24,
        ("val", "(AO)*"): 16,
        ("test", "(AO)*"): 24,
    }


def test_open_vocabulary_ratios():
    split = open_vocabulary_split(grid(names("a", 20), names("o", 40), lambda: 12), seed=0)
    assert (len(split.seen_attributes), len(split.seen_objects), len(split.listed["train"])) == (15, 30, 360)
    for phase, expected in [("val", [89, 40, 67, 67, 22]), ("test", [109, 50, 83, 83, 28])]:
        counts = Counter(split.group_of(photo.pair) for photo in split.photos_of(phase))
        assert [counts[group] for group in GROUPS] == [2 * expected[0], *(12 * count for count in expected[1:])]


def test_imagenet_classes_stay_seen():
    source = grid(names("a", 4), ["Sandals", "traffic_light", "banana", "kurta"], lambda: 1)
    assert all(open_vocabulary_split(source, seed).seen_objects == set(source.objects) - {"kurta"} for seed in range(5))


def test_too_few_photos():
    with pytest.raises(DatasetError, match="too few"):
        standard_split(grid(["a"], ["x", "y"], lambda: 1), seed=0)
    assert "undefined" in standard_split(grid(["a"], ["x", "y"], lambda: 10), seed=0).warnings[0]


@pytest.mark.slow
def test_the_command_writes_a_data_set_that_can_move(tmp_path):
    attributes = ["=1+1", "'quoted", 'dark, "red"']
    photos = save_labelled_photos(tmp_path / "a/photos", attributes, ["-x", "@y", "grün"], per_pair=4)
    done = run_cli("split", photos, "--out", tmp_path / "a/split")
    assert "new pair of seen words" in done.stdout
    with (tmp_path / "a/split/labels.csv").open(encoding="utf-8") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)
    expected = standard_split(load_dataset(photos), seed=0)
    assert load_dataset(tmp_path / "a/split") == expected
    assert "already exists" in run_cli("split", photos, "--out", tmp_path / "a/split").stderr

    assert load_dataset(shutil.copytree(tmp_path / "a/split", tmp_path / "alone")) == expected
    moved = load_dataset((tmp_path / "a").rename(tmp_path / "b") / "split")
    assert all(photo.path.is_file() for photo in moved.photos)
    with pytest.raises(DatasetError, match="have moved"):
        load_dataset(tmp_path / "alone")
    (tmp_path / "alone/split.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(DatasetError, match="Upgrade"):
        load_dataset(tmp_path / "alone")


@pytest.mark.slow
def test_bad_photos_stop_a_split(tmp_path):
    photos = save_labelled_photos(tmp_path / "photos", ["a", "b"], ["x", "y"], per_pair=4)
    (photos / "3.png").write_text("junk")
    assert "Unreadable images (1)" in run_cli("split", photos, "--out", tmp_path / "split").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]
    assert "Left out" in run_cli("split", photos, "--out", tmp_path / "split", "--skip-bad-images").stderr
    assert len(load_dataset(tmp_path / "split").photos) == 15
