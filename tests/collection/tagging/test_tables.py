import json

import pytest
from pyarrow import parquet

from ovczsl.collection.tagging.output import write_table
from ovczsl.errors import OvczslError

COLUMNS = {"id": "string", "score": "double"}
ROWS = [{"id": "=1+1", "score": 0.5}, {"id": "b"}]


def test_plain_rows_are_written_in_each_format(tmp_path):
    for ending in ("csv", "jsonl", "parquet"):
        write_table(tmp_path / f"rows.{ending}", COLUMNS, ROWS)
    whole = [{"id": "=1+1", "score": 0.5, "format_version": 1}, {"id": "b", "score": None, "format_version": 1}]
    assert (tmp_path / "rows.csv").read_text().splitlines() == ["id,score,format_version", "'=1+1,0.5,1", "b,,1"]
    assert list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines())) == whole
    assert parquet.read_table(tmp_path / "rows.parquet").to_pylist() == whole


def test_a_table_replaces_a_file_only_when_asked_and_whole(tmp_path):
    def failing():
        yield ROWS[0]
        raise OSError("disk full")

    out = tmp_path / "rows.csv"
    out.write_text("mine")
    with pytest.raises(OvczslError, match="already exists"):
        write_table(out, COLUMNS, ROWS)
    with pytest.raises(OvczslError, match="disk full"):
        write_table(out, COLUMNS, failing(), overwrite=True)
    assert out.read_text() == "mine"
    write_table(out, COLUMNS, [], overwrite=True)
    assert out.read_text() == "id,score,format_version\n"
