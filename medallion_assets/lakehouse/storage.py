"""Where everything lies under the lakehouse's root, and the locks beside it."""

import re
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from resources.errors import UsageError
from resources.locations import Location
from resources.warm.fence import fenced


@dataclass(frozen=True)
class Storage:
    """These places are part of the stored format."""

    root: Location

    def __post_init__(self) -> None:
        if escape := re.search(r"%[0-9A-Fa-f]{2}", str(self.root)):
            raise UsageError(
                f"Delta cannot keep tables under {self.root}, because the path holds {escape[0]!r}.",
                "Rename the folder, or set storage.root in assay.yaml.",
            )

    def table(self, name: str) -> Location:
        return self.root / name.replace(".", "/")

    def ops(self, name: str) -> Location:
        return self.root / f"_ops/{name}"

    def original(self, sha256: str) -> Location:
        """The copy of a delivery that has quarantined rows, from which they can be replayed."""
        return self.root / f"_originals/{sha256}"

    def publication(self, product: str) -> Location:
        """The record of what a product's report files were made from."""
        return self.root / f"_reports/{product}.json"

    @property
    def witnesses(self) -> Location:
        """What the lakehouse knows of the decisions that were made about it."""
        return self.root / "_witness"

    def lock_file(self, name: str) -> Location:
        return self.root / f"_locks/{name}.lock"

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Waits for the other writers of whatever has this name."""
        return fenced(self.lock_file(name))

    @contextmanager
    def scratch(self, name: str) -> Iterator[Location]:
        """An empty folder that the executors can reach too. Hold the lock of the same name."""
        parent = self.root / f"_scratch/{name}"
        parent.remove_folder()  # What a killed run left.
        folder = parent / uuid.uuid4().hex
        folder.make_folder()
        try:
            yield folder
        finally:
            parent.remove_folder()
