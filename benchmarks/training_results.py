"""Train a recipe with some seeds and variations, and score held-out photos with the torch model.

    python benchmarks/training_results.py DATASET RECIPE val|test SEEDS ["key=value key=value" ...]

It is `ovczsl train` and `ovczsl evaluate` without the export between them, which saves minutes a run.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import print_machine

from ovczsl.data.dataset import GROUPS
from ovczsl.data.layouts import load_dataset
from ovczsl.evaluation.metrics import compute_metrics
from ovczsl.files import sha256_of
from ovczsl.training.checkpoints import Checkpoint
from ovczsl.training.hardware import Hardware
from ovczsl.training.photos import load_photos
from ovczsl.training.recipe_files import load_recipe
from ovczsl.training.run import Run
from ovczsl.training.validation import Validation


def trained(source: Path, recipe_file: Path, overrides: list[str]) -> tuple[Run, Checkpoint]:
    recipe = load_recipe(recipe_file, overrides)
    photos = load_photos(source, recipe, skip_bad_images=False)
    run, checkpoint = Run(photos, recipe, Hardware.choose("auto", recipe.precision)), Checkpoint(recipe, "")
    with TemporaryDirectory() as scratch:
        run.trainer.fit(checkpoint, Path(scratch, "checkpoint"))
    return run, checkpoint


def whole_phase(run: Run, source: Path, phase: str, open_world: bool) -> Validation:
    dataset = load_dataset(source)
    hashed = sorted((sha256_of(photo.path), photo.pair, photo) for photo in dataset.photos_of(phase))
    features = run.encoders.features([(photo.path, digest) for digest, _, photo in hashed])
    ordered = replace(dataset, photos=[photo for _, _, photo in hashed])
    return Validation.of(ordered, phase, features, open_world, run.recipe.top_k)


def figures(source: Path, recipe_file: Path, phase: str, overrides: list[str]) -> Iterator[tuple[str, float]]:
    start = time.process_time()
    run, checkpoint = trained(source, recipe_file, overrides)
    yield from [("CPU s", time.process_time() - start), ("epoch", checkpoint.best_epoch)]
    yield "val", 100 * (checkpoint.figures[checkpoint.best_epoch] or 0)
    held_out = run.trainer.validation if phase == "val" else whole_phase(run, source, phase, run.recipe.open_world)
    metrics = compute_metrics(held_out.standings(run.method))
    shares = {"AUC": metrics["auc"], "HM": metrics["best_hm"], "unseen only": metrics["conventional_accuracy"]}
    shares |= {group: metrics["groups_topk"][group] for group in GROUPS}
    yield from ((name, 100 * share) for name, share in shares.items() if share is not None)


def main(source: str, recipe_file: str, phase: str, seeds: str, *variations: str) -> None:
    print_machine()
    for variation in variations or [""]:
        settings = [[*variation.split(), f"seed={seed}"] for seed in range(int(seeds))]
        runs = [dict(figures(Path(source), Path(recipe_file), phase, overrides)) for overrides in settings]
        columns = {name: [run[name] for run in runs] for name in runs[0]}
        cells = [f"{name} {np.mean(v):.1f}" + (f" ± {np.std(v, ddof=1):.1f}" if len(v) > 1 else "") for name, v in columns.items()]
        print(f"{Path(recipe_file).stem} {variation} | " + " | ".join(cells), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
