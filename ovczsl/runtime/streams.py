"""Running an image graph on several photos.

On a CPU, each photo gets a run of its own. On a GPU, cuDNN compiles a plan for each batch size that it meets. So a
batch is filled up to one of a few sizes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovczsl.inputs.images.decoder import Pixels
from ovczsl.runtime.devices import Device
from ovczsl.runtime.session import GraphSource, finite
from ovczsl.runtime.shared_cores import SharedCores

CUDA_BATCHES = (1, 4, 16, 64)


class Streams:
    def __init__(self, graph: GraphSource, device: Device) -> None:
        self.device = device
        self._cores = SharedCores(graph, device)
        self.inputs = self._cores.on_all_cores.inputs
        self.batch_size = CUDA_BATCHES[-1] if device.is_cuda else self._cores.count

    def run(self, pictures: list[Pixels], outputs: Sequence[str]) -> list[NDArray[Any]]:
        if not self.device.is_cuda:
            return self.run_each([{"pixels": pixels[None]} for pixels in pictures], outputs)
        starts = range(0, len(pictures), self.batch_size)
        return _joined([self._run_filled(pictures[start : start + self.batch_size], outputs) for start in starts])

    def run_each(self, inputs: Sequence[Mapping[str, NDArray[Any]]], outputs: Sequence[str]) -> list[NDArray[Any]]:
        """A run for each photo, with its own `inputs`."""
        return _joined(self._cores.map(lambda session, given: session.run(given, outputs), inputs))

    def _run_filled(self, pictures: list[Pixels], outputs: Sequence[str]) -> list[NDArray[Any]]:
        size = next(size for size in CUDA_BATCHES if size >= len(pictures))
        filled = pictures + pictures[-1:] * (size - len(pictures))
        # `np.stack` gives up the GIL for each photo, and would queue for it behind all the decoding threads.
        joined = b"".join(np.ascontiguousarray(pixels).data for pixels in filled)
        batch = np.frombuffer(joined, np.uint8).reshape(size, *pictures[0].shape)
        return [output[: len(pictures)] for output in self._cores.on_all_cores.run({"pixels": batch}, outputs)]


def _joined(results: list[list[NDArray[Any]]]) -> list[NDArray[Any]]:
    return [finite(np.concatenate(parts)) for parts in zip(*results, strict=True)]
