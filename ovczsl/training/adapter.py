"""One run of the default learner, from a data set to a model folder."""

import os

from ovczsl.files import new_folder
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.learn.learning import learn, words_of
from ovczsl.progress import log
from ovczsl.runs.base_model import finish_folder, load_base, take_encoders
from ovczsl.runs.plan import Plan
from ovczsl.runs.replacing import check_is_no_run
from ovczsl.runs.summary import TrainSummary
from ovczsl.training.labelled import embedded, read_photos


def train_adapter(plan: Plan) -> TrainSummary | None:
    check_is_no_run(plan.out)
    if os.environ.get("LOCAL_RANK", "0") != "0":  # It has no batches to share among torchrun's processes.
        return None
    recipe = plan.recipe
    with new_folder(plan.out) as staging:
        photos, val_photos = read_photos(plan)
        words = words_of([label for photo in photos for label in photo.labels])
        model = load_base(plan)
        model.scorer.pair_vectors(Vocabulary(words.groups, words.objects))  # A bad word is refused before the photos.
        train = embedded(photos, words, model, plan.finder)
        val = embedded(val_photos, words, model, plan.finder)
        log.info(f"Training the adapter on {len(photos):,} photos")
        learnt = learn(model.scorer, words, train, val, recipe.seed)
        fields = take_encoders(model, plan, staging) | learnt.heads.write(staging)
        finish_folder(staging, recipe.method, [photo.digest for photo in photos], fields, training=recipe.title)
    return TrainSummary(recipe.title, len(photos), learnt.zero_shot, learnt.trained, learnt.beats_zero_shot)
