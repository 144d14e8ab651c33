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
            metavar="NAME_OR_FOLDER",
            help="A CLIP, SigLIP or OWL name on Hugging Face, its checkpoint, or a model folder.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The model folder to write. It must be new or empty.")],
    precision: Annotated[
        list[str] | None, typer.Option(help="Keep only these, such as int8 or int8,fp16.", show_default="all")
    ] = None,
) -> None:
    """Write a self-contained folder of a model or a detector. Each of its graphs is checked."""
    from ovczsl.export import export_pretrained
    from ovczsl.files import new_folder
    from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES, MANIFEST_NAME, MODEL_FAMILIES
    from ovczsl.model.copies import write_copy
    from ovczsl.model.first_use import open_folder
    from ovczsl.runtime.session import all_precisions

    families = MODEL_FAMILIES + DETECTOR_FAMILIES
    is_folder = Path(source, MANIFEST_NAME).expanduser().is_file()
    wanted = [name.strip().lower() for name in common.typed_words(precision) or ()]
    if is_folder or wanted:
        with new_folder(out) as staging, TemporaryDirectory(dir=staging) as scratch:
            if Path(source, "config.json").is_file() and not is_folder:
                export_pretrained(source, Path(scratch, "whole"), wanted, families=families)
                source = f"{scratch}/whole"
            write_copy(open_folder(source, wanted or all_precisions(), families), staging, wanted)
    else:
        export_pretrained(source, out, families=families)
    common.say(f"Wrote {out}")
