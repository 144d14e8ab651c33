import shutil

import pytest

from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.names import folder_path
from ovczsl.runtime.session import all_precisions


@pytest.fixture(scope="module")
def tiny_default_model(folder, tmp_path_factory):
    """A cache in which a tiny model stands where the default one would."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OVCZSL_CACHE", str(tmp_path_factory.mktemp("cache")))
        additions = shutil.copytree(folder, folder_path(DEFAULT_MODEL)) / "additions"
        additions.mkdir()
        # Marked as tried, so that nothing is downloaded to add them.
        for precision in set(all_precisions()) - set(ModelFolder(folder).manifest.variants):
            (additions / precision).touch()
        yield
