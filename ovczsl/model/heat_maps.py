"""Where a model looked, drawn over the photo."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from ovczsl.arrays import Vectors
from ovczsl.errors import ModelError
from ovczsl.formats.folder.manifest import Preprocessing
from ovczsl.inputs.images.decoder import MAX_PIXELS, ImageSource, decode
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.model.model import Model
from ovczsl.scoring.scorer import NO_ATTENTION

LONG_SIDE = 448
_HOT, _WARM = "#ffe100", "#e0301e"


@dataclass(frozen=True)
class HeatMaps:
    """The photo under the attribute's and the object's attention. `weights` is [2, rows, columns]; each sums to 1.

    >>> maps = ovczsl.Recognizer.load("exports/epica").heat_maps("examples/apple.png", "red", "coal")
    >>> maps.attribute.save("red.png")
    """

    attribute: Image.Image
    object: Image.Image
    weights: Vectors


def heat_maps_of(
    model: Model, image: ImageSource, attribute: str, thing: str, max_pixels: int = MAX_PIXELS
) -> HeatMaps:
    if not model.scorer.has_attention:
        raise ModelError(NO_ATTENTION)
    pair = Vocabulary([attribute], [thing])
    preprocessing = model.images.preprocessing
    photo = decode(image, preprocessing.short_side or LONG_SIDE, max_pixels)
    return draw_heat_maps(
        photo, model.scorer.attention(model.quick_images.embed_one(photo).vectors[0], pair), preprocessing
    )


def draw_heat_maps(photo: Image.Image, weights: Vectors, preprocessing: Preprocessing) -> HeatMaps:
    """What lies outside the model's crop gets no heat."""
    size = tuple(max(round(side * LONG_SIDE / max(photo.size)), 1) for side in photo.size)
    dimmed = photo.resize((size[0], size[1]), reducing_gap=3).convert("L").point(lambda grey: 0.7 * grey).convert("RGB")
    seen = dimmed.size
    if preprocessing.short_side:
        seen = (max(min(seen) * preprocessing.size // preprocessing.short_side, 1),) * 2

    def drawn(grid: Vectors) -> Image.Image:
        # Even attention shows nothing, so the least weight is no heat.
        levels = np.uint8(255 * (grid - grid.min()) / grid.max())
        heat = Image.new("L", dimmed.size)
        corner = (dimmed.width - seen[0]) // 2, (dimmed.height - seen[1]) // 2
        heat.paste(Image.fromarray(levels).resize(seen, Image.Resampling.BICUBIC), corner)
        return Image.composite(ImageOps.colorize(heat, _WARM, _HOT), dimmed, heat.point(lambda level: 0.7 * level))

    return HeatMaps(drawn(weights[0]), drawn(weights[1]), weights)
