"""Faults that span keys or files: unknown columns, bad SQL, and settings that contradict each other."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from medallion_assets.contracts import known_types, quality
from medallion_assets.contracts.dataset_file import SourceContract
from medallion_assets.contracts.datasets import Bronze, ContractedDataset, Dataset, Silver
from medallion_assets.contracts.faults import Fault, Found, Keys, nearest
from medallion_assets.contracts.file_options import FILE_FORMATS, is_exact_number, options_key
from medallion_assets.contracts.sql import clock_reads, expressions
from medallion_assets.contracts.sql.expressions import TypeOf
from medallion_assets.contracts.sql.identifiers import is_number

# None where the columns are only known once a file has been read.
Known = Collection[str] | None
_TEMPORAL = ("date", "timestamp")
# Python does not know these parts of a Java regular expression.
_JAVA_ONLY = re.compile(r"\\\\|\\[pPx]\{\w+\}|\\[hHRzeG]|\\Q.*?\\E|\\k<\w+>|\(\?[a-zA-Z-]+\)")
_FILE_KEYS = ("as_of", "expect", "changed_file", "control_totals", "ready_marker", "skip_rows_where")


@dataclass(frozen=True)
class RuleScope:
    """What quality rules may refer to."""

    known: Known
    datasets: Mapping[str, Dataset]

    @property
    def may_read_clock(self) -> bool:
        return False

    def type_of(self, name: str) -> str | None:
        return None

    @property
    def in_sql(self) -> TypeOf:
        return known_types.in_table({})


@dataclass(frozen=True)
class _ContractScope(RuleScope):
    """What the keys of one contract may refer to. Bronze and Silver differ only in this."""

    dataset: ContractedDataset
    undeclared_type: str | None
    """The type of a column that is not declared, or None if it can't be known."""

    @property
    def may_read_clock(self) -> bool:
        return isinstance(self.dataset, Bronze)

    def type_of(self, name: str) -> str | None:
        types = {declared.lower(): column.type for declared, column in self.dataset.declared.items()}
        return types.get(name.lower(), self.undeclared_type)

    @property
    def in_sql(self) -> TypeOf:
        return known_types.in_table(known_types.column_types(self.dataset, self.datasets))


def check_names(keys: Keys, names: Iterable[str], known: Known) -> Found:
    """A fault for each name that is not a known column."""
    if known is None:
        return
    for name in names:
        if name.lower() not in known:
            choices = [column for column in known if not column.startswith("_")]
            yield keys, f"there is no column {name!r}. {nearest(name.lower(), choices)}"


def check_sql(
    keys: Keys, text: str | None, type_of: TypeOf, *, aggregate: bool = False, clock: bool = False
) -> Found:
    """`aggregate` says whether the expression must aggregate, and `clock` whether it may read the time."""
    if text is None:
        return
    try:
        tree = expressions.parse(text)
    except ValueError as error:
        yield keys, f"{error}."
        return
    aggregates = expressions.aggregates(tree)
    if aggregate and not aggregates:
        yield keys, "this needs an aggregate, such as sum(…) or count(*)."
    if any(expressions.is_aggregated(inner) for inner in aggregates):
        yield keys, "one aggregate stands inside another. Aggregate in a Gold dataset of its own first."
    if not aggregate and aggregates:
        yield keys, "an aggregate has no place here. Write an expression over one row."
    if fault := clock_reads.fault(text, type_of):
        yield keys, fault
    elif not clock and expressions.reads_clock(text):
        yield keys, "this reads the clock, so no one could replay it. Use a column, such as _business_date."


def check_row_sql(
    keys: Keys, text: str | None, known: Known, type_of: TypeOf, *, clock: bool = False
) -> Found:
    """Checks an expression over one row, and then, if it is sound, the columns that it reads."""
    faults = list(check_sql(keys, text, type_of, clock=clock))
    if faults:
        yield from faults
    elif text:
        yield from check_names(keys, expressions.column_names(text), known)


def repeated(names: Iterable[str]) -> list[str]:
    """The names that occur more than once in any letter case, in lower case."""
    counts = Counter(name.lower() for name in names)
    return [name for name, count in counts.items() if count > 1]


