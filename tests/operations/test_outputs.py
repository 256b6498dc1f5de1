"""What may be reused, replaced and opened at `out`."""

import ast
import contextlib
import errno
import fcntl
import itertools
import os
import resource
import shutil
import signal
from unittest import mock

import numpy as np
import pytest
import zarr

import dhub
from dhub.engine import execution
from dhub.engine.runners import tasks
from dhub.errors import OutputError, StorageError
from dhub.storage import checkpoints, files, locks, results, scratch


@pytest.fixture
def data(commands, tmp_path):
    return shutil.copy(commands["knn"][1], tmp_path / "x.npy")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def edit(path):
    values = np.load(path, mmap_mode="r+")
    values[431, 3] += 1
    values.flush()
    os.utime(path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("finished", [False, True])
def test_other_parameters_or_content_need_overwrite(finished, site, data, out):
    site.journal.hold_at(None if finished else 10)
    job = site.dhub("knn", data, "--out", out)
    job.result() if finished else site.held(job).kill()
    before = contents(out)
    with pytest.raises(OutputError, match="k=10, not 4"):
        dhub.knn(data, 4, out=out)
    edit(data)
    with pytest.raises(OutputError, match="content of X has changed"):
        dhub.knn(data, out=out)
    assert contents(out) == before
    assert (dhub.knn(data, out=out, overwrite=True).distances == dhub.knn(data).distances).all().compute()


def test_an_edit_during_the_run_is_refused(site, data, out):
    site.journal.hold_at(10)
    job = site.held(site.dhub("knn", data, "--out", out))
    edit(data)
    site.journal.hold_at(None)
    assert "changed during the run" in job.refusal()
    assert not (out / "checkpoints").exists()


def test_a_finished_run_returns_without_workers_or_a_pass(data, out, monkeypatch):
    first = dhub.audit(data, out=out)
    monkeypatch.delattr(execution, "open_session")
    assert dhub.audit(data, out=out).to_dict() == first.to_dict()


def test_a_foreign_folder_is_untouched_and_bad_input_leaves_nothing(data, out):
    with pytest.raises(dhub.DhubError, match="NaN"):
        dhub.knn([0, 1, np.nan], 1, out=out)
    assert not out.exists()
    zarr.create_array(out, data=np.arange(5))
    before = contents(out)
    with pytest.raises(OutputError, match="not a dhub result"):
        dhub.knn(data, out=out, overwrite=True)
    assert contents(out) == before


def test_a_flipped_bit_or_deleted_file_is_detected(data, out):
    dhub.knn(data, out=out)
    whole = {path: raw for path, raw in contents(out).items() if raw and path != out / "arrays/zarr.json"}
    assert len(whole) == 11
    assert {"indices", "distances"} < {part for path in whole for part in path.parts}
    for path, raw in whole.items():
        middle = len(raw) // 2
        path.write_bytes(raw[:middle] + bytes([raw[middle] ^ 1]) + raw[middle + 1 :])
        with pytest.raises(dhub.DhubError, match="damaged"):
            dhub.open_result(out)
        with pytest.raises(OutputError, match="damaged"):
            dhub.knn(data, out=out)
        path.unlink()
        with pytest.raises(dhub.DhubError, match=r"damaged|not a dhub result"):
            dhub.open_result(out)
        path.write_bytes(raw)


def test_no_flipped_bit_changes_a_checkpoint_unnoticed(tmp_path):
    store, refused = checkpoints.Checkpoints(str(tmp_path)), 0
    store.save("blob", {"0/a": np.arange(3), "1/a": np.ones(2)})
    raw = (tmp_path / "blob").read_bytes()
    for bit in range(0, 8 * len(raw), 3):
        (tmp_path / "blob").write_bytes((int.from_bytes(raw) ^ 1 << bit).to_bytes(len(raw)))
        try:
            assert {key: value.tolist() for key, value in store.load("blob", "0/").items()} == {"a": [0, 1, 2]}
        except StorageError:
            refused += 1
    assert refused > len(raw)


def test_a_checkpoint_is_read_again_when_threads_upset_pythons_parser(tmp_path):
    store = checkpoints.Checkpoints(str(tmp_path))
    store.save("blob", {"a": np.arange(3), "b": np.ones(2)})
    race = SystemError("AST constructor recursion depth mismatch")
    with mock.patch.object(ast, "parse", wraps=ast.parse, side_effect=[mock.DEFAULT, race, *[mock.DEFAULT] * 2]):
        arrays = store.load("blob")
    assert {key: value.tolist() for key, value in arrays.items()} == {"a": [0, 1, 2], "b": [1, 1]}


def test_a_second_run_on_one_output_is_refused(site, commands, undisturbed, out):
    site.journal.hold_at(10)
    first = site.held(site.dhub(*commands["knn"], "--out", out))
    assert "Another run" in site.dhub(*commands["knn"], "-k", 3, "--out", out, "--overwrite").refusal()
    site.journal.hold_at(None)
    undisturbed("knn").check(first, out)


def test_a_mount_without_locks_gets_a_lease(out, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.3)
    with locks.exclusive(str(out)), pytest.raises(OutputError, match="Another run"), locks.exclusive(str(out)):
        pass


def test_transient_errors_are_retried_and_lasting_ones_named(data, out, monkeypatch):
    expected, failed = dhub.knn(data).indices.compute(), set()

    def fail_once(function):
        def flaky(url, *arguments):
            if url not in failed:
                failed.add(url)
                raise OSError(errno.EIO, "Input/output error")
            return function(url, *arguments)

        return flaky

    monkeypatch.setattr(tasks, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(files, "write_whole", fail_once(files.write_whole))
    monkeypatch.setattr(files, "read_into", fail_once(files.read_into))
    assert (dhub.knn(data, out=out).indices.compute() == expected).all()
    assert len(failed) > 5
    failed.clear()
    monkeypatch.setattr(tasks, "ATTEMPTS", 1)
    with pytest.raises(StorageError, match="Input/output error"):
        dhub.knn(data)


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))


