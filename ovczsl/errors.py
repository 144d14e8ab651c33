"""The errors that a user can cause. Each message names the bad value and the way out."""


class OvczslError(Exception):
    """Base of every error that input, settings or stored files can cause."""


class ImageError(OvczslError):
    """An image is missing, unreadable or too large."""


class VocabularyError(OvczslError):
    """The words, or the file that holds them, cannot be used."""


class ModelError(OvczslError):
    """A model cannot be found, exported or run as asked."""


class DatasetError(OvczslError):
    """A data set, a split or a score matrix cannot be used."""


class QuestionError(OvczslError):
    """A box, a score or a query cannot be used. It is internal: callers catch `OvczslError`."""


def message_of(error: Exception) -> str:
    """It may quote a file name that is not text."""
    return str(error).encode(errors="backslashreplace").decode()


class DownloadError(ModelError):
    """A checkpoint cannot be fetched from the hub."""
