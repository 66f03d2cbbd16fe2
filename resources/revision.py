"""Which code is running: Assay's own source, and the libraries that read or compute values."""

import hashlib
from functools import cache
from importlib import metadata
from pathlib import Path

DEPENDENCIES = ("pyspark", "delta-spark", "deltalake", "pyarrow", "openpyxl", "sqlglot")
_OWN_PACKAGES = ("certification", "resources", "medallion_assets")


def source_hash() -> str:
    """Of Assay's own source files, as they are on disk now."""
    root = Path(__file__).parents[1]
    files: list[Path] = []
    for package in _OWN_PACKAGES:
        files.extend((root / package).rglob("*.py"))
    hashed = hashlib.sha256()
    for file in sorted(files):
        hashed.update(file.read_bytes())
    return hashed.hexdigest()


def installed_version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


@cache
def running_code() -> str:
    """A hash of both. It is taken once, since a process goes on with the code that it started with."""
    parts = [source_hash(), *map(installed_version, DEPENDENCIES)]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()
