"""Lines of text files, and which text format they show."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from dhub.errors import InputError
from dhub.storage import files
from dhub.storage.inputs.cells import is_number
from dhub.storage.inputs.checks import MAX_LINE_CHARACTERS, EmptyError, decoding
from dhub.storage.inputs.contents import Request

_Item = TypeVar("_Item")
_Parsed = TypeVar("_Parsed")
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 2**19


class LongLineError(InputError):
    """A line is past the limit."""


def blocks(request: Request, size: int, first_line: int = 1) -> Generator[tuple[int, str], None, None]:
    """Whole lines of about `size` characters in all, and the first one's number, from a file that may be compressed."""
    encoding, number = request.options.encoding or "utf-8", 1
    with files.open_binary(request.url, compression="infer") as raw, decoding(request.name):
        text = io.TextIOWrapper(raw, encoding)
        try:
            while block := text.read(size if number >= first_line else 0) + (
                rest := text.readline(MAX_LINE_CHARACTERS + 1)
            ):
                if len(rest) > MAX_LINE_CHARACTERS:
                    last = number + block.count("\n", 0, -1)
                    raise LongLineError(
                        f"{request.name}, line {last:,}, is longer than the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters."
                    )
                if (at := block.find("\0")) >= 0:
                    last = number + block.count("\n", 0, at)
                    raise InputError(
                        f"{request.name}, line {last:,}, holds a zero byte, so it is not {encoding} text. "
                        "Name its --format, or its --encoding (such as utf-16-le)."
                    )
                if number >= first_line:
                    yield number, block.removeprefix("\ufeff") if number == 1 else block
                number += block.count("\n") if size else 1
        except UnicodeError as error:
            raise InputError(
                f"{request.name} is not {encoding} text, at or after line {number:,}. "
                "Name its --encoding (such as cp1252 or utf-16), or its --format if it is binary."
            ) from error


def parsed(pieces: Iterator[_Item], parse: Callable[[_Item], _Parsed]) -> Iterator[_Parsed]:
    """In order. Arrow parses one piece while this thread writes the last and reads the next."""
    with ThreadPoolExecutor(1) as pool:
        waiting: list[Future[_Parsed]] = []
        for piece in pieces:
            waiting.append(pool.submit(parse, piece))
            if len(waiting) > 1:
                yield waiting.pop(0).result()
        yield from (future.result() for future in waiting)


def lines(request: Request) -> Generator[str, None, None]:
    """Each line with its newline."""
    return (line for _, line in blocks(request, 0))


def first(items: Iterator[_Item], size_of: Callable[[_Item], int]) -> list[_Item]:
    """The first lines or rows, from which a layout is judged. Blank ones have size 0."""
    head, size, filled = [], 0, 0
    for item in items:
        head.append(item)
        size, filled = size + (own := size_of(item)), (filled + 1 if own else filled)
        if (filled >= _SAMPLE_LINES or size > _SAMPLE_CHARACTERS) and (filled >= 12 or size > MAX_LINE_CHARACTERS):
            break
    return head


def sample(request: Request) -> list[str]:
    head = first(lines(request), lambda line: len(line.strip()))
    if not any(map(str.strip, head)):
        raise EmptyError(f"{request.name} is empty: it has 0 rows.")
    return head


def batches(request: Request) -> Iterator[list[tuple[int, str]]]:
    """Numbered lines in groups that stay within a block's size once split into strings."""
    batch, size = [], 0
    for number, line in enumerate(lines(request), 1):
        batch.append((number, line))
        size += len(line) + 16
        if size > request.block_bytes // 8:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def tokens(line: str) -> list[str]:
    """Split on spaces and tabs only: other white space can be part of a word."""
    parts = line.strip(" \t\n").replace("\t", " ").split(" ")
    return [part for part in parts if part] if "" in parts else parts


def word2vec_header(rows: list[list[str]]) -> tuple[int, int] | None:
    """The counts of words and features, if the first line gives them."""
    if len(rows[0]) != 2 or not all(re.fullmatch(r"[0-9]{1,18}", part) for part in rows[0]):
        return None
    return int(rows[0][0]), int(rows[0][1])


def format_by_lines(request: Request) -> str:
    options = request.options
    if options.separator or options.decimal or options.header is not None:
        return "csv"
    if re.search(r"\.json(\.\w+)?$", request.name.lower()):
        return "jsonl"
    head = [line for line in sample(request) if line.strip()]
    if re.match(r'\s*(\[\s*)?(\{\s*"[^"]*"\s*:|[{\[]\s*$)', head[0]):
        return "jsonl"
    if len(head) == 1 and head[0].startswith("[["):
        return "jsonl"
    if next((line for line in head if line[0] != "%"), "").lower().startswith("@relation"):
        return "arff"
    if options.drop or options.keep:
        return "csv"
    rows = [row for row in map(tokens, head) if row]
    pairs = [row[1:2] or row for row in rows if not row[0].startswith("#") and (len(row) > 1 or ":" in row[0])]
    if _mostly(bool(re.fullmatch(r"(\d+|qid):[^:,;]+", cell)) for (cell,) in pairs):
        return "libsvm"
    counts = word2vec_header(rows)
    body = rows[1:] if counts else rows
    if counts and counts[1] > 1 and body and len(body[0]) == counts[1] + 1:
        return "words"
    if body and _is_word_line(body[0]) and _mostly(not is_number(row[0]) for row in body):
        return "words"
    return "csv"


def _is_word_line(row: list[str]) -> bool:
    numbered_header = row[1:] == [str(column) for column in range(len(row) - 1)]
    return not numbered_header and all(is_number(cell) and "," not in cell for cell in row[1:])


def _mostly(facts: Iterable[bool]) -> bool:
    found = list(facts)
    return 2 * sum(found) > len(found)
