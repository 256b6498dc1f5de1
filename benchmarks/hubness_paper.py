"""Flexer and Schnitzer's (2015) Splice and Dexter rows, beside dhub's.

    python -m benchmarks.hubness_paper FOLDER

FOLDER holds LIBSVM's splice_scale and the UCI repository's dexter_train.data and dexter_train.labels.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_file

import dhub
from dhub.rendering import terminal
from dhub.rendering.document import Table

COLUMNS = {
    "euclidean": "ℓ2",
    "best_lp": "best p",
    "lp_by_antihubs": "by anti-hubs",
    "lp_by_hubs": "by hubs",
    "mp": "MP",
    "ls": "LS",
    "snn": "SNN",
}
PUBLISHED = {
    "Splice": ["5.6", "69.4", "0.5: 77.7", "0.25: 77.5", "0.25: 77.5", "77.2", "77.9", "69.3"],
    "Dexter": ["2.9", "64.3", "1.75: 77.3", "2: 64.3", "2.25: 52.0", "68.0", "70.3", "66.0"],
}
NOTES = """
Accuracy is leave-one-out with 5 neighbours, in percent, with ties going to the lower index.
The paper labels its skewness k = 5, but k = 1 is what comes close.
Dexter's published accuracies are what the same lists give when -1 is predicted whenever any neighbour is -1.
dhub takes a majority vote."""


def splice(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    x, labels = load_svmlight_file(str(folder / "splice_scale"))
    return x.toarray(), labels


def dexter(folder: Path) -> tuple[csr_matrix, np.ndarray]:
    lines = (folder / "dexter_train.data").read_text().splitlines()
    cells = [(row, *map(int, cell.split(":"))) for row, line in enumerate(lines) for cell in line.split()]
    rows, words, counts = np.transpose(cells)
    return csr_matrix((counts, (rows, words - 1)), (len(lines), 20_000)), np.loadtxt(folder / "dexter_train.labels")


def measured(x: np.ndarray | csr_matrix, labels: np.ndarray) -> list[str]:
    skewness = dhub.hubness(dhub.knn(x, 1, ties="index")).skewness
    table = dhub.compare(x, labels, ties="index")
    return [
        f"{skewness:.2f}",
        *((f"{table.p[name]:g}: " if "lp" in name else "") + f"{100 * table.accuracy[name]:.1f}" for name in COLUMNS),
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder, rows = parser.parse_args(arguments).folder, []
    for name, read in (("Splice", splice), ("Dexter", dexter)):
        try:
            data = read(folder)
        except FileNotFoundError as error:
            parser.error(str(error))
        rows += [(f"{name}, published", *PUBLISHED[name]), (f"{name}, dhub", *measured(*data))]
    print(*terminal.table(Table(("data", "skewness", *COLUMNS.values()), rows)), NOTES, sep="\n")


if __name__ == "__main__":
    main()
