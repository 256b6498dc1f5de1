"""Real schedulers, workers and commands, forked from a server that has imported dhub so that each starts at once.

Each process notes the checkpoints that it writes in a journal, and holds its tasks once the journal reaches a set
length. That puts a fault at an exact moment without any timing.
"""

import asyncio
import contextlib
import ctypes
import faulthandler
import json
import multiprocessing
import os
import signal
import sys
import time
import uuid
from pathlib import Path

import dask
import distributed

from dhub import analyses, cli
from dhub.engine import plan
from dhub.folds.slices import check_stop
from dhub.storage.checkpoints import Checkpoints

PATIENCE = 240
_FORKS = multiprocessing.get_context("forkserver")
_LIBRARIES = ["dask.array", "distributed.http.routing", "joblib._dask", "s3fs", "scipy.stats", "zarr"]
# A process imports the test module that a function it is given comes from.
_TESTS = [f"{__package__}.{path.stem}" for path in sorted(Path(__file__).parent.glob("test_*.py"))]
_ANALYSES = [f"dhub.analyses.{name}.analysis" for name in analyses.names()]
_FORKS.set_forkserver_preload([__name__, "dhub.cli.declared", *_ANALYSES, *_LIBRARIES, *_TESTS, f"{__package__}.warm"])
#: Dask's watch on itself would take a sixth of these tests' time.
_UNWATCHED = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}
_alive = set()


def _stacks():
    """What every process is doing, since a hang seldom comes twice."""
    for process in _alive:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGUSR1)
    time.sleep(1)
    return "\n".join(["Timed out.", *(f"--- process {each.pid}\n{each.stderr[-6000:]}" for each in _alive)])


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, _stacks()
        time.sleep(0.01)
    return found


class Journal:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.reset()

    def reset(self, hold_at=None):
        for name in ("computed", "saved", "held"):
            (self.folder / name).write_text("")
        self.hold_at(hold_at)

    def hold_at(self, count):
        (self.folder / "next").write_text(str(10**9 if count is None else count))
        (self.folder / "next").replace(self.folder / "limit")

    def __getitem__(self, name):
        return (self.folder / name).read_text().split()

    def _note(self, name, word):
        with open(self.folder / name, "a") as file:
            file.write(f"{word}\n")

    def _full(self):
        return len(self["saved"]) >= int(self["limit"][0])

    def install(self):
        save = Checkpoints.save

        def noted(checkpoints, name, arrays):
            if not name.rpartition(".")[2].isdigit():  # a plan, not a task's result
                return save(checkpoints, name, arrays)
            self._note("computed", name)
            if self._full():
                self._note("held", os.getpid())
                while self._full():
                    check_stop()
                    time.sleep(0.01)
            save(checkpoints, name, arrays)
            self._note("saved", name)

        Checkpoints.save = noted


def _child(target, arguments, log, journal, env=None, config=None, namespace=None, prepare=None):
    if namespace:
        with open(f"/run/netns/{namespace}") as file:
            assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0
    for descriptor, ending in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{log}.{ending}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    faulthandler.register(signal.SIGUSR1, 2)
    os.environ.update(env or {})
    dask.config.set(_UNWATCHED | (config or {}))
    plan._SHORTEST, plan._TASKS_PER_SLOT = 1e-9, 24  # many tasks from little data
    journal.install()
    if prepare:
        prepare()
    target(*arguments)


def _command(*arguments):
    sys.argv = ["dhub", *map(str, arguments)]
    cli.main()


def _serve(kind, *arguments):
    async def serve():
        if kind == "scheduler":
            host, protocol = arguments
            server = distributed.Scheduler(host=host, port=0, protocol=protocol, dashboard_address=f"{host}:0")
        else:
            host, scheduler, threads = arguments
            server = distributed.Worker(scheduler, host=host, nthreads=threads, dashboard_address=f"{host}:0")
        async with server:
            print(server.address, flush=True)
            await server.finished()

    asyncio.run(serve())


class Process:
    def __init__(self, target, arguments, journal, **options):
        self._log = journal.folder / uuid.uuid4().hex
        for ending in (".out", ".err"):
            self._log.with_suffix(ending).touch()
        self._process = _FORKS.Process(target=_child, args=(target, arguments, self._log, journal), kwargs=options)
        self._process.start()
        self.pid = self._process.pid
        _alive.add(self)

    @property
    def stdout(self):
        return self._log.with_suffix(".out").read_text()

    @property
    def stderr(self):
        return self._log.with_suffix(".err").read_text()

    def reach(self, condition):
        until(lambda: condition() or not self._process.is_alive())
        assert condition(), self.stderr
        return self

    def wait(self):
        self._process.join(PATIENCE)
        assert self._process.exitcode is not None, _stacks()
        _alive.discard(self)
        return self._process.exitcode

    def kill(self):
        self._process.kill()
        self.wait()

    def result(self):
        assert self.wait() == 0, self.stderr
        return json.loads(self.stdout)

    def refusal(self):
        assert self.wait() == 2, self.stderr
        assert "Traceback" not in self.stderr, self.stderr
        return self.stderr.partition("Error: ")[2]


class Site:
    """Owns processes, and ends them all."""

    def __init__(self, folder, **options):
        self.journal, self._options, self._started, self.workers = Journal(folder), options, [], []

    def _start(self, target, arguments, options):
        self._started.append(Process(target, arguments, self.journal, **self._options | options))
        return self._started[-1]

    def dhub(self, *arguments, **options):
        return self._start(_command, (*arguments, "--json"), options)

    def on_cluster(self, *arguments, **options):
        return self.dhub(*arguments, "--scheduler", self.address, **options)

    def held(self, job, tasks=1):
        return job.reach(lambda: len(set(self.journal["held"])) >= tasks)

    def _server(self, arguments, options):
        server = self._start(_serve, arguments, options)
        return server.reach(lambda: server.stdout.endswith("\n"))

    def start_cluster(self, workers, host="127.0.0.1", protocol="tcp", **options):
        self.scheduler = self._server(("scheduler", host, protocol), options)
        self.address = self.scheduler.stdout.strip()
        self.fill(workers)
        return self

    def add_worker(self, host="127.0.0.1", threads=1, **options):
        self.workers.append(self._server(("worker", host, self.address, threads), options))

    def fill(self, workers):
        while len(self.workers) < workers:
            self.add_worker()

    def close(self):
        for process in reversed(self._started):
            process.kill()
