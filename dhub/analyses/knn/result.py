"""Neighbour lists."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from dhub.analyses.hubness.analysis import hubness
from dhub.analyses.knn import charts
from dhub.analyses.knn.annotated import add_graph
from dhub.analyses.knn.export import export_lists
from dhub.analyses.knn.sparse import as_csr, shift_for, with_self
from dhub.rendering.charts import Chart
from dhub.rendering.document import (
    Charts,
    Deferred,
    Document,
    Headline,
    Nodes,
    Paragraph,
    Section,
)
from dhub.rendering.formats import distance_name, share
from dhub.results.base import Result

if TYPE_CHECKING:
    import dask.array as da
    import numpy as np
    from anndata import AnnData
    from scipy.sparse import csr_matrix


@dataclass(frozen=True, kw_only=True, repr=False)
class NeighborGraph(Result):
    """Neighbour lists, as `knn` returns them: one for each query, nearest first.

    The lists themselves are the lazy arrays `indices` and `distances`.

    Attributes
    ----------
    n_queries, n_corpus : int
        The number of lists, and of the rows that were searched.
    k : int
        The length of a list.
    self_join : bool
        Whether the queries are the corpus's own rows.
    metric, p, reduction, ties
        The distance and the tie rule, as `knn` takes them.
    tie_share : float
        The share of lists whose k-th value equals the next one.

    Examples
    --------
    >>> import dhub
    >>> graph = dhub.knn([0, 1, 3, 7], k=2)
    >>> graph.indices[3].compute().tolist(), graph.distances[3].compute().tolist()
    ([2, 1], [4.0, 6.0])
    """

    n_queries: int
    n_corpus: int
    k: int
    self_join: bool
    metric: str
    p: float | None
    reduction: str | None
    ties: str
    tie_share: float

    @property
    def indices(self) -> da.Array:
        """The neighbours' rows in the corpus, as a lazy array of `n_queries` × `k`."""
        return cast("da.Array", self._array("indices"))

    @property
    def distances(self) -> da.Array:
        """The distances that go with `indices`. With a reduction, they are the secondary ones."""
        return cast("da.Array", self._array("distances"))

    @property
    def exact(self) -> bool:
        """Whether the lists are exact. With `min_recall` they are only if the exact search was faster."""
        return not self._stored.approximation

    @property
    def recall(self) -> float:
        """The share of the true neighbours that the lists hold, as measured on a sample. It is 1 for exact lists."""
        return float(note["recall"]) if (note := self._stored.approximation) else 1.0

    @property
    def recall_interval(self) -> list[float]:
        """The 95% interval of `recall`."""
        return list(note["interval"]) if (note := self._stored.approximation) else [1.0, 1.0]

    def to_sparse(self, include_self: bool = True) -> csr_matrix:
        """The graph in memory, as scikit-learn's `metric="precomputed"` takes it.

        If the least distance is negative (dot, csls, dsl), twice its magnitude is added to every neighbour's distance.

        Parameters
        ----------
        include_self : bool, default True
            Start each row of a self-join with an explicit 0 for the point itself.

        Returns
        -------
        scipy.sparse.csr_matrix
            The distances, with a row for each query and a column for each row of the corpus, nearest first.

        Examples
        --------
        >>> import dhub
        >>> dhub.knn([0, 1, 3], k=1).to_sparse().toarray().tolist()
        [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 2.0, 0.0]]
        """
        indices, distances = self._lists()
        distances += shift_for(distances)
        if include_self and self.self_join:
            indices, distances = with_self(indices, distances)
        return as_csr(indices, distances, self.n_corpus)

    def add_to_anndata(self, adata: AnnData, *, key_added: str | None = None, join: str | None = None) -> None:
        """Put the graph into an AnnData, in place of `scanpy.pp.neighbors`.

        scanpy counts a cell among its own neighbours, so k = 14 is its `n_neighbors=15`.

        Parameters
        ----------
        adata : anndata.AnnData
            It gets `obsp["distances"]`, `obsp["connectivities"]` and `uns["neighbors"]`, which replace earlier ones.
            It must have the graph's rows: in any order if their ids are its `obs_names`, and else in the same order.
        key_added : str, optional
            Keep the graph under this name beside another, as scanpy does. Its tools take it as `neighbors_key`.
        join : str, optional
            "position" takes the rows in their order, whatever their ids.

        Returns
        -------
        None

        Examples
        --------
        >>> import anndata, dhub, numpy as np
        >>> adata = anndata.AnnData(np.random.default_rng(0).normal(size=(50, 8)))
        >>> dhub.knn(adata, k=14).add_to_anndata(adata)
        >>> sorted(adata.obsp)
        ['connectivities', 'distances']
        """
        add_graph(self._stored, adata, key_added, join)

    def export(
        self, path: str | os.PathLike[str], *, X: object = None, queries: object = None, overwrite: bool = False
    ) -> None:
        """Write the lists to a file that search benchmarks take as ground truth, block by block.

        Parameters
        ----------
        path : str or path
            Its ending chooses the form: .ivecs (faiss), .bin (big-ann), .ibin (USearch), .hdf5 (ann-benchmarks),
            .npy, or .parquet, which also holds the ids.
        X, queries : like `knn`'s, optional
            The vectors that were searched. Only the HDF5 form needs them, since it holds them too.
        overwrite : bool, default False
            Replace a file at `path`.

        Returns
        -------
        None

        Examples
        --------
        >>> import dhub, numpy as np
        >>> dhub.knn([0, 1, 3, 7], k=2, queries=[6]).export("truth.npy")
        >>> np.load("truth.npy").tolist()
        [[3, 2]]
        """
        export_lists(self._stored, path, None if self.reduction else self.metric, self.self_join, X, queries, overwrite)

    def _lists(self) -> tuple[np.ndarray, np.ndarray]:
        indices, distances = self._stored.whole("indices"), self._stored.whole("distances")
        assert indices is not None
        assert distances is not None
        return indices, distances

    def _hubness_nodes(self) -> Nodes:
        measured = hubness(self)
        return measured._verdict(), *measured._sections()

    def _charts(self) -> list[Chart]:
        distances = self._stored.array("distances")
        assert distances
        return [charts.by_place(distances, self.reduction or self.metric)]

    def _document(self) -> Document:
        among = "" if self.self_join else f" among {self.n_corpus:,} points"
        ties = f"{share(self.tie_share)} of the rows have a tie at place {self.k}, broken by the rule '{self.ties}'."
        notes, found = [Paragraph(ties)], f"The exact {self.k} nearest" if self.exact else f"{self.k} near"
        if self.self_join and "reference" in self._stored.manifest["inputs"]:
            notes[:0] = [
                Paragraph(
                    "The neighbours are the data's own rows, and none is a row of the reference, which only sets their "
                    "scales. To search an atlas, pass it as the data, and these rows as --queries (queries=)."
                )
            ]
        return Document(
            "Nearest neighbours",
            distance_name(self.metric, self.p, self.reduction),
            Headline(f"{found} neighbours of {self.n_queries:,} rows{among}", notes),
            [Deferred(self._hubness_nodes), Section("Distances", [Charts(self._charts)])],
        )
