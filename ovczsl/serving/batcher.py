"""The queue in front of an image encoder on a GPU."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from ovczsl.embeddings.values import Embeddings, Picture

Embed = Callable[[list[Picture]], Embeddings]


class Batcher:
    """Encodes together whatever has arrived during the last run, so a lone request never waits for company.

    Only decoded pixels of one size get here. So one caller's bad input or words cannot reach another's batch.
    """

    def __init__(self, embed: Embed, batch_size: int) -> None:
        self._embed = embed
        self._batch_size = batch_size
        self._waiting: queue.SimpleQueue[tuple[Picture, Future[Embeddings]]] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="image encoder", daemon=True).start()

    def embed(self, pictures: list[Picture]) -> Embeddings:
        jobs = [(picture, Future[Embeddings]()) for picture in pictures]
        for job in jobs:
            self._waiting.put(job)
        return Embeddings.join(future.result() for _, future in jobs)

    def _work(self) -> None:
        while True:
            jobs = [self._waiting.get()]
            with suppress(queue.Empty):
                while len(jobs) < self._batch_size:
                    jobs.append(self._waiting.get_nowait())
            try:
                photos = self._embed([picture for picture, _ in jobs])
            except Exception as error:  # Handed to the callers, who would otherwise wait for ever.
                for _, future in jobs:
                    future.set_exception(error)
            else:
                for (_, future), photo in zip(jobs, photos, strict=True):
                    future.set_result(photo)
