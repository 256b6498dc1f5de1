"""The one place that knows older stores. It gives their manifests today's keys, in memory, and changes no file."""

from __future__ import annotations

from typing import Any

#: The defaults of versions 1.0 and 1.1, which a call need not name.
_DEFAULTS = {
    **{"ties": "nearest", "seed": 0, "metric": "euclidean", "reduction_k": 10, "vote_k": 5, "by": "antihubs"},
    **{"q": 2, "epsilon": 0.1, "hub_size": 2, "significance": 0.01, "remedies": False, "exact_test": False},
    "ps": [step / 4 for step in range(1, 17)],
}
_PER_ROW = ("labels", "query_labels", "ids", "groups", "query_groups")


def upgrade_converted(manifest: dict[str, Any]) -> dict[str, Any]:
    """Version 1.0 kept neither a file's warnings nor its metric."""
    return manifest | {"origin": {"warnings": [], "metric": None} | manifest["origin"]}


def upgrade(manifest: dict[str, Any]) -> dict[str, Any]:
    """A result's manifest. Those of today's version, which have a `call`, stay as they are."""
    if "call" in manifest or not manifest["complete"]:
        return manifest
    summary = _with_later_keys(manifest["summary"], manifest["parameters"])
    if manifest["kind"] == "audit":
        summary = {"reduction": None} | summary
    if manifest["kind"] == "diff":
        summary["audits"] = [upgrade(audit) for audit in summary["audits"]]
        summary |= {side: summary[side] | {"crowding": None} for side in ("before", "after")}
    return manifest | {"summary": summary, "call": _call(manifest)}


def _with_later_keys(summary: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
    """What versions 1.0 and 1.1 did not have, in a summary and in its parts."""
    found = {
        key: _with_later_keys(part, parameters) if isinstance(part, dict) else part for key, part in summary.items()
    }
    if "hub_threshold" in found:
        found.setdefault("most_found", found["top_hubs"])
        found.setdefault("crowding", None)
    if "largest_group_row" in found:
        found.setdefault("largest_group_id", None)
    if "p_by_antihubs" in found:
        found.setdefault("chosen_by", "hubness")
    if {"n", "d"} <= found.keys() and "hubness" not in found and "embedding_metric" in parameters:
        found = {name: parameters[name] for name in ("embedding_metric", "embedding_p")} | found
    if "ranked_by" in found:
        found.setdefault("over_chance", False)
    return found


def _call(manifest: dict[str, Any]) -> dict[str, Any]:
    """Before 1.2 the call was not recorded, so it is put together from the parameters and the inputs."""
    kind, inputs = manifest["kind"], manifest["inputs"]
    values: dict[str, Any] = {}
    if kind == "diff":
        values = dict(zip(("before", "after"), (audit["path"] for audit in manifest["summary"]["audits"]), strict=True))
    for role, read in inputs.items():
        if kind != "distortions" or role == "X":
            values[role] = read["path"]
        values |= _read_options(role, read, first=role == next(iter(inputs)))
    if kind == "distortions":
        paths = [read["path"] for role, read in inputs.items() if role != "X"]
        values["Y"] = None if None in paths else dict(zip(manifest["parameters"]["names"], paths, strict=True))
    values |= _settings(manifest["parameters"])
    if kind in ("audit", "select_p"):  # their default has changed since
        values["ties"] = manifest["parameters"]["ties"]
    return {
        "analysis": "distortion" if kind == "distortions" else kind,
        "positional": [name for name in ("X", "Y", "graph", "found", "before", "after") if name in values],
        "arguments": {name: {"$variable": name} if value is None else value for name, value in values.items()},
    }


def _read_options(role: str, read: dict[str, Any], first: bool) -> dict[str, Any]:
    """None stands for a value that was in memory."""
    options = read["options"] | dict.fromkeys(read.get("in_memory", ()))
    if first:
        return options
    names = {"key": "embedding_key" if role.startswith("Y") else f"{role}_key", "ids": "query_ids"}
    return {names.get(name, name): value for name, value in options.items() if name in (*names, *_PER_ROW)}


def _settings(parameters: dict[str, Any]) -> dict[str, Any]:
    skipped = {"weighted", "names", "before", "after", "qrels", "remedy", *_PER_ROW}
    for prefix in ("", "embedding_"):
        skipped.add(prefix + ("metric" if parameters.get(f"{prefix}metric") == "minkowski" else "p"))
    if not parameters.get("ps"):
        skipped.add("ps")
    found = {
        name: value
        for name, value in parameters.items()
        if name not in skipped and value is not None and value != _DEFAULTS.get(name)
    }
    # hubness kept digests of these, and not their paths.
    found |= {name: None for name in _PER_ROW if parameters.get(name)}
    if qrels := parameters.get("qrels"):
        found["qrels"] = qrels["path"]
    if remedy := parameters.get("remedy"):
        found = {name: value for name, value in found.items() if name not in ("metric", "p", "reduction_k")}
        found["reduction"] = remedy["path"]
    return found
