import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import dhub

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning", "ignore:Glyph")


def test_every_result_draws_titled_charts(results):
    audit = results["audit"]
    parts = [audit.remedies, audit.remedies.norms, audit.graph, results["sampled"].hubness]
    parts.append(dhub.diff(results["unlabelled remedies"], results["copies"]))
    public = {getattr(dhub, name) for name in dhub.__all__ if hasattr(getattr(dhub, name), "plot")}
    assert {type(result) for result in [*results.values(), *parts]} == public
    for result in [*results.values(), *parts]:
        figure = result.plot()
        assert isinstance(figure, Figure)
        assert all(axes.get_title("left") for axes in figure.axes if axes.get_label() != "<colorbar>")
        figure.savefig(io.BytesIO(), dpi=30)


def test_the_bars_count_the_points_of_each_k_occurrence(results):
    hubness = results["audit"].hubness
    counts, drawn = np.bincount(hubness.k_occurrence.compute()), {}
    for patch in hubness.plot().axes[0].patches:
        heights, edges, _ = patch.get_data()
        drawn[patch.get_label()] = dict(zip(edges[::2].round(), heights[::2], strict=True))
    assert drawn["anti-hubs"] == {0: counts[0]}
    assert drawn["others"] == {at: counts[at] for at in range(1, 20) if counts[at]}
    assert drawn["hubs"] == {at: counts[at] for at in range(20, len(counts)) if counts[at]}


def test_the_lorenz_curve_encloses_the_gini_index(results):
    hubness = results["audit"].hubness
    x, y = hubness.plot().axes[1].lines[0].get_data()
    assert 1 - 2 * np.trapezoid(y, x) == pytest.approx(hubness.gini, abs=1e-3)


def test_dollars_in_a_name_stay_text(points):
    figure = dhub.distortion(points, {"$x^2$": points[:, :5], r"$\frac{$": points[:, :2]}).plot()
    figure.savefig(io.BytesIO())
    labels = figure.axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["$x^2$", r"$\frac{$"]
    assert not any(label.get_parse_math() for label in labels)


def test_without_matplotlib_a_plot_names_the_extra():
    source = "import sys; sys.modules['matplotlib'] = None; import dhub; dhub.hubness([[1], [0]]).plot()"
    error = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False).stderr
    assert error.splitlines()[-1].endswith('pip install ".[report]"')
