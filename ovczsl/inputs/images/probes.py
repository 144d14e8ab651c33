"""Drawn pictures and plain sentences on which graphs are calibrated, checked and timed."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

_SIDE = 256
_ATTRIBUTES = ["red", "old", "wet", "wooden", "broken", "folded", "tiny", "very shiny", "kaputt", "新鲜"]
_OBJECTS = ["dog", "car", "street lamp", "shirt", "bread", "river", "chair", "haus", "flor", "猫"]
_WORDINGS = ["a photo of {} {}.", "{} {}", "this is a close-up picture of a {} {} on a table."]


def probe_pictures(count: int, seed: int) -> list[Image.Image]:
    """Overlapping textured shapes of many sizes, which have roughly the statistics of photos."""
    random = np.random.default_rng(seed)
    return [_draw_scene(random, on_white=number % 3 == 0) for number in range(count)]


def fixed_picture() -> NDArray[np.uint8]:
    """The same with any version of any library. Stored collections, folders and reference vectors rest on it."""
    rows, columns, channels = np.indices((240, 320, 3))
    picture = (rows * (1 + channels) + columns // 40 * 50 * channels + rows // 60 * columns // 2) % 256
    return np.asarray(picture, np.uint8)


def probe_phrases(count: int, seed: int) -> list[str]:
    """Of one to three words, like most prompts."""
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(_ATTRIBUTES + _OBJECTS, 1 + number % 3, replace=False)) for number in range(count)]


def probe_sentences(count: int, seed: int) -> list[str]:
    random = np.random.default_rng(seed)
    return [random.choice(_WORDINGS).format(random.choice(_ATTRIBUTES), random.choice(_OBJECTS)) for _ in range(count)]


def _draw_scene(random: np.random.Generator, on_white: bool) -> Image.Image:
    picture = Image.new("RGB", (_SIDE, _SIDE), "white") if on_white else _texture(random)
    margin = _SIDE // 3 if on_white else 0
    for radius in np.sort(random.uniform(0.2, 1, random.integers(2, 14)) ** 3 * _SIDE / 3 + 4)[::-1]:
        x, y = random.uniform(margin, _SIDE - margin, 2)
        mask = Image.new("L", picture.size)
        corners, turn = int(random.choice([3, 4, 6, 40, 40])), int(random.integers(360))
        ImageDraw.Draw(mask).regular_polygon((x, y, radius), corners, turn, fill=255)
        picture.paste(_texture(random), mask=mask.filter(ImageFilter.GaussianBlur(random.uniform(0.5, 1.5))))
    return picture


def _texture(random: np.random.Generator) -> Image.Image:
    colour = 0.6 * random.uniform(0, 255, 3) + 0.4 * random.uniform(0, 255)
    shading = sum(
        random.uniform(0, strength) * _noise(random, cells) for cells, strength in [(3, 45), (16, 18), (96, 12)]
    )
    return Image.fromarray(np.clip(colour + np.expand_dims(shading, -1), 0, 255).astype(np.uint8))


def _noise(random: np.random.Generator, cells: int) -> NDArray[np.float32]:
    coarse = Image.fromarray(random.standard_normal((cells, cells), dtype=np.float32))
    return np.asarray(coarse.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))
