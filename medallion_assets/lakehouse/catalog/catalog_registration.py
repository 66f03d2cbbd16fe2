"""Keeps one dataset's entry in the engine's own catalog, and the comments in its table, in step.

A note in the lakehouse says what was last registered, so that a run with nothing to do asks no Spark.
"""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.model_datasets import ExternalModel
from medallion_assets.contracts.sql.quoting import literal
from medallion_assets.lakehouse.catalog.catalog_entry import described, entry_of
from medallion_assets.lakehouse.catalog.catalog_names import CatalogName, CatalogNames
from medallion_assets.lakehouse.catalog.dialects import SparkDialect, view_mark
from medallion_assets.lakehouse.workspace import Version, Workspace
from resources.errors import DataError
from resources.locations import Location
from resources.repository.snapshots import Snapshot
from resources.repository.table_comments import Comments, comments_of, set_comments

_SPARK = SparkDialect()
_SAYS_WHICH_CATALOG = re.compile(r"(?i)catalog|metastore|ConnectionURL")
_SECRET = re.compile(r"(?i)password|secret|token|credential")
_DELTA_CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"


@dataclass(frozen=True)
class _RegistrationNote:
    """The fields are stored."""

    state: str
    """A hash of the catalog, the statements and the version."""
    address: str
    lakehouse: str
    format: int = 1


class CatalogRegistration:
    """Whoever calls `update` holds the dataset's lock."""

    def __init__(self, workspace: Workspace, dataset: Dataset) -> None:
        self._workspace = workspace
        self._dataset = dataset
        self._settings = workspace.project.settings.catalog

    @property
    def is_wanted(self) -> bool:
        return self._settings.register_tables or self._settings.writes_comments

    def is_in_step(self) -> bool:
        """It needs no Spark."""
        version = self._version() if self.is_wanted else None
        return version is None or not (self._new_comments(version) or self._is_unregistered(version))

    def update(self) -> bool:
        """Returns whether it had to ask the engine's catalog."""
        version = self._version()
        if isinstance(version, Snapshot) and (comments := self._new_comments(version)):
            set_comments(version, comments)
            version = self._version()
        if version is None or not self._is_unregistered(version):
            return False
        self._register(version)
        note = _RegistrationNote(self._state(version), str(self._location), str(self._workspace.storage.root))
        self._note_file.replace(json.dumps(asdict(note)).encode())
        return True

    def is_only_in_memory(self) -> bool:
        """Whether the entry ends with the engine's process. It asks Spark."""
        conf = self._workspace.engine.spark.conf
        catalog = self._name.catalog or conf.get("spark.sql.defaultCatalog")
        is_sparks_own = conf.get(f"spark.sql.catalog.{catalog}", None) == _DELTA_CATALOG
        return is_sparks_own and conf.get("spark.sql.catalogImplementation") != "hive"

    def _version(self) -> Version | None:
        return self._workspace.version(self._dataset.name)

    def _new_comments(self, version: Version) -> Comments | None:
        """None if its table is to stay as it is. Another tool's always is."""
        if not self._settings.writes_comments or isinstance(self._dataset, ExternalModel):
            return None
        if not isinstance(version, Snapshot):
            return None
        wanted = described(self._workspace, self._dataset, version)
        return None if wanted == comments_of(version) else wanted

    # What was last registered.

    def _is_unregistered(self, version: Version) -> bool:
        if not self._settings.register_tables:
            return False
        note = self._note()
        return note is None or note.state != self._state(version)

    def _state(self, version: Version) -> str:
        """Each new version has the entry looked at again, which puts back one that was dropped."""
        options = self._workspace.engine.options
        catalog = {"master": options.master, "remote": (options.remote or "").partition(";")[0]}
        for key, value in options.conf.items():
            if _SAYS_WHICH_CATALOG.search(key) and not _SECRET.search(key):
                catalog[key] = self._workspace.project.redact(value) if _SECRET.search(value) else value
        statements = _SPARK.register(self._name, entry_of(self._workspace, self._dataset, version))
        return digest(sorted(catalog.items()), statements, version.pin)

    def _note(self) -> _RegistrationNote | None:
        """Without one, the catalog is only asked again."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            return _RegistrationNote(**json.loads(self._note_file.read_bytes()))
        return None

    @property
    def _note_file(self) -> Location:
        return self._workspace.storage.root / f"_catalog/{self._dataset.name}.json"

    # The catalog.

    @cached_property
    def _name(self) -> CatalogName:
        return CatalogNames(self._workspace.project, _SPARK.catalogs(self._workspace)).of(self._dataset.name)

    @property
    def _location(self) -> Location:
        return self._workspace.location(self._dataset)

    def _register(self, version: Version) -> None:
        entry = entry_of(self._workspace, self._dataset, version)
        engine = self._workspace.engine
        for table in entry.tables:
            engine.address(table)  # It sets the session up for the table's bucket.
        engine.sql(_SPARK.create_schema(self._name))
        if found := self._found():
            if entry.view is None and _is_table_at(found, entry.location):
                return  # Spark reads a Delta table's columns from its log.
            self._make_room(found)
        for statement in _SPARK.register(self._name, entry):
            engine.sql(statement)

    def _found(self) -> str | None:
        """What the catalog says of the name. Unlike DESCRIBE, this works for a table that was moved away."""
        schema = _SPARK.identifier(self._name.catalog, self._name.schema)
        listing = self._workspace.engine.sql(
            f"SHOW TABLE EXTENDED IN {schema} LIKE {literal(self._name.table)}"
        )
        return next((str(row.information) for row in listing.collect() if not row.isTemporary), None)

    def _make_room(self, found: str) -> None:
        """Drops the entry only if it is this dataset's. That removes no file."""
        places = [self._location, *self._earlier_location()]
        name = _SPARK.identifier(*self._name)
        if any(_is_view_of(found, place) for place in places):
            # Replacing a view leaves no moment without one.
            if not self._dataset.is_view:
                self._workspace.engine.sql(f"DROP VIEW {name}")
        elif any(_is_table_at(found, place) for place in places):
            self._workspace.engine.sql(f"DROP TABLE {name}")
        else:
            raise DataError(
                f"The catalog has another table or view called {self._name}, which is left as it is.",
                "Drop or rename that one, or set catalog.prefix_schemas to true in assay.yaml.",
            )

    def _earlier_location(self) -> list[Location]:
        """Not where the note came with a copy of a lakehouse, and the original still has its table."""
        note = self._note()
        if note is None:
            return []
        is_a_copy = note.lakehouse != str(self._workspace.storage.root)
        earlier = self._workspace.root.locate(note.address)
        if is_a_copy and earlier.names():
            return []
        self._workspace.engine.address(earlier)
        return [earlier]


def _is_table_at(found: str, place: Location) -> bool:
    """To drop a managed table would delete its files, so only an external one counts."""
    url = place.hadoop_address
    # Hadoop writes file:/data for file:///data.
    is_there = any(f"\nLocation: {form}\n" in found for form in (url, url.replace("file://", "file:", 1)))
    return is_there and _kind(found) == "EXTERNAL"


def _is_view_of(found: str, place: Location) -> bool:
    return _kind(found) == "VIEW" and f"assay.view={view_mark(place)}" in found


def _kind(found: str) -> str:
    return found.partition("\nType: ")[2].partition("\n")[0]
