"""The default `ovczsl train` on 500 photos against just encoding them, and its folder against the default model."""

import csv
import os
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from common import FIFTY_PAIRS, labelled_photos, median_seconds, print_machine, run_python

import ovczsl
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.files import cache_root
from ovczsl.model.model import Model

ENCODE = """
import csv, sys
from ovczsl.model.model import Model
encoder = Model.load(sys.argv[1]).images
for row in csv.DictReader(open(sys.argv[2])):
    encoder.embed_one(row["image"])
"""


def main(scratch: Path) -> None:
    print_machine()
    photos, labels = random.Random(0).sample(labelled_photos("fashion"), 500), scratch / "labels.csv"
    with labels.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "attribute", "object"), *photos])
    # A cache that has the model and its timing, and no vectors.
    Model.load(DEFAULT_MODEL)
    (cache := scratch / "cache").mkdir()
    for name in ("models", "tuning"):
        (cache / name).symlink_to(cache_root() / name)
    os.environ["OVCZSL_CACHE"] = str(cache)

    encoding = run_python("-c", ENCODE, DEFAULT_MODEL, labels).seconds
    for name in ("First training on this machine", "With the vectors cached"):
        seconds = run_python("-m", "ovczsl", "train", scratch, "--out", scratch / "model", "--overwrite").seconds
        print(f"{name}: {seconds:.1f} s against {encoding:.1f} s for encoding, {seconds / encoding:.2f}x")

    trained, default = ovczsl.Recognizer.load(scratch / "model"), ovczsl.Recognizer.load(DEFAULT_MODEL)
    own = Model.load(scratch / "model").scorer.own_vocabulary
    for name, words in [("its own words", own), ("50 other pairs", ovczsl.Vocabulary.load(FIFTY_PAIRS))]:
        rivals = {"trained": trained, "default": default}
        seconds = median_seconds(
            {key: lambda photo, m=model, w=words: m.predict(photo.path, w) for key, model in rivals.items()},
            photos[:60],
        )
        print(f"Prediction with {name}: {seconds['trained'] / seconds['default']:.3f}x the default model's time")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
