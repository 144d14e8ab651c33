"""`ovczsl benchmark`"""

from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column

from ovczsl.cli import common


def benchmark(
    dataset: Annotated[Path, typer.Argument(help="A split, or a published benchmark.")],
    methods: Annotated[
        list[str],
        typer.Option(
            "--methods",
            "--method",
            help="The rows, with commas between: untaught, a method of train, a recipe file, or module:Class. "
            "Add +nel, +transductive, +resnet18, +siglip2 or +KEY=VALUE to vary one.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the tables and scores. Runs in it are not made again.")],
    backbone: Annotated[
        str | None, typer.Option(help="resnet18, siglip2, a name or a folder.", show_default="each method's own")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="The runs of each method.")] = 3,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting, for each method that uses it.")
    ] = None,
    phase: Annotated[str, typer.Option(help="test, or val while you choose settings.")] = "test",
    open_world: Annotated[bool, typer.Option("--open-world", help="Let all pairs of the words compete.")] = False,
    top_k: Annotated[int, typer.Option(help="A photo is right if its pair is among this many.")] = 1,
    transductive: Annotated[
        bool, typer.Option("--transductive", help="Also learn from the scored photos, without their labels.")
    ] = False,
    skip_bad_images: common.SkipBadImages = False,
    device: common.Device = "auto",
) -> None:
    """Train and evaluate several methods, and write their table as Markdown, CSV and LaTeX."""
    from ovczsl.benchmarking import api

    results = api.benchmark(
        dataset,
        methods,
        out,
        api.Protocol(seeds, phase.strip().lower(), open_world, top_k),
        backbone=backbone,
        transductive=transductive,
        settings=settings or [],
        skip_bad_images=skip_bad_images,
        device=device,
    )
    common.say(results.title)
    # The backbone is left to the files, since a terminal is narrow.
    header, *lines = ([name, *figures] for name, _, _, *figures in results.cells())
    table = common.table(Column(header[0], overflow="fold"), *(Column(name, justify="right") for name in header[1:]))
    for row, (name, *figures) in zip(results.rows, lines, strict=True):
        is_unsaid = row.is_transductive and "transductive" not in name
        table.add_row(name + "+transductive" * is_unsaid, *figures)
    common.console().print(table)
    for note in results.notes:
        common.say(note)
    common.say(f"Wrote {out / 'table.md'}, with table.csv, table.tex and differences.csv beside it")
