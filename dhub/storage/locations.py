"""Paths and URLs, as messages show them and as other processes need them."""

from __future__ import annotations

import os
import re

Location = str | os.PathLike[str]

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.\-]*://")
_LOCAL_SCHEMES = ("file://", "local://")
#: In Azure's URLs, container@account is the place and no secret.
_AZURE_CONTAINER = re.compile(r"(?:abfss?|az|wasbs?)://[a-z0-9$-]+@[^/@]*(?:/|$)")


def redact(url: str | os.PathLike[str]) -> str:
    """The location without user, password and query, any of which may be a secret."""
    text = os.fspath(url)
    if not _SCHEME.search(text) or text.startswith(_LOCAL_SCHEMES):
        return text
    # A password may hold a slash and a query may hold an @, so each form has its own pattern.
    login = r"(?<=://)(?:[^/?]*@|[^/:@]*:(?!\d+[/?]|:)[^@]*@(?:[^/?]*@)?)"
    text = re.sub(login, lambda found: found[0] if _names_container(found) else "", text)
    return "::".join(split_query(part)[0] for part in text.split("::"))


def _names_container(login: re.Match[str]) -> bool:
    return any(found.start() < login.start() < found.end() for found in _AZURE_CONTAINER.finditer(login.string))


def split_query(url: str) -> tuple[str, str]:
    """The URL, and its query from the question mark on. Beyond the web, one that sets nothing is a glob's."""
    query = re.search(r"\?.*" if url.startswith(("http://", "https://")) else r"\?[\w%-]+=.*", url)
    return (url, "") if query is None or is_local(url) else (url[: query.start()], query[0])


def absolute(path_or_url: str | os.PathLike[str]) -> str:
    """A location that means the same from any working directory."""
    text = os.fspath(path_or_url)
    return text if _SCHEME.search(text) else os.path.abspath(os.path.expanduser(text))


def is_local(url: str | os.PathLike[str]) -> bool:
    """Whether it is on this machine's file system."""
    text = os.fspath(url)
    return text.startswith(_LOCAL_SCHEMES) or not _SCHEME.search(text)
