"""The record of a report's published files, and how the files that lie there now stand to it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from medallion_assets.contracts.base import Model
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import UsageError
from resources.locations import Location, is_s3
from resources.locations.s3_options import NoKeysError
from resources.repository.stamps import Pin

_AUDIENCE = "{audience}"


class Publication(Model):
    """The stored record of the report files that Assay last wrote, and of what it made them from."""

    format: Literal[1] = 1
    run_id: str
    definition: str
    inputs: dict[str, Pin]
    files: dict[str, str]
    """The hash of each file, by its path in the product."""
    left_behind: tuple[str, ...] = ()
    """The paths of earlier files that Assay did not remove, since they are not as it wrote them."""


@dataclass(frozen=True)
class PublishedFiles:
    """Paths are those that the product's YAML gives or once gave."""

    workspace: Workspace
    product: ProductSpec

    @property
    def location(self) -> Location:
        """Where its `Publication` is stored."""
        return self.workspace.storage.publication(self.product.product)

    @property
    def record(self) -> Publication | None:
        """None if there is none, or if it is damaged. Then the report is published again."""
        if not self.location.is_file():
            return None
        try:
            record = Publication.model_validate_json(self.location.read_bytes())
        except ValueError:
            return None
        return record if record.inputs else None

    @property
    def altered(self) -> list[str]:
        """The published files that are gone, or no longer what Assay wrote."""
        record = self.record
        if record is None:
            return []
        return [path for path, hashed in record.files.items() if not self._still_holds(path, hashed)]

    @property
    def left_behind(self) -> list[str]:
        """Earlier files that are still there for someone to read, and that nothing keeps up to date."""
        record = self.record
        return self.unclaimed(record.left_behind) if record else []

    def unclaimed(self, paths: Iterable[str]) -> list[str]:
        """Those that name a file which is no product's report now, however its path is spelt."""
        files = {path: file for path in paths if (file := self._file(path))}
        if not files:
            return []
        claimed = {
            str(self.workspace.root.locate(path).canonical())
            for product in self.workspace.project.products.values()
            for path in product.consumer.files.values()
        }
        return sorted(path for path, file in files.items() if str(file.canonical()) not in claimed)

    def of_any_audience(self) -> Iterator[str]:
        """The paths that the product's own would give for other audiences, going by what is there."""
        path = self.product.consumer.path
        if _AUDIENCE not in path:
            return
        start, _, rest = path.partition(_AUDIENCE)
        folder, slash, prefix = start.rpartition("/")
        suffix = rest.partition("/")[0].partition(_AUDIENCE)[0]
        audience = re.compile(rf"{re.escape(prefix)}([A-Za-z]\w*){re.escape(suffix)}", re.ASCII)
        for name in self.workspace.root.locate(folder + slash or ".").names():
            if match := audience.match(name):
                yield path.replace(_AUDIENCE, match[1])

    def _still_holds(self, path: str, published_hash: str) -> bool:
        file = self._file(path)
        return file is not None and file.sha256() == published_hash

    def _file(self, path: str) -> Location | None:
        # The first release took a URL for a local folder, and may have recorded it.
        if is_s3(path) and (self.workspace.root / path).exists():
            return None
        try:
            file = self.workspace.root.locate(path)
            return file if file.is_file() else None
        except (UsageError, NoKeysError):
            if path in self.product.consumer.files.values():
                raise
            return None  # The report has left that store, and this host has no way there.
