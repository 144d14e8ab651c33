"""The adaptive precisions: a merging graph in two stages, of which the second merges as much as each run allows."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ovczsl.embeddings.cut_cache import CUT_VERSION, cached_cut
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.values import Embeddings, Halfway, Picture
from ovczsl.errors import ModelError
from ovczsl.fitted import MERGING, PATCHES
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.inputs.images.decoder import DECODER_VERSION
from ovczsl.runtime.devices import CPU, Device
from ovczsl.runtime.onnx_runtime import GraphInMemory
from ovczsl.runtime.session import OPENVINO_PRECISION, Stages
from ovczsl.runtime.streams import Streams
from ovczsl.runtime.tuning import choose_precision

# Each, with the variant whose graphs it runs.
ADAPTIVE_PRECISIONS = {"int8-adaptive": "int8-merged", "openvino-adaptive": OPENVINO_PRECISION}
# No cosine is above it.
_NEVER = 2.0


def variant_of(precision: str) -> str:
    """The name under which a manifest lists its graphs."""
    return ADAPTIVE_PRECISIONS.get(precision, precision)


class StagedEncoder(ImageEncoder):
    """It takes a picture up from its `halfway`, if it has one. With `leaves_halfway`, its own pictures do."""

    def __init__(
        self, streams: Streams, folder: ModelFolder, graph: str, threshold: float, leaves_halfway: bool
    ) -> None:
        preprocessing = folder.manifest.preprocessing
        recipe = preprocessing.model_dump(), DECODER_VERSION, CUT_VERSION, MERGING.shared_depth, threshold
        super().__init__(streams, preprocessing, folder.fingerprint([graph], *recipe))
        self._threshold = {"threshold": np.array(threshold, np.float32)}
        self._kept = Halfway._fields if leaves_halfway else ()

    def embed(self, pictures: list[Picture]) -> Embeddings:
        starts = (one.halfway._asdict() if one.halfway else {"pixels": one.pixels[None]} for one in pictures)
        inputs = [start | self._threshold for start in starts]
        vectors, *kept = self._streams.run_each(inputs, ["embedding", *self._kept])
        if kept:
            pictures = [
                one._replace(halfway=Halfway(*(values[number, None] for values in kept)))
                for number, one in enumerate(pictures)
            ]
        return Embeddings(vectors, pictures=pictures)


class Passes(NamedTuple):
    """A model's image encoders: for a first answer, for vectors that are kept, and without merging."""

    quick: ImageEncoder
    stored: ImageEncoder
    full: ImageEncoder

    @classmethod
    def alike(cls, encoder: ImageEncoder) -> "Passes":
        return cls(encoder, encoder, encoder)

    @classmethod
    def adaptive(cls, folder: ModelFolder, variant: str) -> "Passes":
        graph = folder.manifest.variants[variant].image
        path = folder.verified(graph)
        parts = (GraphInMemory(part, path.parent, variant == OPENVINO_PRECISION) for part in _stages_of(folder, path))
        streams = Streams(Stages(*parts), CPU)
        settings = (MERGING.quick_threshold, True), (MERGING.stored_threshold, False), (_NEVER, True)
        return cls(*(StagedEncoder(streams, folder, graph, *its) for its in settings))


def precision_to_use(folder: ModelFolder, device: Device, wanted: str) -> str:
    """`auto` takes a merging graph only in its adaptive form."""
    variants = folder.manifest.variants
    variant = choose_precision(folder, device, variant_of(wanted))
    adaptive = next((name for name, its in ADAPTIVE_PRECISIONS.items() if its == variant), None)
    if adaptive is None or wanted == variant:
        return variant
    if b"Greater" in folder.verified(variants[variant].image, with_weights=False).read_bytes():
        return adaptive
    if wanted == adaptive:
        raise ModelError(f"This model's {variant} has no merging to adjust, so it has no {wanted}. Use auto.")
    # The first folders merge a fixed share of the tokens, and compare nothing with a threshold.
    return "int8" if variant == "int8-merged" and "int8" in variants else variant


def _stages_of(folder: ModelFolder, graph: Path) -> Sequence[bytes]:
    def cut() -> Sequence[bytes]:
        from ovczsl.embeddings.stage_graphs import cut_stages

        return cut_stages(graph)

    return cached_cut(folder.fingerprint([graph.name], CUT_VERSION, MERGING.shared_depth, PATCHES.key_depth), cut)
