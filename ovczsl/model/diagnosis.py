"""What is really in use on this machine. Nothing is downloaded or exported to find out."""

import platform
from importlib import metadata
from pathlib import Path

from ovczsl.embeddings.vector_cache import cap_in_bytes
from ovczsl.errors import OvczslError
from ovczsl.files import cache_root
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.names import folder_path, is_hub_name
from ovczsl.model.detectors import detector_name, open_detector
from ovczsl.model.first_use import awaits_export
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.runtime.devices import count_gpus, cpu_description, parse_device, thread_count
from ovczsl.runtime.onnx_runtime import RUNTIME_VERSION, cuda_problem
from ovczsl.runtime.session import choose_device
from ovczsl.runtime.tuning import stored_tuning
from ovczsl.runtime.vector_index import faiss_status
from ovczsl.version import __version__

_RIVAL_PACKAGES = [("onnxruntime", "onnxruntime-gpu"), ("faiss-cpu", "faiss-gpu")]


def diagnose(model: str, device_name: str, detector: str | None = None) -> tuple[dict[str, str], list[str]]:
    """Facts by name, and problems with their repairs."""
    device = choose_device(device_name)
    facts = {
        "ovczsl": __version__,
        "python": platform.python_version(),
        "cpu": cpu_description(),
        "threads": str(thread_count() or "one per physical core"),
        "device": str(device),
        "cuda": cuda_problem(device.gpu or 0) or "works",
        "onnxruntime": RUNTIME_VERSION,
        "faiss": faiss_status(device),
    }
    problems = [
        f"{first} and {second} overwrite each other. Uninstall both, then install one."
        for first, second in _RIVAL_PACKAGES
        if any(metadata.distributions(name=first)) and any(metadata.distributions(name=second))
    ]
    if count_gpus() and parse_device(device_name)[0] == "auto" and not device.is_cuda:
        facts["device"] += f", because {facts['cuda']}"
    try:
        facts |= _model_facts(model, device_name)
    except OvczslError as error:
        problems.append(str(error))
    try:
        facts["detector"] = _detector_fact(LoadOptions(device_name, detector=detector))
    except OvczslError as error:
        problems.append(str(error))
    facts["cache"] = f"{cache_root()} ({_megabytes(cache_root())})"
    for path in sorted(cache_root().glob("*.sqlite")):
        facts[f"{path.name.partition('-')[0]}_cache"] = f"{_megabytes(path)}, capped at {cap_in_bytes() >> 20:,} MB"
    return facts, problems


def _model_facts(model: str, device_name: str) -> dict[str, str]:
    if is_hub_name(model) and not folder_path(model).exists():
        return {"model": f"{model}: not here yet; its first use downloads it", "precision": "chosen on first use"}
    loaded = Model.load(model, LoadOptions(device_name))
    facts = {"model": _intact(loaded.folder), "precision": loaded.precision}
    if loaded.device != choose_device(device_name):
        facts["device"] = f"{loaded.device}, because this model has neither fp32 nor fp16"
    if tuning := stored_tuning(loaded.folder, loaded.device):
        facts["tuning"] = "\n".join(
            f"{precision}: {trial.milliseconds:.0f} ms, cosine {trial.cosine:.4f}"
            for precision, trial in tuning.trials.items()
        )
    return facts


def _detector_fact(options: LoadOptions) -> str:
    name = detector_name(options)
    if name is not None and awaits_export(name):
        return f"{name}: not exported yet; the first describe does that"
    detector = open_detector(options)
    return f"{_intact(detector.folder)}, {detector.precision}" if detector else "none"


def _intact(folder: ModelFolder) -> str:
    for name in folder.manifest.files:
        folder.verified(name)
    return f"{folder.path} (files intact)"


def _megabytes(path: Path) -> str:
    return f"{sum(file.stat().st_size for file in [path, *path.rglob('*')] if file.is_file()) >> 20:,} MB"
