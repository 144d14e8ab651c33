"""One run, from a data set to a model folder."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ovczsl.data.dataset import name_and_count
from ovczsl.inference.folder import PRIORS_NAME, write_manifest
from ovczsl.progress import note
from ovczsl.training import output_folder
from ovczsl.training.calibration import Calibrated, calibrate
from ovczsl.training.checkpoints import Checkpoint
from ovczsl.training.curves import plot_curves
from ovczsl.training.encoders import Encoders
from ovczsl.training.hardware import Hardware
from ovczsl.training.methods import method_named
from ovczsl.training.neighbours import NeighbourLists, find_neighbours
from ovczsl.training.paper_encoders import PaperEncoders
from ovczsl.training.photos import RunPhotos, load_photos
from ovczsl.training.recipe import Recipe
from ovczsl.training.task import Task
from ovczsl.training.trainer import Trainer
from ovczsl.training.validation import Validation
from ovczsl.version import __version__


@dataclass(frozen=True)
class Outcome:
    checkpoint: Checkpoint
    measure: str | None


class Run:
    """Everything up to the first epoch happens here, so that a data problem is named before it."""

    def __init__(self, photos: RunPhotos, recipe: Recipe, hardware: Hardware) -> None:
        self.photos, self.recipe, self.hardware = photos, recipe, hardware
        dataset, kind = photos.dataset, method_named(recipe.method)
        seen, train = sorted(dataset.listed["train"]), photos.hashed("train")
        self.encoders: Encoders = PaperEncoders(recipe, seen, hardware, kind.reads_cells)
        self.encoders.words([*dataset.attributes, *dataset.objects])
        held_out = sorted(set(dataset.pairs) - set(seen))
        width = self.encoders.width_of(train[0])
        task = Task(recipe, photos.pairs_of("train"), held_out, self.encoders, self._neighbours(), width)
        torch.manual_seed(recipe.seed)
        self.method = kind(task).to(hardware.device)
        features = self.encoders.features(train, augment=True)
        self.trainer = Trainer(self.method, features, self.held_out("val") if photos.hashed("val") else None, hardware)

    def held_out(self, phase: str) -> Validation:
        features = self.encoders.features(self.photos.hashed(phase))
        return Validation.of(self.photos.dataset, phase, features, self.recipe.open_world, self.recipe.top_k)

    def calibrated(self) -> Calibrated:
        if self.trainer.validation is None:
            note("Warning: Without validation photos, scores are calibrated on training photos and will be too sure")
        return calibrate(self.method, self.trainer.validation or self.held_out("train"))

    def export(self, out: Path, title: str) -> None:
        calibrated = self.calibrated()
        note("Exporting to ONNX")
        output_folder.remove_model_files(out)
        fields = self.encoders.write(self.method.cpu().eval(), calibrated.calibration, out)
        if calibrated.priors is not None:
            np.save(out / PRIORS_NAME, calibrated.priors)
        fields["provenance"] |= {"training": title, "hardware": str(self.hardware), "ovczsl": __version__}
        write_manifest(out, method=self.recipe.method, seen_pairs=self.method.task.pairs, **fields)

    def _neighbours(self) -> NeighbourLists | None:
        if not self.recipe.nel.enabled:
            return None
        lists = find_neighbours(self.photos.dataset, self.recipe.nel, self.encoders.similarity)
        unreadable = lists.words - self.encoders.readable(sorted(lists.words))
        for warning in name_and_count("Neighbours left out, as the text encoder cannot read them", unreadable):
            note(f"Warning: {warning}")
        return lists.without(lambda _, word: word in unreadable, frozenset())


def train(source: Path, recipe: Recipe, out: Path, device: str, skip_bad_images: bool) -> Outcome | None:
    """Among several processes, only the first one writes and has an outcome."""
    output_folder.check_is_free(out)
    hardware = Hardware.choose(device, recipe.precision)
    accelerator, path = hardware.accelerator, out / output_folder.RUN_FOLDER / output_folder.CHECKPOINT_NAME
    accelerator.wait_for_everyone()
    with output_folder.claimed(out) if accelerator.is_main_process else nullcontext():
        with accelerator.main_process_first():
            photos = load_photos(source, recipe, skip_bad_images)
            checkpoint = output_folder.open_checkpoint(path, recipe, photos.fingerprint)
            run = Run(photos, recipe, hardware)
        note(f"Training {recipe.title} on {len(run.trainer.features):,} photos; {hardware}")
        run.trainer.fit(checkpoint, path)
        accelerator.end_training()
        if not accelerator.is_main_process:
            return None
        measure = run.trainer.validation.measure if run.trainer.validation else None
        plot_curves(checkpoint, measure, path.with_name("curves.png"))
        run.export(out, recipe.title)
        return Outcome(checkpoint, measure)
