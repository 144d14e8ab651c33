"""What made a stored vector and its things, and whether today's model would make the same."""

import hashlib
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ovczsl.embeddings.adaptive import variant_of
from ovczsl.files import sha256_of
from ovczsl.fitted import CROPS, PATCHES, SCENES
from ovczsl.formats.sqlite import Database, number_of
from ovczsl.inputs.images import decoder
from ovczsl.model.finders import PATCHES_ALONE, finder_records
from ovczsl.model.model import Model
from ovczsl.scenes.finders import WEIGHTS_FILE

# Contents of format version 1 have no maker. The decoders up to this one all read a plain file alike.
_LAST_ALIKE_DECODER = 3
_HEADER_BYTES = 2**16


class Maker(NamedTuple):
    """None stands for what is not known, and in `scenes` for a content without things."""

    precision: str | None
    graph: str | None
    decoder: int
    scenes: str | None

    @classmethod
    def of(cls, model: Model, precision: str | None, scenes: str | None) -> "Maker":
        manifest = model.folder.manifest
        variant = manifest.variants.get(variant_of(precision or ""))
        graph = model.folder.fingerprint([variant.image], manifest.preprocessing.model_dump()) if variant else None
        return cls(precision, graph, decoder.DECODER_VERSION, scenes)

    def is_current(self, model: Model, scenes: str | None) -> bool:
        """It is compared with the model's graph of its own precision, so the precision in use does not matter."""
        today = Maker.of(model, self.precision, scenes)
        is_same_graph = self.graph == today.graph or None in (self.graph, today.graph)
        return is_same_graph and (self.decoder, self.scenes) == (today.decoder, today.scenes)

    def number_in(self, database: Database) -> int:
        known = "SELECT max(number) FROM makers WHERE (precision, graph, decoder, scenes) IS (?, ?, ?, ?)"
        if not number_of(database, known, *self):
            database.execute("INSERT INTO makers VALUES (NULL, ?, ?, ?, ?)", self)
        return number_of(database, known, *self)


def is_current_without_maker(path: str, has_things: bool) -> bool:
    """Some early decoders ignored colour profiles, so only a plain file is known to have the right vector.

    Things were found in another way then.
    """
    if decoder.DECODER_VERSION > _LAST_ALIKE_DECODER or has_things:
        return False
    with suppress(Exception), Path(path).open("rb") as file:  # Whatever is wrong with it, the decoder will say.
        has_colour_mark = b"cICP" in file.read(_HEADER_BYTES)
        image = Image.open(file, formats=["JPEG", "PNG", "WEBP"])
        return image.mode in {"RGB", "L"} and not image.info.get("icc_profile") and not has_colour_mark
    return False


def records_of_scenes(model: Model, finder: str) -> list[str]:
    """Each of `finder_records`, with the fitted constants."""
    constants = [float(value) for value in (*astuple(PATCHES), *astuple(SCENES), *astuple(CROPS))]
    digest = hashlib.sha256(repr(constants).encode()).hexdigest()[:12]
    joined = f"{digest} {sha256_of(WEIGHTS_FILE)[:12]}"
    return [digest if record == PATCHES_ALONE else f"{joined} {record}" for record in finder_records(model, finder)]
