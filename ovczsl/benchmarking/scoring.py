"""Training one seed, and storing its scores for the held-out photos. Nothing is exported, and features are cached."""

import hashlib
import inspect
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ovczsl.arrays import Scores
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.errors import DatasetError
from ovczsl.evaluation.model_scores import readable_digests, score_chunks, vocabulary_of
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.score_files import write_scores
from ovczsl.files import sha256_of
from ovczsl.formats.folder.manifest import MANIFEST_NAME
from ovczsl.inputs.data.checks import review
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.scanning import files_below
from ovczsl.inputs.data.scenes import has_groups
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.runs.base_model import load_base
from ovczsl.runs.own_files import CHECKPOINT_NAME
from ovczsl.runs.photos import RunPhotos, load_photos
from ovczsl.runs.plan import Plan
from ovczsl.runs.recipe import Recipe
from ovczsl.training.registry import METHODS, ByEpochs
from ovczsl.version import __version__


class Bench:
    """Every run is scored on the same photos, in an order that depends on their contents alone."""

    def __init__(
        self, source: Path, phase: str, open_world: bool, val_photos: int, loading: LoadOptions, skip_bad_images: bool
    ) -> None:
        if has_groups(source):
            raise DatasetError(f"{source} has groups or boxes, and no pair for each photo. Use `ovczsl evaluate`.")
        self.dataset = dataset = load_dataset(source)
        if not dataset.photos_of("train") or not dataset.photos_of(phase):
            raise DatasetError(f"{source} needs train and {phase} photos. Split it with `ovczsl split`.")
        self._source = source
        self._phase = phase
        self._open_world = open_world
        self._loading = loading
        self._skip_bad_images = skip_bad_images
        paths = {photo.path for photo in dataset.photos}
        digests = readable_digests(paths)
        review(dataset, paths - digests.keys(), skip_bad_images)
        usable = [photo for photo in dataset.photos if photo.path in digests]
        usable.sort(key=lambda photo: (digests[photo.path], photo.pair))
        scored = [photo for photo in usable if photo.phase == phase][: (phase == "val" and val_photos) or None]
        if not scored:
            raise DatasetError(f"{source} has no readable {phase} photos. Mend them.")
        self.photos = [(photo.path, digests[photo.path]) for photo in scored]
        listed = replace(dataset, photos=[*scored, *(photo for photo in dataset.photos if photo.phase != phase)])
        self._columns, self._labels = PairColumns.of_dataset(listed, phase, open_world)
        self._vocabulary = vocabulary_of(dataset, open_world)
        rows = [(digests[photo.path], photo.pair, photo.phase) for photo in usable]
        self._data = _digest((rows, {name: sorted(pairs) for name, pairs in sorted(dataset.listed.items())}))
        self._run_photos: dict[object, RunPhotos] = {}
        self._contents_of = cache(_contents_of)

    def place_of(self, recipe: Recipe, is_untaught: bool) -> Path:
        """Of the score matrix. Whatever shapes a run is in its folder's name, so none is taken for another."""
        files = [recipe.images.backbone, recipe.text.encoder, recipe.nel.lists, recipe.nel.words, recipe.nel.similarity]
        if recipe.transductive.photos not in {"test", "val"}:
            files.append(recipe.transductive.photos)
        learner = METHODS[recipe.method]
        if isinstance(learner, ByEpochs):
            files.append(inspect.getsourcefile(learner.load()) or "")
        contents = [self._contents_of(name) for name in files if name]
        key = _digest((recipe.model_dump(exclude={"seed"}), self._data, contents, __version__))
        name = "untaught" if is_untaught else re.sub(r"\W", "-", recipe.method)
        is_part = len(self.photos) < len(self.dataset.photos_of(self._phase))
        matrix = self._phase + "-open" * self._open_world + f"-{len(self.photos)}" * is_part
        return Path("runs", f"{name}-{key[:12]}", f"seed-{recipe.seed}", f"{matrix}.npz")

    def score(self, recipe: Recipe, is_untaught: bool, path: Path) -> None:
        plan = Plan(self._source, path.parent, recipe, self._loading, skip_bad_images=self._skip_bad_images)
        learner = METHODS[recipe.method]
        if is_untaught:
            self._write_model(path, load_base(plan), "untaught")
        elif isinstance(learner, ByEpochs):
            self._write(path, *self._by_epochs(learner, plan))
        else:
            with TemporaryDirectory() as scratch:
                plan = replace(plan, out=Path(scratch, "model"), thin=True)
                learner.train(plan)
                model = Model.load(plan.out, self._loading)
                self._write_model(path, model, model.folder.manifest.provenance["training"])

    def _by_epochs(self, learner: ByEpochs, plan: Plan) -> tuple[Iterable[Scores], str]:
        from ovczsl.research.hardware import Hardware
        from ovczsl.research.publish.output_folder import open_checkpoint
        from ovczsl.research.run import Run

        recipe = plan.recipe
        # The seed matters only where it sets photos aside for validation.
        key = recipe.images, recipe.keep, bool(self.dataset.photos_of("val")) or str(recipe.seed)
        if key not in self._run_photos:
            self._run_photos[key] = load_photos(plan)
        photos = self._run_photos[key]
        run = Run(learner.load(), plan, photos, Hardware.choose(plan))
        path = plan.out / CHECKPOINT_NAME
        run.fit(open_checkpoint(path, recipe, photos.fingerprint), path)
        calibration, priors = run.calibrated()
        if (shares := run.shares(calibration, priors)) is not None:
            priors = shares if priors is None else priors + shares
        return run.frozen(calibration, priors).scores(self.photos, self._columns), run.title

    def _write_model(self, path: Path, model: Model, title: str) -> None:
        index = model.scorer.index(self._vocabulary)
        self._write(path, score_chunks(embed_photos(model.images, self.photos), index), title)

    def _write(self, path: Path, chunks: Iterable[Scores], title: str) -> None:
        images = [str(photo) for photo, _ in self.photos]
        write_scores(path, self._phase, self._columns, self._labels, chunks, images=images, training=title)


def _contents_of(name: str) -> list[str]:
    """The hashes of a file or a folder's files. A name on Hugging Face has none."""
    path = Path(name).expanduser()
    if (path / MANIFEST_NAME).is_file():
        path /= MANIFEST_NAME  # It has the hashes of the rest.
    return sorted(map(sha256_of, files_below(path) if path.is_dir() else [path] if path.is_file() else []))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
