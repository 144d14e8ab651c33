"""A job of `tag` goes from `Embeddings` to tags. One ranks a photo's pairs, and one describes its things."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ovczsl.collection.instances import Mark, match_marks
from ovczsl.collection.jobs.job import Job, Outcome, Photo
from ovczsl.collection.tagging.given import Given, labelled_pairs, labelled_thing, words_by_column
from ovczsl.collection.tagging.output import Layout, pair_layout, thing_layout
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import ImageError, OvczslError, VocabularyError, message_of
from ovczsl.inputs.questions import WHOLE_PHOTO, Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, digest_of, groups_of
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.learn.columns import OBJECT_COLUMN
from ovczsl.model.model import Model
from ovczsl.model.results import Prediction, predictions_of
from ovczsl.scenes.index import SceneIndex
from ovczsl.scenes.results import Thing, scene_json, within_limit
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
        return [model.quick_images]

    def tagger(self, model: Model) -> Tagger:
        binder = model.binder(self.vocabulary)
        columns = words_by_column(self.vocabulary)

        def tags_of(photo: Embeddings, found: Ranking, given: Given) -> Outcome:
            pairs: Sequence[Prediction] = predictions_of(found, self.vocabulary)
            words = given.of_main(given.object or pairs[0].object)
            if words:
                [longer] = binder.rank(photo, MAX_TOP_K)
                pairs = labelled_pairs(predictions_of(longer, self.vocabulary), words, columns)[: len(pairs)]
            return {"predictions": list(map(vars, pairs)), "match": found.match, "error": None}

        return lambda photos, given: list(map(tags_of, photos, binder.rank(photos, self.top_k), given))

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
    finder: str = "auto"

    def encoders(self, model: Model) -> list[ImageEncoder]:
        return [model.scene_images]

    def tagger(self, model: Model) -> Tagger:
        index = model.scenes(self.vocabulary)

        def tags_of(photo: Embeddings, given: Given) -> Outcome:
            try:
                things, truncated = within_limit(self._found(index, photo, given))
            except VocabularyError as error:
                return self.failure(error)
            shown = _with_labels(index, photo, things, given) if given.has_labels else things
            return scene_json(shown, truncated) | {"error": None}

        return lambda photos, given: list(map(tags_of, photos, given))

    def _found(self, index: SceneIndex, photo: Embeddings, given: Given) -> Sequence[Thing]:
        if self.known_column and OBJECT_COLUMN in given.words:
            return []  # The label takes the place of the known object.
        known = [given.known] if given.known else None
        return index.describe(photo, Question.checked(known, min_score=self.min_score, finder=self.finder))

    def failure(self, error: OvczslError) -> Outcome:
        return {"things": [], "error": error_of(error)}

    def settings(self) -> dict[str, str]:
        describing = self.min_score, bool(self.known_column)
        return {"vocabulary": digest_of(self.vocabulary, with_groups=True), "describe setting": repr(describing)}

    def layout(self) -> Layout:
        return thing_layout([group.name for group in groups_of(self.vocabulary)])


def _with_labels(index: SceneIndex, photo: Embeddings, found: Sequence[Thing], given: Given) -> list[Thing]:
    """The main thing comes first. A labelled thing is there, even if the model has missed it."""
    stored = photo.things[0] if photo.things else []
    objects = {word_key(word): word for word in index.vocabulary.objects}
    labels = dict(given.things)
    places = match_marks(labels, stored, given.sought)
    main = given.words.get(OBJECT_COLUMN)
    if given.words and not main:
        main = (found or index.describe(Embeddings(photo.vectors), Question(min_score=0)))[0].object
    if main:
        mark = Mark(main)
        surest = match_marks([mark], stored)
        mark = next((other for other, place in places.items() if place in surest.values()), mark)
        own = labels.get(mark, {})
        labels = {mark: {}} | labels | {mark: given.words | own if mark.box else own | given.words}
        places = surest | places if mark not in places else places
    things = []
    for mark, words in labels.items():
        match = stored[places[mark]] if mark in places else None
        word = objects.get(word_key(mark.object)) or (match and objects.get(word_key(match.object)))
        thing = Thing(mark.object, 1.0, mark.box or WHOLE_PHOTO, {})
        if word and (match or not mark.box):
            alone = Embeddings(photo.vectors, things=[[match._replace(object=word)] if match else []])
            [thing] = index.describe(alone, Question((word,)))
        elif mark.box and not word:
            continue  # It answers another question.
        taken = word_key((match or thing).object), thing.box
        found = [other for other in found if (word_key(other.object), other.box) != taken]
        things.append(labelled_thing(thing, words))
    return [*things, *found]


def error_of(error: OvczslError) -> Outcome:
    return {"code": "bad_image" if isinstance(error, ImageError) else "bad_vocabulary", "message": message_of(error)}
