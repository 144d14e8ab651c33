"""Saying which things a photo has, from its patches."""

from collections.abc import Callable, Sequence
from itertools import cycle, zip_longest

import numpy as np

from ovczsl.arrays import Vectors, logistic
from ovczsl.embeddings.patches import PatchEncoder
from ovczsl.embeddings.values import Located, Patches
from ovczsl.fitted import SCENES
from ovczsl.inputs.questions import Box, Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read
from ovczsl.scenes.background import BACKGROUND
from ovczsl.scenes.finding import Finder, Spot
from ovczsl.scoring.scorer import Scorer

_SPOTS_PER_RUN = 256


class PatchLocator:
    def __init__(
        self, encoder: PatchEncoder, encode: Callable[[Sequence[str]], Vectors], scorer: Scorer, vocabulary: Vocabulary
    ) -> None:
        """`encode` gives the vectors of words."""
        objects = as_read(vocabulary).objects
        self.encoder = encoder
        self._finder = Finder(encoder, encode(objects.words), objects.owners, encode(BACKGROUND))
        self._objects = vocabulary.objects
        self._corrections = scorer.corrections(vocabulary)
        self._scale = scorer.logit_scale

    def locate(self, patches: Patches, known: list[int] | None, question: Question) -> list[Located]:
        view = self._finder.look_at(patches)
        if question.boxes:
            pairs = zip_longest(question.boxes, known or [])
            return self._pooled(patches, [view.spot_in(box, thing) for box, thing in pairs])
        if known:
            # An object that is given twice takes its two best places.
            turns = {thing: cycle(view.spots(thing)) for thing in known}
            return self._pooled(patches, [next(turns[thing]) for thing in known])
        likely = logistic(view.logits) >= question.min_score
        if self._corrections:
            likely |= view.logits >= SCENES.least_logit_for_heads
        found = self._pooled(patches, [spot for thing in np.flatnonzero(likely).tolist() for spot in view.spots(thing)])
        return sorted((one for one in found if one.score >= question.min_score), key=lambda one: -one.score)

    def vector_in(self, patches: Patches, box: Box, word: str) -> Vectors:
        """The vector of that object's patches in the box."""
        spot = self._finder.look_at(patches).spot_in(box, self._objects.index(word))
        vector: Vectors = self.encoder.pool(patches, spot.steering[None])[0]
        return vector

    def _pooled(self, patches: Patches, spots: list[Spot]) -> list[Located]:
        located = []
        for start in range(0, len(spots), _SPOTS_PER_RUN):
            run = spots[start : start + _SPOTS_PER_RUN]
            vectors = self.encoder.pool(patches, np.stack([spot.steering for spot in run]))
            logits = np.array([spot.logit for spot in run], np.float32)
            if self._corrections:
                heads = self._scale * self._corrections.apply(vectors)[1].objects
                own = heads[range(len(run)), [spot.object for spot in run]]
                logits += (logits >= SCENES.least_logit_for_heads) * own
            for spot, score, vector in zip(run, logistic(logits).tolist(), vectors, strict=True):
                located.append(Located(self._objects[spot.object], score, spot.box, vector))
        return located
