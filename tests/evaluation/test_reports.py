import json

import pytest
from typer.testing import CliRunner

import ovczsl
from ovczsl.cli import app
from ovczsl.collection.sheet import write_sheet
from tests.helpers import save_photo
from tests.toy import write_rows

SCORES = {"scores": [[0.9, 0.1], [0.8, 0.2]], "labels": [0, 1], "pairs": [[0, 0], [1, 0]]}
SCORES |= {"pair_train": [1, 0], "pair_test": [0, 1]}
# How the released files begin.
RELEASED = {
    "report.json": '{\n  "format_version": 1,\n  "evaluations": [\n',
    "mistakes.csv": "model,row,image,true,predicted\r\n",
    "report.html": """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>""",
}
MINE = {
    "report.json": '{\n  "format_version": 1,\n  "sales": []\n}',
    "mistakes.csv": "model,row,image,true,predicted,my verdict\r\n",
    "report.html": '<!doctype html>\n<html lang="en">\n<head>\n<title>Mine</title>',
}


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.mark.parametrize("name", MINE)
def test_a_users_file_stops_a_report_before_any_work(tmp_path, name):
    (tmp_path / name).write_bytes(MINE[name].encode())
    with pytest.raises(ovczsl.OvczslError, match=f"{name} exists"):
        ovczsl.write_report(ovczsl.evaluate_scores(SCORES), tmp_path)
    with pytest.raises(ovczsl.OvczslError, match=f"{name} exists"):
        run("evaluate", tmp_path / "no-such-photos", "--report", tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: MINE[name].encode()}


def test_a_released_report_and_todays_are_replaced(tmp_path):
    for name, start in RELEASED.items():
        (tmp_path / name).write_bytes(start.encode())
    for count in (1, 2):
        ovczsl.write_report([ovczsl.evaluate_scores(SCORES)] * count, tmp_path)
        assert len(json.loads((tmp_path / "report.json").read_text())["evaluations"]) == count
        assert len((tmp_path / "mistakes.csv").read_text().splitlines()) == 1 + count


def test_a_sheet_replaces_only_a_page_of_ours(tmp_path):
    sheet = tmp_path / "hits.html"
    sheet.write_bytes(RELEASED["report.html"].encode())
    for title in ("first", "second"):
        write_sheet(sheet, title, ovczsl.Hits())
        assert f"<h1>{title}</h1>" in sheet.read_text()
    sheet.write_text(MINE["report.html"])
    with pytest.raises(ovczsl.OvczslError, match="not as ovczsl writes it"):
        write_sheet(sheet, "third", ovczsl.Hits())
    assert sheet.read_text() == MINE["report.html"]


def test_the_function_measures_a_table_with_groups_as_the_command_does(folder, tmp_path):
    for seed in range(2):
        save_photo(tmp_path / f"{seed}.png", seed)
    rows = [["image", "object", "colour", "size"], ["0.png", "cup", "red", "big"], ["1.png", "bag", "blue", "small"]]
    write_rows(tmp_path / "labels.csv", rows)
    report = tmp_path / "report"
    printed = run("evaluate", tmp_path, "-m", folder, "--precision", "fp32", "--json", "--report", report).stdout
    both = ovczsl.evaluate(str(tmp_path), folder, precision="fp32")
    assert json.loads(json.dumps(both.to_dict())) == json.loads(printed)
    assert list(both.to_dict()["describe"]["thresholds"]["groups"]) == ["colour", "size"]

    one = ovczsl.evaluate(tmp_path, folder, scenes=True, group_columns=["size"], precision="fp32")
    assert "evaluation of scenes" in ovczsl.write_report(one, report).read_text()
    [stored] = json.loads((report / "report.json").read_text())["scene_evaluations"]
    assert list(stored["describe"]["thresholds"]["groups"]) == ["size"]
    with pytest.raises(ovczsl.OvczslError, match="pair protocol"):
        ovczsl.evaluate(tmp_path, folder, open_world=True)
    with pytest.raises(ovczsl.OvczslError, match="each kind"):
        ovczsl.write_report([one, ovczsl.evaluate_scores(SCORES)], report)
