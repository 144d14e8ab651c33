import subprocess
import sys

import pytest

from ovczsl import OvczslError
from ovczsl.files import atomic_file, new_folder, write_atomically

KILLED = """
import os, pathlib, sys
from ovczsl.files import atomic_file, new_folder
with new_folder(pathlib.Path(sys.argv[1], "model")), atomic_file(pathlib.Path(sys.argv[1], "tags.csv")):
    os._exit(9)
"""


@pytest.mark.slow
def test_a_write_removes_what_killed_ones_left_and_spares_those_that_go_on(tmp_path):
    with new_folder(tmp_path / "alive") as staging:
        (staging / "weights").touch()
        assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == 9
        assert len(list(tmp_path.glob("*.partial"))) == 3
        write_atomically(tmp_path / "other", "text")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["alive", "other", "weights"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(OvczslError, match="appeared meanwhile"), atomic_file(tmp_path / "out", may_replace=False):
        (tmp_path / "out").write_text("mine")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
