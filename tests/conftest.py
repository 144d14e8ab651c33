import pytest
from hypothesis import settings

import ovczsl
from ovczsl.export import export_pretrained
from ovczsl.files import cache_root
from tests.tiny import save_checkpoint

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

_USERS_CACHE = cache_root()


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OVCZSL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def users_cache(monkeypatch):
    """The default model is kept between test runs, because exporting it takes minutes."""
    monkeypatch.setenv("OVCZSL_CACHE", str(_USERS_CACHE))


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
