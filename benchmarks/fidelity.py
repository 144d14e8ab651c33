"""How close the default `predict`, and the vectors that are stored, stay to fp32 on photos of every data set.

python -m benchmarks.fidelity

The vector cache keeps every vector but those of `predict` itself, so a second run is much shorter.
"""

import random
import time
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.common import Photo, every_set, labelled_photos, print_machine, vectors_of, words_of
from benchmarks.fit_measures import Measure, training_photos
from ovczsl import Recognizer, Vocabulary
from ovczsl.arrays import Flags, Vectors, cosines
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.patches import PatchEncoder
from ovczsl.embeddings.values import Embeddings
from ovczsl.fitted import MERGING
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.model.margin import CLEAR_LEAD, is_close
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.model.results import Result

PHOTOS = {"fruit": 300, "chop": 448, "fashion": 300, "street": 150, "ut-zappos": 300}
LEAST_STORED_COSINE = 0.995
LEAST_AGREEMENT = 0.97
MARGINS = (0.25, 0.5, 0.75, 1.0)
# What the time of a full pass over every photo is worth in agreement, when the constants are fitted.
_COST = 0.1


def first_pairs(results: Sequence[Result]) -> list[tuple[str, str]]:
    return [(result[0].attribute, result[0].object) for result in results]


def agreement(found: Sequence[Result], exact: Sequence[Result]) -> tuple[Flags, Flags]:
    """Whether the first pairs are the same: for all photos, and for those on which fp32's leads clearly."""
    same = np.array([ours == theirs for ours, theirs in zip(first_pairs(found), first_pairs(exact), strict=True)])
    return same, same[[len(result) < 2 or result[0].score - result[1].score >= CLEAR_LEAD for result in exact]]


def two_passes(model: Model, words: Vocabulary, quick: Vectors, full: Vectors) -> tuple[Sequence[Result], Flags]:
    """The answers without binding, and which of them come from the second pass."""
    close = np.array([is_close(best.scores) for best, _ in model.pairs(words).rank(quick, 2)])
    return model.predictor(words, 2)(Embeddings(np.where(close[:, None], full, quick))), close


