"""A dry run writes nothing, plans any size without visiting it, and refuses what the run refuses."""

import json
from unittest import mock

import dask.array as da
import numpy as np
import pytest
import scipy.sparse

import dhub
from dhub.cli.output import emit, json_of
from dhub.engine import estimate, simulation
from dhub.storage import files

rng = np.random.default_rng(0)


def refusal(call, *arguments, **keywords):
    with pytest.raises(dhub.DhubError) as caught:
        call(*arguments, **keywords)
    return str(caught.value)


def test_it_refuses_a_budget_in_the_words_of_the_run():
    many, few = np.zeros((3_000_000, 2), np.float32), rng.normal(size=(5000, 2))
    for arguments in ({"X": many}, {"X": few, "queries": many}):
        planned, run = (refusal(dhub.audit, **arguments, memory="300MB", dry_run=dry) for dry in (True, False))
        assert planned == run
        assert "3,000,000 rows" in run
    assert dhub.audit(few, memory="300MB", dry_run=True).tasks


def test_it_refuses_an_output_as_the_run_does(tmp_path):
    x = rng.normal(size=(50, 3))
    dhub.knn(x, 3, out=tmp_path / "kept")
    np.save(tmp_path / "x.npy", x)
    for out in (tmp_path / "kept", tmp_path / "x.npy"):
        planned, run = (refusal(dhub.knn, tmp_path / "x.npy", 4, out=out, dry_run=dry) for dry in (True, False))
        assert planned == run


def test_a_billion_rows_are_planned_without_playing_their_tasks():
    with mock.patch.object(simulation, "simulate", side_effect=AssertionError):
        plan = dhub.knn(da.random.default_rng(0).normal(size=(10**9, 8), chunks=(10**6, 8)), memory="1GB", dry_run=True)
    assert plan.passes[1]["pairs"] == 10**18 // 2
    assert plan.bytes_read > 10**9 * 64


def test_the_formula_for_large_plans_is_near_the_simulation():
    with mock.patch.object(estimate, "traffic", wraps=simulation.traffic) as traffic:
        dhub.knn(da.random.default_rng(0).normal(size=(10**6, 128), chunks=(10**4, 128)), memory="500MB", dry_run=True)
    played = simulation.simulate(*traffic.call_args.args)
    with mock.patch.object(simulation, "_MOST_PLAYED", 0):
        reckoned = simulation.traffic(*traffic.call_args.args)
    assert reckoned.tasks == played.tasks
    assert reckoned.bytes_read == pytest.approx(played.bytes_read, rel=0.3)
    assert reckoned.bytes_written == pytest.approx(played.bytes_written, rel=0.5)


def test_it_writes_no_file_even_for_a_sparse_input(tmp_path):
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.random_array((3000, 200), density=0.05, rng=0).tocsr())
    with mock.patch.object(files, "locate", wraps=files.locate) as locate:
        plan = dhub.knn(tmp_path / "x.npz", scratch=tmp_path / "scratch", dry_run=True)
    assert plan.passes[1]["pairs"] == 3000**2 // 2
    assert all(url.startswith(("memory://", str(tmp_path / "x.npz"))) for (url,), _ in locate.call_args_list)


def test_the_log_says_when_the_budget_keeps_a_search_from_skipping_regions():
    x = rng.normal(size=(1_200_000, 2))
    with (
        mock.patch("dhub.engine.pruning.search.log", **{"info.side_effect": KeyboardInterrupt}) as log,
        pytest.raises(KeyboardInterrupt),
    ):
        dhub.knn(x, memory="150MB")
    assert "--memory" in log.info.call_args.args[-1]


def test_streamed_json_is_that_of_the_whole_result(capsys):
    x, groups = rng.normal(size=(200, 5)), np.arange(200) % 30
    for result in (dhub.audit(x, groups=groups), dhub.hubness(dhub.knn(x), groups=groups), dhub.knn(x)):
        emit(result, json_of(result), True)
        assert capsys.readouterr().out == json.dumps(result.to_dict()) + "\n"
