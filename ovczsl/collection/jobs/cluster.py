"""The same job on Ray Data. It needs the `ray` extra."""

import os
from collections.abc import Iterator
from dataclasses import astuple, replace
from functools import cached_property
from itertools import islice
from typing import Any

import pyarrow
import ray

from ovczsl.collection.jobs.job import Job, ModelChoice, Outcomes, Work
from ovczsl.collection.jobs.ray_connection import connected
from ovczsl.errors import OvczslError
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.runtime.devices import parse_device
from ovczsl.runtime.tuning import CUDA_PRECISIONS

# A block is what a killed worker loses, and what the last worker may still hold when the others are done.
_BLOCKS_PER_WORKER, _LARGEST_BLOCK = 16, 1024
# Ray would try for ever, even with a photo that kills each worker.
_RETRIES = 3


class Worker:
    """An actor: it loads the model once."""

    def __init__(self, job: Job, choice: ModelChoice, threads: int) -> None:
        os.environ["OVCZSL_THREADS"] = str(threads)
        self._job, self._choice = job, choice

    @cached_property
    def _work(self) -> Work:
        """Not in the constructor, whose failure Ray would answer by starting the actor again and again."""
        return self._job.start(Model.load(self._choice.model, LoadOptions(*astuple(self._choice)[1:])))

    def __call__(self, block: pyarrow.Table) -> pyarrow.Table:
        paths = map(os.fsdecode, block["path"].to_pylist())
        return block.append_column("outcome", [[outcome for _, outcome in self._work(paths)]])


def run_on_ray(
    job: Job, choice: ModelChoice, paths: Iterator[str], count: int, address: str | None, workers: int | None
) -> Outcomes:
    """In any order. Ray gives the block of a worker that dies to another."""
    with connected(address, workers):
        workers, threads, gpus = _share_out(choice, workers, count)
        choice = choice_for_worker(choice, gpus)
        size = min(max(count // (workers * _BLOCKS_PER_WORKER), 1), _LARGEST_BLOCK)
        blocks: list[Any] = []
        while block := list(map(os.fsencode, islice(paths, size))):
            blocks.append(ray.put(pyarrow.table({"path": block})))
        photos = ray.data.from_arrow_refs(blocks)
        photos.context.enable_progress_bars = False
        finished = photos.map_batches(
            Worker,
            fn_constructor_args=(job, choice, threads),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=2),
            num_cpus=threads,
            num_gpus=gpus,
            max_task_retries=_RETRIES,
        )
        try:
            done: Any
            for done in finished.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                yield from zip(map(os.fsdecode, done["path"].to_pylist()), done["outcome"].to_pylist(), strict=True)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise OvczslError(f"A Ray worker failed: {cause} Run the command again to go on.") from error


def choice_for_worker(choice: ModelChoice, gpus: float) -> ModelChoice:
    """Ray shows a worker only its own GPU, as number 0."""
    return replace(choice, device=parse_device(choice.device)[0] if gpus else "cpu")


def _share_out(choice: ModelChoice, wanted: int | None, photos: int) -> tuple[int, int, float]:
    """Workers, and the cores and GPUs of each."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    kind, _ = parse_device(device := choice.device)
    # A driver whose own CUDA does not work has chosen a precision for the CPU.
    if kind == "auto" and choice.precision not in ("auto", *CUDA_PRECISIONS):
        kind = "cpu"
    with_gpus = [node for node in nodes if node.get("GPU") and node.get("CPU")] if kind != "cpu" else []
    if kind == "cuda" and not with_gpus:
        raise OvczslError(f"Cannot use the device {device!r}: the Ray cluster has no GPU. Use the device 'cpu'.")
    resource = "GPU" if with_gpus else "CPU"
    slots = [int(node.get(resource, 0)) for node in with_gpus or nodes]
    if (wanted or 1) > sum(slots):
        raise OvczslError(f"The Ray cluster has {sum(slots)} {resource}(s), too few for {wanted or 1} worker(s).")
    workers = min(wanted or sum(slots), photos)
    if with_gpus:
        return workers, max(min(int(node["CPU"] // node["GPU"]) for node in with_gpus), 1), 1
    # As many cores as still leave room for every worker.
    return workers, max(t for t in range(1, max(slots) + 1) if sum(cores // t for cores in slots) >= workers), 0
