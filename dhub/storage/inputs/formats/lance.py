"""The latest version of a Lance data set, such as a table of LanceDB's, without its deleted rows."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from dhub.extras import require
from dhub.storage.inputs.checks import decoding
from dhub.storage.inputs.contents import Contents, Request
from dhub.storage.inputs.formats.parquet import arrow_damage
from dhub.storage.inputs.tabular.table import InputTable, head_of, read_table
from dhub.storage.locations import redact

lance = require("lance", "lance", "A Lance data set")


def open_table(request: Request) -> InputTable:
    with decoding(request.name, *arrow_damage(request)):
        data = lance.dataset(redact(request.url))  # it takes credentials from the environment
    names = data.schema.names

    def batches(positions: list[int], rows: int) -> Iterator[list[pa.Array]]:
        quoted = {f"c{at}": f"`{names[at]}`" for at in positions}
        with decoding(request.name, *arrow_damage(request)):
            # One scan of all rows would read whole pages, and a page may hold a whole column.
            for start in range(0, data.count_rows(), rows):
                yield data.to_table(quoted, offset=start, limit=rows, scan_in_order=True).columns

    return InputTable("lance", names, head_of(data.schema, batches), batches)


def read(request: Request) -> Contents:
    return read_table(open_table(request), request)
