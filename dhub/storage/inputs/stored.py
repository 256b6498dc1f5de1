"""From a path or URL to the reader of its format."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable
from dataclasses import replace

from dhub.errors import InputError, NotFoundError
from dhub.storage import files
from dhub.storage.inputs import signatures
from dhub.storage.inputs.checks import decoding
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.options import FORMATS, ReadOptions
from dhub.storage.locations import redact

#: The formats whose module has another name.
_MODULES = dict.fromkeys(("fvecs", "bvecs", "ivecs", "fbin", "f16bin", "u8bin", "i8bin", "ibin"), "vecs")
_MODULES["huggingface"] = "arrow"
_TEXT_FORMATS = ("csv", "words", "libsvm", "mtx", "jsonl", "arff", None)
#: Folders that are one input and no collection of shards, by the names of their entries.
_FOLDERS: dict[str, Callable[[set[str]], bool]] = {
    "delta": lambda names: "_delta_log" in names,
    "lance": lambda names: "_versions" in names,
    "huggingface": lambda names: "dataset_dict.json" in names or {"state.json", "dataset_info.json"} <= names,
    "mtx": lambda names: sum(map(_is_mtx, names)) == 1 and any("barcodes.tsv" in name for name in names),
}


def _plain_name(url: str) -> str:
    """The name in lower case, without a compression's ending."""
    return re.sub(r"\.(gz|bz2|xz)$", "", redact(url).split("::")[0].rstrip("/").lower())


def format_by_name(url: str) -> str | None:
    return next((name for name, endings in FORMATS.items() if _plain_name(url).endswith(endings)), None)


def _is_mtx(url: str) -> bool:
    return format_by_name(url) == "mtx"


def binary_format(url: str, name: str, options: ReadOptions) -> str | None:
    """The format by name or signature; None for text whose kind its lines must tell."""
    named = format_by_name(url)
    if named and named not in _TEXT_FORMATS:
        return named
    fs, path = files.locate(url)
    if not fs.isfile(path):
        return named or "zarr"
    if not named and (refusal := signatures.refusal_by_name(name, _plain_name(url))):
        raise InputError(refusal)
    with files.open_binary(url, compression="infer") as file, decoding(name):
        head = file.read(signatures.HEAD_BYTES)
    if found := signatures.format_by_head(head):
        return found
    said_to_be_text = options.encoding or options.separator
    if not said_to_be_text and (refusal := signatures.refusal_by_head(name, head)):
        raise InputError(refusal)
    return named


def _read_as(found: str, request: Request) -> Contents:
    reader = importlib.import_module(f"dhub.storage.inputs.formats.{_MODULES.get(found, found)}")
    return reader.read(replace(request, options=replace(request.options, format=found)))


def read_file(request: Request) -> Contents:
    found = request.options.format or binary_format(request.url, request.name, request.options)
    if found not in (*_TEXT_FORMATS, "word2vec", "parquet") and request.name.lower().endswith((".gz", ".bz2", ".xz")):
        raise InputError(f"{request.name} is compressed, which only text formats may be. Unpack it first.")
    if found is None:
        from dhub.storage.inputs.text import format_by_lines

        found = format_by_lines(request)
    return _read_as(found, request)


def _folder_format(request: Request) -> str | None:
    fs, path = files.locate(request.url)
    names = files.entries(request.url) if fs.isdir(path) else set()
    allowed = [found for found in _FOLDERS if request.options.format in (None, found)]
    return next((found for found in allowed if names and _FOLDERS[found](names)), None)


def _refuse_part_of_table(request: Request) -> None:
    """The folders of these tables keep deleted and replaced files, which only their logs tell from the live ones."""
    folder = request.url.rstrip("/")
    while files.locate(folder)[0].isdir(files.locate(folder)[1]):
        names = files.entries(folder)
        logs = files.entries(files.child(folder, "metadata")) if {"metadata", "data"} <= names else set()
        if "_delta_log" in names and folder != request.url.rstrip("/"):
            raise InputError(
                f"{request.name} is part of a Delta table, and may hold deleted rows. Pass the table, {redact(folder)}."
            )
        if ".hoodie" in names or any(name.endswith(".metadata.json") for name in logs):
            kind = "a Hudi" if ".hoodie" in names else "an Iceberg"
            raise InputError(
                f"{request.name} belongs to {kind} table, whose files include deleted rows. Export the table as "
                "Parquet, or pass its scan to dhub in Python, as in table.scan().to_arrow_batch_reader()."
            )
        folder, _, name = folder.rpartition("/")
        if "=" not in name and name != "data":
            return


def stated_metric(url: str, options: ReadOptions) -> str | None:
    """The metric that a file says it is meant for. Only its header is read."""
    fs, path = files.locate(url)
    if files.is_zarr(url):
        from dhub.storage.inputs.store import StoreSource, read_manifest

        return StoreSource(url).metric if read_manifest(url) else None
    found = fs.isfile(path) and (options.format or binary_format(url, redact(url), options))
    request = Request(url, redact(url), options, 2**26)
    if found == "hdf5" and (options.key or "train").strip("/") in ("train", "test"):
        from dhub.storage.inputs.formats import groups, hdf5

        with decoding(request.name, OSError):
            return groups.metric_of(root) if "train" in (root := hdf5.open_file(request)) else None
    return _read_as("faiss", request).metric if found == "faiss" else None


def read_stored(request: Request) -> Contents:
    urls = files.expand(request.url)
    if urls == [request.url]:
        return read_file(request)
    if found := _folder_format(request):
        return _read_as(found, request)
    _refuse_part_of_table(request)
    if not urls:
        if files.exists(request.url):
            raise InputError(f"{request.name} is a folder without data files.")
        verb = "matches no file" if re.search(r"[*?]", os.path.basename(request.name)) else "does not exist"
        raise NotFoundError(f"{request.name} {verb}.")
    tensors = [url for url in urls if format_by_name(url) == "safetensors"]
    if tensors and request.options.format in (None, "safetensors"):
        from dhub.storage.inputs.formats.safetensors import read_model

        if model := read_model(request, tensors):
            return model
    if matrices := list(filter(_is_mtx, urls)):
        from dhub.storage.inputs.formats.tenx import companions

        beside = {each for url in matrices for each in companions(url).values()}
        urls = [url for url in urls if url not in beside]
    from dhub.storage.inputs.shards import read_shards

    return read_shards(request, urls, read_file, format_by_name)
