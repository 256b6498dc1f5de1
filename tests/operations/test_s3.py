"""Input and output on an S3 server on loopback."""

import contextlib
import socket

import boto3
import pytest
from moto.server import ThreadedMotoServer

from dhub.engine import plan
from dhub.storage import files, locks
from tests.operations.conftest import assert_alike
from tests.operations.processes import Site

KEY, SECRET, OUT = "DUMMYACCESSKEY", "dummy-secret-value", "s3://bucket/out"


def environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }


@pytest.fixture
def s3(commands, tmp_path, monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    env = environment(server.get_host_and_port()[1])
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket="bucket")
    client.upload_file(commands["knn"][1], "bucket", "x.npy")
    with contextlib.closing(Site(tmp_path, env=env, prepare=hurry)) as site:
        yield site, client
    server.stop()


def hurry():
    locks.RENEW_SECONDS, plan._TASKS_PER_SLOT = 0.5, 3


def test_an_audit_from_and_to_s3_is_locked_killed_and_resumed(s3, undisturbed):
    (site, client), command = s3, ("audit", "s3://bucket/x.npy", "--out", OUT)
    assert "s3://missing/out" in site.dhub(*command[:-1], "s3://missing/out").refusal()
    site.start_cluster(2).journal.hold_at(5)
    first = site.held(site.on_cluster(*command))
    assert "Another run" in site.dhub(*command).refusal()
    for process in (first, *site.workers):
        process.kill()
    site.workers.clear()
    site.fill(2)
    saved = set(site.journal["saved"])
    site.journal.reset()
    second = site.on_cluster(*command)
    assert_alike(second.result(), undisturbed("audit").summary)
    assert saved.isdisjoint(site.journal["computed"])
    again = site.dhub(*command)
    assert again.result() == second.result()
    assert "Checking X" not in again.stderr

    keys = [each["Key"] for each in client.list_objects_v2(Bucket="bucket", Prefix="out/")["Contents"]]
    assert {key.split("/")[1] for key in keys} == {"zarr.json", "arrays"}
    written = [client.get_object(Bucket="bucket", Key=key)["Body"].read() for key in keys]
    written += [log.read_bytes() for ending in ("out", "err") for log in site.journal.folder.glob(f"*.{ending}")]
    assert not any(secret.encode() in each for each in written for secret in (KEY, SECRET))


def lose_patience():
    files.WRITE_SECONDS = 1


def test_a_write_to_a_silent_server_ends(site, commands):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = environment(silent.getsockname()[1])
        job = site.dhub(*commands["knn"], "--scratch", OUT, env=env, prepare=lose_patience)
        assert f"{OUT}: no answer to a write in 1 s" in job.refusal()
