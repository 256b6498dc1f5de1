"""Processes that are killed, stopped, added and taken away in the middle of a task."""

import os
import random
import signal
import subprocess
import sys

import psutil
import pytest

import dhub
from dhub.cli import running
from tests.operations.processes import PATIENCE, until

ANALYSES = ["knn", "mp", "select-p", "distortion"]


def kill_everything(cluster, job):
    for process in [job, *cluster.workers]:
        process.kill()
    cluster.workers.clear()
    cluster.fill(2)


@pytest.mark.parametrize("name", ANALYSES)
def test_killed_workers_change_nothing(name, cluster, commands, undisturbed, tmp_path):
    expected, journal = undisturbed(name), cluster.journal
    first, second = sorted(random.Random(name).sample(range(1, expected.checkpoints - 5, 5), 2))
    journal.reset(hold_at=first)
    job = cluster.on_cluster(*commands[name], "--out", tmp_path)
    for upcoming in (second, None):
        job.reach(lambda: {worker.pid for worker in cluster.workers} & set(map(int, journal["held"])))
        victim = next(worker for worker in cluster.workers if str(worker.pid) in journal["held"])
        victim.kill()
        cluster.workers.remove(victim)
        cluster.fill(2)
        (journal.folder / "held").write_text("")
        journal.hold_at(upcoming)
    expected.check(job, tmp_path)
    assert len(journal["computed"]) >= expected.checkpoints + 2


@pytest.mark.parametrize("name", ANALYSES)
def test_a_killed_job_resumes_and_repeats_little(name, cluster, commands, undisturbed, tmp_path):
    expected, journal = undisturbed(name), cluster.journal
    late = int(0.6 * expected.checkpoints)
    for moment in (random.Random(name).randrange(1, late - 5), late):
        finished = len(journal["saved"]) if moment == late else 0
        if finished:
            (journal.folder / "held").write_text("")
            journal.hold_at(moment)
        else:
            journal.reset(hold_at=moment)
        kill_everything(cluster, cluster.held(cluster.on_cluster(*commands[name], "--out", tmp_path)))
        with pytest.raises(dhub.DhubError, match="unfinished"):
            dhub.open_result(tmp_path)
    before, finished = set(journal["computed"]), len(journal["saved"])
    journal.reset()
    expected.check(cluster.on_cluster(*commands[name], "--out", tmp_path), tmp_path)
    repeated = len(before.intersection(journal["computed"]))
    print(f"{name}: {expected.checkpoints} checkpoints, killed after {finished}, repeated {repeated}")
    assert 0 < repeated < finished / 5


@pytest.mark.parametrize("name", ANALYSES)
def test_resumes_on_other_workers_with_another_budget(name, cluster, commands, undisturbed, tmp_path):
    expected = undisturbed(name)
    cluster.journal.reset(hold_at=expected.checkpoints // 2)
    job = cluster.held(cluster.on_cluster(*commands[name], "--out", tmp_path))
    os.kill(job.pid, signal.SIGINT if name in ANALYSES[:2] else signal.SIGTERM)
    assert job.wait() == (130 if name in ANALYSES[:2] else 143)
    assert "resumes" in job.stderr
    assert "Traceback" not in job.stderr
    saved = set(cluster.journal["saved"])
    cluster.journal.reset()
    job = cluster.dhub(*commands[name], "--out", tmp_path, "--memory", "700MB", config={"num_workers": 3})
    expected.check(job, tmp_path)
    assert saved.isdisjoint(cluster.journal["computed"])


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

    running.run = run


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
