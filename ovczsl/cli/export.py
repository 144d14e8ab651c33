"""`ovczsl export`"""

from pathlib import Path
from typing import Annotated

import typer


def export(
    source: Annotated[
        str, typer.Argument(metavar="NAME_OR_CHECKPOINT", help="A CLIP or SigLIP name on Hugging Face, or its folder.")
    ],
    out: Annotated[Path, typer.Option(help="The model folder to write. It must be new or empty.")],
) -> None:
    """Write a self-contained model folder, checking each graph against torch."""
    from ovczsl.export import export_pretrained

    export_pretrained(source, out)
    typer.echo(f"Wrote {out}")
