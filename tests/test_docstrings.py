"""Each public class, function and method has an example in its docstring, and the example is right."""

import doctest
import inspect
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageOps

import ovczsl
from tests.helpers import APPLE, ROOT, SCENE
from tests.toy import write_rows


def _public_objects():
    found = {}
    for name in ovczsl.__all__:
        value = getattr(ovczsl, name)
        if inspect.isfunction(value):
            found[name] = value
        elif inspect.isclass(value) and not issubclass(value, Exception):
            found[name] = value
            for member, method in inspect.getmembers(value, inspect.isroutine):
                is_ours = (getattr(method, "__module__", None) or "").startswith("ovczsl")
                if is_ours and not member.startswith("_") and (inspect.isfunction(method) or inspect.ismethod(method)):
                    found[f"{name}.{member}"] = method
    return found


PUBLIC = _public_objects()


def examples_of(name):
    return doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__ or "", {"ovczsl": ovczsl}, name, None, None)


def save_labelled_drawings(folder):
    """Red and green apples and shirts, three of each."""
    folder.mkdir()
    rows = [["image", "attribute", "object"]]
    drawings = {"apple": Image.open(APPLE), "shirt": Image.open(SCENE).crop((0, 0, 260, 240))}
    for thing, drawing in drawings.items():
        red, green, blue = drawing.convert("RGB").split()
        for colour, bands in {"red": (red, green, blue), "green": (green, red, blue)}.items():
            for border in (0, 15, 30):
                name = f"{len(rows)}.png"
                ImageOps.expand(Image.merge("RGB", bands), border, "white").save(folder / name)
                rows.append([name, colour, thing])
    write_rows(folder / "labels.csv", rows)


def test_every_public_name_has_an_example():
    lacking = [name for name in PUBLIC if not examples_of(name).examples]
    assert not lacking, f"these have no >>> example: {', '.join(lacking)}"


@pytest.mark.default_model
@pytest.mark.parametrize("name", [name for name in PUBLIC if examples_of(name).examples])
def test_an_example_gives_what_it_shows(name, users_cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "tests/stored/v1/epica", "exports/epica")
    save_labelled_drawings(Path("my-photos"))
    report = []
    outcome = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        examples_of(name), out=report.append
    )
    assert not outcome.failed, "".join(report)
