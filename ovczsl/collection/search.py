"""From a query to the best photos."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ovczsl.arrays import Flags, Scores, largest
from ovczsl.collection.approximate import ApproximateIndex, has_index
from ovczsl.collection.filters import Filter
from ovczsl.collection.hits import LEAST_MATCH, Hit, Hits
from ovczsl.collection.match import matches_of, only_matches
from ovczsl.collection.queries import Query
from ovczsl.collection.shelves import Block, Shelves, scores_of, thinned, vectors_numbered
from ovczsl.collection.sieve import Passing, Sieve
from ovczsl.collection.store import CAN_BE_FOUND, Settings
from ovczsl.formats.sqlite import Database

# In a large collection, this many vectors that pass a filter are read by themselves. More are taken from the shelf.
MOST_READ_ALONE = 250_000

_OF_PHOTO = f"SELECT number, id, path, NULL FROM photos WHERE content = ? AND {CAN_BE_FOUND} ORDER BY +place"
_OF_THING = f"""
SELECT photos.number, id, path, box FROM things JOIN photos USING (content)
WHERE things.number = ? AND {CAN_BE_FOUND} ORDER BY +place
"""
_LABELLED = f"""
SELECT number, id, path,
    (SELECT box FROM things WHERE things.content = photos.content AND +object = ? ORDER BY score DESC)
FROM photos WHERE number IN (SELECT value FROM json_each(?)) AND {CAN_BE_FOUND} ORDER BY +place LIMIT ?
"""


class Searcher:
    """It is safe to share between threads."""

    def __init__(self, index: ApproximateIndex) -> None:
        self._index = index
        self._shelves = Shelves()
        self._sieve = Sieve()
        self._is_large: dict[object, bool] = {}

    def search(
        self, database: Database, settings: Settings, query: Query, top_k: int | None, where: Filter | None = None
    ) -> Hits:
        """Without a `top_k`, all that match. No index could tell which those are."""
        passing = where and self._sieve.passing(database, settings, where, query.object is not None)
        fitting = [photo for photo in query.labelled.fitting if not passing or passing.has_photo(photo)]
        hits = []
        for photo, its_id, path, surest in database.execute(
            _LABELLED, [query.object, json.dumps(fitting), top_k or -1]
        ):
            box = query.labelled.box_in(photo) if query.object else None
            hits.append(_hit(its_id, path, 1.0, json.dumps(box) if box else surest))
        if top_k is None:
            hits += self._best(database, settings, query._replace(direction=None), None, passing)
        elif len(hits) < top_k:
            hits += self._scored(database, settings, query, top_k - len(hits), passing)
        return Hits(hits, "things" if query.object else "photos", warnings=passing.warnings if passing else ())

    def _scored(
        self, database: Database, settings: Settings, query: Query, top_k: int, passing: Passing | None
    ) -> list[Hit]:
        hits = self._best(database, settings, query, top_k, passing)
        if len(hits) < top_k and query.direction is not None:  # An index proposes only so many.
            return self._best(database, settings, query._replace(direction=None), top_k, passing)
        return hits

    def _best(
        self, database: Database, settings: Settings, query: Query, top_k: int | None, passing: Passing | None
    ) -> list[Hit]:
        among = passing.vectors if passing else None
        score = only_matches(query.score, query.match) if top_k is None and query.match else query.score
        numbers, scores = scores_of(self._blocks(database, settings, query, top_k, among), score)
        chances = query.chances(scores)
        is_kept = chances >= LEAST_MATCH if top_k is None and not query.match else scores > -np.inf
        if among is not None:
            is_kept &= among.take(numbers, mode="clip")
        numbers, scores, chances = numbers[is_kept], scores[is_kept], chances[is_kept]
        found: dict[int, tuple[int, Hit]] = {}
        lookup = _OF_THING if query.object else _OF_PHOTO
        for place in _best_first(scores, top_k or len(scores)):
            for photo, its_id, path, edges in database.execute(lookup, [int(numbers[place])]):
                if passing and not passing.has_photo(photo):  # Copies share a vector, but not their cells.
                    continue
                is_settled = photo in query.labelled.fitting or photo in query.labelled.otherwise
                if not is_settled and not (query.object and query.labelled.rules_out(photo, int(numbers[place]))):
                    hit = _hit(its_id, path, float(scores[place]), edges, float(chances[place]))
                    found.setdefault(photo, (int(numbers[place]), hit))
            if top_k and len(found) >= top_k:
                break
        best = list(found.values())[:top_k]
        if query.match is None:
            return [hit for _, hit in best]
        matches = matches_of(database, [number for number, _ in best], query.match)
        return [replace(hit, match=matches[number]) for number, hit in best if top_k or matches[number] >= LEAST_MATCH]

    def _blocks(
        self, database: Database, settings: Settings, query: Query, top_k: int | None, among: Flags | None
    ) -> Iterator[Block]:
        edition = settings.edition
        is_large = query.object is None and self._has_index(database, edition)
        if is_large and among is not None and np.count_nonzero(among) <= MOST_READ_ALONE:
            return self._shelves.chosen(database, among, edition)
        # A filter may hide the clear hits, and the index's rough codes cannot order the near ties that are left.
        if is_large and among is None and top_k and query.direction is not None:
            numbers, last = self._index.candidates(database, settings, query.direction, top_k)
            newer = self._shelves.blocks(database, None, edition, after=last)
            blocks: Iterator[Block] = chain(vectors_numbered(database, numbers), newer)
        else:
            blocks = self._shelves.blocks(database, query.object, edition)
        return blocks if among is None else thinned(blocks, among)

    def _has_index(self, database: Database, edition: str) -> bool:
        """Counting a million rows takes as long as a search, so the answer is kept until they change."""
        known = self._is_large
        if edition not in known:
            self._is_large = known = {edition: has_index(database)}
        return known[edition]


def _hit(its_id: str | None, path: bytes, score: float, edges: str | None, match: float = 1.0) -> Hit:
    image = os.fsdecode(path)
    return Hit(its_id or image, image, score, tuple(json.loads(edges)) if edges else None, match)


def _best_first(scores: Scores, count: int) -> Iterator[int]:
    """Goes on past `count` if asked: some vectors belong to no photo, or to one that is a hit already."""
    done = 0
    while done < len(scores):
        yield from largest(scores.astype(np.float64), count)[done:].tolist()
        done = count
        count *= 4
