"""A checkpoint's image processor: each setting that changes the pixels is followed, or refused by name."""

from typing import Any, NamedTuple

import numpy as np

from ovczsl.errors import ModelError
from ovczsl.export.graph import Array
from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES, Preprocessing

_COMMON = {
    "do_resize": True,
    "default_to_square": False,
    "resample": 3,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "do_pad": None,
    "pad_size": None,
}
# What transformers takes for a setting that the file leaves out.
DEFAULT_SETTINGS: dict[str, dict[str, Any]] = {
    "siglip": _COMMON
    | {
        "size": {"height": 224, "width": 224},
        "do_center_crop": None,
        "crop_size": None,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    },
    "clip": _COMMON
    | {
        "size": {"shortest_edge": 224},
        "do_center_crop": True,
        "crop_size": {"height": 224, "width": 224},
        "image_mean": [0.48145466, 0.4578275, 0.40821073],
        "image_std": [0.26862954, 0.26130258, 0.27577711],
    },
}
DEFAULT_SETTINGS["owlvit"] = DEFAULT_SETTINGS["clip"] | {
    "size": {"height": 768, "width": 768},
    "default_to_square": True,
    "do_center_crop": False,
    "crop_size": {"height": 768, "width": 768},
}
DEFAULT_SETTINGS["owlv2"] = DEFAULT_SETTINGS["owlvit"] | {
    "size": {"height": 960, "width": 960},
    "resample": 2,
    "do_pad": True,
    "do_center_crop": None,
    "crop_size": None,
}
_KINDS = {
    "SiglipImageProcessor": "siglip",
    "CLIPImageProcessor": "clip",
    "CLIPFeatureExtractor": "clip",
    "OwlViTImageProcessor": "owlvit",
    "OwlViTFeatureExtractor": "owlvit",
    "Owlv2ImageProcessor": "owlv2",
}


class Processor(NamedTuple):
    """uint8 RGB x `gain` + `offset` gives the values that the model was trained on."""

    preprocessing: Preprocessing
    gain: Array
    offset: Array


def read_processor(given: dict[str, Any], family: str, side: int, is_checked: bool) -> Processor:
    """For a model that takes `side` x `side` pixels. `is_checked` says that the original will judge the export."""
    name = given.get("image_processor_type") or given.get("feature_extractor_type") or ""
    kind = _KINDS.get(name.removesuffix("Fast").removesuffix("Pil"))
    if name and not kind and not is_checked:
        raise ModelError(
            f"This checkpoint's image_processor_type is {name}, which only torch can check an export against. "
            'In the ovczsl folder, run: pip install "./slim[train]"'
        )
    settings = DEFAULT_SETTINGS[kind or family] | given
    if kind == "clip" and given.get("use_square_size"):
        settings["size"] = {"height": 224, "width": 224}
    scale = settings["rescale_factor"] if settings["do_rescale"] else 1
    mean = np.full(3, settings["image_mean"] if settings["do_normalize"] else 0, np.float64)
    deviation = np.full(3, settings["image_std"] if settings["do_normalize"] else 1, np.float64)
    resample = settings["resample"]
    if resample not in range(6):
        raise _refusal(settings, side, "resample")
    preprocessing = Preprocessing(size=side, short_side=_short_side(settings, side), resample=resample)
    # A detector's boxes are mapped back by its family: OWL-ViT's photo is squeezed, and OWLv2's is padded.
    if family in DETECTOR_FAMILIES and (preprocessing.short_side or bool(settings["do_pad"]) != (family == "owlv2")):
        raise ModelError(
            f"Export cannot map this detector's boxes back with size={settings['size']} and "
            f"do_pad={settings['do_pad']}. "
            f"Give OWL-ViT's image processor a size of {side} x {side}, and OWLv2's that size and do_pad."
        )
    processor = Processor(preprocessing, scale / deviation, -mean / deviation)
    if not np.isfinite([processor.gain, processor.offset]).all():
        raise _refusal(settings, side, "image_mean", "image_std")
    return processor


def _short_side(settings: dict[str, Any], side: int) -> int | None:
    """None if the photo is squeezed into the square."""
    square = {"height": side, "width": side}
    if not settings["do_resize"]:
        raise _refusal(settings, side, "do_resize")
    if settings["do_center_crop"] and _edges(settings["crop_size"]) != square:
        raise _refusal(settings, side, "crop_size")
    if settings["do_pad"] and _edges(settings["pad_size"]) not in ({}, square):
        raise _refusal(settings, side, "do_pad", "pad_size")
    size = _edges(settings["size"], bool(settings["default_to_square"]))
    if size == square:
        return None
    if size.keys() != {"shortest_edge"} or size["shortest_edge"] < side or not settings["do_center_crop"]:
        raise _refusal(settings, side, "size", "do_center_crop")
    return size["shortest_edge"]


def _edges(size: int | list[int] | dict[str, int] | None, is_square: bool = True) -> dict[str, int]:
    if isinstance(size, int):
        return {"height": size, "width": size} if is_square else {"shortest_edge": size}
    if isinstance(size, list):
        return dict(zip(("height", "width"), size, strict=True))
    return {name: length for name, length in (size or {}).items() if length is not None}


def _refusal(settings: dict[str, Any], side: int, *names: str) -> ModelError:
    found = " with ".join(f"{name}={settings[name]}" for name in names)
    return ModelError(
        f"Export cannot reproduce the image processor's {found}. It can resize a photo to {side} x {side}, or resize "
        f"its shortest edge to {side} or more and crop the centre to that square. Correct the setting in the "
        "checkpoint's preprocessor_config.json or processor_config.json, or use another checkpoint."
    )
