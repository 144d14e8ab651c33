"""Choosing a precision: the fastest variant that stays close to fp32 on this machine."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from pydantic import BaseModel

from ovczsl.arrays import Vectors, cosines
from ovczsl.errors import ModelError
from ovczsl.files import cache_root, write_atomically
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.manifest import REFERENCE_PRECISION
from ovczsl.inputs.images.decoder import Pixels, load_pixels
from ovczsl.inputs.images.probes import probe_pictures
from ovczsl.installs import is_installed, require
from ovczsl.progress import log
from ovczsl.runtime.devices import Device, cpu_description, gpu_description, thread_count
from ovczsl.runtime.onnx_runtime import RUNTIME_VERSION
from ovczsl.runtime.session import OPENVINO_PRECISION, Session, embed, open_session

CUDA_PRECISIONS = (REFERENCE_PRECISION, "fp16")
LOWEST_MEAN_COSINE = 0.99
_BROKEN_COSINE = 0.95
# A variant must beat fp32 by more than timing noise to be worth its error.
_LEAST_SPEED_UP = 1.1
_PROBE_COUNT = 4
_CUDA_PROBE_COUNT = 16
_PROBE_SEED = 2
_ROUNDS = 2


class Trial(BaseModel):
    milliseconds: float
    cosine: float


class Tuning(BaseModel):
    trials: dict[str, Trial]

    @property
    def best(self) -> str:
        reference = _reference_among(self.trials)
        bar = self.trials[reference].milliseconds / _LEAST_SPEED_UP
        good = {
            precision: trial.milliseconds
            for precision, trial in self.trials.items()
            if trial.cosine >= LOWEST_MEAN_COSINE and trial.milliseconds < bar
        }
        return min(good, key=good.__getitem__, default=reference)


def choose_precision(folder: ModelFolder, device: Device, wanted: str) -> str:
    offered = precisions_for(folder, device)
    if not offered:
        raise ModelError(f"{folder.path} has no precision that runs on {device}. Export it again with fp32 too.")
    name = str(wanted).strip().lower()
    if name == "fp16" and {name, REFERENCE_PRECISION} <= set(offered):
        # An export checks it on the CPU, which computes in fp32 and so cannot overflow.
        trial = _tuning(folder, device).trials.get(name)
        if trial and trial.cosine < _BROKEN_COSINE:
            raise ModelError(f"This model's fp16 overflows on {device}: its cosine is {trial.cosine:.2f}. Use fp32.")
    if name in offered:
        return name
    if name == OPENVINO_PRECISION:
        require("openvino", f"The precision {name}")
    if name != "auto":
        raise ModelError(f"This model has no precision {wanted!r} on {device}. Use auto, {', '.join(offered)}.")
    if len(offered) == 1 or _reference_among(offered) not in offered:
        return offered[0]
    return _tuning(folder, device).best


def stored_tuning(folder: ModelFolder, device: Device) -> Tuning | None:
    """What an earlier run measured here. A damaged record counts as none."""
    try:
        tuning = Tuning.model_validate_json(_record_path(folder, device).read_bytes())
    except (OSError, ValueError):
        return None
    is_whole = _reference_among(tuning.trials) in tuning.trials
    return tuning if is_whole and tuning.trials.keys() <= folder.manifest.variants.keys() else None


def precisions_for(folder: ModelFolder, device: Device) -> list[str]:
    if device.is_cuda:
        return [precision for precision in folder.manifest.variants if precision in CUDA_PRECISIONS]
    unusable = {"fp16"} if is_installed("openvino") else {"fp16", OPENVINO_PRECISION}
    return [precision for precision in folder.manifest.variants if precision not in unusable]


def _reference_among(precisions: Collection[str]) -> str:
    """Where fp32 was left out, the variant that is closest to it."""
    return REFERENCE_PRECISION if REFERENCE_PRECISION in precisions else "int8"


def _record_path(folder: ModelFolder, device: Device) -> Path:
    graphs = [folder.manifest.variants[precision].image for precision in precisions_for(folder, device)]
    card = str(device) if device.gpu is None else gpu_description(device.gpu)
    machine = (cpu_description(), thread_count() or os.cpu_count(), RUNTIME_VERSION, card)
    return cache_root() / "tuning" / f"{folder.fingerprint(graphs, machine)}.json"


def _tuning(folder: ModelFolder, device: Device) -> Tuning:
    tuning = stored_tuning(folder, device)
    if tuning:
        return tuning
    path = _record_path(folder, device)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Two processes that timed the graphs at once would spoil each other's figures.
        with FileLock(path.parent / "lock"):
            tuning = stored_tuning(folder, device) or _measure(folder, device)
            # What fails on a GPU may work next time, when the card is less full or a library is there.
            if not device.is_cuda or tuning.trials.keys() == set(precisions_for(folder, device)):
                write_atomically(path, tuning.model_dump_json())
            return tuning
    log.warning(
        f"Cannot remember the tuning in {path.parent}. Set OVCZSL_CACHE to a writable folder, or name a precision."
    )
    return tuning or _measure(folder, device)


def _measure(folder: ModelFolder, device: Device) -> Tuning:
    log.info(f"Timing the model's variants on {device}, once")
    pictures = probe_pictures(_CUDA_PROBE_COUNT if device.is_cuda else _PROBE_COUNT, _PROBE_SEED)
    pixels = np.stack([load_pixels(picture, folder.manifest.preprocessing) for picture in pictures])
    batches = [pixels] if device.is_cuda else np.split(pixels, len(pixels))
    sessions: dict[str, Session] = {}
    offered = precisions_for(folder, device)
    for precision in offered:
        graph = folder.verified(folder.manifest.variants[precision].image)
        with _may_drop_out(precision, sessions, _reference_among(offered)):
            sessions[precision] = open_session(graph, device)
    return Tuning(trials=_race(sessions, batches))


@contextmanager
def _may_drop_out(precision: str, sessions: dict[str, Session], reference: str) -> Iterator[None]:
    """A variant that fails loses. Without the reference, though, none of the others can be checked."""
    try:
        yield
    except ModelError as error:
        if precision == reference:
            raise
        sessions.pop(precision, None)
        log.warning(f"Leaving out {precision}: {error}")


def _race(sessions: dict[str, Session], batches: list[Pixels]) -> dict[str, Trial]:
    """Variants take turns and keep their best time for each batch, so that other load on the machine favours none."""
    seconds: dict[str, list[float]] = {precision: [] for precision in sessions}
    vectors: dict[str, list[Vectors]] = {precision: [] for precision in sessions}
    for batch in batches * _ROUNDS:
        for precision, session in list(sessions.items()):
            with _may_drop_out(precision, sessions, _reference_among(sessions)):
                start = time.perf_counter()
                vectors[precision].append(embed(session, {"pixels": batch}))
                seconds[precision].append((time.perf_counter() - start) / len(batch))
    reference = np.concatenate(vectors[_reference_among(sessions)])
    return {
        precision: Trial(
            milliseconds=1000 * float(np.reshape(seconds[precision], (_ROUNDS, -1)).min(axis=0).mean()),
            cosine=float(np.nan_to_num(cosines(np.concatenate(vectors[precision]), reference).mean())),
        )
        for precision in sessions
    }
