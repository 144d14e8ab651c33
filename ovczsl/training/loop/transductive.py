"""EpiCA's second phase, which also learns from its own confident answers for unlabelled photos.

Nothing here is given those photos' labels: only their files, and the names of the pairs that compete.
"""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from ovczsl.data.dataset import name_and_count
from ovczsl.data.own_photos import files_below, is_image_name
from ovczsl.encoding.photo_cache import HashedPhoto
from ovczsl.errors import DatasetError
from ovczsl.evaluation.metrics import best_bias
from ovczsl.evaluation.model_scores import readable_digests
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.progress import note
from ovczsl.training.backbones.features import Features, in_order
from ovczsl.training.loop.trainer import Trainer
from ovczsl.training.methods.base import Method
from ovczsl.training.photos import RunPhotos
from ovczsl.training.recipes.recipe import Recipe
from ovczsl.vocabulary.words import Pair


@dataclass(frozen=True)
class Unlabelled:
    photos: list[HashedPhoto]
    candidates: list[Pair]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(([digest for _, digest in self.photos], self.candidates)).encode()).hexdigest()


def find_unlabelled(photos: RunPhotos, recipe: Recipe, skip_bad_images: bool) -> Unlabelled:
    dataset, source = photos.dataset, recipe.transductive.photos
    phases = {"test": photos.test_paths, "val": [path for path, _ in photos.hashed("val")]}
    folder = Path(source).expanduser()
    paths = phases.get(source, list(filter(is_image_name, files_below(folder))) if folder.is_dir() else [])
    digests = readable_digests(paths)
    for problem in name_and_count("Unlabelled photos that cannot be read", set(paths) - digests.keys()):
        if not skip_bad_images:
            raise DatasetError(f"{problem}. Mend or remove them, or pass --skip-bad-images.")
        note(f"Warning: {problem}")
    if not digests:
        raise DatasetError(f"There are no unlabelled photos in {source!r}. Give a folder of some with --unlabelled.")
    pair_columns, _ = PairColumns.of_dataset(dataset, source if source in phases else None, recipe.open_world)
    competing = (
        pair_columns.candidates & ~pair_columns.seen
        if recipe.transductive.candidates == "unseen"
        else pair_columns.candidates
    )
    if competing.sum() < 2:
        raise DatasetError('Fewer than two unseen pairs could be pseudo-labels. Set transductive.candidates = "all".')
    candidates = [pair_columns.name_of(column) for column in competing.nonzero()[0].tolist()]
    return Unlabelled(sorted(digests.items(), key=lambda photo: photo[1]), candidates)


def second_recipe(recipe: Recipe) -> Recipe:
    """The last epoch is kept, since validation cannot tell how well other photos have been adapted to."""
    settings = recipe.transductive
    optimiser = recipe.optimiser.model_copy(update={"rate": settings.rate, "milestones": [], "patience": 0})
    return recipe.model_copy(update={"epochs": settings.epochs, "keep": "last", "optimiser": optimiser})


def generalised_cross_entropy(log_probabilities: Tensor, q: float) -> Tensor:
    """Zhang and Sabuncu (2018). A wrong pseudo-label can cost at most 1 / q."""
    return ((1 - (q * log_probabilities).exp()) / q).mean()


class _BothLosses(nn.Module):
    def __init__(self, method: Method, candidates: list[Pair]) -> None:
        super().__init__()
        self.method, self._logits_of = method, method.pseudo_label_logits(candidates)

    def forward(self, features: Tensor, labels: Tensor, *guessed: Tensor) -> Tensor:
        loss: Tensor = self.method(features, labels)
        if not guessed:
            return loss
        logits = self._logits_of(guessed[0], guessed[1])
        return loss + generalised_cross_entropy(logits.log_softmax(dim=1)[:, 0], self.method.task.recipe.transductive.q)


@dataclass
class TransductiveTrainer(Trainer):
    unlabelled: Features
    candidates: list[Pair]
    _confident: tuple[Tensor, Tensor] = field(init=False)

    @torch.no_grad()
    def pseudo_labels(self) -> tuple[Tensor, Tensor]:
        """The photos whose best pair is `ratio` times as likely as their second, and that pair."""
        settings, seen = self.method.task.recipe.transductive, set(self.method.task.pairs)
        bias = best_bias(self.validation.top_scores(self.method)) if self.validation and settings.balance else 0
        # An endless bias, which a hopeless model can ask for, must not swamp the scores in float32.
        offsets = torch.tensor([max(min(bias, 1e3), -1e3) * (pair in seen) for pair in self.candidates])
        score = self.method.eval().scorer(self.candidates)
        best = [(score(features).cpu() - offsets).topk(2) for features in in_order(self.unlabelled)]
        scores, pairs = (torch.cat(parts) for parts in zip(*best, strict=True))
        photos = (scores[:, 0] - scores[:, 1] > math.log(settings.ratio)).nonzero()[:, 0]
        return photos, pairs[photos, 0]

    def objective(self) -> nn.Module:
        return _BothLosses(self.method, self.candidates)

    def start_epoch(self, finished: int) -> list[Tensor]:
        self._confident = self.pseudo_labels()
        if self.hardware.accelerator.is_main_process:
            note(f"Confident of {len(self._confident[0]):,} of {len(self.unlabelled):,} unlabelled photos")
        return super().start_epoch(finished)

    def steps(self, batches: list[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        photos, guesses = self._confident
        if not len(photos):
            yield from super().steps(batches)
            return
        drawn = [torch.randint(len(photos), batch.shape) for batch in batches]
        guessed = zip(self.unlabelled.batches([photos[some] for some in drawn]), drawn, strict=True)
        for step, (features, some) in zip(super().steps(batches), guessed, strict=True):
            yield *step, features, guesses[some].to(self.hardware.device)
