"""Relevance judgements, from whatever form they are given in."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from dhub.errors import InputError, NotFoundError
from dhub.storage import files
from dhub.storage.inputs import text
from dhub.storage.inputs.cells import decimal_marks, is_missing, is_number, to_number
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.ids import id_text
from dhub.storage.inputs.joins import RowNames
from dhub.storage.inputs.layout import records
from dhub.storage.inputs.memory import is_a
from dhub.storage.inputs.options import ReadOptions
from dhub.storage.inputs.records import TextRecord
from dhub.storage.inputs.stored import binary_format
from dhub.storage.inputs.vectors import read_named, read_vector
from dhub.storage.locations import absolute, redact

_MEMORY, _HEAD_LINES = 2**28, 50
#: What headers call the query, the document and the grade, in lower case and without punctuation.
_COLUMNS = tuple(
    map(
        re.compile,
        (
            "qid|(query|topic|question)(id|no)?",
            "[dp]id|(corpus|doc|document|passage)(id|no)?",
            "score|rel|relevance|relevant|grade|label|judge?ment|rating",
        ),
    )
)
_FORMS = "TREC's has the columns query, 0, document and grade, and BEIR's query-id, corpus-id and score"
#: A query, a document, a grade, and where they stand.
_Judgement = tuple[Any, Any, Any, str]


@dataclass(frozen=True)
class Qrels:
    """Either `graded`, by ids as text, or `answers`, the one right document of each query in turn."""

    name: str
    graded: dict[str, dict[str, float]] | None = None
    answers: np.ndarray | None = None
    #: How `answers` name their queries, if they do.
    names: Sequence[RowNames] = ()
    #: The user's `join`.
    join: str | None = None

    @property
    def digest(self) -> str:
        content: object = self.graded if self.answers is None else self.answers.tolist()
        if self.names or self.join:
            content = [content, self.join, [each.values.tolist() for each in self.names]]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def read_qrels(value: Any, options: ReadOptions) -> Qrels:
    return replace(_read(value, options), join=options.join)


def _read(value: Any, options: ReadOptions) -> Qrels:
    if isinstance(value, str | os.PathLike):
        return _read_file(Request(absolute(value), redact(value), options, _MEMORY))
    if isinstance(value, Mapping):
        return _graded("qrels", _from_mapping(value, "qrels"))
    if is_a(value, "pandas", "DataFrame") and value.shape[1] > 1:
        return _graded("qrels", _from_frame(value, "qrels"))
    answers, names = read_named(value, "qrels")
    return Qrels("qrels", answers=answers, names=names)


def _read_file(request: Request) -> Qrels:
    name, key = request.name, request.options.key
    if not files.exists(request.url):
        raise NotFoundError(f"{name} does not exist (given as qrels).")
    is_json = re.search(r"\.(jsonl?|ndjson)(\.gz|\.bz2|\.xz)?$", name.lower())
    found = None if is_json else binary_format(request.url, name, request.options)
    if found in (None, "csv") and key is not None:
        raise InputError(f"--qrels-key {key} does not apply: {name} is text.")
    if is_json:
        return _graded(name, _from_json(request))
    if found in (None, "csv"):
        return _read_text(request)
    if found == "parquet" and key is None:
        return _read_parquet(request)
    if found == "npy" and key is None:
        return Qrels(name, answers=read_vector(request.url, "qrels"))
    from dhub.storage.inputs.dataset import load

    try:
        return Qrels(name, answers=read_vector(np.asarray(load(request.url, key=key)), f"qrels in {name}"))
    except InputError as error:
        raise InputError(str(error).replace("--key", "--qrels-key")) from None


def _read_parquet(request: Request) -> Qrels:
    from pyarrow import ArrowException, parquet

    name = request.name
    with files.open_binary(request.url) as file:
        try:
            frame = parquet.ParquetFile(file).read().to_pandas()
        except ArrowException as error:
            raise InputError(f"{name} is damaged or not a Parquet file: {error}") from None
    if frame.shape[1] == 1:
        answers, names = read_named(frame, f"qrels in {name}")
        return Qrels(name, answers=answers, names=names)
    return _graded(name, _from_frame(frame, name))


def _graded(name: str, entries: Iterable[_Judgement]) -> Qrels:
    graded: dict[str, dict[str, float]] = {}
    for query, document, given, place in entries:
        for what, value in (("query", query), ("document", document), ("grade", given)):
            if value is None or type(value).__name__ == "NAType" or value != value or value == "":
                raise InputError(f"{place} has no {what}.")
        grade = _grade(given, place)
        if (earlier := graded.setdefault(id_text(query), {}).setdefault(id_text(document), grade)) != grade:
            raise InputError(
                f"{place} grades document {id_text(document)!r} with {grade:g} for query {id_text(query)!r}, "
                f"and an earlier entry with {earlier:g}. Keep one."
            )
    if not graded:
        raise InputError(f"{name} holds no judgements.")
    return Qrels(name, graded)


def _grade(given: Any, place: str) -> float:
    if isinstance(given, str):
        grade = to_number(given, "," if "," in given and "," in decimal_marks(given) else ".")
    else:
        grade = float(given) if isinstance(given, int | float | np.number | np.bool_) else np.nan
    if not np.isfinite(grade):
        raise InputError(f"{place} has the grade {str(given)[:40]!r}, which is not a number.")
    return grade


def _from_mapping(qrels: Mapping[Any, Any], name: str) -> Iterator[_Judgement]:
    """A query's documents may also be a list, or just one, which then have the grade 1."""
    for query, documents in qrels.items():
        if not isinstance(documents, Mapping):
            several = np.iterable(documents) and not isinstance(documents, str | bytes)
            documents = dict.fromkeys(documents if several else [documents], 1)
        for document, grade in documents.items():
            yield query, document, grade, f"{name}, query {id_text(query)!r},"


