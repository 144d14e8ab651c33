"""A second look at small things. One pass over the photo mixes a thing of a few patches with what is around it."""

import numpy as np
from PIL import Image

from ovczsl.arrays import unit
from ovczsl.embeddings.values import Located, Picture
from ovczsl.fitted import CROPS
from ovczsl.inputs.images.decoder import fitted_pixels
from ovczsl.inputs.questions import Box
from ovczsl.scenes.locators import Locator
from ovczsl.scenes.regions import area

# The most crops of one photo: of things that were found, and of boxes that the caller gave.
MOST_FOUND, MOST_GIVEN = 12, 32
# A doubtful thing is not worth a pass.
LEAST_SCORE = 0.25


def with_crops(locator: Locator, picture: Picture, things: list[Located], are_given: bool) -> list[Located]:
    """The same things. A small one's vector is mixed with that of its crop, by a weight that only its size decides."""
    chosen = _chosen(things, are_given)
    if picture.photo is None or not chosen:
        return things
    crops = {things[place].box: _crop_of(picture.photo, things[place].box) for place in chosen}
    pictures = [Picture(fitted_pixels(crop, locator.encoder.preprocessing)) for crop, _ in crops.values()]
    patches = dict(zip(crops, locator.encoder.embed(pictures).patches or (), strict=True))
    things = list(things)
    for place in chosen:
        thing = things[place]
        # Not the crop's own vector: that describes the food on a plate, or the phone on a pillow.
        close = locator.vector_in(patches[thing.box], crops[thing.box][1], thing.object)
        weight = _weight_of(thing.box)
        things[place] = thing._replace(vector=unit(weight * close + (1 - weight) * thing.vector))
    return things


def _weight_of(box: Box) -> float:
    """It falls to 0 gradually, so that a slightly larger box never gets quite another vector."""
    return float(np.interp(area(box), [CROPS.large_area / 2, CROPS.large_area], [CROPS.crop_weight, 0]))


def _crop_of(photo: Image.Image, box: Box) -> tuple[Image.Image, Box]:
    """With a margin, and at least one pixel. Also the thing's box within it."""
    corners = np.reshape(box, (2, 2)) * photo.size
    margin = CROPS.crop_margin * (corners[1] - corners[0])
    start = np.clip(np.floor(corners[0] - margin), 0, np.subtract(photo.size, 1))
    end = np.clip(np.ceil(corners[1] + margin), start + 1, photo.size)
    left, top, right, bottom = ((corners - start) / (end - start)).ravel().tolist()
    return photo.crop((start[0], start[1], end[0], end[1])), (left, top, right, bottom)


def _chosen(things: list[Located], are_given: bool) -> list[int]:
    """Of given boxes the smallest. Of found things the surest, so that a lower `min_score` takes no crop away."""
    small = [place for place, thing in enumerate(things) if _weight_of(thing.box) > 0]
    if are_given:
        return sorted(small, key=lambda place: (area(things[place].box), things[place].box))[:MOST_GIVEN]
    sure = [place for place in small if things[place].score >= LEAST_SCORE]
    return sorted(sure, key=lambda place: (-things[place].score, area(things[place].box)))[:MOST_FOUND]
