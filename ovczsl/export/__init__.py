"""From a torch checkpoint to a model folder."""

from pathlib import Path

from ovczsl.export.download import find_checkpoint
from ovczsl.files import new_folder
from ovczsl.progress import note


def export_pretrained(source: str, destination: Path) -> None:
    """Write the model folder of a CLIP or SigLIP checkpoint, given as a Hugging Face name or a local folder."""
    with new_folder(destination) as staging:
        checkpoint_folder = find_checkpoint(source)
        note(f"Exporting {source} to ONNX")
        # Imported late, so that a refusal above does not wait for torch.
        from ovczsl.export.pretrained import write_model

        write_model(checkpoint_folder, staging, source)
