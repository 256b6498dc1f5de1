"""The hubness paper's tables, and a real token table."""

import re

import pytest

import dhub
from benchmarks import hubness_paper
from benchmarks.data import token_table
from tests.support import public_data


@pytest.fixture(scope="module")
def dexter():
    return hubness_paper.dexter(public_data("."))


def test_the_command_prints_both_tables_beside_the_published_ones(capsys):
    hubness_paper.main([str(public_data("."))])
    lines = (re.split(r"\s{2,}", line.strip()) for line in capsys.readouterr().out.splitlines())
    rows = {name: " | ".join(cells) for name, *cells in lines}
    assert rows["Splice, dhub"] == "5.53 | 69.4 | 0.5: 77.7 | 0.25: 77.5 | 0.25: 77.5 | 77.2 | 77.9 | 69.3"
    assert rows["Dexter, dhub"] == "2.95 | 87.3 | 2: 87.3 | 2: 87.3 | 2.25: 67.0 | 87.3 | 87.3 | 82.0"
    assert rows["Dexter, published"] == "2.9 | 64.3 | 1.75: 77.3 | 2: 64.3 | 2.25: 52.0 | 68.0 | 70.3 | 66.0"


@pytest.mark.parametrize(
    ("how", "published"),
    [
        ({"p": 2}, 64.3),
        ({"p": 1.75}, 77.3),
        ({"p": 2.25}, 52.0),
        ({"reduction": "mp"}, 68.0),
        ({"reduction": "ls"}, 70.3),
        ({"reduction": "snn"}, 66.0),
    ],
)
def test_dexter_as_published_when_one_negative_neighbour_decides(dexter, how, published):
    x, labels = dexter
    predicted = labels[dhub.knn(x, 5, ties="index", **how).indices.compute()].min(axis=1)
    assert round(100 * (predicted == labels).mean(), 1) == published


def test_dexter_as_the_hub_toolbox_prints_it(dexter):
    found = dhub.compare(*dexter, metric="cosine", ps=[2], reductions=["ls"], ties="index")
    for name, expected in {"cosine": (4.22, 26.67, 80.33), "ls": (1.42, 5.33, 86.0)}.items():
        hubness = found.hubness[name]
        figures = hubness["skewness"], 100 * hubness["antihub_occurrence"], 100 * found.accuracy[name]
        assert figures == pytest.approx(expected, abs=0.005)


def test_the_minilm_token_table():
    public_data(".")  # Only those who opt in to public data download a model.
    pytest.importorskip("huggingface_hub")
    found = dhub.audit(token_table("MiniLM")).hubness
    assert (round(found.skewness, 1), round(found.antihub_occurrence, 3)) == (154.8, 0.265)
    assert (found.top_hubs[0]["k_occurrence"], found.verdict) == (19_984, "extreme")
