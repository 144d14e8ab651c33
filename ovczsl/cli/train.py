"""`ovczsl train`"""

from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column

import ovczsl
from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_METHOD, DEFAULT_MODEL

_ROWS = {"pair": "Right pair", "seen": "  of seen pairs", "unseen": "  of unseen pairs", "auc": "AUC"}


def train(
    dataset: Annotated[
        Path, typer.Argument(help="Your own labelled photos, a labelled collection, a split, or a benchmark.")
    ],
    out: Annotated[Path, typer.Option(help="The model folder to write. An unfinished run in it is resumed.")],
    method: Annotated[
        str | None,
        typer.Option(help="adapter, oadis, epica or another of training/README.md.", show_default=DEFAULT_METHOD),
    ] = None,
    recipe: Annotated[Path | None, typer.Option(help="A TOML file of settings, such as those in training/.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Passes over the photos. For every method but adapter.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed, photos and machine give the same model.")] = None,
    nel: Annotated[bool | None, typer.Option(help="Add the Neighborhood Expansion Loss, or leave it out.")] = None,
    transductive: Annotated[
        bool | None,
        typer.Option(help="Also learn how common each pair is among the test photos, without their labels."),
    ] = None,
    unlabelled: Annotated[
        Path | None, typer.Option(help="A folder of photos for that, in place of the test set.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting of a recipe, such as nel.k=10.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            "-m",
            help="The pretrained model to start from. The papers' methods take resnet18 or siglip2.",
            show_default=f"a collection's own, or {DEFAULT_MODEL}",
        ),
    ] = None,
    group_columns: common.GroupColumns = None,
    finder: common.Finder = None,
    thin: Annotated[
        bool | None,
        typer.Option(help="Name the pretrained model in place of copying it.", show_default="thin for a collection"),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a trained model in the folder.")] = False,
    skip_bad_images: common.SkipBadImages = False,
    device: common.Device = "auto",
) -> None:
    """Train on labelled photos, and write a model folder that every other command takes."""
    summary = ovczsl.train(
        dataset,
        out,
        method,
        recipe=recipe,
        epochs=epochs,
        seed=seed,
        nel=nel,
        transductive=transductive,
        unlabelled=unlabelled,
        settings=settings,
        model=model,
        group_columns=common.typed_words(group_columns),
        finder=finder,
        thin=thin,
        overwrite=overwrite,
        skip_bad_images=skip_bad_images,
        device=device,
    )
    if summary is not None:
        _print_summary(summary)
        common.say(f"Wrote {out}")


def _print_summary(summary: "ovczsl.TrainSummary") -> None:
    from ovczsl.evaluation.summary import percent

    common.say(f"{summary.title}, on {summary.photos:,} photos")
    ways = {"Zero-shot": summary.zero_shot or {}, "Trained": summary.trained or {}}
    ways = {name: figures for name, figures in ways.items() if figures}
    table = common.table("On held-out photos, %", *(Column(name, justify="right") for name in ways))
    for key, value in (summary.trained or {}).items():
        if value is not None:
            label = _ROWS.get(key, f"  in the {key}")
            table.add_row(label, *(percent(figures[key], digits=1) for figures in ways.values()))
    if table.row_count:
        common.console().print(table)
    if summary.beats_zero_shot is False:
        common.say(
            "Training did not beat zero-shot on held-out photos. Keep the pretrained model, or label more photos."
        )