def _places(names: Sequence[Any]) -> list[int] | None:
    """Where a header has the query, the document and, if at all, the grade."""
    plain = [re.sub("[^a-z]", "", str(name).lower()) for name in names]
    # Beside query_id, a column called query holds the text.
    order = sorted(range(len(plain)), key=lambda at: not plain[at].endswith(("id", "no")))
    found = [next((at for at in order if pattern.fullmatch(plain[at])), -1) for pattern in _COLUMNS]
    # Beside a column of judgements, a score is the search's own.
    found[2] = next((at for at in order if plain[at] != "score" and _COLUMNS[2].fullmatch(plain[at])), found[2])
    return None if -1 in found[:2] else [at for at in found if at >= 0]


def _header_places(names: Sequence[Any], name: str) -> list[int]:
    places = _places(names)
    if places is None or (len(places) == 2 and len([each for each in names if str(each).strip()]) > 2):
        raise InputError(
            f"{name} has the columns {listed([str(each) for each in names])}. "
            "Name the query's, the document's and the grade's query-id, corpus-id and score."
        )
    grades = [str(each) for each in names if _COLUMNS[2].fullmatch(str(each).lower()) and str(each).lower() != "score"]
    if len(grades) > 1:
        raise InputError(f"{name} has the columns {listed(grades)}, each of which may hold the grades. Keep one.")
    return places


def _from_frame(frame: Any, name: str) -> Iterator[_Judgement]:
    rows = frame.iloc[:, _header_places(list(frame.columns), name)].itertuples(index=False, name=None)
    for at, (query, document, *grade) in enumerate(rows):
        yield query, document, grade[0] if grade else 1, f"{name}, row {at:,},"


