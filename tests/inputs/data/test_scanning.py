import json
import os

import pytest
from PIL import Image

import ovczsl
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.scanning import IMAGE_SUFFIXES
from ovczsl.inputs.images.formats import FORMATS
from ovczsl.inputs.sources import list_photos
from tests.helpers import run_cli, save_photo

ODD_NAMES = [os.fsdecode(b"caf\xe9.png"), "two\nlines.png", "\x1b[2Jwipe.png", "back\\slash.png", "50%25.png"]


def test_every_command_finds_the_same_photos(tmp_path):
    root, litter = tmp_path / "photos", ["@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg", "#recycle/b.jpg", "$Recycle.Bin/c.jpg"]
    for name in [
        "red_cup/a.jpg",
        "red_cup/b.HIF",
        *(f"{start}{name}" for start in ("", "red_cup/") for name in litter),
    ]:
        save_photo(root / name, 0)
    save_photo(tmp_path / "elsewhere" / "c.png", 1)
    (root / "red_cup" / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "red_cup" / "circle").symlink_to(root / "red_cup")
    expected = [str(root / "red_cup" / name) for name in ("a.jpg", "b.HIF", "linked/c.png")]
    assert [str(photo.path) for photo in load_dataset(root).photos] == expected
    assert sorted(photo.path for photo in list_photos(root).photos) == expected


def test_every_ending_of_the_decoders_formats_is_a_photos():
    assert {ending for ending, name in Image.registered_extensions().items() if name in FORMATS} <= IMAGE_SUFFIXES


@pytest.mark.slow
def test_odd_names_are_split_evaluated_and_printed_safely(folder, tmp_path):
    pairs = [f"{attribute}_{thing}" for attribute in ("red", "old", "new") for thing in ("cup", "hat", "pen")]
    paths = [tmp_path / "photos" / pair / name for pair in pairs for name in ODD_NAMES]
    for seed, path in enumerate(paths):
        save_photo(path, seed)
    (tmp_path / "photos" / "red_cup" / "\x1b]0;title\x07.txt").touch()
    split, settings = tmp_path / "split", ["--model", folder, "--precision", "fp32"]
    runs = [
        run_cli("split", tmp_path / "photos", "--out", split),
        run_cli("evaluate", split, "--report", tmp_path / "report", *settings),
        run_cli("predict", *paths[:5], "-a", "red", "-o", "cup", *settings),
    ]
    for done in runs:
        assert done.returncode == 0, done.stderr
        assert "\x1b" not in done.stdout + done.stderr
    assert sorted(photo.path for photo in load_dataset(split).photos) == sorted(paths)
    assert json.loads((tmp_path / "report" / "report.json").read_text())["evaluations"][0]["mistakes"]


def test_a_label_that_is_not_text_is_refused(tmp_path):
    save_photo(tmp_path / os.fsdecode(b"red_caf\xe9") / "a.png", 0)
    with pytest.raises(ovczsl.DatasetError, match="not plain text"):
        load_dataset(tmp_path)
