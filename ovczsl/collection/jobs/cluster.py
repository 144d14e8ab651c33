"""The same job on Ray Data. It needs the `ray` extra.

Only paths and rows cross the network. All waiting paths go to Ray's object store, at about a byte a character.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

import pyarrow
import ray

from ovczsl.collection.jobs.job import Job, Outcomes
from ovczsl.collection.jobs.ray_connection import connected
from ovczsl.errors import OvczslError
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.runtime.devices import parse_device
from ovczsl.runtime.tuning import CUDA_PRECISIONS

# A block is what a killed worker loses, and what the last worker may still hold when the others are done.
_BLOCKS_PER_WORKER = 16
_LARGEST_BLOCK = 1024
# Ray would try for ever, even with a photo that kills each worker.
_RETRIES = 3


class Worker:
    """An actor: it loads the model once."""

    def __init__(self, job: Job, model: str, options: LoadOptions, threads: int) -> None:
        os.environ["OVCZSL_THREADS"] = str(threads)
        self._job = job
        # Not loaded here: Ray answers a constructor's failure by starting the actor again and again.
        self._model = cache(partial(Model.load, model, options))

    def __call__(self, block: pyarrow.Table) -> pyarrow.Table:
        outcomes = self._job.outcomes(self._model(), _keys_of(block))
        return block.append_column("outcome", [[outcome for _, outcome in outcomes]])


def run_on_ray(
    job: Job,
    model: str,
    options: LoadOptions,
    keys: Iterator[str],
    count: int,
    address: str | None,
    workers: int | None,
) -> Outcomes:
    """In any order. Ray gives the block of a worker that dies to another."""
    with connected(address, workers):
        workers, threads, gpus = _share_out(options, workers, count)
        size = min(max(count // (workers * _BLOCKS_PER_WORKER), 1), _LARGEST_BLOCK)
        blocks: list[Any] = []
        while block := list(map(os.fsencode, islice(keys, size))):
            blocks.append(ray.put(pyarrow.table({"key": block})))
        photos = ray.data.from_arrow_refs(blocks)
        photos.context.enable_progress_bars = False
        finished = photos.map_batches(
            Worker,
            fn_constructor_args=(job, model, options_for_worker(options, gpus), threads),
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
                yield from zip(_keys_of(done), done["outcome"].to_pylist(), strict=True)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise OvczslError(f"A Ray worker failed: {cause} Run the command again to go on.") from error


def _keys_of(block: pyarrow.Table) -> Iterator[str]:
    return map(os.fsdecode, block["key"].to_pylist())


def options_for_worker(options: LoadOptions, gpus: float) -> LoadOptions:
    """Ray shows a worker only its own GPU, as number 0."""
    return replace(options, device=parse_device(options.device)[0] if gpus else "cpu")


def _share_out(options: LoadOptions, wanted: int | None, photos: int) -> tuple[int, int, float]:
    """Workers, and the cores and GPUs of each."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    kind, _ = parse_device(options.device)
    # A driver whose own CUDA does not work has chosen a precision for the CPU.
    if kind == "auto" and options.precision not in ("auto", *CUDA_PRECISIONS):
        kind = "cpu"
    with_gpus = [node for node in nodes if node.get("GPU") and node.get("CPU")] if kind != "cpu" else []
    if kind == "cuda" and not with_gpus:
        raise OvczslError(
            f"Cannot use the device {options.device!r}: the Ray cluster has no GPU. Use the device 'cpu'."
        )
    resource = "GPU" if with_gpus else "CPU"
    slots = [int(node.get(resource, 0)) for node in with_gpus or nodes]
    if (wanted or 1) > sum(slots):
        raise OvczslError(f"The Ray cluster has {sum(slots)} {resource}(s), too few for {wanted or 1} worker(s).")
    workers = min(wanted or sum(slots), photos)
    if with_gpus:
        return workers, max(min(int(node["CPU"] // node["GPU"]) for node in with_gpus), 1), 1
    # As many cores as still leave room for every worker.
    return workers, max(t for t in range(1, max(slots) + 1) if sum(cores // t for cores in slots) >= workers), 0
