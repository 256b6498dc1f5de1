"""Processes that are killed, stopped, added and taken away in the middle of a task."""

import os
import random
import signal
import subprocess
import sys

import psutil
import pytest

import dhub
from dhub.declaration.analysis import Analysis
from tests.operations.processes import PATIENCE, until

ANALYSES = ["knn", "mp", "select-p", "distortion", "sampled distortion"]


def kill_a_busy_worker(cluster, job):
    job.reach(lambda: {worker.pid for worker in cluster.workers} & set(map(int, cluster.journal["held"])))
    victim = next(worker for worker in cluster.workers if str(worker.pid) in cluster.journal["held"])
    victim.kill()
    cluster.workers.remove(victim)
    cluster.fill(2)


def kill_everything(cluster, job):
    for process in [cluster.held(job), *cluster.workers]:
        process.kill()
    cluster.workers.clear()
    cluster.fill(2)


@pytest.mark.parametrize("name", ANALYSES)
def test_a_job_survives_one_fault_after_another_and_repeats_little(name, cluster, commands, undisturbed, tmp_path):
    expected, journal, command = undisturbed(name), cluster.journal, (*commands[name], "--out", tmp_path)
    jitter = random.Random(name).uniform

    def go_on_to(share):
        (journal.folder / "held").write_text("")
        journal.hold_at(int((share + jitter(-0.04, 0.04)) * expected.checkpoints))

    # The run outlives two of its workers.
    journal.reset()
    go_on_to(0.07)
    job = cluster.on_cluster(*command)
    for share in (0.22, 0.4):
        kill_a_busy_worker(cluster, job)
        go_on_to(share)
    cluster.held(job)
    assert len(journal["computed"]) >= len(journal["saved"]) + 2

    # All its processes die, twice.
    kill_everything(cluster, job)
    go_on_to(0.6)
    kill_everything(cluster, cluster.on_cluster(*command))
    with pytest.raises(dhub.DhubError, match="unfinished"):
        dhub.open_result(tmp_path)
    computed, saved = set(journal["computed"]), set(journal["saved"])

    # It is stopped by a signal.
    journal.reset(hold_at=expected.checkpoints // 5)
    job, number = cluster.held(cluster.on_cluster(*command)), signal.SIGINT if name in ANALYSES[:2] else signal.SIGTERM
    os.kill(job.pid, number)
    assert job.wait() == 128 + number
    assert "resumes" in job.stderr
    assert "Traceback" not in job.stderr
    assert 0 < len(computed.intersection(journal["computed"])) < len(saved) / 5
    saved.update(journal["saved"])

    # It ends on threads, with another budget.
    journal.reset()
    expected.check(cluster.dhub(*command, "--memory", "700MB", config={"num_workers": 3}), tmp_path)
    assert saved.isdisjoint(journal["computed"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_threads_in_mid_task(number, site, commands, undisturbed, tmp_path):
    site.journal.hold_at(10)
    job = site.held(site.dhub(*commands["knn"], "--out", tmp_path))
    os.kill(job.pid, number)
    assert job.wait() == 128 + number
    site.journal.reset()
    undisturbed("knn").check(site.dhub(*commands["knn"], "--out", tmp_path), tmp_path)


class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)


def signal_in_a_finaliser():
    def run(*_):
        Finalised()
        until(lambda: False)

    Analysis.run = run


def test_a_signal_that_lands_in_a_finaliser_still_stops(site, commands):
    assert site.dhub(*commands["knn"], prepare=signal_in_a_finaliser).wait() == 143


def test_workers_leave_and_others_join(cluster, commands, undisturbed, tmp_path):
    expected = undisturbed("knn")
    cluster.journal.reset(hold_at=20)
    job = cluster.held(cluster.on_cluster(*commands["knn"], "--out", tmp_path))
    while cluster.workers:
        leaving = cluster.workers.pop()
        os.kill(leaving.pid, signal.SIGTERM)
        leaving.wait()
    cluster.journal.hold_at(None)
    cluster.fill(2)
    expected.check(job, tmp_path)


def test_ctrl_c_ends_a_local_cluster_that_listens_on_loopback_only(commands, tmp_path):
    command = [sys.executable, "-m", "dhub", *commands["mp"], "--workers", "2", "--out", tmp_path]
    job = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        until(lambda: (tmp_path / "checkpoints").exists() or job.poll() is not None)
        job.suspend()
        family = [job, *job.children(recursive=True)]
        hosts = {each.laddr.ip for process in family for each in process.net_connections() if each.status == "LISTEN"}
        os.killpg(job.pid, signal.SIGINT)
        job.resume()
        log = job.communicate(timeout=PATIENCE)[1]
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)
    assert hosts == {"127.0.0.1"}
    assert job.returncode == 130
    assert "Traceback" not in log, log
    assert "\r" not in log
    until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))
