"""The store at `out`: what a run may reuse of it, and how it is replaced without a moment of loss."""

from __future__ import annotations

import contextlib
import logging
import uuid
from collections.abc import Set
from functools import partial

from dhub.engine.runners.tasks import with_retries
from dhub.errors import InputError, OutputError
from dhub.storage import files, results
from dhub.storage.locations import redact
from dhub.storage.results import Manifest, Part, StoredResult
from dhub.version import __version__

log = logging.getLogger("dhub")


def _difference(old: Manifest, new: Manifest) -> str | None:
    """How the stored job differs from this one, as far as `new` is known."""
    if old["kind"] != new["kind"]:
        return f"it is the result of {old['kind']}"
    for name, value in new["parameters"].items():
        if old["parameters"].get(name) != value:
            return f"it was computed with {name}={old['parameters'].get(name)!r}, not {value!r}"
    for role in [*old["content"], *new["content"]] if "content" in new else ():
        if old["content"].get(role) != new["content"].get(role):
            return f"the content of {role} has changed since"
    if not old["complete"] and old["dhub_version"] != __version__:
        return f"dhub {old['dhub_version']} left it unfinished"
    return None


class Destination:
    def __init__(self, url: str, overwrite: bool) -> None:
        self.url, self._overwrite = url, overwrite
        self.checkpoints = files.child(url, results.CHECKPOINTS)
        #: Where a run that replaces a finished result keeps its own store, until that is whole.
        self._successor = files.child(self.checkpoints, "next")
        self._home = url

    def unchanged(self, manifest: Manifest) -> StoredResult | None:
        """The finished result, if the inputs' fingerprints vouch for it and its run left nothing to tidy."""
        old = self._matching(manifest)
        if not (old and manifest["stamps"] and old["stamps"] == manifest["stamps"]):
            return None
        return None if self._untidy() else self._intact(old)

    def finished(self, manifest: Manifest) -> StoredResult | None:
        """The finished result, if it has this content. The caller holds the lock, here and below."""
        stored = self._intact(self._matching(manifest))
        if stored and self._untidy():
            self.drop_checkpoints()
        return stored

    def begin(self, manifest: Manifest, damaged: Set[str]) -> tuple[str, list[str]]:
        """Start or resume. Gives the run's name, and the scratch folders that an earlier attempt noted.

        Workers of a killed job may still write. So each fresh start has a name of its own, out of their reach.
        """
        present = with_retries(partial(results.check_output, self.url, self._overwrite))
        self._home = self._successor if present and present["complete"] else self.url
        earlier = present if self._home == self.url else self._waiting()
        run = uuid.uuid4().hex[:12]
        if earlier is None or _difference(earlier, manifest):
            self.drop_checkpoints()
        elif damaged:
            with_retries(partial(self._salvage, earlier["run"], run, damaged))
        else:
            run = earlier["run"]
            log.info("Resuming from the checkpoints in %s.", redact(self.url))
        with_retries(partial(results.start, self._home, manifest | {"run": run}))
        return run, (earlier or {}).get("scratch", [])

    def publish(self, manifest: Manifest, part: Part) -> Manifest:
        published = with_retries(partial(results.publish, self._home, manifest, part))
        if self._home != self.url:
            # The checkpoints outlive these steps, so a run that is killed among them only publishes again.
            with_retries(partial(results.start, self.url, manifest))
            arrays = (files.child(each, results.ARRAYS) for each in (self._home, self.url))
            with_retries(partial(files.move, *arrays))
            with_retries(partial(results.write_manifest, self.url, published))
        self.drop_checkpoints()
        return published

    def drop_checkpoints(self) -> None:
        with_retries(partial(files.remove, self.checkpoints))

    def _salvage(self, earlier: str, run: str, damaged: Set[str]) -> None:
        old, new = (files.child(self.checkpoints, name) for name in (earlier, run))
        for name in files.entries(old):
            if name.partition(".")[0] not in damaged:
                files.move(files.child(old, name), files.child(new, name))
        files.remove(old)

    def _waiting(self) -> Manifest | None:
        with contextlib.suppress(InputError):
            return with_retries(partial(results.read_manifest, self._successor))
        return None

    def _untidy(self) -> bool:
        """Whether checkpoints are left that belong to no replacement in progress."""
        if results.CHECKPOINTS not in with_retries(partial(files.entries, self.url)):
            return False
        waiting = self._waiting()
        return waiting is None or waiting["complete"]

    def _matching(self, manifest: Manifest) -> Manifest | None:
        old = with_retries(partial(results.check_output, self.url, self._overwrite))
        if old is None or (difference := _difference(old, manifest)) is None:
            return old
        self._refuse(f"{redact(self.url)} holds another result: {difference}.")
        return None

    def _intact(self, manifest: Manifest | None) -> StoredResult | None:
        if manifest is None or not manifest["complete"]:
            return None
        stored = StoredResult(self.url, manifest)
        try:
            with_retries(stored.verify)
        except InputError as error:
            self._refuse(str(error))
            return None
        log.info("%s already holds this result.", redact(self.url))
        return stored

    def _refuse(self, reason: str) -> None:
        if not self._overwrite:
            raise OutputError(f"{reason} Pass --overwrite (overwrite=True) to replace it, or choose another output.")
