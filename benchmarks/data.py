"""The benchmarks' inputs, as arrays and as stores on disk."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dhub.storage.inputs import convert

TOKEN_TABLES = {
    "MiniLM": ("sentence-transformers/all-MiniLM-L6-v2", "embeddings.word_embeddings.weight"),
    "BERT": ("google-bert/bert-base-uncased", "bert.embeddings.word_embeddings.weight"),
}


def token_table(name: str) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    model, tensor = TOKEN_TABLES[name]
    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as file:
        return file.get_tensor(tensor)


def synthetic(kind: str, n: int, d: int, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, d), np.float32)
    if kind == "log-normal":
        x *= rng.lognormal(size=(n, 1)).astype(np.float32)
    elif kind in ("half identical", "tenth identical"):
        x[rng.random(n) < (0.5 if kind == "half identical" else 0.1)] = x[0]
    elif kind == "one wild feature":
        x[:, 0] *= 1000
    elif kind == "small integers":
        x = rng.integers(0, 3, (n, d)).astype(np.float32)
    elif kind != "Gaussian":
        raise ValueError(kind)
    return x


def named(spec: str) -> np.ndarray:
    """A token table's name, or "KIND N×D"."""
    if spec in TOKEN_TABLES:
        return token_table(spec)
    kind, _, shape = spec.rpartition(" ")
    n, d = map(int, shape.replace(",", "").split("×"))
    return synthetic(kind, n, d)


@contextmanager
def stored(x: object) -> Iterator[str]:
    """The store that `dhub convert` makes of an array."""
    with tempfile.TemporaryDirectory(prefix="dhub-bench-", dir=os.environ.get("DHUB_BENCH_DIR")) as folder:
        path = str(Path(folder, "data.zarr"))
        convert(x, path, memory=2**29)
        yield path
