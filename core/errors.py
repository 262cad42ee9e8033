"""Errors that a user can act on. Each message names the cause and the remedy."""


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


def explain(error: KayserError | OSError) -> str:
    """The error as one sentence, without Python's ``[Errno 2]``."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
