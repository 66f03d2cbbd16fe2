"""Gold datasets and metric contracts: joins, dimensions, filters and measures."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from medallion_assets.contracts.base import Address, Classification, Model, Name, Texts, Zone
from medallion_assets.contracts.dagster_names import Owner
from medallion_assets.contracts.faults import Keys
from medallion_assets.contracts.sql.quoting import all_of, enclose, quote
from medallion_assets.contracts.table_names import full_name

_RELATION = re.compile(r"\s*(\w+\.\w+\.(\w+))(?:\s+(?:AS\s+)?([A-Za-z]\w*))?\s*", re.IGNORECASE | re.ASCII)
History = Literal["current", "all"]


def split_relation(text: str) -> tuple[str, str]:
    """The table and the alias in `catalog.schema.table AS alias`."""
    if not (match := _RELATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a table. Write catalog.schema.table, with `AS alias` if you like")
    return match[1].lower(), (match[3] or match[2]).lower()


def _relation(text: str) -> str:
    return " AS ".join(split_relation(text))


Relation = Annotated[str, AfterValidator(_relation)]


class Join(Model):
    table: Relation = Field(description="`catalog.schema.table AS alias`.")
    condition: str = Field(description="The SQL condition that matches rows.")
    type: Literal["left", "inner"] = Field(
        "left", description="`inner` drops, and counts, rows with no match."
    )
    cardinality: Literal["many_to_one", "one_to_one", "one_to_many", "many_to_many"] = Field(
        "many_to_one", description="How rows match. It is checked on the data."
    )
    unmatched: Literal["fail", "allow"] = Field("fail", description="Whether a row may find no match.")
    as_of: str | None = Field(
        None, description="Joins the SCD2 version that was valid at this SQL expression."
    )
    as_of_time: Literal["start_of_day", "end_of_day"] | None = Field(
        None,
        description="Which moment of its day `as_of` stands for. Default: a date's start, with a warning.",
    )
    history: History = Field("current", description="Which versions of an SCD2 table take part.")

    @property
    def dataset(self) -> str:
        return split_relation(self.table)[0]

    @property
    def alias(self) -> str:
        return split_relation(self.table)[1]

    @property
    def fans_out(self) -> bool:
        return self.cardinality.endswith("to_many")

    @property
    def matching(self) -> str:
        """The whole condition. With `as_of`, it takes the SCD2 version that held at that time."""
        if not self.as_of:
            return enclose(self.condition)
        start = f"{quote(self.alias)}._valid_from"
        end = f"{quote(self.alias)}._valid_to"
        moment = enclose(self.as_of)
        if self.as_of_time:
            moment = f"CAST({moment} AS DATE)"
        if self.as_of_time == "end_of_day":
            next_day = f"date_add({moment}, 1)"
            was_valid = [f"{start} < {next_day}", f"({end} IS NULL OR {next_day} <= {end})"]
        else:
            was_valid = [f"{start} <= {moment}", f"({end} IS NULL OR {moment} < {end})"]
        return all_of([enclose(self.condition), *was_valid])


class _Field(Model):
    name: Name = Field(description="The column's name.")
    label: str | None = Field(None, description="Its heading in reports.")
    description: str | None = Field(None, description="What it means.")
    classification: Classification | None = Field(
        None, description="How sensitive it is. Default: that of the product that shows it."
    )


class Dimension(_Field):
    expression: str = Field(description="A SQL expression over the source and the joined tables.")


def _bare_column(value: Any) -> Any:
    """`alias.column` is short for a dimension of that column's name."""
    return {"name": value.rpartition(".")[2], "expression": value} if isinstance(value, str) else value


_DimensionOrColumn = Annotated[
    Dimension, BeforeValidator(_bare_column, json_schema_input_type=Dimension | str)
]


class Measure(_Field):
    expression: str | None = Field(None, description="A SQL aggregate, such as `sum(accounts.balance)`.")
    ratio: tuple[Name, Name] | None = Field(
        None, description="Two other measures: the first divided by the second, and NULL where that is zero."
    )
    scale: int | None = Field(
        None, ge=0, le=10, description="Decimal places, rounded half up. For a ratio: 6."
    )
    unit: str | None = Field(None, description="The unit, such as EUR or count.")
    nulls: Literal["fail", "allow"] = Field(
        "fail", description="Whether a NULL may go into a sum or average."
    )

    @model_validator(mode="after")
    def _is_defined_once(self) -> Self:
        if (self.expression is None) == (self.ratio is None):
            raise ValueError("a measure needs either expression or ratio")
        return self


class MetricMeasure(Measure):
    tolerance: Decimal | None = Field(
        None,
        ge=0,
        description="How far its reported figures may be from the contract's. A count can have none. "
        "Default: the contract's for an amount, and 0 for a whole number or a ratio.",
    )


