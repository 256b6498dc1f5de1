import itertools
import os
from pathlib import Path

import numpy as np
import pytest

from dhub.errors import InputError
from dhub.storage.inputs import ReadOptions, open_dataset


@pytest.fixture
def opened(tmp_path):
    """`open_dataset` with a budget so small that modest inputs take many blocks."""
    count = itertools.count()

    def open_(data, *, labels=None, ids=None, memory=2**20, shared=False, **options):
        return open_dataset(
            data,
            options=ReadOptions(**options),
            labels=labels,
            ids=ids,
            scratch=lambda: str(tmp_path / f"scratch{next(count)}"),
            memory=memory,
            shared=shared,
        )

    return open_


@pytest.fixture
def written(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def public_data():
    if "DHUB_TEST_DATA" not in os.environ:
        pytest.skip("set DHUB_TEST_DATA to a folder with dexter_train.data and splice_scale")
    return Path(os.environ["DHUB_TEST_DATA"])


def values(dataset, start=0, stop=None):
    rows = dataset.source.read(start, stop or dataset.source.shape[0])
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def refusal(call, *arguments, **options):
    """The message of the stop."""
    with pytest.raises(InputError) as stop:
        call(*arguments, **options)
    return str(stop.value)
