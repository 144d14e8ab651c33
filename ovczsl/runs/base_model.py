"""The pretrained model that some methods start from, and the folder that every method ends with."""

import os
from pathlib import Path
from typing import Any

from ovczsl.embeddings.identity import encoder_record
from ovczsl.errors import ModelError
from ovczsl.formats.folder.files import write_manifest
from ovczsl.formats.folder.names import is_hub_name
from ovczsl.formats.folder.trained_photos import write_trained_photos
from ovczsl.model.first_use import open_folder
from ovczsl.model.model import Model
from ovczsl.runs.plan import Plan
from ovczsl.runtime.session import all_precisions
from ovczsl.version import __version__


def load_base(plan: Plan) -> Model:
    name = plan.recipe.images.backbone
    model = Model.load(name, plan.loading)
    if model.folder.manifest.seen_pairs:
        raise ModelError(f"{name} is trained already. Start from a pretrained --model, with all your photos.")
    return model


def finish_folder(folder: Path, method: str, digests: list[str], fields: dict[str, Any], **provenance: str) -> None:
    write_trained_photos(folder, digests)
    fields["provenance"] |= provenance | {"ovczsl": __version__}
    write_manifest(folder, method=method, **fields)


def take_encoders(model: Model, plan: Plan, destination: Path) -> dict[str, Any]:
    """Copy the encoders, or for a thin folder only point at them. Returns the manifest's fields."""
    name = plan.recipe.images.backbone
    base = model.folder
    kept = ("preprocessing", "text_window", "encoder", "prompts", "calibration")
    fields = {field: getattr(base.manifest, field) for field in kept}
    fields["provenance"] = base.manifest.provenance | {"vectors": model.precision}
    if not plan.thin:
        whole = open_folder(name, all_precisions())  # The new folder may be taken to any machine.
        return fields | {"variants": whole.manifest.variants, "copied": whole.copy(whole.manifest.files, destination)}
    places = [name] if is_hub_name(name) else [str(base.path)]
    if not is_hub_name(name) and base.path.drive == plan.out.absolute().drive:
        # This one finds a base that moved along with the folder.
        places.insert(0, "./" + Path(os.path.relpath(base.path.resolve(), plan.out.resolve())).as_posix())
    return fields | {"variants": {}, "base": places, "encoder": encoder_record(base)}
