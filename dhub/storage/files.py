"""Files on any fsspec store."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from typing import IO, Any

import fsspec
import numpy as np

from dhub.errors import NotFoundError, StorageError
from dhub.extras import missing_extra
from dhub.storage.locations import is_local, redact, split_query

#: A remote write has this long, and a second more for each `_SLOWEST_RATE` bytes.
WRITE_SECONDS = 60.0
_SLOWEST_RATE = 100_000


def locate(url: str) -> tuple[Any, str]:
    """The file system and the path within it."""
    import fsspec

    if is_local(url):  # fsspec would read a "::" in a local name as a chain of URLs
        local = fsspec.filesystem("file")
        return local, local._strip_protocol(url)
    # The client would take them for part of the bucket's name, and repeat them in its error.
    if re.search(r"(?:^|::)(?:s3a?|gs|gcs)://(?:[^/]*@|[^/:]*:(?!:).*@)", url):
        raise StorageError(
            f"The URL of {redact(url)} holds credentials, which this store does not take there. "
            "Set them in the environment, as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    try:
        return fsspec.core.url_to_fs(url)
    except (ImportError, ValueError) as error:
        if isinstance(error, ImportError) and url.startswith(("s3://", "s3a://")):
            raise missing_extra("s3fs", "s3", f"Opening {redact(url)}") from error
        raise StorageError(f"Cannot open {redact(url)}: {error}") from error


def exists(url: str) -> bool:
    fs, path = locate(url)
    return bool(fs.exists(path))


def size_of(url: str) -> int:
    fs, path = locate(url)
    return int(fs.size(path))


def open_binary(url: str, **options: Any) -> IO[bytes]:
    fs, path = locate(url)
    try:
        return fs.open(path, "rb", **options)
    except FileNotFoundError:
        raise NotFoundError(f"{redact(url)} does not exist.") from None
    except PermissionError:
        raise StorageError(f"Cannot read {redact(url)}: permission denied.") from None


def read_into(url: str, offset: int, target: np.ndarray) -> int:
    """Fill a contiguous array from a file, and count the bytes that were there."""
    buffer = target.reshape(-1).view(np.uint8)
    fs, path = locate(url)
    if is_local(url):  # straight into the target; a memory map would count as resident
        with open(path, "rb") as file:
            file.seek(offset)
            return file.readinto(buffer.data)
    data = fs.cat_file(path, start=offset, end=offset + len(buffer))
    if len(data) > len(buffer):
        raise StorageError(f"The server of {redact(url)} does not serve byte ranges; download the file.")
    buffer[: len(data)] = np.frombuffer(data, np.uint8)
    return len(data)


def read_strided(url: str, offset: int, stride: int, target: np.ndarray) -> int:
    """Fill each row of a contiguous array from places `stride` bytes apart, and count the rows that were whole."""
    rows = target.view(np.uint8)
    if not is_local(url):
        short = (at for at, row in enumerate(rows) if read_into(url, offset + at * stride, row) < len(row))
        return next(short, len(rows))
    with open(locate(url)[1], "rb", buffering=0) as file:
        for at, row in enumerate(rows):
            file.seek(offset + at * stride)
            if file.readinto(row.data) < len(row):
                return at
    return len(rows)


@contextlib.contextmanager
def _deadline(fs: fsspec.AbstractFileSystem, url: str, size: int) -> Iterator[dict[str, float]]:
    """Keywords that limit a write. An S3 client would wait for ever for a silent server's "100 Continue"."""
    from fsspec.asyn import AsyncFileSystem, FSTimeoutError

    seconds = WRITE_SECONDS + size / _SLOWEST_RATE
    try:
        yield {"timeout": seconds} if isinstance(fs, AsyncFileSystem) else {}
    except FSTimeoutError:
        raise TimeoutError(errno.ETIMEDOUT, f"no answer to a write in {seconds:.0f} s", redact(url)) from None


def write(url: str, content: bytes, mode: str = "overwrite") -> None:
    fs, path = locate(url)
    with _deadline(fs, url, len(content)) as limit:
        fs.pipe_file(path, content, mode=mode, **limit)


def upload(source: str, url: str) -> None:
    fs, path = locate(url)
    with _deadline(fs, url, os.path.getsize(source)) as limit:
        fs.put_file(source, path, **limit)


