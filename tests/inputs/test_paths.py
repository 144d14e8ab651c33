import os
import unicodedata
from pathlib import Path

import pytest

from ovczsl import DatasetError
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.scenes import read_scenes
from ovczsl.inputs.sources import list_photos

COMPOSED = "café"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)
READERS = {
    "list": lambda table: [photo.path for photo in list_photos(table.with_name("list.txt")).photos],
    "table": lambda table: [photo.path for photo in list_photos(table).photos],
    "labels": lambda table: [photo.path for photo in load_dataset(table).photos],
    "scenes": lambda table: list(read_scenes(table, "train")),
}


@pytest.fixture(params=READERS)
def found(request, tmp_path, monkeypatch):
    """The file of each row, or None. The table is in set/, and the working folder is work/."""

    def find(names, files):
        for file in map(tmp_path.joinpath, [*files, "set/list.txt", "work/other"]):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        monkeypatch.chdir(tmp_path / "work")
        (tmp_path / "set/list.txt").write_text("\n".join(names), "utf-8")
        table = tmp_path / "set/labels.csv"
        table.write_text("image,attribute,object\n" + "".join(f"{name},red,hat\n" for name in names), "utf-8")
        paths = READERS[request.param](table)
        return [Path(os.path.relpath(path, tmp_path)).as_posix() if Path(path).is_file() else None for path in paths]

    return find


@pytest.mark.parametrize(
    ("names", "files"),
    [
        (["a.png", "./x/b.png", "x\\c.png", "../d.png"], ["set/a.png", "set/x/b.png", "set/x/c.png", "d.png"]),
        (["a.png", "b.png"], ["set/images/a.png", "set/images/b.png"]),
        (["a.png", "x/b.png"], ["work/a.png", "work/x/b.png"]),
        (["D:\\shoots\\a.png", "d:/Shoots/b.png"], ["set/a.png", "set/b.png"]),
        (["\\\\nas\\share\\x\\a.png"], ["set/x/a.png"]),
        (["D:\\shoots\\2024\\a.png", "D:\\shoots\\2025\\a.png"], ["set/2024/a.png", "set/2025/a.png"]),
        ([f"{COMPOSED}.png", f"{DECOMPOSED}2.png"], [f"set/{DECOMPOSED}.png", f"set/{COMPOSED}2.png"]),
        ([f"{COMPOSED}/{COMPOSED}.png"], [f"set/{COMPOSED}/{DECOMPOSED}.png"]),
    ],
)
def test_every_kind_of_path_finds_its_photo(found, names, files):
    assert found(names, files) == files


@pytest.mark.parametrize("namesakes", [["work/b.png"], ["work/a.png", "work/b.png"], ["set/images/b.png"]])
def test_a_missing_photo_is_not_replaced_by_its_namesake(found, namesakes):
    assert found(["a.png", "b.png"], ["set/a.png", *namesakes]) == ["set/a.png", None]


def test_a_missing_windows_photo_is_not_replaced_by_its_namesake(found):
    names = ["D:\\shoots\\2024\\a.png", "D:\\shoots\\2025\\a.png"]
    assert found(names, ["set/2024/a.png", "set/a.png"]) == ["set/2024/a.png", None]


@pytest.mark.parametrize("other", ["D:\\shoots\\2025\\a.png", "D:\\shoots\\2025\\b.png", "E:\\shoots\\2024\\a.png"])
def test_windows_paths_in_different_folders_never_get_an_unrelated_file(found, other):
    with pytest.raises(DatasetError, match="several folders of another machine"):
        found(["D:\\shoots\\2024\\a.png", other], ["set/a.png"])


def test_a_table_whose_photos_are_mostly_in_a_later_place_is_ambiguous(found):
    with pytest.raises(DatasetError, match=r"a.png is found from .*set, and b.png only from .*work"):
        found(["a.png", "b.png", "c.png"], ["set/a.png", "work/a.png", "work/b.png", "work/c.png"])
