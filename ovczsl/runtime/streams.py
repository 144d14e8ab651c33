"""Running an image graph on several photos.

Threads that share one run wait for each other after every operator. So on a CPU, each photo of a batch gets a run of
its own on one core, a *stream*. The streams share one copy of the weights.

On a GPU, cuDNN compiles a plan for each batch size that it meets. So a batch is filled up to one of a few sizes.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovczsl.cores import usable_cores
from ovczsl.inputs.images.decoder import Pixels
from ovczsl.keeping import kept
from ovczsl.runtime.devices import Device, thread_count
from ovczsl.runtime.onnx_runtime import GraphInMemory
from ovczsl.runtime.session import finite, open_session

CUDA_BATCHES = (1, 4, 16, 64)


class Streams:
    def __init__(self, graph: Path | GraphInMemory, device: Device) -> None:
        self.device = device
        self.batch_size = CUDA_BATCHES[-1] if device.is_cuda else thread_count() or usable_cores()
        self._on_all_cores = open_session(graph, device)
        self._on_one_core = kept(lambda: open_session(graph, device, as_stream=True))
        self._threads = ThreadPoolExecutor(self.batch_size, "stream")

    def run(self, pictures: list[Pixels], outputs: Sequence[str]) -> list[NDArray[Any]]:
        if self.device.is_cuda:
            starts = range(0, len(pictures), self.batch_size)
            results = [self._run_filled(pictures[start : start + self.batch_size], outputs) for start in starts]
        elif self.batch_size > 1 and 2 * len(pictures) > self.batch_size:
            session = self._on_one_core()
            results = list(self._threads.map(lambda pixels: session.run({"pixels": pixels[None]}, outputs), pictures))
        else:
            results = [self._on_all_cores.run({"pixels": pixels[None]}, outputs) for pixels in pictures]
        return [finite(np.concatenate(parts)) for parts in zip(*results, strict=True)]

    def _run_filled(self, pictures: list[Pixels], outputs: Sequence[str]) -> list[NDArray[Any]]:
        size = next(size for size in CUDA_BATCHES if size >= len(pictures))
        filled = pictures + pictures[-1:] * (size - len(pictures))
        # `np.stack` gives up the GIL for each photo, and would queue for it behind all the decoding threads.
        joined = b"".join(np.ascontiguousarray(pixels).data for pixels in filled)
        batch = np.frombuffer(joined, np.uint8).reshape(size, *pictures[0].shape)
        return [output[: len(pictures)] for output in self._on_all_cores.run({"pixels": batch}, outputs)]
