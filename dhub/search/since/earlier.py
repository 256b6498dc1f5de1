"""The result that `since` names, and whether it can help."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass
from functools import partial

from dhub.engine.runners.tasks import with_retries
from dhub.engine.session import Session
from dhub.errors import InputError
from dhub.search.since import basis
from dhub.storage.locations import absolute, redact
from dhub.storage.results import (
    APPROXIMATE,
    DamagedError,
    Manifest,
    Part,
    StoredArray,
    StoredResult,
    as_stored,
    open_stored,
    read_manifest,
    stored_of,
)
from dhub.version import __version__

log = logging.getLogger("dhub")


@dataclass(frozen=True)
class Earlier:
    url: str
    #: None if it cannot help, for the reason in `obstacle`.
    stored: StoredResult | None
    obstacle: str | None = None

    @classmethod
    def of(cls, given: object) -> Earlier | None:
        """A wrong path is an error, since a typing mistake would otherwise cost a whole run."""
        if given is None:
            return None
        stored = stored_of(given)
        place = stored.url if stored else given
        if not isinstance(place, str | os.PathLike):
            raise InputError(f"since takes an earlier result, or the path of one, not a {type(given).__name__}.")
        url = absolute(place)
        try:
            manifest = with_retries(partial(read_manifest, url))
        except DamagedError:
            return cls(url, None, "it is damaged")
        if manifest is None:
            with_retries(partial(open_stored, url))
        elif obstacle := _obstacle(manifest):
            return cls(url, None, obstacle)
        try:
            opened = with_retries(partial(open_stored, url))
        except InputError:
            return cls(url, None, "it is damaged")
        return cls(url, StoredResult(url, opened.manifest, stored and stored.owner))

    @property
    def name(self) -> str:
        return "the earlier result" if self.stored and self.stored.owner else redact(self.url)

    def reuse(self, session: Session, manifest: Manifest) -> Part | None:
        """The earlier result itself, if it has this job's parameters and content."""
        old = self.stored.manifest if self.stored else {}
        if not self.stored or any(old[key] != as_stored(manifest[key]) for key in ("kind", "parameters", "content")):
            return None
        for warning in old[basis.NAME]["warnings"]:
            for role, read in manifest["inputs"].items():
                warning = warning.replace(old["inputs"][role]["name"], read["name"])
            session.warn(warning)
        log.info("Nothing has changed since %s.", self.name)
        same = {"added": 0, "removed": 0, "changed": 0}
        rows = {role: {"kept": read["rows"], **same} for role, read in manifest["inputs"].items()}
        told = {"result": self.name, "rows": rows, "searches": [], "afresh": []}
        notes = {basis.NAME: old[basis.NAME] | {"warnings": session.warnings}, "since": told}
        return Part(old["summary"], {name: StoredArray(self.stored, name) for name in old["arrays"]}, notes)


def _obstacle(manifest: Manifest) -> str | None:
    if manifest["kind"] not in ("audit", "knn"):
        raise InputError(f"since takes the result of audit or knn, and this is the result of {manifest['kind']}.")
    if not manifest["complete"]:
        return "it is unfinished"
    if APPROXIMATE in manifest:
        return "its lists are approximate"
    if manifest["dhub_version"] != __version__ or manifest[basis.NAME]["version"] != basis.VERSION:
        return f"another version of dhub wrote it ({manifest['dhub_version']})"
    return None
