"""A bar with an ETA for a person, and plain lines for a batch log."""

from __future__ import annotations

import logging
import sys
import time
import warnings

LOG_SECONDS = 30.0
log = logging.getLogger("dhub")


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{seconds:.1f} s" if seconds < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def someone_watches() -> bool:
    # A program that only imports ipykernel, or starts kernels, has no running one.
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or bool(sys.stderr and sys.stderr.isatty())


class Progress:
    """With `show` unset, a bar appears where someone watches and the pass takes a while."""

    def __init__(self, title: str, total: float, show: bool | None) -> None:
        self._title, self._total = title, max(total, 1e-300)
        self._done = self._resumed = 0.0
        self._began = self._logged = time.monotonic()
        self._bar = None
        #: For the log line at the end.
        self.remark = ""
        if show or (show is None and someone_watches()):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "IProgress not found")  # without ipywidgets, a text bar serves
                from tqdm.auto import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, ETA {remaining}"
            self._bar = tqdm(desc=title, total=1.0, bar_format=layout, smoothing=0, delay=0 if show else 1)

    def advance(self, amount: float, *, resumed: bool = False) -> None:
        amount = min(amount, self._total - self._done)
        self._done += amount
        if resumed:
            self._resumed += amount
        now = time.monotonic()
        if self._bar is not None:
            self._bar.initial = self._resumed / self._total
            self._bar.update(self._done / self._total - self._bar.n)
        elif now - self._logged > LOG_SECONDS and self._done > self._resumed:
            self._logged = now
            left = (now - self._began) * (self._total - self._done) / (self._done - self._resumed)
            log.info("%s: %.0f%%, ETA %s", self._title, 100 * self._done / self._total, clock(left))

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elif failure is None:
            resumed = f", {self._resumed / self._total:.0%} from checkpoints" if self._resumed else ""
            remark = f" ({self.remark})" if self.remark else ""
            log.info("%s: done in %s%s%s", self._title, clock(time.monotonic() - self._began), resumed, remark)
