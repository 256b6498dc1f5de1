"""What a user learns about an embedding, and is warned of."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import dhub
from dhub.stats import maps


@pytest.fixture(scope="module")
def clusters():
    """Eight clusters of 50 on a circle, in 12 dimensions, and their plane."""
    rng, angles = np.random.default_rng(0), np.repeat(np.arange(8), 50) * np.pi / 4
    plane = 20 * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.standard_normal((400, 2))
    return np.hstack([plane, 0.3 * rng.standard_normal((400, 10))]), plane


def test_trustworthiness_finds_misplaced_points_and_the_map_shows_where(clusters):
    x, y = clusters[0], clusters[1].copy()
    moved = np.arange(0, 50, 5)
    y[moved] = y[200 + moved] + 0.05
    result = dhub.distortion(x, y, measures="all", k=10, ids=[f"cell {row}" for row in range(400)])
    assert {each["row"] for each in result.least_trusted} == set(moved)
    assert f"Least trustworthy points: cell {result.least_trusted[0]['row']} (" in repr(result)
    image = next(axes for axes in result.plot().axes if axes.get_title("left") == "Map of false neighbours").images[0]
    cells, (left, right, bottom, top) = image.get_array(), image.get_extent()
    up, across = (np.array(np.unravel_index(cells.argmin(), cells.shape)) + 0.5) / len(cells)
    assert np.hypot(left + across * (right - left) + 20, bottom + up * (top - bottom)) < 4


def test_a_map_does_not_grow_with_the_points_nor_shrink_for_a_stray_one():
    points = np.random.default_rng(0).random((200_000, 3))
    points[1] = 1e9
    frame = maps.frame_of(points)
    cells = maps.cell_means(points, frame, points[:, 2].clip(0, 1)).reshape(3, 72, 72)
    assert (frame[:, 1] < 1.3).all()
    np.testing.assert_allclose(np.nanmean(cells[1][:57], axis=1), (np.arange(57) + 0.5) * frame[2, 1] / 72, atol=0.01)


def test_a_table_goes_by_overlap_and_shows_sigma_beside_chance():
    x = load_digits().data[:300]
    pca = PCA(10).fit_transform(x)
    # The same neighbours in two far-flung halves.
    torn = pca + 500 * (pca[:, :1] > 0)
    table = dhub.distortion(x, {"plane": pca[:, :2], "torn": torn})
    said = " ".join(repr(table).split())
    assert (table.ranking, table.best) == (["torn", "plane"], "torn")
    assert said.startswith("The best by overlap is torn.")
    assert f"chance {table['torn'].chance['sigma']:.4g}" in said
    assert dhub.distortion(x, {"plane": pca[:, :2], "torn": torn}, measures="imbalance").ranking == ["torn", "plane"]


@pytest.mark.parametrize("call", [dhub.distortion, lambda x, y, **how: dhub.audit(x, embedding=y, **how)])
def test_a_map_is_measured_as_it_is_seen_unless_another_metric_is_named(clusters, call):
    x, y = clusters
    for rows, named, used in ((y, None, "euclidean"), (y, "cosine", "cosine"), (x[:, :6], None, "cosine")):
        result = call(x, rows, metric="cosine", embedding_metric=named)
        found, ratios = getattr(result, "distortion", result), pdist(rows, used) / pdist(x, "cosine")
        assert found.embedding_metric == used
        assert found.sigma == pytest.approx(np.var(ratios / ratios.mean()), rel=1e-5)


def test_stress_keeps_its_digits_beside_one_wild_row():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2500, 64), np.float32)
    x[1234] = 1e6
    y = x + 0.3 * rng.standard_normal(x.shape, np.float32)
    dx, dy = (pdist(each.astype(np.float64)) for each in (x, y))
    result = dhub.distortion(x, y, measures=["stress", "scale_normalized_stress"])
    assert result.stress == pytest.approx(np.linalg.norm(dx - dy) / np.linalg.norm(dx), rel=1e-5)
    scaled = np.linalg.norm(dx - dy * (dx @ dy) / (dy @ dy)) / np.linalg.norm(dx)
    assert result.scale_normalized_stress == pytest.approx(scaled, rel=1e-5)
