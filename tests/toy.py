"""A data set that tiny models can learn: the attribute is the top's colour, and the object the bottom's grey."""

import csv
from contextlib import contextmanager

import numpy as np
import torch
from PIL import Image

from ovczsl import Vocabulary
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.research.backbones.resnet import ResNet, view_of
from ovczsl.research.hardware import Hardware
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.research.run import Run
from ovczsl.runs.photos import load_photos
from ovczsl.runs.plan import Plan
from ovczsl.training.registry import METHODS, load_recipe

COLOURS = {"red": (230, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 230)}
THINGS = {"coal": 10, "stone": 128, "snow": 245}
UNSEEN = {("red", "snow"): "val", ("blue", "coal"): "test"}
OTHER_WORDS = ["pink", "lime", "navy", "soot", "rock", "ice"]
# Few, small steps, over which another CPU's rounding cannot grow into another model.
EPICA = [
    "method=epica",
    "epochs=15",
    "keep=last",
    "optimiser.rate=0.001",
    "optimiser.milestones=[]",
    "optimiser.weight_decay=1e-2",
    "model.width=48",
    "model.centre_cells=true",
]


@contextmanager
def one_thread():
    """The order of a sum depends on the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def draw(attribute, thing, seed):
    pixels = np.full((32, 32, 3), THINGS[thing], dtype=float)
    pixels[:16] = COLOURS[attribute]
    return Image.fromarray((pixels + np.random.default_rng(seed).normal(0, 12, pixels.shape)).clip(0, 255).astype("u1"))


def save_toy_photos(folder):
    rows = [["image", "attribute", "object", "split"]]
    for pair in [(attribute, thing) for attribute in COLOURS for thing in THINGS]:
        for phase in [UNSEEN[pair]] * 4 if pair in UNSEEN else ["train"] * 6 + ["val", "test"] * 2:
            draw(*pair, seed=len(rows)).save(folder / f"{len(rows)}.png")
            rows.append([f"{len(rows)}.png", *pair, phase])
    write_rows(folder / "labels.csv", rows)
    return folder


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def save_word_vectors(path, words):
    vectors = np.random.default_rng(0).normal(size=(len(words), 16))
    lines = [" ".join([word, *map(str, vector.round(4))]) for word, vector in zip(words, vectors, strict=True)]
    path.write_text("\n".join(lines) + "\n")
    return path


def as_flags(settings):
    return [part for setting in settings for part in ("--set", setting)]


def new_run(photos, settings, device="cpu", out=None, thin=False):
    plan = Plan(photos, out, load_recipe(None, settings), LoadOptions(device), thin=thin)
    return Run(METHODS[plan.recipe.method].load(), plan, load_photos(plan), Hardware.choose(plan))


def train_by_epochs(photos, recipe, out):
    """Returns the checkpoint that the run leaves."""
    METHODS[recipe.method].train(Plan(photos, out, recipe, LoadOptions("cpu")))
    return RunCheckpoint.load(out / "training" / "checkpoint.safetensors")


def fitted_run(photos, settings, scratch, device="cpu", **plan):
    run = new_run(photos, settings, device, **plan)
    return run, run.fit(RunCheckpoint(run.recipe, ""), scratch / "checkpoint")


@torch.no_grad()
def folder_and_torch_scores(run, folder, count):
    """From the files of some val photos, without the bias that the folder adds."""
    model, pairs, photos = (
        Model.load(folder, LoadOptions("cpu")),
        run.trainer.validation.pairs,
        run.photos.hashed("val")[:count],
    )
    model.scorer.corrections = lambda *_: None
    exported = model.scorer.index(Vocabulary(pairs=pairs)).scores(embed_photos(model.images, photos).vectors)
    cells = ResNet(run.recipe.images.backbone).network(torch.stack([view_of(path, None) for path, _ in photos]))
    return exported, run.method.eval().scorer(pairs)(cells if run.method.reads_cells else cells.mean(dim=1)).numpy()
