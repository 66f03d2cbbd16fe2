"""Reads sample files with the real readers, so that a draft is tried before it is written."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from medallion_assets.contracts.file_options import Limits, ReadingRules
from medallion_assets.sources.files.file_reader import read_file
from medallion_assets.sources.files.plan import Format, plan_of
from medallion_assets.sources.reading import Reading
from resources.errors import DataError, UsageError
from resources.locations import Location

# Types are guessed from this many rows of each file, and then tried on all of them.
_SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class Sample:
    path: Path
    format: Format
    options: dict[str, Any]
    """The file options without which it can't be read."""
    reading: Reading
    rows: pa.Table
    """The first rows, as text."""
    notes: tuple[str, ...]

    @property
    def headers(self) -> dict[str, tuple[int, str]]:
        """Each column's position and header."""
        return {name: (at["position"], at["header"]) for name, at in self.reading.dialect["columns"].items()}


@dataclass(frozen=True)
class Trial:
    reading: Reading
    rows: pa.Table
    faults: dict[str | None, str]
    """A reason for each column that has any; under None, one about a whole record."""


def read_sample(path: Path) -> Sample:
    format = _format_of(path)
    options: dict[str, Any] = {}
    notes = []
    trial = try_rules(path, format, {})
    if (trial.reading.rejected or "").startswith("No header was found"):
        options["header"] = False
        notes.append("The sample has no header, so give the columns their names.")
        trial = try_rules(path, format, {f"{format}_options": options})
    if any("looks like a total" in warning for warning in trial.reading.warnings) and trial.reading.rows > 1:
        options["skip_footer"] = 1
        notes.append("The last row looks like a total, so skip_footer leaves it out.")
        trial = try_rules(path, format, {f"{format}_options": options})
    if trial.reading.rejected:
        raise DataError(f"No dataset can be drafted from {path}.", trial.reading.rejected)
    if trial.reading.dialect.get("encoding") == "cp1252":
        notes.append("The sample is read as Windows-1252. If accents look wrong, set csv_options.encoding.")
    if trial.faults:
        notes.append(f"Some rows will be quarantined: {next(iter(trial.faults.values()))}.")
    return Sample(path, format, options, trial.reading, trial.rows, (*notes, *trial.reading.warnings))


def try_rules(path: Path, format: Format, rules: dict[str, Any]) -> Trial:
    plan = plan_of(ReadingRules.model_validate(rules), format, Limits())
    sample = Location.of(path)
    with TemporaryDirectory() as folder:
        out = Path(folder, "sample.parquet")
        reading = read_file(plan, sample, sample.sha256(), "sample", Location.of(out))
        if reading.rejected:
            return Trial(reading, pa.table({}), {})
        with pq.ParquetFile(out) as file:
            first = next(file.iter_batches(_SAMPLE_ROWS), None)
            rows = pa.Table.from_batches([first] if first else [], file.schema_arrow)
            reasons = file.read(["_reasons"])["_reasons"].combine_chunks().flatten()
    columns = reasons.field("column")
    faults = {
        name: reasons[columns.fill_null("").index(name or "").as_py()].as_py()
        for name in columns.unique().to_pylist()
    }
    return Trial(reading, rows, {name: fault["reason"] for name, fault in faults.items()})


def _format_of(path: Path) -> Format:
    try:
        with path.open("rb") as file:
            return "xlsx" if file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") else "csv"
    except OSError as error:
        raise UsageError(
            f"{path} can't be read ({error.strerror}).", "Give --from CSV or XLSX files."
        ) from None
