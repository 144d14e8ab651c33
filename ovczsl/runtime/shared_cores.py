"""One graph that several jobs want at once.

Threads that share one run wait for each other after every operator. So while there are jobs enough, each gets a run of
its own on one core, a *stream*. The streams share one copy of the weights.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from ovczsl.cores import usable_cores
from ovczsl.keeping import kept
from ovczsl.runtime.devices import Device, thread_count
from ovczsl.runtime.session import GraphSource, Session, open_session

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


class SharedCores:
    """The jobs of all callers count together, and take free streams in the order they came. A GPU is one core."""

    def __init__(self, graph: GraphSource, device: Device) -> None:
        self.count = 1 if device.is_cuda else thread_count() or usable_cores()
        self.on_all_cores = open_session(graph, device)
        self._on_one_core = kept(partial(open_session, graph, device, as_stream=True))
        self._streams = ThreadPoolExecutor(self.count, "stream")
        self._unfinished = 0
        self._counting = threading.Lock()

    def map(self, work: Callable[[Session, Job], Outcome], jobs: Sequence[Job]) -> list[Outcome]:
        with self._counted(len(jobs)) as unfinished:
            if unfinished <= max(self.count // 2, 1):
                return [work(self.on_all_cores, job) for job in jobs]
            session = self._on_one_core() if self.count > 1 else self.on_all_cores
            return list(self._streams.map(partial(work, session), jobs))

    @contextmanager
    def _counted(self, jobs: int) -> Iterator[int]:
        with self._counting:
            unfinished = self._unfinished = self._unfinished + jobs
        try:
            yield unfinished
        finally:
            with self._counting:
                self._unfinished -= jobs
