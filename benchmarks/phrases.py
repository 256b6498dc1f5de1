"""Nearly a million real phrases, from Debian's German-English dictionary, as means of WordLlama's token vectors.

`write_runs` gives millions, from Webster's dictionary. They need `apt-get install trans-de-en dict-gcide` and
`pip install wordllama`.
"""

from __future__ import annotations

import gzip
import re
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

_DICTIONARY = Path("/usr/share/trans/de-en")
_WEBSTER = Path("/usr/share/dictd/gcide.dict.dz")


def texts(count: int) -> list[str]:
    """Distinct phrases of both languages, without the grammar in braces and brackets, in a seeded random order."""
    entries = (line for line in _DICTIONARY.read_text("utf-8").splitlines() if not line.startswith("#"))
    parts = (part for line in entries for part in re.split(r"::|\||;", re.sub(r"\{.*?\}|\[.*?\]", "", line)))
    distinct = sorted({" ".join(part.split()) for part in parts} - {""})
    return [distinct[at] for at in np.random.default_rng(0).permutation(len(distinct))[:count]]


def _model() -> tuple[np.ndarray, Callable[[str], list[int]]]:
    """The token vectors, and what gives a text's tokens."""
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    folder = Path(str(distribution("wordllama").locate_file("wordllama")))
    (table,) = load_file(folder / "weights/l2_supercat_256.safetensors").values()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizers/l2_supercat_tokenizer_config.json")).compile()
    return table.astype(np.float32), lambda text: tokenizer.encode(text, add_special_tokens=False).ids


def embedded(phrases: list[str]) -> np.ndarray:
    table, tokens_of = _model()
    return np.array([table[tokens_of(text)].mean(axis=0) for text in phrases])


def write_runs(path: Path, count: int) -> None:
    """A .npy file of distinct runs of two to four words from Webster's dictionary, in a seeded random order."""
    text = gzip.decompress(_WEBSTER.read_bytes()).decode("latin-1")
    words, at = np.unique(np.array(re.findall(r"[A-Za-z]+", text), object), return_inverse=True)
    table, tokens_of = _model()
    tokens = [*map(tokens_of, words), []]
    sums, sizes = np.array([table[each].sum(axis=0) for each in tokens]), np.array(list(map(len, tokens)), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(at.astype(np.int32), 4)
    runs = np.concatenate([np.where(np.arange(4) < length, windows, len(words)) for length in (2, 3, 4)])
    runs = np.unique(np.sort(runs, axis=1).astype(np.int32).view("V16")).view(np.int32).reshape(-1, 4)
    runs = runs[np.random.default_rng(0).choice(len(runs), count, replace=False)]
    out = np.lib.format.open_memmap(path, "w+", np.float32, (count, table.shape[1]))
    for start in range(0, count, 10_000):
        some = runs[start : start + 10_000]
        out[start : start + 10_000] = sums[some].sum(axis=1) / sizes[some].sum(axis=1, keepdims=True)
