"""What made a stored vector and its things, and whether today's model would make the same."""

import hashlib
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ovczsl.fitted import PATCHES, SCENES
from ovczsl.formats.sqlite import Database, number_of
from ovczsl.inputs.images import decoder
from ovczsl.model.model import Model

# Contents of format version 1 have no maker. They had these scene constants,
_FIRST_SCENES = "b101080b54c8"
# and the decoders up to this one all read a plain file alike.
_LAST_ALIKE_DECODER = 3
_HEADER_BYTES = 2**16


class Maker(NamedTuple):
    """None stands for what is not known, and in `scenes` for a content without things."""

    precision: str | None
    graph: str | None
    decoder: int
    scenes: str | None

    @classmethod
    def of(cls, model: Model, precision: str | None, has_things: bool) -> "Maker":
        manifest = model.folder.manifest
        variant = manifest.variants.get(precision or "")
        graph = model.folder.fingerprint([variant.image], manifest.preprocessing.model_dump()) if variant else None
        return cls(precision, graph, decoder.DECODER_VERSION, _digest_of_scenes() if has_things else None)

    def is_current(self, model: Model, has_things: bool) -> bool:
        """It is compared with the model's graph of its own precision, so the precision in use does not matter."""
        today = Maker.of(model, self.precision, has_things)
        is_same_graph = self.graph == today.graph or None in (self.graph, today.graph)
        return is_same_graph and (self.decoder, self.scenes) == (today.decoder, today.scenes)

    def number_in(self, database: Database) -> int:
        known = "SELECT max(number) FROM makers WHERE (precision, graph, decoder, scenes) IS (?, ?, ?, ?)"
        if not number_of(database, known, *self):
            database.execute("INSERT INTO makers VALUES (NULL, ?, ?, ?, ?)", self)
        return number_of(database, known, *self)


def is_current_without_maker(path: str, has_things: bool) -> bool:
    """Some early decoders ignored colour profiles, so only a plain file is known to have the right vector."""
    if decoder.DECODER_VERSION > _LAST_ALIKE_DECODER or (has_things and _digest_of_scenes() != _FIRST_SCENES):
        return False
    with suppress(Exception), Path(path).open("rb") as file:  # Whatever is wrong with it, the decoder will say.
        has_colour_mark = b"cICP" in file.read(_HEADER_BYTES)
        image = Image.open(file, formats=["JPEG", "PNG", "WEBP"])
        return image.mode in {"RGB", "L"} and not image.info.get("icc_profile") and not has_colour_mark
    return False


def _digest_of_scenes() -> str:
    constants = [float(value) for value in (*astuple(PATCHES), *astuple(SCENES))]
    return hashlib.sha256(repr(constants).encode()).hexdigest()[:12]
