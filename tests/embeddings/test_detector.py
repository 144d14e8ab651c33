import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants
from PIL import Image
from typer.testing import CliRunner

import ovczsl
from benchmarks import detector_peer
from ovczsl import ModelError, installs
from ovczsl.arrays import cosines
from ovczsl.cli import app
from ovczsl.defaults import DEFAULT_DETECTOR
from ovczsl.export import download
from ovczsl.formats.folder.names import PINNED_REVISIONS
from ovczsl.inputs.images.probes import fixed_picture, probe_pictures
from ovczsl.model.detectors import open_detector
from ovczsl.model.diagnosis import diagnose
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.serving.served_model import open_served
from ovczsl.serving.settings import Settings
from tests.helpers import APPLE, ROOT, SCENE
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


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """The hub's cache, on a machine without a network."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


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


def test_a_photo_that_was_just_seen_needs_no_pass(tiny_detector, photo):
    detector = loaded(tiny_detector)
    first = detector.look_at(photo)
    assert detector.look_at(photo.copy()) is first
    reshaped = Image.frombytes("RGB", photo.size[::-1], photo.tobytes())
    assert not np.allclose(detector.look_at(reshaped).vectors, first.vectors)


def test_export_needs_no_torch_and_its_8_bits_stay_close(
    detector_checkpoint, tiny_detector, photo, tmp_path, monkeypatch
):
    monkeypatch.setattr("ovczsl.export.references.is_installed", lambda _: False)
    monkeypatch.setattr(installs, "is_installed", lambda _: False)
    done = CliRunner().invoke(
        app, ["export", str(detector_checkpoint), "--out", str(tmp_path / "out"), "--precision=int8,fp16"]
    )
    assert done.exit_code == 0, done.output
    small, whole = loaded(tmp_path / "out", "int8-merged"), loaded(tiny_detector)
    assert (small.precision, list(small.folder.manifest.variants)) == ("int8", ["int8", "fp16"])
    assert small.fingerprint != whole.fingerprint
    assert cosines(small.encode(WORDS), whole.encode(WORDS)).min() > 0.995
    np.testing.assert_allclose(small.look_at(photo).boxes, whole.look_at(photo).boxes, atol=0.05)


def test_a_name_is_exported_by_its_first_use_and_never_by_predict(detector_checkpoint, folder, offline, empty_cache):
    repository = offline / "models--someone--owl"
    shutil.copytree(detector_checkpoint, repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    ovczsl.predict(
        APPLE, {"attributes": ["red"], "objects": ["cat"]}, model=folder, precision="fp32", detector="someone/owl"
    )
    assert "not exported yet" in diagnose("someone/absent", "cpu", "someone/owl")[0]["detector"]
    assert not (empty_cache / "models").exists()

    model = Model.load(folder, LoadOptions("cpu", "fp32", detector="someone/owl"))
    assert model.detector() is model.with_heads(None).detector()
    assert (model.detector().name, model.detector().precision) == ("someone/owl", "fp32")
    assert "someone--owl (files intact)" in diagnose("someone/absent", "cpu", "someone/owl")[0]["detector"]


def test_only_a_detector_that_nobody_chose_may_be_out_of_reach(offline, empty_cache, monkeypatch, caplog):
    assert loaded(None) is loaded(" None") is None
    assert not caplog.records
    monkeypatch.delenv("OVCZSL_DETECTOR")
    assert loaded(None) is None
    assert "without the detector" in caplog.text
    with pytest.raises(ModelError, match=r"ovczsl export .* use it as the detector"):
        loaded(DEFAULT_DETECTOR)


def test_models_and_detectors_are_not_taken_for_each_other(tiny_detector, folder, checkpoints, tmp_path):
    with pytest.raises(ModelError, match="is a detector"):
        ovczsl.Recognizer.load(tiny_detector)
    for wrong, message in [
        (folder, "is no detector"),
        (checkpoints["clip"], "Use an OWL-ViT"),
        (tmp_path / "typo", "no detector folder"),
    ]:
        with pytest.raises(ModelError, match=message):
            loaded(wrong)


def test_a_server_refuses_a_mistyped_detector_before_it_starts(folder, tmp_path):
    with pytest.raises(ModelError, match="no detector folder"):
        open_served(Settings(model=str(folder), precision="fp32", detector=str(tmp_path / "typo")))


def test_a_processor_that_would_move_the_boxes_is_refused(owlv2, tmp_path):
    path = shutil.copytree(owlv2, tmp_path / "copy") / "preprocessor_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"do_pad": False}))
    with pytest.raises(ModelError, match="do_pad=False"):
        loaded(path.parent)


def test_doctor_finds_a_damaged_detector(tiny_detector, tmp_path):
    path = shutil.copytree(tiny_detector, tmp_path / "copy") / "tokens.npy"
    path.write_bytes(path.read_bytes()[::-1])
    [problem] = diagnose("someone/absent", "cpu", str(path.parent))[1]
    assert "tokens.npy is damaged" in problem


def test_a_stored_detector_gives_the_original_models_answer():
    stored = ROOT / "tests" / "stored" / "v6"
    answer = json.loads((stored / "detections.json").read_text())
    detector = loaded(stored / "detector")
    found = detector.look_at(Image.fromarray(fixed_picture()))
    np.testing.assert_allclose(found.boxes, answer["boxes"], atol=1e-3)
    np.testing.assert_allclose(found.logits(detector.encode(answer["words"])), answer["logits"], atol=3e-3)


def test_the_benchmarks_one_pass_equals_the_pipeline(detector_checkpoint, photo):
    pipeline, labels = detector_peer.open_pipeline(detector_checkpoint), detector_peer.prompts_of(["cat", "top hat"])
    ours, theirs = detector_peer.detections(pipeline, photo, labels, 0.1), pipeline(photo, labels)
    assert len(theirs) > 5
    assert ours == [one | {"score": pytest.approx(one["score"], abs=1e-5)} for one in theirs]


@pytest.mark.default_model
@pytest.mark.usefixtures("users_cache")
def test_the_default_detector_stays_close_to_its_original():
    photo, words = Image.open(SCENE).convert("RGB"), ["trousers", "shirt"]
    detector = loaded(None, "auto")
    assert detector.folder.manifest.provenance["revision"] == PINNED_REVISIONS[DEFAULT_DETECTOR]
    boxes, logits = original_answer(download.find_checkpoint(DEFAULT_DETECTOR, ("owlvit",)), photo, words)
    found = detector.look_at(photo)
    ours = found.logits(detector.encode(words))
    np.testing.assert_allclose(ours.max(axis=0), logits.max(axis=0), atol=0.3)
    np.testing.assert_allclose(found.boxes[ours.argmax(axis=0)], boxes[logits.argmax(axis=0)], atol=0.02)
