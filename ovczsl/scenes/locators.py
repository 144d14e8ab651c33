"""Saying which things a photo has: a finder gives their places, and the photo's patches their vectors."""

from collections.abc import Callable
from functools import partial
from itertools import cycle, zip_longest

import numpy as np

from ovczsl.arrays import Scores, Vectors, logistic
from ovczsl.embeddings.composition import foreignness
from ovczsl.embeddings.detector import Detector
from ovczsl.embeddings.patches import PatchEncoder
from ovczsl.embeddings.texts import TextEncoder, encode_words
from ovczsl.embeddings.values import Located, Patches, Picture
from ovczsl.formats.folder.manifest import Prompts
from ovczsl.inputs.questions import MAX_THINGS, Box, Question, check_has_detector
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read
from ovczsl.keeping import kept
from ovczsl.scenes.background import BACKGROUND
from ovczsl.scenes.finders import DetectorFinder, Finder, PatchFinder, fitted_weights
from ovczsl.scenes.finding import PatchReader
from ovczsl.scenes.proposals import Proposer
from ovczsl.scoring.corrections import Corrections
from ovczsl.scoring.scorer import Scorer


class Locator:
    """For one vocabulary. The detector is opened only when a question needs it."""

    def __init__(
        self,
        encoders: tuple[PatchEncoder, TextEncoder, Callable[[], Detector | None]],
        prompts: Prompts,
        scorer: Scorer,
        vocabulary: Vocabulary,
    ) -> None:
        self.encoder, text, self._open_detector = encoders
        self._readings = as_read(vocabulary).objects
        self._objects = vocabulary.objects
        encode = partial(encode_words, text, prompts)
        self.reader = PatchReader(self.encoder, encode(self._readings.words), self._readings.owners, encode(BACKGROUND))
        corrections = scorer.corrections(vocabulary)
        self._learnt = partial(_object_heads, corrections, scorer.logit_scale) if corrections else None
        self._patches = PatchFinder(self._learnt)
        self._is_foreign = kept(lambda: foreignness(text, prompts, self._readings.words) > 0.5)
        self.proposer = kept(self._new_proposer)

    def locate(self, patches: Patches, picture: Picture, known: list[int] | None, asked: Question) -> list[Located]:
        view = self.reader.look_at(patches)
        finder = self.finder(asked) if picture.photo else self._patches
        if asked.boxes:
            given = [view.spot_in(box, thing) for box, thing in zip_longest(asked.boxes, known or [])]
            spots = self._patches.judged(view, given)
        elif known:
            # An object that is given twice takes its two best places.
            turns = {thing: cycle(places) for thing, places in finder.find_known(picture, view, known).items()}
            spots = [next(turns[thing]) for thing in known]
        else:
            sure = [
                spot for spot in finder.find(picture, view, asked.min_score) if _score(spot.logit) >= asked.min_score
            ]
            spots = sorted(sure, key=lambda spot: -spot.logit)[: MAX_THINGS + 1]
        return [
            Located(self._objects[spot.object], _score(spot.logit), spot.box, vector)
            for spot, vector in zip(spots, view.vectors_of(spots), strict=True)
        ]

    def vector_in(self, patches: Patches, box: Box, word: str) -> Vectors:
        """The vector of that object's patches in the box."""
        view = self.reader.look_at(patches)
        vector: Vectors = view.vectors_of([view.spot_in(box, self._objects.index(word))])[0]
        return vector

    def finder(self, asked: Question) -> Finder:
        """The detector reads only English, so `auto` leaves other languages to the patches."""
        if asked.boxes or asked.finder == "patches" or (asked.finder == "auto" and self._is_foreign()):
            return self._patches
        proposer = self.proposer()
        check_has_detector(asked.finder, proposer is not None)
        return DetectorFinder(proposer, self._objects, fitted_weights(asked.finder)) if proposer else self._patches

    def _new_proposer(self) -> Proposer | None:
        detector = self._open_detector()
        return None if detector is None else Proposer(detector, self._readings, self._learnt)


def _object_heads(corrections: Corrections, scale: float, vectors: Vectors) -> Scores:
    return scale * corrections.apply(vectors)[1].objects


def _score(logit: float) -> float:
    return float(logistic(np.array(logit, np.float32)))
