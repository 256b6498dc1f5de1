"""The benchmarks' inputs, as arrays and as stores on disk."""

from __future__ import annotations

import itertools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks import phrases
from dhub.storage.inputs import convert

TOKEN_TABLES = {
    "MiniLM": ("sentence-transformers/all-MiniLM-L6-v2", "embeddings.word_embeddings.weight"),
    "BERT": ("google-bert/bert-base-uncased", "bert.embeddings.word_embeddings.weight"),
}
SENTENCE_MODEL = "Xenova/all-MiniLM-L6-v2"


def token_table(name: str) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    model, tensor = TOKEN_TABLES[name]
    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as file:
        return file.get_tensor(tensor)


def sentences() -> np.ndarray:
    """Debian's one-line package descriptions, embedded with MiniLM. They take minutes, so they are kept."""
    kept = Path(os.environ.get("DHUB_BENCH_DIR") or tempfile.gettempdir(), "sentences.npy")
    if not kept.exists():
        listing = subprocess.run(["apt-cache", "dumpavail"], capture_output=True, text=True, check=True).stdout
        texts = sorted(set(re.findall(r"^Description(?:-en)?: (.+)$", listing, re.MULTILINE)))
        if len(texts) < 50_000:
            raise RuntimeError(f"apt knows only {len(texts):,} descriptions. Run `apt-get update` first.")
        np.save(kept, np.random.default_rng(0).permutation(_embedded(texts)))
    return np.load(kept)


def real_phrases(count: int) -> np.ndarray:
    """The first rows of `benchmarks.phrases`, all of which are kept."""
    kept = Path(os.environ.get("DHUB_BENCH_DIR") or tempfile.gettempdir(), "phrases.npy")
    if not kept.exists():
        np.save(kept, phrases.embedded(phrases.texts(10**6)))
    return np.array(np.load(kept, mmap_mode="r")[:count])


def _embedded(texts: list[str]) -> np.ndarray:
    """The mean of each text's token vectors, at unit length, as sentence-transformers gives it."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(SENTENCE_MODEL, "tokenizer.json")).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(hf_hub_download(SENTENCE_MODEL, "onnx/model.onnx"), options)
    encoded, parts = sorted((tokenizer.encode(text, padding=None).ids for text in texts), key=len), []
    # Texts of one length need no padding.
    for _, group in itertools.groupby(encoded, len):
        alike = np.array(list(group), np.int64)
        for ids in np.array_split(alike, len(alike) // 64 + 1):
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            parts.append(model.run(None, inputs)[0].sum(axis=1))
    sums = np.concatenate(parts)
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)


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
    elif kind == "one huge cell":
        x[n // 2, 0] = 9.96921e36
    elif kind == "clusters 1e9 apart":
        return x + 1e9 * rng.standard_normal((8, d))[rng.integers(0, 8, n)]
    elif kind.endswith(" clusters"):
        count = int(kind.split()[0])
        x += 5 * rng.standard_normal((count, d), np.float32)[rng.integers(0, count, n)]
    elif kind == "bits":
        return x > 0
    elif kind != "Gaussian":
        raise ValueError(kind)
    return x


def named(spec: str) -> np.ndarray:
    """A token table's name, "sentences", "phrases N", or "KIND N×D"."""
    if spec == "sentences":
        return sentences()
    if spec in TOKEN_TABLES:
        return token_table(spec)
    kind, _, shape = spec.rpartition(" ")
    if kind == "phrases":
        return real_phrases(int(shape.replace(",", "")))
    n, d = map(int, shape.replace(",", "").split("×"))
    return synthetic(kind, n, d)


@contextmanager
def stored(x: object) -> Iterator[str]:
    """The store that `dhub convert` makes of an array."""
    with tempfile.TemporaryDirectory(prefix="dhub-bench-", dir=os.environ.get("DHUB_BENCH_DIR")) as folder:
        path = str(Path(folder, "data.zarr"))
        convert(x, path, memory=2**29)
        yield path
