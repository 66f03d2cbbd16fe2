"""All that a reader is told about a file: the contract, the limits, and what the feed has settled."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from medallion_assets.sources.feed import Feed
from resources.locations import Location

if TYPE_CHECKING:
    from medallion_assets.contracts.base import Model
    from medallion_assets.contracts.file_options import Column, Limits, ReadingRules
    from medallion_assets.contracts.format_options import CsvOptions, XlsxOptions
    from medallion_assets.sources.files.batches import Source

    class _AnyOptions(CsvOptions, XlsxOptions):
        """To the type checker. A reader asks only for the options of its own format."""


@dataclass(frozen=True)
class ColumnPlan:
    """A column of the output. It is `required` if it is mandatory or part of the key."""

    name: str
    keys: "Column"
    required: bool = False

    @property
    def headers(self) -> tuple[str, ...]:
        """The names under which a file may hold it."""
        if self.keys.path:
            return (self.keys.path.removeprefix("$.").replace("[", ".").replace("]", ""),)
        return (self.name, *self.keys.aliases)


@dataclass(frozen=True)
class FormatReader:
    """All that the shared reading code knows about a format. Its adapter makes it.

    It is pickled for Spark's workers, so its functions must not lie in the adapter's module.
    """

    open: "Callable[[Location, ReadPlan], Source]"
    row_word: str
    """What a message calls a record's place, such as a line or a row."""
    layout_option: str | None = None
    """The option to check when no header is found. None where a file's fields have names without one."""
    may_have_footer: bool = True
    rows_end_at_last_value: bool = False
    """Whether a record leaves out its empty fields at the end, as a sheet's row does."""


@dataclass(frozen=True)
class ReadPlan:
    """The contract's models stand here as plain attributes, since Spark's workers have no pydantic."""

    format: str
    reader: FormatReader
    rules: "ReadingRules"
    options: "_AnyOptions"
    limits: "Limits"
    columns: tuple[ColumnPlan, ...]
    text_column: "Column"
    """The keys of a column that the contract does not declare."""
    feed: Feed = field(default_factory=Feed)

    @property
    def skips_rows(self) -> bool:
        return bool(self.options.skip_rows_where or self.rules.skip_rows_where)

    def option(self, key: str) -> str:
        """An option's full name, for a message."""
        return f"{self.format}_options.{key}"

    def place(self, row: int) -> str:
        """A record's place, for a message: `line 7` or `row 7`."""
        return f"{self.reader.row_word} {row}"


def build_plan(rules: "ReadingRules", format: str, reader: FormatReader, limits: "Limits") -> ReadPlan:
    from medallion_assets.contracts.file_options import Column
    from medallion_assets.contracts.format_options import CsvOptions

    keys = {key.lower() for key in rules.primary_keys}
    columns = tuple(
        ColumnPlan(name, as_attributes(column), required=column.mandatory or name.lower() in keys)
        for name, column in rules.columns.items()
    )
    # The shared code asks for the footer and the like, which a format with no such option never has.
    options = vars(as_attributes(CsvOptions())) | vars(as_attributes(rules.options_for(format)))
    any_options: Any = SimpleNamespace(**options)
    return ReadPlan(
        format,
        reader,
        as_attributes(rules),
        any_options,
        as_attributes(limits),
        columns,
        as_attributes(Column()),
    )


def as_attributes(model: "Model") -> Any:
    """The model's keys, and those of the models directly under them."""
    keys = model.model_dump()
    for name, value in model:
        if hasattr(value, "model_dump"):
            keys[name] = as_attributes(value)
    return SimpleNamespace(**keys)
