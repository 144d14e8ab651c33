"""From a photo's embeddings to its things, for any model."""

from collections.abc import Callable, Sequence

from ovczsl.arrays import Vectors, largest
from ovczsl.embeddings.values import Embeddings, Located, Picture
from ovczsl.errors import QuestionError
from ovczsl.inputs.questions import WHOLE_PHOTO, Question, check_limits
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.word_lists import WordList
from ovczsl.keeping import kept
from ovczsl.scenes.attributes import GroupRanker
from ovczsl.scenes.crops import with_crops
from ovczsl.scenes.locators import Locator
from ovczsl.scenes.matching import GroupMatcher
from ovczsl.scenes.results import Thing
from ovczsl.scoring.scorer import Scorer


class SceneIndex:
    """A vocabulary made ready for describing. `open_locator` gives None for a model that cannot localise."""

    def __init__(self, vocabulary: Vocabulary, scorer: Scorer, open_locator: Callable[[], Locator | None]) -> None:
        check_limits(vocabulary)
        self.vocabulary = vocabulary
        self._objects = WordList("objects", vocabulary.objects)
        # This also encodes every word, so that no photo has to wait for one.
        self._pairs = scorer.ranker(vocabulary)
        self._groups = GroupRanker(scorer, vocabulary)
        self._matcher = GroupMatcher(scorer, vocabulary)
        self.locator = kept(open_locator)
        # The locator holds the objects' vectors twice more.
        self.size_in_bytes = 3 * self._pairs.size_in_bytes + self._groups.size_in_bytes + self._matcher.size_in_bytes

    def check(self, question: Question) -> list[int] | None:
        """The positions of the known objects."""
        if question.boxes and self.locator() is None:
            raise QuestionError("This model sees only the whole photo, so it takes no boxes. Crop the photo instead.")
        if question.finder == "detector" and self.locator() is None:
            raise QuestionError("This model sees only the whole photo, so it cannot use a detector. Use 'auto'.")
        return None if question.known is None else [self._objects.find(word, "known") for word in question.known]

    def locate(self, photo: Embeddings, question: Question) -> list[Located]:
        """The things of one photo: from its patches, or else from the things that it has, or else from its vector."""
        known = self.check(question)
        if () in (question.known, question.boxes):
            return []
        locator = self.locator() if photo.patches else None
        if photo.patches and locator:
            picture = photo.pictures[0] if photo.pictures else Picture(photo.patches[0].pixels)
            found = locator.locate(photo.patches[0], picture, known, question)
            return with_crops(locator, picture, found, bool(question.boxes)) if question.crops else found
        if photo.things:
            return self._among_found(photo.things[0], photo.vectors, known, question.min_score)
        return self._from_whole(photo.vectors, known, question.min_score)

    def describe(self, photo: Embeddings, question: Question) -> tuple[Thing, ...]:
        return tuple(map(self._with_attributes, self.locate(photo, question)))

    def _with_attributes(self, found: Located) -> Thing:
        thing = self._objects.find(found.object, "describe")
        rankings = self._groups.rank(thing, found.vector)
        return Thing(found.object, found.score, found.box, rankings, self._matcher.match(thing, found.vector, rankings))

    def _among_found(
        self, found: Sequence[Located], vectors: Vectors, known: list[int] | None, min_score: float
    ) -> list[Located]:
        """A known object that was not found is described from the whole photo."""
        words = self.vocabulary.objects
        ours = [
            one._replace(object=words[self._objects.add(one.object)]) for one in found if one.object in self._objects
        ]
        if known is None:
            return [one for one in ours if one.score >= min_score]
        best = {one.object: one for one in reversed(ours)}
        return [best.get(words[thing]) or self._from_whole(vectors, [thing], min_score)[0] for thing in known]

    def _from_whole(self, vectors: Vectors, known: list[int] | None, min_score: float) -> list[Located]:
        """An object's score is its probability among the vocabulary's, times the photo's `match`."""
        [ranking] = self._pairs.rank(vectors, 1)
        scores = ranking.match * ranking.best.object_scores
        if known is None:
            known = [int(thing) for thing in largest(scores, len(scores)) if scores[thing] >= min_score]
        words = self.vocabulary.objects
        return [Located(words[thing], float(scores[thing]), WHOLE_PHOTO, vectors[0]) for thing in known]
