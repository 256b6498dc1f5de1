"""Paths and URLs, as messages show them and as other processes need them."""

from __future__ import annotations

import os
import re

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.\-]*://")
_LOCAL_SCHEMES = ("file://", "local://")


def redact(url: str | os.PathLike[str]) -> str:
    """The location without user, password and query, any of which may be a secret."""
    text = os.fspath(url)
    if not _SCHEME.search(text) or text.startswith(_LOCAL_SCHEMES):
        return text
    # A password may hold a slash and a query may hold an @, so each form has its own pattern.
    text = re.sub(r"(?<=://)(?:[^/?]*@|[^/:@]*:(?!\d+[/?]|:)[^@]*@(?:[^/?]*@)?)", "", text)
    return re.sub(r"\?.*?(?=::|$)", "", text)


def absolute(path_or_url: str | os.PathLike[str]) -> str:
    """A location that means the same from any working directory."""
    text = os.fspath(path_or_url)
    return text if _SCHEME.search(text) else os.path.abspath(os.path.expanduser(text))


def is_local(url: str | os.PathLike[str]) -> bool:
    """Whether it is on this machine's file system."""
    text = os.fspath(url)
    return text.startswith(_LOCAL_SCHEMES) or not _SCHEME.search(text)
