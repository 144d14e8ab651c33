"""Photos to their patches, and mixes of patches to vectors."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from ovczsl.arrays import Vectors, softmax
from ovczsl.embeddings.cut_cache import CUT_VERSION, cached_cut
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.values import Embeddings, Patches, Picture
from ovczsl.errors import ModelError
from ovczsl.fitted import MERGING, PATCHES
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.manifest import REFERENCE_PRECISION, Preprocessing
from ovczsl.inputs.images.decoder import DECODER_VERSION
from ovczsl.runtime.devices import Device
from ovczsl.runtime.onnx_runtime import GraphInMemory
from ovczsl.runtime.session import OPENVINO_PRECISION, Session, open_session
from ovczsl.runtime.streams import Streams

# A merged token no longer has one place in the photo.
_UNMERGED = {"int8-merged": "int8", OPENVINO_PRECISION: "int8"}


class PatchEncoder(ImageEncoder):
    """Its embeddings have patches. It never crops a photo, because a thing may be anywhere."""

    photo_side = 1024

    def __init__(self, patches: Streams, tail: Session, preprocessing: Preprocessing, fingerprint: str) -> None:
        super().__init__(patches, preprocessing.model_copy(update={"short_side": None}), fingerprint)
        self._tail = tail

    def embed(self, pictures: list[Picture]) -> Embeddings:
        outputs = self._run(pictures, Patches._fields[1:])
        patches = [Patches(one.pixels, *parts) for one, *parts in zip(pictures, *outputs, strict=True)]
        return Embeddings(outputs[0], patches, pictures=pictures)

    def _run(self, pictures: list[Picture], outputs: Sequence[str]) -> list[Vectors]:
        return self._streams.run([one.pixels for one in pictures], outputs)

    def cosines(self, patches: Patches, texts: Vectors) -> Vectors:
        """[2, patches, texts], for `texts` [d, texts]. Each patch is first averaged with those like it, both ways."""
        inputs = {"mixes": patches.values[:, None], "blends": patches.likeness, "texts": texts}
        return self._tail.run(inputs, ["cosines"])[0]

    def pool(self, patches: Patches, steering: Vectors) -> Vectors:
        """The embedding that results when a row of `steering` [things, patches] is added to the attention logits."""
        weights = softmax(patches.attention[:, None] + steering.astype(np.float32))
        by_head = patches.values.reshape(len(patches.values), len(weights), -1).transpose(1, 0, 2)
        mixes = (weights @ by_head).transpose(1, 0, 2).reshape(len(steering), 1, -1)
        alone = np.eye(len(mixes), dtype=np.float32)[None]
        inputs = {"mixes": mixes, "blends": alone, "texts": patches.embedding[:, None]}
        vectors: Vectors = self._tail.run(inputs, ["vectors"])[0][0]
        return vectors


class _ResumingPatchEncoder(PatchEncoder):
    """Only for pictures that have their `halfway`. It holds none of the earlier layers' weights."""

    def _run(self, pictures: list[Picture], outputs: Sequence[str]) -> list[Vectors]:
        starts = [one.halfway._asdict() for one in pictures if one.halfway]
        inputs = [{name: start[name] for name in self._streams.inputs} for start in starts]
        return self._streams.run_each(inputs, outputs)


def has_patches(folder: ModelFolder, precision: str) -> bool:
    """Whether the folder has a precision that keeps the patches apart."""
    return not folder.manifest.variants.keys().isdisjoint([_UNMERGED.get(precision, precision), REFERENCE_PRECISION])


def open_patch_encoder(
    folder: ModelFolder, precision: str, device: Device, resumes: bool = False
) -> PatchEncoder | None:
    """None for a model whose patches cannot be compared with words."""
    variants = folder.manifest.variants
    if not has_patches(folder, precision):
        raise ModelError(f"{folder.path} has only {precision}, which cannot describe. Export it again with int8 too.")
    chosen = variants.get(_UNMERGED.get(precision, precision)) or variants[REFERENCE_PRECISION]
    path = folder.verified(chosen.image)
    exact = variants.get(REFERENCE_PRECISION, chosen)
    reference = path if exact == chosen else folder.verified(exact.image)

    def cut() -> Sequence[bytes]:
        from ovczsl.embeddings.patch_graphs import cut_graphs

        return cut_graphs(path, reference, resumes) or ()

    recipe = CUT_VERSION, resumes, MERGING.shared_depth, astuple(PATCHES)
    graphs = cached_cut(folder.fingerprint([chosen.image, exact.image], "patches", *recipe), cut)
    if not graphs:
        return None
    patches, tail = (GraphInMemory(graph, file.parent) for graph, file in zip(graphs, (path, reference), strict=True))
    preprocessing = folder.manifest.preprocessing
    fingerprint = folder.fingerprint([chosen.image], preprocessing.model_dump(), DECODER_VERSION, "patches")
    kind = _ResumingPatchEncoder if resumes else PatchEncoder
    return kind(Streams(patches, device), open_session(tail, device), preprocessing, fingerprint)
