from itertools import combinations

import numpy as np
import pytest
from PIL import Image, ImageDraw

from ovczsl.inputs.images import duplicates
from ovczsl.inputs.images.duplicates import find_duplicates, sketches_of
from tests.helpers import APPLE, SCENE, real_data, save_photo


def shirt(colour, mark=None):
    picture = Image.new("RGB", (240, 320), "white")
    pen = ImageDraw.Draw(picture)
    pen.polygon([(60, 60), (180, 60), (225, 130), (180, 140), (180, 280), (60, 280), (60, 140), (15, 130)], colour)
    if mark:
        pen.rectangle([*mark, mark[0] + 10, mark[1] + 10], "#777777")
    return picture


def groups_in(folder):
    return [[path.name for path in group] for group in find_duplicates(sketches_of(list(folder.iterdir())))]


def test_resized_and_recompressed_copies_are_one_group(tmp_path):
    originals = {"apple": Image.open(APPLE), "scene": Image.open(SCENE), "shirt": shirt("#b02020", (90, 100))}
    for name, picture in originals.items():
        picture.save(tmp_path / f"{name}.png")
        picture.convert("RGB").save(tmp_path / f"{name}.jpg", quality=50)
        picture.convert("RGB").resize((picture.width // 2, picture.height // 2)).save(tmp_path / f"{name}.small.jpg")
        picture.resize((400, 400)).save(tmp_path / f"{name}.webp")
    (tmp_path / "junk.png").write_text("junk")
    assert groups_in(tmp_path) == [
        [f"{name}.{end}" for end in ("jpg", "png", "small.jpg", "webp")] for name in originals
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (shirt("#101010"), shirt("#101028")),
        (shirt("#101010", (90, 100)), shirt("#101010", (140, 100))),
        (shirt("#101010", (90, 100)), shirt("#101010")),
        (shirt("#fafafa"), shirt("#fafafa").rotate(180)),
    ],
)
def test_like_products_are_no_copies(first, second, tmp_path):
    first.save(tmp_path / "first.jpg")
    second.save(tmp_path / "second.jpg")
    assert groups_in(tmp_path) == []


@pytest.mark.parametrize(
    "colours", [{"gold": "#c8aa50", "silver": "#aaaaaa"}, {"brown": "#462c2c", "black": "#303030"}]
)
def test_a_small_thing_in_two_colours_is_no_copy(colours, tmp_path):
    for name, colour in colours.items():
        picture = Image.new("RGB", (256, 256), "white")
        ImageDraw.Draw(picture).ellipse([110, 110, 146, 146], colour)
        picture.save(tmp_path / f"{name}.png")
    assert groups_in(tmp_path) == []


def test_many_copies_cost_few_comparisons(tmp_path, monkeypatch):
    for number in range(40):
        save_photo(tmp_path / f"{number}.png", seed=0)
    compared = []
    compare = duplicates._are_copies
    monkeypatch.setattr(duplicates, "_are_copies", lambda *pair: compared.append(pair) or compare(*pair))
    assert list(map(len, groups_in(tmp_path))) == [40]
    assert len(compared) == 39


def test_the_windows_miss_no_pair_that_brute_force_finds(monkeypatch):
    monkeypatch.setattr(duplicates, "_BLOCK", 7)
    random = np.random.default_rng(0)
    sketches = np.repeat(random.uniform(0, 255, (40, 192)), 3, axis=0) + random.uniform(-5, 5, (120, 1))
    sketches = sketches[np.argsort(sketches.mean(axis=1))].astype(np.float32)
    close = {(b, a) for a, b in combinations(range(120), 2) if np.mean((sketches[a] - sketches[b]) ** 2) <= 16}
    assert set(duplicates._candidates(sketches)) == close
    assert 40 < len(close) < 120


def test_halved_copies_are_found_among_real_products(tmp_path):
    paths = sorted(real_data("ut-zappos").glob("images/Leather_Shoes.Loafers/*"))[:40]
    for path in paths:
        Image.open(path).convert("RGB").reduce(2).save(tmp_path / f"{path.stem}.jpg")
    groups = find_duplicates(sketches_of([*paths, *tmp_path.iterdir()]))
    assert sorted([path.stem for path in group] for group in groups) == sorted([path.stem] * 2 for path in paths)
