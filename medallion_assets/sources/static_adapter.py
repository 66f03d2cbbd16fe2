"""`StaticSourceAdapter`: rows that stand in the contract."""

import csv
import io
from collections.abc import Mapping, Sequence

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.format_options import CsvOptions
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.csv.csv_adapter import CsvSourceAdapter
from medallion_assets.sources.ingestion_dataset import staged
from medallion_assets.sources.reading import Reading
from medallion_assets.sources.source_adapter import SourceAdapter
from resources.locations import Location

StaticRow = dict[str, str | bool | None]


class StaticSourceAdapter(SourceAdapter):
    """The rows are written to a CSV file and read back, so that they are typed as a file's would be."""

    format = "static"
    icon = "static"

    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        return [Arrival("static", digest(self._rows))]

    def require_source(self) -> None:
        """The contract holds the rows, so they can't be missing."""

    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        from medallion_assets.sources.files.file_reader import read_file

        file = folder / "static.csv"
        file.replace(_as_csv(self._rows))
        options = CsvOptions(delimiter=",", encoding="utf-8", decimal=".", header_row=1, formula_text=False)
        rules = self.bronze.contract.model_copy(update={"csv_options": options})
        plan = CsvSourceAdapter.plan(rules, self.workspace.project.settings.limits)
        return {
            delivery: read_file(plan, file, file.sha256(), delivery, staged(folder, delivery))
            for delivery in arrivals
        }

    @property
    def _rows(self) -> tuple[StaticRow, ...]:
        assert self.bronze.contract.static_options
        return self.bronze.contract.static_options.rows


def _as_csv(rows: Sequence[StaticRow]) -> bytes:
    """The header has each key that any row has."""
    header = dict.fromkeys(name for row in rows for name in row)
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, header, quoting=csv.QUOTE_ALL)
    writer.writeheader()
    for row in rows:
        writer.writerow({name: _as_field(value) for name, value in row.items()})
    return text.getvalue().encode()


def _as_field(value: str | bool | None) -> str | None:
    """A boolean is spelt as in YAML, and not as in Python."""
    if isinstance(value, bool):
        return str(value).lower()
    return value
