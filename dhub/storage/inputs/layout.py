"""The layout of a text table, judged from its first lines: separator, header and decimal mark."""

from __future__ import annotations

import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise

from dhub.errors import InputError
from dhub.storage.inputs import text
from dhub.storage.inputs.cells import decimal_marks, holds_numbers, is_missing, is_number, is_value, is_whole
from dhub.storage.inputs.checks import EmptyError, check_features
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.records import TextRecord, records, runs_over_lines
from dhub.storage.inputs.roles import ID_NAME, LABEL_NAME
from dhub.storage.inputs.spellings import numbers_in, vector_width

_SEPARATORS = "\t;|, "


@dataclass(frozen=True)
class TextLayout:
    separator: str
    #: Whether a quotation mark can open a cell. In TSV it is sooner a word.
    quoted: bool
    #: From the header, or the positions if there is none.
    names: list[str]
    #: The first data rows.
    sample: list[TextRecord]


def find_layout(request: Request) -> TextLayout:
    # One row may run over hundreds of lines, as NumPy prints a vector.
    head = max(text.sample(request), io.StringIO(next(text.blocks(request, 2**18))[1]).readlines(), key=len)
    separator = request.options.separator or _find_separator(head)
    quoted = separator != "\t" or runs_over_lines(head, separator)
    rows = text.first(
        records(text.lines(request), separator, request.name, quoted), lambda row: sum(map(len, row.cells))
    )
    if not rows:
        raise EmptyError(f"{request.name} is empty: it has 0 rows.")
    check_features(request.name, max(len(row.cells) for row in rows) - 2, sparse=False)
    header, body = _split_header(request, rows, separator)
    if not body:
        raise EmptyError(f"{request.name} has a header and 0 rows.")
    if header is None:
        width = _usual_width(body)
        while width > 1 and not any("".join(row.cells[width - 1 :]).strip() for row in body):
            width -= 1  # rows end in a separator
        return TextLayout(separator, quoted, [str(at) for at in range(width)], body)
    names = _header_names(header)
    if len(names) + 1 == _usual_width(body) and _has_row_names(body):
        names.insert(0, "")
    # Only the first column may be an unnamed index.
    return TextLayout(separator, quoted, [name or (str(at) if at else "") for at, name in enumerate(names)], body)


def _find_separator(head: list[str]) -> str:
    """The one that yields the largest share of numbers in rows of equal width, unless it cuts up vectors or prose."""
    lines = [line for line in head if line.strip()]
    tables = {separator: _trial(lines, separator) for separator in _SEPARATORS}
    scores = {separator: _score(rows) for separator, rows in tables.items()}
    best = max(scores, key=scores.__getitem__)
    if best == "\t" and scores[best] == len(tables[best]) > 0:  # nothing but numbers, whose commas may group digits
        return best
    if not _has_header(tables[best]) or not scores[best]:
        for separator, rows in tables.items():
            # After a space, a whole number is sooner the end of a name, as in "item 3,0.5,0.25".
            if separator == " " and not (rows and re.match(r"\[|[-+]?\d*\.\d", rows[-1].cells[-1])):
                break
            headed = _has_header(rows)
            if _has_vectors(rows, any_spelling=headed) or (headed and scores[separator] and best == " "):
                return separator
    # A single column has no separator, whatever its title holds.
    return best if scores[best] > sum(map(is_number, lines[:60])) / 2 else ","


def _trial(lines: list[str], separator: str) -> list[TextRecord]:
    rows: list[TextRecord] = []
    with suppress(InputError):
        rows.extend(islice(records(lines, separator, "", separator != "\t" or runs_over_lines(lines, separator)), 60))
    return rows


def _score(rows: list[TextRecord]) -> float:
    width = _usual_width(rows) if rows else 0
    ends = [cells[:25] + cells[25:][-25:] for _, cells in rows if len(cells) == width > 1]
    with_numbers = [cells for cells in ends if any(map(is_value, cells))]
    return sum(sum(is_value(cell) or not cell for cell in cells) / len(cells) for cells in with_numbers)


def _has_header(rows: list[TextRecord]) -> bool:
    widths = Counter(len(cells) for _, cells in rows).most_common(1)
    full = (cells for _, cells in rows[:5] if 1 < len(cells) == widths[0][0])
    return any(not any(_is_datum(cell.removesuffix(",")) for cell in cells) for cells in full)


