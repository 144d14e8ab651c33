"""The job of `index`: a photo's hash, its vector and its things."""

from collections.abc import Callable
from dataclasses import dataclass

from ovczsl.collection.jobs.job import Job, Outcome, Photo
from ovczsl.collection.packing import pack
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.errors import OvczslError, message_of
from ovczsl.inputs.questions import MAX_THINGS, Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.model.model import Model

# Things are kept far below the default `min_score`: a search ranks them, and a doubtful one is better than none.
LEAST_STORED_SCORE = 0.05


@dataclass(frozen=True)
class IndexJob(Job):
    """An outcome has `error`, or `digest`, `vector`, `things` and `precision`. Bytes are in hexadecimal."""

    vocabulary: Vocabulary | None
    finder: str = "auto"
    hashes = True

    def encoders(self, model: Model) -> list[ImageEncoder]:
        if not self.vocabulary:
            return [model.images]
        is_cropped = model.images.preprocessing != model.scene_images.preprocessing
        return [model.images, model.scene_images] if is_cropped else [model.scene_images]

    def start(self, model: Model) -> Callable[[str, Photo], Outcome]:
        scenes = model.scenes(self.vocabulary) if self.vocabulary else None
        question = Question(min_score=LEAST_STORED_SCORE, finder=self.finder)

        def outcome_of(_: str, photo: Photo) -> Outcome:
            # One past the limit is kept, by which `tag` knows that there were more.
            found = scenes.locate(photo.embeddings, question)[: MAX_THINGS + 1] if scenes else []
            things = [(word_key(word), score, box, pack(vector[None])[0].hex()) for word, score, box, vector in found]
            whole = pack(photo.embeddings.vectors)[0].hex()
            return {"digest": photo.digest.hex(), "vector": whole, "things": things, "precision": model.precision}

        return outcome_of

    def failure(self, error: OvczslError) -> Outcome:
        return {"error": message_of(error)}
