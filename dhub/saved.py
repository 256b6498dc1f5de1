"""Open a result that was kept, whichever analysis it is of."""

from __future__ import annotations

from dhub import analyses
from dhub.engine.runners.tasks import with_retries
from dhub.errors import InputError
from dhub.results.base import Result
from dhub.storage.locations import Location, absolute, redact
from dhub.storage.results import open_stored


def open_result(path: Location) -> Result:
    """Open a result that was saved with `out=`.

    Every chunk is checked first, so a damaged or unfinished store never opens.

    Parameters
    ----------
    path : str or path
        The path or URL that was given as `out`.

    Returns
    -------
    Result
        The same kind of result that the call returned.

    Examples
    --------
    >>> import dhub
    >>> _ = dhub.knn([0, 1, 3, 7], k=2, out="graph.zarr")
    >>> dhub.open_result("graph.zarr").k
    2
    """
    stored = with_retries(lambda: open_stored(absolute(path)))
    if (name := stored.manifest["call"]["analysis"]) not in analyses.names():
        raise InputError(f"{redact(path)} is a result of {name!r}, which this dhub does not have. Upgrade dhub.")
    return analyses.declared(name).result_of(stored)
