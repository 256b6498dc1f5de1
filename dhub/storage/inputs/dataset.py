"""Open, load and convert an input of any kind."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import DhubWarning, InputError, NotFoundError
from dhub.storage import files
from dhub.storage.inputs.checks import lacks_chunks, listed
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.destination import location_of, replacing, writing
from dhub.storage.inputs.fingerprints import file_fingerprint
from dhub.storage.inputs.memory import is_a
from dhub.storage.inputs.options import ReadOptions
from dhub.storage.inputs.reading import name_of, read_input
from dhub.storage.inputs.recoded import RecodedSource, recoded_blocks
from dhub.storage.inputs.sources import blocks_of
from dhub.storage.inputs.store import StoreSource, StoreWriter
from dhub.storage.inputs.vectors import joined, read_vector
from dhub.storage.locations import absolute, redact
from dhub.storage.scratch import Scratch
from dhub.storage.source import Source

if TYPE_CHECKING:
    import dask.array as da

    from dhub.storage.inputs.formats.zarr import ZarrSource

_NO_OPTIONS = ReadOptions()
_LOAD_MEMORY = 2**29


@dataclass(frozen=True)
class Dataset:
    source: Source
    #: Numbers, or an object array of `str`.
    labels: np.ndarray | None
    ids: np.ndarray | None
    #: What was read, for every run to print.
    summary: dict[str, Any]
    #: A table's feature columns in order, by which queries can be checked against their corpus.
    feature_names: list[str] | None = None
    #: What deserves a look. A run repeats these and keeps them in its result.
    warnings: tuple[str, ...] = ()
    groups: np.ndarray | None = None


def open_dataset(
    data: object,
    *,
    options: ReadOptions = _NO_OPTIONS,
    labels: object = None,
    ids: object = None,
    groups: object = None,
    scratch: Callable[[], str],
    memory: int,
    shared: bool = False,
    task_memory: int | None = None,
    corpus: Dataset | None = None,
    usual_key: str | None = None,
    arguments: Mapping[str, str] | None = None,
) -> Dataset:
    """Read `data` in place, or stream it within `memory` bytes into a store at `scratch()`.

    With `shared`, other processes can open the source. The caller removes what is written to scratch.
    `task_memory` is what each later reader has, which decides whether large zarr chunks can stay in place.
    A table of queries takes the same columns as its `corpus`. `arguments` are those of a `Request`.
    """
    opened = _OpenedInput(
        data, options, {"labels": labels, "ids": ids, "groups": groups}, memory, corpus, usual_key, arguments
    )
    source = opened.contents.rows
    unwieldy = (chunked := _as_zarr(source)) is not None and not chunked.suits(task_memory or memory)
    if isinstance(source, Source) and (source.shared or not shared) and not unwieldy:
        return opened.dataset(source, opened.vectors(source.shape[0]))
    url = absolute(scratch())
    vectors = opened.write(url, with_vectors=False)
    return opened.dataset(StoreSource(url, opened.name), vectors)


def _column_roles(corpus: Dataset | None) -> dict[str, bool]:
    if corpus is None or corpus.feature_names is None:
        return {}
    return dict.fromkeys(corpus.summary["left_out"], False) | dict.fromkeys(corpus.feature_names, True)


def _as_zarr(rows: Any) -> ZarrSource | None:
    """The zarr array that the rows are, or are decoded from."""
    if isinstance(rows, RecodedSource):
        return _as_zarr(rows.stored)
    return rows if is_a(rows, "dhub.storage.inputs.formats.zarr", "ZarrSource") else None


def _in_order(rows: Any, request: Request) -> Iterator[Rows]:
    if isinstance(rows, RecodedSource):
        return recoded_blocks(_in_order(rows.stored, request), rows.code)
    return rows.in_order(request)


def convert(
    data: object,
    out: str | os.PathLike[str],
    *,
    options: ReadOptions = _NO_OPTIONS,
    labels: object = None,
    ids: object = None,
    memory: int,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Stream `data`, its labels and its ids into a checksummed store at `out`, and say what was read."""
    with replacing(absolute(out), [data, labels, ids], overwrite) as url:
        opened = _OpenedInput(data, options, {"labels": labels, "ids": ids}, memory)
        vectors = opened.write(url, with_vectors=True)
    opened.warn()
    return opened.dataset(StoreSource(absolute(out)), vectors).summary


def load(source: Any, *, key: str | None = None, **read_options: Any) -> da.Array:
    """Open a file, folder, glob or URL in any format that dhub reads, as a lazy array.

    A format without random access is converted to a temporary store, which lasts as long as the array and
    its derivatives.

    Parameters
    ----------
    source : str or path
        What to read.
    key : str, optional
        The array or list column to read where a file holds several, such as "obsm/X_pca".
    **read_options
        What settles an ambiguous file, such as `format`, `separator`, `header`, `encoding`, or the table columns
        to `drop`, and `packed=True` for bytes that hold eight features each.
        docs/formats.md lists them all.

    Returns
    -------
    dask.array.Array
        With a row for each point.

    Examples
    --------
    >>> import dhub, numpy as np
    >>> np.save("vectors.npy", np.ones((4, 3)))
    >>> dhub.load("vectors.npy").shape
    (4, 3)
    """
    from dhub.storage.inputs.lazy import Origin, as_dask

    known = [field.name for field in fields(ReadOptions)]
    if unknown := sorted(set(read_options) - set(known)):
        raise TypeError(f"load() has no option {unknown[0]!r}; it takes {', '.join(known)}.")
    options = ReadOptions(key=key, **read_options)
    if is_a(source, "dask.array", "Array") and source.ndim == 2 and options == _NO_OPTIONS:
        return source
    opened = _OpenedInput(source, options, {}, _LOAD_MEMORY)
    given = absolute(source) if isinstance(source, str | os.PathLike) else source
    url, rows, fingerprint_at_load = location_of(source), opened.contents.rows, None
    if isinstance(rows, Source):
        vectors = opened.vectors(rows.shape[0])
    else:
        fingerprint_at_load, url, folder = file_fingerprint(given), None, Scratch(None)
        vectors = opened.write(store := folder.fresh(), with_vectors=False)
        rows = StoreSource(store, opened.name, owner=folder)
        rows.shared = False  # other machines have their own temporary folders
    opened.warn()
    parts = {what: [values] for what, values in vectors.items()}
    whole = replace(opened.contents, rows=rows, vectors=parts)
    return as_dask(Origin(given, url, options, whole, rows, range(rows.shape[0]), fingerprint_at_load))


