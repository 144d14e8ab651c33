"""The two jobs of `tag`, from `Embeddings` to tags: ranking a photo's pairs, and describing its things."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ovczsl.collection.jobs.job import Job, Outcome, Photo
from ovczsl.collection.tagging.output import Layout, pair_layout, thing_layout
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import ImageError, OvczslError, VocabularyError, message_of
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, digest_of, groups_of
from ovczsl.model.model import Model
from ovczsl.model.results import predictions_of
from ovczsl.scenes.results import as_json

# It takes photos, and the known object of each, which may be empty.
Tagger = Callable[[Embeddings, Sequence[str]], list[Outcome]]
# In a key, it parts the path from the known object.
_BEFORE_KNOWN = "\0"


class TagJob(Job):
    known_column: str | None = None

    @abstractmethod
    def tagger(self, model: Model) -> Tagger: ...

    @abstractmethod
    def settings(self) -> dict[str, str]:
        """Those that may not change while a job is unfinished."""

    def start(self, model: Model) -> Callable[[str, Photo], Outcome]:
        tags_of = self.tagger(model)
        return lambda key, photo: tags_of(photo.embeddings, [key[len(self.path_of(key)) + 1 :]])[0]

    def key_of(self, path: str, cells: Mapping[str, str]) -> str:
        if not self.known_column:
            return path
        return path + _BEFORE_KNOWN + cells[self.known_column].replace(_BEFORE_KNOWN, " ")

    def path_of(self, key: str) -> str:
        return key.rpartition(_BEFORE_KNOWN)[0] if self.known_column else key


@dataclass(frozen=True)
class PairJob(TagJob):
    vocabulary: Vocabulary
    top_k: int

    def encoders(self, model: Model) -> list[ImageEncoder]:
        return [model.images]

    def tagger(self, model: Model) -> Tagger:
        ranker = model.pairs(self.vocabulary)
        return lambda photos, _: [
            {
                "predictions": list(map(vars, predictions_of(found, self.vocabulary))),
                "match": found.match,
                "error": None,
            }
            for found in ranker.rank(photos.vectors, self.top_k)
        ]

    def failure(self, error: OvczslError) -> Outcome:
        return {"predictions": [], "match": None, "error": _error_of(error)}

    def settings(self) -> dict[str, str]:
        return {"vocabulary": digest_of(self.vocabulary), "top_k": str(self.top_k)}

    def layout(self) -> Layout:
        return pair_layout(min(self.top_k, len(self.vocabulary)))


@dataclass(frozen=True)
class SceneJob(TagJob):
    vocabulary: Vocabulary
    min_score: float
    known_column: str | None = None

    def encoders(self, model: Model) -> list[ImageEncoder]:
        return [model.scene_images]

    def tagger(self, model: Model) -> Tagger:
        index = model.scenes(self.vocabulary)

        def tags_of(photo: Embeddings, known: str) -> Outcome:
            try:
                question = Question.checked([known] if known else None, min_score=self.min_score)
                return {"things": as_json(index.describe(photo, question)), "error": None}
            except VocabularyError as error:
                return self.failure(error)

        return lambda photos, known: list(map(tags_of, photos, known))

    def failure(self, error: OvczslError) -> Outcome:
        return {"things": [], "error": _error_of(error)}

    def settings(self) -> dict[str, str]:
        describing = self.min_score, bool(self.known_column)
        return {"vocabulary": digest_of(self.vocabulary, with_groups=True), "describe setting": repr(describing)}

    def layout(self) -> Layout:
        return thing_layout([group.name for group in groups_of(self.vocabulary)])


def _error_of(error: OvczslError) -> Outcome:
    return {"code": "bad_image" if isinstance(error, ImageError) else "bad_vocabulary", "message": message_of(error)}
