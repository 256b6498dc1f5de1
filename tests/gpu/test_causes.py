"""A GPU that cannot start is refused with the cause. Both faults are only played."""

import warnings

import pytest

from dhub.errors import DeviceError


def test_an_old_driver_is_named(monkeypatch):
    import torch

    from dhub.gpu import device

    def is_available():
        warnings.warn("The NVIDIA driver on your system is too old (found version 12040).", stacklevel=1)
        return False

    monkeypatch.setattr(device, "INTERPRETED", False)
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(DeviceError, match=r"CUDA 13\.0, for which the driver is too old"):
        device.visible()


def test_missing_headers_are_named(device, monkeypatch, tmp_path):
    from dhub.gpu.launch import LaunchError

    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path))
    with pytest.raises(DeviceError, match=r"Triton needs Python\.h"), device.lane():
        raise LaunchError("Command '['gcc', 'main.c']' returned non-zero exit status 1.")
