"""The package as users get it, in a new environment outside the checkout.

The environment borrows the dependencies of this one. With OVCZSL_TEST_INSTALL=full, pip fetches them anew.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.helpers import APPLE, ROOT
from tests.servers import running

pytestmark = pytest.mark.slow

IS_FULL = os.environ.get("OVCZSL_TEST_INSTALL") == "full"
PIP_FLAGS = [] if IS_FULL else ["--no-deps", "--no-build-isolation"]


@pytest.fixture(params=["wheel", "git"])
def requirement(request, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "ovczsl", source / "ovczsl")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if request.param == "wheel":
        subprocess.run([sys.executable, "-m", "pip", "wheel", "--no-deps", *PIP_FLAGS, "."], cwd=source, check=True)
        return next(source.glob("*.whl")).as_uri()
    for step in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m test"):
        subprocess.run(["git", *step.split()], cwd=source, check=True)
    return f"git+{source.as_uri()}"


def test_an_installed_package_does_every_job(requirement, folder, toy_photos, tmp_path):
    home = tmp_path / "environment"
    venv.create(home, with_pip=IS_FULL)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    if not IS_FULL:
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def run(program, *arguments, status=0):
        done = subprocess.run([home / "bin" / program, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    install = ["python", "-m", "pip", "install", *(PIP_FLAGS and [*PIP_FLAGS, "--ignore-installed"])]
    run(*install, requirement)
    assert str(packages) in run("python", "-c", "import ovczsl; print(ovczsl.__file__)")
    assert (packages / "ovczsl" / "py.typed").exists()
    assert "match" in run("ovczsl", "predict", APPLE, "--model", folder)
    run("ovczsl", "train", toy_photos, "--out", "model", "--epochs", "2", "--set", f"images.backbone={folder}")
    assert "AUC" in run("ovczsl", "evaluate", toy_photos, "--model", "model", "--report", "report")
    assert (tmp_path / "report" / "report.html").exists()
    if IS_FULL:
        assert 'pip install ".[serve]"' in run("ovczsl", "serve", status=1)
        assert 'pip install ".[ray]"' in run("ovczsl", "tag", toy_photos, "--out", "a.csv", "--engine", "ray", status=1)
        run(*install, "ovczsl[serve]")
    with running("serve", "--model", tmp_path / "model", program=[home / "bin" / "ovczsl"]) as server:
        assert len(server.predict().json()["predictions"]) == 5
    shutil.rmtree(home)
