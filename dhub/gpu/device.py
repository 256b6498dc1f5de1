"""A GPU as a process's threads share it. All that differs between a GPU and the interpreter is here."""

from __future__ import annotations

import contextlib
import queue
import socket
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from dhub.errors import DeviceError
from dhub.gpu.cache import DeviceCache
from dhub.gpu.host import PIECE_BYTES
from dhub.gpu.launch import INTERPRETED, LaunchError

#: Threads that use a GPU at once, each on its own stream, so that some copy while others compute.
LANES = 4


def visible() -> list[str]:
    """A name for each GPU that this process sees, which is the same in every process."""
    if INTERPRETED:
        return ["interpreter"]
    with warnings.catch_warnings(record=True, action="always") as told:  # PyTorch only warns of an old driver
        available = torch.version.cuda and torch.cuda.is_available()
    if not available:
        cause = "finds none. Check nvidia-smi and CUDA_VISIBLE_DEVICES there"
        if any("driver" in str(each.message) and "old" in str(each.message) for each in told):
            cause = (
                f"is built for CUDA {torch.version.cuda}, for which the driver is too old. "
                "Update the driver, install a build for the CUDA version that nvidia-smi shows"
            )
        if not torch.version.cuda:
            cause = "is built without CUDA. Install a build with it"
        raise DeviceError(
            f"--device cuda (device='cuda') needs an NVIDIA card, and PyTorch {torch.__version__} on "
            f"{socket.gethostname()} {cause}, or use the CPU."
        )
    return [str(torch.cuda.get_device_properties(at).uuid) for at in range(torch.cuda.device_count())]


def _missing_header(error: Exception) -> str:
    """Triton compiles a small module when it starts, and reports only that its compiler failed."""
    folder = sysconfig.get_path("include")
    if not isinstance(error, LaunchError) or Path(folder, "Python.h").exists():
        return ""
    return f"Triton needs Python.h, which {folder} lacks. Install Python's headers, such as Debian's python3-dev. "


class Device:
    def __init__(self, index: int) -> None:
        self.torch_device = torch.device("cpu") if INTERPRETED else torch.device("cuda", index)
        self.name = "Triton's interpreter" if INTERPRETED else torch.cuda.get_device_name(index)
        if not INTERPRETED and torch.cuda.get_device_capability(index) < (8, 0):
            raise DeviceError(f"The {self.name} is too old: dhub needs compute capability 8.0 (Ampere) or later.")
        self.cache = DeviceCache()
        #: What PyTorch held on the GPU for the rest of the program when a job last began.
        self._others_bytes = 0
        self._lanes = queue.SimpleQueue[torch.cuda.Stream | None]()
        for _ in range(LANES):
            self._lanes.put(None if INTERPRETED else torch.cuda.Stream(index))

    def free_bytes(self) -> int:
        """Hand back what PyTorch keeps for later, and say what is free then."""
        if INTERPRETED:
            return 2**30
        with torch.cuda.device(self.torch_device):
            torch.cuda.empty_cache()
            self._others_bytes = torch.cuda.memory_reserved()
            return torch.cuda.mem_get_info()[0]

    def make_room(self, size: int, memory: int) -> None:
        """PyTorch keeps freed memory for the stream that took it, so each lane would come to hold a whole cache."""
        if not INTERPRETED and torch.cuda.memory_reserved(self.torch_device) - self._others_bytes + size > memory:
            torch.cuda.empty_cache()

    @contextlib.contextmanager
    def lane(self) -> Iterator[None]:
        """Wait for a free stream, and make it and its GPU this thread's own."""
        stream = self._lanes.get()
        try:
            with contextlib.ExitStack() as stack:
                if stream is not None:
                    stack.enter_context(torch.cuda.device(self.torch_device))
                    stack.enter_context(torch.cuda.stream(stream))
                yield
        except torch.OutOfMemoryError as error:
            raise DeviceError(
                f"The {self.name} ran out of memory. Stop what else uses it, or lower the Dask setting "
                "dhub.card-memory, and run again."
            ) from error
        except (torch.AcceleratorError, LaunchError) as error:
            cause = " ".join(str(error).split())[:300]
            raise DeviceError(f"The {self.name} failed: {_missing_header(error)}{cause}") from error
        finally:
            self._lanes.put(stream)

    def finish(self) -> None:
        """Wait for this lane's work, so that other lanes may use what it made."""
        if not INTERPRETED:
            torch.cuda.current_stream().synchronize()

    def upload(self, array: np.ndarray, order: np.ndarray | None = None) -> torch.Tensor:
        """`array[order]` on the GPU. Each piece is gathered while the last one is on its way."""
        order = np.arange(len(array)) if order is None else order
        dtype, step = getattr(torch, array.dtype.name), max(PIECE_BYTES // array[:1].nbytes, 1)
        copy = torch.empty((len(order), *array.shape[1:]), dtype=dtype, device=self.torch_device)
        for start in range(0, len(order), step):
            target = copy[start : start + step]
            piece = torch.empty(target.shape, dtype=dtype, device="cpu", pin_memory=not INTERPRETED)
            np.take(array, order[start : start + step], axis=0, out=piece.numpy(), mode="clip")
            # PyTorch reuses a page-locked buffer only once its copy has ended, so a slow bus would pile them up.
            if start:
                self.finish()
            target.copy_(piece, non_blocking=True)
        return copy
