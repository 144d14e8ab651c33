"""How well `match` tells fitting words from others, and how close fp32 is to the original model.

The `match` shift was chosen on rows 0, 3, 6, ... of each set, so those are left out here.
"""

import io
from itertools import product

import numpy as np
from common import Photo, labelled_photos, print_machine
from PIL import Image

from ovczsl import Vocabulary
from ovczsl.arrays import cosines
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.export.download import find_checkpoint
from ovczsl.export.torch_model import TorchModel
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.model.results import POOR_MATCH

SETS = ("chop", "fruit", "fashion")
MOST_PHOTOS = 700


def embed(model: Model, images: list) -> np.ndarray:
    return np.stack([model.images.embed_one(image) for image in images])


def compare_with_transformers(fp32: Model, photos: list[Photo]) -> None:
    original = TorchModel(find_checkpoint(DEFAULT_MODEL))
    paths = [photo.path for photo in photos]
    large = [io.BytesIO() for _ in paths[::10]]
    for path, file in zip(paths[::10], large, strict=True):
        Image.open(path).resize((8000, 6000), Image.Resampling.BICUBIC).save(file, "JPEG", quality=90)
    for name, files in [("photos", paths), ("photos enlarged to 48 megapixels", large)]:
        theirs = np.concatenate([original.embed_pictures([Image.open(file).convert("RGB")]) for file in files])
        found = cosines(embed(fp32, files), theirs)
        print(f"fp32 against transformers, {len(files)} {name}: mean {found.mean():.5f}, lowest {found.min():.5f}")


def measure_match(auto: Model, words: dict[str, Vocabulary], vectors: dict[str, np.ndarray]) -> None:
    names = ("fruit", "fashion")
    indexes = {name: auto.scorer.index(words[name]) for name in names}
    match = {
        (photos, vocabulary): np.array([indexes[vocabulary].rank(v, 1).match for v in vectors[photos]])
        for photos, vocabulary in product(names, names)
    }
    for (photos, vocabulary), values in match.items():
        poor = np.mean(values < POOR_MATCH)
        print(f"match of {photos} photos, {vocabulary} words: median {np.median(values):.3f}, {poor:.1%} poor")
    fitting = np.concatenate([match[name, name] for name in names])
    foreign = np.concatenate([match[names], match[names[::-1]]])
    print(f"match AUROC: {np.mean(fitting[:, None] > foreign):.4f}")


def main() -> None:
    print_machine()
    auto, fp32 = Model.load(DEFAULT_MODEL), Model.load(DEFAULT_MODEL, LoadOptions(precision="fp32"))
    words, vectors, sample = {}, {}, []
    for name in SETS:
        every = labelled_photos(name)
        photos = [photo for row, photo in enumerate(every) if row % 3][:MOST_PHOTOS]
        words[name] = Vocabulary([photo.attribute for photo in every], [photo.object for photo in every])
        vectors[name] = embed(auto, [photo.path for photo in photos])
        sample += photos[:20]
    measure_match(auto, words, vectors)
    compare_with_transformers(fp32, sample)


if __name__ == "__main__":
    main()
