"""Without torch nothing checks an export, so here transformers judges how its settings are read."""

import json
import shutil

import numpy as np
import pytest
import transformers
from numpy.testing import assert_allclose
from PIL import Image

from ovczsl import ModelError
from ovczsl.export import export_pretrained, references
from ovczsl.export.processor import read_processor
from ovczsl.inputs.images.decoder import load_pixels
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from tests.export.test_export import PICTURE, original_embeddings

KINDS = {"siglip": "SiglipImageProcessor", "clip": "CLIPImageProcessor"}
NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(9, 13, 3), dtype=np.uint8)).resize((331, 250), 0)
CROP = {"do_center_crop": True, "crop_size": 224}


@pytest.mark.parametrize("family", KINDS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_normalize": False},
        {"do_normalize": None},
        {"do_rescale": False},
        {"do_rescale": False, "do_normalize": False},
        {"rescale_factor": 1 / 127.5},
        {"image_mean": 0.3, "image_std": 0.2},
        {"image_mean": [0.1, 0.5, 0.9], "image_std": [0.2, 0.3, 0.4]},
        {"resample": 0},
        {"resample": 2},
        {"size": 224} | CROP,
        {"size": 224, "default_to_square": True},
        {"size": [224, 224]},
        {"size": {"shortest_edge": 257}} | CROP,
        {"size": {"height": 224, "width": 224}, "do_center_crop": False, "crop_size": 100},
        {"use_square_size": True},
        {"do_pad": True},
    ],
    ids=str,
)
def test_pixels_equal_the_original_processors(family, settings, tmp_path):
    settings = settings | {"image_processor_type": KINDS[family]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    theirs = transformers.AutoImageProcessor.from_pretrained(tmp_path)(NOISE, return_tensors="pt").pixel_values[0]
    preprocessing, gain, offset = read_processor(settings, family, 224, is_checked=False)
    levels = (theirs.permute(1, 2, 0).numpy() - offset) / gain
    errors = np.abs(load_pixels(NOISE, preprocessing) - levels)
    assert errors.max() < 2.01 and errors.mean() < 0.05, "the two libraries round a few pixels differently"


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"do_resize": False}, "do_resize=False"),
        ({"do_center_crop": False}, "do_center_crop=False"),
        ({"crop_size": 200}, "crop_size=200"),
        ({"size": 200}, "size=200"),
        ({"size": {"height": 256, "width": 256}}, "size=.*256"),
        ({"size": {"shortest_edge": 224, "longest_edge": 300}}, "longest_edge"),
        ({"size": {"max_height": 224, "max_width": 224}}, "max_height"),
        ({"do_pad": True, "pad_size": 256}, "pad_size=256"),
        ({"resample": None}, "resample=None"),
        ({"image_mean": None}, "image_mean=None"),
        ({"image_processor_type": "ConvNextImageProcessor"}, "ConvNextImageProcessor"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(settings, named):
    with pytest.raises(ModelError, match=named):
        read_processor(settings, "clip", 224, is_checked=False)


def test_an_export_without_torch_gives_the_originals_vector(checkpoints, tmp_path, monkeypatch):
    odd = shutil.copytree(checkpoints["siglip"], tmp_path / "odd")
    settings = json.loads((odd / "preprocessor_config.json").read_text())
    side = settings["size"]["height"]
    settings |= {"do_normalize": False, "size": {"shortest_edge": side + 9}, "do_center_crop": True, "crop_size": side}
    (odd / "preprocessor_config.json").write_text(json.dumps(settings))
    monkeypatch.setattr(references, "is_installed", lambda _: False)
    export_pretrained(str(odd), tmp_path / "out", ["fp32"])
    images = Model.load(tmp_path / "out", LoadOptions("cpu", "fp32")).images
    assert_allclose(images.embed([images.picture(PICTURE)]).vectors[0], original_embeddings(odd, ["a"])[0], atol=2e-3)
