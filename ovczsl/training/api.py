"""`train`: from labelled photos to a model folder, by any method."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ovczsl.collection.parts import own_model
from ovczsl.collection.store import is_collection
from ovczsl.inputs.questions import check_finder
from ovczsl.inputs.sources import FilePath
from ovczsl.model.options import LoadOptions
from ovczsl.runs.plan import Plan
from ovczsl.runs.recipe_files import given_settings
from ovczsl.runs.replacing import replacing
from ovczsl.runs.summary import TrainSummary
from ovczsl.training.collection import train_on_collection
from ovczsl.training.registry import METHODS, adopt, load_recipe, recipe_for_collection, refuse_unused
from ovczsl.training.rows import write_rows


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
    finder: str | None = None,
    thin: bool | None = None,
    overwrite: bool = False,
    skip_bad_images: bool = False,
    device: str = "auto",
) -> TrainSummary | None:
    """Train on a data set, a labelled collection or `(image, attribute, object)` rows, and write the folder `out`.

    >>> summary = ovczsl.train("my-photos", "exports/mine", thin=True)
    >>> summary.title
    'adapter'

    The arguments are the flags of `ovczsl train`, and `settings` is its `--set`. A row's attribute may also map
    groups to words. By default, only a collection's model is `thin`. Under `torchrun`, only the first process gets
    the summary.
    """
    method = None if method is None else adopt(method)
    flags = {"method": method, "epochs": epochs, "seed": seed, "nel.enabled": nel, "transductive.enabled": transductive}
    if unlabelled:
        flags |= {"transductive.enabled": True, "transductive.photos": str(Path(unlabelled).expanduser().absolute())}
    flags["images.backbone"] = None if model is None else os.fspath(model)
    given = given_settings(None if recipe is None else Path(recipe), flags, {} if settings is None else settings)
    if isinstance(dataset, str | os.PathLike) and is_collection(dataset):
        data_set_flags = {
            "--group-columns": group_columns is not None,
            "--skip-bad-images": skip_bad_images,
            "--finder": finder is not None,
        }
        chosen = recipe_for_collection(given, own_model(dataset), [flag for flag, on in data_set_flags.items() if on])
        with replacing(Path(out).expanduser(), overwrite) as folder:
            return train_on_collection(Plan(Path(dataset), folder, chosen, LoadOptions(device), thin=thin is not False))
    chosen = load_recipe(None, given)
    refuse_unused(chosen.method, ["--thin"] if thin else [], chosen.images.backbone)
    refuse_unused(chosen.method, [] if finder is None else ["--finder"])
    finder = check_finder("auto" if finder is None else finder)
    refuse_unused(chosen.method, [] if group_columns is None else ["--group-columns"])
    with replacing(Path(out).expanduser(), overwrite) as folder, TemporaryDirectory() as scratch:
        if isinstance(dataset, str | os.PathLike):
            source = Path(dataset).expanduser()
        else:
            source = Path(scratch)
            group_columns = write_rows(dataset, source)
            refuse_unused(chosen.method, [] if group_columns is None else ["--group-columns"])
        plan = Plan(source, folder, chosen, LoadOptions(device), group_columns, bool(thin), skip_bad_images, finder)
        return METHODS[chosen.method].train(plan)
