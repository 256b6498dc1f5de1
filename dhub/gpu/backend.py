"""What the engine knows of GPUs. PyTorch and Triton are imported only when one is opened."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from dhub.errors import DeviceError, DhubError
from dhub.extras import require
from dhub.metrics.frame import Frame
from dhub.metrics.metric import Metric
from dhub.rescalings.base import Rescaling

if TYPE_CHECKING:
    from dhub.gpu.device import Device

#: Within this factor of 1, neither a key nor a canonical sum leaves float64.
_RANGE = 2.0**400
_opening = threading.Lock()


def obstacle(metrics: Sequence[Metric], frame: Frame, sparse: bool, rescaling: Rescaling | None) -> str | None:
    """What keeps a search off the GPU, if anything does."""
    if sparse:
        return "sparse input"
    if others := [metric.label for metric in metrics if metric.form not in ("l2", "cosine", "dot")]:
        return others[0] if len(metrics) == 1 else "a sweep of norms"
    if rescaling and rescaling.device_rule is None:
        return rescaling.name
    if frame.magnitude and not 1 / _RANGE < frame.magnitude < _RANGE and any(metric.degree for metric in metrics):
        return f"values whose largest is {frame.magnitude:.0e}"
    return None


def visible() -> list[str]:
    """A name for each GPU that this process sees, which is the same in every process."""
    for library in ("torch", "triton"):
        try:
            require(library, "gpu", "--device cuda (device='cuda')")
        except OSError as error:  # it is there, but one of its shared libraries is not
            raise DeviceError(f"{library} could not be loaded: {error}") from error
    from dhub.gpu import device

    return device.visible()


@cache
def _checked(index: int) -> Device:
    visible()
    from dhub.gpu.check import check
    from dhub.gpu.device import Device

    try:
        check(device := Device(index))
    except DhubError:
        raise
    except Exception as error:
        # Such as a driver that is too old.
        raise DeviceError(f"The card could not be started: {' '.join(str(error).split())[:500]}") from error
    return device


def opened(index: int) -> Device:
    """A GPU of this process, which has passed the check."""
    with _opening:
        return _checked(index)


def describe(index: int) -> tuple[str, str, int]:
    """Which of the `visible` GPUs it is, its model and its free bytes."""
    device = opened(index)
    return visible()[index], device.name, device.free_bytes()


def fold_nearest(index: int, memory: int, *arguments: Any) -> None:
    """`folds.nearest.fold_nearest` on a GPU, of which all threads together hold at most `memory` bytes."""
    device = opened(index)
    from dhub.gpu.nearest import DeviceFold

    DeviceFold(device, memory)(*arguments)
