"""What a prediction returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, overload

from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.scoring.ranking import Ranking, WordScore, rank_words

# Below this `match`, people are told that nothing fits.
POOR_MATCH = 0.5
_LEAST_WORDS_RANKED = 100


@dataclass(frozen=True)
class Prediction:
    """One pair, with its probability among all pairs of the vocabulary.

    >>> ovczsl.predict("examples/apple.png", {"attributes": ["red", "green"], "objects": ["apple"]})[0]
    Prediction(attribute='red', object='apple', score=0.9...)
    """

    attribute: str
    object: str
    score: float


@dataclass(frozen=True)
class Result(Sequence[Prediction]):
    """A sequence of predictions, best first. `match`, from 0 to 1, says whether even the best one fits the photo.

    >>> result = ovczsl.predict("examples/apple.png", {"attributes": ["red", "green"], "objects": ["apple"]})
    >>> [prediction.attribute for prediction in result], result.match > 0.5
    (['red', 'green'], True)
    """

    predictions: tuple[Prediction, ...]
    attributes: tuple[WordScore, ...]
    objects: tuple[WordScore, ...]
    match: float

    @overload
    def __getitem__(self, index: int) -> Prediction: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Prediction]: ...
    def __getitem__(self, index: int | slice) -> Prediction | Sequence[Prediction]:
        return self.predictions[index]

    def __len__(self) -> int:
        return len(self.predictions)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, the same as the command line prints.

        >>> list(ovczsl.predict("examples/apple.png").to_dict())
        ['predictions', 'attributes', 'objects', 'match']
        """
        return {
            "predictions": [asdict(prediction) for prediction in self.predictions],
            "attributes": [asdict(word) for word in self.attributes],
            "objects": [asdict(word) for word in self.objects],
            "match": self.match,
        }


def predictions_of(ranking: Ranking, vocabulary: Vocabulary) -> tuple[Prediction, ...]:
    best = zip(ranking.best.pairs.tolist(), ranking.best.scores.tolist(), strict=True)
    return tuple(Prediction(vocabulary.attributes[a], vocabulary.objects[o], min(score, 1.0)) for (a, o), score in best)


def result_of(ranking: Ranking, vocabulary: Vocabulary, top_k: int) -> Result:
    word_count = max(top_k, _LEAST_WORDS_RANKED)
    return Result(
        predictions_of(ranking, vocabulary),
        rank_words(vocabulary.attributes, ranking.best.attribute_scores, word_count),
        rank_words(vocabulary.objects, ranking.best.object_scores, word_count),
        ranking.match,
    )
