"""What a caller may ask of `describe` besides the words, checked."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from numbers import Real
from typing import Any

from ovczsl.defaults import DEFAULT_MIN_SCORE
from ovczsl.errors import QuestionError, VocabularyError
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, VocabularySource, groups_of, load_vocabulary
from ovczsl.inputs.vocabulary.word_lists import WordList, as_list

MAX_OBJECTS, MAX_GROUPS, MAX_GIVEN = 2000, 50, 100
MAX_THINGS = 300
FINDERS = ("auto", "detector", "patches")

# Left, top, right and bottom, as fractions of the upright photo.
Box = tuple[float, float, float, float]
WHOLE_PHOTO: Box = (0.0, 0.0, 1.0, 1.0)
# Labelling tools round, so a box may pass the photo's edge by this much.
_ROUNDING = 0.01


@dataclass(frozen=True)
class Question:
    known: tuple[str, ...] | None = None
    boxes: tuple[Box, ...] | None = None
    min_score: float = DEFAULT_MIN_SCORE
    finder: str = "auto"
    # False where nobody reads the things' vectors, which spares the passes over their crops.
    crops: bool = True

    @classmethod
    def checked(
        cls, known: object = None, boxes: object = None, min_score: Any = DEFAULT_MIN_SCORE, finder: object = "auto"
    ) -> "Question":
        if not _is_number(min_score) or not 0 <= min_score <= 1:
            raise QuestionError(f"min_score is {reprlib.repr(min_score)}. Give a number from 0 to 1.")
        words = None if known is None else _limited("known objects", as_list("known", known))
        places = None if boxes is None else tuple(map(check_box, _limited("boxes", _boxes_in(boxes))))
        WordList("known objects", words or ())
        if words is not None and places is not None and len(words) != len(places):
            raise QuestionError(f"There are {len(words)} known objects and {len(places)} boxes. Give a box for each.")
        return cls(words, places, float(min_score), check_finder(finder))

    def words(self, source: VocabularySource | None) -> Vocabulary | None:
        if source is None:
            return None
        vocabulary = load_vocabulary(source, self.known or ())
        check_limits(vocabulary)
        return vocabulary


def check_limits(vocabulary: Vocabulary) -> None:
    counts = [("objects", len(vocabulary.objects), MAX_OBJECTS), ("groups", len(groups_of(vocabulary)), MAX_GROUPS)]
    for name, count, limit in counts:
        if count > limit:
            raise VocabularyError(f"{count:,} {name} are past describe's limit of {limit:,}. Use fewer.")


def check_finder(finder: object) -> str:
    name = str(finder).strip().lower()
    if name not in FINDERS:
        raise QuestionError(f"The finder is {reprlib.repr(finder)}. Give one of {', '.join(FINDERS)}.")
    return name


def check_has_detector(finder: str, has_detector: bool) -> None:
    """Every other finder makes do with the patches."""
    if finder == "detector" and not has_detector:
        raise QuestionError(
            "The finder 'detector' needs a detector, but no detector is loaded. Give --detector, or use 'auto'."
        )


def check_accuracy(share: Any) -> None:
    if not (_is_number(share) and 0 < share <= 1):
        raise QuestionError(
            f"The share of right answers is {share!r}. Give a number above 0 and up to 1, such as 0.95."
        )


def check_box(box: Any) -> Box:
    edges = list(islice(box, 5)) if isinstance(box, Iterable) and not isinstance(box, Mapping | bytes) else []
    if len(edges) != 4 or not all(map(_is_number, edges)):
        raise QuestionError(
            f"The box {reprlib.repr(box)} is not four numbers. Give each as [left, top, right, bottom]."
        )
    given = [float(edge) for edge in edges]
    is_inside = all(-_ROUNDING <= edge <= 1 + _ROUNDING for edge in given)
    left, top, right, bottom = (min(max(0.0, edge), 1.0) for edge in given)
    if not (is_inside and left < right and top < bottom):
        raise QuestionError(
            f"The box {given} is empty or leaves the photo. Give left, top, right and bottom as "
            "fractions from 0 to 1, not as pixels, with left < right and top < bottom."
        )
    return left, top, right, bottom


def _boxes_in(boxes: object) -> Iterable[Any]:
    if isinstance(boxes, str | bytes | Mapping) or not isinstance(boxes, Iterable):
        raise QuestionError(f"boxes must be a list of boxes, not {reprlib.repr(boxes)}.")
    return boxes


def _limited(name: str, values: Iterable[Any]) -> tuple[Any, ...]:
    first = tuple(islice(values, MAX_GIVEN + 1))
    if len(first) > MAX_GIVEN:
        raise QuestionError(f"The {name} are past the limit of {MAX_GIVEN}. Give fewer.")
    return first


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
