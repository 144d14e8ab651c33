"""The context of a SigLIP model: the settings with which it reads words beside the caller's own."""

from pathlib import Path

import numpy as np

from ovczsl.arrays import Vectors, unit
from ovczsl.fitted import CONTEXT
from ovczsl.formats.folder.manifest import Context, Preprocessing, Prompts
from ovczsl.inputs.images.decoder import load_pixels
from ovczsl.inputs.images.probes import probe_pictures
from ovczsl.runtime.devices import CPU
from ovczsl.runtime.session import embed, open_session

_PROBE_COUNT = 24
_PROBE_SEED = 5
# Model-written. Both sides have the same meanings, so that their mean vectors differ only in the language.
_ENGLISH = "dog house chair shoe bread tree wet old broken small heavy clean"
_TRANSLATIONS = (
    "hund haus stuhl schuh brot baum nass alt kaputt klein schwer sauber",
    "chien maison chaise chaussure pain arbre mouillé vieux cassé petit lourd propre",
    "perro casa silla zapato pan árbol mojado viejo roto pequeño pesado limpio",
    "pies dom krzesło but chleb drzewo mokry stary zepsuty mały ciężki czysty",
    "狗 房子 椅子 鞋 面包 树 湿的 旧的 坏的 小的 重的 干净",
)


def common_direction(image_graph: Path, preprocessing: Preprocessing) -> Vectors:
    """What the vectors of all photos share, as drawn pictures show it."""
    session = open_session(image_graph, CPU)
    pictures = probe_pictures(_PROBE_COUNT, _PROBE_SEED)
    vectors = [embed(session, {"pixels": load_pixels(picture, preprocessing)[None]})[0] for picture in pictures]
    return unit(np.mean(vectors, axis=0))


def with_context(prompts: Prompts, direction: Vectors) -> Prompts:
    # After its noun, an attribute needs no ending in many languages.
    context = Context(
        phrase="{object} {attribute}",
        object_weight=CONTEXT.object_weight,
        attribute_weights=(CONTEXT.english_attribute_weight, CONTEXT.foreign_attribute_weight),
        photo_weights=(CONTEXT.english_photo_weight, CONTEXT.foreign_photo_weight),
        english=tuple(_ENGLISH.split()),
        foreign=tuple(" ".join(_TRANSLATIONS).split()),
        photo=direction.astype(np.float64).round(6).tolist(),
    )
    return prompts.model_copy(update={"context": context})
