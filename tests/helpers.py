import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
APPLE = ROOT / "examples" / "apple.png"
SAMPLES = Path(__file__).with_name("samples")
WORDS = {"attributes": ["sliced", "whole", "red"], "objects": ["apple", "pear", "coffee cup", "shoe"]}
SCENE = ROOT / "examples" / "scene.png"
GROUPS = {
    "attributes": {"colour": ["red", "green", "blue"], "sleeves": ["sleeveless", "short-sleeved"]},
    "objects": ["shirt", "trousers", "bag"],
    "applies_to": {"sleeves": ["shirt"]},
}
CLI = [sys.executable, "-m", "ovczsl"]


def run_cli(*arguments, **environment):
    command = [*CLI, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=900)


def encoded(picture, image_format, **options):
    file = io.BytesIO()
    picture.save(file, image_format, **options)
    return file.getvalue()


def scores(result):
    return {(pair.attribute, pair.object): pair.score for pair in result}


def save_photo(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).integers(256, size=(3, 3, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((24, 24)).save(path, "PNG")


def save_labelled_photos(folder, attributes, objects, per_pair):
    """Every combination, listed in labels.csv."""
    pairs = [(attribute, thing) for attribute in attributes for thing in objects] * per_pair
    for number in range(len(pairs)):
        save_photo(folder / f"{number}.png", number)
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["image", "attribute", "object"], *([f"{n}.png", *pair] for n, pair in enumerate(pairs))]
        )
    return folder


def real_data(name):
    if "OVCZSL_TEST_DATA" not in os.environ:
        pytest.skip("OVCZSL_TEST_DATA is not set")
    return Path(os.environ["OVCZSL_TEST_DATA"], name)


def assert_still_holds(found, stored):
    """Later releases may add fields."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_still_holds(found[key], value)
    elif isinstance(stored, list):
        for ours, theirs in zip(found, stored, strict=True):
            assert_still_holds(ours, theirs)
    else:
        assert found == pytest.approx(stored, abs=1e-3)


def without_context(folder, destination):
    """A copy that composes as a folder of version 1 does."""
    manifest = json.loads((shutil.copytree(folder, destination) / "manifest.json").read_text())
    del manifest["prompts"]["context"]
    (destination / "manifest.json").write_text(json.dumps(manifest | {"format_version": 1}))
    return destination
