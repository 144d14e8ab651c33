"""A job of `tag` goes from `Embeddings` to tags. One ranks a photo's pairs, and one describes its things."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ovczsl.arrays import Vectors
from ovczsl.collection.jobs.job import Job, Outcome, Photo
from ovczsl.collection.tagging.given import Given, labelled_pairs, labelled_thing, words_by_column
from ovczsl.collection.tagging.output import Layout, pair_layout, thing_layout
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import ImageError, OvczslError, VocabularyError, message_of
from ovczsl.inputs.questions import WHOLE_PHOTO, Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, digest_of, groups_of
from ovczsl.learn.columns import OBJECT_COLUMN
from ovczsl.model.model import Model
from ovczsl.model.results import Prediction, predictions_of
from ovczsl.scenes.index import SceneIndex
from ovczsl.scenes.results import Thing, as_json
from ovczsl.scoring.ranking import MAX_TOP_K, Ranking

# It takes photos, and what the user has said of each.
Tagger = Callable[[Embeddings, Sequence[Given]], list[Outcome]]
# In a key, it parts the path from the known object.
_BEFORE_KNOWN = "\0"


class TagJob(Job):
    vocabulary: Vocabulary
    known_column: str | None = None

    @abstractmethod
    def tagger(self, model: Model) -> Tagger: ...

    @abstractmethod
    def settings(self) -> dict[str, str]:
        """Those that may not change while a job is unfinished."""

    @abstractmethod
    def layout(self) -> Layout: ...

    def unread(self, error: OvczslError, given: Given) -> Outcome:
        """For a photo that fails, though it may have labels."""
        return self.failure(error)

    def start(self, model: Model) -> Callable[[str, Photo], Outcome]:
        tags_of = self.tagger(model)
        return lambda key, photo: tags_of(photo.embeddings, [Given(key[len(self.path_of(key)) + 1 :])])[0]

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
        columns = words_by_column(self.vocabulary)

        def tags_of(vector: Vectors, found: Ranking, given: Given) -> Outcome:
            pairs: Sequence[Prediction] = predictions_of(found, self.vocabulary)
            words = given.of_main(given.object or pairs[0].object)
            if words:
                [longer] = ranker.rank(vector[None], MAX_TOP_K)
                pairs = labelled_pairs(predictions_of(longer, self.vocabulary), words, columns)[: len(pairs)]
            return {"predictions": list(map(vars, pairs)), "match": found.match, "error": None}

        return lambda photos, given: list(map(tags_of, photos.vectors, ranker.rank(photos.vectors, self.top_k), given))

    def failure(self, error: OvczslError) -> Outcome:
        return {"predictions": [], "match": None, "error": error_of(error)}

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

        def tags_of(photo: Embeddings, given: Given) -> Outcome:
            try:
                things = self._found(index, photo, given)
            except VocabularyError as error:
                return self.failure(error)
            if given.has_labels:
                things = _with_labels(index, photo, things, given)
            return {"things": as_json(things), "error": None}

        return lambda photos, given: list(map(tags_of, photos, given))

    def _found(self, index: SceneIndex, photo: Embeddings, given: Given) -> Sequence[Thing]:
        if self.known_column and OBJECT_COLUMN in given.words:
            return []  # The label takes the place of the known object.
        return index.describe(photo, Question.checked([given.known] if given.known else None, min_score=self.min_score))

    def failure(self, error: OvczslError) -> Outcome:
        return {"things": [], "error": error_of(error)}

    def settings(self) -> dict[str, str]:
        describing = self.min_score, bool(self.known_column)
        return {"vocabulary": digest_of(self.vocabulary, with_groups=True), "describe setting": repr(describing)}

    def layout(self) -> Layout:
        return thing_layout([group.name for group in groups_of(self.vocabulary)])


def _with_labels(index: SceneIndex, photo: Embeddings, found: Sequence[Thing], given: Given) -> list[Thing]:
    """The main thing comes first. A labelled thing is there, even if the model has missed it."""
    found = list(found)
    main = given.words.get(OBJECT_COLUMN)
    if given.words and not main:
        main = (found or index.describe(Embeddings(photo.vectors), Question(min_score=0)))[0].object
    labels = given.things if main is None else {main: {}} | given.things | {main: given.of_main(main)}
    things = []
    for word, words in labels.items():
        thing = next((thing for thing in found if thing.object == word), None)
        if thing:
            found.remove(thing)
        elif word in index.vocabulary.objects:
            [thing] = index.describe(photo, Question((word,)))
        things.append(labelled_thing(thing or Thing(word, 1.0, WHOLE_PHOTO, {}), words))
    return things + found


def error_of(error: OvczslError) -> Outcome:
    return {"code": "bad_image" if isinstance(error, ImageError) else "bad_vocabulary", "message": message_of(error)}
