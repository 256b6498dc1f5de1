"""From a stored remedy to the vectors for an index: find its corpus again, check it, and widen it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dhub.analyses.fit_remedy import new_rows
from dhub.analyses.fit_remedy.compute import values_of
from dhub.analyses.fit_remedy.widened import CorpusVectors, PaddedVectors, QueryVectors
from dhub.engine.budget import parse_memory
from dhub.engine.job import Input
from dhub.engine.opening import open_inputs
from dhub.engine.options import RunOptions
from dhub.engine.runners.threads import ThreadRunner
from dhub.engine.session import Session
from dhub.engine.validation import validate
from dhub.errors import InputError, NotFoundError
from dhub.rendering.formats import metric_name
from dhub.search.reductions.table import REDUCTIONS, names_where
from dhub.search.reductions.whitening import Whitened
from dhub.storage import files, vector_exports
from dhub.storage.inputs import ArraySource, Dataset, ReadOptions
from dhub.storage.inputs.destination import refuse_overlaps
from dhub.storage.locations import Location, absolute, redact
from dhub.storage.results import StoredResult
from dhub.storage.scratch import Scratch
from dhub.storage.single_file import drafted
from dhub.storage.slicing import dask_array
from dhub.storage.source import Source
from dhub.storage.stored_ids import StoredIds
from dhub.version import __version__

if TYPE_CHECKING:
    import dask.array as da

_BLOCK_VALUES = 2**23
_USUAL = RunOptions()


def why_not(reduction: str, metric: str) -> str:
    return (
        f"No vector index can serve {reduction} over {metric} distance, as its ranking is no inner product. "
        f"That takes cosine or dot with one of {names_where(lambda each: each.serves_as == 'bias')}, "
        f"or cosine with one of whiten, {names_where(lambda each: each.serves_as == 'scale')}. "
        "dhub's own search, knn, takes any remedy."
    )


def why_no_table(reduction: str) -> str:
    return f"{reduction} has no bias or scale per row, so it has no table."


def why_a_bank(reduction: str) -> str:
    return (
        f"{reduction} has no bank of queries here and takes the corpus in its place, which usually harms search. "
        "Give typical queries as --reference (reference=), or try whiten, which needs none. If your queries are like "
        "the corpus's rows, say so with --queries-like-corpus (queries_like_corpus=True)."
    )


def _check_served(remedy: StoredResult) -> None:
    known = remedy.summary
    if known["query_columns"] is None:
        raise InputError(why_not(known["reduction"], metric_name(known["metric"], known["p"])))
    if known.get("needs_bank"):
        raise InputError(why_a_bank(known["reduction"]))


def _record(remedy: StoredResult) -> dict[str, Any]:
    return dict(remedy.summary["corpus"])


@contextlib.contextmanager
def _opened(
    remedy: StoredResult, given: Input, folder: Scratch, options: RunOptions
) -> Iterator[tuple[Session, Dataset]]:
    """An input that is read by this process alone, and staged in `folder` if it must be."""
    known, rows = remedy.manifest["inputs"]["X"], given.data
    if isinstance(rows, list | tuple | np.ndarray) and len(rows) == remedy.summary["d"] > 1 and np.ndim(rows[0]) == 0:
        given = replace(given, data=[rows])
    if "first_index" in known and isinstance(given.data, str | os.PathLike):
        given = replace(
            given, options=replace(given.options, features=remedy.summary["d"], first_index=known["first_index"])
        )
    memory = None if options.memory is None else parse_memory(options.memory)
    with contextlib.closing(ThreadRunner(memory, False)) as runner:
        session = Session(runner, False)
        dataset = open_inputs({"X": given}, session, folder.fresh)["X"]
        names = _record(remedy)["feature_names"]
        if (
            names
            and dataset.feature_names
            and names != dataset.feature_names
            and set(names) == set(dataset.feature_names)
        ):
            raise InputError(f"{dataset.source.name} has the corpus's columns in another order. Use the same.")
        yield session, dataset


def _as_fitted(remedy: StoredResult) -> Input:
    """The corpus's files, to be read as they were for the fit."""
    record = _record(remedy)
    if record["location"] is None:
        raise InputError("This remedy does not hold its corpus, which was in memory. Pass it as X.")
    if not files.expand(record["location"]):
        raise NotFoundError(f"The remedy's corpus is no longer at {record['location']}. Pass it as X.")
    return Input(record["location"], ReadOptions(**record["options"]), **record["columns"])


def _is_untouched(remedy: StoredResult, given: Input) -> bool:
    """Whether these are the files that the fit checked, read in the same way. They then need no second check."""
    manifest = remedy.manifest
    return manifest["dhub_version"] == __version__ and given.stamp("X") in (manifest["stamps"] or ())


