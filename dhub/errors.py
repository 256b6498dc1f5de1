"""Errors that the user can act on. Each also derives from the matching built-in."""


class DhubError(Exception):
    """Base of every error that input or the environment causes, as opposed to a bug."""


class InputError(DhubError, ValueError):
    """Data or an argument is wrong."""


class NotFoundError(DhubError, FileNotFoundError):
    """A path does not exist."""


class OutputError(DhubError, FileExistsError, ValueError):
    """The output location holds something that must not be replaced."""


class StorageError(DhubError, OSError):
    """Reading or writing failed for a reason outside the data."""


class ClusterError(DhubError, RuntimeError):
    """The cluster cannot run the job."""


class MissingExtraError(DhubError, ImportError):
    """An optional library is needed."""


class DhubWarning(UserWarning):
    """The result stands, but something in the data deserves a look."""
