"""Peak memory of `dhub convert` on a large Parquet file.

python -m benchmarks.convert [--gigabytes 4] [--layout list|columns] [--group-rows N]

The file and the store are written to the temporary folder and removed afterwards.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FEATURES = 768


def write_parquet(path: Path, rows: int, layout: str, group_rows: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)

    def table(start: int) -> pa.Table:
        count = min(group_rows, rows - start)
        values = rng.random(count * FEATURES, np.float32)
        if layout == "list":
            columns = {"embedding": pa.FixedSizeListArray.from_arrays(values, FEATURES)}
        else:
            columns = {f"f{at}": column for at, column in enumerate(values.reshape(FEATURES, count))}
        return pa.table({"id": np.arange(start, start + count), **columns})

    with pq.ParquetWriter(path, table(rows).schema) as writer:
        for start in range(0, rows, group_rows):
            writer.write_table(table(start), row_group_size=group_rows)


def peak_bytes(command: list[str]) -> int:
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit("The conversion failed.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--layout", choices=["list", "columns"], default="list")
    parser.add_argument("--group-rows", type=int, default=2**20, help="default: pyarrow's, 3.2 GB a row group")
    arguments = parser.parse_args()
    rows = int(arguments.gigabytes * 1e9 / (4 * FEATURES))

    with tempfile.TemporaryDirectory(prefix="dhub-benchmark-") as folder:
        source, out = Path(folder, "data.parquet"), Path(folder, "data.zarr")
        # A child inherits its parent's peak, so the large writer gets a process of its own.
        writer = multiprocessing.Process(
            target=write_parquet, args=(source, rows, arguments.layout, arguments.group_rows)
        )
        writer.start()
        writer.join()
        if writer.exitcode:
            sys.exit("Writing the Parquet file failed.")
        dhub = str(Path(sys.executable).with_name("dhub"))
        started = time.perf_counter()
        peak = peak_bytes([dhub, "convert", str(source), str(out), "--memory", "1GB"])
        print(
            f"{source.stat().st_size / 1e9:.2f} GB, {rows:,} × {FEATURES}, layout {arguments.layout}: "
            f"{time.perf_counter() - started:.0f} s, peak resident size {peak / 1e6:.0f} MB"
        )
    if peak >= 1e9:
        sys.exit("The peak is over the budget of 1 GB.")


if __name__ == "__main__":
    main()
