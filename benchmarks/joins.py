"""What joining labels by id costs: in order, in another order, and against reading the two files.

python -m benchmarks.joins [ROWS]
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_REPEATS = 3


def _write(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    numbers = pc.utf8_lpad(pa.array(rng.permutation(rows)).cast(pa.string()), 12, "0")
    ids = pc.binary_join_element_wise("document", numbers, "-")
    vectors = pa.FixedSizeListArray.from_arrays(rng.standard_normal(8 * rows, np.float32), 8)
    pq.write_table(pa.table({"id": ids, "vector": vectors}), folder / "corpus.parquet")
    labels = pa.table({"id": ids, "label": rng.integers(0, 10, rows)})
    pq.write_table(labels, folder / "ordered.parquet")
    pq.write_table(labels.take(rng.permutation(rows)), folder / "shuffled.parquet")


def _convert(folder: Path, *flags: str) -> tuple[float, float]:
    """The least CPU seconds and the largest resident megabytes of a few runs."""
    words = ["-m", "dhub", "convert", "corpus.parquet", "out.zarr", "--ids", "id", "--memory", "1GB", "--overwrite"]
    seconds, peaks = [], []
    for _ in range(_REPEATS):
        process = subprocess.Popen([sys.executable, *words, *flags], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"dhub failed with {flags}.")
        seconds.append(usage.ru_utime + usage.ru_stime)
        peaks.append(usage.ru_maxrss / 1000)
    return min(seconds), max(peaks)


def main() -> None:
    rows = int(sys.argv[1]) if sys.argv[1:] else 5_000_000
    with tempfile.TemporaryDirectory() as name:
        # A child inherits its parent's peak size, so the files are made in a process of their own.
        making = f"import pathlib, benchmarks.joins as b; b._write(pathlib.Path({name!r}), {rows})"
        subprocess.run([sys.executable, "-c", making], check=True)
        print(f"dhub convert of {rows:,} rows with ids of 21 characters, and their labels")
        for title, flags in (
            ("both files read, and not joined", ["--labels", "shuffled.parquet", "--join", "position"]),
            ("labels in the same order", ["--labels", "ordered.parquet"]),
            ("labels in another order", ["--labels", "shuffled.parquet"]),
        ):
            seconds, peak = _convert(Path(name), *flags)
            print(f"{title:34}{seconds:6.1f} s{peak:6.0f} MB")


if __name__ == "__main__":
    main()
