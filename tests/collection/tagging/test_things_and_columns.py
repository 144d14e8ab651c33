import csv
import json

import pytest
from pyarrow import parquet

import ovczsl
from tests.helpers import GROUPS, WORDS, run_cli, save_photo
from tests.toy import write_rows


@pytest.fixture
def shop(tmp_path):
    for seed in range(2):
        save_photo(tmp_path / f"{seed}.png", seed)
    rows = [["007", "0.png", "Shirt", "=navy"], ["8", "0.png", "bag", ""], ["9", "1.png", "", ""]]
    rows += [["10", "1.png", "kite", ""], ["11", "gone.png", "bag", ""]]
    return write_rows(tmp_path / "shop.csv", [["SKU", "image", "Type", "Colour"], *rows])


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_each_row_gets_the_things_that_describe_gives(shop, folder, model, tmp_path):
    settings = {"describe": True, "known_column": "type", "min_score": 0, "id_column": "sku", "model": folder}
    for ending in ("jsonl", "csv", "parquet"):
        summary = ovczsl.tag(shop, tmp_path / f"out.{ending}", GROUPS, precision="fp32", keep_columns=True, **settings)
        assert summary == ovczsl.TagSummary(photos=5, errors=2)
    lines = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    for line, known in zip(lines, [["shirt"], ["bag"], None], strict=False):
        assert (
            line["things"]
            == model.describe(tmp_path / line["image"], GROUPS, known=known, min_score=0).to_dict()["things"]
        )
    assert [line["error"]["code"] for line in lines[3:]] == ["bad_vocabulary", "bad_image"]

    rows, table = read_csv(tmp_path / "out.csv"), parquet.read_table(tmp_path / "out.parquet").to_pylist()
    assert ",".join(rows[0]) == (
        "image,id,SKU,Type,source_Colour,object,score,left,top,right,bottom,"
        "colour,colour_score,sleeves,sleeves_score,error,format_version"
    )
    assert [row["id"] for row in rows] == [line["id"] for line in lines for _ in line["things"] or [None]]
    [shirt] = lines[0]["things"]
    assert (table[0]["sleeves"], table[0]["sleeves_score"]) == tuple(shirt["attributes"]["sleeves"][0].values())
    assert [table[0][edge] for edge in ("left", "top", "right", "bottom")] == shirt["box"]
    assert (table[0]["id"], table[0]["source_Colour"], rows[0]["source_Colour"]) == ("007", "=navy", "'=navy")
    assert table[1]["sleeves"] is None


@pytest.mark.slow
def test_the_command_describes_on_ray_with_the_objects_of_the_table(shop, folder, tmp_path):
    flags = ["--describe", "--known-column", "Type", "--group", "size=big,small", "--model", folder, "--precision=fp32"]
    for out, more in [("here.csv", []), ("ray.csv", ["--engine", "ray", "--workers", "1"])]:
        done = run_cli("tag", shop, "--keep-columns", "--out", tmp_path / out, *flags, *more)
        assert done.returncode == 0, done.stderr
    assert read_csv(tmp_path / "ray.csv") == read_csv(tmp_path / "here.csv")
    assert {row["SKU"]: row["object"] for row in read_csv(tmp_path / "ray.csv")}["10"] == "kite"


def test_only_overwrite_replaces_and_never_the_source(shop, folder, tmp_path):
    def tag(out, **settings):
        return ovczsl.tag(shop, out, WORDS, 1, model=folder, precision="fp32", **settings)

    out = tmp_path / "out.csv"
    assert tag(out).photos == 3
    for where, settings, message in [
        (out, {}, "--overwrite"),
        (shop, {"overwrite": True}, "source itself"),
        (out, {"overwrite": True, "id_column": "ean"}, "no column 'ean'.* SKU, Type, Colour"),
        (out, {"overwrite": True, "known_column": "type"}, "Add --describe or --per-group"),
    ]:
        with pytest.raises(ovczsl.OvczslError, match=message):
            tag(where, **settings)
    assert len(read_csv(out)) == 3
    tag(out, overwrite=True, keep_columns=["sku"])
    assert [row["SKU"] for row in read_csv(out)] == ["007", "8", "9", "10", "11"]
