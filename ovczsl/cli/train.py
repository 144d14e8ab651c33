"""`ovczsl train`"""

from pathlib import Path
from typing import Annotated

import typer

from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_METHOD


def train(
    dataset: Annotated[Path, typer.Argument(help="Your own labelled photos, a split, or a benchmark.")],
    out: Annotated[Path, typer.Option(help="The model folder to write. An unfinished run in it is resumed.")],
    method: Annotated[
        str | None, typer.Option(help="oadis, le, compcos or epica.", show_default=DEFAULT_METHOD)
    ] = None,
    recipe: Annotated[Path | None, typer.Option(help="A TOML file of settings, such as those in training/.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Passes over the training photos.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed, photos and machine give the same model.")] = None,
    nel: Annotated[bool | None, typer.Option(help="Add the Neighborhood Expansion Loss, or leave it out.")] = None,
    transductive: Annotated[
        bool | None, typer.Option(help="EpiCA then also learns from the test photos, without their labels.")
    ] = None,
    unlabelled: Annotated[
        Path | None, typer.Option(help="A folder of photos for that, in place of the test set.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting of a recipe, such as nel.k=10.")
    ] = None,
    skip_bad_images: common.SkipBadImages = False,
    device: common.Device = "auto",
) -> None:
    """Train on labelled photos, and write a model folder that every other command takes."""
    from ovczsl.training import run
    from ovczsl.training.recipe_files import load_recipe

    flags = {"method": method, "epochs": epochs, "seed": seed, "nel.enabled": nel, "transductive.enabled": transductive}
    overrides = [f"{key}={value}".lower() for key, value in flags.items() if value is not None]
    if unlabelled:
        overrides += ["transductive.enabled=true", f"transductive.photos={unlabelled.expanduser().absolute()}"]
    outcome = run.train(
        dataset, load_recipe(recipe, [*overrides, *(settings or [])]), out.expanduser(), device, skip_bad_images
    )
    if outcome is None:
        return
    checkpoint = outcome.checkpoint
    figure = checkpoint.figures[checkpoint.best_epoch]
    validated = "" if figure is None else f", with a validation {outcome.measure} of {100 * figure:.2f}"
    typer.echo(f"{outcome.title}: kept epoch {checkpoint.best_epoch} of {len(checkpoint.history)}{validated}")
    typer.echo(f"Wrote {out}")
