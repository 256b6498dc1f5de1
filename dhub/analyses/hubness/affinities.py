"""Whether a sparse graph's values are affinities, where larger is nearer, and not the distances they should be."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SAMPLE_ROWS, _SAMPLE_EDGES = 400, 64
#: Standard errors above chance.
_EVIDENCE = 3

MESSAGE = (
    "The graph seems to hold affinities, where larger is nearer, and dhub takes the smallest values as the nearest. "
    "Pass distances, such as scanpy's obsp['distances'], or negate the affinities: hubness(-graph)."
)


def holds_affinities(graph: csr_array) -> bool:
    graph = graph.tocsr()
    if graph.shape[0] != graph.shape[1] or not graph.nnz:
        return False
    # UMAP, and so scanpy, gives each point's nearest neighbour a weight of 1, and both ends of an edge the same.
    largest = np.maximum.reduceat(graph.data, graph.indptr[:-1][np.diff(graph.indptr) > 0])
    like_umap = np.allclose(largest, 1) and np.isclose(graph.data, 1).mean() < 0.9 and abs(graph - graph.T).max() < 1e-6
    return _agreement(graph) > (-_EVIDENCE if like_umap else _EVIDENCE)


def _agreement(graph: csr_array) -> float:
    """By how many standard errors a row's larger values go with more shared neighbours. Near points share more."""
    scores = []
    for row in range(0, graph.shape[0], -(-graph.shape[0] // _SAMPLE_ROWS)):
        span = slice(*graph.indptr[row : row + 2])
        own = graph.indices[span]
        step = -(-len(own) // _SAMPLE_EDGES) or 1
        others, values = own[::step], graph.data[span][::step].astype(np.float64)
        theirs = graph[others]
        counts = np.r_[0, np.cumsum(np.isin(theirs.indices, own))]
        shared = np.diff(counts[theirs.indptr])
        concordance = (np.sign(values - values[:, None]) * np.sign(shared - shared[:, None])).sum()
        scores.append(np.sign(concordance))
    return float(np.sum(scores) / max(int(np.count_nonzero(scores)), 1) ** 0.5)
