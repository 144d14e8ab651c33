"""The file in which a server keeps a vocabulary under a name."""

import json
from pathlib import Path

from ovczsl.errors import OvczslError, VocabularyError
from ovczsl.files import write_atomically
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, fields_of

# Version 2 adds groups, `applies_to` and `read_as`. All are optional, so version 1 needs no migration.
FORMAT_VERSION = 2


class NewerVocabulary(OvczslError):
    """A later release wrote the file."""


def write_vocabulary(path: Path, vocabulary: Vocabulary) -> None:
    write_atomically(path, json.dumps({"format_version": FORMAT_VERSION, "vocabulary": fields_of(vocabulary)}))


def read_vocabulary(path: Path) -> Vocabulary:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise NewerVocabulary(f"A newer ovczsl stored the vocabulary {path.stem!r}. Upgrade the server.")
        return Vocabulary(**stored["vocabulary"])
    except (ValueError, KeyError, TypeError, VocabularyError) as error:
        raise VocabularyError(f"The vocabulary {path.stem!r} is damaged. PUT it again.") from error
