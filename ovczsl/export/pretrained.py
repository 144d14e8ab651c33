"""Writing a model folder from a pretrained checkpoint."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from ovczsl.embeddings.context import common_direction, with_context
from ovczsl.embeddings.tokens import SHORT_PROMPT, PromptReader
from ovczsl.export import projections
from ovczsl.export.checkpoint import Checkpoint
from ovczsl.export.padding import PaddingFit
from ovczsl.export.references import SENTENCES, open_checkpoint
from ovczsl.export.towers import Form, image_tower, text_tower
from ovczsl.export.variants import Inputs, TowerWriter
from ovczsl.formats.folder.files import write_manifest
from ovczsl.formats.folder.manifest import REFERENCE_PRECISION, TOKEN_TABLE_NAME, TOKENIZER_NAME, Prompts, Variant
from ovczsl.inputs.images.decoder import ImageSource, load_pixels
from ovczsl.inputs.images.probes import fixed_picture, probe_phrases, probe_pictures, probe_sentences
from ovczsl.progress import log
from ovczsl.runtime.session import OPENVINO_PRECISION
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
_DETECTOR_PROMPTS = Prompts(phrase="a photo of a {attribute} {object}", object="a photo of a {object}")

# The lowest mean cosine with fp32.
_IMAGE_COSINE = 0.985
_TEXT_COSINE = 0.995
_CALIBRATION_SEED = 0
_CHECK_SEED = 1
# By depth, from 0 to 1: the cosine of their keys from which two tokens merge. A plain background merges early, and a
# crowded photo keeps more of its tokens.
_MERGES = {layer / 12: 0.94 - layer / 100 for layer in range(10)}


def write_model(
    checkpoint_folder: Path, destination: Path, source: str, precisions: Collection[str]
) -> dict[str, float]:
    """Fill an empty folder with fp32, and those of `precisions` that stay close to it. Returns how close."""
    checkpoint, original = open_checkpoint(checkpoint_folder)
    if original is None:
        log.warning("Without torch, this export is not checked against the original model")
    (destination / TOKENIZER_NAME).write_text(checkpoint.tokenizer.to_str(), encoding="utf-8")
    table = "text_model.embeddings.token_embedding.weight"
    np.save(destination / TOKEN_TABLE_NAME, checkpoint.weight(table).astype(np.float16))
    # A model that reads only English must still export, so unknown characters pass here.
    window = checkpoint.text_window.model_copy(update={"unknown_id": None})
    reader = PromptReader(destination / TOKENIZER_NAME, destination / TOKEN_TABLE_NAME, window, checkpoint.is_detector)
    image = _image_writer(checkpoint, destination)
    text = _text_writer(checkpoint, destination, reader)
    reference = Variant(
        image=image.write_reference(_pixels(checkpoint, [fixed_picture()]), original.picture if original else None),
        text=text.write_reference(_tokens(reader, SENTENCES), original.sentences if original else None),
    )
    variants = {REFERENCE_PRECISION: reference}
    tried = {name: _write_image_variant(image, name) for name in precisions}
    graphs = {name: graph for name, graph in tried.items() if graph}
    int8_text = _write_int8_text(text) if graphs.keys() - {"fp16"} else None
    for name, graph in graphs.items():
        variants[name] = Variant(image=graph, text=int8_text if int8_text and name != "fp16" else reference.text)
    provenance = {"source": source, "ovczsl": __version__}
    if checkpoint_folder.parent.name == "snapshots":
        provenance["revision"] = checkpoint_folder.name
    prompts = _DETECTOR_PROMPTS if checkpoint.is_detector else _CLIP_PROMPTS
    if checkpoint.is_siglip:
        direction = common_direction(destination / reference.image, checkpoint.preprocessing)
        prompts = with_context(_SIGLIP_PROMPTS, direction)
    write_manifest(
        destination,
        method=checkpoint.family if checkpoint.is_detector else "pretrained",
        preprocessing=checkpoint.preprocessing,
        text_window=checkpoint.text_window,
        prompts=prompts,
        calibration=checkpoint.calibration,
        variants=variants,
        provenance=provenance,
    )
    return image.cosines


def _write_image_variant(image: TowerWriter, precision: str) -> str | None:
    merges = _MERGES if image.checkpoint.is_siglip else {}
    if precision == "fp16":
        return image.write(precision, Form(), np.float16)
    if precision == "int8":
        return image.write(precision, Form(projections.token_int8_projection, image.statistics))
    if precision == "int8-merged" and merges:
        form = Form(projections.token_int8_projection, image.statistics, projections.photo_int8_projection, merges)
        return image.write(precision, form)
    if precision == OPENVINO_PRECISION and not image.checkpoint.is_detector:
        form = Form(projections.weight_int8_projection, image.statistics, merges=merges, fused_attention=False)
        return image.write(precision, form)
    return None


def _write_int8_text(text: TowerWriter) -> str | None:
    form = Form(projections.token_int8_projection, text.statistics)
    keys = text.measured("keys") if text.checkpoint.text_window.length >= 4 * SHORT_PROMPT else None
    with_shortcut = text.write("int8", replace(form, padding=PaddingFit.of(keys))) if keys else None
    return with_shortcut or text.write("int8", form)


def _image_writer(checkpoint: Checkpoint, destination: Path) -> TowerWriter:
    # A detector's picture has several times as many tokens.
    calibrated, checked = (3, 2) if checkpoint.is_detector else (12, 4)
    calibration = _pixels(checkpoint, probe_pictures(calibrated, _CALIBRATION_SEED))
    check = _pixels(checkpoint, probe_pictures(checked, _CHECK_SEED))
    return TowerWriter("image", image_tower, checkpoint, destination, calibration, check, _IMAGE_COSINE)


def _text_writer(checkpoint: Checkpoint, destination: Path, reader: PromptReader) -> TowerWriter:
    if checkpoint.is_siglip:
        calibration = _short_prompts(checkpoint, reader, 48, _CALIBRATION_SEED)
        check = _short_prompts(checkpoint, reader, 8, _CHECK_SEED)
    else:
        calibration = _tokens(reader, probe_sentences(24, _CALIBRATION_SEED))
        check = _tokens(reader, probe_sentences(8, _CHECK_SEED))
    return TowerWriter("text", text_tower, checkpoint, destination, calibration, check, _TEXT_COSINE)


def _short_prompts(checkpoint: Checkpoint, reader: PromptReader, count: int, seed: int) -> Inputs:
    """Half are phrases. The others are common tokens at random, which show the padding a wider range of prompts."""
    phrases = list(map(reader.tokenize, probe_phrases(count // 2, seed)))
    random = np.random.default_rng(seed)
    common = checkpoint.tokenizer.get_vocab_size() // 4
    words = [ids[:-1][: SHORT_PROMPT - 1] for ids in phrases]
    for number in range(count // 2):
        words.append(random.integers(common // 32, common, 1 + number % (SHORT_PROMPT - 1)).tolist())
    return reader.graph_inputs([[*ids, phrases[0][-1]] for ids in words])


def _pixels(checkpoint: Checkpoint, pictures: Collection[ImageSource]) -> Inputs:
    return {"pixels": np.stack([load_pixels(picture, checkpoint.preprocessing) for picture in pictures])}


def _tokens(reader: PromptReader, sentences: list[str]) -> Inputs:
    return reader.graph_inputs(list(map(reader.tokenize, sentences)))
