"""`ovczsl train`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column

from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_METHOD

if TYPE_CHECKING:
    from ovczsl.training.run import Outcome

_ROWS = {"pair": "Right pair", "seen": "  of seen pairs", "unseen": "  of unseen pairs", "AUC": "AUC"}


def train(
    dataset: Annotated[Path, typer.Argument(help="Your own labelled photos, a split, or a benchmark.")],
    out: Annotated[Path, typer.Option(help="The model folder to write. An unfinished run in it is resumed.")],
    method: Annotated[
        str | None, typer.Option(help="adapter, finetune, oadis, le, compcos or epica.", show_default=DEFAULT_METHOD)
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
    from ovczsl.training.recipe_loading import load_recipe

    flags = {"method": method, "epochs": epochs, "seed": seed, "nel.enabled": nel, "transductive.enabled": transductive}
    overrides = [f"{key}={value}".lower() for key, value in flags.items() if value is not None]
    if unlabelled:
        overrides += ["transductive.enabled=true", f"transductive.photos={unlabelled.expanduser().absolute()}"]
    outcome = run.train(
        dataset, load_recipe(recipe, [*overrides, *(settings or [])]), out.expanduser(), device, skip_bad_images
    )
    if outcome is not None:
        _print_outcome(outcome)
        typer.echo(f"Wrote {out}")


def _print_outcome(outcome: "Outcome") -> None:
    from ovczsl.evaluation.summary import percent

    checkpoint = outcome.checkpoint
    typer.echo(f"{outcome.title}: kept epoch {checkpoint.best_epoch} of {len(checkpoint.history)}")
    before, after = checkpoint.at_start, checkpoint.figures[checkpoint.best_epoch]
    if outcome.trained is None:
        return
    columns = {"Zero-shot": outcome.zero_shot | {"AUC": before}} if outcome.zero_shot else {}
    columns["Trained"] = outcome.trained | {"AUC": after}
    table = common.table("On validation, %", *(Column(name, justify="right") for name in columns))
    for key, label in _ROWS.items():
        if columns["Trained"][key] is not None and (key != "AUC" or outcome.measure == key):
            table.add_row(label, *(percent(figures[key], digits=1) for figures in columns.values()))
    common.console().print(table)
    if outcome.zero_shot and checkpoint.history and (after or 0) <= (before or 0):
        typer.echo("Training did not beat zero-shot on validation. Keep the pretrained model, or label more photos.")
