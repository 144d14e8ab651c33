"""One run, from a data set to a model folder."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch

from ovczsl.arrays import Scores
from ovczsl.embeddings.photo_cache import HashedPhoto
from ovczsl.errors import OvczslError
from ovczsl.evaluation.metrics import Metrics, accuracy_at
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.top_scores import collect_top_scores
from ovczsl.formats.folder.manifest import PRIORS_NAME, Calibration
from ovczsl.inputs.data.dataset import name_and_count
from ovczsl.learn.learning import Figures
from ovczsl.progress import log
from ovczsl.research.backbones.encoders import Encoders
from ovczsl.research.backbones.features import in_order
from ovczsl.research.backbones.pretrained_encoders import PretrainedEncoders
from ovczsl.research.backbones.registry import BACKBONES, family_of
from ovczsl.research.hardware import Hardware
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.research.loop.curves import plot_curves
from ovczsl.research.loop.trainer import Trainer
from ovczsl.research.loop.transductive import Pool, TransductiveTrainer, second_recipe
from ovczsl.research.loop.validation import Validation
from ovczsl.research.methods.base import Method
from ovczsl.research.methods.task import Task
from ovczsl.research.nel.neighbours import NeighbourLists, find_neighbours
from ovczsl.research.publish import output_folder
from ovczsl.research.publish.calibration import calibrate, priors_by_column
from ovczsl.runs.base_model import finish_folder
from ovczsl.runs.own_files import CHECKPOINT_NAME, RUN_FOLDER, SECOND_CHECKPOINT_NAME
from ovczsl.runs.photos import RunPhotos, load_photos
from ovczsl.runs.plan import Plan
from ovczsl.runs.shares import SHARES, Frozen, choose_setting, share_priors
from ovczsl.runs.summary import TrainSummary
from ovczsl.runs.unlabelled import find_unlabelled


class Run:
    """Everything up to the first epoch happens here, so that a data problem is named before it."""

    def __init__(self, kind: type[Method], plan: Plan, photos: RunPhotos, hardware: Hardware) -> None:
        kind.check_words(plan.recipe.method, photos.dataset)
        self.photos = photos
        self.recipe = recipe = plan.recipe
        self.hardware = hardware
        self._unlabelled_steps: list[str] = []
        self._unlabelled = find_unlabelled(photos, plan) if recipe.transductive.enabled else None
        dataset = photos.dataset
        seen = sorted(dataset.listed["train"])
        train = photos.hashed("train")
        backbone = PretrainedEncoders if kind.is_pretrained else BACKBONES[family_of(recipe.images.backbone)].load()
        self.encoders: Encoders = backbone(plan, seen, hardware, kind.reads_cells)
        self.encoders.words([*dataset.attributes, *dataset.objects])
        held_out = sorted(set(dataset.pairs) - set(seen))
        width = self.encoders.width_of(train[0])
        task = Task(recipe, photos.pairs_of("train"), held_out, self.encoders, self._neighbours(), width)
        torch.manual_seed(recipe.seed)
        self.method = self.encoders.method_of(kind, task).to(hardware.device)
        features = self.encoders.features(train, augment=True)
        self.trainer = Trainer(self.method, features, self.held_out("val") if photos.hashed("val") else None, hardware)
        self.method.measure(in_order(features))
        self._is_untrained = False
        self.zero_shot = self._as_served(0) if self.method.is_pretrained else None
        if self._unlabelled:
            self._unlabelled_features = self.encoders.features(self._unlabelled.photos)

    @property
    def title(self) -> str:
        return self.recipe.title_after(self._unlabelled_steps)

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
        if self._unlabelled is None or not self.recipe.transductive.self_training:
            return checkpoint
        second = TransductiveTrainer.after(self.trainer, Pool(self._unlabelled_features, self._unlabelled.candidates))
        if not any(len(confident.photos) for confident in second.pseudo_labels()):
            log.warning("No unlabelled photo passes the confidence test, so the inductive model is kept")
            return checkpoint
        path = path.with_name(SECOND_CHECKPOINT_NAME)
        # The first phase has checked the settings, so a stored second one goes on as it began.
        recipe = RunCheckpoint.load(path).recipe if path.exists() else second_recipe(self.recipe)
        data = f"{checkpoint.data} {checkpoint.best_epoch} {self._unlabelled.fingerprint}"
        adapted = output_folder.open_checkpoint(path, recipe, data)
        before = second.validate() or 0
        self._unlabelled_steps = ["self-training"]
        self._fit_phase(second, adapted, path, "curves-transductive.png")
        if adapted.best_epoch and (second.validate() or 0) >= before:
            return adapted
        log.warning(f"The transductive phase lowered the validation {self.measure}, so the inductive model is kept")
        self.method.load_state_dict(checkpoint.best)
        self._unlabelled_steps = []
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

    def calibrated(self) -> tuple[Calibration, Scores | None]:
        """With the priors that validation chose."""
        if self.trainer.validation is None:
            log.warning("Without validation photos, scores are calibrated on training photos and will be too sure")
        calibration, priors = calibrate(self.method, self.trainer.validation or self.held_out("train"))
        if self._is_untrained:
            # It is the pretrained model still, so a bias or a temperature could only fit the validation photos' chance.
            calibration = calibration.model_copy(update={"seen_bias": 0.0, "logit_scale": self.encoders.logit_scale})
        return calibration, priors

    def frozen(self, calibration: Calibration, priors: Scores | None) -> Frozen:
        def scores(photos: list[HashedPhoto], pair_columns: PairColumns) -> Iterator[Scores]:
            offsets = -np.float32(calibration.seen_bias) * pair_columns.seen
            if priors is not None:
                offsets += priors_by_column(priors, self.method, pair_columns)
            no_labels = Validation(pair_columns, np.zeros(0, np.int64), self.encoders.features(photos), 1)
            return (chunk + offsets for chunk in no_labels.scores(self.method))

        task = self.method.task
        return Frozen(scores, calibration.logit_scale, task.attributes, task.objects, self.photos.pairs_of("train"))

    def shares(self, calibration: Calibration, priors: Scores | None) -> Scores | None:
        """What `--transductive` adds to the priors. The title then says so."""
        if self._unlabelled is None or not self.recipe.transductive.shares:
            return None
        model = self.frozen(calibration, priors)
        setting = choose_setting(model, self.photos, self._unlabelled.is_open_world)
        shares = share_priors(model, self._unlabelled, setting) if setting else None
        if shares is not None and SHARES not in self._unlabelled_steps:
            self._unlabelled_steps.append(SHARES)
        return shares

    def export(self, out: Path) -> Metrics | None:
        """Returns the folder's validation accuracy, without the shares of other photos."""
        calibration, priors = self.calibrated()
        accuracy = self._as_served(calibration.seen_bias, priors)
        if (shares := self.shares(calibration, priors)) is not None:
            priors = shares if priors is None else priors + shares
        log.info("Exporting to ONNX")
        with output_folder.exporting(out) as staging:
            fields = self.encoders.write(self.method.cpu().eval(), calibration, staging)
            fields["seen_pairs"] = self.method.task.pairs
            if priors is not None:
                np.save(staging / PRIORS_NAME, priors)
            digests = [digest for _, digest in self.photos.hashed("train")]
            hardware = f"{self.hardware} arithmetic"
            finish_folder(staging, self.recipe.method, digests, fields, training=self.title, hardware=hardware)
        return accuracy

    def summary(self, checkpoint: RunCheckpoint, trained: Metrics | None) -> TrainSummary:
        before = checkpoint.at_start
        after = checkpoint.figures[checkpoint.best_epoch]
        beats = (after or 0) > (before or 0) if self.zero_shot and checkpoint.history else None
        title = f"{self.title}: kept epoch {checkpoint.best_epoch} of {len(checkpoint.history)}"
        count = len(self.trainer.features)
        return TrainSummary(title, count, self._figures(self.zero_shot, before), self._figures(trained, after), beats)

    def _figures(self, accuracy: Metrics | None, figure: float | None) -> Figures | None:
        if accuracy is None:
            return None
        auc = figure if self.measure == "AUC" else None
        return {key: accuracy[key] for key in ("pair", "seen", "unseen")} | {"auc": auc}

    def _as_served(self, seen_bias: float, priors: Scores | None = None) -> Metrics | None:
        validation = self.trainer.validation
        if validation is None:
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
            log.warning(warning)
        return lists.without(lambda _, word: word in unreadable, frozenset())


def train(kind: type[Method], plan: Plan) -> TrainSummary | None:
    hardware = Hardware.choose(plan)
    accelerator = hardware.accelerator
    path = plan.out / RUN_FOLDER / CHECKPOINT_NAME
    accelerator.wait_for_everyone()
    with output_folder.claimed(plan.out) if accelerator.is_main_process else nullcontext():
        with accelerator.main_process_first():
            photos = load_photos(plan)
            checkpoint = output_folder.open_checkpoint(path, plan.recipe, photos.fingerprint)
            run = Run(kind, plan, photos, hardware)
        checkpoint = run.fit(checkpoint, path)
        accelerator.end_training()
        return run.summary(checkpoint, run.export(plan.out)) if accelerator.is_main_process else None
