"""Notes beside the files of a command that writes several, so that it can go on after a kill between two."""

from __future__ import annotations

from collections.abc import Iterable

from dhub.storage import files
from dhub.storage.inputs import file_fingerprint
from dhub.storage.locations import absolute


def _note_of(path: str) -> str:
    return absolute(path).rstrip("/") + ".dhub-unfinished"


def note(path: str) -> None:
    """That this file is whole, and the command's others are still to come."""
    files.write_whole(_note_of(path), [str(file_fingerprint(path)).encode()])


def is_left_over(path: str) -> bool:
    """Whether a killed command wrote this file, and nobody has touched it since. The next may then replace it."""
    if not files.exists(_note_of(path)):
        return False
    with files.open_binary(_note_of(path)) as file:
        return file.read().decode(errors="replace") == file_fingerprint(path)


def finish(paths: Iterable[str]) -> None:
    for path in paths:
        files.remove(_note_of(path))