def test_a_full_disk_is_named_and_the_run_resumes(site, commands, undisturbed, out):
    expected = undisturbed("knn")
    assert "The disk is full" in site.dhub(*commands["knn"], "--out", out, prepare=limit_file_size).refusal()
    expected.check(site.dhub(*commands["knn"], "--out", out), out)


def test_a_result_cannot_replace_what_it_reads(data, out, tmp_path):
    graph = dhub.knn(data, out=out)
    before = contents(out)
    (tmp_path / "link").symlink_to(out)
    for given, place in ((graph, out), (graph.indices[:, :5], tmp_path / "link"), (graph, out / "arrays/inside")):
        with pytest.raises(OutputError, match="overlaps the input"):
            dhub.hubness(given, out=place, overwrite=True)
    assert contents(out) == before
    assert dhub.hubness(graph, out=f"{out}-beside").k == 10


def test_a_result_that_was_overwritten_says_so(data, out):
    first = dhub.knn(data, out=out)
    lazy = first.indices
    second = dhub.knn(data, metric="cosine", out=out, overwrite=True)
    for read in (lazy.compute, first.to_sparse, lambda: dhub.hubness(first)):
        with pytest.raises(dhub.DhubError, match="was overwritten"):
            read()
    assert (second.indices == dhub.knn(data, metric="cosine").indices).all().compute()


