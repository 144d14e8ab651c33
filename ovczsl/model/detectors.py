"""Opening the detector that the options name."""

import os

from ovczsl.defaults import DEFAULT_DETECTOR
from ovczsl.embeddings.detector import Detector
from ovczsl.errors import DownloadError
from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES
from ovczsl.formats.folder.names import ModelName, folder_path, is_hub_name
from ovczsl.model.first_use import open_folder
from ovczsl.model.options import LoadOptions
from ovczsl.progress import log
from ovczsl.runtime.devices import CPU
from ovczsl.runtime.session import choose_device
from ovczsl.runtime.tuning import CUDA_PRECISIONS, choose_precision, precisions_for


def detector_name(options: LoadOptions) -> ModelName | None:
    name = _chosen(options) or DEFAULT_DETECTOR
    return None if isinstance(name, str) and name.strip().lower() == "none" else name


def absolute_name(name: ModelName | None) -> str | None:
    """It means the same detector in any working directory."""
    if not name or (isinstance(name, str) and name.strip().lower() == "none") or is_hub_name(name):
        return str(name) if name else None
    return str(folder_path(name).absolute())


def open_detector(options: LoadOptions) -> Detector | None:
    """A detector that nobody chose may be out of reach: describing then works without one."""
    name = detector_name(options)
    try:
        return None if name is None else _open(name, options)
    except DownloadError as error:
        if _chosen(options):
            raise
        log.warning(f"Describing without the detector, so small and repeated things will be missed. {error}")
        return None


def _chosen(options: LoadOptions) -> ModelName | None:
    return options.detector or os.environ.get("OVCZSL_DETECTOR")


def _open(name: ModelName, options: LoadOptions) -> Detector:
    """The model's precision is followed where the detector has it too."""
    device, wanted = choose_device(options.device), str(options.precision).strip().lower()
    needed = CUDA_PRECISIONS if device.is_cuda else {wanted} & {"fp32", "int8"}
    folder = open_folder(name, needed, DETECTOR_FAMILIES)
    if options.device.strip().lower() == "auto" and not precisions_for(folder, device):
        device = CPU
    precision = choose_precision(folder, device, wanted if wanted in precisions_for(folder, device) else "auto")
    return Detector(str(name if is_hub_name(name) else folder_path(name).absolute()), folder, precision, device)
