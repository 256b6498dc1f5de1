"""Where a converted store may be written, so that nothing of the user's is lost."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from dhub.errors import DhubError, OutputError, StorageError
from dhub.storage import files
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.memory import is_a, origin_of, stored_array
from dhub.storage.inputs.store import read_manifest
from dhub.storage.locations import absolute, is_local, redact
from dhub.storage.results import StoredArray
from dhub.storage.slicing import Sliceable
from dhub.storage.stores import clear_draft, drafting

_OWN_ENTRIES = {"zarr.json", "X", ".DS_Store"} | {
    what + part for what in ("labels", "ids") for part in ("", "_utf8", "_offsets")
}


def location_of(data: Any) -> str | None:
    """The path or URL from which `data` is read, if any."""
    if (origin := origin_of(data)) is not None:
        return origin.url
    data = stored_array(data)
    if is_a(data, "zarr", "Array"):
        from dhub.storage.inputs.formats.zarr import url_of

        return url_of(data)
    return absolute(data) if isinstance(data, str | os.PathLike) else None


@contextmanager
def writing(name: str, url: str) -> Iterator[None]:
    try:
        yield
    except DhubError:
        raise
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise StorageError(f"Cannot copy {name} to {redact(url)}: {cause}.") from error


@contextmanager
def replacing(out: str, inputs: Iterable[object], overwrite: bool) -> Iterator[str]:
    """The URL to write to. A store at `out` gives way only to a whole one, and a failure leaves nothing."""
    refuse_overlaps(out, inputs)
    fs, path = files.locate(out)
    path = os.path.realpath(path) if is_local(out) else path.rstrip("/")
    was_there = fs.exists(path)
    target = path if is_local(out) else out.rstrip("/")
    if was_there and check_replaceable(out, overwrite):
        with ExitStack() as stack:
            with writing("the converted store", out):
                draft = stack.enter_context(drafting(target))
            yield draft
            with writing("the converted store", out):
                files.move(draft, target)
        return
    clear_draft(target)
    try:
        yield target
    except BaseException:
        with suppress(OSError):
            fs.rm(path, recursive=True)
            if was_there:
                fs.makedirs(path, exist_ok=True)
        raise


def check_replaceable(out: str, overwrite: bool) -> bool:
    """Whether a store is there. An empty folder is free."""
    fs, path = files.locate(out)
    name = redact(out)
    if fs.isfile(path):
        raise OutputError(f"{name} is a file, which dhub does not replace. Choose another output.")
    entries = {entry.rstrip("/").rpartition("/")[2] for entry in fs.ls(path, detail=False)}
    if not entries:
        return False
    if read_manifest(out) is None:
        raise OutputError(f"{name} is not a converted store, so dhub does not replace it. Choose another output.")
    if foreign := sorted(entries - _OWN_ENTRIES):
        raise OutputError(f"{name} also holds {listed(foreign)}, which replacing it would delete.")
    if not overwrite:
        raise OutputError(f"{name} already holds a converted store. Pass --overwrite to replace it.")
    return True


def refuse_overlaps(out: str, inputs: Iterable[object]) -> None:
    for source in {url for data in inputs for url in _read_by(data) if url}:
        refuse_overlap(out, source)


def _read_by(data: Any) -> Iterator[str | None]:
    """Every stored thing that `data` is known to read, be it through a result or a chain of Dask operations."""
    yield data.url if isinstance(data, StoredArray | Sliceable) else location_of(data)
    if is_a(data, "dask.array", "Array"):
        for name, layer in getattr(data.dask, "layers", {}).items():
            if name.startswith("original-"):
                yield from _read_by(layer.get(name))


def refuse_overlap(out: str, source: str) -> None:
    if is_local(source) != is_local(out):
        return
    found = files.expand(source)
    for url in {source, *found} if found else ():
        if _within(out, url) or _within(url, out):
            raise OutputError(f"The output {redact(out)} overlaps the input {redact(url)}. Choose another.")


def _within(inner: str, outer: str) -> bool:
    (inner_fs, inner_path), (outer_fs, outer_path) = files.locate(inner), files.locate(outer)
    if not is_local(inner):
        parent = outer_fs.unstrip_protocol(outer_path).rstrip("/") + "/"
        return (inner_fs.unstrip_protocol(inner_path) + "/").startswith(parent)
    # Names do not tell: separators, letter case, links and mounts all give one folder several.
    path = Path(os.path.realpath(inner_path))
    return os.path.exists(outer_path) and any(
        each.exists() and each.samefile(outer_path) for each in (path, *path.parents)
    )
