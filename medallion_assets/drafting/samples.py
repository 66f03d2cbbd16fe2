"""Reads sample files with the real readers, so that a draft is tried before it is written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from medallion_assets.contracts.file_options import FILE_FORMATS, Limits, ReadingRules, options_key
from medallion_assets.drafting import naming
from medallion_assets.drafting.aligned_text import ColumnSpan, is_rule, spans_of
from medallion_assets.drafting.footers import footer_rows
from medallion_assets.drafting.sample_formats import first_lines, format_of
from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.body import is_total_label
from medallion_assets.sources.files.file_reader import read_file
from medallion_assets.sources.files.header import looks_like_data, storable_name
from medallion_assets.sources.formats import FILE_ADAPTERS
from medallion_assets.sources.reading import Reading
from resources.errors import DataError, UsageError
from resources.locations import Location
from resources.text import ONE_BYTE_ENCODING

# Types are guessed from this many rows of each file, and then tried on all of them.
_SAMPLE_ROWS = 200_000
# A footer is told from the records by this many rows at the end.
_LAST_ROWS = 100
# A `Reading` holds only messages, so this part of one tells what the reader met.
_NO_HEADER = "No header was found"
# The reader asks for these by name, and turning them on loses nothing.
_HARMLESS_OPTIONS = ("formula_text", "leading_zeros")
_OPTION_OF_THE_COMMAND = re.compile(
    r"\w+_options\.(encoding|delimiter|decimal|date_order|skip_footer|header_row)"
)
_HEADER_CODES = ("H", "HDR", "HEADER")


class SampleHeader(NamedTuple):
    position: int
    text: str


@dataclass(frozen=True)
class Trial:
    """What came of reading a sample under some rules."""

    reading: Reading
    rows: pa.Table = field(default_factory=lambda: pa.table({}))
    """The first ones."""
    last_rows: list[list[str]] = field(default_factory=list)
    faults: dict[str | None, str] = field(default_factory=dict)
    """A reason for each column that has any; under None, one about a whole record."""


class Sample:
    """A file, as it reads with no types declared. What the reader says gives its options."""

    def __init__(self, path: Path, stated: Mapping[str, Any]) -> None:
        """`stated` holds what the user has said: the `format`, and options of any format."""
        self.path = path
        self.adapter = FILE_ADAPTERS[format_of(path, stated.get("format"))]
        self._model = FILE_FORMATS[self.adapter.format]
        self.options = self._own_options(stated)
        self.notes: list[str] = []
        self.spans = self._find_spans() if "start" in self._model.column_keys else {}
        trial = self._find_options(self._read())
        self.reading = trial.reading
        self.rows = trial.rows
        if trial.reading.rejected and not self.has_own_columns:
            raise not_draftable(path, trial.reading.rejected)
        if trial.reading.rejected:
            self.notes.append(f"Check: {path.name} will be rejected. {trial.reading.rejected}")
        if trial.faults:
            self.notes.append(f"Some rows will be quarantined: {next(iter(trial.faults.values()))}.")
        self.notes += trial.reading.warnings

    @property
    def has_own_columns(self) -> bool:
        """Whether its format fixes the columns, so that there are none to draft."""
        return bool(self._model.own_columns)

    @property
    def has_paths(self) -> bool:
        return "path" in self._model.column_keys

    @property
    def assumed_encoding(self) -> str | None:
        is_assumed = (
            "encoding" not in self.options and self.reading.dialect.get("encoding") == ONE_BYTE_ENCODING
        )
        return ONE_BYTE_ENCODING if is_assumed else None

    @property
    def headers(self) -> dict[str, SampleHeader]:
        """By the names that the reader gave the columns."""
        columns = {} if self.has_own_columns else self.reading.dialect["columns"]
        return {name: SampleHeader(column["position"], column["header"]) for name, column in columns.items()}

    def _own_options(self, stated: Mapping[str, Any]) -> dict[str, Any]:
        options = {key: value for key, value in stated.items() if key in self._model.model_fields}
        try:
            self._model.model_validate(options)
        except ValidationError as error:
            fault = error.errors()[0]
            flag = "".join(f"--{key}: " for key in fault["loc"]).replace("_", "-")
            raise UsageError(f"{flag}{fault['msg'].removeprefix('Value error, ')}.", "Correct it.") from None
        return options

    def _read(self) -> Trial:
        columns: Mapping[str, object] = self._model.own_columns
        if self.spans:
            columns = {name: span._asdict() for name, span in self.spans.items()}
        return try_rules(
            self.path, self.adapter, {"columns": columns, options_key(self.adapter.format): self.options}
        )

    def _find_options(self, trial: Trial) -> Trial:
        if (trial.reading.rejected or "").startswith(_NO_HEADER):
            self.options["header"] = False
            self.notes.append("The sample has no header, so give the columns their names.")
            trial = self._read()
        if self._starts_with_a_header_record(trial):
            self.options["header_row"] = trial.rows["_source_row"][1].as_py()
            trial = self._read()
        said = " ".join([*trial.faults.values(), *trial.reading.warnings])
        for option in _HARMLESS_OPTIONS:
            if f"{options_key(self.adapter.format)}.{option}" in said:
                self.options[option] = True
                trial = self._read()
        may_have_footer = "skip_footer" in self._model.model_fields and "skip_footer" not in self.options
        if may_have_footer and (count := footer_rows(trial.last_rows)):
            self.options["skip_footer"] = count
            self.notes.append("Check: the sample ends in a total or a remark, which skip_footer leaves out.")
            trial = self._read()
        first_rows = trial.rows.select(list(trial.reading.columns))[:1].to_pylist()
        if any(is_total_label(str(cell)) for row in first_rows for cell in row.values()):
            self.notes.append(
                "Check: the first record looks like a balance. skip_rows_where can leave it out."
            )
        return trial

    def _starts_with_a_header_record(self, trial: Trial) -> bool:
        """As `H,20260131` does above records that each start with `D`."""
        if self.options.get("header", True) or "header_row" in self.options or len(trial.rows) < 2:
            return False
        first, second = trial.rows.column(0)[:2].to_pylist()
        return first in _HEADER_CODES and first != second

    def _find_spans(self) -> dict[str, ColumnSpan]:
        lines = first_lines(self.path, self.options.get("encoding"))
        spans = spans_of(lines[: len(lines) - self.options.get("skip_footer", 0)] or [""])
        if len(spans) < 2:
            raise DataError(
                f"No dataset can be drafted from {self.path}: it is fixed-width text whose columns no spaces "
                "part.",
                "Write its contract from the sender's layout: `format: fixed_width`, with start and length "
                "for each column.",
            )
        titles = [span.of(lines[0]) for span in spans]
        names = [f"column_{position}" for position in range(1, len(spans) + 1)]
        are_words = all(map(storable_name, titles)) and not any(map(looks_like_data, titles))
        # With no figure below it, a first line of words could as well be a record.
        if are_words and any(looks_like_data(span.of(line)) for span in spans for line in lines[1:3]):
            self.options["header"] = True
            if is_rule(lines[1]):
                self.options.setdefault("header_row", 2)  # So that the dashes are skipped too.
            names = naming.column_names([storable_name(title) for title in titles])
        self.notes.append(
            "Check each start and length against the sender's layout, and any implied_decimals."
        )
        return dict(zip(names, spans, strict=True))


def not_draftable(path: Path, rejection: str) -> DataError:
    """There is no contract yet, so the remedy names the command's options."""
    remedy = _OPTION_OF_THE_COMMAND.sub(lambda option: "--" + option[1].replace("_", "-"), rejection)
    return DataError(f"No dataset can be drafted from {path}.", remedy)


