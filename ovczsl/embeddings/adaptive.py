"""The adaptive precisions: one merging graph, whose thresholds each run sets to what its vector is for.

The thresholds are constants in the file. `export/merging.py` writes the steps that are looked for here.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ovczsl.embeddings.images import ImageEncoder
from ovczsl.errors import ModelError
from ovczsl.fitted import MERGING
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.inputs.images.decoder import DECODER_VERSION
from ovczsl.runtime.adjustable import AdjustableGraph, Settings
from ovczsl.runtime.devices import CPU, Device
from ovczsl.runtime.session import OPENVINO_PRECISION
from ovczsl.runtime.streams import Streams
from ovczsl.runtime.tuning import choose_precision

# Each, with the variant whose graphs it runs.
ADAPTIVE_PRECISIONS = {"int8-adaptive": "int8-merged", "openvino-adaptive": OPENVINO_PRECISION}
# No cosine is above it.
_NEVER = 2.0
# By how much the threshold falls from the first merge to the last: late tokens can be merged with less harm.
_FALL = 0.09
# A stored node has its last input just before its output, whose name begins with the node's kind.
_THRESHOLD = re.compile(rb"(constant_\d+)\x12.Greater_\d+_0", re.DOTALL)
_LEAST_COUNT = re.compile(rb"ReduceSum_\d+_0\n.(constant_\d+)\x12.Max_\d+_0", re.DOTALL)


def variant_of(precision: str) -> str:
    """The name under which a manifest lists its graphs."""
    return ADAPTIVE_PRECISIONS.get(precision, precision)


class Merges(NamedTuple):
    """For each merge of a graph, the names of its threshold and of the count of tokens that always merge."""

    path: Path
    thresholds: tuple[str, ...]
    least_counts: tuple[str, ...]

    @classmethod
    def of(cls, path: Path) -> "Merges | None":
        """None for a graph that does not merge by thresholds."""
        content = path.read_bytes()
        found = [tuple(name.decode() for name in kind.findall(content)) for kind in (_THRESHOLD, _LEAST_COUNT)]
        return cls(path, *found) if all(found) else None

    @property
    def graph(self) -> AdjustableGraph:
        return AdjustableGraph(self.path, self.thresholds + self.least_counts)

    def settings(self, first_threshold: float) -> Settings:
        """The graph's inputs. No token merges unless it passes its threshold."""
        values = [*(first_threshold - np.linspace(0, _FALL, len(self.thresholds))), *[0] * len(self.least_counts)]
        return {name: np.array(value, np.float32) for name, value in zip(self.graph.constants, values, strict=True)}


class Passes(NamedTuple):
    """A model's image encoders: for a first answer, for vectors that are kept, and without merging."""

    quick: ImageEncoder
    stored: ImageEncoder
    full: ImageEncoder

    @classmethod
    def alike(cls, encoder: ImageEncoder) -> "Passes":
        return cls(encoder, encoder, encoder)

    @classmethod
    def adaptive(cls, folder: ModelFolder, merges: Merges) -> "Passes":
        streams, preprocessing = Streams(merges.graph, CPU), folder.manifest.preprocessing

        def encoder(threshold: float) -> ImageEncoder:
            recipe = preprocessing.model_dump(), DECODER_VERSION, threshold, _FALL
            fingerprint = folder.fingerprint([merges.path.name], *recipe)
            return ImageEncoder(streams, preprocessing, fingerprint, merges.settings(threshold))

        return cls(*map(encoder, (MERGING.quick_threshold, MERGING.stored_threshold, _NEVER)))


def precision_and_merges(folder: ModelFolder, device: Device, wanted: str) -> tuple[str, Merges | None]:
    """The precision to use, with its merges if it is adaptive. `auto` takes a merging graph only in that form."""
    variants = folder.manifest.variants
    variant = choose_precision(folder, device, variant_of(wanted))
    adaptive = next((name for name, its in ADAPTIVE_PRECISIONS.items() if its == variant), None)
    if adaptive is None or wanted == variant:
        return variant, None
    if merges := Merges.of(folder.verified(variants[variant].image)):
        return adaptive, merges
    if wanted == adaptive:
        raise ModelError(f"This model's {variant} has no merging to adjust, so it has no {wanted}. Use auto.")
    # The first folders merge a fixed share of the tokens.
    return "int8" if variant == "int8-merged" and "int8" in variants else variant, None
