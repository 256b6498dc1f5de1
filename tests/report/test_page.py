import html
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dhub
from dhub.rendering.formats import number
from tests.report.conftest import render

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")


def test_each_page_holds_a_captioned_figure_and_the_command(results, pages):
    for name, result in results.items():
        figures = pages[name].count("<img ")
        assert figures == pages[name].count("<figcaption>"), name
        assert figures or name == "whiten", name  # it has no value for each row to draw
        assert result.provenance["command"] in html.unescape(pages[name]), name


def test_an_audit_leads_with_its_verdict_and_has_every_part(results, pages):
    audit, page = results["audit"], html.unescape(pages["audit"])
    parts = [f"Hubness is {audit.hubness.verdict}", number(audit.hubness.skewness), audit.remedies.evidence]
    parts += ["k-occurrence against chance", "Lorenz curve", "Top hubs", "Copies: none", "Accuracy by distance"]
    parts += ["Hubness against p", "Accuracy against p", "Distance ratios", "Worst points", "How it was computed"]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)


def test_copies_ties_and_warnings_are_told(results, pages):
    page = html.unescape(pages["copies"])
    assert "Copies: 29 rows" in page
    assert "lists end in a tie" in page
    assert results["copies"].provenance["warnings"][0] in page


def test_a_sample_is_called_an_estimate_and_nothing_else_is(pages):
    sampled = {"sampled", "undetermined", "sampled distortion", "sampled table", "audit and estimate"}
    assert {name for name, page in pages.items() if "(estimate)" in page} == sampled


def test_two_audits_show_the_change_and_say_when_they_do_not_compare(results, pages):
    change = results["copies"].hubness.skewness - results["unlabelled remedies"].hubness.skewness
    assert f"{'+' if change > 0 else '−'}{number(abs(change))}" in pages["two audits"]
    assert "Alarm: " in pages["two audits"]
    assert "The hubs cannot be compared" in pages["audit and estimate"]
    with pytest.raises(dhub.DhubError, match="the second is a knn result"):
        dhub.diff(results["audit"], results["knn"])


def test_the_page_stays_small_for_a_billion_points(results):
    values = np.unique(np.geomspace(1, 1e8, 200_000).astype(int))
    histogram = {"k_occurrence": values.tolist(), "points": (1 + 5e8 / values**1.5).astype(int).tolist()}
    huge = replace(results["audit"].hubness, n_corpus=10**9, n_queries=10**9, histogram=histogram)
    assert len(render(replace(results["audit"], hubness=huge))) < min(1.2 * len(render(results["audit"])), 500_000)


def test_dexter_is_reported_as_strong():
    folder = Path(os.environ.get("DHUB_TEST_DATA", ""))
    if not (folder / "dexter_train.data").exists():
        pytest.skip("DHUB_TEST_DATA does not name a folder with the Dexter data")
    page = render(dhub.audit(folder / "dexter_train.data", labels=folder / "dexter_train.labels"))
    assert "Hubness is strong" in page
    assert "300 rows" in page


def test_a_recommended_norm_is_in_the_command_that_applies_it():
    rng, labels = np.random.default_rng(0), np.arange(400) % 5
    X = rng.normal(scale=0.5, size=(5, 60))[labels] + rng.standard_t(2, size=(400, 60))
    audit = dhub.audit(X, labels=labels, remedies=True)
    assert f"dhub.knn(X, k=10, p={audit.remedies.arguments['p']})" in render(audit)
