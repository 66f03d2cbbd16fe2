"""A contract's reading rules as plain data, for Spark workers that have no pydantic."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from resources.locations import Location

if TYPE_CHECKING:
    from medallion_assets.contracts.file_options import Limits, ReadingRules
    from medallion_assets.sources.files.batches import Source

# Small files can be very repetitive, so the compression ratio is judged only past this size.
RATIO_APPLIES_FROM = 16 * 1024 * 1024


@dataclass(frozen=True)
class ColumnPlan:
    """A contract's `Column`. It is `required` if it is mandatory or part of the key."""

    name: str
    type: str = "string"
    required: bool = False
    aliases: tuple[str, ...] = ()
    format: str | None = None
    position: int | None = None


@dataclass(frozen=True)
class TotalsPlan:
    """A contract's `ControlTotals`."""

    sidecar: str | None
    row_count: int | str | None
    sums: dict[str, int | str]


@dataclass(frozen=True)
class LimitsPlan:
    """A project's `Limits`."""

    max_field_bytes: int
    max_record_bytes: int
    max_columns: int
    max_gzip_bytes: int
    max_workbook_bytes: int
    max_shared_text_bytes: int
    max_compression_ratio: int


@dataclass(frozen=True)
class FormatReader:
    """All that the shared reading code knows about a format. Its adapter makes it.

    It is pickled for Spark's workers, so its functions must not lie in the adapter's module.
    """

    open: "Callable[[Location, ReadPlan], Source]"
    row_word: str
    """What a message calls a record's place: a line or a row."""
    layout_option: str
    """The option to check, beside the header's, when none of the contract's columns is found."""
    rows_end_at_last_value: bool = False
    """Whether a record leaves out its empty fields at the end, as a sheet's row does."""
    open_if_not_utf8: "Callable[[Location, ReadPlan], Source] | None" = None
    """Opens a text file anew after `NotUtf8Error`."""


@dataclass(frozen=True)
class ReadPlan:
    """The fields are named after the contract's keys, which describe them."""

    format: str
    reader: FormatReader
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
    other_options: dict[str, Any] = field(default_factory=dict)
    """The keys of `<format>_options` that have no field here, so that a new format needs none."""

    def option(self, key: str) -> str:
        """An option's full name, for a message."""
        return f"{self.format}_options.{key}"

    def place(self, row: int) -> str:
        """A record's place, for a message: `line 7` or `row 7`."""
        return f"{self.reader.row_word} {row}"


def build_plan(rules: "ReadingRules", format: str, reader: FormatReader, limits: "Limits") -> ReadPlan:
    control_totals = None
    if rules.control_totals:
        control_totals = TotalsPlan(**rules.control_totals.model_dump())
    limit_values = {limit.name: getattr(limits, limit.name) for limit in fields(LimitsPlan)}

    # Spark evaluates `skip_rows_where`, so the readers only need to know whether there is one.
    options = rules.options_for(format).model_dump(exclude={"skip_rows_where"})
    field_names = {plan_field.name for plan_field in fields(ReadPlan)}
    options_with_fields = {key: value for key, value in options.items() if key in field_names}
    other_options = {key: value for key, value in options.items() if key not in field_names}
    return ReadPlan(
        format=format,
        reader=reader,
        columns=_column_plans(rules),
        primary_keys=rules.primary_keys,
        schema_mode=rules.schema_mode,
        timezone=rules.timezone,
        two_digit_year_start=rules.two_digit_year_start,
        control_totals=control_totals,
        limits=LimitsPlan(**limit_values),
        skips_rows=rules.skip_condition(format) is not None,
        other_options=other_options,
        **options_with_fields,
    )


def _column_plans(rules: "ReadingRules") -> tuple[ColumnPlan, ...]:
    keys = {key.lower() for key in rules.primary_keys}
    return tuple(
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
