"""dhub's neighbour graphs as a scikit-learn transformer. docs/pipelines.md shows it at work."""

from __future__ import annotations

import inspect
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from dhub import defaults
from dhub.analyses.fit_remedy.compute import remedy_job
from dhub.analyses.fit_remedy.result import Remedy
from dhub.analyses.knn.analysis import knn
from dhub.analyses.knn.sparse import as_csr, shift_for, with_self
from dhub.arrays import Rows
from dhub.checks import one_of, whole_number
from dhub.declaration.analysis import DECLARED
from dhub.declaration.descriptions import descriptions_in, with_parameters
from dhub.engine.execution import execute
from dhub.engine.options import RunOptions
from dhub.errors import DhubWarning, InputError
from dhub.metrics.points import fingerprint
from dhub.search.approximate import RecallGoal
from dhub.search.reductions.choice import Fitted, choose
from dhub.search.reductions.table import MutualProximity
from dhub.search.requests import search_inputs
from dhub.storage.inputs import ArraySource

__all__ = ["KNeighborsTransformer"]


def _row_keys(X: Rows) -> np.ndarray:
    """128 bits per row that depend on its values alone, not on their type or sparsity."""
    source = ArraySource(X)
    hashes = [fingerprint(source.read(*span))[0] for span in source.spans(0, source.shape[0])]
    return np.concatenate(hashes).view("S16").ravel()


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns rows into the sparse graph of their nearest training rows, for `metric="precomputed"`.

    A row that equals a training row gets that row first, at 0, and then its neighbours in the self-join.
    Any other row is a query of `dhub.knn`.

    Parameters
    ----------
    n_neighbors : int, default 5
        How many neighbours to find.
    mode : {"distance", "connectivity"}, default "distance"
        As in scikit-learn, a row of the graph has `n_neighbors + 1` distances, or `n_neighbors` ones.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
    recall_ : float
        The measured recall of the training rows' lists, which is 1 unless `min_recall` made them approximate.
    shift_ : float
        What is added to signed values, such as those of "csls", so that none is negative.

    Examples
    --------
    >>> from dhub.sklearn import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [3]]).transform([[3], [0.25]]).indices.tolist()
    [2, 1, 0, 1]
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        mode: str = "distance",
        metric: str | None = None,
        p: float | None = None,
        reduction: str | Remedy | None = None,
        reduction_k: int = defaults.REDUCTION_K,
        min_recall: float | None = None,
        ties: str = defaults.TIES,
        seed: int = defaults.SEED,
        memory: str | int | None = None,
        scratch: str | None = None,
        device: str = "cpu",
        accept: str | tuple[str, ...] = (),
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.p = p
        self.reduction = reduction
        self.reduction_k = reduction_k
        self.min_recall = min_recall
        self.ties = ties
        self.seed = seed
        self.memory = memory
        self.scratch = scratch
        self.device = device
        self.accept = accept

    def fit(self, X: ArrayLike | Rows, y: object = None) -> Self:
        """Find the training rows' neighbours among each other.

        Parameters
        ----------
        X : array or sparse matrix
            The training rows, which are kept, not copied.
        y : ignored
            Pipelines pass it.

        Returns
        -------
        KNeighborsTransformer
            Itself.

        Examples
        --------
        >>> from dhub.sklearn import KNeighborsTransformer
        >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [3]]).n_samples_fit_
        3
        """
        k, mode = whole_number("n_neighbors", self.n_neighbors), one_of("mode", self.mode, ("distance", "connectivity"))
        X = validate_data(self, X, accept_sparse="csr")
        if k >= X.shape[0]:
            raise InputError(f"n_neighbors={k} must be below the number of training rows, n_samples={X.shape[0]}.")
        # Kept as fitted, so that a later set_params cannot give new rows another distance than training rows.
        search = {name: getattr(self, name) for name in ("metric", "p", "reduction", "reduction_k", "ties", "seed")}
        search |= {"min_recall": self.min_recall, "accept": self.accept}
        search |= self._fitted_reduction(X, search)
        graph = knn(X, k, **search, **self._running())
        (indices, distances), self.recall_ = graph._lists(), graph.recall
        self._search, self._mode, self._training, self._keys = search, mode, X, _row_keys(X)
        self._by_key = np.argsort(self._keys, kind="stable")
        self.shift_ = shift_for(distances)
        self._indices, self._distances = with_self(indices, distances + self.shift_)
        self.n_samples_fit_ = self._n_features_out = X.shape[0]
        return self

    def transform(self, X: ArrayLike | Rows) -> csr_matrix:
        """Find each row's nearest training rows.

        Parameters
        ----------
        X : array or sparse matrix
            Training rows, new rows, or both.

        Returns
        -------
        scipy.sparse.csr_matrix
            A row for each of X's and a column for each training row, with entries nearest first.

        Examples
        --------
        >>> from dhub.sklearn import KNeighborsTransformer
        >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [3]]).transform([[2.5]]).toarray().tolist()
        [[0.0, 1.5, 0.5]]
        """
        check_is_fitted(self, "n_samples_fit_")
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        rows, known = self._training_rows(X)
        indices, distances = self._indices[rows], self._distances[rows]
        if len(new := np.flatnonzero(~known)):
            indices[new], distances[new] = self._query(X[new] if known.any() else X)
        if self._mode == "connectivity":
            indices, distances = indices[:, :-1], np.ones_like(distances[:, :-1])
        return as_csr(indices, distances, self.n_samples_fit_)

    def _fitted_reduction(self, X: Rows, search: dict[str, Any]) -> dict[str, Any]:
        """The training rows' statistics, so that new rows need no pass over their pairs."""
        if self.reduction is None:
            return {}
        checked = DECLARED["knn"].signature.bind(X, **search).arguments
        metric, choice = choose(self.reduction, self.metric, self.p, checked["reduction_k"], None)
        assert choice
        goal = RecallGoal.of(checked["min_recall"], checked["seed"], choice.k, metric, choice)
        if self.min_recall and isinstance(choice.reduction, MutualProximity):  # its statistics take all pairs
            return {}
        inputs = search_inputs(checked["X"], metric, metric_is_default=False)
        job = remedy_job(inputs, metric, choice, checked["ties"], checked["seed"], for_index=False, goal=goal)
        remedy = execute(job, RunOptions(**self._running()))
        return {"reduction": replace(Fitted.of(remedy).in_memory(), for_like_rows=True)}

    def _running(self) -> dict[str, Any]:
        return {"memory": self.memory, "scratch": self.scratch, "device": self.device, "progress": False}

    def _training_rows(self, X: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The training row that each row equals, and whether there is one."""
        keys = _row_keys(X)
        places = np.searchsorted(self._keys, keys, sorter=self._by_key)
        rows = self._by_key[np.minimum(places, self.n_samples_fit_ - 1)]
        # Only its position tells one copy from another. Elsewhere a row stands for the first copy.
        in_place = np.flatnonzero(keys[: self.n_samples_fit_] == self._keys[: len(keys)])
        rows[in_place] = in_place
        return rows, self._keys[rows] == keys

    def _query(self, X: Rows) -> tuple[np.ndarray, np.ndarray]:
        k = self._indices.shape[1]
        indices, distances = knn(self._training, k, queries=X, **self._search, **self._running())._lists()
        distances += self.shift_
        # Signed values have no lower bound for unseen rows, and scikit-learn refuses negative ones.
        lacking = np.minimum(distances[:, :1], 0)
        if self._mode == "distance" and lacking.any():
            warnings.warn(
                f"{np.count_nonzero(lacking):,} row(s) stay negative after the training shift of {self.shift_:g}. "
                "Each is raised further to start at 0, which keeps its neighbours and their order.",
                DhubWarning,
                stacklevel=2,
            )
        return indices, distances - lacking

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


with_parameters(
    KNeighborsTransformer, inspect.signature(KNeighborsTransformer).parameters, descriptions_in(KNeighborsTransformer)
)
