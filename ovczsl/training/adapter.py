"""One run of the default learner, from a data set to a model folder."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ovczsl.evaluation.metrics import share
from ovczsl.files import new_folder
from ovczsl.formats.folder.files import write_manifest
from ovczsl.formats.folder.manifest import HEADS_NAME, PRIORS_NAME, HeadWords
from ovczsl.formats.folder.trained_photos import write_trained_photos
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.learn.learning import HeldOut, learn
from ovczsl.learn.terms import ZeroShot
from ovczsl.model.model import Model
from ovczsl.progress import log
from ovczsl.training.base_model import load_base, take_encoders
from ovczsl.training.labelled import examples_of, read_photos, words_of
from ovczsl.training.recipes.recipe import Recipe
from ovczsl.training.summary import Figures, TrainSummary
from ovczsl.version import __version__


def train_adapter(
    source: Path,
    recipe: Recipe,
    out: Path,
    device: str,
    skip_bad_images: bool,
    thin: bool,
    group_columns: Iterable[str] | None,
) -> TrainSummary:
    with new_folder(out) as staging:
        photos, val_photos = read_photos(source, recipe, group_columns, skip_bad_images)
        words, model = words_of(photos), load_base(recipe, device)
        zero_shots, base = _zero_shots(model, words), model.folder.manifest
        train, val = (examples_of(some, words, model) for some in (photos, val_photos))
        log.info(f"Training the adapter on {len(photos):,} photos")
        learnt = learn(train, val, zero_shots, recipe.seed)
        np.save(staging / HEADS_NAME, learnt.heads)
        np.save(staging / PRIORS_NAME, learnt.priors / np.float32(base.calibration.logit_scale))
        write_trained_photos(staging, (photo.digest for photo in photos))
        fields = take_encoders(model, recipe.images.backbone, staging, thin)
        fields["provenance"] |= {"training": recipe.method, "ovczsl": __version__}
        seen = {(word, label.object) for one in photos for label in one.labels for word in label.attributes.values()}
        fields |= {"prompts": base.prompts, "calibration": base.calibration, "seen_pairs": sorted(seen)}
        write_manifest(staging, method=recipe.method, heads=words, **fields)
    before, after = (_figures(learnt.held_out, list(words.groups), way) for way in ("zero_shot", "trained"))
    return TrainSummary(recipe.method, len(photos), before, after, bool(learnt.heads[:, -1].any()))


def _zero_shots(model: Model, words: HeadWords) -> list[ZeroShot]:
    """Each group's part of the whole vocabulary, as the trained folder will compose it."""
    whole = Vocabulary(words.groups, words.objects)
    vectors, rows = model.scorer.pair_vectors(whole)
    grid, place = rows.reshape(-1, len(words.objects), 2), {word: at for at, word in enumerate(whole.attributes)}
    logits = vectors * np.float32(model.scorer.logit_scale)
    return [ZeroShot(logits, grid[[place[word] for word in group]]) for group in words.groups.values()]


def _figures(held_out: list[HeldOut], names: list[str], way: str) -> Figures:
    by_group = [getattr(one, way) for one in held_out]
    is_right, is_seen = np.concatenate(by_group), np.concatenate([one.is_seen for one in held_out])
    figures = {"pair": share(is_right), "seen": share(is_right[is_seen]), "unseen": share(is_right[~is_seen])}
    return figures | {
        f"group {name}": share(hits) for name, hits in zip(names, by_group, strict=True) if len(names) > 1
    }
