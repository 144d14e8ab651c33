import pytest

import ovczsl
from ovczsl.embeddings.images import ImageEncoder
from tests.helpers import save_photo


@pytest.fixture
def photos(tmp_path):
    for seed in range(6):
        save_photo(tmp_path / "photos" / f"{seed}.png", seed)
    return tmp_path / "photos"


@pytest.fixture
def collection(folder, tmp_path):
    return ovczsl.Collection.open(tmp_path / "collection", folder, "cpu", "fp32")


@pytest.fixture
def decoded(monkeypatch):
    """The sources that are decoded from now on."""
    sources, pixels = [], ImageEncoder.picture
    monkeypatch.setattr(ImageEncoder, "picture", lambda self, image: sources.append(image) or pixels(self, image))
    return sources
