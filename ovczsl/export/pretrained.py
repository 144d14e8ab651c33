"""Writing a model folder from a pretrained checkpoint, with each graph checked against torch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import DTypeLike

from ovczsl.arrays import Vectors, cosines
from ovczsl.encoding.context import common_direction, with_context
from ovczsl.encoding.tokens import PromptReader
from ovczsl.errors import ModelError
from ovczsl.export import projections
from ovczsl.export.graph import Array, Graph
from ovczsl.export.projections import InputStatistics, Projection
from ovczsl.export.torch_model import TorchModel
from ovczsl.export.towers import image_tower, text_tower
from ovczsl.folder.files import write_manifest
from ovczsl.folder.manifest import REFERENCE_PRECISION, TOKEN_TABLE_NAME, TOKENIZER_NAME, Prompts, Variant, weights_name
from ovczsl.images.decoder import load_pixels
from ovczsl.images.probes import probe_pictures, probe_sentences
from ovczsl.progress import note
from ovczsl.runtime.devices import CPU
from ovczsl.runtime.session import embed, open_session
from ovczsl.version import __version__

_CARRIERS = {
    "vegetable": ("fruit", "vegetable", "bread", "meat", "plant"),
    "bag": ("shirt", "shoes", "bag", "jewelry", "fabric"),
    "object": ("animal", "person", "building", "landscape", "vehicle", "furniture"),
}
# Bare words suit SigLIP and every language alike. CLIP's authors found that it needs a sentence.
_SIGLIP_PROMPTS = Prompts(phrase="{attribute} {object}", object="{object}", carriers=_CARRIERS)
_CLIP_PROMPTS = Prompts(
    phrase="a photo of a {attribute} {object}.", object="a photo of a {object}.", carriers=_CARRIERS
)

# The lowest mean cosine with torch, on probes that took no part in calibration.
_REFERENCE_COSINE = 0.9995
_IMAGE_VARIANT_COSINE = 0.985
_TEXT_VARIANT_COSINE = 0.995
_CALIBRATION_SEED, _CHECK_SEED = 0, 1


@dataclass
class _TowerWriter:
    """Writes the graphs of one tower."""

    name: str
    build: Callable[[TorchModel, Graph, Projection], None]
    checkpoint: TorchModel
    destination: Path
    calibration_inputs: dict[str, Array]
    check_inputs: dict[str, Array]
    expected: Vectors

    def write_reference(self) -> str:
        name = self.write(REFERENCE_PRECISION, projections.float_projection, _REFERENCE_COSINE)
        if name is None:
            raise ModelError(
                f"The exported {self.name} encoder disagrees with torch: this checkpoint's layers, preprocessing or "
                "tokenizer differ from plain CLIP and SigLIP. Use another checkpoint."
            )
        return name

    def write(
        self, precision: str, projection: Projection, lowest_cosine: float, float_type: DTypeLike = np.float32
    ) -> str | None:
        """The graph's file name, or None if it strays too far from torch to be kept."""
        path = self.destination / f"{self.name}.{precision}.onnx"
        self._save(path, projection, float_type)
        cosine = cosines(embed(open_session(path, CPU), self.check_inputs), self.expected).mean()
        kept = cosine >= lowest_cosine
        note(f"  {self.name} encoder, {precision}: cosine {cosine:.4f} with torch{'' if kept else ', left out'}")
        if not kept:
            path.unlink()
            path.with_name(weights_name(path.name)).unlink(missing_ok=True)
        return path.name if kept else None

    def calibrated_int8(self) -> Projection:
        with TemporaryDirectory(dir=self.destination) as scratch:
            path = Path(scratch, "measuring.onnx")
            self._save(path, projections.measuring_projection, np.float32)
            measured = _run_all_outputs(path, self.calibration_inputs)
        layers = [name.removesuffix("/mean") for name in measured if name.endswith("/mean")]
        return projections.token_int8_projection(
            {layer: InputStatistics(measured[f"{layer}/mean"], measured[f"{layer}/mean_square"]) for layer in layers}
        )

    def _save(self, path: Path, projection: Projection, float_type: DTypeLike) -> None:
        graph = Graph(float_type)
        self.build(self.checkpoint, graph, projection)
        graph.save(path)


