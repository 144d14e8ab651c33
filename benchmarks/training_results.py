"""Train a recipe with some seeds and variations, and score held-out photos with the torch model.

    python -m benchmarks.training_results DATASET RECIPE val|test SEEDS ["key=value key=value" ...]

It is `ovczsl train` and `ovczsl evaluate` without the export between them, which saves minutes a run.
Checkpoints stay in the cache's benchmark-runs folder, so scoring the test set later trains nothing again.
Any change to the package's source trains anew.
"""

import hashlib
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import ovczsl
from benchmarks.common import mean_and_deviation, print_machine
from ovczsl.evaluation.metrics import Metrics, compute_metrics
from ovczsl.evaluation.top_scores import collect_top_scores
from ovczsl.files import cache_root, sha256_of
from ovczsl.inputs.data.dataset import GROUPS
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.research.hardware import Hardware
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.research.loop.validation import Validation
from ovczsl.research.publish.calibration import priors_by_column
from ovczsl.research.run import Run
from ovczsl.runs.own_files import SECOND_CHECKPOINT_NAME
from ovczsl.runs.photos import load_photos
from ovczsl.runs.plan import Plan
from ovczsl.training.registry import METHODS, load_recipe


def source_digest() -> str:
    files = sorted(path for path in Path(ovczsl.__file__).parent.rglob("*") if path.suffix in {".py", ".yaml"})
    return hashlib.sha256("".join(map(sha256_of, files)).encode()).hexdigest()


def trained(source: Path, recipe_file: Path, overrides: list[str]) -> tuple[Run, list[RunCheckpoint]]:
    recipe = load_recipe(recipe_file, overrides)
    plan = Plan(source, Path(), recipe)
    photos = load_photos(plan)
    run = Run(METHODS[recipe.method].load(), plan, photos, Hardware.choose(plan))
    first_phase = recipe.model_dump(exclude={"transductive"}), photos.fingerprint, source_digest()
    path = cache_root() / "benchmark-runs" / hashlib.sha256(repr(first_phase).encode()).hexdigest()[:32] / "checkpoint"
    path.with_name(SECOND_CHECKPOINT_NAME).unlink(missing_ok=True)
    first = RunCheckpoint.load(path) if path.exists() else RunCheckpoint(recipe, photos.fingerprint)
    kept = run.fit(first, path)
    return run, [first] if kept is first else [first, kept]


def whole_phase(run: Run, source: Path, phase: str, open_world: bool) -> Validation:
    dataset = load_dataset(source)
    hashed = sorted((sha256_of(photo.path), photo.pair, photo) for photo in dataset.photos_of(phase))
    features = run.encoders.features([(photo.path, digest) for digest, _, photo in hashed])
    ordered = replace(dataset, photos=[photo for _, _, photo in hashed])
    return Validation.of(ordered, phase, features, open_world, run.recipe.top_k)


def figures(source: Path, recipe_file: Path, phase: str, overrides: list[str]) -> Iterator[tuple[str, float]]:
    run, phases = trained(source, recipe_file, overrides)
    yield "seconds", sum(epoch.seconds for checkpoint in phases for epoch in checkpoint.history)
    yield "epoch", phases[-1].best_epoch
    # The best epoch's figure is partly luck, so settings are compared by this one.
    if phase == "val":
        figures = phases[-1].figures
        yield "AUC, last third", 100 * np.mean(figures[-max(len(figures) // 3, 1) :])
    held_out = run.trainer.validation if phase == "val" else whole_phase(run, source, phase, run.recipe.open_world)
    # The shares of the test photos say nothing of the validation photos.
    priors = run.shares(*run.calibrated()) if run.recipe.transductive.enabled and phase == "test" else None
    offsets = 0 if priors is None else priors_by_column(priors, run.method, held_out.pair_columns)
    scores = [chunk + offsets for chunk in held_out.scores(run.method)]

    def metrics_at(top_k: int) -> Metrics:
        return compute_metrics(collect_top_scores(scores, held_out.labels, held_out.pair_columns, top_k))

    metrics = metrics_at(held_out.top_k)
    print(f"  {run.title}", flush=True)
    shares = {"AUC": metrics["auc"], "HM": metrics["best_hm"], "unseen only": metrics["conventional_accuracy"]}
    if run.recipe.method == "epica" and metrics["auc"] is not None:
        shares |= {f"AUC@{k}": metrics_at(k)["auc"] for k in (2, 3)}
    shares |= {group: metrics["groups_topk"][group] for group in GROUPS}
    yield from ((name, 100 * share) for name, share in shares.items() if share is not None)


def main(source: str, recipe_file: str, phase: str, seeds: str, *variations: str) -> None:
    print_machine()
    for variation in variations or [""]:
        settings = [[*variation.split(), f"seed={seed}"] for seed in range(int(seeds))]
        runs = [dict(figures(Path(source), Path(recipe_file), phase, overrides)) for overrides in settings]
        print(f"{Path(recipe_file).stem} {variation} | {mean_and_deviation(runs)}")
        for name in runs[0].keys() & {"AUC", "unseen only"}:
            print(f"  {name} by seed:", *(f"{run[name]:.1f}" for run in runs), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
