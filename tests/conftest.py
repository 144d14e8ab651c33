import os

import pytest
import torch
from hypothesis import settings

import ovczsl
from ovczsl.export import export_pretrained
from ovczsl.files import cache_root
from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES
from tests import toy
from tests.tiny import save_bert, save_checkpoint, save_detector, save_resnet

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

_USERS_CACHE = cache_root()

if "PYTEST_XDIST_WORKER" in os.environ:
    # Each worker has one core, and so have the processes that it starts.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OVCZSL_THREADS="1")
    torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to the same worker, so that it is made once. The longest groups go first."""
    for item in items:
        group = "epica" if "epica" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group("default" if item.get_closest_marker("default_model") else group))
        if group == "epica":
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: (not item.get_closest_marker("default_model"), "epica" not in item.fixturenames))


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OVCZSL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("OVCZSL_DETECTOR", "none")
        yield


@pytest.fixture(autouse=True)
def _default_detector(request, monkeypatch):
    if request.node.get_closest_marker("default_model"):
        monkeypatch.delenv("OVCZSL_DETECTOR")


@pytest.fixture
def users_cache(monkeypatch):
    """The default model is kept between test runs, because exporting it takes minutes."""
    monkeypatch.setenv("OVCZSL_CACHE", str(_USERS_CACHE))


@pytest.fixture
def whole_photo(monkeypatch):
    """For comparing `predict` with what the photo's one vector gives: no photo is taken to show several things."""
    monkeypatch.setattr("ovczsl.model.binding.needs_second_look", lambda picture, whole: False)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OVCZSL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    return {family: save_checkpoint(family, tmp_path_factory.mktemp(family)) for family in ("siglip", "clip")}


@pytest.fixture(scope="session")
def folders(checkpoints, tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for family, checkpoint in checkpoints.items():
        export_pretrained(str(checkpoint), root / family)
    return {family: root / family for family in checkpoints}


@pytest.fixture(scope="session")
def folder(folders):
    return folders["siglip"]


@pytest.fixture(scope="session")
def model(folder):
    return ovczsl.Recognizer.load(folder, "cpu", "fp32")


@pytest.fixture(scope="session")
def detector_checkpoint(tmp_path_factory):
    return save_detector("owlvit", tmp_path_factory.mktemp("owlvit"))


@pytest.fixture(scope="session")
def tiny_detector(detector_checkpoint, tmp_path_factory):
    """The exported folder of an OWL-ViT with random weights, which gives 16 boxes."""
    folder = tmp_path_factory.mktemp("detectors") / "owlvit"
    export_pretrained(str(detector_checkpoint), folder, ["fp32"], families=DETECTOR_FAMILIES)
    return folder


@pytest.fixture(scope="session")
def toy_photos(tmp_path_factory):
    return toy.save_toy_photos(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def tiny_settings(tmp_path_factory):
    """Recipe settings for a tiny ResNet and a small file of word vectors."""
    root = tmp_path_factory.mktemp("encoders")
    vectors = toy.save_word_vectors(root / "vectors.txt", [*toy.COLOURS, *toy.THINGS, *toy.OTHER_WORDS])
    (root / "words.yaml").write_text("attributes: [pink, lime, navy]\nobjects: [soot, rock, ice]\n")
    return [
        f"images.backbone={save_resnet(root / 'resnet')}",
        f"text.encoder={vectors}",
        "text.input=words",
        f"nel.similarity={vectors}",
        f"nel.words={root / 'words.yaml'}",
        "optimiser.rate=0.003",
        "batch_size=14",
        "epochs=12",
        "precision=fp32",
        "model.width=24",
    ]


@pytest.fixture(scope="session")
def epica(toy_photos, tiny_settings, tmp_path_factory):
    """A transductive run, and its folder."""
    second = ["transductive.enabled=true", "transductive.epochs=2", "transductive.shares=false"]
    with toy.one_thread():
        run, _ = toy.fitted_run(toy_photos, [*tiny_settings, *toy.EPICA, *second], tmp_path_factory.mktemp("run"))
    run.export(out := tmp_path_factory.mktemp("epica"))
    return run, out
