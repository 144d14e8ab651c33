"""The default model beside the large one: accuracy without and with training, time and memory.

python benchmarks/model_sizes.py [PHOTOS_PER_PAIR [TEST_PHOTOS]]   # of UT-Zappos; the default is 4 and 300
"""

import random
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from adapter_results import by_pair, split_of, trained
from common import FIFTY_PAIRS, data_folder, labelled_photos, median_seconds, print_machine, run_python, write_table

import ovczsl
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.formats.folder.names import folder_path
from ovczsl.inputs.data.layouts import load_dataset

MODELS = (DEFAULT_MODEL, "google/siglip2-large-patch16-256")


def speed() -> None:
    paths = [photo.path for photo in labelled_photos("fruit")[:16]]
    models = {name: ovczsl.Recognizer.load(name) for name in MODELS}
    seconds = median_seconds(
        {name: partial(one.predict, vocabulary=FIFTY_PAIRS) for name, one in models.items()}, paths
    )
    words = [f"--{side}={','.join(names)}" for side, names in FIFTY_PAIRS.items()]
    for name, model in models.items():
        done = run_python("-m", "ovczsl", "predict", paths[0], "--model", name, *words)
        size = sum(path.stat().st_size for path in folder_path(name).iterdir()) / 1e9
        print(f"{name}, {model.precision}: {1000 * seconds[name]:.0f} ms, {done.peak_megabytes:.0f} MB, {size:.1f} GB")


def smaller_zappos(table: Path, per_pair: int, tests: int) -> Path:
    data = load_dataset(data_folder("ut-zappos"))
    rows = [(*row, "train") for some in by_pair(data.photos_of("train"), 0) for row in some[:per_pair]]
    rows += [(path, *pair, "test") for path, pair, _ in random.Random(0).sample(data.photos_of("test"), tests)]
    return write_table(table, [dict(zip(("image", "attribute", "object", "split"), row, strict=True)) for row in rows])


def accuracy(name: str, split: Path) -> None:
    for base in MODELS:
        with trained(split, model=base) as adapted:
            for way, model in [("zero-shot", base), ("trained", adapted)]:
                closed, every = (ovczsl.evaluate(split, model, open_world=is_open) for is_open in (False, True))
                right = closed.to_dict()["at_bias_0"]["pair"]
                print(
                    f"{name}, {base}, {way}: AUC {closed.auc:.1%}, open {every.auc:.1%}, right {right:.1%}", flush=True
                )


def main(per_pair: int = 4, tests: int = 300) -> None:
    print_machine()
    speed()
    with TemporaryDirectory() as scratch, split_of("chop") as chop:
        accuracy("ut-zappos", smaller_zappos(Path(scratch, "labels.csv"), per_pair, tests))
        accuracy("chop", chop)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
