"""Folders that are made from another one: with fewer precisions, or with what training adds."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ovczsl.encoding.identity import encoder_record
from ovczsl.errors import ModelError
from ovczsl.folder.files import ModelFolder, write_manifest
from ovczsl.folder.manifest import REFERENCE_PRECISION
from ovczsl.folder.names import is_hub_name


def write_copy(folder: ModelFolder, destination: Path, precisions: Iterable[str] = ()) -> None:
    """Fill an empty folder with a model that stands alone. Without `precisions`, it has them all."""
    manifest = folder.manifest
    wanted = [precision.strip().lower() for precision in precisions] or list(manifest.variants)
    if missing := [precision for precision in wanted if precision not in manifest.variants]:
        raise ModelError(f"This model has no precision {missing[0]!r}. Use {', '.join(manifest.variants)}.")
    dropped = set(folder.encoder_files(manifest.variants)) - set(folder.encoder_files(wanted))
    copied = folder.copy(sorted(manifest.files.keys() - dropped), destination)
    fields = {name: value for name, value in manifest if name not in {"format_version", "files", "base"}}
    fields["variants"] = {precision: manifest.variants[precision] for precision in wanted}
    fields["encoder"] = None if REFERENCE_PRECISION in wanted else encoder_record(folder)
    write_manifest(destination, copied, **fields)


def take_encoders(base: ModelFolder, name: str, destination: Path, thin: bool) -> dict[str, Any]:
    """Copy the encoders of the model `name`, or with `thin` only point at them. Returns the manifest's fields."""
    manifest = base.manifest
    fields = {field: getattr(manifest, field) for field in ("preprocessing", "text_window", "provenance", "encoder")}
    if not thin:
        return fields | {"variants": manifest.variants, "copied": base.copy(manifest.files, destination)}
    places = [name] if is_hub_name(name) else [str(base.path)]
    if not is_hub_name(name) and base.path.drive == destination.absolute().drive:
        # This one finds a base that moved along with the folder.
        places.insert(0, "./" + Path(os.path.relpath(base.path.resolve(), destination.resolve())).as_posix())
    return fields | {"variants": {}, "base": places, "encoder": encoder_record(base)}
