"""The accuracy of `describe`, beside that of the whole photo's vector.

python -m benchmarks.scenes [street] [coco] [paco] [--finder patches] [--photos 100:300] [--json]

`--photos` is a slice of the set's photos, in the order of its file. By default it is the second half of `street`, whose
first half chose the settings, and all of the others. `paco` is only partly boxed, so its boxes are given.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import data_folder, print_machine, street_half, write_table
from ovczsl.cli import app
from ovczsl.inputs.questions import FINDERS

SETS = ("street", "coco", "paco")


def street_part(photos: slice | None, scratch: Path) -> Path:
    rows = street_half(second=True)
    if photos:
        rows = street_half(second=False) + rows
        chosen = set(list(dict.fromkeys(row["image"] for row in rows))[photos])
        rows = [row for row in rows if row["image"] in chosen]
    return write_table(scratch / "labels.csv", rows)


def coco_part(name: str, photos: slice | None, scratch: Path) -> Path:
    """It keeps all the categories, so that every part is asked for the same objects."""
    folder = data_folder(name).absolute()
    fields = json.loads((folder / "annotations.json").read_text())
    images = [
        image | {"file_name": str(folder / image["file_name"])} for image in fields["images"][photos or slice(None)]
    ]
    chosen = {image["id"] for image in images}
    annotations = [entry for entry in fields["annotations"] if entry["image_id"] in chosen]
    (scratch / "annotations.json").write_text(json.dumps(fields | {"images": images, "annotations": annotations}))
    return scratch


def photo_range(text: str) -> slice:
    start, stop = text.split(":")
    return slice(int(start or 0), int(stop) if stop else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--finder", choices=FINDERS, default="auto")
    parser.add_argument("--photos", type=photo_range, metavar="START:STOP")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    if set(given.sets) - set(SETS):
        parser.error(f"The sets are {', '.join(SETS)}.")
    if not given.json:
        print_machine()
    for name in given.sets or SETS:
        with TemporaryDirectory() as folder:
            scratch = Path(folder)
            part = street_part(given.photos, scratch) if name == "street" else coco_part(name, given.photos, scratch)
            flags = ["--boxes-given"] if name == "paco" else ["--finder", given.finder]
            app(["evaluate", str(part), "--scenes", *flags, *["--json"] * given.json], standalone_mode=False)


if __name__ == "__main__":
    main()
