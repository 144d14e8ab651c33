"""Binding: where a photo shows several things, `predict` reads each object's attributes from its own patches."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Floats, Positions, Vectors, largest, logistic
from ovczsl.defaults import DEFAULT_MIN_SCORE
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.patches import PatchEncoder
from ovczsl.embeddings.values import Embeddings, Located, Patches, Picture
from ovczsl.fitted import BINDING
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, numbering_of, readings_of_objects
from ovczsl.inputs.vocabulary.word_lists import WordList
from ovczsl.keeping import kept
from ovczsl.model.margin import is_close
from ovczsl.model.results import POOR_MATCH
from ovczsl.scenes.background import BACKGROUND
from ovczsl.scenes.finding import PatchReader
from ovczsl.scenes.regions import Grid
from ovczsl.scoring.ranking import Ranker, Ranking
from ovczsl.scoring.search import BestPairs

# However long the vocabulary, patches are compared with this many leading objects, and this many of those are bound.
_MOST_SOUGHT = 64
_MOST_BOUND = 8
# The backdrop is looked for on a grid of this size, whatever the model.
_GRID_PATCHES = 14**2


class _Seen(NamedTuple):
    """The objects that have a vector of their own, and the score of the surest thing."""

    objects: Positions
    vectors: Sequence[Vectors]
    surest: float


class Binder:
    """Each object keeps the probability that the whole photo gives it. Binding shares that anew among its attributes.

    `open_patches` is called only for a photo that needs it, with whether that has its `halfway`. `encode` gives the
    vectors of words. If the photos' vectors come from a quick pass, `full` is the encoder that settles the close ones.
    """

    def __init__(
        self,
        ranker: Ranker,
        vocabulary: Vocabulary,
        open_patches: Callable[[bool], PatchEncoder | None],
        encode: Callable[[Sequence[str]], Vectors],
        full: ImageEncoder | None = None,
    ) -> None:
        self._ranker = ranker
        self._numbering = numbering_of(vocabulary)
        self._readings = readings_of_objects(vocabulary)
        self._objects = kept(lambda: WordList("objects", vocabulary.objects))
        self._open_patches = open_patches
        self._encode = encode
        self._full = full

    def rank(self, photos: Embeddings, top_k: int) -> list[Ranking]:
        rankings = self._ranker.rank(photos.vectors, top_k)
        if not (photos.pictures or photos.things):
            return rankings
        return [self._bound(photo, whole, top_k) for photo, whole in zip(photos, rankings, strict=True)]

    def _bound(self, photo: Embeddings, whole: Ranking, top_k: int) -> Ranking:
        seen = None
        if photo.things:
            seen = self._among_stored(photo.things[0], whole.best.object_scores)
        elif photo.pictures:
            picture = photo.pictures[0]
            encoder = self._patches_for(picture, whole)
            if self._full and (encoder or self._is_close(photo, whole)):
                # A pass over the patches merges none, so it serves both ends.
                photo = (encoder or self._full).embed([picture])
                [whole] = self._ranker.rank(photo.vectors, top_k)
                encoder = self._patches_for(picture, whole)
            if encoder:
                [patches] = photo.patches or encoder.embed([picture]).patches or ()
                seen = self._in_patches(encoder, patches, whole.best.object_scores)
        if seen is None:
            return whole
        scores = whole.best.object_scores
        best = self._mixed(photo.vectors[0], seen, scores, top_k) if len(seen.objects) else whole.best
        return Ranking(best, max(whole.match, seen.surest))

    def _patches_for(self, picture: Picture, whole: Ranking) -> PatchEncoder | None:
        return self._open_patches(picture.halfway is not None) if needs_second_look(picture, whole) else None

    def _is_close(self, photo: Embeddings, whole: Ranking) -> bool:
        has_rival = len(whole.best.scores) > 1
        return is_close((whole if has_rival else self._ranker.rank(photo.vectors, 2)[0]).best.scores)

    def _in_patches(self, encoder: PatchEncoder, patches: Patches, scores: Floats) -> _Seen | None:
        sought = _leading(scores, _MOST_SOUGHT)
        rows, owners = self._readings.of(sought)
        words = self._encode([self._readings.words[row] for row in rows])
        view = PatchReader(encoder, words, owners, self._encode(BACKGROUND)).look_at(patches)
        there = np.flatnonzero(view.logits >= 0)[:_MOST_BOUND]
        if not len(there):
            return None
        steering = np.stack([view.spots(thing)[0].steering for thing in there.tolist()])
        # A photo's only subject is not steered, and keeps the first pass's answer.
        is_part = steering.any(axis=1)
        vectors = encoder.pool(patches, steering)[is_part]
        return _Seen(sought[there][is_part], list(vectors), float(logistic(view.logits).max()))

    def _among_stored(self, things: Sequence[Located], scores: Floats) -> _Seen | None:
        objects = self._objects()
        there = [one for one in things if one.object in objects and one.score >= DEFAULT_MIN_SCORE]
        surest = {objects.add(one.object): one.vector for one in sorted(there, key=lambda one: one.score)}
        if not there:
            return None
        bound = _leading(scores * np.isin(np.arange(len(scores)), list(surest)), _MOST_BOUND)
        return _Seen(bound, [surest[thing] for thing in bound.tolist()], max(one.score for one in there))

    def _mixed(self, whole: Vectors, seen: _Seen, scores: Floats, top_k: int) -> BestPairs:
        """Each bound object is ranked on its own vector, and all the others together on the photo's."""
        own = seen.objects[:, None] == np.arange(len(scores))
        among = np.vstack([own, ~own.any(axis=0)])
        weights = (among * scores).sum(axis=1)
        is_used = weights > 0
        among, weights = among[is_used], weights[is_used]
        parts = [best for best, _ in self._ranker.rank(np.stack([*seen.vectors, whole])[is_used], top_k, among)]
        pairs = np.concatenate([part.pairs for part in parts])
        shares = np.concatenate([weight * part.scores for weight, part in zip(weights, parts, strict=True)])
        is_own = np.concatenate([flags[part.pairs[:, 1]] for flags, part in zip(among, parts, strict=True)])
        is_own &= self._numbering.has(pairs)  # Among those that score 0, excluded pairs may turn up too.
        pairs, shares = pairs[is_own], shares[is_own]
        best = largest(shares, top_k)
        attribute_scores = np.einsum("p,pa->a", weights, [part.attribute_scores for part in parts])
        return BestPairs(pairs[best], shares[best], attribute_scores, scores)


def needs_second_look(picture: Picture, whole: Ranking) -> bool:
    """Whether the first pass hints at several things. It must cost next to nothing: most photos show one."""
    if whole.match >= BINDING.sure_match:
        return False
    is_poor = whole.match < POOR_MATCH  # Small things, or many, fit no word as a whole.
    second = Grid(picture.pixels, _GRID_PATCHES).second_piece()
    if second is not None:
        return second >= BINDING.least_piece or (is_poor and whole.match >= BINDING.hopeless_match)
    return is_poor or bool(whole.best.object_scores.max() < BINDING.sure_object)


def _leading(scores: Floats, count: int) -> Positions:
    best = largest(scores, count)
    return best[scores[best] > 0]
