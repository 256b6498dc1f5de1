"""The settings that settle what a file leaves ambiguous."""

from __future__ import annotations

import codecs
from dataclasses import dataclass, fields

from dhub.errors import InputError

#: Each format's name for `--format`, and the endings that imply it.
FORMATS = {
    "zarr": (".zarr", ".zarr.zip"),
    "npy": (".npy",),
    "npz": (".npz",),
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "huggingface": (),
    "lance": (),
    "delta": (),
    "hdf5": (".h5", ".hdf5", ".hdf", ".h5ad", ".h5mu", ".loom"),
    "mat": (".mat",),
    "mtx": (".mtx",),
    "faiss": (".faiss", ".faissindex"),
    "word2vec": (),
    "safetensors": (".safetensors",),
    "fvecs": (".fvecs",),
    "bvecs": (".bvecs",),
    "ivecs": (".ivecs",),
    "fbin": (".fbin",),
    "f16bin": (".f16bin",),
    "u8bin": (".u8bin",),
    "i8bin": (".i8bin",),
    "ibin": (".ibin",),
    "csv": (".csv", ".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson"),
    "arff": (".arff",),
    "words": (".vec", ".w2v", ".glove"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
}

#: What stops a run until the user accepts it by this name, which says that the input is right as it stands.
DOUBTS = (
    "affinities",
    "bytes",
    "fill-value",
    "labels",
    "late-keys",
    "low-recall",
    "missing-chunks",
    "mixed-files",
    "one-feature",
    "orientation",
    "similarities",
)
#: The options that are given once for each value.
REPEATED = ("drop", "keep", "accept")
#: The options that hold for all inputs of a run.
SHARED = ("join", "accept")


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input. Each field is also a flag and a keyword of `load`."""

    #: The array or column of vectors to read, where a file holds several.
    key: str | None = None
    #: Table columns to leave out: names, or positions from 0.
    drop: tuple[str, ...] = ()
    #: Table columns that are features although they look like a label, id or index.
    keep: tuple[str, ...] = ()
    #: One of `FORMATS`, where the file's name does not tell.
    format: str | None = None
    #: One character, "tab" or "space".
    separator: str | None = None
    #: "." or ",".
    decimal: str | None = None
    #: The line of a text table that names the columns, from 1; 0 if none does.
    header: int | None = None
    #: Of text files; UTF-8 if unset.
    encoding: str | None = None
    #: The width of LIBSVM data, whose last columns may be empty.
    features: int | None = None
    #: The number of LIBSVM data's first feature: 0 or 1.
    first_index: int | None = None
    #: Whether each stored byte is eight features, as `numpy.packbits` writes them.
    packed: bool | None = None
    #: The type of the floats whose bytes are stored as whole numbers.
    dtype: str | None = None
    #: Whether the points are stored as columns.
    transpose: bool | None = None
    #: "position" ignores the ids and names that inputs carry; "id" takes whole numbers in lists and judgements as ids.
    join: str | None = None
    #: Some of `DOUBTS`.
    accept: tuple[str, ...] = ()

    def doubt(self, name: str, message: str) -> None:
        """Stop, unless the user has accepted this kind of doubt."""
        if name not in self.accept:
            raise InputError(f"{message} If it is right as it stands, pass --accept {name}.")

    def __post_init__(self) -> None:
        for name in REPEATED:
            given = getattr(self, name)
            columns = () if given is None else (given,) if isinstance(given, str | int) else given
            object.__setattr__(self, name, tuple(str(column) for column in columns))
        for name in ("packed", "transpose"):
            object.__setattr__(self, name, bool(getattr(self, name)) or None)  # unset, like the other options
        for name, allowed in (("dtype", ("float16", "bfloat16", "float32", "float64")), ("join", ("id", "position"))):
            if getattr(self, name) not in (None, *allowed):
                raise InputError(f"--{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}.")
        for name in sorted(set(self.accept) - set(DOUBTS)):
            raise InputError(f"--accept must be one of {', '.join(DOUBTS)}, not {name!r}.")
        if self.separator is not None:
            spelled_out = {"tab": "\t", "\\t": "\t", "space": " "}
            object.__setattr__(self, "separator", spelled_out.get(self.separator, self.separator))
            if len(self.separator) != 1 or self.separator in '"\r\n':
                raise InputError(f"--separator must be one character, tab or space, not {self.separator!r}.")
        if self.format not in (None, *FORMATS):
            raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.header is not None and (not isinstance(self.header, int) or self.header < 0):
            raise InputError(f"--header must be a line number, or 0 for no header, not {self.header!r}.")
        if self.features is not None and self.features < 1:
            raise InputError(f"--features must be at least 1, not {self.features}.")
        if self.first_index not in (None, 0, 1):
            raise InputError(f"--first-index must be 0 or 1, not {self.first_index!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown; try cp1252 or utf-16.") from None


#: The options that can be given for one further input, as `--queries-header` is.
PER_INPUT = tuple(each.name for each in fields(ReadOptions) if each.name not in SHARED)