def write_model(checkpoint_folder: Path, destination: Path, source: str) -> None:
    """Fill the empty folder `destination`."""
    checkpoint = TorchModel(checkpoint_folder)
    (destination / TOKENIZER_NAME).write_text(checkpoint.tokenizer_json(), encoding="utf-8")
    np.save(destination / TOKEN_TABLE_NAME, checkpoint.token_table.astype(np.float16))
    variants = _write_variants(_image_writer(checkpoint, destination), _text_writer(checkpoint, destination))
    provenance = {"source": source, "ovczsl": __version__, "transformers": version("transformers")}
    if checkpoint_folder.parent.name == "snapshots":
        provenance["revision"] = checkpoint_folder.name
    prompts = _CLIP_PROMPTS
    if checkpoint.is_siglip:
        reference = destination / variants[REFERENCE_PRECISION].image
        prompts = with_context(_SIGLIP_PROMPTS, common_direction(reference, checkpoint.preprocessing))
    write_manifest(
        destination,
        method="pretrained",
        preprocessing=checkpoint.preprocessing,
        text_window=checkpoint.text_window,
        prompts=prompts,
        calibration=checkpoint.calibration,
        variants=variants,
        provenance=provenance,
    )


def _write_variants(image: _TowerWriter, text: _TowerWriter) -> dict[str, Variant]:
    reference_image, reference_text = image.write_reference(), text.write_reference()
    int8_text = text.write("int8", text.calibrated_int8(), _TEXT_VARIANT_COSINE) or reference_text
    int8 = image.calibrated_int8()
    graphs = {
        REFERENCE_PRECISION: reference_image,
        "fp16": image.write("fp16", projections.float_projection, _IMAGE_VARIANT_COSINE, np.float16),
        "int8": image.write("int8", int8, _IMAGE_VARIANT_COSINE),
        "int8-block": image.write("int8-block", projections.block_int8_projection, _IMAGE_VARIANT_COSINE),
    }
    if image.checkpoint.is_siglip:
        merging = replace(image, build=partial(image_tower, merge_tokens=True))
        graphs["int8-merged"] = merging.write("int8-merged", int8, _IMAGE_VARIANT_COSINE)
    return {
        precision: Variant(image=graph, text=int8_text if precision.startswith("int8") else reference_text)
        for precision, graph in graphs.items()
        if graph
    }


def _image_writer(checkpoint: TorchModel, destination: Path) -> _TowerWriter:
    calibration, check = probe_pictures(12, _CALIBRATION_SEED), probe_pictures(4, _CHECK_SEED)
    calibration_inputs, check_inputs = (
        {"pixels": np.stack([load_pixels(picture, checkpoint.preprocessing) for picture in pictures])}
        for pictures in (calibration, check)
    )
    expected = checkpoint.embed_pictures(check)
    return _TowerWriter("image", image_tower, checkpoint, destination, calibration_inputs, check_inputs, expected)


def _text_writer(checkpoint: TorchModel, destination: Path) -> _TowerWriter:
    # A model that reads only English must still export, so unknown characters pass here.
    window = checkpoint.text_window.model_copy(update={"unknown_id": None})
    reader = PromptReader(destination / TOKENIZER_NAME, destination / TOKEN_TABLE_NAME, window)
    calibration, check = probe_sentences(24, _CALIBRATION_SEED), probe_sentences(8, _CHECK_SEED)
    calibration_inputs, check_inputs = (
        reader.graph_inputs([reader.tokenize(sentence) for sentence in sentences]) for sentences in (calibration, check)
    )
    expected = checkpoint.embed_sentences(check)
    return _TowerWriter("text", text_tower, checkpoint, destination, calibration_inputs, check_inputs, expected)


def _run_all_outputs(path: Path, inputs: dict[str, Array]) -> dict[str, Array]:
    session = open_session(path, CPU)
    return dict(zip(session.outputs, session.run(inputs, session.outputs), strict=True))
