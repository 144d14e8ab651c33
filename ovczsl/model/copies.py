"""Folders that are made from another one, with fewer precisions."""

from collections.abc import Iterable
from pathlib import Path

from ovczsl.embeddings.identity import encoder_record
from ovczsl.errors import ModelError
from ovczsl.formats.folder.files import ModelFolder, write_manifest
from ovczsl.formats.folder.manifest import REFERENCE_PRECISION


def write_copy(folder: ModelFolder, destination: Path, precisions: Iterable[str] = ()) -> None:
    """Fill an empty folder with a model that stands alone. Without `precisions`, it has them all."""
    manifest = folder.manifest
    wanted = [precision.strip().lower() for precision in precisions] or list(manifest.variants)
    for precision in wanted:
        if precision not in manifest.variants:
            raise ModelError(f"This model has no precision {precision!r}. Use {', '.join(manifest.variants)}.")
    dropped = set(folder.encoder_files(manifest.variants)) - set(folder.encoder_files(wanted))
    copied = folder.copy(sorted(manifest.files.keys() - dropped), destination)
    variants = {precision: manifest.variants[precision] for precision in wanted}
    encoder = None if REFERENCE_PRECISION in wanted else encoder_record(folder)
    write_manifest(destination, copied, **dict(manifest, variants=variants, base=(), encoder=encoder))


def write_addition(folder: ModelFolder, destination: Path, precisions: Iterable[str]) -> None:
    """Only the graphs of those `precisions` that it has, for a model in the cache to take."""
    manifest = folder.manifest
    variants = {precision: manifest.variants[precision] for precision in precisions if precision in manifest.variants}
    copied = folder.copy(set(folder.encoder_files(variants)) - set(folder.encoder_files([])), destination)
    fields = dict(manifest, variants=variants, base=[manifest.provenance["source"]], encoder=encoder_record(folder))
    write_manifest(destination, copied, **fields)
