import csv
import os

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import dhub
from dhub.results import points
from tests.pipelines.commands import run

X = np.random.default_rng(0).normal(size=(150, 30))
LABELS, IDS = np.arange(150) % 3, [f"слово {row}" for row in range(150)]


@pytest.fixture(scope="module")
def audit():
    return dhub.audit(X, 5, labels=LABELS, ids=IDS, embedding=X[:, :4])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("y.npy", X[:, :4])
    pd.DataFrame(X).add_prefix("f").to_csv("x.csv", index=False)
    return tmp_path


def test_an_audits_table_matches_brute_force(audit):
    lists = np.argsort(cdist(X, X))[:, 1:6]
    counts = np.bincount(lists.ravel(), minlength=150)
    bad = np.bincount(lists[LABELS[lists] != LABELS[:, None]], minlength=150)
    expected = {"row": range(150), "id": IDS, "k_occurrence": counts, "hub": counts >= 10, "bad_occurrence": bad}
    nearness = -np.linalg.norm(X - X.mean(axis=0), axis=1)
    centrality = (nearness - np.median(nearness)) / (np.percentile(nearness, 90) - np.median(nearness)) * 1.2815516
    expected |= {"centrality": centrality.round(3), "norm": np.linalg.norm(X, axis=1), "attractor": False}
    expected = pd.DataFrame(expected | {"sigma": audit.distortion.point_sigma.compute()})
    pd.testing.assert_frame_equal(audit.to_frame()[list(expected)], expected, check_dtype=False)
    pd.testing.assert_frame_equal(audit.hubness.to_frame(), expected.drop(columns="sigma"), check_dtype=False)
    pd.testing.assert_frame_equal(audit.distortion.to_frame(), expected[["row", "id", "sigma"]])


def test_several_embeddings_get_a_column_each():
    result = dhub.distortion(X, {"poor": X[:, :2], "good": X[:, :25]}, ids=np.arange(150) + 2**60)
    frame = result.to_frame()
    assert list(frame) == ["row", "id", "sigma_poor", "sigma_good"]
    assert frame.id[149] == 2**60 + 149
    np.testing.assert_array_equal(frame.sigma_good, result["good"].point_sigma)


def read_csv(path):
    return pd.read_csv(path, keep_default_na=False)


@pytest.mark.parametrize(("name", "read"), [("t.csv", read_csv), ("t.parquet", pd.read_parquet)])
@pytest.mark.parametrize("remote", [False, True])
def test_files_written_in_blocks_hold_the_frame(audit, tmp_path, monkeypatch, name, read, remote):
    monkeypatch.setattr(points, "_BLOCK_ROWS", 64)
    path = f"memory://{tmp_path.name}/{name}" if remote else tmp_path / name
    audit.write_table(path)
    pd.testing.assert_frame_equal(read(path), audit.to_frame(), check_dtype=False)


def test_no_id_becomes_a_formula(tmp_path):
    ids = ["=1+1", "+1", "-x", "@SUM(A1)", "\tx", " =1", "a;=1", "a\r=1", 'a",=1', "well-known", "null"]
    result = dhub.audit(X[: len(ids)], 2, ids=ids)
    result.write_table(tmp_path / "t.csv")
    result.write_table(tmp_path / "t.parquet")
    with open(tmp_path / "t.csv", newline="") as file:
        written = [row["id"] for row in csv.DictReader(file)]
    assert written == [*(f"'{text}" for text in ids[:6]), "a;'=1", "a\r'=1", *ids[8:]]
    assert pd.read_parquet(tmp_path / "t.parquet").id.tolist() == ids


def test_a_file_gives_way_only_on_request_and_to_a_whole_table(audit, tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    path = tmp_path / "t.csv"
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite"):
        audit.write_table(path)
    with monkeypatch.context() as patch:
        patch.setattr(pd.DataFrame, "to_csv", full_disk)
        with pytest.raises(dhub.DhubError, match="No space"):
            audit.write_table(path, overwrite=True)
    assert (os.listdir(tmp_path), path.read_text()) == (["t.csv"], "mine")
    audit.write_table(path, overwrite=True)
    assert len(pd.read_csv(path)) == 150


def test_an_estimate_has_no_table():
    with pytest.raises(dhub.DhubError, match="no per-point values"):
        dhub.audit(X, sample=50).to_frame()


def test_the_commands_write_tables(folder, audit):
    run("audit", "x.npy", "-k", 5, "--table", "a.csv", "--out", "a.zarr")
    run("distortion", "x.npy", "y.npy", "--table", "d.parquet")
    np.testing.assert_array_equal(pd.read_csv("a.csv").k_occurrence, audit.hubness.k_occurrence)
    np.testing.assert_allclose(pd.read_parquet("d.parquet").sigma, audit.distortion.point_sigma, rtol=1e-5)
    pd.testing.assert_frame_equal(dhub.open_result("a.zarr").to_frame(), pd.read_csv("a.csv"), check_dtype=False)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("audit x.npy --table t.xlsx", r"\.csv or \.parquet"),
        ("audit x.npy --table none/t.csv", "does not exist"),
        ("audit x.npy --table x.csv", "--overwrite"),
        ("audit x.csv --table x.csv --overwrite", "overlaps the input"),
        ("audit x.npy --table t.csv --sample 50", "--sample"),
        ("distortion x.npy y.npy --table t.csv --measures stress", "point_sigma"),
    ],
)
def test_a_bad_table_is_refused_before_any_computing(folder, command, message):
    with pytest.raises(dhub.DhubError, match=message):
        run(*command.split(), "--out", "result.zarr")
    assert sorted(os.listdir(folder)) == ["x.csv", "x.npy", "y.npy"]
