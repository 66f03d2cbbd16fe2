"""Reads sample files with the real readers, so that a draft is tried before it is written."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from medallion_assets.contracts.file_options import Limits, ReadingRules, options_key
from medallion_assets.sources import formats
from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.file_reader import read_file
from medallion_assets.sources.reading import Reading
from resources.errors import DataError, UsageError
from resources.locations import Location

# Types are guessed from this many rows of each file, and then tried on all of them.
_SAMPLE_ROWS = 200_000
# An adapter recognises its format from this much of a file.
_FIRST_BYTES = 4096
# A `Reading` holds only messages, so these parts of two of them tell what the reader met.
_NO_HEADER = "No header was found"
_TOTAL_ROW = "looks like a total"


class SampleHeader(NamedTuple):
    position: int
    text: str


@dataclass(frozen=True)
class Sample:
    """A file, as it reads with no columns declared."""

    path: Path
    adapter: type[FileSourceAdapter]
    options: dict[str, Any]
    """The file options without which it can't be read."""
    reading: Reading
    rows: pa.Table
    """The first rows, as text."""
    notes: tuple[str, ...]

    @property
    def headers(self) -> dict[str, SampleHeader]:
        """By the names that the reader gave the columns."""
        columns = self.reading.dialect["columns"]
        return {name: SampleHeader(column["position"], column["header"]) for name, column in columns.items()}


@dataclass(frozen=True)
class Trial:
    """What came of reading a sample under some rules."""

    reading: Reading
    rows: pa.Table
    faults: dict[str | None, str]
    """A reason for each column that has any; under None, one about a whole record."""


def read_sample(path: Path) -> Sample:
    """Finds the file options that the sample needs, by reading it and acting on what the reader says."""
    adapter = _recognise(path)
    key = options_key(adapter.format)
    options: dict[str, Any] = {}
    notes = []
    trial = try_rules(path, adapter, {})
    if trial.reading.rejected and trial.reading.rejected.startswith(_NO_HEADER):
        options["header"] = False
        notes.append("The sample has no header, so give the columns their names.")
        trial = try_rules(path, adapter, {key: options})
    ends_in_total = any(_TOTAL_ROW in warning for warning in trial.reading.warnings)
    if ends_in_total and trial.reading.rows > 1:
        options["skip_footer"] = 1
        notes.append("The last row looks like a total, so skip_footer leaves it out.")
        trial = try_rules(path, adapter, {key: options})
    if trial.reading.rejected:
        raise DataError(f"No dataset can be drafted from {path}.", trial.reading.rejected)
    if trial.reading.dialect.get("encoding") == "cp1252":
        notes.append(f"The sample is read as Windows-1252. If accents look wrong, set {key}.encoding.")
    if trial.faults:
        first_reason = next(iter(trial.faults.values()))
        notes.append(f"Some rows will be quarantined: {first_reason}.")
    return Sample(path, adapter, options, trial.reading, trial.rows, (*notes, *trial.reading.warnings))


def try_rules(path: Path, adapter: type[FileSourceAdapter], rules: dict[str, Any]) -> Trial:
    """Reads the whole sample under these keys of a contract."""
    plan = adapter.plan(ReadingRules.model_validate(rules), Limits())
    sample = Location.of(path)
    with TemporaryDirectory() as folder:
        out = Path(folder, "sample.parquet")
        reading = read_file(plan, sample, sample.sha256(), "sample", Location.of(out))
        if reading.rejected:
            return Trial(reading, pa.table({}), {})
        with pq.ParquetFile(out) as file:
            first_batch = list(islice(file.iter_batches(_SAMPLE_ROWS), 1))
            rows = pa.Table.from_batches(first_batch, file.schema_arrow)
            reasons = file.read(["_reasons"])["_reasons"].combine_chunks().flatten()
    return Trial(reading, rows, _first_reason_by_column(reasons))


def _first_reason_by_column(reasons: pa.StructArray) -> dict[str | None, str]:
    columns = reasons.field("column")
    # Arrow can't search for a NULL, which stands for the whole record.
    searchable = columns.fill_null("")
    first_reasons = {}
    for name in columns.unique().to_pylist():
        first = searchable.index(name or "").as_py()
        first_reasons[name] = reasons[first].as_py()["reason"]
    return first_reasons


def _recognise(path: Path) -> type[FileSourceAdapter]:
    try:
        with path.open("rb") as file:
            return formats.recognise(file.read(_FIRST_BYTES))
    except OSError as error:
        names = " or ".join(name.upper() for name in formats.FILE_ADAPTERS)
        raise UsageError(f"{path} can't be read ({error.strerror}).", f"Give --from {names} files.") from None