def _of_corpus(remedy: StoredResult, rows: Source, new_values: Source | None = None) -> Source:
    if new_values:
        return CorpusVectors(rows, remedy, new_values, None)
    if values := remedy.array("bias") or remedy.array("scale"):
        return CorpusVectors(rows, remedy, values, remedy.array("earlier_copies"))
    return _whitened(remedy, rows)


def _whitened(remedy: StoredResult, rows: Source) -> Source:
    return Whitened(rows, ArraySource(remedy.whole("statistics")), np.float32)


def corpus(
    remedy: StoredResult, X: object, width: int | None, ids: object = None, options: RunOptions = _USUAL
) -> tuple[Source, StoredIds | np.ndarray | None]:
    """The vectors and the ids of the remedy's own corpus, or of new rows."""
    _check_served(remedy)
    if X is None and (kept := remedy.array("corpus")):
        return PaddedVectors(_of_corpus(remedy, kept), width, None), StoredIds.of(remedy)
    given, folder = _as_fitted(remedy) if X is None else Input.of(X), Scratch(options.scratch)
    given = given if ids is None else replace(given, ids=ids)
    with _opened(remedy, given, folder, options) as (session, dataset):
        data = None if _is_untouched(remedy, given) else validate(session, "X", dataset)
        if data is None or data.digest == _record(remedy)["digest"]:
            own_ids = StoredIds.of(remedy) if ids is None else dataset.ids
            return PaddedVectors(_of_corpus(remedy, dataset.source), width, folder), own_ids
        if X is None:
            raise InputError(
                f"{data.source.name} is not the corpus that this remedy was fitted to, or it has changed since. "
                "Pass it as X to take its rows as new ones, or fit the remedy again."
            )
        new_rows.check_width(remedy, data.source)
        reduction, values = REDUCTIONS[remedy.summary["reduction"]], None
        if reduction.serves_as:
            session.keep_checkpoints_in(folder.fresh())
            values = ArraySource(
                values_of(reduction, new_rows.statistics(session, remedy, data)).read(0, data.n)[:, None]
            )
        return PaddedVectors(_of_corpus(remedy, data.source, values), width, folder), data.ids


def queries(
    remedy: StoredResult, rows: object, width: int | None, ids: object = None, options: RunOptions = _USUAL
) -> tuple[Source, np.ndarray | None]:
    _check_served(remedy)
    known, folder = remedy.summary, Scratch(options.scratch)
    given = Input.of(rows, ids=ids, arguments={"ids": "query_ids"})
    with _opened(remedy, given, folder, options) as (session, dataset):
        data = validate(session, "queries", dataset)
        if data.source.shape[1] != known["d"]:
            raise InputError(f"The queries have {data.source.shape[1]:,} features, and the corpus has {known['d']:,}.")
    if columns := known["query_columns"]:
        return PaddedVectors(QueryVectors(data.source, known["metric"] == "cosine", columns), width, folder), data.ids
    return PaddedVectors(_whitened(remedy, data.source), width, folder), data.ids


def lazy(vectors: Source) -> da.Array:
    return dask_array(vectors, None, max(1, _BLOCK_VALUES // vectors.shape[1]), "vectors")


def _check_apart(remedy: StoredResult, path: Location, *given: object) -> None:
    read = (each.data if isinstance(each, Input) else each for each in given)
    refuse_overlaps(absolute(path), (*read, remedy.url, _record(remedy)["location"]))


def write(
    remedy: StoredResult,
    path: Location,
    of_corpus: tuple[object, object],
    of_queries: tuple[object, object],
    width: int | None,
    options: RunOptions,
) -> None:
    """Each pair is some rows and their ids. Those of the queries are written, if there are any."""
    (X, ids), (rows, query_ids) = of_corpus, of_queries
    if rows is None and query_ids is not None:
        raise InputError("query_ids needs queries.")
    if X is None and ids is not None:
        raise InputError("ids names new rows, so it needs X.")
    _check_served(remedy)
    _check_apart(remedy, path, *of_corpus, *of_queries)
    vector_exports.check(path, options.overwrite)
    found = corpus(remedy, X, width, ids, options) if rows is None else queries(remedy, rows, width, query_ids, options)
    vector_exports.write(path, *found, options.overwrite)


def check_arrays(reduction: str, path: Location) -> None:
    if reduction != "whiten":
        raise InputError(f"Only whiten has a mean and a matrix, and the reduction is {reduction}.")
    if not redact(path).lower().endswith(".npz"):
        raise InputError(f"The arrays are written to a name that ends in .npz, not to {redact(path)}.")


def write_arrays(remedy: StoredResult, path: Location, overwrite: bool) -> None:
    check_arrays(remedy.summary["reduction"], path)
    _check_apart(remedy, path)
    values = remedy.whole("statistics")
    with drafted(path, overwrite) as draft, open(draft, "wb") as file:
        np.savez(file, mean=values[0], matrix=values[1:])
