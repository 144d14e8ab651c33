"""Options and output that several commands share."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

import ovczsl
from ovczsl.defaults import DEFAULT_DETECTOR, DEFAULT_MODEL
from ovczsl.inputs.vocabulary.words import split_typed_words
from ovczsl.progress import for_terminal, log

if TYPE_CHECKING:
    from PIL.Image import Image

Answer = TypeVar("Answer", "ovczsl.Result", "ovczsl.Scene")

Attributes = Annotated[
    list[str] | None, typer.Option("--attributes", "-a", help="Attributes with commas between: sliced,whole")
]
Objects = Annotated[list[str] | None, typer.Option("--objects", "-o", help="Objects with commas between: apple,pear")]
Groups = Annotated[
    list[str] | None,
    typer.Option("--group", help="A named group of attributes, as colour=black,red. It can be repeated."),
]
VocabularyFile = Annotated[Path | None, typer.Option("--vocabulary", help="A JSON, YAML, CSV or .xlsx file of words.")]
Model = Annotated[str, typer.Option("--model", "-m", help="A model folder, or a CLIP or SigLIP name on Hugging Face.")]
ModelOrOwn = Annotated[
    str | None,
    typer.Option(
        "--model", "-m", help="A model folder or name.", show_default=f"a collection's own, or {DEFAULT_MODEL}"
    ),
]
Detector = Annotated[
    str | None,
    typer.Option(
        help="An OWL-ViT or OWLv2 name or folder, or none.", show_default=f"OVCZSL_DETECTOR, or {DEFAULT_DETECTOR}"
    ),
]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda[:N].")]
Precision = Annotated[str, typer.Option(help="auto (the fastest faithful one here), fp32, or a variant such as int8.")]
Encoding = Annotated[str, typer.Option(help="words composes pairs from word vectors; phrases encodes each pair whole.")]
Finder = Annotated[
    str | None, typer.Option(help="What finds things: detector, patches, or auto for both.", show_default="auto")
]
Images = Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Image files.", show_default=False)]
Engine = Annotated[str, typer.Option(help="local, or ray for Ray Data.")]
Address = Annotated[str | None, typer.Option(help="A Ray cluster, as HOST:PORT or auto.")]
Workers = Annotated[int | None, typer.Option(help="Ray workers.", show_default="one per GPU or core")]
IdColumn = Annotated[str | None, typer.Option(help="The column of a table that names each row, such as sku.")]
GroupColumns = Annotated[
    list[str] | None, typer.Option(help="The columns of labels.csv that hold attributes: colour,pattern")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
SkipBadImages = Annotated[
    bool, typer.Option("--skip-bad-images", help="Leave out missing and unreadable images, and say so.")
]


def read_words(
    attributes: list[str] | None,
    objects: list[str] | None,
    file: Path | None,
    groups: list[str] | None = None,
    are_objects_known: bool = False,
) -> "Path | dict[str, Any] | None":
    """The source of a vocabulary."""
    from ovczsl.inputs.vocabulary.typed import joined_groups, refuse_group_names

    if attributes is None and objects is None and groups is None:
        return file
    if file is not None:
        raise ovczsl.VocabularyError("Both --vocabulary and -a, -o or --group were given. Use the file or the lists.")
    if (attributes is None and groups is None) or (objects is None and not are_objects_known):
        raise ovczsl.VocabularyError("A pair needs an attribute and an object. Give both -a and -o, or neither.")
    typed = [] if attributes is None else [("attribute", list(attributes))]
    for group in groups or []:
        name, sign, words = group.partition("=")
        if not sign:
            raise ovczsl.VocabularyError(f"--group {group!r} has no name. Write it as --group colour=black,red.")
        typed.append((name, [words]))
    lists = {name: typed_words(words) for name, words in joined_groups(typed).items()}
    for listed in (*lists.values(), typed_words(objects)):
        refuse_group_names(listed or (), "Give each group of attributes its own flag, as in --group colour=red,green.")
    return {"attributes": lists if groups else lists["attribute"], "objects": typed_words(objects)}


def typed_words(values: list[str] | None) -> list[str] | None:
    return None if values is None else split_typed_words(",".join(values))


def show_each(
    images: list[str],
    answers: Iterable["Answer | ovczsl.ImageError"],
    as_json: bool,
    show: Callable[[Answer], None],
    folder: Path | None,
    draw: Callable[[str, Answer], Mapping[str, "Image"]],
) -> None:
    """Print each image's answer. `draw` gives its pictures for a new `folder`, each by the end of its file's name."""
    from ovczsl.files import new_folder

    failed = False
    with new_folder(folder) if folder else nullcontext() as pictures:
        for number, (image, answer) in enumerate(zip(images, answers, strict=True), start=1):
            if isinstance(answer, ovczsl.ImageError):
                failed = True
                log.error(str(answer))
                if as_json:
                    print_json({"image": image, "error": {"code": "bad_image", "message": str(answer)}})
                continue
            if pictures:
                for ending, picture in draw(image, answer).items():
                    picture.save(pictures / f"{number}-{Path(image).stem[:200]}{ending}.png")
            if as_json:
                print_json({"image": image, **answer.to_dict()})
            else:
                console().print(typer.format_filename(image), style="bold", soft_wrap=True)
                show(answer)
    if folder:
        log.info(f"Wrote the pictures to {folder}")
    if failed:
        raise typer.Exit(1)


def table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


class _Console(Console):
    def render_str(self, text: str, **settings: Any) -> Text:
        return super().render_str(for_terminal(text), **settings)


def say(line: str) -> None:
    typer.echo(for_terminal(line))


def console() -> Console:
    """Users' words stay text: nothing in them is read as markup."""
    return _Console(markup=False, emoji=False, highlight=False)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, allow_nan=False))
