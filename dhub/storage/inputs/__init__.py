"""Everything that users bring, turned into a `Source`.

`dataset` opens, loads or converts an input. `reading` sends objects to `memory` and files to `stored`, which picks one
of the `formats`, for each of several `shards`. `layout`, `records` and `cells` parse text. `vectors` reads labels and
ids, `excerpts` the texts to quote, and `qrels` judgements. `joins` matches a second input to the first, by the keys
that `ids` makes. What cannot be read in place is copied to a `store`. Where an input is in doubt, `ReadOptions.doubt`
stops the run.
"""

from dhub.storage.inputs.dataset import Dataset, convert, load, open_dataset
from dhub.storage.inputs.fingerprints import file_fingerprint
from dhub.storage.inputs.options import FORMATS, ReadOptions
from dhub.storage.inputs.sources import ArraySource
from dhub.storage.inputs.vectors import read_vector

__all__ = [
    "FORMATS",
    "ArraySource",
    "Dataset",
    "ReadOptions",
    "convert",
    "file_fingerprint",
    "load",
    "open_dataset",
    "read_vector",
]