def _has_vectors(rows: list[TextRecord], any_spelling: bool) -> bool:
    """A whole line of numbers between spaces is a row of a table, and no cell."""
    width = _usual_width(rows) if rows else 0
    found = [
        any(vector_width(cell) or (any_spelling and numbers_in(cell)) for cell in cells[:25] + cells[25:][-25:])
        for _, cells in rows[:12]
        if len(cells) == width and (width > 1 or cells[0].rstrip().endswith(("]", "}", ")")))
    ]
    return 2 * sum(found) > len(found) and 2 * len(found) >= len(rows[:12])


def _is_datum(cell: str) -> bool:
    return is_value(cell) or (len(cell) > 4 and bool(vector_width(cell) or numbers_in(cell)))


def _usual_width(rows: list[TextRecord]) -> int:
    with_numbers = [row for row in rows if any(map(_is_datum, row.cells))]
    return Counter(len(row.cells) for row in with_numbers or rows).most_common(1)[0][0]


def _header_names(header: TextRecord) -> list[str]:
    names = [cell.strip() for cell in header.cells]
    while len(names) > 1 and not names[-1]:
        names.pop()
    if names[0].startswith("# "):  # numpy.savetxt
        names[0] = names[0][2:].strip()
    return names


def _has_row_names(body: list[TextRecord]) -> bool:
    """R leaves the column of row names out of the header."""
    first = [row.cells[0] for row in body]
    filled = any(row.cells[-1].strip() for row in body)
    return filled and (not holds_numbers(first) or first == [str(at + 1) for at in range(len(first))])


def _split_header(
    request: Request, rows: list[TextRecord], separator: str
) -> tuple[TextRecord | None, list[TextRecord]]:
    """The header, if any, and the data rows. Titles and comments above them are passed over."""
    if separator == " " and rows[0].cells[0] == "#":
        rows = _without_comment_marks(rows)
    wanted = request.options.header
    if wanted:
        for at, row in enumerate(rows):
            if row.line == wanted:
                return row, rows[at + 1 :]
        raise InputError(f"--header {wanted}: that line of {request.name} is blank or too far down.")
    width = _usual_width(rows)
    rows = [row for at, row in enumerate(rows) if at > 1 or not _states_size(row.cells, width)]
    full = [row for row in rows if len(row.cells) == width and any(map(_is_datum, row.cells))]
    typical = (full[1:] or full)[-30:]
    numeric = [at for at in range(width) if _is_numeric([row.cells[at] for row in typical])]
    start = next((at for at, row in enumerate(rows) if _is_data(row.cells, numeric, width)), None)
    if start is None:  # no numbers at all, which the choice of columns reports
        return (None, rows) if wanted == 0 else (rows[0], rows[1:])
    above = [row for row in rows[:start] if width == 1 or sum(bool(c.strip()) for c in row.cells) > 1]
    headers = [row for row in above if len(_header_names(row)) <= width <= len(row.cells)]
    headers = headers or [row for row in above if len(_header_names(row)) == len(_header_names(full[-1]))]
    if wanted == 0:
        return None, rows[rows.index(headers[0]) if headers else start :]
    if len(headers) > 1 and width > 1:
        raise _unclear(request, headers[-1], f"and line {headers[0].line} both look like a header")
    if headers:
        body = rows[rows.index(headers[-1]) + 1 :]
        if _is_second_header(body, numeric):
            raise _unclear(request, body[0], "may be a second header or data", otherwise=headers[-1].line)
        return headers[-1], body
    first, rest = rows[start], rows[start + 1 :]
    if _is_numbered_header(request, first, rest, numeric):
        return first, rest
    if start and len(rows[start - 1].cells) + 1 == width and _has_row_names(rows[start:]) and above:
        return rows[start - 1], rows[start:]
    if above and separator != " " and not above[-1].cells[0].startswith("#"):
        raise _unclear(request, above[-1], f"has {len(above[-1].cells)} cells and the rows have {width}")
    pairs = width == 2 and all(is_whole(cell) for row in rows[start:] for cell in row.cells)
    if start and pairs and separator == "," and not request.options.separator:
        raise InputError(
            f"{request.name}, line {first.line}: {','.join(first.cells)} may be one number or two. "
            "Pass --separator ';' for one, or --separator ',' for two."
        )
    return None, rows[start:]


def _without_comment_marks(rows: list[TextRecord]) -> list[TextRecord]:
    comments = next((at for at, row in enumerate(rows) if row.cells[0] != "#"), len(rows))
    words = [TextRecord(line, cells[1:]) for line, cells in rows[:comments] if not any(map(is_value, cells[1:]))]
    return [row for row in words[-1:] if row.cells] + rows[comments:] or rows


