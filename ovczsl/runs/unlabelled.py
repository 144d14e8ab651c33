"""The photos of `--transductive`. Nothing here reads their labels: only their files, and which pairs compete."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ovczsl.embeddings.photo_cache import HashedPhoto
from ovczsl.errors import DatasetError
from ovczsl.evaluation.model_scores import readable_digests
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.inputs.data.dataset import name_and_count
from ovczsl.inputs.data.scanning import files_below, is_image_name
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.progress import log
from ovczsl.runs.photos import RunPhotos
from ovczsl.runs.plan import Plan
from ovczsl.runs.recipe import Recipe

# Up to this many, all pairs of the words compete for a folder's photos, as no list says which occur there.
_MOST_OPEN_PAIRS = 20_000


@dataclass(frozen=True)
class Unlabelled:
    """`pair_columns` compete for the shares, and `candidates` for self-training's labels."""

    photos: list[HashedPhoto]
    pair_columns: PairColumns
    is_open_world: bool
    candidates: list[Pair]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(([digest for _, digest in self.photos], self.candidates)).encode()).hexdigest()


def find_unlabelled(photos: RunPhotos, plan: Plan) -> Unlabelled:
    recipe = plan.recipe
    dataset = photos.dataset
    source = recipe.transductive.photos
    phases = {"test": photos.test_paths, "val": [path for path, _ in photos.hashed("val")]}
    folder = Path(source).expanduser()
    paths = phases.get(source, list(filter(is_image_name, files_below(folder))) if folder.is_dir() else [])
    digests = readable_digests(paths)
    for problem in name_and_count("Unlabelled photos that cannot be read", set(paths) - digests.keys()):
        if not plan.skip_bad_images:
            raise DatasetError(f"{problem}. Mend or remove them, or pass --skip-bad-images.")
        log.warning(problem)
    if not digests:
        raise DatasetError(f"There are no unlabelled photos in {source!r}. Give a folder of some with --unlabelled.")
    phase = source if source in phases else None
    candidates = candidates_among(PairColumns.of_dataset(dataset, phase, recipe.open_world)[0], recipe)
    if recipe.transductive.self_training and len(candidates) < 2:
        raise DatasetError('Fewer than two unseen pairs could be pseudo-labels. Set transductive.candidates = "all".')
    if not photos.hashed("val") and not recipe.transductive.self_training:
        raise DatasetError("--transductive chooses its settings on validation photos. Give some, or --set keep=best.")
    is_open = recipe.open_world or (not phase and len(dataset.attributes) * len(dataset.objects) <= _MOST_OPEN_PAIRS)
    pair_columns, _ = PairColumns.of_dataset(dataset, phase, is_open)
    return Unlabelled(sorted(digests.items(), key=lambda photo: photo[1]), pair_columns, is_open, candidates)


def candidates_among(pair_columns: PairColumns, recipe: Recipe) -> list[Pair]:
    """The pairs that may become pseudo-labels."""
    shut_out = pair_columns.seen & (recipe.transductive.candidates == "unseen")
    return [pair_columns.name_of(column) for column in (pair_columns.candidates & ~shut_out).nonzero()[0].tolist()]