def try_rules(path: Path, adapter: type[FileSourceAdapter], rules: dict[str, Any]) -> Trial:
    """Reads the whole sample under these keys of a contract."""
    plan = adapter.plan(ReadingRules.model_validate(rules), Limits())
    sample = Location.of(path)
    with TemporaryDirectory() as folder:
        out = Path(folder, "sample.parquet")
        reading = read_file(plan, sample, sample.sha256(), "sample", Location.of(out))
        if reading.rejected:
            return Trial(reading)
        with pq.ParquetFile(out) as file:
            first_batch = list(islice(file.iter_batches(_SAMPLE_ROWS), 1))
            rows = pa.Table.from_batches(first_batch, file.schema_arrow)
            last_groups = file.read_row_groups(range(file.num_row_groups)[-2:], list(reading.columns))
            reasons = file.read(["_reasons"])["_reasons"].combine_chunks().flatten()
    last_rows = [
        [str(cell or "").strip() for cell in row.values()] for row in last_groups[-_LAST_ROWS:].to_pylist()
    ]
    return Trial(reading, rows, last_rows, _first_reason_by_column(reasons))


def _first_reason_by_column(reasons: pa.StructArray) -> dict[str | None, str]:
    columns = reasons.field("column")
    # Arrow can't search for a NULL, which stands for the whole record.
    searchable = columns.fill_null("")
    first_reasons = {}
    for name in columns.unique().to_pylist():
        first = searchable.index(name or "").as_py()
        first_reasons[name] = reasons[first].as_py()["reason"]
    return first_reasons
