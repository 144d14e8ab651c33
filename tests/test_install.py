"""The package as users get it, in a new environment outside the checkout.

The environment borrows the dependencies of this one. With OVCZSL_TEST_INSTALL=full, pip fetches them anew.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from functools import partial
from pathlib import Path

import pytest

from tests.helpers import APPLE, ROOT
from tests.servers import running

pytestmark = pytest.mark.slow

IS_FULL = os.environ.get("OVCZSL_TEST_INSTALL") == "full"
PIP_FLAGS = [] if IS_FULL else ["--no-deps", "--no-build-isolation"]
HEAVY = ("torch", "transformers", "accelerate", "onnxscript", "sentencepiece", "openvino", "nvidia")


def test_the_slim_install_and_its_extras_make_up_the_full_one():
    full, slim = (tomllib.loads((place / "pyproject.toml").read_text()) for place in (ROOT, ROOT / "slim"))
    assert slim["tool"]["setuptools"]["package-data"] == full["tool"]["setuptools"]["package-data"]
    full, slim = full["project"], slim["project"]
    both = slim["dependencies"] + slim["optional-dependencies"].pop("train")
    different = set(both) ^ set(full["dependencies"])
    assert {re.match(r"[\w-]+", line)[0] for line in different} == {"onnxruntime", "onnxruntime-gpu"}
    assert slim["optional-dependencies"].items() <= full["optional-dependencies"].items()


class Environment:
    def __init__(self, scratch, form, part):
        self.home, self._scratch = scratch / "environment", scratch
        venv.create(self.home, with_pip=IS_FULL)
        self.packages = Path(sysconfig.get_path("purelib", vars={"base": self.home}))
        if not IS_FULL:
            self._borrow(leaving_out=HEAVY if part == "slim" else ())
        self.install(requirement(scratch / "source", form, part))
        assert str(self.packages) in self.run("python", "-c", "import ovczsl; print(ovczsl.__file__)")
        assert (self.packages / "ovczsl" / "py.typed").exists()
        assert list(self.packages.glob("ovczsl/export/pinned/*.txt"))

    def run(self, program, *arguments, status=0):
        command = [self.home / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=self._scratch, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def install(self, wanted):
        self.run("python", "-m", "pip", "install", *(PIP_FLAGS and [*PIP_FLAGS, "--ignore-installed"]), wanted)

    def assert_serves(self, model):
        with running("serve", "--model", model, program=[self.home / "bin" / "ovczsl"]) as server:
            assert len(server.predict().json()["predictions"]) == 5

    def _borrow(self, leaving_out):
        (borrowed := self._scratch / "borrowed").mkdir()
        for package in Path(sysconfig.get_path("purelib")).iterdir():
            if not package.name.startswith(("ovczsl", *leaving_out)):
                (borrowed / package.name).symlink_to(package)
        (self.packages / "borrowed.pth").write_text(str(borrowed))


def requirement(source, form, part):
    shutil.copytree(ROOT / "ovczsl", source / "ovczsl")
    (source / "slim").mkdir()
    for name in ("pyproject.toml", "slim/pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source / name)
    if form == "wheel":
        command = [sys.executable, "-m", "pip", "wheel", "--no-deps", *PIP_FLAGS, f"./{part}"]
        subprocess.run(command, cwd=source, check=True)
        assert not list(source.glob("ovczsl_slim*.egg-info")), "the checkout would pass for a slim install"
        return next(source.glob("*.whl")).as_uri()
    for step in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m test"):
        subprocess.run(["git", *step.split()], cwd=source, check=True)
    return f"git+{source.as_uri()}" + (f"#subdirectory={part}" if part else "")


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_package_does_every_job(form, folder, toy_photos, tmp_path):
    environment = Environment(tmp_path, form, "")
    run = partial(environment.run, "ovczsl")
    assert "match" in run("predict", APPLE, "--model", folder)
    run(
        "train",
        toy_photos,
        "--out",
        "model",
        "--method",
        "linear",
        "--epochs",
        "2",
        "--set",
        f"images.backbone={folder}",
    )
    assert "AUC" in run("evaluate", toy_photos, "--model", "model", "--report", "report")
    assert (tmp_path / "report" / "report.html").exists()
    if IS_FULL:
        assert 'pip install ".[serve]"' in run("serve", status=1)
        assert 'pip install ".[ray]"' in run("tag", toy_photos, "--out", "a.csv", "--engine", "ray", status=1)
        environment.install("ovczsl[serve]")
    environment.assert_serves(tmp_path / "model")
    shutil.rmtree(environment.home)


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_the_slim_install_does_its_jobs_without_torch(form, checkpoints, toy_photos, tmp_path):
    environment, model = Environment(tmp_path, form, "slim"), ["--model", "model"]
    run = partial(environment.run, "ovczsl")
    assert "No module named 'torch'" in environment.run("python", "-c", "import torch", status=1)
    run("export", checkpoints["siglip"], "--out", "model")
    assert "match" in run("predict", APPLE, *model)
    run("describe", APPLE, *model, "--known", "apple", "--draw", "drawn")
    assert list((tmp_path / "drawn").iterdir())
    run("index", toy_photos, "--out", "collection", *model)
    assert ".png" in run("search", "collection", "red", *model)
    run("tag", "collection", "--out", "tags.parquet", *model)
    run("train", toy_photos, "--out", "mine", *model)
    assert 'pip install "./slim[train]"' in run("train", toy_photos, "--method", "epica", "--out", "no", status=1)
    if IS_FULL:
        assert 'pip install "./slim[serve]"' in run("serve", status=1)
        environment.install("ovczsl-slim[serve]")
    environment.assert_serves(tmp_path / "mine")
    shutil.rmtree(environment.home)
