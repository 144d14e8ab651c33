"""Options and output that several commands share."""

import json
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

import ovczsl

Attributes = Annotated[
    list[str] | None, typer.Option("--attributes", "-a", help="Attributes with commas between: sliced,whole")
]
Objects = Annotated[list[str] | None, typer.Option("--objects", "-o", help="Objects with commas between: apple,pear")]
VocabularyFile = Annotated[Path | None, typer.Option("--vocabulary", help="A JSON, YAML or CSV file of words.")]
Model = Annotated[str, typer.Option("--model", "-m", help="A model folder, or a CLIP or SigLIP name on Hugging Face.")]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda[:N].")]
Precision = Annotated[str, typer.Option(help="auto (the fastest faithful one here), fp32, or a variant such as int8.")]
Encoding = Annotated[str, typer.Option(help="words composes pairs from word vectors; phrases encodes each pair whole.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
SkipBadImages = Annotated[
    bool, typer.Option("--skip-bad-images", help="Leave out missing and unreadable images, and say so.")
]


def read_words(
    attributes: list[str] | None, objects: list[str] | None, file: Path | None
) -> "ovczsl.Vocabulary | None":
    from ovczsl.vocabulary.words import split_typed_words

    if attributes is None and objects is None:
        return None if file is None else ovczsl.Vocabulary.load(file)
    if file is not None:
        raise ovczsl.VocabularyError("Both --vocabulary and -a or -o were given. Use the file or the lists.")
    if attributes is None or objects is None:
        raise ovczsl.VocabularyError("A pair needs an attribute and an object. Give both -a and -o, or neither.")
    return ovczsl.Vocabulary(split_typed_words(",".join(attributes)), split_typed_words(",".join(objects)))


def table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def console() -> Console:
    """Users' words stay text: nothing in them is read as markup."""
    return Console(markup=False, emoji=False, highlight=False)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, allow_nan=False))
