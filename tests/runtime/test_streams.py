import subprocess
import sys

import numpy as np
import pytest

from ovczsl import Recognizer
from ovczsl import cores as machine
from ovczsl.inputs.images.probes import probe_pictures
from tests.helpers import WORDS


@pytest.mark.parametrize("precision", ["fp32", "int8-merged", "openvino"])
def test_streams_give_each_photo_its_own_vector(folder, monkeypatch, precision):
    monkeypatch.setenv("OVCZSL_THREADS", "3")
    model, pictures = Recognizer.load(folder, "cpu", precision), probe_pictures(10, seed=0)
    np.testing.assert_allclose(model.embed_images(pictures), model.embed_images(iter(pictures)), atol=1e-5)
    found = model.predict_many([pictures[0], b"no photo", *pictures], WORDS, return_errors=True)
    assert [isinstance(result, Exception) for result in found] == [False, True, *[False] * 10]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="quotas are Linux's")
def test_a_cpu_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(8))
    assert machine.usable_cores() == cores


@pytest.mark.slow
def test_openvinos_telemetry_is_off(monkeypatch):
    monkeypatch.delenv("OPENVINO_TELEMETRY_OPTOUT")
    code = "import ovczsl, openvino_telemetry; print(openvino_telemetry.Telemetry.opted_out_by_env())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"
