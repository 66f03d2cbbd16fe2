"""The options of each file format. `ReadingRules` has a key `<format>_options` for each."""

import codecs
import re
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from medallion_assets.contracts.base import Model, Texts

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


class FileOptions(Model):
    """How values are written as text, in any format."""

    column_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of a column that only some formats take, as far as this one does."""
    own_columns: ClassVar[dict[str, dict[str, str]]] = {}
    """The columns that every file of the format has."""

    skip_rows_where: str | None = Field(
        default=None, description="SQL condition on the columns' text; matching records are set aside."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="Decimal mark. Default: settled once for the feed."
    )
    date_order: Literal["day_first", "month_first"] | None = Field(
        default=None,
        description="How to read 03/04/2026 in a column with no format. Default: settled once for the feed.",
    )
    null_values: Texts = Field(default=(), description="Texts that mean NULL, as an empty field does.")
    true_values: Texts = Field(
        default=("true", "t", "yes", "y", "1"), description="Texts that mean true, in any letter case."
    )
    false_values: Texts = Field(
        default=("false", "f", "no", "n", "0"), description="Texts that mean false, in any letter case."
    )
    serial_dates: Literal[1900, 1904] | None = Field(
        default=None, description="Reads a number such as 46053 as a spreadsheet's date, in this date system."
    )

    @model_validator(mode="after")
    def _check_truth_values(self) -> Self:
        true_texts = {text.lower() for text in self.true_values}
        false_texts = {text.lower() for text in self.false_values}
        if both := true_texts & false_texts:
            raise ValueError(f"{min(both)!r} is in both true_values and false_values")
        return self


class TextOptions(FileOptions):
    """What the formats of text files share."""

    encoding: str | None = Field(
        default=None, description="Such as `cp1250`. Default: UTF-8, UTF-16 or Windows-1252, as detected."
    )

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


class GridOptions(FileOptions):
    """What the formats share that may have titles, a header and a footer."""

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
    trim: bool = Field(
        default=True,
        description="Drop the spaces around text. Those inside a CSV field's quotes always stay.",
    )


class CsvOptions(TextOptions, GridOptions):
    """How a delimited text file is written. What is left out is detected."""

    delimiter: str | None = Field(
        default=None, description="One ASCII character, or `tab`. Default: comma, semicolon, tab or pipe."
    )
    quote: str = Field(default='"', description="The quote character, or an empty text if nothing is quoted.")
    escape: str | None = Field(
        default=None, description="Character that escapes a quote inside quotes. Default: quotes are doubled."
    )
    inner_quotes: bool = Field(
        default=False, description="Reads quoted fields whose inner quotes are not doubled."
    )
    formula_text: bool | None = Field(
        default=None,
        description='True reads `="000124"` as 000124, and false as it stands. Default: it is quarantined.',
    )
    short_rows: bool = Field(default=False, description="A record may leave out its empty last fields.")

    @field_validator("delimiter", "quote", "escape")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        if not text:
            return text
        character = _DELIMITER_NAMES.get(text.lower(), text)
        if len(character) > 1 or not character.isascii() or character in "\r\n\0":
            raise ValueError(f"{text!r} must be one ASCII character, and not a line end")
        return character

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        if self.delimiter and self.delimiter in (self.quote, self.escape):
            raise ValueError("the delimiter must differ from the quote and the escape character")
        return self


class XlsxOptions(GridOptions):
    """Where the table lies in a workbook."""

    sheet: str | int | None = Field(
        default=None, description="The sheet's name, or its place from 1. Default: the first visible sheet."
    )
    range: str | None = Field(
        default=None, description="Cells to read, header included, such as `B3:F200`, `B3:F` or `B:F`."
    )
    leading_zeros: bool | None = Field(
        default=None,
        description="Whether the number 123 in the format `000000` is the text 000123. Default: it is 123, "
        "with a warning.",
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


class FixedWidthOptions(TextOptions, GridOptions):
    """How a file is written whose columns each have a `start` and a `length`."""

    column_keys = ("start", "length")

    header: bool = Field(default=False, description="True if the first line is a header, which is skipped.")
    header_row: int | None = Field(
        default=None, ge=1, description="Line of the header, or of the first record if there is no header."
    )
    short_rows: bool = Field(default=False, description="A line may end before its last columns do.")


class JsonlOptions(TextOptions):
    """How the texts are written in a file with one JSON object on each line."""

    column_keys = ("path",)


class ParquetOptions(FileOptions):
    """How the texts are written in a Parquet file. Values that it stores with a type need no options."""

    column_keys = ("path",)


class StatementOptions(TextOptions):
    """How a file of bank statements is read: camt.053, MT940 or BAI2."""

    own_columns = {
        "account": {"type": "string"},
        "statement_id": {"type": "string"},
        "booking_date": {"type": "date"},
        "value_date": {"type": "date"},
        # No currency of ISO 4217 has more than four decimal places.
        "amount": {"type": "decimal(22,4)", "currency": "currency"},
        "currency": {"type": "string"},
        "reference": {"type": "string"},
        "counterparty": {"type": "string"},
        "text": {"type": "string"},
    }
