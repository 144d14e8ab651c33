"""Tagging in one process. Ray's workers each run this too."""

import json
import os
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import islice

from ovczsl.errors import ImageError
from ovczsl.inference.engine import Engine
from ovczsl.inference.images import Pixels
from ovczsl.inference.results import Result
from ovczsl.inference.vocabulary import Vocabulary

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


def tag_here(engine: Engine, job: Job, paths: Iterable[str]) -> Generator[Tagged, None, None]:
    """Two batches are decoded ahead, and no more."""
    index, size, waiting = engine.index(job.vocabulary), engine.batch_size, iter(paths)
    ahead: deque[tuple[str, Future[Pixels | ImageError]]] = deque()
    with ThreadPoolExecutor(min(2 * size, os.cpu_count() or 1)) as decoders:
        while True:
            for path in islice(waiting, 3 * size - len(ahead)):
                ahead.append((path, decoders.submit(engine.pixels_or_error, path)))
            if not (batch := [ahead.popleft() for _ in range(min(size, len(ahead)))]):
                return
            outcomes = engine.rank_batch([pixels.result() for _, pixels in batch], index, job.top_k)
            yield from zip([path for path, _ in batch], map(_tags_of, outcomes), strict=True)


def _tags_of(outcome: Result | ImageError) -> str:
    if isinstance(outcome, ImageError):
        message = str(outcome).encode(errors="backslashreplace").decode()
        return json.dumps({"predictions": [], "match": None, "error": {"code": "bad_image", "message": message}})
    return json.dumps({"predictions": list(map(asdict, outcome)), "match": outcome.match, "error": None})
