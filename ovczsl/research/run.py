"""One run, from a data set to a model folder."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from ovczsl.arrays import Scores
from ovczsl.errors import OvczslError
from ovczsl.evaluation.metrics import Metrics, accuracy_at
from ovczsl.evaluation.top_scores import collect_top_scores
from ovczsl.formats.folder.files import write_manifest
from ovczsl.formats.folder.manifest import PRIORS_NAME
from ovczsl.formats.folder.trained_photos import write_trained_photos
from ovczsl.inputs.data.dataset import name_and_count
from ovczsl.progress import log
from ovczsl.research.backbones.encoders import Encoders
from ovczsl.research.backbones.features import in_order
from ovczsl.research.backbones.paper_encoders import PaperEncoders
from ovczsl.research.backbones.pretrained_encoders import PretrainedEncoders
from ovczsl.research.hardware import Hardware
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.research.loop.curves import plot_curves
from ovczsl.research.loop.trainer import Trainer
from ovczsl.research.loop.transductive import Pool, TransductiveTrainer, second_recipe
from ovczsl.research.loop.unlabelled import find_unlabelled
from ovczsl.research.loop.validation import Validation
from ovczsl.research.methods import method_named
from ovczsl.research.methods.task import Task
from ovczsl.research.nel.neighbours import NeighbourLists, find_neighbours
from ovczsl.research.publish import output_folder
from ovczsl.research.publish.calibration import Calibrated, calibrate, priors_by_column
from ovczsl.training.photos import RunPhotos, load_photos
from ovczsl.training.recipes.recipe import Recipe
from ovczsl.training.replacing import CHECKPOINT_NAME, RUN_FOLDER, check_is_free
from ovczsl.training.summary import TrainSummary
from ovczsl.version import __version__


@dataclass(frozen=True)
class Outcome:
    title: str
    checkpoint: RunCheckpoint
    measure: str | None
    # On validation, as each model is served.
    zero_shot: Metrics | None
    trained: Metrics | None
    photos: int

    def summary(self) -> TrainSummary:
        checkpoint = self.checkpoint
        before, after = checkpoint.at_start, checkpoint.figures[checkpoint.best_epoch]
        zero_shot, trained = (
            {key: figures[key] for key in ("pair", "seen", "unseen")} | {"auc": auc if self.measure == "AUC" else None}
            if figures
            else None
            for figures, auc in [(self.zero_shot, before), (self.trained, after)]
        )
        beats = (after or 0) > (before or 0) if zero_shot and checkpoint.history else None
        title = f"{self.title}: kept epoch {checkpoint.best_epoch} of {len(checkpoint.history)}"
        return TrainSummary(title, self.photos, zero_shot, trained, beats)


class Run:
    """Everything up to the first epoch happens here, so that a data problem is named before it."""

    def __init__(
        self, photos: RunPhotos, recipe: Recipe, hardware: Hardware, skip_bad_images: bool = False, thin: bool = False
    ) -> None:
        self.photos, self.recipe, self.hardware, self.title = photos, recipe, hardware, recipe.title
        self._unlabelled = find_unlabelled(photos, recipe, skip_bad_images) if recipe.transductive.enabled else None
        dataset, kind = photos.dataset, method_named(recipe.method)
        seen, train = sorted(dataset.listed["train"]), photos.hashed("train")
        self.encoders: Encoders = (
            PretrainedEncoders(recipe, hardware, thin)
            if kind.is_pretrained
            else PaperEncoders(recipe, seen, hardware, kind.reads_cells)
        )
        self.encoders.words([*dataset.attributes, *dataset.objects])
        held_out = sorted(set(dataset.pairs) - set(seen))
        width = self.encoders.width_of(train[0])
        task = Task(recipe, photos.pairs_of("train"), held_out, self.encoders, self._neighbours(), width)
        torch.manual_seed(recipe.seed)
        self.method = kind(task).to(hardware.device)
        features = self.encoders.features(train, augment=True)
        self.trainer = Trainer(self.method, features, self.held_out("val") if photos.hashed("val") else None, hardware)
        self.method.measure(in_order(features))
        self._is_untrained = False
        self.zero_shot = self._as_served(0) if kind.is_pretrained else None
        if self._unlabelled:
            self._unlabelled_features = self.encoders.features(self._unlabelled.photos)

    def fit(self, checkpoint: RunCheckpoint, path: Path) -> RunCheckpoint:
        """Every phase, with its curves. Returns the checkpoint of the phase whose weights are kept."""
        if checkpoint.encoders not in {None, self.encoders.fingerprint}:
            raise OvczslError(
                f"{path.parents[1]} holds an unfinished run whose backbone or text encoder had other weights. "
                "Put those back, or choose another folder."
            )
        checkpoint.encoders = self.encoders.fingerprint
        self._fit_phase(self.trainer, checkpoint, path, "curves.png")
        self._is_untrained = self.method.is_pretrained and checkpoint.best_epoch == 0
        if self._unlabelled is None:
            return checkpoint
        second = TransductiveTrainer.after(self.trainer, Pool(self._unlabelled_features, self._unlabelled.candidates))
        if not any(len(confident.photos) for confident in second.pseudo_labels()):
            log.warning("No unlabelled photo passes the confidence test, so the inductive model is kept")
            return checkpoint
        path = path.with_name(output_folder.SECOND_CHECKPOINT_NAME)
        recipe = second_recipe(self.recipe)
        if path.exists():  # A stored phase may be one that keeps its last epoch whatever the recipe says.
            recipe = recipe.model_copy(update={"keep": RunCheckpoint.load(path).recipe.keep})
        data = f"{checkpoint.data} {checkpoint.best_epoch} {self._unlabelled.fingerprint}"
        adapted, before = output_folder.open_checkpoint(path, recipe, data), second.validate() or 0
        self.title += ", transductive"
        self._fit_phase(second, adapted, path, "curves-transductive.png")
        if adapted.best_epoch and (second.validate() or 0) >= before:
            return adapted
        log.warning(f"The transductive phase lowered the validation {self.measure}, so the inductive model is kept")
        self.method.load_state_dict(checkpoint.best)
        self.title = self.recipe.title
        return checkpoint

    def _fit_phase(self, trainer: Trainer, checkpoint: RunCheckpoint, path: Path, plot_name: str) -> None:
        log.info(f"Training {self.title} on {len(trainer.features):,} photos; {self.hardware}")
        trainer.fit(checkpoint, path)
        if self.hardware.accelerator.is_main_process:
            plot_curves(checkpoint, self.title, self.measure, path.with_name(plot_name))

    @property
    def measure(self) -> str | None:
        return self.trainer.validation.measure if self.trainer.validation else None

    def held_out(self, phase: str) -> Validation:
        features = self.encoders.features(self.photos.hashed(phase))
        return Validation.of(self.photos.dataset, phase, features, self.recipe.open_world, self.recipe.top_k)

    def calibrated(self) -> Calibrated:
        if self.trainer.validation is None:
            log.warning("Without validation photos, scores are calibrated on training photos and will be too sure")
        fitted = calibrate(self.method, self.trainer.validation or self.held_out("train"))
        if self._is_untrained:
            # It has not learnt to favour the seen pairs, so a bias could only fit the validation photos' chance.
            return replace(fitted, calibration=fitted.calibration.model_copy(update={"seen_bias": 0.0}))
        return fitted

    def export(self, out: Path) -> Metrics | None:
        """Returns the folder's validation accuracy."""
        calibrated = self.calibrated()
        accuracy = self._as_served(calibrated.calibration.seen_bias, calibrated.priors)
        log.info("Exporting to ONNX")
        output_folder.remove_model_files(out)
        fields = self.encoders.write(self.method.cpu().eval(), calibrated.calibration, out)
        if calibrated.priors is not None:
            np.save(out / PRIORS_NAME, calibrated.priors)
        fields["provenance"] |= {
            "training": self.title,
            "hardware": f"{self.hardware} arithmetic",
            "ovczsl": __version__,
        }
        write_trained_photos(out, (digest for _, digest in self.photos.hashed("train")))
        write_manifest(out, method=self.recipe.method, seen_pairs=self.method.task.pairs, **fields)
        return accuracy

    def _as_served(self, seen_bias: float, priors: Scores | None = None) -> Metrics | None:
        if (validation := self.trainer.validation) is None:
            return None
        pair_columns = validation.pair_columns
        offsets = 0 if priors is None else priors_by_column(priors, self.method, pair_columns)
        chunks = (chunk + offsets for chunk in validation.scores(self.method))
        return accuracy_at(collect_top_scores(chunks, validation.labels, pair_columns, 1), seen_bias)

    def _neighbours(self) -> NeighbourLists | None:
        if not self.recipe.nel.enabled:
            return None
        lists = find_neighbours(self.photos.dataset, self.recipe.nel, self.encoders.similarity)
        unreadable = lists.words - self.encoders.readable(sorted(lists.words))
        for warning in name_and_count("Neighbours left out, as the text encoder cannot read them", unreadable):
            log.warning(f"{warning}")
        return lists.without(lambda _, word: word in unreadable, frozenset())


def train(
    source: Path, recipe: Recipe, out: Path, device: str, skip_bad_images: bool, thin: bool = False
) -> Outcome | None:
    """Among several processes, only the first one writes and has an outcome."""
    check_is_free(out)
    if thin and not method_named(recipe.method).is_pretrained:
        raise OvczslError(f"{recipe.method} has encoders of its own, so its folder cannot be thin. Leave out --thin.")
    hardware = Hardware.choose(device, recipe.precision)
    accelerator, path = hardware.accelerator, out / RUN_FOLDER / CHECKPOINT_NAME
    accelerator.wait_for_everyone()
    with output_folder.claimed(out) if accelerator.is_main_process else nullcontext():
        with accelerator.main_process_first():
            photos = load_photos(source, recipe, skip_bad_images)
            checkpoint = output_folder.open_checkpoint(path, recipe, photos.fingerprint)
            run = Run(photos, recipe, hardware, skip_bad_images, thin)
        checkpoint = run.fit(checkpoint, path)
        accelerator.end_training()
        if not accelerator.is_main_process:
            return None
        return Outcome(run.title, checkpoint, run.measure, run.zero_shot, run.export(out), len(run.trainer.features))
