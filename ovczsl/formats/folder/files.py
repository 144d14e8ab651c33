"""Writing a model folder's manifest, and opening a folder with its files checked."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ovczsl.errors import ModelError
from ovczsl.files import sha256_of, write_atomically
from ovczsl.formats.folder.manifest import (
    MANIFEST_NAME,
    MIGRATIONS,
    TOKEN_TABLE_NAME,
    TOKENIZER_NAME,
    Manifest,
    StoredFile,
    weights_name,
)
from ovczsl.formats.versions import migrated

# While this folder inside a model's has a manifest, it is the model, and the files around it are being replaced.
INCOMING_NAME = ".ovczsl-incoming"
_REPAIR = "Copy the folder again, or export it anew."


def write_manifest(destination: Path, copied: dict[str, StoredFile] | None = None, **fields: Any) -> None:
    """Written last: it lists every file of the folder, and makes it a model folder.

    Files `copied` from another folder keep their entries, so that damage to the original still shows.
    """
    files = dict(copied or {})
    for path in sorted(destination.glob("[!.]*")):
        if path.is_file() and path.name not in files:
            files[path.name] = StoredFile(size=path.stat().st_size, sha256=sha256_of(path))
    manifest = Manifest.model_validate(fields | {"files": files})
    write_atomically(destination / MANIFEST_NAME, manifest.model_dump_json(indent=2) + "\n")


def stored_manifest(folder: Path, repair: str = _REPAIR) -> Manifest:
    path = folder / MANIFEST_NAME
    try:
        return Manifest.model_validate(migrated(json.loads(path.read_bytes()), MIGRATIONS, folder, ModelError))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ModelError(f"{path} is not valid ({place} {first['msg']}). {repair}") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is missing or damaged. {repair}") from error


class ModelFolder:
    """An opened folder. Sizes are checked at once, and each file's hash when the file is first needed."""

    def __init__(self, path: Path, repair: str = _REPAIR) -> None:
        self.path = path.absolute()
        self._repair = repair
        self._base_of: dict[str, ModelFolder] = {}
        incoming = self.path / INCOMING_NAME
        self.contents = incoming if (incoming / MANIFEST_NAME).exists() else self.path
        self.manifest = stored_manifest(self.contents, repair)
        for name, stored in self.manifest.files.items():
            if not (self.contents / name).is_file() or (self.contents / name).stat().st_size != stored.size:
                raise self._damaged(name, "is missing or has the wrong size")

    def borrow_encoders(self, other: "ModelFolder") -> None:
        """Gain the variants of a thin folder's base, or of another export of the same checkpoint."""
        names = [name for name in other.encoder_files(other.manifest.variants) if name not in self.manifest.files]
        self._base_of |= dict.fromkeys(names, other)
        files = self.manifest.files | {name: other.manifest.files[name] for name in names}
        variants = self.manifest.variants | other.manifest.variants
        self.manifest = self.manifest.model_copy(update={"variants": variants, "files": files})

    def encoder_files(self, precisions: Iterable[str]) -> list[str]:
        variants = [self.manifest.variants[precision] for precision in precisions]
        graphs = sorted({name for variant in variants for name in (variant.image, variant.text)})
        return [TOKENIZER_NAME, TOKEN_TABLE_NAME, *(part for name in graphs for part in self._parts(name))]

    def copy(self, names: Iterable[str], destination: Path) -> dict[str, StoredFile]:
        """Returns their entries in the manifest."""
        copied = {name: self.manifest.files[name] for name in names}
        for name in copied:
            shutil.copyfile(self._path_of(name), destination / name)
        return copied

    def verified(self, name: str, with_weights: bool = True) -> Path:
        """The path of a file, once it and any weights stored beside it match the manifest."""
        if name in self._base_of:
            return self._base_of[name].verified(name, with_weights)
        for part in self._parts(name) if with_weights else [name]:
            try:
                intact = sha256_of(self.contents / part) == self.manifest.files[part].sha256
            except OSError as error:
                raise self._damaged(part, f"cannot be read ({error.strerror})") from error
            if not intact:
                raise self._damaged(part, "is damaged")
        return self.contents / name

    def fingerprint(self, names: list[str], *settings: object) -> str:
        """A cache key that changes with the contents of these files or with any of the settings."""
        hashes = [self.manifest.files[part].sha256 for name in names for part in self._parts(name)]
        return hashlib.sha256(repr((hashes, settings)).encode()).hexdigest()[:32]

    def _path_of(self, name: str) -> Path:
        return self._base_of[name]._path_of(name) if name in self._base_of else self.contents / name

    def _parts(self, name: str) -> list[str]:
        return [part for part in (name, weights_name(name)) if part in self.manifest.files]

    def _damaged(self, name: str, problem: str) -> ModelError:
        return ModelError(f"{self.contents / name} {problem}. {self._repair}")
