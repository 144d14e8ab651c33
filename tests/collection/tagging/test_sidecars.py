"""`tag --format xmp`"""

import json
import shutil
import subprocess
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest
from PIL import Image

import ovczsl
from ovczsl.collection.tagging.output import OWN_DIGEST, OWN_PATH
from ovczsl.collection.tagging.sidecars import Sidecars, keywords_of
from tests.collection.test_label_tables import run

THEIRS = """<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4" xmp:Label="a&#10;b"
 xmlns:dc="http://purl.org/dc/elements/1.1/"><!-- mine -->
<dc:subject><rdf:Bag><rdf:li>Zoë</rdf:li><rdf:li>red</rdf:li></rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""


def write(*photos, attribute="red", thing="apple", match=0.9):
    tags = {"predictions": [{"attribute": attribute, "object": thing}], "match": match, "error": None, OWN_DIGEST: ""}
    with ExitStack() as stack:
        sidecars = Sidecars(stack)
        list(sidecars.noting(tags | {OWN_PATH: str(photo)} for photo in photos))
        sidecars.write()
    return sidecars.written, sidecars.left_alone


def listed(sidecar, name="subject"):
    return [item.text for item in ElementTree.parse(sidecar).iterfind(f".//{{*}}{name}//{{*}}li")]


def test_only_our_keywords_are_replaced(tmp_path):
    photo, sidecar = tmp_path / "a.jpg", tmp_path / "a.jpg.xmp"
    sidecar.write_text(THEIRS, encoding="utf-8")
    sidecar.chmod(0o640)
    assert [write(photo), write(photo)] == [(1, 0), (0, 0)]
    assert listed(sidecar) == ["Zoë", "red", "apple"]
    write(photo, attribute="black/white", thing="<cat>")
    assert listed(sidecar) == ["Zoë", "red", "<cat>", "black/white"]
    assert listed(sidecar, "TagsList") == ["Zoë", "red", "<cat>", "<cat>/black-white"]
    write(photo, match=0.2)
    assert listed(sidecar) == listed(sidecar, "hierarchicalSubject") == ["Zoë", "red"]
    for kept in ['xmp:Rating="4"', "a&#10;b", "<!-- mine -->", "<?xpacket begin", "<?xpacket end"]:
        assert kept in sidecar.read_text(encoding="utf-8")
    assert sidecar.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("present", "written"),
    [
        ("a.jpg", "a.jpg.xmp"),
        ("a.jpg a.XMP", "a.XMP"),
        ("a.jpg a.CR2", "a.jpg.xmp a.xmp"),
        ("a.heic", "a.heic.xmp a.xmp"),
        ("a.jpg a.png a.xmp", "a.jpg.xmp"),
    ],
)
def test_the_names_of_sidecars(tmp_path, present, written):
    for name in present.split():
        (tmp_path / name).touch()
    write(tmp_path / present.split()[0])
    assert sorted(path.name for path in tmp_path.iterdir() if path.stat().st_size) == written.split()


@pytest.mark.parametrize(
    "text", [THEIRS[:-40], "<html/>", '<!DOCTYPE x [<!ENTITY e "v">]>' + THEIRS, THEIRS.replace("rdf:Bag", "rdf:Alt")]
)
def test_a_sidecar_that_is_not_understood_is_left_alone(tmp_path, text):
    (tmp_path / "a.jpg.xmp").write_bytes(text.encode())
    assert write(tmp_path / "a.jpg", tmp_path / "b.jpg") == (1, 1)
    assert (tmp_path / "a.jpg.xmp").read_bytes() == text.encode()


def test_a_new_sidecar_hides_no_keyword_of_the_photo(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", xmp=THEIRS.encode())
    assert write(tmp_path / "a.jpg", match=0.2) == (0, 0)
    write(tmp_path / "a.jpg")
    assert listed(tmp_path / "a.jpg.xmp") == ["Zoë", "red", "apple"]


def test_keywords_of_things_and_of_columns():
    things = [{"object": "cup", "words": {"colour": "red", "state": None}}]
    assert keywords_of({"things": things}) == [("cup",), ("cup", "red")]
    cells = {"id": "1", "object": None, "object_score": None, "colour": "red", "colour_score": 0.9}
    assert keywords_of(cells | {"size": "(none)", "size_score": 1.0}) == [("red",)]


def test_the_command_writes_sidecars_and_no_photo(tmp_path, folder, monkeypatch):
    monkeypatch.setattr("ovczsl.collection.tagging.sidecars.POOR_MATCH", 0)  # The tiny model fits nothing.
    (photos := tmp_path / "mine").mkdir()
    Image.new("RGB", (32, 32), "red").save(photos / "a.png")
    before = (photos / "a.png").read_bytes()
    assert "1 written" in run("tag", photos, "--format", "xmp", "-a", "red", "-o", "car", "-m", folder)
    assert listed(photos / "a.png.xmp") == ["car", "red"]
    ovczsl.tag(photos, tmp_path / "t.jsonl", {"pairs": [["blue", "bag"]]}, model=folder, format="xmp")
    assert listed(photos / "a.png.xmp") == ["bag", "blue"]
    assert set(json.loads((tmp_path / "t.jsonl").read_text())) == {
        *("image", "predictions", "match", "error", "format_version")
    }
    assert (photos / "a.png").read_bytes() == before
    assert len(list(photos.iterdir())) == 2


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_exiftool_reads_the_keywords_and_its_rewrite_keeps_our_record(tmp_path):
    sidecar = tmp_path / "a.jpg.xmp"
    write(tmp_path / "a.jpg")
    subprocess.run(["exiftool", "-overwrite_original", "-Rating=3", "-Subject+=mine", sidecar], check=True)
    write(tmp_path / "a.jpg", attribute="grün", thing="pear")
    [read] = json.loads(subprocess.check_output(["exiftool", "-json", "-all", "-validate", sidecar]))
    assert (read["Rating"], read["Subject"], read["Validate"]) == (3, ["mine", "pear", "grün"], "OK")
    assert (read["HierarchicalSubject"][-1], read["TagsList"][-1]) == ("pear|grün", "pear/grün")
