"""The schema policy for table sources: columns by name, and casts that are exact or fail."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from medallion_assets.contracts.dataset_file import SourceContract
from medallion_assets.contracts.file_options import Column
from medallion_assets.contracts.sql.quoting import as_json, literal, quote
from resources.errors import DataError

REASONS = "array<struct<column:string,value:string,reason:string>>"
_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)"
_ISO = {
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": rf"\d{{4}}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{{1,6}}0*)?)?{_OFFSET}?)?",
}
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
    source: str,
    source_types: Mapping[str, str],
    declared: Mapping[str, Column],
    contract: SourceContract,
    *,
    tolerated: Collection[str] = (),
) -> Conformed:
    """Raises where the schema mode refuses the source's columns. Those `tolerated` pass in every mode."""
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
        values[name] = _exact_cast(source_value, source_type, column, contract.timezone)
        texts[name] = _as_text(source_value)
        if source_type != column.type:
            is_lost = f"trim({texts[name]}) <> '' AND {values[name]} IS NULL"
            reasons.append((is_lost, reason(name, texts[name], f"does not fit {column.type} exactly")))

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
    return f"named_struct('column', {literal(column)}, 'value', {value}, 'reason', {literal(why)})"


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


def _exact_cast(value: str, source_type: str, column: Column, zone: str) -> str:
    """The value in the column's type, and NULL where that would change it."""
    if source_type == column.type:
        return value
    if source_type == "timestamp_ntz" and column.type == "timestamp":
        return f"to_utc_timestamp(CAST({value} AS TIMESTAMP), {literal(zone)})"
    if column.type == "string":
        return _as_text(value)
    if source_type != "string":
        # A cast is exact if casting back gives the value again.
        cast = f"try_cast({value} AS {column.type})"
        return f"if(try_cast({cast} AS {source_type}) = {value}, {cast}, NULL)"
    text = f"trim({value})"
    if column.type in _ISO:
        return _parse_date_or_timestamp(text, column, zone)
    if column.type in ("boolean", "float", "double"):
        return f"try_cast({text} AS {column.type})"
    return _parse_exact_number(text, column.type)


def _parse_exact_number(text: str, number_type: str) -> str:
    """Spark would round, so only zeros may follow the last decimal place that the type has."""
    scale_match = re.fullmatch(r"decimal\(\d+,(\d+)\)", number_type)
    scale = int(scale_match[1]) if scale_match else 0
    shape = literal(rf"^[+-]?\d*(\.\d{{0,{scale}}}0*)?$")
    cast = f"try_cast(try_cast({text} AS DECIMAL(38,{scale})) AS {number_type})"
    return f"if({text} RLIKE {shape}, {cast}, NULL)"


def _parse_date_or_timestamp(text: str, column: Column, zone: str) -> str:
    """By the column's format, or else as ISO 8601. A time with no offset is local to `zone`."""
    if column.format:
        moment = f"try_to_timestamp({text}, {literal(column.format)})"
        has_offset = str(_has_offset(column.format))
    else:
        iso_shape = literal(f"^{_ISO[column.type]}$")
        moment = f"if({text} RLIKE {iso_shape}, try_cast({text} AS TIMESTAMP), NULL)"
        has_offset = f"{text} RLIKE " + literal(rf":\d\d(\.\d+)?{_OFFSET}$")
    if column.type == "date":
        return f"CAST({moment} AS DATE)"
    # A local time that a clock change skips or repeats names no single instant.
    instant = f"to_utc_timestamp({moment}, {literal(zone)})"
    not_skipped = f"from_utc_timestamp({instant}, {literal(zone)}) = {moment}"
    not_repeated = f"from_utc_timestamp({instant} + INTERVAL 1 HOUR, {literal(zone)}) <> {moment}"
    return f"CASE WHEN {has_offset} THEN {moment} WHEN {not_skipped} AND {not_repeated} THEN {instant} END"


def _has_offset(date_pattern: str) -> bool:
    """Whether a Spark pattern has a letter for an offset or a zone, outside its quoted texts."""
    letters = re.sub("'.*?'", "", date_pattern)
    return re.search("[XxZzVO]", letters) is not None
