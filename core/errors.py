"""Errors that a user can act on. Each message names the cause and the remedy."""

import errno
from collections.abc import Iterable

_ROOM = "Make room on it."
_UNWRITABLE = {
    errno.ENOSPC: ("its disk is full", _ROOM),
    errno.EDQUOT: ("this user's share of its disk is used up", _ROOM),
    errno.EROFS: ("its disk is read-only", "Have the disk checked, and mounted for writing."),
}
_REMEDIES = {
    errno.EIO: "What was stored before is kept. Check the disk, or the link to the share.",
    errno.EACCES: "It is left as it is. Check who may use it, and that no other program holds it.",
}


class KayserError(Exception):
    """The base of every error that is shown to the user as a message, without a traceback."""


class FormatError(KayserError):
    """A file is damaged, unfinished, or not what its name says."""


class DamageError(KayserError):
    """Something that Kayser stored is no longer as it was written."""


class NewerVersionError(KayserError):
    """A later Kayser stored it. It is never taken for damage, and so never replaced."""


class RecipeError(KayserError):
    """A recipe is wrong in itself, or does not suit the data."""


class RunFolderError(KayserError):
    """A run folder cannot be read, written or resumed."""


class ConfigError(KayserError):
    """An instrument's configuration, or a plan for it, is wrong."""


class TrainingError(KayserError):
    """Labelled data cannot train or validate a model in the way that was asked."""


class DeviceError(KayserError):
    """A device does not answer, answers wrongly, or refuses."""


class DaemonError(KayserError):
    """No daemon answers, or it went away."""


class UnwritableError(KayserError):
    """A disk takes no more. That is no fault of the data, so none is left out for it."""


class FailedWriteError(OSError):
    """An input/output error in writing. In reading, it would only cost the file at hand."""


def is_unwritable(error: BaseException) -> bool:
    """Whether a disk that is full, read-only or failing is the cause. That may pass."""
    code = getattr(error, "errno", None)
    return code in _UNWRITABLE or isinstance(error, UnwritableError | FailedWriteError)


def explain(error: KayserError | OSError) -> str:
    """The error in whole sentences, without Python's ``[Errno 2]``."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    if error.errno in _UNWRITABLE:
        cause, remedy = _UNWRITABLE[error.errno]
        name = error.filename or "A file"
        return f"{name} cannot be written: {cause}. What was stored before is kept. {remedy}"
    text = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"{text} {_REMEDIES.get(error.errno or 0, '')}".rstrip()


def listed(names: Iterable[str], most: int = 8) -> str:
    """For a message, which must stay short however many there are."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if every[most:] else "")
