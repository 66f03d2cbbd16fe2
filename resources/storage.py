"""Every path in the lakehouse, and the locks beside it."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from resources.errors import UsageError


@dataclass(frozen=True)
class Storage:
    root: Path

    def __post_init__(self) -> None:
        if odd := re.search(r"%[0-9A-Fa-f]{2}", str(self.root)):
            raise UsageError(
                f"Delta cannot keep tables under {self.root}, because the path holds {odd[0]!r}.",
                "Rename the folder, or set storage.root in assay.yaml.",
            )

    def table(self, name: str) -> Path:
        return self.root.joinpath(*name.split("."))

    def ops(self, name: str) -> Path:
        return self.root / "_ops" / name

    def original(self, sha256: str) -> Path:
        """The copy of a delivery that has quarantined rows, from which they can be replayed."""
        return self.root / "_originals" / sha256

    def publication(self, product: str) -> Path:
        """The record of what a product's report files were made from."""
        return self.root / "_reports" / f"{product}.json"

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Waits for other writers. The operating system lets go when the process dies."""
        folder = self.root / "_locks"
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{name}.lock", is_singleton=True):
            yield

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """An empty folder that the executors can reach too. Hold the lock of the same name."""
        parent = self.root / "_scratch" / name
        shutil.rmtree(parent, ignore_errors=True)
        folder = parent / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(parent, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which then takes the place of `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
