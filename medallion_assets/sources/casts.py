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


@dataclass(frozen=True)
class Conformed:
    """`values` are SQL over the source, by the contract's names; `reasons` says which did not fit."""

    values: dict[str, str]
    texts: dict[str, str]
    types: dict[str, str]
    reasons: str

    @property
    def select(self) -> str:
        return ", ".join(f"{sql} AS {quote(name)}" for name, sql in self.values.items())


def conform(
    source: str,
    found: Mapping[str, str],
    declared: Mapping[str, Column],
    contract: SourceContract,
    *,
    tolerated: Collection[str] = (),
) -> Conformed:
    """`found` are the source's columns. Those `tolerated` pass undeclared in every mode."""
    spare = {_plain(name): name for name in found}
    matched = {
        name: next((spare.pop(key) for key in map(_plain, (name, *column.aliases)) if key in spare), None)
        for name, column in declared.items()
    }
    extra = [name for name in spare.values() if declared and name not in tolerated]
    _enforce(source, contract, [name for name, given in matched.items() if not given], extra)
    values, texts, types, reasons = {}, {}, {}, []
    for name, given in matched.items():
        kind, raw = declared[name].type, quote(given) if given else "NULL"
        given_type = found[given] if given else kind
        values[name] = (
            _exact(raw, given_type, declared[name], contract.timezone) if given else f"CAST(NULL AS {kind})"
        )
        texts[name], types[name] = f"CAST({raw} AS STRING)", kind
        if given_type != kind:
            lost = f"trim({texts[name]}) <> '' AND {values[name]} IS NULL"
            reasons.append((lost, reason(name, texts[name], f"does not fit {kind} exactly")))
    rescued = extra if contract.schema_mode == "rescue" else []
    for given in (name for name in spare.values() if name not in rescued):
        name = re.sub(r"[ ,;{}()\n\t=]+", "_", given)
        values[name], texts[name], types[name] = quote(given), f"CAST({quote(given)} AS STRING)", found[given]
    if rescued:
        values["_rescued"] = f"nullif({as_json(rescued)}, '{{}}')"
        types["_rescued"] = "string"
    return Conformed(values, texts, types, collected(reasons))


def reason(column: str, value: str, why: str) -> str:
    return f"named_struct('column', {literal(column)}, 'value', {value}, 'reason', {literal(why)})"


def collected(reasons: list[tuple[str, str]]) -> str:
    """The array of the reasons whose conditions hold."""
    none = f"CAST(array() AS {REASONS})"
    return (
        f"concat({', '.join(f'if({when}, array({why}), {none})' for when, why in reasons)})"
        if reasons
        else none
    )


def _plain(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


def _enforce(source: str, contract: SourceContract, missing: list[str], extra: list[str]) -> None:
    strict = contract.schema_mode == "strict"
    if absent := [name for name in missing if strict or name in contract.required]:
        raise DataError(
            f"{source} has no column {', '.join(absent)}.", "Correct the contract's columns or aliases."
        )
    if strict and extra:
        remedy = "Declare them, or set schema_mode to additive or rescue."
        raise DataError(f"{source} has columns that the contract does not: {', '.join(extra)}.", remedy)


def _exact(value: str, given: str, column: Column, zone: str) -> str:
    """The value in the column's type, and NULL where that would change it."""
    kind = column.type
    if given == kind:
        return value
    if given == "timestamp_ntz" and kind == "timestamp":
        return f"to_utc_timestamp(CAST({value} AS TIMESTAMP), {literal(zone)})"
    if kind == "string":
        return f"CAST({value} AS STRING)"
    if given != "string":
        cast = f"try_cast({value} AS {kind})"
        return f"if(try_cast({cast} AS {given}) = {value}, {cast}, NULL)"
    text = f"trim({value})"
    if kind in _ISO:
        return _moment(text, column, zone)
    if kind in ("boolean", "float", "double"):
        return f"try_cast({text} AS {kind})"
    scale = int(kind.rstrip(")").partition(",")[2] or 0)
    shape = literal(rf"^[+-]?\d*(\.\d{{0,{scale}}}0*)?$")
    return f"if({text} RLIKE {shape}, try_cast(try_cast({text} AS DECIMAL(38,{scale})) AS {kind}), NULL)"


def _moment(text: str, column: Column, zone: str) -> str:
    if column.format:
        moment = f"try_to_timestamp({text}, {literal(column.format)})"
        has_offset = str(bool(re.search("[XxZzVO]", re.sub("'.*?'", "", column.format))))
    else:
        moment = f"if({text} RLIKE {literal(f'^{_ISO[column.type]}$')}, try_cast({text} AS TIMESTAMP), NULL)"
        has_offset = f"{text} RLIKE " + literal(rf":\d\d(\.\d+)?{_OFFSET}$")
    if column.type == "date":
        return f"CAST({moment} AS DATE)"
    # A local time that a clock change skips or repeats names no single instant.
    instant = f"to_utc_timestamp({moment}, {literal(zone)})"
    single = f"from_utc_timestamp({instant}, {literal(zone)}) = {moment}"
    single += f" AND from_utc_timestamp({instant} + INTERVAL 1 HOUR, {literal(zone)}) <> {moment}"
    return f"CASE WHEN {has_offset} THEN {moment} WHEN {single} THEN {instant} END"
