"""`ovczsl export`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from ovczsl.cli import common


def export(
    source: Annotated[
        str,
        typer.Argument(
            metavar="NAME_OR_FOLDER", help="A CLIP or SigLIP name on Hugging Face, its checkpoint, or a model folder."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The model folder to write. It must be new or empty.")],
    precision: Annotated[
        list[str] | None, typer.Option(help="Keep only these, such as int8 or int8,fp16.", show_default="all")
    ] = None,
) -> None:
    """Write a self-contained model folder. A checkpoint's graphs are each checked against torch."""
    from ovczsl.export import export_pretrained
    from ovczsl.files import new_folder
    from ovczsl.folder.manifest import MANIFEST_NAME
    from ovczsl.inference.copies import write_copy
    from ovczsl.inference.first_use import open_folder

    is_folder, wanted = Path(source, MANIFEST_NAME).expanduser().is_file(), common.typed_words(precision)
    if is_folder or wanted:
        with new_folder(out) as staging, TemporaryDirectory(dir=staging) as scratch:
            if Path(source, "config.json").is_file() and not is_folder:
                export_pretrained(source, Path(source := f"{scratch}/whole"))
            write_copy(open_folder(source), staging, wanted or ())
    else:
        export_pretrained(source, out)
    typer.echo(f"Wrote {out}")
