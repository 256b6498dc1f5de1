"""Result stores: a zarr group whose manifest is written last and checksummed. See docs/store-format.md."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from dhub.errors import InputError, NotFoundError, OutputError
from dhub.storage import files
from dhub.storage.chunks import ChunkedArray
from dhub.storage.locations import redact
from dhub.storage.locks import LOCK_NAME
from dhub.storage.source import Source
from dhub.storage.stores import write_array, write_group
from dhub.storage.texts import Texts, held_if_small
from dhub.storage.upgrade import upgrade

FORMAT_VERSION = 1
CHECKPOINTS, ARRAYS = "checkpoints", "arrays"
#: The key of a manifest's note on lists that are not exact.
APPROXIMATE = "approximate"
_ATTRIBUTE = "dhub_result"
Manifest = dict[str, Any]


@dataclass
class Part:
    """What an analysis found: JSON values, and arrays by name."""

    summary: dict[str, Any]
    arrays: dict[str, Source | np.ndarray] = field(default_factory=dict)
    #: Further keys of the manifest, which say how the result was made.
    notes: dict[str, Any] = field(default_factory=dict)

    def include(self, name: str, part: Part) -> None:
        self.summary[name] = part.summary
        self.arrays |= {f"{name}.{key}": array for key, array in part.arrays.items()}
        self.notes |= part.notes

    def with_ids(self, ids: np.ndarray | None) -> Part:
        return self if ids is None else replace(self, arrays=self.arrays | {"ids": ids})


def _encode(value: object) -> Any:
    if isinstance(value, Mapping):
        return {key: _encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_encode(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"$float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _decode(mapping: dict[str, Any]) -> Any:
    return float(mapping["$float"]) if set(mapping) == {"$float"} else mapping


def as_stored(value: object) -> Any:
    """`value` as it would come back from a manifest."""
    return json.loads(json.dumps(_encode(value)), object_hook=_decode)


def _checksum(manifest: Manifest) -> str:
    return hashlib.sha256(json.dumps(_encode(manifest), sort_keys=True).encode()).hexdigest()


def write_manifest(url: str, manifest: Manifest) -> None:
    manifest = {"format_version": FORMAT_VERSION, **manifest}
    write_group(url, {_ATTRIBUTE: _encode(manifest), "dhub_checksum": _checksum(manifest)})


class DamagedError(InputError):
    """A result store that was changed after it was written."""


def _manifest_text(url: str) -> bytes:
    fs, path = files.locate(files.child(url, "zarr.json"))
    fs.invalidate_cache()
    try:
        return fs.cat_file(path)
    except (FileNotFoundError, NotADirectoryError):
        return b""


def read_manifest(url: str) -> Manifest | None:
    """None if `url` is no result store."""
    return upgrade(manifest) if (manifest := _parsed(url, _manifest_text(url))) else None


@lru_cache(maxsize=4)
def _run_of(url: str, text: bytes) -> str | None:
    """Every read of an array asks, and checking a manifest takes longer than reading a chunk."""
    return manifest["run"] if (manifest := _parsed(url, text)) else None


def _parsed(url: str, text: bytes) -> Manifest | None:
    if _ATTRIBUTE.encode() not in text and b"dhub_checksum" not in text:
        return None
    try:
        attributes = json.loads(text, object_hook=_decode)["attributes"]
        manifest, checksum = attributes[_ATTRIBUTE], attributes["dhub_checksum"]
    except (ValueError, KeyError, TypeError):
        manifest, checksum = {}, None
    if checksum != _checksum(manifest):
        raise DamagedError(f"{redact(url)} is damaged: its zarr.json fails its checksum.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{redact(url)} has result format {manifest['format_version']}, and this dhub reads up to "
            f"{FORMAT_VERSION}. Upgrade dhub."
        )
    return manifest


def check_output(url: str, overwrite: bool) -> Manifest | None:
    """The manifest at `url`, or None if it may be written afresh. Only dhub's own results ever give way."""
    fs, path = files.locate(url)
    if fs.isfile(path):
        raise OutputError(f"{redact(url)} is a file, which dhub does not replace. Choose another output.")
    # A run killed while it wrote its manifest leaves a partial one.
    found = {name for name in files.entries(url) if not re.fullmatch(r"(zarr\.json)?\.\w{32}\.partial", name)}
    if found <= {LOCK_NAME, ".DS_Store"}:
        return None
    try:
        if (manifest := read_manifest(url)) is None:
            raise OutputError(
                f"{redact(url)} is not a dhub result, so dhub does not replace it. Choose another output."
            )
    except DamagedError as error:
        if overwrite:
            return None
        raise OutputError(f"{error} Pass --overwrite (overwrite=True) to compute it again.") from None
    return manifest


