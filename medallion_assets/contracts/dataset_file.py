"""Bronze and Silver dataset files: what a source promises, and how its target behaves."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, field_validator, model_validator

from medallion_assets.contracts.base import (
    Address,
    Model,
    Name,
    Share,
    Texts,
    check_address,
    without_accents,
)
from medallion_assets.contracts.calendar import Expect
from medallion_assets.contracts.dagster_names import AssetKeys, Owner
from medallion_assets.contracts.faults import Keys
from medallion_assets.contracts.file_options import DEFAULT_FORMAT, FILE_FORMATS, ReadingRules
from medallion_assets.contracts.jdbc_options import JdbcOptions
from medallion_assets.contracts.quality import Rule

# The formats that are not files.
TABLE = "table"
STATIC = "static"
JDBC = "jdbc"
FORMATS = (*FILE_FORMATS, TABLE, STATIC, JDBC)
_MANAGED = re.compile(r"\w+\.\w+\.\w+_(bronze|silver|gold)")

# A type checker can't read a `Literal` that is computed.
if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[FORMATS]


class TableOptions(Model):
    source_table: str = Field(
        description="A dataset's three-part name, the path of a Delta table, or a table or view in the "
        "engine's catalog."
    )
    external: bool = Field(
        False, description="Looks a name up in the engine's catalog even though it ends like a dataset's."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="Decimal mark of text that is cast to a number. Default: the point."
    )
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="How to read the text 03/04/2026 in a column with no format. Default: it fails."
    )

    @field_validator("source_table")
    @classmethod
    def _is_within_reach(cls, table: str) -> str:
        check_address(table_address(table))
        return table


def table_address(source_table: str) -> str:
    """The address inside Spark's delta.`address`. Any other name stays as it is."""
    return source_table.removeprefix("delta.`").removesuffix("`")


class StaticOptions(Model):
    rows: tuple[dict[str, str | bool | None], ...] = Field(min_length=1, description="The rows, as mappings.")


class SourceContract(ReadingRules):
    """What the source promises."""

    source_id: str | None = Field(None, description="Names the source. Default: the dataset's name.")
    source_system: str | None = Field(None, description="Stamped on each Bronze row. Default: `source_id`.")
    format: FormatName = Field(DEFAULT_FORMAT, description="The kind of source.")
    landing_path: Address | None = Field(None, description="A folder, file or glob, from the project's root.")
    table_options: TableOptions | None = Field(None, description="The source of the format `table`.")
    static_options: StaticOptions | None = Field(None, description="The rows of the format `static`.")
    jdbc_options: JdbcOptions | None = Field(None, description="The database of the format `jdbc`.")
    delivery: Literal["changes", "snapshot"] = Field(
        "changes", description="In a snapshot, a key that is absent has been deleted."
    )
    expect: Expect | None = Field(None, description="When deliveries are due. Default: the policy's age.")
    changed_file: Literal["hold", "replace", "new_delivery"] | None = Field(
        None,
        description="What other content under a loaded name does. Default: `hold` for files; for tables and "
        "static rows `replace`, or `new_delivery` if they are snapshots.",
    )
    signoff: bool = Field(
        False, description="Holds each file until two signatories have signed it with `assay files approve`."
    )
    max_quarantined: Share | None = Field(None, description="Past this count or share, the file is rejected.")
    max_deleted: Share | None = Field(
        None, description="The keys that one snapshot may delete. Default: 50%, of 100 keys or more."
    )
    quality: tuple[Rule, ...] = Field((), description="The rules that each row must meet.")
    allow_empty: bool = Field(
        False,
        description="Whether a table with no rows can be certified, and empty deliveries keep it fresh.",
    )
    upstream_assets: AssetKeys = Field(
        (), description="The keys of your own Dagster assets that make this source, such as `exports/ledger`."
    )

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.format == STATIC and not self.static_options:
            raise ValueError("the format static needs static_options.rows")
        if self.format == TABLE and not self.source_table:
            raise ValueError("the format table needs table_options.source_table")
        if self.reads_files and not self.landing_path:
            raise ValueError(f"the format {self.format} needs landing_path")
        if self.signoff and not self.reads_files:
            raise ValueError("only files can be signed. Move signoff to the contract that reads them")
        if self.table_options and self.format != TABLE:
            raise ValueError("table_options needs `format: table`")
        if self.format == JDBC and not self.jdbc_options:
            raise ValueError("the format jdbc needs jdbc_options, with url and table")
        if self.jdbc_options and self.format != JDBC:
            raise ValueError("jdbc_options needs `format: jdbc`")
        return self

    @model_validator(mode="after")
    def _suits_its_cursor(self) -> Self:
        if not self.has_cursor:
            return self
        if self.delivery == "snapshot":
            raise ValueError("a cursor delivers changes. Remove `delivery: snapshot`, or jdbc_options.cursor")
        if self.changed_file:
            raise ValueError("with a cursor, each run adds a delivery. Remove changed_file")
        # Skipped rows are kept nowhere, so they could not be told from rows that came late.
        if self.skip_condition(self.format):
            raise ValueError(
                "with a cursor, leave rows out in jdbc_options.query, and not by skip_rows_where"
            )
        return self

    @property
    def has_cursor(self) -> bool:
        return bool(self.jdbc_options and self.jdbc_options.cursor)

    @property
    def reads_files(self) -> bool:
        return self.format in FILE_FORMATS

    @property
    def is_delivered_once(self) -> bool:
        """Whether no further delivery is due after the first."""
        if self.expect:
            return self.expect.every == "once"
        return self.format == STATIC

    @property
    def source_table(self) -> str | None:
        """The table that it reads, if any. `landing_path` may name it in place of `table_options`."""
        if self.format != TABLE:
            return None
        if self.table_options:
            return self.table_options.source_table
        return self.landing_path

    @property
    def external(self) -> bool:
        return self.table_options is not None and self.table_options.external

    @property
    def on_change(self) -> str:
        """`changed_file`, with its default filled in."""
        if self.changed_file:
            return self.changed_file
        if self.reads_files:
            return "hold"
        if self.delivery == "snapshot" or self.has_cursor:
            return "new_delivery"
        return "replace"

    @property
    def required(self) -> tuple[str, ...]:
        """The columns that may not be NULL: the keys and the mandatory ones."""
        mandatory = [name for name, column in self.columns.items() if column.mandatory]
        return tuple(dict.fromkeys([*self.primary_keys, *mandatory]))


