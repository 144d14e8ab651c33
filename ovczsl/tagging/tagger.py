"""Tagging in one process. Ray's workers each run this too."""

import json
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from ovczsl.arrays import Vectors
from ovczsl.errors import ImageError
from ovczsl.inference.model import ModelParts
from ovczsl.inference.results import predictions_of
from ovczsl.vocabulary.vocabulary import Vocabulary

# A path, and its tags as JSON.
Tagged = tuple[str, str]


@dataclass(frozen=True)
class Job:
    model: str
    device: str
    precision: str
    encoding: str
    vocabulary: Vocabulary
    top_k: int


class Tagger:
    def __init__(self, model: ModelParts, job: Job) -> None:
        self._model, self._job, self._index = model, job, model.scorer.index(job.vocabulary)

    def tag(self, paths: Iterable[str]) -> Generator[Tagged, None, None]:
        for batch in self._model.images.embed_batches(paths):
            yield from ((path, self._tags_of(vector)) for path, vector in batch)

    def _tags_of(self, vector: Vectors | ImageError) -> str:
        if isinstance(vector, ImageError):
            message = str(vector).encode(errors="backslashreplace").decode()
            return json.dumps({"predictions": [], "match": None, "error": {"code": "bad_image", "message": message}})
        ranking = self._index.rank(vector, self._job.top_k)
        predictions = list(map(vars, predictions_of(ranking, self._job.vocabulary)))
        return json.dumps({"predictions": predictions, "match": ranking.match, "error": None})
