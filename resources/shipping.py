"""Sends Python modules to a cluster's executors, which have no Assay installed."""

import atexit
import tempfile
import zipfile
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@cache
def ship(spark: "SparkSession", modules: tuple[str, ...]) -> None:
    """Puts these modules and packages on the executors' import path, once for each session."""
    with tempfile.NamedTemporaryFile(prefix="assay_", suffix=".zip", delete=False) as file:
        write_archive(file, modules)
    # Executors may fetch the archive at any later time, so it stays until this process ends.
    atexit.register(Path(file.name).unlink, missing_ok=True)
    spark.addArtifacts(file.name, pyfile=True)


def write_archive(file: IO[bytes], modules: Iterable[str]) -> None:
    """Zips the modules, given by their dotted names. A package goes in whole.

    The packages above them get an empty `__init__.py`, so that they import nothing that was left behind.
    """
    parents: set[Path] = set()
    with zipfile.ZipFile(file, "w") as archive:
        for module in modules:
            spec = find_spec(module)
            assert spec and spec.origin
            path = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            root = path.parents[module.count(".")]
            for source in _source_files(path):
                archive.write(source, source.relative_to(root))
            parents.update(parent for parent in path.relative_to(root).parents if parent.name)
        for parent in sorted(parents):
            archive.writestr(f"{parent.as_posix()}/__init__.py", "")


def _source_files(module_path: Path) -> list[Path]:
    if module_path.is_dir():
        return sorted(module_path.rglob("*.py"))
    return [module_path]