class DatasetTarget(Model):
    """Where the dataset is published, and how it behaves. The keys from `state_model` on are for Silver."""

    stage: Literal["bronze", "silver"] = Field(description="The table is `<dataset_name>_<stage>`.")
    catalog: Name | None = Field(None, description="Default: the source dataset's, else `main`.")
    schema_name: Name | None = Field(
        None, alias="schema", description="Default: the source dataset's, else `default`."
    )
    dataset_name: Name | None = Field(None, description="Default: the source dataset's, else `source_id`.")
    path: Address | None = Field(None, description="The table's folder. Default: under the storage root.")
    state_model: Literal["append", "latest", "scd2"] = Field(
        "append", description="Keep every row, each key's newest state, or each key's history."
    )
    sequence_by: Texts = Field(
        (),
        description="The columns that order a key's events. Default: the business date, else delivery time.",
    )
    delete_when: str | None = Field(None, description="A SQL condition that marks a row as a delete.")
    tracked_columns: Texts = Field(
        (),
        description="A change in one opens an SCD2 version. Default: the declared columns but keys, sequence "
        "and delete marker.",
    )
    first_version_from: Literal["first_event", "beginning"] = Field(
        "first_event", description="With `beginning`, a key's first version also matches older facts."
    )
    overlap: Literal["keep", "once"] | None = Field(
        None,
        description="For `append` with no keys, what becomes of rows that an earlier delivery held too. "
        "`once` counts them once. Default: they are kept, with a warning.",
    )
    rename: dict[str, Name] = Field({}, description="New column names, by old name.")
    derived: dict[Name, str] = Field({}, description="Further columns, as SQL expressions, in order.")
    filter: str | None = Field(
        None, description="A SQL condition that a row must meet. The rest are counted."
    )
    max_deleted: Share | None = Field(None, description="Takes the place of the contract's `max_deleted`.")


class DatasetFile(Model):
    """A Bronze or Silver dataset: a YAML document under `datasets/`."""

    contract: SourceContract = Field(description="The source, and how it is read.")
    target: DatasetTarget = Field(description="Where and how it is published.")
    owner: Owner | None = Field(None, description="`team:name` or an email. Default: the source dataset's.")
    description: str | None = Field(None, description="What the dataset holds.")

    @property
    def source(self) -> str | None:
        """The dataset that it inherits from."""
        table = (self.contract.source_table or "").lower()
        return table if _MANAGED.fullmatch(table) and not self.contract.external else None

    @property
    def dataset_name(self) -> str:
        """The three-part name. Each part that the file leaves out is its source's."""
        catalog, schema, table = (self.source or "main.default.").split(".")
        target = self.target
        stem = target.dataset_name or table.rpartition("_")[0] or _as_name(self.contract.source_id or "")
        return f"{target.catalog or catalog}.{target.schema_name or schema}.{stem}_{target.stage}".lower()

    def needs(self) -> Iterator[tuple[Keys, str]]:
        """Each dataset that the file refers to, with the keys under which it does."""
        if self.source:
            yield ("contract", "table_options", "source_table"), self.source
        for index, rule in enumerate(self.contract.quality):
            if rule.rule == "references":
                yield ("contract", "quality", index, "table"), rule.table.lower()


def _as_name(source_id: str) -> str:
    """Without its accents. Empty if it has letters that a name can't hold, so that the user must give one."""
    bare = without_accents(source_id)
    if any(character.isalpha() and not character.isascii() for character in bare):
        return ""
    return re.sub(r"\W", "_", bare, flags=re.ASCII)