def _json(written: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(written)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {first_line + error.lineno - 1:,}, is not valid JSON: {error.msg}.") from None


def _from_json(request: Request) -> Iterator[_Judgement]:
    """One object of objects, or objects that each hold a judgement, in a list or one to a line."""
    lines = list(text.lines(request))
    if ".json" in re.findall(r"\.\w+", request.name.lower())[-2:]:
        found = _json("".join(lines), request.name, 1)
    else:
        found = [_json(line.rstrip(), request.name, number) for number, line in enumerate(lines, 1) if line.strip()]
    if isinstance(found, Mapping):
        yield from _from_mapping(found, request.name)
        return
    for at, entry in enumerate(found if isinstance(found, list) else [found], 1):
        if not isinstance(entry, Mapping):
            raise InputError(f"{request.name}, entry {at:,}, is not an object with query-id, corpus-id and score.")
        query, document, *grade = (list(entry.values())[place] for place in _header_places(list(entry), request.name))
        yield query, document, grade[0] if grade else 1, f"{request.name}, entry {at:,},"


def is_remark(line: str) -> bool:
    return not line.strip(' \t\n,;|"') or re.match("#[ #\n]|```", line) is not None or line.lower().startswith("sep=")


def _rows(lines: Iterable[str], separator: str, name: str, quoted: bool) -> Iterator[TextRecord]:
    kept = ("\n" if is_remark(line) else line for line in lines)
    for line, cells in records(kept, separator, name, quoted):
        cells = [cell.strip() for cell in cells]
        while not cells[-1]:
            cells.pop()
        yield TextRecord(line, cells)


def _separator(request: Request) -> str:
    """TREC files mix tabs and spaces, so any other separator must give most lines the same columns and a grade."""
    head = [line for line in islice(text.lines(request), _HEAD_LINES) if not is_remark(line)]
    if all(len(words) == 4 and words[1] in ("0", "Q0") for words in map(str.split, head)):
        return " "
    for mark in "\t;,|":
        marked = [line.strip(f'{mark}" \n').split(mark) for line in head if mark in line]
        graded = [cells for cells in marked if len(cells) > 2 and is_number(cells[-1].strip('" '))]
        if 2 * len(graded) > len(head) or any(map(_places, marked[:10])):
            return mark
    return next((mark for mark in "\t;," if head and all(line.count(mark) == 1 for line in head)), " ")


def _read_text(request: Request) -> Qrels:
    name = request.name
    separator = request.options.separator or _separator(request)
    first = next((line.split() for line in text.lines(request) if not is_remark(line)), [])
    if separator == " " and len(first) == 4 and first[1] in ("0", "Q0"):  # TREC knows no quoting
        lines = enumerate(text.lines(request), 1)
        rows: Iterator[TextRecord] = (TextRecord(at, text.tokens(line)) for at, line in lines if not is_remark(line))
    else:
        rows = _rows(text.lines(request), separator, name, quoted=separator != "\t")
    head = list(islice(rows, _HEAD_LINES))
    if not head:
        raise InputError(f"{name} holds no judgements.")
    header = next((at for at, row in enumerate(head) if _places(row.cells)), None)
    widths = [len(row.cells) for row in head]
    width = max(set(widths), key=lambda each: (widths.count(each), each))
    if header is not None:
        places, width, head = _header_places(head[header].cells, name), widths[header], head[header + 1 :]
    elif width == 1:
        return Qrels(name, answers=_answers([*head, *rows], name))
    elif width > 4:
        raise InputError(f"{name} has {width} columns, as a run has, and no header. Of judgements, {_FORMS}.")
    elif width == 2:
        raise InputError(f"{name} has 2 columns and no header. Give it the header query-id, corpus-id; or {_FORMS}.")
    else:
        places = [0, 1, 2] if width == 3 else [0, 2, 3]
        # The collections of the SMART system, such as CISI and CACM, have the columns query, document, 0 and 0.
        if width == 4 and not any(to_number(cell) for row in head for cell in row.cells[2:]):
            places = [0, 1]
        if widths[0] == width and not any(map(is_number, head[0].cells)):
            _header_places(head[0].cells, name)
    return _graded(name, _from_rows(chain(head, rows), places, width, name, exact=header is None))


def _from_rows(
    rows: Iterable[TextRecord], places: list[int], width: int, name: str, exact: bool
) -> Iterator[_Judgement]:
    for line, cells in rows:
        place = f"{name}, line {line:,},"
        if len(cells) > width or len(cells) < (width if exact else max(places) + 1):
            raise InputError(f"{place} has {len(cells)} cell(s), and a judgement there has {width}.")
        if not exact and _places(cells) == places:  # the header again, where files were joined
            continue
        yield cells[places[0]], cells[places[1]], cells[places[2]] if places[2:] else 1, place


def _answers(rows: list[TextRecord], name: str) -> np.ndarray:
    if wide := next((row for row in rows if len(row.cells) > 1), None):
        raise InputError(f"{name}, line {wide.line:,}, has {len(wide.cells)} cells, and the other lines one document.")
    cells = [row.cells[0] for row in rows]
    is_word = re.fullmatch("[A-Za-z_-]+", cells[0]) and not is_missing(cells[0])
    if is_word and (all(map(is_number, cells[1:])) or _places(["qid", cells[0]])):
        del cells[0]
    if all(map(is_number, cells)) and not any(re.match("0[0-9]", cell) for cell in cells):
        return read_vector([int(cell) if cell.isdecimal() else to_number(cell) for cell in cells], f"qrels in {name}")
    return np.array(cells, object)
