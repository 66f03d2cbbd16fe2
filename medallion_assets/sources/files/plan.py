"""A contract's reading rules as plain data, for Spark workers that have no pydantic."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from medallion_assets.contracts.file_options import Limits, ReadingRules

Format = Literal["csv", "xlsx"]

# Small files can be very repetitive, so the compression ratio is judged only past this size.
RATIO_APPLIES_FROM = 16 * 1024 * 1024


@dataclass(frozen=True)
class ColumnPlan:
    name: str
    type: str = "string"
    required: bool = False
    aliases: tuple[str, ...] = ()
    format: str | None = None
    position: int | None = None


@dataclass(frozen=True)
class TotalsPlan:
    sidecar: str | None
    row_count: int | str | None
    sums: dict[str, int | str]


@dataclass(frozen=True)
class LimitsPlan:
    max_field_bytes: int
    max_record_bytes: int
    max_columns: int
    max_gzip_bytes: int
    max_workbook_bytes: int
    max_shared_text_bytes: int
    max_compression_ratio: int


@dataclass(frozen=True)
class ReadPlan:
    """The fields are named after the contract's keys, which describe them."""

    format: Format
    columns: tuple[ColumnPlan, ...]
    primary_keys: tuple[str, ...]
    schema_mode: str
    timezone: str
    two_digit_year_start: int | None
    control_totals: TotalsPlan | None
    limits: LimitsPlan
    skips_rows: bool
    header: bool
    header_row: int | None
    skip_footer: int
    decimal: str | None
    date_order: str | None
    null_values: tuple[str, ...]
    true_values: tuple[str, ...]
    false_values: tuple[str, ...]
    trim: bool
    delimiter: str | None = None
    encoding: str | None = None
    quote: str = '"'
    escape: str | None = None
    sheet: str | int | None = None
    range: str | None = None

    def option(self, key: str) -> str:
        """An option's full name, for a message."""
        return f"{self.format}_options.{key}"

    def place(self, row: int) -> str:
        return f"{'line' if self.format == 'csv' else 'row'} {row}"


def plan_of(rules: "ReadingRules", format: Format, limits: "Limits") -> ReadPlan:
    keys = {key.lower() for key in rules.primary_keys}
    columns = tuple(
        ColumnPlan(
            name=name,
            type=column.type,
            required=column.mandatory or name.lower() in keys,
            aliases=column.aliases,
            format=column.format,
            position=column.position,
        )
        for name, column in rules.columns.items()
    )
    return ReadPlan(
        format=format,
        columns=columns,
        primary_keys=rules.primary_keys,
        schema_mode=rules.schema_mode,
        timezone=rules.timezone,
        two_digit_year_start=rules.two_digit_year_start,
        control_totals=TotalsPlan(**rules.control_totals.model_dump()) if rules.control_totals else None,
        limits=LimitsPlan(**{name: getattr(limits, name) for name in LimitsPlan.__annotations__}),
        skips_rows=rules.skip_condition(format) is not None,
        **rules.options_for(format).model_dump(exclude={"skip_rows_where"}),
    )
