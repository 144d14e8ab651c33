"""How close the precision that `auto` chooses stays to fp32, on photos of every data set.

python benchmarks/fidelity.py [PHOTOS_PER_SET]
"""

import sys

import numpy as np
from common import photos_of_every_set, print_machine

from ovczsl import Vocabulary
from ovczsl.arrays import cosines
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.files import sha256_of
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions


def main(count: str = "100") -> None:
    print_machine()
    models = [Model.load(DEFAULT_MODEL, LoadOptions("cpu", precision)) for precision in ("fp32", "auto")]
    print(f"auto is {models[1].precision}")
    for name, photos in photos_of_every_set(int(count)).items():
        vectors = [embed_photos(model.images, [(one.path, sha256_of(one.path)) for one in photos]) for model in models]
        print(f"{name}: mean cosine {cosines(*vectors).mean():.4f}, lowest {cosines(*vectors).min():.4f}", flush=True)
        if name != "street":  # Its photos have several things, and so no one right pair.
            words = Vocabulary(pairs=sorted({(photo.attribute, photo.object) for photo in photos}))
            truth = [list(words).index((photo.attribute, photo.object)) for photo in photos]
            exact, ours = (
                model.scorer.score_table(words).score(images).argmax(axis=1)
                for model, images in zip(models, vectors, strict=True)
            )
            print(f"  right: fp32 {np.mean(exact == truth):.1%}, auto {np.mean(ours == truth):.1%}", end="; ")
            print(f"same answer {np.mean(exact == ours):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
