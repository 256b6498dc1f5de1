"""Long chains of edits: each night's result, started from the last, is a fresh run's."""

import contextlib
import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import dhub
from dhub.search.since import update
from tests.support import assert_same_result, awkward, cut_into, examples

#: Few values in few features, so that most lists have a tie at place k, and most rows have copies.
SHAPES = [("small integers", 3), ("small integers", 7), ("copies", 7), ("gaussian", 7), ("mostly zeros", 33)]
EDITS = ("append", "insert", "copy", "delete", "change", "move", "swap", "shuffle", "rename")
REDUCTIONS = ("ls", "nicdm", "csls", "snn", "dsl", "nnn")


class Rows:
    def __init__(self, rng, pool, count):
        self.rng, self.pool = rng, pool
        self.values, self.ids = self.drawn(count), np.arange(count)

    def drawn(self, count):
        return self.pool[self.rng.integers(len(self.pool), size=count)]

    def edit(self, kind):
        rng, n, count = self.rng, len(self.ids), int(self.rng.integers(1, 4))
        rows, order, names = rng.choice(n, count, replace=False), np.arange(n), rng.integers(2**40, size=count)
        if kind in ("append", "insert", "copy"):
            places = [n] * count if kind == "append" else rng.integers(n, size=count)
            self.values = np.insert(self.values, places, self.values[rows] if kind == "copy" else self.drawn(count), 0)
            self.ids = np.insert(self.ids, places, names)
            return
        if kind == "delete" and n > 12:
            order = np.delete(order, rows)
        elif kind == "move":
            order = np.insert(np.delete(order, rows), rng.integers(n - count, size=count), rows)
        elif kind == "swap":
            order[rows] = np.roll(rows, 1)
        elif kind == "shuffle":
            rng.shuffle(order)
        self.values, self.ids = self.values[order], self.ids[order]
        if kind == "change":
            self.values[rows] = self.drawn(count)
        elif kind == "rename":
            self.ids[rows] = np.roll(self.ids[rows], 1)


class Nights(RuleBasedStateMachine):
    """Choices go through a seed, because Hypothesis favours the first of each."""

    ties, reductions, carried = "nearest", (None,), None

    @initialize(seed=st.integers(0, 2**32))
    def first_night(self, seed):
        self.rng = rng = np.random.default_rng([seed, len(self.ties), len(self.reductions)])
        (kind, d), reduction = SHAPES[rng.integers(len(SHAPES))], self.pick(self.reductions)
        pool = awkward(kind, 3000, d, seed, np.float32)
        self.inputs = {"X": Rows(rng, pool, int(rng.integers(40, 130)))}
        if rng.random() < 0.3:
            self.inputs["queries"] = Rows(rng, pool, 50)
        if reduction not in (None, "snn", "dsl") and rng.random() < 0.3:
            self.inputs["reference"] = Rows(rng, pool, 40)
        metrics = ["euclidean"] if reduction == "dsl" else ["euclidean", "cosine", "manhattan"]
        metrics += [] if reduction else ["dot", "hamming"]
        self.options = {"k": self.pick([1, 2, 5]), "metric": self.pick(metrics), "ties": self.ties, "seed": seed}
        self.options |= {"reduction": reduction, "reduction_k": self.pick([2, 4])} if reduction else {}
        self.named, self.function = rng.random() < 0.5, self.pick([dhub.knn, dhub.knn, dhub.audit])
        self.form = scipy.sparse.csr_array if kind == "mostly zeros" and reduction != "dsl" else np.asarray
        self.latest = self.run()

    def pick(self, values):
        return values[self.rng.integers(len(values))]

    def run(self, **since):
        inputs = {role: self.form(rows.values) for role, rows in self.inputs.items()}
        return self.function(**inputs, ids=self.inputs["X"].ids if self.named else None, **self.options, **since)

    @rule(edits=st.integers(1, 3))
    def night(self, edits):
        bank = self.inputs.get("reference")
        # The lists among a bank's distinct rows are not kept.
        had_repeats = bank is not None and len(np.unique(bank.values, axis=0)) < len(bank.values)
        for _ in range(edits):
            self.pick(list(self.inputs.values())).edit(self.pick(EDITS))
        layout = cut_into(3, 37) if self.rng.random() < 0.15 else contextlib.nullcontext()
        with layout, mock.patch.object(update, "WORTH_IT", np.inf):
            self.latest = self.run(since=self.latest)
        assert_same_result(self.latest, self.run())
        told = self.latest.provenance["since"]
        assert had_repeats or not told["afresh"]
        for search in told["searches"]:
            self.carried.append(1 - search["lists_searched"] / len(self.inputs[search["rows"]].ids))


@pytest.mark.parametrize("reductions", [(None,), REDUCTIONS], ids=["plain", "secondary"])
@pytest.mark.parametrize("ties", ["nearest", "index", "random", "hash"])
def test_a_chain_of_updates_equals_fresh_runs(ties, reductions):
    machine = type("Chain", (Nights,), {"ties": ties, "reductions": reductions, "carried": []})
    with warnings.catch_warnings(action="ignore", category=dhub.DhubWarning):
        run_state_machine_as_test(machine, settings=settings(examples(3), stateful_step_count=12))
    assert np.mean(machine.carried) > 0.2  # or the updates would have been fresh searches in disguise
