"""A cheap sign that a stored input has not changed."""

from __future__ import annotations

import hashlib
import os

from dhub.storage import files
from dhub.storage.inputs.memory import is_a, origin_of, stored_array
from dhub.storage.inputs.stored import format_by_name
from dhub.storage.locations import absolute, is_local, redact

#: What the fsspec stores call a file's time or version.
_VERSION_FIELDS = ("mtime", "LastModified", "last_modified", "updated", "created", "ETag", "etag")


def file_fingerprint(data: object) -> str | None:
    """A digest of paths, sizes, modification times and ETags, or None where they cannot vouch for the content.

    A string that names no file, such as a column name, stands for itself.
    """
    if (origin := origin_of(data)) is not None:
        whole = origin.fingerprint_at_load or file_fingerprint(origin.url)
        return whole and _digest([whole, origin.options, origin.rows])
    data = stored_array(data)
    if is_a(data, "zarr", "Array"):
        from dhub.storage.inputs.formats.zarr import url_of

        url = url_of(data)
        # A remote array may have been opened with credentials that its URL lacks.
        return file_fingerprint(url) if url and is_local(url) else None
    if not isinstance(data, str | os.PathLike):
        return None
    urls = files.expand(absolute(data))
    if not urls:
        return _digest(redact(data))
    entries = []
    for url in [*urls, *_read_with(absolute(data), urls)]:
        fs, path = files.locate(url)
        found = {path: fs.info(path)} if fs.isfile(path) else fs.find(path, detail=True)
        for entry, info in sorted(found.items()):
            if info.get("islink"):
                info = fs.info(os.path.realpath(entry))
            versions = [str(info[field]) for field in _VERSION_FIELDS if info.get(field) is not None]
            if not versions:
                return None
            entries.append((redact(url), redact(entry), info["size"], versions))
    return _digest(entries) if entries else None


def _read_with(url: str, shards: list[str]) -> list[str]:
    """What else decides the content: a table's log of versions, and the lists beside a 10x matrix."""
    if format_by_name(url) == "mtx":
        from dhub.storage.inputs.formats.tenx import companions

        return [beside for shard in shards for beside in companions(shard).values()]
    logs = (files.child(url, name) for name in ("_delta_log", "_versions") if shards != [url])
    return list(filter(files.exists, logs))


def _digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=16).hexdigest()
