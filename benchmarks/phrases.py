"""Nearly a million real phrases, from Debian's German-English dictionary, as means of WordLlama's token vectors.

They need `apt-get install trans-de-en` and `pip install wordllama`.
"""

from __future__ import annotations

import re
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

_DICTIONARY = Path("/usr/share/trans/de-en")


def texts(count: int) -> list[str]:
    """Distinct phrases of both languages, without the grammar in braces and brackets, in a seeded random order."""
    entries = (line for line in _DICTIONARY.read_text("utf-8").splitlines() if not line.startswith("#"))
    parts = (part for line in entries for part in re.split(r"::|\||;", re.sub(r"\{.*?\}|\[.*?\]", "", line)))
    distinct = sorted({" ".join(part.split()) for part in parts} - {""})
    return [distinct[at] for at in np.random.default_rng(0).permutation(len(distinct))[:count]]


def embedded(phrases: list[str]) -> np.ndarray:
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    folder = Path(str(distribution("wordllama").locate_file("wordllama")))
    (table,) = load_file(folder / "weights/l2_supercat_256.safetensors").values()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizers/l2_supercat_tokenizer_config.json")).compile()
    table = table.astype(np.float32)
    return np.array([table[tokenizer.encode(text, add_special_tokens=False).ids].mean(axis=0) for text in phrases])
