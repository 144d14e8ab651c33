"""Where a job runs."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from ovczsl.collection.jobs.job import Job, ModelChoice, Outcomes
from ovczsl.errors import OvczslError
from ovczsl.formats.folder.names import ModelName, is_hub_name
from ovczsl.installs import require
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.progress import track


class Runner:
    def __init__(self, engine: str, address: str | None, workers: int | None) -> None:
        self._on_ray, self._address, self._workers = _is_ray(engine, address, workers), address, workers

    def load(self, model: ModelName, device: str, precision: str, encoding: str) -> tuple[Model, ModelChoice]:
        """A cluster's machines choose their own precision, and this one may lack their GPUs."""
        loaded = Model.load(model, LoadOptions(*(("cpu", "auto") if self._address else (device, precision)), encoding))
        name = str(model) if is_hub_name(model) else str(loaded.folder.path)
        return loaded, ModelChoice(name, device, precision, loaded.scorer.encoding)

    def precision_of(self, model: Model, choice: ModelChoice) -> str:
        """That of every photo of a job, or `auto` where a cluster's machines choose their own."""
        return choice.precision.strip().lower() if self._address else model.precision

    def run(self, job: Job, model: Model, choice: ModelChoice, keys: Iterator[str], count: int, title: str) -> Outcomes:
        """On Ray, in any order."""
        work = job.start(model)  # Also for Ray: a bad word is named here, and not by every worker.
        if self._on_ray:
            from ovczsl.collection.jobs.cluster import run_on_ray

            shared = replace(choice, precision=self.precision_of(model, choice))
            outcomes = run_on_ray(job, shared, keys, count, self._address, self._workers)
        else:
            outcomes = work(keys)
        with closing(outcomes):
            yield from track(outcomes, title, count, "photo")


def _is_ray(engine: str, address: str | None, workers: int | None) -> bool:
    name = str(engine).strip().lower()
    if name not in {"local", "ray"}:
        raise OvczslError(f"Unknown engine {engine!r}. Use local or ray.")
    if name == "local" and (address or workers):
        raise OvczslError("An address and workers are settings of Ray. Use the engine 'ray', or leave them out.")
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise OvczslError(f"workers is {workers!r}. Give a whole number from 1 up.")
    if name == "ray":
        require("ray", "The engine ray")
    return name == "ray"
