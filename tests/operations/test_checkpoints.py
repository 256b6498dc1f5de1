"""A checkpoint gives back what was saved, in whole or in part, and any damage is noticed."""

from unittest import mock

import numpy as np
import pytest

from dhub.storage import array_file
from dhub.storage.checkpoints import Checkpoints, DamagedCheckpointError

RECORD = np.dtype([("none", np.float64, (0,)), ("values", np.float32, (3,)), ("number", np.int32)])
LONG = {
    "0/values": np.arange(60.0).reshape(3, 20).T,
    "0/open": np.arange(20) % 3 == 0,
    "no columns": np.empty((20, 0)),
    "records": np.arange(80, dtype=np.int32).view(RECORD),
    "names": np.array([f"é{at}" for at in range(20)]),
}


@pytest.fixture
def saved(tmp_path):
    checkpoints = Checkpoints(str(tmp_path))
    with mock.patch.object(array_file, "PIECE_BYTES", 70):
        checkpoints.save("long", LONG)
    return checkpoints


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def test_any_rows_come_back(saved):
    for start in range(20):
        for stop in range(start + 1, 23):
            assert_same(saved.load("long", rows=range(start, stop)), {k: v[start:stop] for k, v in LONG.items()})
    assert_same(saved.load("long", "0/", ("open",)), {"open": LONG["0/open"]})


def test_scalars_and_empty_arrays_come_back(saved):
    saved.save("odd", odd := {"step": np.array(3), "parts": np.array([], str), "none": np.empty((0, 4))})
    assert_same(saved.load("odd"), odd)


def test_every_changed_byte_and_every_cut_is_noticed(saved, tmp_path):
    content = (tmp_path / "long").read_bytes()
    for at in range(len(content)):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            (tmp_path / "long").write_bytes(damaged)
            with pytest.raises(DamagedCheckpointError):
                saved.load("long")