def start(url: str, manifest: Manifest) -> None:
    """Mark the store as unfinished. Only what dhub wrote is removed, so a report saved inside it stays."""
    write_manifest(url, manifest | {"complete": False})
    files.remove(files.child(url, ARRAYS))


def publish(url: str, manifest: Manifest, part: Part) -> Manifest:
    """Write the arrays, then the manifest that makes the store readable."""
    folder, described = files.child(url, ARRAYS), {}
    files.remove(folder)
    write_group(folder, {})
    for name, array in part.arrays.items():
        for key, description in write_array(folder, name, array).items():
            described[key] = description | {"metadata": _metadata_digest(folder, key)}
    manifest = as_stored(manifest | part.notes | {"complete": True, "summary": part.summary, "arrays": described})
    write_manifest(url, manifest)
    return manifest


def _metadata_digest(folder: str, name: str) -> str | None:
    fs, path = files.locate(files.child(folder, f"{name}/zarr.json"))
    try:
        return hashlib.sha256(fs.cat_file(path)).hexdigest()[:16]
    except FileNotFoundError:
        return None


class StoredArray(Source):
    """One array of a result. A missing or changed chunk is an error, never a fill value."""

    def __init__(self, result: StoredResult, name: str) -> None:
        description = result.manifest["arrays"][name]
        self.url, self._run, self._owner = result.url, result.manifest["run"], result.owner
        self._place, self.shared = f"{redact(self.url)}, in {name},", not files.is_private(self.url)
        # A result without `out` lies in a temporary folder, whose name tells its user nothing.
        self.name = f"the {name} of " + (redact(self.url) if result.owner is None else "a result")
        self.shape, self.dtype = tuple(description["shape"]), np.dtype(description["dtype"])
        self.ndim, self.chunk_rows = len(self.shape), description["chunk_rows"]
        self.chunks = ChunkedArray(files.child(self.url, f"{ARRAYS}/{name}"), self.shape, self.dtype, self.chunk_rows)

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        tops = range(start - start % self.chunk_rows, stop, self.chunk_rows)
        return ((max(top, start), min(top + self.chunk_rows, stop)) for top in tops)

    def read(self, start: int, stop: int) -> np.ndarray:
        try:
            return self.chunks.read(start, stop, self._place)
        finally:
            # Afterwards, because a run that replaces the result changes the manifest before any array.
            if self._owner is None and _run_of(self.url, _manifest_text(self.url)) not in (None, self._run):
                raise InputError(
                    f"{redact(self.url)} was overwritten after this result was opened. dhub.open_result gives "
                    "the new one; to keep both, give each its own output."
                )


@dataclass(frozen=True)
class StoredResult:
    """A finished store, or with `prefix`, one part of it."""

    url: str
    manifest: Manifest
    #: Keeps a scratch folder alive.
    owner: object = None
    prefix: str = ""

    def within(self, name: str) -> StoredResult:
        return replace(self, prefix=f"{self.prefix}{name}.")

    @property
    def summary(self) -> dict[str, Any]:
        found = self.manifest["summary"]
        for part in self.prefix.split(".")[:-1]:
            found = found[part]
        return found

    @property
    def approximation(self) -> dict[str, Any] | None:
        return self.manifest.get(APPROXIMATE)

    def array(self, name: str) -> StoredArray | None:
        return StoredArray(self, self.prefix + name) if self.prefix + name in self.manifest["arrays"] else None

    def whole(self, name: str) -> Any:
        """An array in memory, or None. Text comes as `str` objects, or as `Texts` that stay in the store."""
        if array := self.array(name):
            return array.read(0, array.shape[0])
        if (utf8 := self.array(f"{name}_utf8")) is None:
            return None
        return held_if_small(Texts(self.whole(f"{name}_offsets"), utf8.read))

    def verify(self) -> None:
        for name, description in self.manifest["arrays"].items():
            array = StoredArray(self, name)
            if _metadata_digest(files.child(self.url, ARRAYS), name) != description["metadata"]:
                raise DamagedError(f"{array.name} is damaged: its zarr.json is missing or changed.")
            for start in range(0, array.shape[0], array.chunk_rows):
                array.chunks.read(start, start + 1, array.name)


def open_stored(url: str) -> StoredResult:
    manifest = read_manifest(url)
    if manifest is None:
        if not files.exists(url):
            raise NotFoundError(f"{redact(url)} does not exist.")
        raise InputError(f"{redact(url)} is not a dhub result.")
    if not manifest["complete"]:
        raise InputError(f"{redact(url)} is unfinished. Run the same call or command again to resume it.")
    stored = StoredResult(url, manifest)
    stored.verify()
    return stored


def stored_of(value: object) -> StoredResult | None:
    """The store behind one of the result objects that users hold."""
    stored = getattr(value, "_stored", None)
    return stored if isinstance(stored, StoredResult) else None
