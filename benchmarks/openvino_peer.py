"""The fastest peer on a CPU: the original image encoder in OpenVINO, as its own guides would have it."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ovczsl.arrays import Vectors, cosines  # First, because importing ovczsl turns the telemetry off.

# isort: split
import nncf
import openvino


class _Pooled(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.tower = model.vision_model

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.tower(pixel_values=pixels).pooler_output


class Peer:
    def __init__(self, graph: openvino.Model, settings: dict[str, Any], processor: Any, labels: Vectors) -> None:
        self._processor = processor
        self._labels = labels
        self._one = openvino.compile_model(graph, "CPU", settings | {"PERFORMANCE_HINT": "LATENCY"})
        many = openvino.compile_model(graph, "CPU", settings | {"PERFORMANCE_HINT": "THROUGHPUT"})
        self._queue = openvino.AsyncInferQueue(many)
        self._queue.set_callback(lambda request, found: found.append(self._rank(request.get_output_tensor().data[0])))

    def pixels(self, path: Path) -> Vectors:
        return self._processor(images=Image.open(path).convert("RGB"), return_tensors="np")["pixel_values"]

    def embed(self, path: Path) -> Vectors:
        return self._one(self.pixels(path))[0][0]

    def predict(self, path: Path) -> object:
        return self._rank(self.embed(path))

    def predict_many(self, paths: list[Path]) -> list[object]:
        found: list[object] = []
        for path in paths:
            self._queue.start_async([self.pixels(path)], found)
        self._queue.wait_all()
        return found

    def _rank(self, vector: Vectors) -> object:
        return np.argsort(self._labels @ vector)[-5:]


@torch.no_grad()
def fastest_peer(model: Any, processor: Any, labels: Vectors, photos: list[Path]) -> Peer:
    """Among the settings with a mean cosine of 0.99 or more."""
    original = _Pooled(model).eval()
    example = torch.zeros(1, 3, 224, 224)
    graph = openvino.convert_model(original, example_input=example, input=list(example.shape))
    compressed = nncf.compress_weights(graph.clone())
    forms = {"its default": (graph, {})} | {
        f"8-bit weights, groups of {size}": (compressed, {"DYNAMIC_QUANTIZATION_GROUP_SIZE": size})
        for size in (32, 128)
    }
    peers = {name: Peer(*form, processor, labels) for name, form in forms.items()}
    seconds = {}
    expected = original(torch.from_numpy(np.concatenate(list(map(peers["its default"].pixels, photos))))).numpy()
    for name, peer in peers.items():
        peer.embed(photos[0])
        start = time.perf_counter()
        cosine = cosines(np.stack(list(map(peer.embed, photos))), expected).mean()
        seconds[name] = (time.perf_counter() - start) / len(photos) if cosine >= 0.99 else np.inf
        print(f"OpenVINO with {name}: {1000 * seconds[name]:.0f} ms, cosine {cosine:.4f}")
    return peers[min(seconds, key=seconds.__getitem__)]