def check_bronze(bronze: Bronze, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    known = bronze.known_columns
    scope = _ContractScope(known, datasets, bronze, undeclared_type="string")
    yield from bronze.place.faults(_contract(scope, bronze.contract.primary_keys), ("contract",))


def check_silver(silver: Silver, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    inherited = silver.source.known_columns
    own_columns = silver.known_columns
    # Its expressions may call a column by its name in Bronze or in Silver.
    visible = None
    if inherited is not None and own_columns is not None:
        visible = [*inherited, *own_columns]

    # Where it reads files itself, its contract is that of its own Bronze table, and is checked there.
    if silver.source.place is not silver.place:
        scope = _ContractScope(visible, datasets, silver, undeclared_type=None)
        own_keys = silver.contract.primary_keys
        if own_keys == silver.source.contract.primary_keys:  # Inherited keys are checked where they stand.
            own_keys = ()
        yield from silver.place.faults(_contract(scope, own_keys), ("contract",))
        yield from silver.place.faults(_file_keys_in_silver(silver), ("contract",))
    type_of = known_types.in_table(known_types.column_types(silver, datasets))
    yield from silver.place.faults(_target(silver, inherited, visible, type_of), ("target",))
    yield from silver.place.faults(_state_model(silver), ("target",))


def _contract(scope: _ContractScope, primary_keys: Iterable[str]) -> Found:
    contract = scope.dataset.contract
    yield from _column_names(contract.columns)
    yield from check_names(("primary_keys",), primary_keys, scope.known)
    skip_condition = contract.skip_condition(contract.format)
    # This condition sees each column as text, before it is typed.
    yield from check_row_sql(("skip_rows_where",), skip_condition, scope.known, lambda _: "string")
    yield from _options_of_other_formats(contract)
    yield from _currencies(scope)
    yield from check_rules(contract.quality, scope)


def check_rules(rules: Sequence[quality.Rule], scope: RuleScope) -> Found:
    labels = [rule.label for rule in rules if rule.name or rule.rule == "references"]
    for label in repeated(labels):
        yield ("quality",), f"two rules are called {label}. Give each a name of its own."
    for index, rule in enumerate(rules):
        keys = ("quality", index)
        unknown_columns = list(check_names(keys, rule.reads, scope.known))
        if unknown_columns:
            yield from unknown_columns
        else:
            yield from _rule(keys, rule, scope)


def _currencies(scope: _ContractScope) -> Found:
    dataset = scope.dataset
    # Even where Bronze takes further columns, its currency column must be a declared one.
    known = list(map(str.lower, dataset.declared)) if isinstance(dataset, Bronze) else scope.known
    renamed = dataset.renamed if isinstance(dataset, Silver) else str
    types = {renamed(name).lower(): column.type for name, column in dataset.declared.items()}
    for name, column in dataset.contract.columns.items():
        if column.currency is None:
            continue
        keys = ("columns", name, "currency")
        kind = types.get(renamed(column.currency).lower(), "string")
        if unknown := list(check_names(keys, [column.currency], known)):
            yield from (
                (place, f"{fault} This key names a column, not a currency.") for place, fault in unknown
            )
        elif column.currency.startswith("_") or not (kind == "string" or kind.endswith("int")):
            yield keys, f"{column.currency!r} holds no currency. Name a column of text or whole numbers."


def _options_of_other_formats(contract: SourceContract) -> Found:
    if not contract.reads_files:
        return
    for format in FILE_FORMATS:
        if format != contract.format and contract.options_for(format).meaning():
            message = f"the format is {contract.format}. Set `format: {format}`, or remove this."
            yield (options_key(format),), message


def _column_names(names: Collection[str]) -> Found:
    remedy = "Use letters, digits and _, start with a letter, and give the file's header under aliases."
    for name in names:
        if not re.fullmatch(r"(?!_)[^ ,;{}()\n\t=]+", name):
            yield ("columns", name), f"{name!r} cannot name a column. {remedy}"
    for name in repeated(names):
        yield ("columns",), f"{name!r} stands twice; letter case does not count. Rename one."


def _rule(keys: Keys, rule: quality.Rule, scope: RuleScope) -> Found:
    match rule:
        case quality.Expression():
            yield from check_row_sql(
                (*keys, "sql"), rule.sql, scope.known, scope.in_sql, clock=scope.may_read_clock
            )
        case quality.References():
            referenced = scope.datasets[rule.table.lower()]
            yield from check_names((*keys, "to"), rule.to, referenced.known_columns)
            if rule.to and len(rule.to) != len(rule.subject):
                yield (*keys, "to"), "name as many columns here as the rule tests."
        case quality.Balanced():
            for name in rule.amounts:
                column_type = scope.type_of(name)
                if column_type and not is_exact_number(column_type):
                    yield keys, f"declare {name!r} as a decimal or integer column, so that its sum is exact."
        case quality.AcceptedValues():
            yield from _values(keys, rule.values, scope.type_of(rule.column))
        case quality.Range():
            bounds = [bound for bound in (rule.min, rule.max) if bound]
            yield from _values(keys, bounds, scope.type_of(rule.column))
        case quality.Pattern():
            yield from _pattern((*keys, "pattern"), rule.pattern)


def _values(keys: Keys, values: Iterable[str], column_type: str | None) -> Found:
    """A fault for each of a rule's values that the column could never hold."""
    if not column_type:
        return
    remedy = f"Write a value such as {_example_of(column_type)}."
    for value in values:
        if not _fits(value, column_type):
            yield keys, f"{value!r} does not fit the column's type, {column_type}. {remedy}"


def _example_of(column_type: str) -> str:
    if column_type in _TEMPORAL:
        return "2026-01-31"
    if column_type == "boolean":
        return "true"
    return "1250.5"


def _pattern(keys: Keys, pattern: str) -> Found:
    """Spark runs the pattern in Java. Python checks it, once what only Java knows is taken out."""
    try:
        re.compile(_JAVA_ONLY.sub("x", pattern).replace("(?<", "(?:"))
    except re.error as error:
        yield keys, f"{pattern!r} is not a regular expression: {error.msg}."
    except (OverflowError, RecursionError):
        yield keys, f"{pattern!r} is not a regular expression: it is too large."


def _fits(value: str, column_type: str) -> bool:
    if column_type == "string":
        return True
    if column_type == "boolean":
        return value in ("true", "false")
    if column_type in _TEMPORAL:
        return _is_iso_date(value)
    return is_number(value)


def _is_iso_date(value: str) -> bool:
    try:
        datetime.fromisoformat(value)
    except ValueError:
        return False
    # Python also reads 20260131, which Spark does not.
    return "-" in value


def _file_keys_in_silver(silver: Silver) -> Found:
    for key in _FILE_KEYS:
        if getattr(silver.contract, key):
            yield (key,), f"this is about files. Move it to the contract of {silver.source.name}."
    for name, column in silver.contract.columns.items():
        if column.format and re.search("(?<!y)yy(?!y)", column.format):
            yield ("columns", name), "type two-digit years in Bronze, which has two_digit_year_start."


def _target(silver: Silver, inherited: Known, visible: Known, type_of: TypeOf) -> Found:
    target = silver.target
    yield from check_names(("rename",), target.rename, inherited)
    yield from check_names(("sequence_by",), target.sequence_by, visible)
    yield from check_names(("tracked_columns",), target.tracked_columns, visible)
    yield from check_row_sql(("delete_when",), target.delete_when, visible, type_of)
    yield from check_row_sql(("filter",), target.filter, visible, type_of)
    # A derived column may read only those derived before it. The names are counted, because one that is not
    # derived yet is still visible if Bronze has a column of that name too.
    not_yet_derived = Counter(name.lower() for name in target.derived)
    for name, text in target.derived.items():
        readable = None if visible is None else Counter(visible) - not_yet_derived
        yield from check_row_sql(("derived", name), text, readable, type_of)
        del not_yet_derived[name.lower()]
    bronze_names = {name.lower() for name in (*silver.declared, *target.rename)}
    silver_names = [silver.renamed(name) for name in bronze_names]
    for name in repeated([*silver_names, *target.derived]):
        yield (), f"two columns would be called {name}. Rename one."


def _state_model(silver: Silver) -> Found:
    target = silver.target
    if target.state_model != "append" and not silver.keys:
        yield ("state_model",), f"{target.state_model} needs keys. Set contract.primary_keys."
    if target.state_model == "append" and target.delete_when:
        yield ("delete_when",), "append never deletes. Use the state_model latest or scd2, or a filter."
    if target.sequence_by and not silver.keys:
        yield ("sequence_by",), "this orders the events of a key. Set contract.primary_keys."
    if target.overlap and (target.state_model != "append" or silver.keys):
        yield ("overlap",), "this is for the state_model append with no keys. Remove it."
    if target.state_model == "scd2":
        yield from _snapshot_sequence(silver)
        return
    for key in ("tracked_columns", "first_version_from"):
        if key in target.meaning():
            yield (key,), "this is for the state_model scd2. Remove it, or change the model."


def _snapshot_sequence(silver: Silver) -> Found:
    """A key that a snapshot lacks has no row to take a sequence value from, only the snapshot's time."""
    if not silver.target.sequence_by or not silver.deletes_absent_keys:
        return
    types = {silver.renamed(name).lower(): column.type for name, column in silver.declared.items()}
    first_type = types.get(silver.renamed(silver.target.sequence_by[0]).lower())
    if first_type and first_type not in _TEMPORAL:
        message = "a snapshot deletes at a time, so the first column must be a date or timestamp."
        yield ("sequence_by",), message
