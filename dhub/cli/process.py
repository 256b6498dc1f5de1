"""The process around a command: its log, its signals and its exit status."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import signal
import sys
import threading
import traceback
import warnings
from types import FrameType

import click

from dhub.cli.commands import dhub
from dhub.errors import DhubError, DhubWarning

log = logging.getLogger("dhub")

#: The status of a bug, as in sysexits.h. Python's own is 1, which is that of an alarm.
_BUG = 70

#: SIGHUP comes when a terminal closes. Windows has none, and under nohup it stays ignored.
_HANG_UP = [each for each in signal.Signals if each.name == "SIGHUP" and signal.getsignal(each) != signal.SIG_IGN]


class _Signalled(BaseException):
    """Unlike KeyboardInterrupt, it passes through click."""


def _stop(number: int, _: FrameType | None) -> None:
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_DFL)  # a second signal ends the process at once
    for each in _HANG_UP:
        signal.signal(each, signal.SIG_IGN)  # the shell and the terminal each send one
    raise _Signalled(number)


def _repeat_lost_signal(lost: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that is raised inside a finaliser, and each Dask future has one."""
    if not isinstance(lost.exc_value, _Signalled):
        sys.__unraisablehook__(lost)
        return
    number = lost.exc_value.args[0]
    signal.signal(number, _stop)
    threading.Timer(0.05, os.kill, (os.getpid(), number)).start()


def _set_up_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    layout = "%(message)s" if sys.stderr.isatty() else "%(asctime)s %(message)s"
    handler.setFormatter(logging.Formatter(layout, "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    warnings.simplefilter("always", DhubWarning)
    warnings.showwarning = lambda message, *_, **__: log.warning("Warning: %s", message)  # type: ignore[assignment]


def main() -> None:
    _set_up_output()
    # dhub's own threads use every core, and idle BLAS pools would only cost memory and start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for each in (signal.SIGINT, signal.SIGTERM, *_HANG_UP):
        signal.signal(each, _stop)
    sys.unraisablehook = _repeat_lost_signal
    try:
        dhub.main(prog_name="dhub")
    except DhubError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except _Signalled as stop:
        with contextlib.suppress(OSError):  # the terminal may be gone
            click.echo("Stopped. With --out, the same command resumes from its checkpoints.", err=True)
        sys.exit(128 + stop.args[0])
    except Exception:
        traceback.print_exc()
        click.echo("This is a bug in dhub. Please report it, with the lines above.", err=True)
        sys.exit(_BUG)
