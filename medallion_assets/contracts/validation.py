"""Faults that span keys or files: unknown columns, bad SQL, and settings that contradict each other."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime

from medallion_assets.contracts import quality
from medallion_assets.contracts.datasets import Bronze, Dataset, Silver
from medallion_assets.contracts.faults import Fault, Found, Keys, nearest
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.identifiers import is_number

# None where the columns are only known once a file has been read.
Known = Collection[str] | None
_TEMPORAL = ("date", "timestamp")
# Python does not know these parts of a Java regular expression.
_JAVA_ONLY = re.compile(r"\\\\|\\[pPx]\{\w+\}|\\[hHRzeG]|\\Q.*?\\E|\\k<\w+>|\(\?[a-zA-Z-]+\)")


def check_names(keys: Keys, names: Iterable[str], known: Known) -> Found:
    for name in names:
        if known is not None and name.lower() not in known:
            choices = [each for each in known if not each.startswith("_")]
            yield keys, f"there is no column {name!r}. {nearest(name.lower(), choices)}"


def check_sql(keys: Keys, text: str | None, *, aggregate: bool = False, clock: bool = False) -> Found:
    if text is None:
        return
    try:
        tree = expressions.parse(text)
    except ValueError as error:
        yield keys, f"{error}."
        return
    if aggregate and not expressions.aggregates(tree):
        yield keys, "this needs an aggregate, such as sum(…) or count(*)."
    if any(expressions.is_aggregated(inner) for inner in expressions.aggregates(tree)):
        yield keys, "one aggregate stands inside another. Aggregate in a Gold dataset of its own first."
    if not aggregate and expressions.aggregates(tree):
        yield keys, "an aggregate has no place here. Write an expression over one row."
    if not clock and expressions.reads_clock(text):
        yield keys, "this reads the clock, so no one could replay it. Use a column, such as _business_date."


def check_row_sql(keys: Keys, text: str | None, known: Known, *, clock: bool = False) -> Found:
    faults = list(check_sql(keys, text, clock=clock))
    yield from faults or (check_names(keys, expressions.column_names(text), known) if text else ())


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(map(str.lower, names)).items() if count > 1]


def check_bronze(bronze: Bronze, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    yield from bronze.place.faults(_contract(bronze, bronze.known_columns, datasets), ("contract",))


def check_silver(silver: Silver, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    inherited, known = silver.source.known_columns, silver.known_columns
    visible = None if inherited is None or known is None else [*inherited, *known]
    # The keys that it inherits are checked where they stand.
    if silver.source.place is not silver.place:
        yield from silver.place.faults(_contract(silver, visible, datasets), ("contract",))
        yield from silver.place.faults(_reading_keys(silver), ("contract",))
    yield from silver.place.faults(_target(silver, inherited, visible), ("target",))
    yield from silver.place.faults(_state_model(silver), ("target",))


def _contract(dataset: Bronze | Silver, known: Known, datasets: Mapping[str, Dataset]) -> Found:
    contract = dataset.contract
    yield from _column_names(contract.columns)
    if isinstance(dataset, Bronze) or contract.primary_keys != dataset.source.contract.primary_keys:
        yield from check_names(("primary_keys",), contract.primary_keys, known)
    yield from check_row_sql(("skip_rows_where",), contract.skip_condition(contract.format), known)
    for format in ("csv", "xlsx"):
        if contract.reads_files and contract.format != format and contract.options_for(format).meaning():
            yield (
                (f"{format}_options",),
                f"the format is {contract.format}. Set `format: {format}`, or remove this.",
            )
    for label in repeated(rule.label for rule in contract.quality if rule.name or rule.rule == "references"):
        yield ("quality",), f"two rules are called {label}. Give each a name of its own."
    for index, rule in enumerate(contract.quality):
        keys = ("quality", index)
        yield from list(check_names(keys, rule.reads, known)) or _rule(keys, rule, dataset, known, datasets)


def _column_names(names: Collection[str]) -> Found:
    remedy = "Use letters, digits and _, start with a letter, and give the file's header under aliases."
    for name in names:
        if not re.fullmatch(r"(?!_)[^ ,;{}()\n\t=]+", name):
            yield ("columns", name), f"{name!r} cannot name a column. {remedy}"
    for name in repeated(names):
        yield ("columns",), f"{name!r} stands twice; letter case does not count. Rename one."


def _rule(
    keys: Keys, rule: quality.Rule, dataset: Bronze | Silver, known: Known, datasets: Mapping[str, Dataset]
) -> Found:
    match rule:
        case quality.Expression():
            yield from check_row_sql((*keys, "sql"), rule.sql, known, clock=isinstance(dataset, Bronze))
        case quality.References():
            yield from check_names((*keys, "to"), rule.to, datasets[rule.table.lower()].known_columns)
            if rule.to and len(rule.to) != len(rule.subject):
                yield (*keys, "to"), "name as many columns here as the rule tests."
        case quality.Balanced():
            for name in rule.amounts:
                if not re.match("decimal|.*int", _type_of(dataset, name) or "int"):
                    yield keys, f"declare {name!r} as a decimal or integer column, so that its sum is exact."
        case quality.AcceptedValues():
            yield from _values(keys, rule.values, _type_of(dataset, rule.column))
        case quality.Range():
            yield from _values(keys, filter(None, (rule.min, rule.max)), _type_of(dataset, rule.column))
        case quality.Pattern():
            yield from _pattern((*keys, "pattern"), rule.pattern)


def _type_of(dataset: Bronze | Silver, column: str) -> str | None:
    """None for a column that Silver derives or does not declare."""
    declared = dataset.declared if isinstance(dataset, Silver) else dataset.contract.columns
    types = {name.lower(): each.type for name, each in declared.items()}
    return types.get(column.lower(), None if isinstance(dataset, Silver) else "string")


def _values(keys: Keys, values: Iterable[str], kind: str | None) -> Found:
    for value in values:
        if kind and not _fits(value, kind):
            example = "2026-01-31" if kind in _TEMPORAL else "true" if kind == "boolean" else "1250.5"
            yield keys, f"{value!r} does not fit the column's type, {kind}. Write a value such as {example}."


def _pattern(keys: Keys, pattern: str) -> Found:
    try:
        re.compile(_JAVA_ONLY.sub("x", pattern).replace("(?<", "(?:"))
    except (re.error, OverflowError, RecursionError) as error:
        yield keys, f"{pattern!r} is not a regular expression: {getattr(error, 'msg', 'it is too large')}."


def _fits(value: str, kind: str) -> bool:
    if kind in _TEMPORAL:
        try:
            return bool(datetime.fromisoformat(value)) and "-" in value
        except ValueError:
            return False
    return kind == "string" or (value in ("true", "false") if kind == "boolean" else is_number(value))


def _reading_keys(silver: Silver) -> Found:
    for key in ("as_of", "expect", "changed_file", "control_totals", "ready_marker", "skip_rows_where"):
        if getattr(silver.contract, key):
            yield (key,), f"this is about files. Move it to the contract of {silver.source.name}."
    for name, column in silver.contract.columns.items():
        if column.format and re.search("(?<!y)yy(?!y)", column.format):
            yield ("columns", name), "type two-digit years in Bronze, which has two_digit_year_start."


def _target(silver: Silver, inherited: Known, visible: Known) -> Found:
    target = silver.target
    yield from check_names(("rename",), target.rename, inherited)
    yield from check_names(("sequence_by",), target.sequence_by, visible)
    yield from check_names(("tracked_columns",), target.tracked_columns, visible)
    yield from check_row_sql(("delete_when",), target.delete_when, visible)
    yield from check_row_sql(("filter",), target.filter, visible)
    pending = Counter(map(str.lower, target.derived))
    for name, text in target.derived.items():
        earlier = None if visible is None else Counter(visible) - pending
        yield from check_row_sql(("derived", name), text, earlier)
        del pending[name.lower()]
    names = {*map(str.lower, (*silver.declared, *target.rename))}
    for name in repeated((*map(silver.renamed, names), *target.derived)):
        yield (), f"two columns would be called {name}. Rename one."


def _state_model(silver: Silver) -> Found:
    target = silver.target
    if target.state_model != "append" and not silver.keys:
        yield ("state_model",), f"{target.state_model} needs keys. Set contract.primary_keys."
    if target.state_model == "append" and target.delete_when:
        yield ("delete_when",), "append never deletes. Use the state_model latest or scd2, or a filter."
    if target.sequence_by and not silver.keys:
        yield ("sequence_by",), "this orders the events of a key. Set contract.primary_keys."
    for key in {"tracked_columns", "first_version_from"} & target.meaning().keys():
        if target.state_model != "scd2":
            yield (key,), "this is for the state_model scd2. Remove it, or change the model."
    if target.state_model == "scd2" and target.sequence_by:
        first = {silver.renamed(name).lower(): column.type for name, column in silver.declared.items()}
        kind = first.get(silver.renamed(target.sequence_by[0]).lower())
        if silver.deletes_absent_keys and kind and kind not in _TEMPORAL:
            yield (
                ("sequence_by",),
                "a snapshot deletes at a time, so the first column must be a date or timestamp.",
            )
