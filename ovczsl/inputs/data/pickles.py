"""Reading the benchmarks' pickled files as plain data. A file that names any class or function is refused."""

import pickle
import zipfile
from pathlib import Path
from typing import IO, Any, NoReturn

from ovczsl.errors import DatasetError

# torch's older format is a run of pickles: this number, a version, system facts, and then the content.
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it names the code {module}.{name}, which is never run")


def read_plain(path: Path) -> Any:
    """The lists, dicts, strings and numbers in a pickle or in a file from `torch.save`."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                [name] = (name for name in archive.namelist() if name.endswith("/data.pkl"))
                return _next_value(archive.open(name))
        with path.open("rb") as file:
            first = _next_value(file)
            return [_next_value(file) for _ in range(3)][-1] if first == _TORCH_MAGIC else first
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise DatasetError(f"Cannot read {path}: {error}. Get the file again from its publisher.") from error


def _next_value(file: IO[bytes]) -> Any:
    return _PlainUnpickler(file, encoding="utf-8").load()
