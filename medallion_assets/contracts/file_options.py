"""The part of a source contract that says how a file is read.

A file format is declared here and nowhere else in `contracts`: by a model of its options, and by the key
`<format>_options` of `ReadingRules`.
"""

import codecs
import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from medallion_assets.contracts.base import Model, Texts, Zone
from medallion_assets.contracts.column_types import spark_type
from medallion_assets.contracts.date_patterns import has_two_digit_year, regex_of
from medallion_assets.contracts.delivery_facts import AsOf, ControlTotals

MIB = 1024 * 1024
DEFAULT_FORMAT = "csv"

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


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

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if self.format is not None:
            if self.type not in ("date", "timestamp"):
                raise ValueError(f"format applies to date and timestamp columns, and this one is {self.type}")
            regex_of(self.format)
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


class FileOptions(Model):
    """What CSV files and workbooks share."""

    header: bool = Field(
        default=True, description="False if there is no header; columns then come in the contract's order."
    )
    header_row: int | None = Field(
        default=None,
        ge=1,
        description="Line or sheet row of the header, or of the first record if there is no header. "
        "Default: detected.",
    )
    skip_footer: int = Field(default=0, ge=0, description="Non-empty rows at the end that are not data.")
    skip_rows_where: str | None = Field(
        default=None, description="SQL condition on the columns' text; matching records are set aside."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="Decimal mark. Default: settled by the file's values."
    )
    date_order: Literal["day_first", "month_first"] | None = Field(
        default=None,
        description="How to read 03/04/2026 in a column with no format. Default: "
        "settled by the file's values.",
    )
    null_values: Texts = Field(default=(), description="Texts that mean NULL, as an empty field does.")
    true_values: Texts = Field(
        default=("true", "t", "yes", "y", "1"), description="Texts that mean true, in any letter case."
    )
    false_values: Texts = Field(
        default=("false", "f", "no", "n", "0"), description="Texts that mean false, in any letter case."
    )
    trim: bool = Field(
        default=True,
        description="Drop the spaces around text. Those inside a CSV field's quotes always stay.",
    )

    @model_validator(mode="after")
    def _check_truth_values(self) -> Self:
        true_texts = {text.lower() for text in self.true_values}
        false_texts = {text.lower() for text in self.false_values}
        if both := true_texts & false_texts:
            raise ValueError(f"{min(both)!r} is in both true_values and false_values")
        return self


class CsvOptions(FileOptions):
    """How a delimited text file is written. What is left out is detected."""

    delimiter: str | None = Field(
        default=None, description="One ASCII character, or `tab`. Default: comma, semicolon, tab or pipe."
    )
    encoding: str | None = Field(
        default=None, description="Such as `cp1250`. Default: UTF-8, UTF-16 or Windows-1252, as detected."
    )
    quote: str = Field(default='"', description="The quote character, or an empty text if nothing is quoted.")
    escape: str | None = Field(
        default=None, description="Character that escapes a quote inside quotes. Default: quotes are doubled."
    )

    @field_validator("delimiter", "quote", "escape")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        if not text:
            return text
        character = _DELIMITER_NAMES.get(text.lower(), text)
        if len(character) > 1 or not character.isascii() or character in "\r\n\0":
            raise ValueError(f"{text!r} must be one ASCII character, and not a line end")
        return character

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            # Unlike a lookup, this also refuses codecs that are not for text, such as `hex`.
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is not an encoding; try utf-8, utf-16, cp1252 or cp1250") from None
        return codecs.lookup(name).name

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        if self.delimiter and self.delimiter in (self.quote, self.escape):
            raise ValueError("the delimiter must differ from the quote and the escape character")
        return self


class XlsxOptions(FileOptions):
    """Where the table lies in a workbook."""

    sheet: str | int | None = Field(
        default=None, description="The sheet's name, or its place from 1. Default: the first visible sheet."
    )
    range: str | None = Field(
        default=None, description="Cells to read, header included, such as `B3:F200`, `B3:F` or `B:F`."
    )

    @field_validator("range")
    @classmethod
    def _check_range(cls, text: str | None) -> str | None:
        if text is None:
            return None
        cells = text.upper().replace("$", "").strip()
        match = re.fullmatch(r"([A-Z]{1,3})([1-9]\d*)?:([A-Z]{1,3})([1-9]\d*)?", cells)
        if not match:
            raise ValueError(f"{text!r} is not a range such as B3:F200, B3:F or B:F")
        left, top, right, bottom = match.groups()
        # Padded to one length, column letters sort as the columns stand: Z before AA.
        runs_leftwards = left.rjust(3) > right.rjust(3)
        runs_upwards = bottom is not None and int(top or 1) > int(bottom)
        if runs_leftwards or runs_upwards:
            raise ValueError(f"{text!r} must run from the top left cell to the bottom right one")
        return cells


class Limits(Model):
    """Input past one of these is refused."""

    max_field_bytes: int = Field(default=4 * MIB, ge=1, description="Size of one field or cell.")
    max_record_bytes: int = Field(default=16 * MIB, ge=1, le=512 * MIB, description="Size of one record.")
    max_columns: int = Field(default=4096, ge=1, description="Columns in a file.")
    max_gzip_bytes: int = Field(default=65536 * MIB, ge=1, description="Unpacked size of a gzip file.")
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

    def options_for(self, format: str) -> FileOptions:
        """Tables and static rows have no file options of their own, and get the default format's."""
        if format not in FILE_FORMATS:
            format = DEFAULT_FORMAT
        options: FileOptions = getattr(self, options_key(format))
        return options

    def skip_condition(self, format: str) -> str | None:
        """`skip_rows_where`, from whichever of its two places holds it."""
        return self.options_for(format).skip_rows_where or self.skip_rows_where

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
