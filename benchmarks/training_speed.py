"""Epochs of the papers' methods on the fashion photos: what the feature cache gains, and what OADis's settings do."""

import time

import torch
from common import data_folder, print_machine

from ovczsl.research.hardware import Hardware
from ovczsl.research.recipe_loading import load_recipe
from ovczsl.research.run import Run
from ovczsl.training.photos import load_photos

PHOTOS_PER_PAIR = 4
OADIS_STEPS = {
    "the paper's sizes, fp32": "precision=fp32",
    "precision auto": "",
    "and partners from the batch": "model.partners=batch",
    "and 384 channels, not 2,048": "model.partners=batch model.hidden=384",
}


def epoch_seconds(settings: str) -> float:
    """The best of two."""
    recipe = load_recipe(None, [*settings.split(), f"images.photos_per_pair={PHOTOS_PER_PAIR}"])
    hardware = Hardware.choose("auto", recipe.precision)
    run = Run(load_photos(data_folder("fashion"), recipe, skip_bad_images=False), recipe, hardware)
    optimiser, seconds = torch.optim.Adam(run.method.parameters(), fused=True), []
    for epoch in range(2):
        start = time.perf_counter()
        run.trainer.run_epoch(run.method, optimiser, epoch)
        seconds.append(time.perf_counter() - start)
    print(f"  {settings}: {len(run.trainer.features)} photos, {min(seconds):.3f} s on {hardware}")
    return min(seconds)


def main() -> None:
    print_machine()
    for method in ("le", "compcos"):
        cached, live = (epoch_seconds(f"method={method} images.live={live}") for live in ("false", "true"))
        print(f"{method}: cached features are {live / cached:.0f}x faster than the backbone in the loop")
    seconds = {name: epoch_seconds(f"method=oadis {settings}") for name, settings in OADIS_STEPS.items()}
    for name, spent in seconds.items():
        print(f"oadis, {name}: {next(iter(seconds.values())) / spent:.1f}x")


if __name__ == "__main__":
    main()