class _OpenedInput:
    """An input whose format, labels and ids are settled, and whose rows are not yet read."""

    def __init__(
        self,
        data: object,
        options: ReadOptions,
        given: Mapping[str, Any],
        memory: int,
        corpus: Dataset | None = None,
        usual_key: str | None = None,
        arguments: Mapping[str, str] | None = None,
    ) -> None:
        roles = _column_roles(corpus)
        wanted = {what: value for what, value in given.items() if isinstance(value, str)}
        self._request = Request("", name_of(data), options, memory, wanted, roles, usual_key, arguments or {})
        self.contents = read_input(data, self._request)
        rows = self.contents.rows
        self.name = rows.name if isinstance(rows, Source) else self._request.name
        self._refuse_idle_options(options, self.contents)
        self._outside = {
            what: value for what, value in given.items() if value is not None and what not in self.contents.answered
        }
        for what, value in self._outside.items():
            if isinstance(value, str | os.PathLike) and not files.exists(absolute(value)):
                self._refuse_unknown(what, redact(value))

    def _refuse_idle_options(self, options: ReadOptions, contents: Contents) -> None:
        if options.key is not None and contents.key != options.key.strip("/"):
            raise InputError(f"--key {options.key} does not apply: {self.name} holds a single matrix.")
        if self._request.corpus_columns:  # the flags did apply, to the corpus
            return
        if (options.drop or options.keep) and contents.feature_names is None:
            raise InputError(f"--drop and --keep apply to tables, and {self.name} has no named columns.")

    def _refuse_unknown(self, what: str, value: str) -> None:
        if self.contents.columns:
            raise _UnknownColumnError(
                f"{self._request.flag(what)} {value} is neither a file nor a column of {self.name}, "
                f"which has: {listed(self.contents.columns, most=30)}."
            )
        raise _UnknownColumnError(
            f"{self._request.flag(what)} {value} does not exist, and {self.name} has no named columns."
        )

    def vectors(self, rows: int) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for what in ("labels", "ids", "groups"):
            name = self._request.argument(what)
            if what in self._outside:
                found[what] = read_vector(self._outside[what], name, rows=rows, options=self._request.options)
            elif parts := self.contents.vectors.get(what):
                found[what] = read_vector(joined(parts), f"{name} of {self.name}", rows=rows)
        return found

    def write(self, url: str, *, with_vectors: bool) -> dict[str, np.ndarray]:
        rows = self.contents.rows
        # Where the length is known, wrong labels are refused before the long part.
        vectors = self.vectors(rows.shape[0]) if isinstance(rows, Source) else None
        if isinstance(rows, Source) and (missing := rows.missing_chunks()):  # the copy will not show them
            self.contents.warnings.append(lacks_chunks(self.name, missing))
        if (chunked := _as_zarr(rows)) is not None and chunked.is_tall():
            rows = _in_order(rows, self._request)
        with writing(self.name, url):
            writer = StoreWriter(url)
            count = writer.write_rows(blocks_of(rows, self._request.block_bytes), self.name)
            vectors = self.vectors(count) if vectors is None else vectors
            origin: dict[str, Any] = {"name": self.name, "key": self.contents.key, "left_out": self.contents.left_out}
            origin |= {"settled": self.contents.settled, "warnings": self.warnings, "metric": self.contents.metric}
            writer.finish(vectors if with_vectors else {}, origin)
        return vectors

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.contents.warnings))

    def warn(self) -> None:
        for message in self.warnings:
            warnings.warn(message, DhubWarning, stacklevel=3)

    def dataset(self, source: Source, vectors: Mapping[str, np.ndarray]) -> Dataset:
        summary = {
            "name": self.name,
            "format": self.contents.format,
            "rows": int(source.shape[0]),
            "features": int(source.shape[1]),
            "dtype": source.dtype.name,
            "sparse": source.nnz is not None,
            "left_out": list(self.contents.left_out),
            **self.contents.settled,
        }
        if self.contents.key is not None:
            summary["key"] = self.contents.key
        if self.contents.metric is not None:
            summary["stated_metric"] = self.contents.metric
        labels, ids = vectors.get("labels"), vectors.get("ids")
        return Dataset(source, labels, ids, summary, self.contents.feature_names, self.warnings, vectors.get("groups"))


class _UnknownColumnError(NotFoundError, InputError):
    """A name that is no column and no file, so either kind of handler may be meant."""
