"""The part of a source contract that says how a file is read.

A file format is declared here and nowhere else in `contracts`: by the key `<format>_options` of
`ReadingRules`, whose model stands in `format_options`.
"""

import re
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from medallion_assets.contracts.base import Model, Texts, Zone
from medallion_assets.contracts.column_types import spark_type
from medallion_assets.contracts.date_patterns import has_two_digit_year, regex_of
from medallion_assets.contracts.delivery_facts import AsOf, ControlTotals
from medallion_assets.contracts.format_options import (
    CsvOptions,
    FileOptions,
    FixedWidthOptions,
    GridOptions,
    JsonlOptions,
    ParquetOptions,
    StatementOptions,
    XlsxOptions,
)

MIB = 1024 * 1024
DEFAULT_FORMAT = "csv"


def is_exact_number(column_type: str) -> bool:
    """Whether a type is a decimal or one of the integers, from `tinyint` to `bigint`."""
    return column_type.startswith("decimal") or column_type.endswith("int")


def _as_column(value: object) -> object:
    return {"type": value} if isinstance(value, str) else value


class Column(Model):
    """One column. A bare type name is short for `{type: name}`."""

    type: str = Field(
        default="string",
        description="Spark SQL type: string, boolean, tinyint, smallint, int, bigint, float, double, "
        "decimal(p,s), date or timestamp.",
    )
    mandatory: bool = Field(
        default=False, description="A file without the column is rejected, and a NULL in it is quarantined."
    )
    aliases: Texts = Field(default=(), description="Other headers under which the column arrives.")
    format: str | None = Field(
        default=None, description="Spark pattern of a date or timestamp, such as `dd.MM.yyyy HH:mm`."
    )
    position: int | None = Field(
        default=None, ge=1, description="Place in the file, from 1, of an unnamed or repeated header."
    )
    path: str | None = Field(
        default=None, description="In `jsonl` and `parquet`, the way to a nested field, such as `payer.iban`."
    )
    start: int | None = Field(
        default=None, ge=1, description="In `fixed_width`, the place of its first character, from 1."
    )
    length: int | None = Field(default=None, ge=1, description="In `fixed_width`, its number of characters.")
    implied_decimals: int | None = Field(
        default=None, ge=0, le=38, description="Decimal places of digits with no mark: with 2, 1250 is 12.50."
    )
    unmarked: Literal["debit", "credit"] | None = Field(
        default=None, description="What an amount with neither `Cr` nor `Dr` is. A debit is negative."
    )
    currency: str | None = Field(
        default=None,
        description="For a decimal column, the column that holds its currency. Its money is then balanced "
        "by currency too.",
    )
    description: str = Field(default="", description="What the column means.")

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: object) -> object:
        return _as_column(value)

    @field_validator("type")
    @classmethod
    def _normalise_type(cls, name: str) -> str:
        return spark_type(name)

    @field_validator("path")
    @classmethod
    def _leads_to_one_value(cls, path: str | None) -> str | None:
        if path and re.search(r"\[(?![0-9]+\])|\.\*|\.\.", path):
            raise ValueError(
                f"{path!r} must lead to one value. Write keys and indices, as in items[0].amount"
            )
        return path

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if self.format is not None:
            if self.type not in ("date", "timestamp"):
                raise ValueError(f"format applies to date and timestamp columns, and this one is {self.type}")
            regex_of(self.format)
        return self

    @model_validator(mode="after")
    def _check_number_keys(self) -> Self:
        is_number = is_exact_number(self.type) or self.type in ("float", "double")
        if (self.implied_decimals or self.unmarked) and not is_number:
            raise ValueError(
                f"implied_decimals and unmarked apply to numbers, and this column is {self.type}. "
                "Give it a type such as decimal(18,2)"
            )
        return self

    @model_validator(mode="after")
    def _check_currency(self) -> Self:
        if self.currency is not None and not self.type.startswith("decimal"):
            raise ValueError(
                f"currency applies to decimal columns, and this one is {self.type}. "
                "Give it a type such as decimal(18,2), or remove the key"
            )
        return self


