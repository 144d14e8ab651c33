"""How close the precision that `auto` chooses stays to fp32, on photos of every data set.

python -m benchmarks.fidelity [PHOTOS_PER_SET]
"""

import sys

import numpy as np

from benchmarks.common import photos_of_every_set, print_machine, vectors_of
from ovczsl import Vocabulary
from ovczsl.arrays import cosines
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions


def main(count: str = "100") -> None:
    print_machine()
    models = [Model.load(DEFAULT_MODEL, LoadOptions("cpu", precision)) for precision in ("fp32", "auto")]
    print(f"auto is {models[1].precision}")
    for name, photos in photos_of_every_set(int(count)).items():
        vectors = [vectors_of(model, [photo.path for photo in photos]) for model in models]
        alike = cosines(*vectors)
        print(f"{name}: mean cosine {alike.mean():.4f}, lowest {alike.min():.4f}", flush=True)
        if name == "street":  # Its photos have several things, and so no one right pair.
            continue
        words = Vocabulary(pairs=sorted({(photo.attribute, photo.object) for photo in photos}))
        truth = [list(words).index((photo.attribute, photo.object)) for photo in photos]
        exact = models[0].scorer.index(words).scores(vectors[0]).argmax(axis=1)
        ours = models[1].scorer.index(words).scores(vectors[1]).argmax(axis=1)
        print(f"  right: fp32 {np.mean(exact == truth):.1%}, auto {np.mean(ours == truth):.1%}", end="; ")
        print(f"same answer {np.mean(exact == ours):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
