"""How models, reconciliations and Gold datasets name their own table, and those that they read."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from medallion_assets.contracts.base import Name, listed, shaped


def full_name(source: str, catalog: str | None, schema: str | None, name: str, stage: str) -> str:
    """The three-part name. The catalog and the schema are those of `source`, unless they are given."""
    source_catalog, source_schema, _ = source.split(".")
    stem = name.lower().removesuffix(f"_{stage}")
    return f"{catalog or source_catalog}.{schema or source_schema}.{stem}_{stage}".lower()


def _same_names(value: object) -> object:
    """`[day, currency]` is short for `{day: day, currency: currency}`."""
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: name for name in value}
    return value


TableName = Annotated[
    str, shaped(r"\w+\.\w+\.\w+", "a table. Write catalog.schema.table"), AfterValidator(str.lower)
]
TableNames = Annotated[tuple[TableName, ...], BeforeValidator(listed, json_schema_input_type=list[str] | str)]
Expressions = Annotated[
    dict[Name, str], BeforeValidator(_same_names, json_schema_input_type=dict[str, str] | list[str])
]
"""SQL expressions over an input, by the columns that they stand for."""
