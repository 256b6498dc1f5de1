"""Inputs on an S3 server on loopback, and URLs as results show them."""

import io

import boto3
import numpy as np
import pytest
import s3fs
from moto.server import ThreadedMotoServer

import dhub
from dhub.errors import DhubError
from dhub.storage.inputs import convert, file_fingerprint
from dhub.storage.locations import redact
from tests.inputs.writers import X
from tests.operations.test_s3 import environment
from tests.pipelines.commands import run


@pytest.fixture(scope="module")
def client():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment(server.get_host_and_port()[1]).items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        client = boto3.Session().client("s3")
        client.create_bucket(Bucket="inputs")
        yield client
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def put(client, key, rows):
    np.save(content := io.BytesIO(), rows)
    client.put_object(Bucket="inputs", Key=key, Body=content.getvalue())


def test_a_shard_that_was_added_is_read(client):
    put(client, "a/0.npy", X[:10])
    assert len(dhub.load("s3://inputs/a")) == 10
    put(client, "a/1.npy", X[10:30])
    put(client, "a/0.npy", X[:5])
    np.testing.assert_array_equal(dhub.load("s3://inputs/a"), np.vstack([X[:5], X[10:30]]))


def test_an_object_replaced_within_the_second_is_noticed(client):
    fingerprints = {}
    for attempt in range(9):  # some of these fall into the same second
        put(client, "same-size.npy", X[attempt : attempt + 40])
        fingerprints[file_fingerprint("s3://inputs/same-size.npy")] = client.head_object(
            Bucket="inputs", Key="same-size.npy"
        )
    assert len({head["LastModified"] for head in fingerprints.values()}) < len(fingerprints) == 9


def test_a_glob_with_a_question_mark_is_read_and_kept(client):
    put(client, "p1.npy", X[:20])
    put(client, "p2.npy", X[20:40])
    graph = dhub.knn("s3://inputs/p?.npy")
    assert graph.n_corpus == 40
    assert "'s3://inputs/p?.npy'" in graph.provenance["command"]


@pytest.mark.parametrize("secret", ["hunter2", "hun/ter+2"])
def test_a_secret_in_a_url_is_never_shown(client, tmp_path, secret):
    np.save(tmp_path / "x.npy", X[:40])
    url = f"s3://KEY:{secret}@inputs/x.npy"
    for words in (("audit", url), ("knn", tmp_path / "x.npy", "--out", url), ("convert", tmp_path / "x.npy", url)):
        with pytest.raises(DhubError, match=r"s3://inputs/x\.npy holds credentials") as error:
            run(*words)
        assert secret not in str(error.value)
        assert error.value.__cause__ is error.value.__context__ is None


def test_no_bucket_is_created(client):
    with pytest.raises(DhubError, match=r"s3://typo/x\.zarr"):
        convert(X, "s3://typo/x.zarr", memory=2**20)
    assert "typo" not in [bucket["Name"] for bucket in client.list_buckets()["Buckets"]]
    convert(X, "s3://inputs/x.zarr", memory=2**20)
    np.testing.assert_array_equal(dhub.load("s3://inputs/x.zarr"), X)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("abfss://box@account.dfs.core.windows.net/a.npy?sv=1&sig=x", "abfss://box@account.dfs.core.windows.net/a.npy"),
        ("abfss://box:secret@account/a.npy", "abfss://account/a.npy"),
        ("s3://b/p?/year=2020/*.npy", "s3://b/p?/year=2020/*.npy"),
        ("s3://b/a.npy?versionId=1", "s3://b/a.npy"),
        ("https://host/a.npy?token", "https://host/a.npy"),
    ],
)
def test_a_url_keeps_all_but_its_secrets(url, shown):
    assert redact(url) == shown
