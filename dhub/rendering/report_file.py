"""The file that a report is written to."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from dhub.errors import InputError, OutputError, StorageError
from dhub.rendering import html
from dhub.rendering.charts import require_matplotlib
from dhub.rendering.document import Document
from dhub.storage import files
from dhub.storage.locations import is_local, redact

log = logging.getLogger("dhub")


def _resolved(path: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path.removeprefix("file://"))))


def _is_report(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(html.MARK)) == html.MARK


class ReportFile:
    """Checks what it can when it is made, so that a long run does not end in a refusal."""

    def __init__(self, path: str, overwrite: bool, used: Iterable[str | None]) -> None:
        require_matplotlib("A report")
        if not is_local(path):
            raise InputError(f"A report is written to a local file, not to {redact(path)}.")
        self._name, self._path, self._overwrite = path, _resolved(path), overwrite
        for other in filter(None, used):
            if is_local(other) and self._path.is_relative_to(_resolved(other)):
                raise OutputError(f"The report {path} would replace or lie inside {other}. Choose another place.")
        with self._explained():
            self._check()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OutputError:
            raise
        except OSError as error:
            raise StorageError(f"Cannot write the report {self._name}: {error.strerror}.") from None

    def _check(self) -> None:
        if self._path.exists() and not self._path.is_file():
            raise OutputError(f"{self._name} is not a file. Name the report like report.html.")
        if self._path.exists() and not self._overwrite and not _is_report(self._path):
            raise OutputError(
                f"{self._name} is not a dhub report. Pass --overwrite (overwrite=True) to replace it, or name another."
            )
        folder = next(parent for parent in self._path.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            raise OutputError(f"Cannot write the report {self._name}: {folder} is not a writable folder.")

    def write(self, document: Document) -> None:
        page = html.page(document)
        with self._explained():
            self._check()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            files.write_whole(str(self._path), [page.encode("utf-8", "backslashreplace")])
        log.info("The report is in %s.", self._name)
