"""The pretrained model that the adapter and `finetune` start from."""

import os
from pathlib import Path
from typing import Any

from ovczsl.embeddings.identity import encoder_record
from ovczsl.errors import ModelError
from ovczsl.formats.folder.names import is_hub_name
from ovczsl.model.first_use import open_folder
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.runtime.session import all_precisions
from ovczsl.training.recipes.recipe import Recipe


def load_base(recipe: Recipe, device: str) -> Model:
    model = Model.load(recipe.images.backbone, LoadOptions(device))
    if model.folder.manifest.seen_pairs:
        raise ModelError(
            f"{recipe.images.backbone} is trained already. Start from a pretrained model, with all your photos."
        )
    return model


def take_encoders(model: Model, name: str, destination: Path, thin: bool) -> dict[str, Any]:
    """Copy the encoders of the model `name`, or with `thin` only point at them. Returns the manifest's fields."""
    base, manifest = model.folder, model.folder.manifest
    fields = {field: getattr(manifest, field) for field in ("preprocessing", "text_window", "encoder")}
    fields["provenance"] = manifest.provenance | {"vectors": model.precision}
    if not thin:
        whole = open_folder(name, all_precisions())  # The new folder may be taken to any machine.
        return fields | {"variants": whole.manifest.variants, "copied": whole.copy(whole.manifest.files, destination)}
    places = [name] if is_hub_name(name) else [str(base.path)]
    if not is_hub_name(name) and base.path.drive == destination.absolute().drive:
        # This one finds a base that moved along with the folder.
        places.insert(0, "./" + Path(os.path.relpath(base.path.resolve(), destination.resolve())).as_posix())
    return fields | {"variants": {}, "base": places, "encoder": encoder_record(base)}
