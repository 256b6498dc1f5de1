import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.neighbors
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import check_estimator

import dhub
from dhub.sklearn import KNeighborsTransformer

_rng = np.random.default_rng(1)
X, NEW = _rng.normal(size=(90, 10)).astype(np.float32), _rng.normal(size=(7, 10))
Y = X[:, 0] > 0


def lists(matrix):
    return np.stack([part.reshape(matrix.shape[0], -1) for part in (matrix.indices, matrix.data)])


def pipeline(**parameters):
    vote = KNeighborsClassifier(metric="precomputed")
    return Pipeline([("graph", KNeighborsTransformer(**parameters)), ("vote", vote)])


@pytest.mark.parametrize("parameters", [{}, {"reduction": "mp"}])
def test_check_estimator(parameters):
    checks = check_estimator(KNeighborsTransformer(**parameters), on_skip=None)
    assert sum(check["status"] == "passed" for check in checks) > 40


@pytest.mark.parametrize("reduction", [None, "mp", "ls", "snn", "mp_gauss", "nicdm", "csls", "dsl"])
def test_training_rows_get_the_self_join_and_new_rows_are_queries(reduction):
    model = KNeighborsTransformer(n_neighbors=4, reduction=reduction)
    joined = lists(dhub.knn(X, 4, reduction=reduction).to_sparse())
    np.testing.assert_array_equal(lists(model.fit_transform(X)), joined)
    found = dhub.knn(X, 5, queries=NEW, reduction=reduction)
    queried = np.stack([found.indices.compute(), found.distances.compute() + model.shift_])
    order = np.random.default_rng(2).permutation(len(X) + len(NEW))[:-3]
    mixed = model.transform(np.vstack([X, NEW])[order])
    np.testing.assert_array_equal(lists(mixed), np.hstack([joined, queried])[:, order])


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_it_matches_scikit_learns_transformer(mode):
    rows = np.vstack([NEW, X[:5]])
    ours = KNeighborsTransformer(mode=mode).fit(X).transform(rows)
    theirs = sklearn.neighbors.KNeighborsTransformer(mode=mode).fit(X.astype(float)).transform(rows)
    np.testing.assert_allclose(lists(ours), lists(theirs), atol=1e-6)


def test_each_copy_gets_itself_first():
    model = KNeighborsTransformer(n_neighbors=1).fit([[1], [1], [0], [1]])
    assert model.transform([[1], [1], [0], [1]]).indices.tolist() == [0, 1, 1, 0, 2, 0, 3, 0]
    assert model.transform([[-0.0], [9], [1]]).indices.tolist() == [2, 0, 0, 1, 0, 1]


def test_training_rows_are_known_in_sparse_form():
    dense = X * (X > 0.3)
    model = KNeighborsTransformer(reduction="mp").fit(dense)
    np.testing.assert_array_equal(
        lists(model.transform(sp.csc_array(dense[::-1]))), lists(model.transform(dense))[:, ::-1]
    )


def test_a_row_below_the_training_shift_is_raised_alone():
    model = KNeighborsTransformer(metric="dot").fit(X)
    with pytest.warns(dhub.DhubWarning, match="1 row"):
        indices, values = lists(model.transform(np.vstack([100 * NEW[0], NEW[0]])))
    products = np.sort(-X @ NEW[0])[:6]
    np.testing.assert_array_equal(indices[0], indices[1])
    np.testing.assert_allclose(values, [100 * (products - products[0]), products + model.shift_])


def test_a_grid_search_scores_each_reduction():
    search = GridSearchCV(pipeline(), {"graph__reduction": [None, "mp", "csls"]}, cv=2, error_score="raise").fit(X, Y)
    scores = search.cv_results_["mean_test_score"]
    assert scores[0] == pytest.approx(cross_val_score(KNeighborsClassifier(), X, Y, cv=2).mean())
    assert len(set(scores)) > 1


def test_a_distance_matrix_cross_validates_like_its_vectors():
    given = cross_val_score(pipeline(metric="precomputed", reduction="ls"), cdist(X, X), Y, cv=2, error_score="raise")
    np.testing.assert_array_equal(given, cross_val_score(pipeline(reduction="ls"), X, Y, cv=2))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"n_neighbors": 90}, "n_samples=90"), ({"mode": "weights"}, "mode must be"), ({"reduction": "x"}, "mp, ls")],
)
def test_bad_parameters_are_named_at_fit(parameters, message):
    with pytest.raises(dhub.DhubError, match=message):
        KNeighborsTransformer(**parameters).fit(X)
