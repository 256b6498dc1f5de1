"""Read another tool's results: a TREC run, or a list of ids or rows for each query. They are held in memory."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from dhub.errors import InputError, NotFoundError
from dhub.results.call import flag_of
from dhub.storage import files
from dhub.storage.inputs import ReadOptions, load, text
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.formats.npy import read_whole
from dhub.storage.inputs.layout import records
from dhub.storage.inputs.memory import is_a
from dhub.storage.inputs.qrels import id_text, is_remark
from dhub.storage.inputs.stored import binary_format
from dhub.storage.locations import absolute, redact
from dhub.storage.results import stored_of

_MEMORY, _TITLE_LINES = 2**28, 10
#: What headers call the query, the result, its rank and its score, in lower case and without punctuation.
_COLUMNS = (
    "qid|(query|topic)(id|no)?",
    "[dp]id|(corpus|doc|document|passage|chunk)(id|no)?",
    "rank",
    "score|similarity",
)
_TREC_HEADER = ("qid", "Q0", "docid", "rank", "score", "tag")
_FORMS = (
    "Give a TREC run (query, Q0, document, rank, score, tag), a table with the columns query-id, corpus-id and rank "
    "or score, or an array with a list of ids or rows for each query."
)
_FOR_VECTORS = ("drop", "keep", "header", "features", "first_index", "packed", "dtype", "transpose")
#: How tools fill a place for which they found nothing.
_NOTHING = {"-1", "", "nan", "None", "<NA>"}


@dataclass(frozen=True)
class Run:
    name: str
    #: The id of each list's query, or None if the lists follow the queries' rows.
    queries: list[str] | None
    #: The distinct results, and for each place of each list its index among them, or −1.
    results: list[str]
    entries: np.ndarray

    @property
    def digest(self) -> str:
        names = json.dumps([self.queries, self.results, self.entries.shape]).encode()
        return hashlib.sha256(names + self.entries.tobytes()).hexdigest()[:32]


def read_run(value: Any, options: ReadOptions) -> Run:
    if unused := [name for name in _FOR_VECTORS if getattr(options, name) not in (None, ())]:
        raise InputError(f"{flag_of(f'found_{unused[0]}')} does not apply to another tool's results. {_FORMS}")
    if isinstance(value, str | os.PathLike):
        return _read_file(Request(absolute(value), redact(value), options, _MEMORY))
    if (stored := stored_of(value)) and stored.array("indices"):
        value = stored.whole("indices")
    return _from_memory("found", value)


def _from_memory(name: str, value: Any) -> Run:
    if isinstance(value, Mapping):
        lists = [_best_first(name, query, each) if isinstance(each, Mapping) else each for query, each in value.items()]
        return _run(name, list(map(id_text, value)), lists)
    if is_a(value, "pandas", "DataFrame"):
        return _from_frame(name, value)
    if not np.iterable(value):
        raise InputError(f"{name} holds no lists. {_FORMS}")
    return _run(name, None, value if isinstance(value, list | tuple) else np.asarray(value))


def _run(name: str, queries: list[str] | None, lists: Iterable[Any]) -> Run:
    numbers, found = dict[str, int](), []
    for at, listed in enumerate(lists):
        if isinstance(listed, str | bytes) or not np.iterable(listed):
            raise InputError(f"{name} has {str(listed)[:40]!r} for query {at:,}, which is no list. {_FORMS}")
        names = map(id_text, listed.tolist() if isinstance(listed, np.ndarray) else listed)
        found.append([numbers.setdefault(each, len(numbers)) for each in names if each not in _NOTHING])
    if not numbers:
        raise InputError(f"{name} holds no results.")
    entries = np.full((len(found), max(map(len, found))), -1, np.int32)
    for row, listed in zip(entries, found, strict=True):
        row[: len(listed)] = listed
    return Run(name, queries, list(numbers), entries)


def _number(given: Any, what: str, place: str) -> float:
    try:
        if np.isfinite(number := float(given)):
            return number
    except (TypeError, ValueError):
        pass
    raise InputError(f"{place} has the {what} {str(given)[:40]!r}, which is not a number.")


def _best_first(name: str, query: object, scores: Mapping[Any, Any]) -> list[Any]:
    return sorted(scores, key=lambda each: -_number(scores[each], "score", f"{name}, query {id_text(query)!r},"))


def _places(header: Sequence[Any]) -> list[int | None] | None:
    """Where a table with a row for each result has the query, the result, the rank and the score."""
    plain = [re.sub("[^a-z]", "", str(name).lower()) for name in header]
    # Beside query_id, a column called query holds the text.
    order = sorted(range(len(plain)), key=lambda at: not plain[at].endswith(("id", "no")))
    found = [next((at for at in order if re.fullmatch(pattern, plain[at])), None) for pattern in _COLUMNS]
    return None if None in found[:2] or found[2:] == [None, None] else found


def _from_rows(name: str, places: list[int | None], rows: Iterable[tuple[str, Sequence[Any]]]) -> Run:
    """The highest score comes first, as in trec_eval, and of equal ones the lowest rank."""
    by_query: dict[str, list[tuple[float, float, Any]]] = {}
    for place, cells in rows:
        query, result, rank, score = (0 if at is None else cells[at] for at in places)
        entry = -_number(score, "score", place), _number(rank, "rank", place), result
        by_query.setdefault(id_text(query), []).append(entry)
    lists = [sorted(entries, key=lambda entry: entry[:2]) for entries in by_query.values()]
    steps = [after[1] - before[1] for entries in lists for before, after in pairwise(entries) if before[0] != after[0]]
    if steps and max(steps) < 0:
        raise InputError(
            f"In {name} the scores rise with the rank, as distances do, so the best result could be at either end. "
            "Negate the scores, so that the best has the highest."
        )
    return _run(name, list(by_query), ([entry[2] for entry in entries] for entries in lists))


def _from_frame(name: str, frame: Any) -> Run:
    if places := _places(list(frame.columns)):
        rows = enumerate(frame.itertuples(index=False, name=None))
        return _from_rows(name, places, ((f"{name}, row {at:,},", cells) for at, cells in rows))
    if named := [each for each in frame.columns if re.fullmatch("_?id|qid|query[ _-]?id", str(each).lower())]:
        frame = frame.set_index(named[0])
    has_ids = named or not np.array_equal(frame.index, np.arange(len(frame)))
    if has_ids and frame.index.has_duplicates:
        raise InputError(f"{name} has several rows for one query, and no column that orders them. {_FORMS}")
    in_cells = frame.shape[1] == 1 and len(frame) and np.ndim(frame.iloc[0, 0])
    lists = frame.iloc[:, 0] if in_cells else frame.itertuples(index=False, name=None)
    return _run(name, list(map(id_text, frame.index)) if has_ids else None, lists)


def _read_file(request: Request) -> Run:
    name, key = request.name, request.options.key
    if not files.exists(request.url):
        raise NotFoundError(f"{name} does not exist (given as found).")
    if re.search(r"\.json(\.gz|\.bz2|\.xz)?$", name.lower()):
        try:
            return _from_memory(name, json.loads("".join(text.lines(request))))
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, line {error.lineno:,}, is not valid JSON: {error.msg}.") from None
    kind = binary_format(request.url, name, request.options)
    if kind in (None, "csv") and key is None:
        return _read_text(request)
    if kind == "npy" and key is None:
        with files.open_binary(request.url) as file:
            return _run(name, None, read_whole(file, name))
    if kind == "parquet" and key is None:
        from pyarrow import ArrowException, parquet

        with files.open_binary(request.url) as file:
            try:
                return _from_frame(name, parquet.ParquetFile(file).read().to_pandas())
            except ArrowException as error:
                raise InputError(f"{name} is damaged or not a Parquet file: {error}") from None
    try:
        return _run(name, None, np.asarray(load(request.url, key=key)))
    except InputError as error:
        raise InputError(str(error).replace("--key", "--found-key")) from None


def _read_text(request: Request) -> Run:
    head = islice(text.lines(request), _TITLE_LINES)
    titles = next((at for at, line in enumerate(head) if _places(re.split("[\t;,]", line))), 0)

    def lines() -> Iterator[str]:
        return ("\n" if at < titles or is_remark(line) else line for at, line in enumerate(text.lines(request)))

    name, first = request.name, next((line for line in lines() if line.strip()), "")
    if not first:
        raise InputError(f"{name} holds no results.")
    is_spaced = len(first.split()) == len(_TREC_HEADER) and first.split()[1] in ("Q0", "q0", "0")
    marks = (mark for mark in "\t;," if mark in first and not is_spaced)
    separator = request.options.separator or next(marks, " ")
    rows: Iterator[tuple[int, list[str]]] = (
        (line, [cell.strip() for cell in cells]) for line, cells in records(lines(), separator, name)
    )
    line, header = next(rows)
    if len(header) == len(_TREC_HEADER) and (
        header[1].upper() == "Q0" or (header[1] == "0" and not header[5].isdecimal())
    ):
        # Its first line may be a header or a result.
        if header[3].isdecimal():
            rows = chain([(line, header)], rows)
        header = list(_TREC_HEADER)
    if (places := _places(header)) is None:
        raise InputError(
            f"{name} starts with {first.strip()[:60]!r}, which is no line of a run and no header. {_FORMS}"
        )

    def whole() -> Iterator[tuple[str, list[str]]]:
        for line, cells in rows:
            if len(cells) != len(header):
                raise InputError(f"{name}, line {line:,}, has {len(cells)} cell(s), and a result has {len(header)}.")
            # A spreadsheet that parts its cells by semicolons writes decimal commas.
            if separator == ";" and (score := places[3]) is not None and re.fullmatch(r"[^.,]*,[^.,]*", cells[score]):
                cells[score] = cells[score].replace(",", ".")
            yield f"{name}, line {line:,},", cells

    return _from_rows(name, places, whole())
