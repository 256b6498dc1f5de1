"""From a path or URL to the reader of its format."""

from __future__ import annotations

import importlib
import os
import re
from dataclasses import replace

from dhub.errors import InputError, NotFoundError
from dhub.storage import files
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.options import FORMATS
from dhub.storage.locations import redact

_MODULES = {"fvecs": "vecs", "bvecs": "vecs", "ivecs": "vecs"}
_TEXT_FORMATS = ("csv", "words", "libsvm", None)
_SIGNATURES = {b"\x93NUMPY": "npy", b"PAR1": "parquet", b"\x89HDF": "hdf5"}
_UNREAD = {
    (".pkl", ".pickle", ".pt", ".pth", ".joblib"): "a pickle, which dhub never loads. Save it as .npy",
    (".xlsx", ".xls", ".ods"): "a spreadsheet. Save it as CSV",
    (".json", ".jsonl", ".feather", ".arrow"): "in a format that dhub does not read. Save it as Parquet",
    (".bin",): "binary. Name its --format; save word2vec or fastText models as text",
    (".zip", ".tar", ".tgz"): "an archive. Unpack it first",
}


def _plain_name(url: str) -> str:
    """The name in lower case, without a compression's ending."""
    return re.sub(r"\.(gz|bz2|xz)$", "", redact(url).split("::")[0].rstrip("/").lower())


def format_by_name(url: str) -> str | None:
    return next((name for name, endings in FORMATS.items() if _plain_name(url).endswith(endings)), None)


def binary_format(url: str, name: str) -> str | None:
    """The format by name or signature; None for text whose kind its lines must tell."""
    if found := format_by_name(url):
        return found
    fs, path = files.locate(url)
    if not fs.isfile(path):
        return "zarr"
    for endings, advice in _UNREAD.items():
        if _plain_name(url).endswith(endings):
            raise InputError(f"{name} is {advice}.")
    with files.open_binary(url) as file:
        head = file.read(8)
    return next((found for signature, found in _SIGNATURES.items() if head.startswith(signature)), None)


def read_file(request: Request) -> Contents:
    found = request.options.format or binary_format(request.url, request.name)
    if found not in _TEXT_FORMATS and request.name.lower().endswith((".gz", ".bz2", ".xz")):
        raise InputError(f"{request.name} is compressed, which only text formats may be. Unpack it first.")
    if found is None:
        from dhub.storage.inputs.text import format_by_lines

        found = format_by_lines(request)
    reader = importlib.import_module(f"dhub.storage.inputs.formats.{_MODULES.get(found, found)}")
    return reader.read(replace(request, options=replace(request.options, format=found)))


def read_stored(request: Request) -> Contents:
    urls = files.expand(request.url)
    if urls == [request.url]:
        return read_file(request)
    if not urls:
        if files.exists(request.url):
            raise InputError(f"{request.name} is a folder without data files.")
        verb = "matches no file" if "*" in os.path.basename(request.name) else "does not exist"
        raise NotFoundError(f"{request.name} {verb}.")
    from dhub.storage.inputs.shards import read_shards

    return read_shards(request, urls, read_file, format_by_name)