class Reconciliation(Model):
    """A control of your own. It runs on the candidate, before Gold is published."""

    name: Name = Field(description="Names the control in `ops.reconciliation`.")
    sql: str | None = Field(None, description="A condition that every Gold row must meet; NULL fails.")
    source: str | None = Field(None, description="An aggregate over the joined and filtered source rows.")
    target: str | None = Field(
        None, description="An aggregate over the Gold rows, which must equal `source`."
    )
    tolerance: Decimal = Field(Decimal(0), ge=0, description="The difference, or the failing rows, allowed.")
    blocking: bool = Field(True, description="Whether a failure stops publication. If not, it warns.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        is_condition = self.sql and not self.source and not self.target
        is_comparison = self.source and self.target and not self.sql
        if not (is_condition or is_comparison):
            raise ValueError("a control needs either sql, or both source and target")
        return self


class Semantics(Model):
    """What a Gold dataset and a metric contract have in common."""

    source_table: Relation = Field(description="`catalog.schema.table AS alias`.")
    history: History = Field("current", description="Which versions of an SCD2 source take part.")
    joins: tuple[Join, ...] = Field((), description="Tables joined to the source, in order.")
    dimensions: tuple[_DimensionOrColumn, ...] = Field(
        (), description="What rows are grouped by. A bare `alias.column` will do."
    )
    filters: Texts = Field((), description="SQL conditions that a row must meet. The rest are counted.")
    measures: tuple[Measure, ...] = Field((), description="The figures of each group.")
    timezone: Zone | None = Field(
        None,
        description="The zone in which timestamps are read and shown, such as Europe/Prague. "
        "Default: that of a Gold input, or else UTC.",
    )
    description: str | None = Field(None, description="What it holds.")

    @property
    def source(self) -> str:
        return split_relation(self.source_table)[0]

    @property
    def alias(self) -> str:
        return split_relation(self.source_table)[1]

    @property
    def tables(self) -> dict[str, str]:
        """The dataset behind each alias, the source first."""
        return {self.alias: self.source} | {join.alias: join.dataset for join in self.joins}

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.tables.values()))


class SemanticViewSpec(Semantics):
    name: Name = Field(description="The table is `<name>_gold`.")
    catalog: Name | None = Field(None, description="Default: the source's.")
    schema_name: Name | None = Field(None, alias="schema", description="Default: the source's.")
    path: Address | None = Field(None, description="The table's folder. Default: under the storage root.")
    shared_measures: tuple[Measure, ...] = Field((), description="Measures that `measure_refs` can name.")
    measure_refs: Texts = Field(
        (), description="Shared measures to publish, from here or `assay.yaml`. Default: all that stand here."
    )
    materialization: Literal["table", "view"] = Field(
        "table", description="A view stores only its definition."
    )
    controls: tuple[Reconciliation, ...] = Field((), description="Reconciliation controls of your own.")
    allow_empty: bool = Field(False, description="Whether a result from no rows can be certified.")


class GoldFile(Model):
    """A Gold dataset: a YAML document under `datasets/`."""

    semantic_spec: SemanticViewSpec = Field(description="What is published.")
    owner: Owner | None = Field(None, description="`team:name` or an email. Default: the source's.")
    description: str | None = Field(None, description="What the dataset holds.")

    @property
    def source(self) -> str:
        return self.semantic_spec.source

    @property
    def dataset_name(self) -> str:
        spec = self.semantic_spec
        return full_name(self.source, spec.catalog, spec.schema_name, spec.name, "gold")

    def needs(self) -> Iterator[tuple[Keys, str]]:
        yield ("semantic_spec", "source_table"), self.source
        for index, join in enumerate(self.semantic_spec.joins):
            yield ("semantic_spec", "joins", index, "table"), join.dataset


class MetricContractSpec(Semantics):
    """What a subject-matter expert approves: a YAML document under `metrics/`."""

    model_config = ConfigDict(title="MetricContract")

    metric_contract: Name = Field(description="The contract's id.")
    version: int = Field(ge=1, description="Its version. A product binds `id@version`.")
    grain: Texts = Field((), description="The dimensions that make a report row. Default: all of them.")
    measures: tuple[MetricMeasure, ...] = Field((), description="The figures of each group.")
    tolerance: Decimal = Field(
        Decimal(0),
        ge=0,
        description="How far a reported amount may be from the contract's. It is not for counts or ratios.",
    )
    expect: tuple[dict[str, str | bool | None], ...] = Field(
        (), description="Figures known from elsewhere: each entry gives dimension values and measure values."
    )

    @property
    def reference(self) -> str:
        return f"{self.metric_contract}@{self.version}"

    @property
    def at_grain(self) -> "MetricContractSpec":
        """The contract with only the dimensions of its grain, in that order."""
        named = {dimension.name: dimension for dimension in self.dimensions}
        return self.model_copy(update={"dimensions": tuple(named[name] for name in self.grain or named)})
