import numpy as np
import pytest
import torch
import transformers

from ovczsl.inputs.images.probes import probe_pictures
from ovczsl.model.detectors import open_detector
from ovczsl.model.options import LoadOptions
from tests.tiny import save_detector

WORDS = ["cat", "Top Hat", "猫", "หมวก", "l'été 42", "a very long name of a thing that no window of sixteen holds"]


def loaded(detector, precision="fp32"):
    return open_detector(LoadOptions("cpu", precision, detector=detector))


def original_answer(checkpoint, photo, words):
    """Boxes as fractions of the photo, and logits."""
    processor = transformers.AutoProcessor.from_pretrained(checkpoint, backend="pil")
    model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(checkpoint)
    prompts = [f"a photo of a {word}" for word in words]
    with torch.no_grad():
        outputs = model(**processor(text=[prompts], images=photo, truncation=True, return_tensors="pt"))
    [found] = processor.post_process_grounded_object_detection(outputs, -1, [photo.size[::-1]])
    return (found["boxes"].numpy() / np.tile(photo.size, 2)).clip(0, 1), outputs.logits[0].numpy()


@pytest.fixture(scope="module")
def photo():
    return probe_pictures(2, 5)[1].resize((90, 60))


@pytest.fixture(scope="module")
def owlv2(tmp_path_factory):
    return save_detector("owlv2", tmp_path_factory.mktemp("owlv2"))


def test_owlvit_gives_the_boxes_and_logits_of_transformers(detector_checkpoint, tiny_detector, photo):
    detector = loaded(tiny_detector)
    found = detector.look_at(photo)
    boxes, logits = original_answer(detector_checkpoint, photo, WORDS)
    np.testing.assert_allclose(found.boxes, boxes, atol=1e-4)
    np.testing.assert_allclose(found.logits(detector.encode(WORDS)), logits, atol=2e-3)


@pytest.mark.parametrize("size", [(32, 12), (20, 32)])
def test_owlv2_loads_from_its_checkpoint_and_its_boxes_leave_the_padding_out(owlv2, photo, size):
    detector, photo = loaded(owlv2), photo.resize(size)
    found = detector.look_at(photo)
    boxes, logits = original_answer(owlv2, photo, WORDS)
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    assert 0 < has_area.sum() < len(boxes)
    np.testing.assert_allclose(found.boxes, boxes[has_area], atol=1e-4)
    np.testing.assert_allclose(found.logits(detector.encode(WORDS)), logits[has_area], atol=2e-3)
