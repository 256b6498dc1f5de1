"""Everything that users bring, turned into a `Source`. Format modules load only when an input needs them."""

from dhub.storage.inputs.dataset import Dataset, convert, load, open_dataset
from dhub.storage.inputs.options import FORMATS, ReadOptions
from dhub.storage.inputs.sources import ArraySource
from dhub.storage.inputs.stamps import stamp
from dhub.storage.inputs.vectors import read_vector

__all__ = [
    "FORMATS",
    "ArraySource",
    "Dataset",
    "ReadOptions",
    "convert",
    "load",
    "open_dataset",
    "read_vector",
    "stamp",
]