@pytest.mark.parametrize("store", ["local", "memory"])
def test_an_overwrite_that_fails_at_any_write_loses_nothing(store, data, out, monkeypatch):
    out = out if store == "local" else f"memory:/{out}"
    old, new, kept = dhub.knn(data, 2).indices.compute(), dhub.knn(data, 3).indices.compute(), 0

    def failing(function):
        def write(url, *arguments, **options):
            if ("/arrays" in url or url.endswith("zarr.json")) and next(writes) == fatal:
                raise OSError(errno.ENOSPC, "No space left on device")
            return function(url, *arguments, **options)

        return write

    for fatal in itertools.count():  # noqa: B007
        dhub.knn(data, 2, out=out, overwrite=True)
        writes = itertools.count()
        with monkeypatch.context() as patch, contextlib.suppress(StorageError):
            for name in ("write", "write_whole", "move"):
                patch.setattr(files, name, failing(getattr(files, name)))
            dhub.knn(data, 3, out=out, overwrite=True)
            break
        if results.read_manifest(str(out))["complete"]:
            kept += 1
            np.testing.assert_array_equal(dhub.knn(data, 2, out=out).indices, old)
        else:
            assert results.read_manifest(f"{out}/checkpoints/next")["complete"]
        np.testing.assert_array_equal(dhub.knn(data, 3, out=out, overwrite=True).indices, new)
        assert files.entries(str(out)) - {".lock"} == {"zarr.json", "arrays"}
    assert kept >= 7


def test_an_overwrite_that_is_killed_resumes(site, commands, undisturbed, data, out):
    dhub.knn(data, 3, out=out)
    site.journal.hold_at(10)
    site.held(site.dhub("knn", data, "--out", out, "--overwrite")).kill()
    assert dhub.open_result(out).k == dhub.knn(data, 3, out=out).k == 3
    saved = set(site.journal["saved"])
    site.journal.reset()
    undisturbed("knn").check(site.dhub("knn", data, "--out", out, "--overwrite"), out)
    assert saved.isdisjoint(site.journal["computed"])


def test_overwrite_redoes_the_pass_of_a_damaged_checkpoint(site, commands, undisturbed, out):
    expected, command = undisturbed("audit"), (*commands["audit"], "--out", out)
    site.journal.hold_at(expected.checkpoints // 2)
    site.held(site.dhub(*command)).kill()
    stage = site.journal["saved"][-1].partition(".")[0]
    for path in out.glob(f"checkpoints/*/{stage}.*[0-9]"):
        path.write_bytes(path.read_bytes()[:-9])
    site.journal.reset()
    assert "--overwrite" in site.dhub(*command).refusal()
    expected.check(site.dhub(*command, "--overwrite"), out)


def elsewhere():
    scratch._machine = lambda: "another machine"


def test_staged_copies_outlive_no_run(site, out, tmp_path):
    np.savetxt(tmp_path / "x.csv", np.random.default_rng(0).normal(size=(600, 12)), delimiter=",")
    folder, command = tmp_path / "scratch", ("knn", tmp_path / "x.csv", "--scratch", tmp_path / "scratch")

    def start(*arguments, **options):
        site.journal.reset(hold_at=0)
        return site.held(site.dhub(*command, *arguments, **options))

    job = start()
    os.kill(job.pid, signal.SIGHUP)
    assert (job.wait(), os.listdir(folder)) == (129, [])
    start().kill()
    orphans, job = set(os.listdir(folder)), start("--out", out, prepare=elsewhere)
    job.kill()
    foreign = set(os.listdir(folder)) - orphans
    scratch.Scratch(folder).close()
    assert orphans
    assert set(os.listdir(folder)) == foreign != set()
    dhub.knn(tmp_path / "x.csv", out=out, scratch=folder)
    assert os.listdir(folder) == []


def test_plain_zarr_reads_format_one(data, out):
    graph = dhub.knn(data, 3, out=out)
    group = zarr.open_group(out, mode="r")
    manifest = group.attrs["dhub_result"]
    assert (manifest["format_version"], manifest["kind"], manifest["complete"]) == (1, "knn", True)
    assert manifest["parameters"]["k"] == manifest["summary"]["k"] == 3
    for name, dtype in (("indices", np.int64), ("distances", np.float64)):
        np.testing.assert_array_equal(
            group[f"arrays/{name}"][:], getattr(graph, name).compute().astype(dtype), strict=True
        )
