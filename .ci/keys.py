"""Prints the key of something that `.ci/run` keeps between runs: `venv` or `exports`."""

import hashlib
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def venv() -> object:
    """Its requirements, so that a package which is no longer asked for does not linger."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return sys.version, project["dependencies"], project["optional-dependencies"]


def exports() -> object:
    """The installed versions, and every module that a first use can import, with the data files beside them."""
    import grimp

    entry = "ovczsl.model.cached_models"
    modules = grimp.build_graph("ovczsl", cache_dir=None).find_upstream_modules(entry) | {entry}
    places = [ROOT.joinpath(*module.split(".")) for module in modules]
    files = {place / "__init__.py" if place.is_dir() else place.with_suffix(".py") for place in places}
    for package in {path.parent for path in files} - {ROOT / "ovczsl"}:
        data = (path for path in package.rglob("*") if path.is_file() and path.suffix not in {".py", ".pyc"})
        files |= {package / "__init__.py", *data}
    sources = [(path.relative_to(ROOT).as_posix(), path.read_bytes()) for path in sorted(files)]
    return sys.version, sorted({(one.name, one.version) for one in distributions()}), sources


if __name__ == "__main__":
    facts = {"venv": venv, "exports": exports}[sys.argv[1]]()
    sys.stdout.write(hashlib.sha256(repr(facts).encode()).hexdigest()[:16] + "\n")
