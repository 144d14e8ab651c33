import shutil
from pathlib import Path

import pytest

import ovczsl
from ovczsl.formats.folder.files import stored_manifest
from tests.helpers import scores

FIRST_RELEASE = Path(__file__).parents[1] / "stored" / "v1"
WORDS = {"attributes": ["red", "Pink"], "objects": ["coal", "ice"]}


def test_a_first_manifest_is_read_in_todays_version(folder):
    assert stored_manifest(FIRST_RELEASE / "pretrained").format_version == stored_manifest(folder).format_version == 3


@pytest.mark.parametrize("name", ["pretrained", "adapter", "finetune"])
def test_a_stored_precision_that_export_does_not_write_still_answers(name, tmp_path):
    model = shutil.copytree(FIRST_RELEASE / name, tmp_path / name)
    block, exact = (
        scores(ovczsl.predict(FIRST_RELEASE / "photos/1.png", WORDS, model=model, device="cpu", precision=precision))
        for precision in ("int8-block", "fp32")
    )
    assert block == pytest.approx(exact, abs=0.02)
