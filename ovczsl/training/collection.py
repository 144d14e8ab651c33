"""From a labelled collection to a model folder. No photo is read."""

import os

import numpy as np

from ovczsl.collection.parts import CollectionParts
from ovczsl.collection.teacher import Lessons
from ovczsl.errors import DatasetError
from ovczsl.files import new_folder
from ovczsl.learn.columns import OBJECT_COLUMN
from ovczsl.learn.learning import Figures
from ovczsl.learn.teaching import teaching_rows
from ovczsl.runs.base_model import finish_folder, load_base, take_encoders
from ovczsl.runs.plan import Plan
from ovczsl.runs.replacing import check_is_no_run
from ovczsl.runs.summary import TrainSummary


def train_on_collection(plan: Plan) -> TrainSummary | None:
    check_is_no_run(plan.out)
    if os.environ.get("LOCAL_RANK", "0") != "0":  # It has no batches to share among torchrun's processes.
        return None
    parts = CollectionParts(plan.source, load_base(plan))
    with parts.store.reading() as database:
        parts.checked_settings(database).check_is_whole(parts.store.folder)
        taught = parts.teacher.lessons(database) if parts.teacher.labels(database) else None
        if taught is None or taught.model.scorer.heads is None:
            raise DatasetError(
                f"{plan.source} has too few labels to learn from. Add some with `ovczsl review` or `ovczsl label`."
            )
        untaught = parts.teacher.lessons(database, learn=False)
    digests = np.unique(np.array(taught.items.digests)[teaching_rows(taught.places)]).tolist()
    with new_folder(plan.out) as staging:
        fields = take_encoders(parts.model, plan, staging) | taught.model.scorer.heads.write(staging)
        finish_folder(staging, plan.recipe.method, digests, fields, training=plan.recipe.title)
    zero_shot = _figures(untaught)
    trained = _figures(taught)
    gains = [
        after - before
        for before, after in zip(zero_shot.values(), trained.values(), strict=True)
        if before is not None and after is not None
    ]
    return TrainSummary(plan.recipe.title, len(digests), zero_shot, trained, sum(gains) > 0 if gains else None)


def _figures(lessons: Lessons) -> Figures:
    shares = lessons.held_out_accuracy()
    return {name if name == OBJECT_COLUMN else f"group {name}": share for name, share in shares.items()}