@contextlib.contextmanager
def publishing(url: str) -> Iterator[str]:
    """A local path to write a file to. It becomes `url` in one step at the end, and a failure leaves nothing."""
    path = locate(url)[1] if is_local(url) else None
    partial = os.path.join(os.path.dirname(path) if path else tempfile.gettempdir(), f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        os.replace(partial, path) if path else upload(partial, url)
    except BaseException as error:
        if isinstance(error, OSError) and error.errno and path:
            error.filename = path
        raise
    finally:
        with contextlib.suppress(OSError):
            os.remove(partial)


def write_whole(url: str, parts: Iterable[bytes | memoryview], durable: bool = True) -> None:
    """A reader sees the old content or the new, even if this process is killed or, if `durable`, its machine."""
    if not is_local(url):
        write(url, b"".join(parts))
        return
    with publishing(url) as partial, open(partial, "wb") as file:
        file.writelines(parts)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def move(source: str, url: str) -> None:
    """Put a finished folder, or a file, in the place of whatever is at `url`."""
    (fs, new), path = locate(source), locate(url)[1].rstrip("/")
    if is_local(url):
        spent = f"{new}.old"
        if os.path.lexists(path):
            os.rename(path, spent)
        fs.makedirs(os.path.dirname(path), exist_ok=True)
        os.rename(new, path)
    else:
        spent = source
        remove(url)
        # Object stores copy one key at a time, so the mark of completeness goes last.
        for entry in sorted(fs.find(new), key=lambda entry: entry == f"{new}/zarr.json"):
            target = path + entry[len(new) :]
            if not fs.async_impl:
                fs.makedirs(target.rpartition("/")[0], exist_ok=True)
            fs.cp_file(entry, target)
    with contextlib.suppress(OSError):  # the move is done, and must not be tried again
        remove(spent)


def make_folder(url: str) -> None:
    """Some stores have real folders. Others need none, and would create a misspelt bucket."""
    fs, path = locate(url)
    if not fs.async_impl:
        fs.makedirs(path, exist_ok=True)


def remove(url: str) -> None:
    fs, path = locate(url)
    with contextlib.suppress(FileNotFoundError):
        fs.rm(path, recursive=True)


def entries(url: str) -> set[str]:
    fs, path = locate(url)
    fs.invalidate_cache()
    try:
        return {entry.rstrip("/").rpartition("/")[2] for entry in fs.ls(path, detail=False)}
    except FileNotFoundError:
        return set()


def child(url: str, name: str) -> str:
    """The URL of an entry in a folder, with the folder's credentials."""
    inner, chain, outer = (url, "", "") if is_local(url) else url.partition("::")
    base, query = split_query(inner)
    folder = base if base.endswith("://") else base.rstrip("/") + "/"
    return f"{folder}{name}{query}{chain}{outer}"


def is_private(url: str) -> bool:
    """Whether only this process can see it."""
    return url.startswith("memory://")


def is_zarr(url: str) -> bool:
    return any(exists(child(url, marker)) for marker in ("zarr.json", ".zarray", ".zgroup"))


def expand(url: str) -> list[str]:
    """The file or store itself, or the shards of a folder or glob in natural order; none if missing."""
    fs, path = locate(url)
    fs.invalidate_cache()  # a listing from earlier in this process may lack shards, or give old sizes
    if fs.isfile(path) and not redact(url).rstrip("/").endswith(".zarr"):
        return [url]
    if is_zarr(url):
        return [url]
    if fs.isdir(path):
        root, found = path.rstrip("/"), _folder_entries(fs, path.rstrip("/"))
    elif glob.has_magic(path):
        root, found = re.split(r"[*?\[]", path)[0].rpartition("/")[0], fs.glob(path)
    else:
        return [url] if fs.isfile(path) else []
    prefix = "" if is_local(url) else url[: url.rfind(root.lstrip("/"))]
    return [prefix + (entry.lstrip("/") if prefix else entry) for entry in sorted(found, key=_natural)]


def _folder_entries(fs: fsspec.AbstractFileSystem, folder: str) -> list[str]:
    entries: list[str] = []
    for entry in fs.ls(folder, detail=False):
        entry = entry.rstrip("/")
        # Spark, Hive and editors keep their own files under these prefixes.
        if entry == folder or entry.rpartition("/")[2].startswith((".", "_")):
            continue
        entries += _folder_entries(fs, entry) if fs.isdir(entry) and not entry.endswith(".zarr") else [entry]
    return entries


def _natural(path: str) -> tuple[list[int | str], str]:
    """Numbers count by their value. A hash or UUID is sorted as text, as other readers do."""
    hashes = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![a-z0-9])[0-9a-f]{6,}(?![a-z0-9])"
    parts = re.split(r"(\d+)", re.sub(hashes, _as_letters, path))
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], path


def _as_letters(digits: re.Match[str]) -> str:
    """In their order. The length comes first, so that a long decimal number keeps its place too."""
    return "\U0010ffff" + chr(len(digits[0]) + 64) + digits[0].translate(str.maketrans("0123456789", "ABCDEFGHIJ"))
