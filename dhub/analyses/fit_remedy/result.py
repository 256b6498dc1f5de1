"""A fitted remedy."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dhub.analyses.fit_remedy import charts, serving
from dhub.analyses.select_p import rivals
from dhub.errors import InputError
from dhub.rendering.charts import Chart
from dhub.rendering.document import (
    Charts,
    Document,
    Headline,
    Paragraph,
    Section,
    SideBySide,
    Table,
    Text,
    code,
    named,
)
from dhub.rendering.formats import distance_name, metric_name, number
from dhub.results.base import Result
from dhub.results.points import ColumnReader, PerPoint, stored_columns

if TYPE_CHECKING:
    import dask.array as da

_SHOWN_ROWS = 10


@dataclass(frozen=True, kw_only=True, repr=False)
class Remedy(Result, PerPoint):
    """What a reduction needs to know of one corpus, as `fit_remedy` returns it.

    Pass it as `reduction=` to `knn`, `audit` or `evaluate`, which then spare the fit. Where its ranking is an inner
    product in disguise, `corpus_vectors` and `query_vectors` let any vector index serve it.

    Attributes
    ----------
    reduction, metric, p
        The distance, as `fit_remedy` takes it.
    reduction_k, strength, temperature
        The reduction's parameters, with the defaults filled in. Those that it does not have are None.
    deviation : float or None
        With a temperature, the standard deviation of the distances between the corpus and the bank.
    n, d : int
        The corpus's rows and features.
    n_reference : int or None
        The rows of the bank, or None if the corpus was its own.
    query_columns : list of float or None
        What `query_vectors` appends to each query, after scaling it to length 1 if the metric is cosine.
        None if no index can serve this remedy.
    most_demoted : list of dict
        The `row`, `id` and `value` (bias or scale) of the rows that it moves down most.

    Examples
    --------
    >>> import dhub, numpy as np
    >>> corpus, bank, queries = np.random.default_rng(0).normal(1, 1, (3, 200, 32))
    >>> remedy = dhub.fit_remedy(corpus, "sinkhorn", reference=bank, metric="cosine")
    >>> scores = remedy.query_vectors(queries) @ remedy.corpus_vectors().T
    >>> best = dhub.knn(corpus, 1, queries=queries, reduction=remedy).indices[:, 0]
    >>> bool((scores.argmax(axis=1) == best).all())
    True
    """

    reduction: str
    metric: str
    p: float | None
    reduction_k: int | None
    strength: float | None
    temperature: float | None
    deviation: float | None
    n: int
    d: int
    n_reference: int | None
    query_columns: list[float] | None
    most_demoted: list[dict[str, Any]]

    @property
    def bias(self) -> da.Array | None:
        """What csls, nnn, inverted_softmax and sinkhorn add to each row's distance; None for the others."""
        return self._array("bias")

    @property
    def scale(self) -> da.Array | None:
        """Each row's scale under ls and nicdm, whose root its distance is divided by; None for the others."""
        return self._array("scale")

    def corpus_vectors(self, X: object = None) -> da.Array:
        """The rows to put into a vector index, in place of the corpus's.

        Parameters
        ----------
        X : like `fit_remedy`'s, optional
            The corpus, if it has moved since the fit or is a sparse matrix in memory. Its content is checked.

        Returns
        -------
        dask.array.Array
            In float32, and wider than the corpus by the length of `query_columns`. Search it by inner product.

        Examples
        --------
        >>> import dhub, numpy as np
        >>> corpus, bank = np.random.default_rng(0).normal(1, 1, (2, 200, 32))
        >>> dhub.fit_remedy(corpus, "nnn", reference=bank, metric="cosine").corpus_vectors().shape
        (200, 34)
        """
        return serving.lazy(serving.corpus(self._stored, X))

    def query_vectors(self, queries: object) -> da.Array:
        """The rows to search an index of `corpus_vectors` with, in place of the queries.

        Parameters
        ----------
        queries : like `fit_remedy`'s X
            A row for each query. A single vector is one query.

        Returns
        -------
        dask.array.Array
            In float32. A server needs no dhub to make them: see `query_columns`.

        Examples
        --------
        >>> import dhub
        >>> remedy = dhub.fit_remedy([[1, 0], [1, 1]], "sinkhorn", reference=[[2, 1]], metric="cosine")
        >>> remedy.query_vectors([[0, 5]]).compute().tolist()
        [[0.0, 1.0, 1.0, 0.0]]
        """
        return serving.lazy(serving.queries(self._stored, queries))

    def write_vectors(
        self,
        path: str | os.PathLike[str],
        *,
        queries: object = None,
        query_ids: object = None,
        X: object = None,
        overwrite: bool = False,
        scratch: str | os.PathLike[str] | None = None,
    ) -> None:
        """Write `corpus_vectors`, or `query_vectors`, without holding them in memory.

        Parameters
        ----------
        path : str or path
            Its ending chooses the form: .npy, .zarr, or .parquet with the columns `id` and `vector`.
        queries : like `fit_remedy`'s X, optional
            Write the vectors of these queries instead of the corpus's.
        query_ids : array, column name or path, optional
            A name for each query, which Parquet keeps.
        X : like `fit_remedy`'s, optional
            As for `corpus_vectors`.
        overwrite : bool, default False
            Replace a file or zarr array at `path`.
        scratch : str or path, optional
            Where an input that cannot be read in place is staged. A temporary folder by default.

        Returns
        -------
        None

        Examples
        --------
        >>> import dhub, numpy as np
        >>> corpus, bank = np.random.default_rng(0).normal(1, 1, (2, 200, 32))
        >>> dhub.fit_remedy(corpus, "nnn", reference=bank, metric="cosine").write_vectors("index.npy")
        >>> np.load("index.npy").shape
        (200, 34)
        """
        serving.write(self._stored, path, X, queries, query_ids, overwrite, scratch)

    @property
    def _value_name(self) -> str | None:
        return next((name for name in ("bias", "scale") if self._stored.array(name)), None)

    def _point_columns(self) -> tuple[int, dict[str, ColumnReader]]:
        if self._value_name is None:
            raise InputError(serving.why_no_table(self.reduction))
        return self.n, stored_columns(self._stored, bias="bias", scale="scale")

    def _settings(self) -> str:
        values = {"reduction_k": self.reduction_k, "strength": self.strength, "temperature": self.temperature}
        return ", ".join(f"{name} {number(value)}" for name, value in values.items() if value is not None)

    def _sentences(self) -> list[str]:
        bank = "the corpus itself" if self.n_reference is None else f"a bank of {self.n_reference:,} queries"
        settings = self._settings() and f", with {self._settings()}"
        found = [f"It was fitted to {self.n:,} rows against {bank}{settings}."]
        if self._value_name:
            formula = "distance + bias" if self._value_name == "bias" else "distance / √scale"
            found.append(f"It ranks the rows by {formula}.")
        if self.query_columns is None:
            return [*found, serving.why_not(self.reduction, metric_name(self.metric, self.p))]
        columns = " and ".join(f"{value:.9g}" for value in self.query_columns)
        prepare = "scale each query to length 1 and append" if self.metric == "cosine" else "extend each query by"
        width = self.d + len(self.query_columns)
        return [
            *found,
            f"A vector index can serve it: fill it with the {width:,} columns that --vectors writes "
            f"(corpus_vectors), {prepare} {columns}, and search by inner product.",
        ]

    def _charts(self) -> list[Chart]:
        return [charts.per_row(name, self._stored.summary["histogram"])] if (name := self._value_name) else []

    def _document(self) -> Document:
        unproven: Text = [
            "A fit does not show that search improves. ",
            code("dhub evaluate"),
            " measures that on judged queries.",
        ]
        rows = [(named(row["row"], row["id"]), number(row["value"])) for row in self.most_demoted[:_SHOWN_ROWS]]
        demoted = Table(("moved down most", str(self._value_name)), rows)
        return Document(
            "A fitted remedy",
            f"{self.n:,} rows, {self.d:,} features",
            Headline(
                f"A remedy: {self.reduction} over {distance_name(self.metric, self.p)}",
                [*map(Paragraph, self._sentences()), Paragraph(unproven)],
            ),
            [
                rivals.glossary([self.reduction]),
                Section("What it does to the rows", [SideBySide([[Charts(self._charts)], [demoted]])])
                if rows
                else None,
            ],
        )