def merging_measures(model: Model, count: int) -> dict[str, Measure]:
    """Agreement with fp32, less a cost for the time of both kinds of vector. Stored ones must keep their cosine."""
    reference = Model.load(model.name, LoadOptions("cpu", "fp32"))

    @cache
    def merging(threshold: float, _depth: float) -> Model:
        with patch.object(MERGING, "stored_threshold", threshold):
            return Model.load(model.name, LoadOptions("cpu", "int8-adaptive"))

    @cache
    def encoded(paths: tuple[Path, ...], threshold: float, depth: float) -> tuple[Vectors, float]:
        encoder, start = merging(threshold, depth).images, time.process_time()
        return np.concatenate([encoder.embed_one(path).vectors for path in paths]), time.process_time() - start

    def worth(paths: tuple[Path, ...], words: Vocabulary, part: slice) -> float:
        exact = vectors_of(reference.images, paths[part])
        (quick, quick_time), (stored, stored_time), (full, full_time) = (
            encoded(paths[part], threshold, MERGING.shared_depth)
            for threshold in (MERGING.quick_threshold, MERGING.stored_threshold, 2)
        )
        served, close = two_passes(model, words, quick, full)
        _, clear = agreement(served, reference.predictor(words, 2)(Embeddings(exact)))
        work = close.mean() * (1 - MERGING.shared_depth) + (quick_time + stored_time) / full_time
        return np.mean(clear.tolist() or [1]) - _COST * work - (cosines(stored, exact).mean() < LEAST_STORED_COSINE)

    measures = {}
    for name in ("fruit", "chop", "fashion", "street", "ut-zappos"):
        photos = training_photos(name)
        labels = [label for _, its in photos for label in its]
        words = words_of([{"attribute": one.attributes.get(PLAIN_GROUP, ""), "object": one.object} for one in labels])
        measures[name] = partial(worth, tuple(path for path, _ in photos[: max(count // 20, 2)]), words)
    return measures


def report(name: str, photos: list[Photo], model: Model, reference: Model) -> list[float]:
    """Returns the agreement at each of the `MARGINS`."""
    paths = [photo.path for photo in photos]
    # A `street` photo has a pair for each garment whose colour is known, and any of them is right.
    labels = [one for one in labelled_photos(name) if one.path in paths] if name == "street" else photos
    right = {one for one in labels if one.attribute}
    words = Vocabulary(pairs=sorted({(one.attribute, one.object) for one in right}))

    def are_right(results: Sequence[Result]) -> Flags:
        return np.array([(path, *pair) in right for path, pair in zip(paths, first_pairs(results), strict=True)])

    exact, stored = (vectors_of(one.images, paths) for one in (reference, model))
    expected = reference.predictor(words, 2)(Embeddings(exact, pictures=list(map(reference.images.picture, paths))))
    with (
        patch.object(model.full_images, "embed", wraps=model.full_images.embed) as settling,
        patch.object(PatchEncoder, "embed", autospec=True, side_effect=PatchEncoder.embed) as patches,
    ):
        found = list(Recognizer(model).predict_many(paths, words, 2))
    settled = 0 if model.full_images is model.quick_images else settling.call_count
    same, clear = agreement(found, expected)
    ours, theirs, alike = are_right(found), are_right(expected), cosines(stored, exact)
    print(
        f"{name}, {len(paths)} photos\n"
        f"  predict: fp32's first pair for {same.mean():.1%}, and {clear.sum()} of {len(clear)} where it leads "
        f"clearly ({clear.mean():.1%})\n"
        f"  right {ours.mean():.1%}, fp32 {theirs.mean():.1%}: {(ours > theirs).sum()} photos gained, "
        f"{(ours < theirs).sum()} lost\n"
        f"  second passes: {settled / len(paths):.1%} for a close answer, "
        f"{patches.call_count / len(paths):.1%} for binding\n"
        f"  stored vectors: mean cosine {alike.mean():.4f}, lowest {alike.min():.4f}"
    )

    quick, full = vectors_of(model.quick_images, paths), vectors_of(model.full_images, paths)
    unbound = reference.predictor(words, 2)(Embeddings(exact))
    ways = {"fp32": unbound, "stored vectors": model.predictor(words, 2)(Embeddings(stored))}
    ways["one quick pass"] = model.predictor(words, 2)(Embeddings(quick))
    ways["one full pass"] = model.predictor(words, 2)(Embeddings(full))
    ways["two passes, and fp32's words"] = two_passes(reference, words, quick, full)[0]
    for margin in MARGINS:
        with patch.object(MERGING, "logit_error", margin):
            ways[f"a margin of {margin}"] = two_passes(model, words, quick, full)[0]
    agreed = {way: float(agreement(results, unbound)[1].mean()) for way, results in ways.items()}
    for way, results in ways.items():
        print(f"  without binding, {way}: clear answers {agreed[way]:.1%}, right {are_right(results).mean():.1%}")
    return [agreed[f"a margin of {margin}"] for margin in MARGINS]


def main() -> None:
    print_machine()
    reference, model = (Model.load(DEFAULT_MODEL, LoadOptions("cpu", precision)) for precision in ("fp32", "auto"))
    print(f"auto is {model.precision}")
    agreed = {}
    for name, photos in every_set().items():
        random.Random(0).shuffle(photos)
        agreed[name] = report(name, photos[: PHOTOS[name]], model, reference)
    for name, own in agreed.items():
        worst = np.min([its for other, its in agreed.items() if other != name], axis=0)
        # The smallest margin that is enough for the other sets, or else the best.
        chosen = int(np.minimum(worst, LEAST_AGREEMENT).argmax())
        print(f"Without {name}, the margin is {MARGINS[chosen]}, which gives it {own[chosen]:.1%}")


if __name__ == "__main__":
    main()
