"""The rules of the layout that import-linter can't hold. docs/architecture.md describes it."""

import ast
import importlib.util
import pkgutil
import re
from collections import Counter
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("certification", "resources", "medallion_assets", "fixtures")
SOURCES = [file for package in PACKAGES for file in sorted((ROOT / package).rglob("*.py"))]


@cache
def parsed(file):
    return ast.parse(file.read_bytes())


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_two_files_share_a_name():
    assert repeated(file.name for file in SOURCES if not file.name.startswith("__")) == []


def test_no_two_classes_share_a_name():
    classes = [node for file in SOURCES for node in parsed(file).body if isinstance(node, ast.ClassDef)]

    assert repeated(node.name.lstrip("_") for node in classes) == []


def test_each_package_says_what_it_may_import():
    openings = {file: ast.get_docstring(parsed(file)) or "" for file in SOURCES if file.name == "__init__.py"}

    assert [file for file, text in openings.items() if "import" not in text] == []


def test_the_python_that_the_makefile_names_is_there():
    makefile = (ROOT / "Makefile").read_text()
    modules = re.findall(r"python -m ((?:medallion_assets|benchmarks)[\w.]*)", makefile)
    imports = re.findall(r"from ([\w.]+) import (\w+)", makefile)

    assert modules and imports
    assert [name for name in modules if not importlib.util.find_spec(name)] == []
    assert all(callable(pkgutil.resolve_name(f"{module}:{name}")) for module, name in imports)
