"""From a checkpoint to a model folder."""

from collections.abc import Collection
from pathlib import Path

from ovczsl.export.download import find_checkpoint
from ovczsl.files import new_folder
from ovczsl.formats.folder.manifest import MODEL_FAMILIES
from ovczsl.progress import log
from ovczsl.runtime.session import all_precisions


def export_pretrained(
    source: str,
    destination: Path,
    precisions: Collection[str] | None = None,
    revision: str | None = None,
    families: tuple[str, ...] = MODEL_FAMILIES,
) -> dict[str, float]:
    """Write the model folder of a checkpoint of one of `families`, given as a Hugging Face name or a local folder.

    It has fp32 and `precisions`, by default all. Returns each one's cosine with fp32.
    """
    with new_folder(destination) as staging:
        checkpoint_folder = find_checkpoint(source, families, revision=revision)
        log.info(f"Exporting {source} to ONNX")
        # Imported late, so that a refusal above does not wait for onnx.
        from ovczsl.export.pretrained import write_model

        return write_model(checkpoint_folder, staging, source, all_precisions() if precisions is None else precisions)
