"""Models: datasets that a query, a function or another tool makes, and what must come through them."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from medallion_assets.contracts.base import Address, Model, Name, Texts, shaped
from medallion_assets.contracts.dagster_names import Owner
from medallion_assets.contracts.faults import Keys
from medallion_assets.contracts.quality import References, Rule
from medallion_assets.contracts.table_names import Expressions, TableName, TableNames, full_name

_Function = Annotated[
    str, shaped(r".+\.py:[A-Za-z_]\w*", "a file with a function, such as models/ecl.py:build")
]


class InputBalance(Model):
    """What must come through the model from one input. An input may have several."""

    input: TableName = Field(description="A Silver or Gold dataset, by its three-part name.")
    where: str | None = Field(
        None, description="A SQL condition for the model's rows that stem from this input. Default: all."
    )
    less: dict[Name, str] = Field(
        {}, description="Input rows that are left out on purpose: a SQL condition under each reason's name."
    )
    by: Expressions = Field(
        {},
        description="The groups to compare: for each column of the model, an expression over the input.",
    )
    amounts: Expressions = Field(
        {}, description="The same, for the columns whose sums must be equal in each group."
    )
    rows: bool = Field(
        True, description="Whether each group must have as many rows in the model as in the input."
    )
    tolerance: Decimal = Field(
        Decimal(0), ge=0, description="How far a group's sums may differ. Never its rows."
    )

    @model_validator(mode="after")
    def _compares_something(self) -> Self:
        if not self.rows and not self.amounts:
            raise ValueError("this balance compares nothing. Give it amounts, or take `rows: false` out")
        return self


class ModelSpec(Model):
    name: Name = Field(description="The table is `<name>_<stage>`.")
    stage: Literal["silver", "gold"] = Field(description="Only a Gold model can be a product's mart.")
    catalog: Name | None = Field(None, description="Default: the first balance's input's.")
    schema_name: Name | None = Field(
        None, alias="schema", description="Default: the first balance's input's."
    )
    path: Address | None = Field(None, description="The table's folder. Default: under the storage root.")
    sql: str | None = Field(None, description="One SELECT in Spark SQL.")
    sql_file: str | None = Field(None, description="A file with that SELECT, from the project's root.")
    python: _Function | None = Field(
        None, description="`file.py:function`. It takes a session and the inputs, and returns a DataFrame."
    )
    external: Address | None = Field(
        None, description="The folder of a Delta table that another tool builds."
    )
    primary_keys: Texts = Field((), description="The columns that are unique together, and never NULL.")
    mandatory: Texts = Field((), description="Further columns that are never NULL.")
    quality: tuple[Rule, ...] = Field(
        (),
        description="Rules for its rows. A row that breaks one stops the model, unless the rule only warns.",
    )
    balances: tuple[InputBalance, ...] = Field(
        (), description="What must come through. At least one is needed."
    )
    lookups: TableNames = Field((), description="The inputs that only add columns, and have no balance.")
    history: TableNames = Field((), description="The SCD2 inputs to read with all their versions.")
    incremental_by: Texts = Field(
        (), description="Columns in each balance's `by`. Only groups whose inputs changed are computed again."
    )
    allow_empty: bool = Field(False, description="Whether it can be certified with no rows.")

    @model_validator(mode="after")
    def _is_built_one_way(self) -> Self:
        ways = [self.sql, self.sql_file, self.python, self.external]
        if len([way for way in ways if way is not None]) != 1:
            raise ValueError("a model needs exactly one of sql, sql_file, python and external")
        if self.external and (self.path or self.incremental_by):
            raise ValueError("another tool builds an external model. Remove path and incremental_by")
        return self

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(balance.input for balance in self.balances), *self.lookups]))

    @property
    def required(self) -> tuple[str, ...]:
        """The columns that may not be NULL."""
        return tuple(dict.fromkeys([*self.primary_keys, *self.mandatory]))

    def named_columns(self) -> Iterator[tuple[Keys, str]]:
        """Each of the model's columns that a key names, with that key."""
        for key in ("primary_keys", "mandatory", "incremental_by"):
            yield from (((key,), name) for name in getattr(self, key))
        for index, balance in enumerate(self.balances):
            yield from ((("balances", index, "by", name), name) for name in balance.by)
            yield from ((("balances", index, "amounts", name), name) for name in balance.amounts)


class ModelFile(Model):
    """A model: a YAML document under `datasets/`."""

    model: ModelSpec = Field(description="How it is built, and what must come through it.")
    owner: Owner | None = Field(None, description="`team:name` or an email. Default: the first input's.")
    description: str | None = Field(None, description="What the dataset holds.")

    @property
    def source(self) -> str | None:
        return next(iter(self.model.inputs), None)

    @property
    def dataset_name(self) -> str:
        spec = self.model
        return full_name(
            self.source or "main.default.", spec.catalog, spec.schema_name, spec.name, spec.stage
        )

    def needs(self) -> Iterator[tuple[Keys, str]]:
        for index, balance in enumerate(self.model.balances):
            yield ("model", "balances", index, "input"), balance.input
        for index, name in enumerate(self.model.lookups):
            yield ("model", "lookups", index), name
        for index, rule in enumerate(self.model.quality):
            if isinstance(rule, References):
                yield ("model", "quality", index, "table"), rule.table.lower()
