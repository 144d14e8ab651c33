"""`train`: from labelled photos to a model folder, by any method."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ovczsl.defaults import DEFAULT_METHOD, DEFAULT_MODEL
from ovczsl.errors import OvczslError
from ovczsl.inputs.sources import FilePath
from ovczsl.installs import require
from ovczsl.progress import log
from ovczsl.training.adapter import train_adapter
from ovczsl.training.recipes.files import checked, flattened, given_settings, merge
from ovczsl.training.recipes.recipe import Recipe
from ovczsl.training.replacing import is_run, replacing
from ovczsl.training.rows import write_rows
from ovczsl.training.summary import TrainSummary

_OF_THE_ADAPTER = {"method", "seed", "images.backbone", "images.photos_per_pair", "images.val_photos"}
# These only say how an epoch is chosen, so they do not ask for epochs.
_NOT_NEEDED = {"keep", "top_k", "open_world", "precision"}


def train(
    dataset: FilePath | Iterable[tuple[Any, Any, str]],
    out: FilePath,
    method: str | None = None,
    *,
    recipe: FilePath | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    nel: bool | None = None,
    transductive: bool | None = None,
    unlabelled: FilePath | None = None,
    settings: Mapping[str, Any] | Iterable[str] | None = None,
    model: FilePath | None = None,
    group_columns: Iterable[str] | None = None,
    thin: bool = False,
    overwrite: bool = False,
    skip_bad_images: bool = False,
    device: str = "auto",
) -> TrainSummary | None:
    """Train on a data set, or on `(image, attribute, object)` rows, and write the model folder `out`.

    The arguments are the flags of `ovczsl train`, and `settings` is its `--set`. A row's attribute may also map
    groups to words. Under `torchrun`, only the first process gets the summary.
    """
    flags = {"method": method, "epochs": epochs, "seed": seed, "nel.enabled": nel, "transductive.enabled": transductive}
    if unlabelled:
        flags |= {"transductive.enabled": True, "transductive.photos": str(Path(unlabelled).expanduser().absolute())}
    flags["images.backbone"] = None if model is None else os.fspath(model)
    given = given_settings(None if recipe is None else Path(recipe), flags, {} if settings is None else settings)
    with replacing(Path(out).expanduser(), overwrite) as folder, TemporaryDirectory() as scratch:
        if isinstance(dataset, str | os.PathLike):
            source = Path(dataset).expanduser()
        else:
            source = Path(scratch)
            group_columns = write_rows(dataset, source)
        if closed_form := _closed_form_recipe(given, folder):
            if os.environ.get("LOCAL_RANK", "0") != "0":  # It has no batches to share among torchrun's processes.
                return None
            return train_adapter(source, closed_form, folder, device, skip_bad_images, thin, group_columns)
        if group_columns is not None:
            raise OvczslError("Only the default adapter learns groups. Leave out the method and its settings.")
        require("train", "Training by epochs")
        from ovczsl.research import run  # It loads torch.
        from ovczsl.research.recipe_loading import recipe_for_run

        outcome = run.train(source, recipe_for_run(given, folder), folder, device, skip_bad_images, thin)
        return outcome.summary() if outcome else None


def _closed_form_recipe(given: dict[str, Any], out: Path) -> Recipe | None:
    """None where training goes by epochs: for other methods, for their settings, and to resume such a run."""
    if str(given.get("method", DEFAULT_METHOD)).strip().lower() != DEFAULT_METHOD or is_run(out):
        return None
    recipe = checked(Recipe, merge({"images": {"backbone": DEFAULT_MODEL}}, given) | {"method": DEFAULT_METHOD}, "")
    keys = {key for key, value in flattened(given).items() if value is not False} - _OF_THE_ADAPTER
    if of_epochs := sorted(keys - _NOT_NEEDED):
        log.info(
            f"Training by epochs, because of {', '.join(of_epochs)}. The default learner is better with few photos"
        )
        return None
    if keys:
        log.info(f"The adapter has no epochs, so it does not need {', '.join(sorted(keys))}")
    return recipe
