"""From a query to the best photos."""

import json
import os
from collections.abc import Iterator
from itertools import chain

import numpy as np

from ovczsl.arrays import Scores, largest
from ovczsl.collection.approximate import ApproximateIndex, has_index, vectors_numbered
from ovczsl.collection.hits import Hit
from ovczsl.collection.queries import Query
from ovczsl.collection.shelves import Block, Shelves, scores_of
from ovczsl.collection.store import CAN_BE_FOUND, Settings
from ovczsl.formats.sqlite import Database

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
        self._is_large: dict[object, bool] = {}

    def search(self, database: Database, settings: Settings, query: Query, top_k: int) -> list[Hit]:
        rows = database.execute(_LABELLED, [query.object, json.dumps([*query.labelled.fitting]), top_k])
        hits = []
        for photo, its_id, path, surest in rows:
            box = query.labelled.box_in(photo) if query.object else None
            hits.append(_hit(its_id, path, 1.0, json.dumps(box) if box else surest))
        return hits + self._scored(database, settings, query, top_k - len(hits)) if len(hits) < top_k else hits

    def _scored(self, database: Database, settings: Settings, query: Query, top_k: int) -> list[Hit]:
        hits = self._best(database, settings, query, top_k)
        if len(hits) < top_k and query.direction is not None:  # An index proposes only so many.
            return self._best(database, settings, query._replace(direction=None), top_k)
        return hits

    def _best(self, database: Database, settings: Settings, query: Query, top_k: int) -> list[Hit]:
        numbers, scores = scores_of(self._blocks(database, settings, query, top_k), query.score)
        hits: dict[int, Hit] = {}
        lookup = _OF_THING if query.object else _OF_PHOTO
        for place in _best_first(scores, top_k):
            for photo, its_id, path, edges in database.execute(lookup, [int(numbers[place])]):
                is_settled = photo in query.labelled.fitting or photo in query.labelled.otherwise
                if not is_settled and not (query.object and query.labelled.rules_out(photo, int(numbers[place]))):
                    hits.setdefault(photo, _hit(its_id, path, float(scores[place]), edges))
            if len(hits) >= top_k:
                break
        return list(hits.values())[:top_k]

    def _blocks(self, database: Database, settings: Settings, query: Query, top_k: int) -> Iterator[Block]:
        edition = settings.edition
        if query.direction is None or not self._has_index(database, edition):
            return self._shelves.blocks(database, query.object, edition)
        numbers, last = self._index.candidates(database, settings, query.direction, top_k)
        return chain(
            vectors_numbered(database, numbers), self._shelves.blocks(database, query.object, edition, after=last)
        )

    def _has_index(self, database: Database, edition: str) -> bool:
        """Counting a million rows takes as long as a search, so the answer is kept until they change."""
        known = self._is_large
        if edition not in known:
            self._is_large = known = {edition: has_index(database)}
        return known[edition]


def _hit(its_id: str | None, path: bytes, score: float, edges: str | None) -> Hit:
    image = os.fsdecode(path)
    return Hit(its_id or image, image, score, tuple(json.loads(edges)) if edges else None)


def _best_first(scores: Scores, count: int) -> Iterator[int]:
    """Goes on past `count` if asked: some vectors belong to no photo, or to one that is a hit already."""
    done = 0
    while done < len(scores):
        yield from largest(scores.astype(np.float64), count)[done:].tolist()
        done = count
        count *= 4
