"""Rules of the package's own layout."""

import ast
import re
from collections import Counter
from pathlib import Path

import dhub
from dhub import analyses

PACKAGE = Path(dhub.__file__).parent
MODULES = {path: ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def test_each_class_name_has_one_meaning():
    names = Counter(
        node.name.lstrip("_") for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_each_package_opens_with_an_overview():
    docstrings = {path: ast.get_docstring(tree) or "" for path, tree in MODULES.items() if path.name == "__init__.py"}
    assert [path for path, text in docstrings.items() if len(text.splitlines()) < 3] == []


def test_the_engine_names_no_analysis_and_no_role():
    forbidden = {*analyses.names(), "X", "Y", "queries", "reference", "found", "graph", "embedding"}
    for path, tree in MODULES.items():
        if path.is_relative_to(PACKAGE / "engine"):
            assert not forbidden & {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}, path


def test_no_chart_imports_a_result():
    drawings = [path for path in MODULES if path.stem.endswith(("charts", "maps"))]
    assert len(drawings) > 8
    assert [
        path for path in drawings if re.search(r"dhub\.(results|analyses\.\w+\.result)", path.read_text("utf-8"))
    ] == []
