"""The four kinds of source behind one interface: find what has arrived, and stage it as typed Parquet."""

import atexit
import csv
import io
import json
import re
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.file_options import CsvOptions, ReadingRules
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources import landing
from medallion_assets.sources.ingestion_dataset import Arrival, IngestionDataset, staged
from medallion_assets.sources.reading import Reading
from resources.errors import DataError
from resources.locations import Location, local_path

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from medallion_assets.sources.files.plan import ReadPlan

# Less than this is read in less time than it takes Spark to start a Python worker.
_WORTH_A_TASK = 8_000_000
_TASK_BYTES = 128_000_000


@dataclass(frozen=True)
class SourceAdapter:
    workspace: Workspace
    bronze: Bronze

    may_need_spark_to_discover: ClassVar[bool] = False

    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        """Without Spark, a source that only Spark can see gives nothing."""
        raise NotImplementedError

    def read(self, arrivals: Mapping[str, Arrival], folder: Location) -> IngestionDataset:
        """Reads the arrivals, by their delivery ids, into this empty folder."""
        readings = self._stage(arrivals, folder) if arrivals else {}
        return IngestionDataset(arrivals, readings, folder)

    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        """Writes each arrival, by its delivery id, to `staged(folder, id)`."""
        raise NotImplementedError

    def require_source(self) -> None:
        """Tells a source that is empty from one that is misspelt."""

    def _missing(self, key: str, path: object) -> DataError:
        where = self.bronze.place.fault(("contract", key), "")
        return DataError(
            f"{where}{path} does not exist.",
            "Create it, or correct the path; it starts at the project's root.",
        )

    def _plan(self, rules: ReadingRules, format: Literal["csv", "xlsx"]) -> "ReadPlan":
        from medallion_assets.sources.files.plan import plan_of

        return plan_of(rules, format, self.workspace.project.settings.limits)


class _FileSourceAdapter(SourceAdapter):
    format: ClassVar[Literal["csv", "xlsx"]]

    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        contract, arrivals = self.bronze.contract, []
        for file in landing.discover(self.workspace.root, str(contract.landing_path), contract, self.format):
            arrival = Arrival(
                file.name, "", file.path, file.size, file.business_date, file.problem, file.ready
            )
            try:
                arrivals.append(self._hashed(arrival, file.path) if file.ready else arrival)
            except PermissionError:
                arrivals.append(replace(arrival, problem="Assay may not read it. Change its permissions."))
            except FileNotFoundError:
                continue
        return arrivals

    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        from medallion_assets.sources.files.file_reader import read_file

        plan = self._plan(self.bronze.contract, self.format)
        return {
            key: read_file(plan, _file_of(a), a.sha256, key, staged(folder, key))
            for key, a in arrivals.items()
        }

    def require_source(self) -> None:
        path = local_path(str(self.bronze.contract.landing_path))
        fixed = takewhile(lambda part: not re.search(r"[*?\[]", part), path.parts)
        if not self.workspace.root.locate(str(Path(*fixed))).exists():
            raise self._missing("landing_path", path)

    def _hashed(self, arrival: Arrival, path: Location) -> Arrival:
        totals = self.bronze.contract.control_totals
        sidecar = landing.companion(path, totals.sidecar) if totals and totals.sidecar else None
        return replace(
            arrival, sha256=landing.sha256(path), sidecar=landing.sha256(sidecar) if sidecar else ""
        )


class XlsxSourceAdapter(_FileSourceAdapter):
    format = "xlsx"


class CsvSourceAdapter(_FileSourceAdapter):
    format = "csv"

    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        size = sum(arrival.size for arrival in arrivals.values())
        if size < _WORTH_A_TASK:
            return super()._stage(arrivals, folder)
        engine, plan = self.workspace.engine, self._plan(self.bronze.contract, "csv")
        if not engine.options.is_local:
            _ship_readers(engine.spark)
        files = sorted(arrivals.items(), key=lambda item: -item[1].size)
        jobs = [(_file_of(a), a.sha256, key, staged(folder, key)) for key, a in files]
        tasks = min(len(jobs), max(engine.parallelism, size // _TASK_BYTES))

        # Nested, so that it travels by value and executors need not import this module.
        def read_share(batches: Iterator[Any]) -> Iterator[Any]:
            import pyarrow as pa

            from medallion_assets.sources.files.file_reader import read_file

            for share in (number for batch in batches for number in batch["id"].to_pylist()):
                readings = {job[2]: asdict(read_file(plan, *job)) for job in jobs[share::tasks]}
                yield pa.record_batch({"readings": [json.dumps(readings)]})

        shares = engine.spark.range(0, tasks, 1, tasks).mapInArrow(read_share, "readings string")
        found = (json.loads(share) for share in shares.toArrow()["readings"].to_pylist())
        return {key: Reading(**reading) for share in found for key, reading in share.items()}


class StaticSourceAdapter(SourceAdapter):
    """Rows that stand in the contract. They are read as a CSV file would be."""

    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        return [Arrival("static", digest(self._rows))]

    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        from medallion_assets.sources.files.file_reader import read_file

        path = folder / "static.csv"
        with io.StringIO(newline="") as file:
            header = dict.fromkeys(name for row in self._rows for name in row)
            writer = csv.DictWriter(file, header, quoting=csv.QUOTE_ALL)
            writer.writeheader()
            writer.writerows(
                {k: str(v).lower() if isinstance(v, bool) else v for k, v in r.items()} for r in self._rows
            )
            path.replace(file.getvalue().encode())
        options = CsvOptions(delimiter=",", encoding="utf-8", decimal=".", header_row=1)
        plan = self._plan(self.bronze.contract.model_copy(update={"csv_options": options}), "csv")
        return {key: read_file(plan, path, path.sha256(), key, staged(folder, key)) for key in arrivals}

    @property
    def _rows(self) -> tuple[dict[str, str | bool | None], ...]:
        assert self.bronze.contract.static_options
        return self.bronze.contract.static_options.rows


def _file_of(arrival: Arrival) -> Location:
    assert arrival.file
    return arrival.file


@cache
def _ship_readers(spark: "SparkSession") -> None:
    """Sends this package to executors that have no Assay."""
    root = Path(__file__).parents[2]
    needed = ["resources/errors.py", "resources/locations.py", "medallion_assets/contracts/date_patterns.py"]
    with (
        tempfile.NamedTemporaryFile(prefix="assay_", suffix=".zip", delete=False) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for source in (*(root / name for name in needed), *Path(__file__).parent.rglob("*.py")):
            archive.write(source, source.relative_to(root))
        for package in ("resources", "medallion_assets", "medallion_assets/contracts"):
            archive.writestr(f"{package}/__init__.py", "")
    atexit.register(Path(file.name).unlink, missing_ok=True)
    spark.addArtifacts(file.name, pyfile=True)
