"""Which finder is really at work. What is stored for later has this in its key."""

from ovczsl.embeddings.detector import Detector
from ovczsl.inputs.questions import check_has_detector
from ovczsl.model.model import Model

PATCHES_ALONE = "patches"


def detector_for(model: Model, finder: str) -> Detector | None:
    """It may download the detector."""
    detector = model.detector() if finder != PATCHES_ALONE and model.can_localise else None
    check_has_detector(finder, detector is not None)
    return detector


def finder_records(model: Model, finder: str) -> list[str]:
    """The first is today's. The others are those of the same detector in each precision, which do as well."""
    detector = detector_for(model, finder)
    if not detector:
        return [PATCHES_ALONE]
    precisions = dict.fromkeys([detector.precision, *detector.folder.manifest.variants])
    return [f"{finder} {detector.fingerprint_of(precision)}" for precision in precisions]
