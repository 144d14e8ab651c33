"""The accuracy of `describe` on street photos, collages and products, and its time beside `predict`.

python benchmarks/scenes.py [street] [collages] [products] [speed]
"""

import random
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import Photo, labelled_photos, median_seconds, print_machine, street_half, write_table
from PIL import Image, ImageOps

import ovczsl
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.evaluation.scene_report import figure_rows
from ovczsl.evaluation.scenes import evaluate_scenes
from ovczsl.inputs.vocabulary.vocabulary import everyday_vocabulary

COLLAGES, PRODUCTS, SIDE = 60, 200, 320


def held_out(name: str) -> tuple[list[Photo], ovczsl.Vocabulary]:
    """Shuffled, and without every third photo, on which the settings were chosen."""
    photos = labelled_photos(name)
    words = ovczsl.Vocabulary(sorted({p.attribute for p in photos}), sorted({p.object for p in photos}))
    kept = [photo for number, photo in enumerate(photos) if number % 3]
    return random.Random(0).sample(kept, len(kept)), words


def street() -> None:
    with TemporaryDirectory() as scratch:
        table = write_table(Path(scratch, "labels.csv"), street_half(second=True))
        for row in figure_rows(evaluate_scenes(table, DEFAULT_MODEL, "test", skip_bad_images=False)):
            print("{:45} describe {}, whole photo {}".format(*row))


def collages() -> None:
    """Right means: the two photos' pairs are among the things found, each in its own half."""
    model = ovczsl.Recognizer.load()
    for name in ("fruit", "fashion"):
        (photos, words), alone, together = held_out(name), [], []
        while len(alone) < COLLAGES:
            first = photos.pop()
            two = first, photos.pop(next(n for n, photo in enumerate(photos) if photo.object != first.object))
            picture = Image.new("RGB", (2 * SIDE, SIDE))
            for half, photo in enumerate(two):
                picture.paste(
                    ImageOps.pad(Image.open(photo.path).convert("RGB"), (SIDE, SIDE), color="white"), (half * SIDE, 0)
                )
            answers = [model.predict(photo.path, words)[0] for photo in two]
            alone.append([(best.attribute, best.object) for best in answers] == [photo[1:] for photo in two])
            found = {
                (thing.box[0] + thing.box[2] > 1, thing.attributes["attribute"][0].name, thing.object)
                for thing in model.describe(picture, words)
            }
            together.append(all((half, *photo[1:]) in found for half, photo in enumerate(two)))
        ours, theirs = np.mean(together), np.mean(alone)
        print(
            f"{name}: both right in {ours:.1%} of collages, and {theirs:.1%} when predicted alone: {ours / theirs:.2f}"
        )


def products() -> None:
    model, (photos, words), right = ovczsl.Recognizer.load(), held_out("fashion"), []
    for path, colour, product in photos[:PRODUCTS]:
        one = ovczsl.Vocabulary(words.attributes, [product])
        described = model.describe(path, one, known=[product])[0].attributes["attribute"][0].name
        right.append([described == colour, model.predict(path, one)[0].attribute == colour])
    print("Colour of a known product: describe {:.1%}, predict {:.1%}".format(*np.mean(right, axis=0)))


def speed() -> None:
    model, rows = ovczsl.Recognizer.load(precision="int8"), street_half(second=True)
    garments = sorted({row["object"] for row in rows})
    groups = {
        "colour": sorted({row["attribute"] for row in rows} - {""}),
        "pattern": ["plain", "striped", "plaid", "floral"],
        "fabric": ["cotton", "leather", "denim", "knitted"],
    }
    many = list(dict.fromkeys([*garments, *everyday_vocabulary().objects]))[:200]
    for objects in (garments, many):
        words = ovczsl.Vocabulary(groups, objects)
        rivals = {way.__name__: partial(way, vocabulary=words) for way in (model.predict, model.describe)}
        plain, ours = median_seconds(rivals, list(dict.fromkeys(row["image"] for row in rows))[:25]).values()
        print(
            f"{len(objects)} objects: describe {1000 * ours:.0f} ms, predict {1000 * plain:.0f} ms, {ours / plain:.2f}x"
        )


if __name__ == "__main__":
    print_machine()
    parts = {part.__name__: part for part in (street, collages, products, speed)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