# The JSON Schema of this form admits the shorthand too, so that editors don't flag it.
ColumnOrType = Annotated[Column, BeforeValidator(_as_column, json_schema_input_type=Column | str)]


class Limits(Model):
    """Input past one of these is refused."""

    max_field_bytes: int = Field(default=4 * MIB, ge=1, description="Size of one field or cell.")
    max_record_bytes: int = Field(default=16 * MIB, ge=1, le=512 * MIB, description="Size of one record.")
    max_columns: int = Field(default=4096, ge=1, description="Columns in a file.")
    max_depth: int = Field(default=64, ge=1, le=500, description="Levels of nesting in JSON, XML or Parquet.")
    max_gzip_bytes: int = Field(
        default=65536 * MIB, ge=1, description="Unpacked size of a gzip or Parquet file."
    )
    max_workbook_bytes: int = Field(default=2048 * MIB, ge=1, description="Unpacked size of a workbook.")
    max_shared_text_bytes: int = Field(
        default=256 * MIB, ge=1, description="Unpacked size of a workbook's texts, which are held in memory."
    )
    max_compression_ratio: int = Field(
        default=250, ge=1, description="Unpacked size over packed size, once more than 16 MiB is unpacked."
    )


class ReadingRules(Model):
    """Everything that decides which values a file's bytes give."""

    columns: dict[str, ColumnOrType] = Field(
        default={}, description="The columns by name. Left out, all of the file's columns are read as text."
    )
    primary_keys: Texts = Field(default=(), description="The columns that identify a row.")
    schema_mode: Literal["strict", "additive", "rescue"] = Field(
        default="strict",
        description="`strict` rejects a file with a missing or unexpected column; "
        "`additive` adds new columns as text; `rescue` keeps them in `_rescued`.",
    )
    as_of: AsOf | None = Field(default=None, description="The business date, from the file's name.")
    timezone: Zone = Field(
        default="UTC", description="Zone of timestamps with no offset, such as Europe/Prague."
    )
    repeated_time: Literal["earlier", "later"] | None = Field(
        default=None,
        description="Which instant a local time is that clocks repeat in autumn. Default: it is quarantined.",
    )
    two_digit_year_start: int | None = Field(
        default=None,
        ge=1,
        le=9900,
        description="First year that two digits can mean: with 1950, 50 is 1950 and 49 is 2049.",
    )
    control_totals: ControlTotals | None = Field(
        default=None, description="A row count and sums that each file must match."
    )
    ready_marker: str | None = Field(
        default=None,
        description="A file is read only once this lies beside it: a suffix such as `.done`, a name with "
        "`{name}` or `{stem}`, or one name for the folder, such as `_SUCCESS`.",
    )
    skip_rows_where: str | None = Field(
        default=None, description="SQL condition on the columns' text; matching records are set aside."
    )
    # One key for each file format. `FILE_FORMATS` is read from these.
    csv_options: CsvOptions = Field(default_factory=CsvOptions, description="How CSV files are written.")
    xlsx_options: XlsxOptions = Field(
        default_factory=XlsxOptions, description="Where a workbook's table lies."
    )
    fixed_width_options: FixedWidthOptions = Field(
        default_factory=FixedWidthOptions, description="How files of fixed width are written."
    )
    jsonl_options: JsonlOptions = Field(
        default_factory=JsonlOptions, description="How JSON lines are written."
    )
    parquet_options: ParquetOptions = Field(
        default_factory=ParquetOptions, description="How the texts in Parquet files are written."
    )
    camt053_options: StatementOptions = Field(default_factory=StatementOptions, description="For camt.053.")
    mt940_options: StatementOptions = Field(default_factory=StatementOptions, description="For MT940.")
    bai2_options: StatementOptions = Field(default_factory=StatementOptions, description="For BAI2.")

    def options_for(self, format: str) -> FileOptions:
        """Tables and static rows have no file options of their own, and get the default format's."""
        if format not in FILE_FORMATS:
            format = DEFAULT_FORMAT
        options: FileOptions = getattr(self, options_key(format))
        return options

    def skip_condition(self, format: str) -> str | None:
        """`skip_rows_where`, from whichever of its two places holds it."""
        return self.options_for(format).skip_rows_where or self.skip_rows_where

    @model_validator(mode="before")
    @classmethod
    def _add_the_formats_columns(cls, keys: object) -> object:
        """What the contract says of one of them adds to what the format says."""
        if not isinstance(keys, dict) or str(keys.get("format")) not in FILE_FORMATS:
            return keys
        own_columns = FILE_FORMATS[keys["format"]].own_columns
        declared = keys.get("columns") or {}
        if not own_columns or not isinstance(declared, dict):
            return keys
        columns: dict[str, object] = dict(own_columns)
        for name, column in declared.items():
            if name not in own_columns:
                raise ValueError(
                    f"the format {keys['format']} has no column {name!r}. It has {', '.join(own_columns)}"
                )
            stated = _as_column(column)
            columns[name] = own_columns[name] | stated if isinstance(stated, dict) else stated
        return keys | {"columns": columns}

    @model_validator(mode="after")
    def _check_the_formats_keys(self) -> Self:
        format = getattr(self, "format", None)  # Only a whole contract has one.
        if format is None:
            return self
        allowed = self.options_for(format).column_keys
        for name, column in self.columns.items():
            for key in ("path", "start", "length"):
                if getattr(column, key) and key not in allowed:
                    raise ValueError(f"the column {name} has {key}, which the format {format} does not take")
        has_trailer = self.control_totals and not self.control_totals.sidecar
        if has_trailer and not isinstance(self.options_for(format), GridOptions):
            raise ValueError(
                f"the format {format} has no trailer. Give control_totals a sidecar, or remove it"
            )
        if "start" in allowed:
            _check_spans(self.columns)
        return self

    @field_validator("columns")
    @classmethod
    def _distinct_positions(cls, columns: dict[str, Column]) -> dict[str, Column]:
        positions = [column.position for column in columns.values() if column.position]
        if len(positions) != len(set(positions)):
            raise ValueError("two columns have the same position")
        return columns

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        summed = self.control_totals.sums if self.control_totals else {}
        for name in summed:
            if name not in self.columns or not is_exact_number(self.columns[name].type):
                raise ValueError(f"control_totals sums {name!r}; declare it as a decimal or integer column")
        if self.as_of and has_two_digit_year(self.as_of.format) and self.two_digit_year_start is None:
            raise ValueError("as_of has a two-digit year; set two_digit_year_start, such as 1950")
        return self


def _check_spans(columns: dict[str, Column]) -> None:
    if not columns:
        raise ValueError("a file of fixed width needs columns, each with start and length")
    spans = []
    for name, column in columns.items():
        if not column.start or not column.length:
            raise ValueError(f"the column {name} needs start and length")
        spans.append((column.start, column.start + column.length, name))
    # One column may be a part of another. Any other overlap is a slip in counting.
    for (start, end, name), (next_start, next_end, next_name) in pairwise(sorted(spans)):
        if start < next_start < end < next_end:
            raise ValueError(f"the columns {name} and {next_name} overlap. The first character is at start 1")


def options_key(format: str) -> str:
    """The key of a contract that holds a format's options."""
    return f"{format}_options"


def _declared_file_formats() -> dict[str, type[FileOptions]]:
    formats = {}
    for key, field in ReadingRules.model_fields.items():
        if key.endswith("_options"):
            assert isinstance(field.annotation, type) and issubclass(field.annotation, FileOptions)
            formats[key.removesuffix("_options")] = field.annotation
    return formats


FILE_FORMATS = _declared_file_formats()
"""The model of each file format's options, by the format's name."""
