"""A fitted remedy."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dhub.analyses.fit_remedy import charts, indexes, serving
from dhub.analyses.select_p import rivals
from dhub.engine.options import RunOptions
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
    strong,
)
from dhub.rendering.formats import distance_name, metric_name, number
from dhub.results.base import Result
from dhub.results.points import ColumnReader, PerPoint, stored_columns

if TYPE_CHECKING:
    import dask.array as da
    import numpy as np

_SHOWN_ROWS = 10


@dataclass(frozen=True, kw_only=True, repr=False)
class Remedy(Result, PerPoint):
    """What a reduction needs to know of one corpus, as `fit_remedy` returns it.

    Pass it as `reduction=` to `knn`, `audit` or `evaluate`, which then spare the fit. Where its ranking is an inner
    product in disguise, `corpus_vectors` and `query_vectors` let a vector index serve it.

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
        It is empty for whiten, and None if no index can serve this remedy.
    most_demoted : list of dict
        The `row`, `id` and `value` (bias or scale) of the rows that it moves down most.
    evidence : str or None
        What `evaluate` measured, if it recommended this remedy. Otherwise the remedy is untested.
    needs_bank : bool
        Whether it gives no vectors, because the corpus was its bank although the queries may be of another kind.
    has_new_rows : bool
        Whether its rows came after the fit, and are to stand beside the fitted ones.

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
    evidence: str | None = None
    needs_bank: bool = False
    has_new_rows: bool = False

    @property
    def mean(self) -> np.ndarray | None:
        """What whiten takes off a vector of length 1; None for the others."""
        return self._stored.whole("statistics")[0] if self.reduction == "whiten" else None

    @property
    def matrix(self) -> np.ndarray | None:
        """What whiten then multiplies it by, as `(x - mean) @ matrix`; None for the others."""
        return self._stored.whole("statistics")[1:] if self.reduction == "whiten" else None

    @property
    def bias(self) -> da.Array | None:
        """What csls, nnn, inverted_softmax and sinkhorn add to each row's distance; None for the others."""
        return self._array("bias")

    @property
    def scale(self) -> da.Array | None:
        """Each row's scale under ls and nicdm, whose root its distance is divided by; None for the others."""
        return self._array("scale")

    def corpus_vectors(self, X: object = None, *, width: int | None = None) -> da.Array:
        """The rows to put into a vector index, in place of the corpus's.

        Parameters
        ----------
        X : like `fit_remedy`'s, optional
            New rows, whose vectors then fit beside those already in the index. Or the corpus, if it has moved since
            the fit or is a sparse matrix in memory.
        width : int, optional
            Pad the vectors with zeros to this many columns, for an index that needs a divisible width.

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
        return serving.lazy(serving.corpus(self._stored, X, width)[0])

    def query_vectors(self, queries: object, *, width: int | None = None) -> da.Array:
        """The rows to search an index of `corpus_vectors` with, in place of the queries.

        Parameters
        ----------
        queries : like `fit_remedy`'s X
            A row for each query. A single vector is one query.
        width : int, optional
            As for `corpus_vectors`.

        Returns
        -------
        dask.array.Array
            In float32. A server needs no dhub to make them: see `query_columns`, or `write_arrays`.

        Examples
        --------
        >>> import dhub
        >>> remedy = dhub.fit_remedy([[1, 0], [1, 1]], "sinkhorn", reference=[[2, 1]], metric="cosine")
        >>> remedy.query_vectors([[0, 5]]).compute().tolist()
        [[0.0, 1.0, 1.0, 0.0]]
        """
        return serving.lazy(serving.queries(self._stored, queries, width)[0])

    def write_vectors(
        self,
        path: str | os.PathLike[str],
        *,
        queries: object = None,
        query_ids: object = None,
        X: object = None,
        ids: object = None,
        width: int | None = None,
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
        ids : array, column name or path, optional
            A name for each row of that X, which Parquet keeps.
        width : int, optional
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
        options = RunOptions(overwrite=overwrite, scratch=scratch)
        serving.write(self._stored, path, (X, ids), (queries, query_ids), width, options)

    def write_arrays(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write whiten's `mean` and `matrix`, with which a server needs no dhub.

        Parameters
        ----------
        path : str or path
            An .npz file.
        overwrite : bool, default False
            Replace a file that is there.

        Examples
        --------
        >>> import dhub, numpy as np
        >>> dhub.fit_remedy(np.random.default_rng(0).normal(1, 1, (200, 32)), "whiten").write_arrays("whiten.npz")
        >>> np.load("whiten.npz")["matrix"].shape
        (32, 32)
        """
        serving.write_arrays(self._stored, path, overwrite)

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

    def _fit_in_words(self) -> str:
        bank = (
            " against the corpus itself"
            if self.n_reference is None
            else f" against a bank of {self.n_reference:,} queries"
        )
        how = ("" if self.reduction == "whiten" else bank) + (self._settings() and f", with {self._settings()}")
        if self.has_new_rows:
            return f"These {self.n:,} rows are new. They fit beside the rows that it was fitted to{how}."
        return f"It was fitted to {self.n:,} rows{how}."

    def _sentences(self) -> list[str]:
        found = [self._fit_in_words()]
        if self._value_name:
            formula = "distance + bias" if self._value_name == "bias" else "distance / √scale"
            found.append(f"It ranks the rows by {formula}.")
        if self.query_columns is None:
            return [*found, serving.why_not(self.reduction, metric_name(self.metric, self.p))]
        if self.needs_bank:
            return [*found, f"It gives no vectors for an index: {serving.why_a_bank(self.reduction)}"]
        return [
            *found,
            indexes.how_to_fill(self.metric, self.d, self.query_columns),
            indexes.suited(self.query_columns),
        ]

    def _evidence(self) -> Text:
        if self.evidence:
            return [strong("Tested."), f" {self.evidence}"]
        if self.has_new_rows:
            return "Its rows are new ones, so what was measured for the fitted remedy is all that is known of it."
        kept = ["labels", "ids", "reference", "reference_key", "metric", "p", "reduction_k"]
        test = self._call.applied("evaluate", kept, queries="QUERIES", qrels="QRELS", remedies=[self.reduction])
        if "reference" not in test.arguments and self.reduction != "whiten":
            test = self._call.applied("evaluate", [*kept, "reduction"], queries="QUERIES", qrels="QRELS")
        words = " A remedy can make search worse. With judged queries in place of the capitals, this tests it: "
        return [strong("It is untested."), words, code(str(test))]

    def _how_to_test(self) -> Paragraph | None:
        """What the command that tests it cannot know, or does otherwise."""
        if self.evidence or self.has_new_rows:
            return None
        said = (
            "If the rows are chunks and the judgements name their documents, add --documents (documents=). "
            "If they name the queries by ids, give those as --query-ids (query_ids=)."
        )
        if {"strength", "temperature"} & self._call.arguments.keys():
            said += " That test does not use your settings. To score those, pass this remedy as its reduction."
        return Paragraph(said)

    def _charts(self) -> list[Chart]:
        return [charts.per_row(name, self._stored.summary["histogram"])] if (name := self._value_name) else []

    def _document(self) -> Document:
        rows = [(named(row["row"], row["id"]), number(row["value"])) for row in self.most_demoted[:_SHOWN_ROWS]]
        kind = "A" if self.evidence else "An untested"
        demoted = Table(("moved down most", str(self._value_name)), rows)
        return Document(
            "A fitted remedy",
            f"{self.n:,} rows, {self.d:,} features",
            Headline(
                f"{kind} remedy: {self.reduction} over {distance_name(self.metric, self.p)}",
                [Paragraph(self._evidence()), self._how_to_test(), *map(Paragraph, self._sentences())],
            ),
            [
                rivals.glossary([self.reduction]),
                Section("What it does to the rows", [SideBySide([[Charts(self._charts)], [demoted]])])
                if rows
                else None,
            ],
        )
