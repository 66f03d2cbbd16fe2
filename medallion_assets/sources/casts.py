"""The schema policy for table sources: columns by name, and casts that are exact or fail."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from medallion_assets.contracts.dataset_file import SourceContract
from medallion_assets.contracts.file_options import Column
from medallion_assets.contracts.sql.quoting import as_json, literal, quote
from medallion_assets.sources.text_casts import typing_function
from resources.engine import Engine
from resources.errors import DataError

REASONS = "array<struct<column:string,value:string,reason:string>>"
# Delta refuses these in a column's name.
_UNSTORABLE = re.compile(r"[ ,;{}()\n\t=]+")


@dataclass(frozen=True)
class Conformed:
    """SQL over a source that gives its columns the contract's names and types."""

    values: dict[str, str]
    """Each column's typed value, which is NULL where it does not fit."""
    texts: dict[str, str]
    """Each column's value as the source spells it."""
    types: dict[str, str]
    reasons: str
    """The array that says which values did not fit."""

    @property
    def select(self) -> str:
        return ", ".join(f"{sql} AS {quote(name)}" for name, sql in self.values.items())


def conform(
    engine: Engine,
    source: str,
    source_types: Mapping[str, str],
    declared: Mapping[str, Column],
    contract: SourceContract,
    *,
    tolerated: Collection[str] = (),
    point_is_certain: bool = True,
) -> Conformed:
    """Raises where the schema mode refuses the source's columns. Those `tolerated` pass in every mode.

    Text is typed as a file's is. Unless the `point_is_certain`, its `1.250` may be a thousand and more.
    """
    source_names, undeclared = _match(source_types, declared)
    missing = [name for name in declared if not source_names.get(name)]
    unexpected = []
    if declared:
        unexpected = [name for name in undeclared if name not in tolerated]
    _enforce_schema_mode(source, contract, missing, unexpected)

    values = {}
    texts = {}
    types = {}
    reasons = []
    for name, column in declared.items():
        types[name] = column.type
        if name in missing:
            values[name] = f"CAST(NULL AS {column.type})"
            texts[name] = _as_text("NULL")
            continue
        source_value = quote(source_names[name])
        source_type = source_types[source_names[name]]
        values[name], why = _typed(
            engine, name, source_value, source_type, column, contract, point_is_certain
        )
        texts[name] = _as_text(source_value)
        if column.type != "string" and values[name] != source_value:
            is_lost = f"{source_value} IS NOT NULL AND {values[name]} IS NULL AND {why} IS NOT NULL"
            reasons.append((is_lost, _reason(name, texts[name], why)))

    rescued = unexpected if contract.schema_mode == "rescue" else []
    for source_name in undeclared:
        if source_name not in rescued:
            name = _UNSTORABLE.sub("_", source_name)
            values[name] = quote(source_name)
            texts[name] = _as_text(quote(source_name))
            types[name] = source_types[source_name]
    if rescued:
        values["_rescued"] = f"nullif({as_json(rescued)}, '{{}}')"
        types["_rescued"] = "string"
    return Conformed(values, texts, types, collected(reasons))


def reason(column: str, value: str, why: str) -> str:
    """SQL for one element of `REASONS`. `value` is SQL itself."""
    return _reason(column, value, literal(why))


def _reason(column: str, value: str, why: str) -> str:
    return f"named_struct('column', {literal(column)}, 'value', {value}, 'reason', {why})"


def collected(reasons: list[tuple[str, str]]) -> str:
    """From pairs of a condition and a `reason`, SQL for the array of those whose conditions hold."""
    empty = f"CAST(array() AS {REASONS})"
    if not reasons:
        return empty
    arrays = [f"if({condition}, array({element}), {empty})" for condition, element in reasons]
    return f"concat({', '.join(arrays)})"


def _match(source_names: Collection[str], declared: Mapping[str, Column]) -> tuple[dict[str, str], list[str]]:
    """The source's name for each declared column that it has, and then the source's other columns."""
    unmatched = {_name_key(name): name for name in source_names}
    matched = {}
    for name, column in declared.items():
        for spelling in (name, *column.aliases):
            key = _name_key(spelling)
            if key in unmatched:
                matched[name] = unmatched.pop(key)
                break
    return matched, list(unmatched.values())


def _name_key(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


def _enforce_schema_mode(
    source: str, contract: SourceContract, missing: list[str], unexpected: list[str]
) -> None:
    strict = contract.schema_mode == "strict"
    needed = [name for name in missing if strict or name in contract.required]
    if needed:
        cause = f"{source} has no column {', '.join(needed)}."
        raise DataError(cause, "Correct the contract's columns or aliases.")
    if strict and unexpected:
        cause = f"{source} has columns that the contract does not: {', '.join(unexpected)}."
        raise DataError(cause, "Declare them, or set schema_mode to additive or rescue.")


def _as_text(value: str) -> str:
    return f"CAST({value} AS STRING)"


def _typed(
    engine: Engine,
    name: str,
    value: str,
    source_type: str,
    column: Column,
    contract: SourceContract,
    point_is_certain: bool,
) -> tuple[str, str]:
    """SQL for the value in the column's type, NULL where that would change it, and for why it is NULL."""
    has_local_time = source_type in ("date", "timestamp_ntz") and column.type == "timestamp"
    needs_reading = source_type == "string" or has_local_time
    if column.type != "string" and needs_reading:
        function = typing_function(engine, name, column, contract, point_is_certain=point_is_certain)
        typed = f"{function}({_as_text(value)})"
        return f"{typed}.value", f"{typed}.reason"
    why = literal(f"does not fit {column.type} exactly")
    if column.type == "string" and source_type != "string":
        return _as_text(value), why
    cast = value
    if source_type != column.type:
        # A cast is exact if casting back gives the value again.
        cast = f"try_cast({value} AS {column.type})"
        cast = f"if(try_cast({cast} AS {source_type}) = {value}, {cast}, NULL)"
    if column.type in ("float", "double"):
        cast = f"if(abs({cast}) < double('inf'), {cast}, NULL)"  # To Spark, NaN lies above infinity.
    return cast, why