def _states_size(cells: list[str], width: int) -> bool:
    """Whether a line counts the rows and the features, as "60 24" does. Two columns may hold names."""
    return len(cells) == 2 and all(map(is_whole, cells)) and int(cells[1]) > 2 and 0 <= width - int(cells[1]) <= 2


def _is_second_header(body: list[TextRecord], numeric: list[int]) -> bool:
    """Whether the first row numbers the columns, as the lower level of pandas' MultiIndex does."""
    first, *rest = ([row.cells[at] for at in numeric[1:50] if at < len(row.cells)] for row in body[:30])
    return len(set(first)) > 2 and all(map(is_whole, first)) and len(rest) > 8 and not any(map(is_whole, chain(*rest)))


def _is_numeric(column: list[str]) -> bool:
    return 2 * sum(map(_is_datum, column)) > sum(not is_missing(cell) for cell in column)


def _is_data(cells: list[str], numeric: list[int], width: int) -> bool:
    """Whether a row holds values. A short or incomplete one counts, so that it is refused and not skipped."""
    if len(cells) != width:
        return 2 * sum(map(_is_datum, cells)) >= len(cells) and not cells[0].startswith("#")
    own = [cells[at].strip() for at in numeric]
    return any(map(_is_datum, own)) or (any(own) and all(map(is_missing, own)))


def _is_numbered_header(request: Request, first: TextRecord, rest: list[TextRecord], numeric: list[int]) -> bool:
    """Whether a first row with numbers in it names the columns, as pandas' 0, 1, 2 does."""
    cells = [cell.strip() for cell in first.cells]
    numbered = [at for at in numeric if at < len(cells) and is_value(cells[at])]
    words = [cells[at] for at in numeric if at < len(cells) and not _is_datum(cells[at]) and not is_missing(cells[at])]
    roles = any(ID_NAME.fullmatch(cell) or LABEL_NAME.fullmatch(cell) for cell in cells if len(cell) > 1)
    whole = bool(numbered) and all(is_whole(cells[at]) for at in numbered)
    counting = whole and [cells[at] for at in numbered] == [str(at) for at in range(len(numbered))]
    below = [row.cells[at] for row in rest[:30] for at in numbered[:50] if at < len(row.cells)]
    fractions = len(below) > 8 and not any(map(is_whole, below))
    # Beside an unnamed index, pandas' numbers may stand in any order.
    if cells[0] == "" and whole and sorted(int(cells[at]) for at in numbered) == list(range(len(numbered))):
        return True
    if counting and (roles or (fractions and len(numbered) >= 8)):
        return True
    rising = whole and len(numbered) > 2 and all(int(cells[a]) < int(cells[b]) for a, b in pairwise(numbered))
    if words or (counting and (len(numbered) > 1 or fractions)) or (rising and (fractions or roles or not cells[0])):
        raise _unclear(request, first, "may be a header or data")
    return False


def _unclear(request: Request, row: TextRecord, why: str, otherwise: int = 0) -> InputError:
    if row.cells[0].startswith("[") and any(map(is_number, row.cells[1:])):
        return InputError(f"{request.name}, line {row.line}, starts a printed array. Save it with numpy.save instead.")
    shown = ", ".join(cell[:20] for cell in row.cells[:6]) + (", ..." if len(row.cells) > 6 else "")
    return InputError(
        f"{request.name}, line {row.line} ({shown}), {why}. "
        f"Pass --header {row.line} if it names the columns, or --header {otherwise} if "
        + (f"line {otherwise} does." if otherwise else "no line does.")
    )


def find_decimal(request: Request, layout: TextLayout, columns: list[int]) -> str | None:
    """The decimal mark that the first rows prove. With None, a later comma is refused."""
    if request.options.decimal:
        return request.options.decimal
    doubtful = None
    for line, cells in layout.sample:
        for cell in (cells[at] for at in columns if at < len(cells)):
            if "," in cell or "." in cell:
                marks = decimal_marks(cell)
                if len(marks) == 1:
                    return marks[0]
                if marks and ("," in cell or layout.separator == ";"):
                    doubtful = doubtful or (line, cell.strip())
    if doubtful:
        raise InputError(
            f"{request.name}, line {doubtful[0]}: {doubtful[1]} may have a decimal mark or a thousands "
            "separator. Pass --decimal ',' or --decimal '.'."
        )
    return None
