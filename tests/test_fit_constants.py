from __future__ import annotations

import json
import runpy
import sys
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmarks import fit_constants, fit_measures
from benchmarks.common import write_table
from ovczsl import fitted
from ovczsl.cli import app
from ovczsl.fitted import Logit
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.scenes import Label
from ovczsl.scenes.results import Thing
from ovczsl.scoring.ranking import WordScore
from tests.helpers import save_labelled_photos, save_photo
from tests.toy import save_toy_photos

PARTS = [constants for constants, _ in fit_constants.PARTS.values()]


@dataclass
class Two:
    wanted: Logit = 0
    idle: Logit = 1


def test_the_search_climbs_on_the_fitting_photos_alone_and_leaves_the_constants_as_they_were():
    two = Two()
    measures = {"set": lambda photos: -abs(two.wanted - (1 if photos == fit_measures.FITTING else -1))}
    assert fit_constants.search(two, measures, rounds=5) == ({"wanted": 1, "idle": 1}, {"wanted"})
    assert two == Two()


def test_every_constant_is_in_a_part_and_is_written_to_its_own_line(tmp_path):
    assert all(one in PARTS for one in vars(fitted).values() if is_dataclass(one) and not isinstance(one, type))
    names = [name for constants in PARTS for name in asdict(constants)]
    values = {name: number + 0.125 for number, name in enumerate(names)}
    assert len(values) == len(names)
    copy = tmp_path / "fitted.py"
    copy.write_text(Path(fitted.__file__).read_text())
    fit_constants.write(copy, values)
    written = [one for one in runpy.run_path(copy).values() if is_dataclass(one) and not isinstance(one, type)]
    assert {name: value for one in written for name, value in asdict(one).items()} == values


def test_a_scene_scores_the_mean_of_f1_right_attributes_and_overlap():
    red = {"attribute": (WordScore("red", 1),)}
    things = (
        Thing("hat", 1, (0, 0, 0.5, 1), red),
        Thing("hat", 1, (0.5, 0, 1, 0.5), red),
        Thing("bag", 1, (0, 0, 1, 1), red),
    )
    labels = [Label(object=name, attributes={"attribute": "red"}, box=(0.5, 0, 1, 1)) for name in ("hat", "shoe")]
    assert fit_measures.scene_score(things, labels) == pytest.approx((2 / 5 + 1 / 2 + 1 / 4) / 3)


def save_sets(root):
    """Returns the photos that a split or a benchmark tests on."""
    for name in ("chop", "fashion", "fruit", "ut-zappos", "street", "paco"):
        (root / name).mkdir()
    save_labelled_photos(root / "fruit", ["fresh", "rotten"], ["apple"] * 3 + ["banana"] * 3 + ["orange"] * 3, 1)
    save_toy_photos(root / "ut-zappos")
    splits = [root / "ut-zappos"]
    for name, flags in [("chop", []), ("fashion", ["--open-vocabulary"])]:
        save_labelled_photos(root / name, ["red", "blue", "old", "wet"], ["hat", "cap", "top", "bag"], 5)
        splits.append(root / f"{name}-split")
        assert not CliRunner().invoke(app, ["split", str(root / name), "--out", str(splits[-1]), *flags]).exit_code
    box = {"left": 0, "top": 0, "right": 1, "bottom": 0.5}
    rows = [{"image": f"{number}.png", "attribute": "red", "object": "hat", **box} for number in range(4)]
    for number in range(4):
        save_photo(root / "street" / f"{number}.png", number)
    write_table(root / "street" / "labels.csv", rows)
    coco = {"categories": [{"id": 1, "name": "hat"}], "images": [], "annotations": []}
    for number in range(4):
        save_photo(root / "paco" / f"{number}.png", number)
        coco["images"].append({"id": number, "file_name": f"{number}.png"})
        thing = {"category_id": 1, "bbox": [1, 1, 4, 4], "attributes": {"colour": ["red", "blue"][number % 2]}}
        coco["annotations"].append({"id": number, "image_id": number, **thing})
    (root / "paco" / "annotations.json").write_text(json.dumps(coco))
    tested = {photo.path for split in splits for photo in load_dataset(split).photos if photo.phase != "train"}
    tested |= {path for name in ("fruit", "fashion") for path in (root / name).glob("*.png") if int(path.stem) % 3}
    return tested | {root / name / f"{number}.png" for name in ("street", "paco") for number in (2, 3)}


@pytest.mark.slow
def test_the_command_fits_every_part_and_opens_no_test_photo(folder, tmp_path, monkeypatch, capsys):
    tested = save_sets(tmp_path)
    monkeypatch.setenv("OVCZSL_TEST_DATA", str(tmp_path))
    # Varying one constant of each part keeps this quick.
    monkeypatch.setattr(fit_constants, "fields", lambda constants: fields(constants)[:1])
    source = Path(fitted.__file__).read_text()
    opened = set()
    sys.addaudithook(lambda event, details: opened.add(str(details[0])) if event == "open" else None)
    fit_constants.main(["--model", str(folder), "--photos", "100", "--rounds", "1"])
    photos = {Path(name) for name in opened.copy() if name.endswith(".png")}
    assert {photo.parent.name for photo in photos} == {"chop", "fashion", "fruit", "ut-zappos", "street", "paco"}
    assert tested and not photos & tested
    printed = capsys.readouterr().out
    assert all(f"  {name} " in printed for constants in PARTS for name in asdict(constants))
    assert printed.count("held out") == len(PARTS)
    assert Path(fitted.__file__).read_text() == source
