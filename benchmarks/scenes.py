"""The accuracy of `describe` on the second half of the street photos, beside that of the whole photo's vector.

python -m benchmarks.scenes [street]
"""

from pathlib import Path

from benchmarks.common import run_parts, street_half, write_table
from ovczsl.cli import app


def street(scratch: Path) -> None:
    table = write_table(scratch / "labels.csv", street_half(second=True))
    app(["evaluate", str(table), "--scenes"], standalone_mode=False)


if __name__ == "__main__":
    run_parts({"street": street})
