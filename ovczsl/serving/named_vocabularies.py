"""Named vocabularies: one JSON file each, written atomically, in a folder that all workers share."""

import re
from pathlib import Path
from tempfile import TemporaryFile

from ovczsl.errors import OvczslError, VocabularyError
from ovczsl.formats.named_vocabulary import NewerVocabulary, read_vocabulary, write_vocabulary
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, fields_of
from ovczsl.keeping import kept
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.schemas import NAME_PATTERN

MAX_VOCABULARIES = 1000
_KEPT_IN_MEMORY = 64


class VocabularyStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.expanduser()
        self._read = kept(lambda path, _stamp: Vocabulary(**read_vocabulary(path)), _KEPT_IN_MEMORY)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise OvczslError(
                f"Cannot keep vocabularies in {folder}: {error.strerror}. Choose another --store."
            ) from error

    def names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("[!.]*.json"))

    def check_room(self, name: str) -> None:
        if not self._path(name).exists() and len(self.names()) >= MAX_VOCABULARIES:
            raise Refusal(409, "store_full", f"{MAX_VOCABULARIES:,} vocabularies are the limit. Delete one first.")

    def put(self, name: str, vocabulary: Vocabulary) -> bool:
        """Whether the name is new."""
        path = self._path(name)
        is_new = not path.exists()
        write_vocabulary(path, fields_of(vocabulary))
        return is_new

    def get(self, name: str) -> Vocabulary:
        """Each call looks at the file, so a change by another worker shows at once."""
        path = self._path(name)
        try:
            status = path.stat()
            return self._read(path, (status.st_ino, status.st_mtime_ns, status.st_size))
        except NewerVocabulary as error:
            raise Refusal(409, "newer_format", str(error)) from error
        except (ValueError, KeyError, TypeError, VocabularyError) as error:
            message = f"The vocabulary {path.stem!r} is damaged. PUT it again."
            raise Refusal(409, "damaged_vocabulary", message) from error
        except FileNotFoundError:
            raise _unknown(name) from None

    def delete(self, name: str) -> None:
        try:
            self._path(name).unlink()
        except FileNotFoundError:
            raise _unknown(name) from None

    def _path(self, name: str) -> Path:
        if not re.fullmatch(NAME_PATTERN, name):
            raise Refusal(
                400,
                "bad_name",
                f"{name[:80]!r} is no vocabulary name. Use up to 64 letters, digits, dots, hyphens and underscores, "
                "and start with a letter or digit.",
            )
        # Some file systems ignore case, so all must.
        return self._folder / f"{name.lower()}.json"


def _unknown(name: str) -> Refusal:
    return Refusal(
        404, "unknown_vocabulary", f"There is no vocabulary {name!r}. PUT it to /v1/vocabularies/{name} first."
    )
