"""How well `match` tells fitting words from others, and how close fp32 is to the original model.

The `match` shift was chosen on rows 0, 3, 6, ... of each set, so those are left out here.

python -m benchmarks.accuracy [match] [original]
"""

from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import Photo, labelled_photos, run_parts, vectors_of
from ovczsl import Recognizer, Vocabulary
from ovczsl.arrays import cosines
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.export.download import find_checkpoint
from ovczsl.export.torch_model import TorchModel
from ovczsl.model.model import Model
from ovczsl.model.results import POOR_MATCH

MOST_PHOTOS = 700


def held_out(name: str) -> list[Photo]:
    return [photo for row, photo in enumerate(labelled_photos(name)) if row % 3][:MOST_PHOTOS]


def compare_with_transformers(scratch: Path) -> None:
    ours = Recognizer.load(precision="fp32")
    original = TorchModel(find_checkpoint(DEFAULT_MODEL))
    paths = [photo.path for name in ("chop", "fruit", "fashion") for photo in held_out(name)[:20]]
    large = [scratch / f"{number}.jpg" for number in range(len(paths[::10]))]
    for path, enlarged in zip(paths[::10], large, strict=True):
        Image.open(path).resize((8000, 6000), Image.Resampling.BICUBIC).save(enlarged, quality=90)
    for name, files in [("photos", paths), ("photos enlarged to 48 megapixels", large)]:
        theirs = np.concatenate([original.embed_pictures([Image.open(file).convert("RGB")]) for file in files])
        found = cosines(ours.embed_images(files), theirs)
        print(f"fp32 against transformers, {len(files)} {name}: mean {found.mean():.5f}, lowest {found.min():.5f}")


def measure_match(_: Path) -> None:
    model = Model.load(DEFAULT_MODEL)
    fitting: list[float] = []
    foreign: list[float] = []
    for of_photos, of_words in product(["fruit", "fashion"], repeat=2):
        labelled = labelled_photos(of_words)
        words = Vocabulary([photo.attribute for photo in labelled], [photo.object for photo in labelled])
        vectors = vectors_of(model.images, [photo.path for photo in held_out(of_photos)])
        matches = [ranking.match for ranking in model.pairs(words).rank(vectors, 1)]
        poor = np.mean(np.array(matches) < POOR_MATCH)
        print(f"match of {of_photos} photos, {of_words} words: median {np.median(matches):.3f}, {poor:.1%} poor")
        (fitting if of_photos == of_words else foreign).extend(matches)
    print(f"match AUROC: {np.greater.outer(fitting, foreign).mean():.4f}")


if __name__ == "__main__":
    run_parts({"match": measure_match, "original": compare_with_transformers})
