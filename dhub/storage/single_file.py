"""One output file, which appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from dhub.errors import DhubError, NotFoundError, OutputError, StorageError
from dhub.storage import files
from dhub.storage.locations import absolute, is_local, redact
from dhub.storage.scratch import Scratch
from dhub.storage.stores import drafting


def check_place(path: str | os.PathLike[str], overwrite: bool) -> None:
    url, name = absolute(path), redact(path)
    fs, place = files.locate(url)
    if fs.isdir(place):
        raise OutputError(f"{name} is a folder, which a file does not replace. Choose another name.")
    if not overwrite and fs.exists(place):
        raise OutputError(f"{name} exists. Pass --overwrite (overwrite=True) to replace it, or choose another name.")
    if is_local(url):
        folder = os.path.dirname(os.path.realpath(place))
        if not os.path.isdir(folder):
            raise NotFoundError(f"Cannot write {name}: the folder {folder} does not exist.")
        if not os.access(folder, os.W_OK):
            raise StorageError(f"Cannot write {name}: permission denied.")


def _real(url: str) -> str:
    return os.path.realpath(files.locate(url)[1])


@contextlib.contextmanager
def _draft_for(url: str) -> Iterator[str]:
    """In a folder that the next run clears if this one is killed."""
    if is_local(url):
        with drafting(_real(url)) as draft:
            yield draft
    else:
        with contextlib.closing(Scratch(None)) as folder:
            yield folder.fresh()


@contextlib.contextmanager
def drafted(path: str | os.PathLike[str], overwrite: bool) -> Iterator[str]:
    """A local file to write, which then moves to `path`. A failure leaves `path` as it was."""
    check_place(path, overwrite)
    url = absolute(path)
    try:
        with _draft_for(url) as draft:
            yield draft
            check_place(path, overwrite)  # a file may have appeared meanwhile
            os.replace(draft, _real(url)) if is_local(url) else files.upload(draft, url)
    except DhubError:
        raise
    except OSError as error:
        raise StorageError(f"Cannot write {redact(path)}: {error.strerror or type(error).__name__}.") from error
