import sqlite3
from contextlib import closing
from functools import partial

import pytest

import ovczsl
from tests.helpers import WORDS, save_photo


@pytest.fixture
def tag(folder, tmp_path):
    for seed in range(4):
        save_photo(tmp_path / f"{seed}.png", seed)
    (tmp_path / "list.txt").write_text("".join(f"{seed}.png\n" for seed in range(4)))
    return partial(ovczsl.tag, out=tmp_path / "g.csv", vocabulary=WORDS, model=folder, precision="fp32", overwrite=True)


@pytest.mark.parametrize("away", [3, 4])
def test_mostly_errors_do_not_replace_a_good_file(tag, tmp_path, away):
    tag(tmp_path / "list.txt")
    good = (tmp_path / "g.csv").read_bytes()
    for seed in range(away):
        (tmp_path / f"{seed}.png").unlink()
    for source in (tmp_path / "list.txt", [tmp_path / f"{seed}.png" for seed in range(4)]):
        with pytest.raises(ovczsl.DatasetError, match=f"{4 - away} of 4 photos .* kept as it was"):
            tag(source)
        assert (tmp_path / "g.csv").read_bytes() == good
    assert (tmp_path / "g.csv.progress").exists() == (away < 4)
    save_photo(tmp_path / "0.png", 0)
    save_photo(tmp_path / "1.png", 1)
    assert tag(tmp_path / "list.txt") == ovczsl.TagSummary(4, away - 2)
    assert (tmp_path / "g.csv").read_bytes() != good


def test_no_photos_do_not_replace_a_file(tag, tmp_path):
    (tmp_path / "g.csv").write_text("good")
    with pytest.raises(ovczsl.OvczslError):
        tag([])
    assert (tmp_path / "g.csv").read_text() == "good"


@pytest.mark.parametrize("is_database", [True, False])
def test_a_users_file_named_like_the_progress_is_left_alone(tag, tmp_path, is_database):
    path = tmp_path / "g.csv.progress"
    if is_database:
        with closing(sqlite3.connect(path)) as database:
            database.execute("CREATE TABLE notes (text)")
    else:
        path.write_text("half done")
    before = path.read_bytes()
    with pytest.raises(ovczsl.OvczslError, match=r"g\.csv\.progress"):
        tag(tmp_path / "list.txt")
    assert path.read_bytes() == before
