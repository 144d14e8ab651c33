"""Doing a job on the photos that wait, here or on Ray. Each outcome is saved as it comes, so a kill loses little."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

from ovczsl.collection.jobs.job import Job
from ovczsl.collection.jobs.worklist import waiting
from ovczsl.errors import OvczslError
from ovczsl.formats.folder.names import ModelName
from ovczsl.formats.sqlite import Database
from ovczsl.installs import require
from ovczsl.model.finders import detector_for
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.progress import track
from ovczsl.runtime.devices import parse_device


class Ledger(NamedTuple):
    """Where a job's progress is kept. The query `waiting` selects keys, and `record` stores a key's outcome."""

    database: Database
    waiting: str
    record: Callable[[str, str], object]


@dataclass(frozen=True)
class Runner:
    options: LoadOptions
    engine: str = "local"
    address: str | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        if self._is_ray:
            require("ray", "The engine ray")
        elif str(self.engine).strip().lower() != "local":
            raise OvczslError(f"Unknown engine {self.engine!r}. Use local or ray.")
        elif self.address or self.workers:
            raise OvczslError("An address and workers are settings of Ray. Use the engine 'ray', or leave them out.")
        if self.workers is not None and (not isinstance(self.workers, int) or self.workers < 1):
            raise OvczslError(f"workers is {self.workers!r}. Give a whole number from 1 up.")

    @property
    def _is_ray(self) -> bool:
        return str(self.engine).strip().lower() == "ray"

    @property
    def own_options(self) -> LoadOptions:
        """For this process's copy of the model. It may lack the workers' GPUs, and should take none of their memory."""
        is_apart = self.address or (self._is_ray and parse_device(self.options.device)[0] == "cuda")
        return replace(self.options, device="cpu", precision="auto") if is_apart else self.options

    def with_workers_on(self, device: str | None, precision: str | None) -> "Runner":
        given = replace(self.options, device=device or self.options.device)
        given = replace(given, precision=precision or given.precision)
        if given != self.options and not self._is_ray:
            raise OvczslError("Only Ray has workers. Use the engine 'ray', or open the collection on that device.")
        return replace(self, options=given)

    def load(self, model: ModelName) -> Model:
        return Model.load(model, self.own_options)

    def precision_of(self, model: Model) -> str:
        """That of every photo of a job, or `auto` where a cluster's machines choose their own."""
        is_alike = (model.options.device, model.options.precision) == (self.options.device, self.options.precision)
        is_apart = self.address or (self._is_ray and not is_alike)
        return self.options.precision.strip().lower() if is_apart else model.precision

    def run(self, job: Job, model: Model, ledger: Ledger, title: str) -> None:
        keys, count = waiting(ledger.database, ledger.waiting)
        if not count:
            return
        if self._is_ray:
            from ovczsl.collection.jobs.cluster import run_on_ray

            job.start(model)  # A bad word is named here, and not by every worker.
            options = replace(self.options, precision=self.precision_of(model), encoding=model.scorer.encoding)
            # By name, so that a worker that cannot get it fails, and does not go on with the patches alone.
            detector = detector_for(model, job.finder)
            options = replace(options, detector=detector.name if detector else "none")
            outcomes = run_on_ray(job, model.name, options, keys, count, self.address, self.workers)
        else:
            outcomes = job.outcomes(model, keys)
        with closing(outcomes):
            for key, outcome in track(outcomes, title, count, "photo"):
                with ledger.database:
                    ledger.record(key, outcome)
