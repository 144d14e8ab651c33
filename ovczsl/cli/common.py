"""Options and output that several commands share."""

import json
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

Model = Annotated[str, typer.Option("--model", "-m", help="A model folder, or a CLIP or SigLIP name on Hugging Face.")]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda[:N].")]
Precision = Annotated[str, typer.Option(help="auto (the fastest faithful one here), fp32, or a variant such as int8.")]
Encoding = Annotated[str, typer.Option(help="words composes pairs from word vectors; phrases encodes each pair whole.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
SkipBadImages = Annotated[
    bool, typer.Option("--skip-bad-images", help="Leave out missing and unreadable images, and say so.")
]


def table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def console() -> Console:
    """Users' words stay text: nothing in them is read as markup."""
    return Console(markup=False, emoji=False, highlight=False)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, allow_nan=False))
