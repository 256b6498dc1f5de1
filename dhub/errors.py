"""Errors that the user can act on. Each also derives from the matching built-in."""


class DhubError(Exception):
    """Base of every error that input or the environment causes, as opposed to a bug.

    Examples
    --------
    >>> import dhub
    >>> try:
    ...     dhub.knn([0, 1, float("nan")], k=1)
    ... except dhub.DhubError as error:
    ...     print("NaN" in str(error))
    True
    """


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


class DeviceError(DhubError, RuntimeError):
    """The graphics GPU cannot run the job."""


class MissingExtraError(DhubError, ImportError):
    """An optional library is needed."""


class DhubWarning(UserWarning):
    """The result stands, but something in the data deserves a look.

    Examples
    --------
    To make such warnings errors in a pipeline:

    >>> import warnings, dhub
    >>> warnings.simplefilter("error", dhub.DhubWarning)
    """
