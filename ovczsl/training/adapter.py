"""One run of the default learner, from a data set to a model folder."""

import os
from collections.abc import Iterator
from dataclasses import replace

from ovczsl.arrays import Scores
from ovczsl.embeddings.photo_cache import HashedPhoto, embed_photos
from ovczsl.errors import DatasetError
from ovczsl.evaluation.model_scores import score_chunks, vocabulary_of
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.files import new_folder
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.learn.learning import Learnt, learn, words_of
from ovczsl.model.model import Model
from ovczsl.progress import log
from ovczsl.runs.base_model import finish_folder, load_base, take_encoders
from ovczsl.runs.photos import RunPhotos, load_photos
from ovczsl.runs.plan import Plan
from ovczsl.runs.replacing import check_is_no_run
from ovczsl.runs.shares import SHARES, Frozen, choose_setting, share_priors
from ovczsl.runs.summary import TrainSummary
from ovczsl.runs.unlabelled import Unlabelled, find_unlabelled
from ovczsl.scoring.heads import Heads
from ovczsl.training.labelled import LabelledPhoto, by_phase, embedded, has_things, read_photos


def train_adapter(plan: Plan) -> TrainSummary | None:
    check_is_no_run(plan.out)
    if os.environ.get("LOCAL_RANK", "0") != "0":  # It has no batches to share among torchrun's processes.
        return None
    recipe = plan.recipe
    with new_folder(plan.out) as staging:
        for_shares = _photos_for_shares(plan) if recipe.transductive.enabled else None
        photos, val_photos = read_photos(plan)
        model = load_base(plan)
        log.info(f"Training the adapter on {len(photos):,} photos")
        learnt = _learn(plan, model, photos, val_photos)
        heads = learnt.heads
        priors = None
        if for_shares:
            split, unlabelled = for_shares
            # Photos that were set aside only for this must be new to the model that chooses on them.
            rehearsing = heads if val_photos else _learn(plan, model, *by_phase(split)).heads
            setting = choose_setting(_frozen(model, rehearsing, split, unlabelled), split, unlabelled.is_open_world)
            priors = share_priors(_frozen(model, heads, split, unlabelled), unlabelled, setting) if setting else None
        if priors is not None:
            heads = replace(heads, priors=priors if heads.priors is None else heads.priors + priors)
        title = recipe.title_after([] if priors is None else [SHARES])
        fields = take_encoders(model, plan, staging) | heads.write(staging)
        finish_folder(staging, recipe.method, [photo.digest for photo in photos], fields, training=title)
    return TrainSummary(title, len(photos), learnt.zero_shot, learnt.trained, learnt.beats_zero_shot)


def _learn(plan: Plan, model: Model, photos: list[LabelledPhoto], val_photos: list[LabelledPhoto]) -> Learnt:
    words = words_of([label for photo in photos for label in photo.labels])
    model.scorer.pair_vectors(Vocabulary(words.groups, words.objects))  # A bad word is refused before the photos.
    train, val = (embedded(some, words, model, plan.finder) for some in (photos, val_photos))
    return learn(model.scorer, words, train, val, plan.recipe.seed)


def _photos_for_shares(plan: Plan) -> tuple[RunPhotos, Unlabelled]:
    """Where the data set has no validation photos, some are set aside."""
    if has_things(plan):
        raise DatasetError(
            f"--transductive needs one pair a photo, and {plan.source} has groups, boxes or several things in a photo. "
            "Leave it out."
        )
    split = load_photos(replace(plan, recipe=plan.recipe.model_copy(update={"keep": "best"})))
    return split, find_unlabelled(split, plan)


def _frozen(model: Model, heads: Heads, split: RunPhotos, unlabelled: Unlabelled) -> Frozen:
    index = model.with_heads(heads).scorer.index(vocabulary_of(split.dataset, unlabelled.is_open_world))

    def scores(photos: list[HashedPhoto], _: PairColumns) -> Iterator[Scores]:
        return score_chunks(embed_photos(model.images, photos), index)

    [attributes] = heads.words.groups.values()
    return Frozen(scores, heads.logit_scale, attributes, heads.words.objects, split.pairs_of("train"))
