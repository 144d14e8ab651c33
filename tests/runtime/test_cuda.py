"""The logic of the CUDA path, with the CPU standing in for the card."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from typer.testing import CliRunner

from ovczsl import ModelError, OvczslError
from ovczsl.cli import app
from ovczsl.collection import api
from ovczsl.collection.jobs import cluster
from ovczsl.embeddings.patch_graphs import cut_graphs
from ovczsl.inputs.images.probes import probe_pictures
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.research import hardware
from ovczsl.runs.plan import Plan
from ovczsl.runtime import cuda_libraries, onnx_runtime, session, tuning
from ovczsl.runtime.devices import CPU, Device
from ovczsl.runtime.streams import CUDA_BATCHES
from ovczsl.serving.warming import warm_gpu
from ovczsl.training.registry import load_recipe
from tests.helpers import APPLE


@pytest.fixture
def card(monkeypatch, empty_cache):
    """It notes each run on photos. `in_fp16` takes the place of what that precision gives."""
    card = SimpleNamespace(runs=[], in_fp16=lambda outputs: outputs)
    start, run = onnx_runtime._start, onnxruntime.InferenceSession.run

    def noted(self, outputs, inputs):
        if "pixels" in inputs:
            card.runs.append((len(inputs["pixels"]), threading.get_ident()))
        results = run(self, outputs, inputs)
        return card.in_fp16(results) if "fp16" in str(self._model_path).rpartition("/")[2] else results

    monkeypatch.setattr(session, "cuda_problem", lambda _: None)
    monkeypatch.setattr(onnx_runtime, "_start", lambda graph, _, threads: start(graph, CPU, threads))
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", noted)
    return card


def test_any_number_of_photos_runs_in_a_few_sizes_on_one_thread(folder, model, card):
    images = Model.load(folder, LoadOptions("cuda", "fp32")).images
    pictures = probe_pictures(5, seed=0)
    assert not card.runs
    counts = [1, 3, 5, CUDA_BATCHES[-1] + 2]
    decoded = list(map(images.picture, pictures)) * 20
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(lambda count: images.embed(decoded[:count]).vectors, counts))
    sizes, threads = zip(*card.runs, strict=True)
    assert (set(sizes), len(set(threads))) == (set(CUDA_BATCHES), 1)
    expected = np.tile(model.embed_images(pictures), (20, 1))
    for count, vectors in zip(counts, found, strict=True):
        np.testing.assert_allclose(vectors, expected[:count], atol=1e-5)


def test_a_server_warms_each_size_for_whole_photos_and_for_patches(folder, card):
    warm_gpu(Model.load(folder, LoadOptions("cuda", "fp32")))
    assert sorted(size for size, _ in card.runs) == sorted(CUDA_BATCHES * 2)


def fail(*_, **__):
    raise RuntimeError("no kernel image is available")


@pytest.mark.parametrize("fault", [fail, lambda outputs: [outputs[0] * np.nan]], ids=["fails", "NaN"])
def test_a_form_that_goes_wrong_loses_the_race(folder, card, fault, monkeypatch):
    monkeypatch.setattr(tuning, "_LEAST_SPEED_UP", 1e-9)
    card.in_fp16 = fault
    loaded = Model.load(folder, LoadOptions("cuda"))
    assert loaded.precision == "fp32"
    # A failure may pass, but an overflow is the model's own.
    assert (tuning.stored_tuning(loaded.folder, Device(0)) is None) == (fault is fail)


def test_another_card_is_timed_anew(folder, card, monkeypatch):
    loaded = Model.load(folder, LoadOptions("cuda"))
    assert tuning.stored_tuning(loaded.folder, Device(0))
    monkeypatch.setattr(tuning, "gpu_description", lambda _: "another card")
    assert not tuning.stored_tuning(loaded.folder, Device(0))


def test_the_wheels_of_the_right_cuda_are_loaded_with_nvrtcs_builtins(tmp_path, monkeypatch):
    ours = ["cu13/lib/libnvrtc-builtins.so.13.0", "cu13/lib/libnvrtc.so.13", "cudnn/lib/libcudnn.so.9"]
    for name in [*ours, "cu13/lib/libnvrtc-builtins.alt.so.13.0", "cuda_nvrtc/lib/libnvrtc-builtins.so.12.9"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    loaded = []
    monkeypatch.setattr(cuda_libraries, "find_spec", lambda _: SimpleNamespace(submodule_search_locations=[tmp_path]))
    monkeypatch.setattr(cuda_libraries.ctypes, "CDLL", loaded.append)
    cuda_libraries.load_cuda_libraries("13.0")
    assert loaded == [str(tmp_path / name) for name in ours]


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_patches_need_no_fp32_beside_fp16(folders, family):
    inputs = {"mixes": np.random.default_rng(0).normal(size=(2, 1, 32)), "blends": np.eye(2)[None]}
    inputs["texts"] = np.ones((32 if family == "siglip" else 24, 1))
    vectors = []
    for graph in (folders[family] / f"image.{precision}.onnx" for precision in ("fp16", "fp32")):
        tail = session.open_session(onnx_runtime.GraphInMemory(cut_graphs(graph, graph).tail, graph.parent), CPU)
        vectors += tail.run({name: value.astype(np.float32) for name, value in inputs.items()}, ["vectors"])
    np.testing.assert_allclose(*vectors, atol=5e-3)


def test_training_never_leaves_a_broken_card_in_silence(monkeypatch, capsys):
    def chosen(device):
        return hardware.Hardware.choose(Plan(None, None, load_recipe(None, ["method=le"]), LoadOptions(device)))

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    with pytest.raises(ModelError, match="no kernel image"):
        chosen("cuda")
    assert chosen("auto").device.type == "cpu"
    assert "Training on the CPU: CUDA does not work" in capsys.readouterr().err

    monkeypatch.setattr(hardware, "_cuda_problem", lambda _: None)
    on_cpus = SimpleNamespace(num_processes=2, device=torch.device("cpu"))
    monkeypatch.setattr(hardware, "Accelerator", lambda **_: on_cpus)
    with pytest.raises(ModelError, match="accelerate has put the processes on cpu"):
        chosen("cuda")


@pytest.mark.parametrize("command", ["index", "tag"])
@pytest.mark.parametrize("address", [[], ["--address", "auto"]])
def test_only_rays_workers_need_a_gpu(folder, tmp_path, monkeypatch, command, address):
    asked = []

    def on_workers(job, model, options, keys, *_):
        asked.append((options.device, options.precision))
        return job.outcomes(Model.load(model, LoadOptions("cpu", "fp32")), keys)

    monkeypatch.setattr(cluster, "run_on_ray", on_workers)
    monkeypatch.setattr(session, "cuda_problem", lambda _: "this machine has no GPU")
    out = tmp_path / ("photos" if command == "index" else "tags.csv")
    flags = ["--out", out, "--model", folder, "--engine", "ray", "--device", "cuda", "--precision", "fp16", *address]
    words = ["--attributes", "red", "--objects", "apple"] if command == "tag" else []
    CliRunner().invoke(app, list(map(str, [command, APPLE.parent, *flags, *words])), catch_exceptions=False)
    assert asked == [("cuda", "fp16")]


def test_a_workers_device_is_not_passed_over_without_ray(folder, tmp_path):
    with pytest.raises(OvczslError, match="Only Ray has workers"):
        api.Collection.open(tmp_path / "photos", folder, "cpu", "fp32").update([APPLE], worker_device="cuda")
