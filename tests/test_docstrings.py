"""`help()` serves a user: every public name describes its parameters and has an example that runs."""

import dataclasses
import doctest
import inspect
import re

import pytest

import dhub
import dhub.sklearn
from dhub.declaration.descriptions import RUN_OPTIONS


def public_names():
    """Each public function, class, method and property once. A member goes by the class that documents it."""
    found = {}
    for module in (dhub, dhub.sklearn):
        for name in set(module.__all__) - {"__version__"}:
            found[name] = value = getattr(module, name)
            for owner in inspect.getmro(value) if inspect.isclass(value) else ():
                for key, member in vars(owner).items():
                    # scikit-learn adds methods of its own to a subclass, and an override inherits its docstring.
                    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
                    overrides = any(key in vars(base) for base in owner.__mro__[1:]) and not member.__doc__
                    if key[0] != "_" and home.startswith("dhub.") and not overrides:
                        found[f"{owner.__name__}.{key}"] = member
    return dict(sorted(found.items()))


PUBLIC = public_names()
CALLABLE = [name for name, value in PUBLIC.items() if callable(value)]


def sections(value):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value) or "", flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def described(section):
    """The names of the entries that have a description."""
    heads = re.findall(r"^([\w*, ]+?)(?: : .*)?\n {4}\S", section, re.MULTILINE)
    return {name.strip(" *") for head in heads for name in head.split(",")}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_describes_all_that_goes_in_and_comes_out(name):
    value, found = PUBLIC[name], sections(PUBLIC[name])
    assert value.__doc__
    if dataclasses.is_dataclass(value):
        fields = {each.name for each in dataclasses.fields(value) if each.name[0] != "_"}
        assert fields - described(found.get("Attributes", "")) == set()
    elif callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
        signature, documented = inspect.signature(value), described(found.get("Parameters", ""))
        wanted = set(signature.parameters) - {"self"}
        if "options" in wanted:
            lazy = {"out", "overwrite", "dry_run"} if name == "pairwise_distances" else set()
            assert documented >= wanted - {"options"} | set(RUN_OPTIONS) - lazy
        else:
            assert documented == wanted
        if not inspect.isclass(value) and signature.return_annotation not in (None, "None"):
            assert found["Returns"][0].isalpha()


@pytest.mark.parametrize("name", CALLABLE)
def test_a_docstring_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(sections(PUBLIC[name]).get("Examples", ""), {}, name, None, 0)
    outcome = doctest.DocTestRunner(verbose=False).run(example)
    assert outcome.attempted
    assert not outcome.failed
