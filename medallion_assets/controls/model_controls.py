"""The controls on a model. They know what must come through it, and nothing of how it is built."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from certification.disclosures import Note, NoteCode
from certification.values import plain, quantity
from medallion_assets.contracts.model_datasets import ModelDataset
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import any_of, quote
from medallion_assets.controls.balance_comparison import BalanceComparison
from medallion_assets.controls.measurement import Control, InputTotals, Measurement, counted, some, warning
from medallion_assets.controls.model_keys import keys_control
from medallion_assets.controls.model_rules import rules_control
from medallion_assets.controls.model_table import ModelTable, falls_under
from medallion_assets.lakehouse.inputs import Inputs
from resources import clock
from resources.engine import cached, rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# The checks of a model's gates. If they can't run, each is recorded as not run.
CHECKS = (
    "structure.schema",
    "structure.required",
    "structure.keys",
    "structure.rules",
    "movement.coverage",
    "movement.balance",
    "movement.content",
    "fidelity.groups",
    "fidelity.amounts",
    "fidelity.null_inputs",
    "fidelity.currencies",
    "fidelity.ties",
)
_VIEW = "model_rows"
_GROUPS = "model_groups"


def measure(model: ModelDataset, inputs: Inputs, frame: "DataFrame") -> Measurement:
    """All of `CHECKS` but the two in `model_content`. `frame` is a candidate or a published version."""
    schema = _schema_control(model, frame.columns)
    if not schema.passed:
        return Measurement(dataset=model.name, measured_at=clock.now(), controls=(schema,))

    engine = inputs.workspace.engine
    frame.createOrReplaceTempView(_VIEW)
    table = ModelTable(model, engine, _VIEW, dict(frame.dtypes))
    with keys_control(table) as keys_of, cached(engine.sql(table.grouping)) as groups:
        groups.createOrReplaceTempView(_GROUPS)
        totals = _totals(table)
        comparisons = [
            BalanceComparison(table, _GROUPS, index, inputs) for index in range(len(model.spec.balances))
        ]
        by_input = {
            name: [each for each in comparisons if each.balance.input == name] for name in model.inputs
        }
        by_input = {name: found for name, found in by_input.items() if found}
        balances = [control for name, found in by_input.items() for control in _input_controls(name, found)]
        keys = keys_of(totals["rows"])
    rules, warnings = rules_control(table, inputs, totals["rows"])
    return Measurement(
        dataset=model.name,
        measured_at=clock.now(),
        controls=(
            schema,
            *balances,
            _coverage(table, totals),
            _required(table, totals),
            keys,
            rules,
        ),
        by_input={name: _input_totals(found) for name, found in by_input.items()},
        removals=tuple(removal for each in comparisons for removal in each.removals()),
        notes=(*warnings, *_money_notes(table, totals)),
        totals={"rows": Decimal(totals["rows"]), "digest": totals["digest"]},
    )


def warnings(found: Measurement) -> list[str]:
    """What a run says aloud, although it stops nothing."""
    failed = [f"{each.check} is {each.observed}: {each.detail}" for each in found.controls if not each.passed]
    return [*failed, *(note.message for note in found.notes if note.code is NoteCode.WARNING)]


def _schema_control(model: ModelDataset, columns: Sequence[str]) -> Control:
    named = {name.lower() for _, name in model.spec.named_columns()}
    for balance in model.spec.balances:
        named |= expressions.column_names(balance.where or "true")
    for rule in model.spec.quality:
        named |= (
            expressions.column_names(rule.sql)
            if rule.rule == "expression"
            else set(map(str.lower, rule.reads))
        )
    missing = sorted(named - {name.lower() for name in columns})
    fault = f"The model's keys, balances or rules name {', '.join(missing)}, which its table lacks."
    return counted("structure.schema", len(missing), len(columns), fault)


def _totals(table: ModelTable) -> dict[str, Any]:
    balances = table.model.spec.balances
    is_covered = any_of(f"_under_{index}" for index in range(len(balances)))
    sums = {"rows": "_rows", "digest": "_digest", "uncovered": f"if({is_covered}, 0, _rows)"}
    for place, name in enumerate(table.required):
        sums[f"nulls_{place}"] = table.nulls_in(name)
    for place, name in enumerate(table.money):
        covering = [
            f"_under_{at}" for at, each in enumerate(balances) if name in map(str.lower, each.amounts)
        ]
        sums[f"unbalanced_{place}"] = f"if({any_of(covering)}, 0, {table.with_money(name)})"
    select = ", ".join(f"coalesce(sum({sql}), 0) AS {name}" for name, sql in sums.items())
    return rows(table.engine.sql(f"SELECT {select} FROM {_GROUPS}"))[0]


def _input_controls(name: str, comparisons: Sequence[BalanceComparison]) -> Iterator[Control]:
    """Those on the edge from one input, for all its balances together."""

    def control(check: str, fault: str, examined: int, sentence: str) -> Control:
        violations = sum(each.count(fault) for each in comparisons)
        samples = [sample for each in comparisons for sample in each.samples(fault)]
        found = counted(check, violations, examined, sentence, samples)
        return found.model_copy(update={"upstream": name, "parameters": parameters})

    parameters = _parameters(comparisons)
    groups = sum(each.groups for each in comparisons)
    examined_rows = sum(each.examined_rows for each in comparisons)
    yield control(
        "movement.balance",
        "rows_off",
        examined_rows,
        f"Rows of {name} are lost or doubled in the model. Correct it, or name those left out under `less`.",
    )
    yield control(
        "fidelity.groups", "one_sided", examined_rows, f"Groups are only in {name}, or only in the model."
    )
    columns = list(dict.fromkeys(column for each in comparisons for column in each.unbalanced_columns()))
    amounts = control(
        "fidelity.amounts", "sums_off", groups, f"The sums of {some(columns)} differ from those of {name}."
    )
    yield amounts.model_copy(update={"observed": Decimal(len(columns))})
    # These sums are what the definition asks for. They stop no data, and no report passes on them.
    nulls = f"NULLs of {name} vanish in a sum. Correct them, or say what they count as, with coalesce(…, 0)."
    yield warning(control("fidelity.null_inputs", "nulls", examined_rows, nulls))
    mixed = sum(each.mixes_currencies for each in comparisons)
    fault = f"The model has money of {name} in several currencies. Keep the currency, and put it under `by`."
    yield warning(counted("fidelity.currencies", mixed, groups, fault)).model_copy(update={"upstream": name})


def _parameters(comparisons: Sequence[BalanceComparison]) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for number, comparison in enumerate(comparisons, 1):
        balance = comparison.balance
        stated = {
            "by": ", ".join(balance.by) or "the total",
            "amounts": ", ".join(balance.amounts) or "none",
            "rows": str(balance.rows).lower(),
            "tolerance": plain(balance.tolerance),
        }
        suffix = f".{number}" if len(comparisons) > 1 else ""
        parameters |= {key + suffix: value for key, value in stated.items()}
    return parameters


def _input_totals(comparisons: Sequence[BalanceComparison]) -> InputTotals:
    """The rows of the input's first balance, and the money of all."""
    amounts = {}
    for number, comparison in enumerate(comparisons, 1):
        for name, balance in comparison.totals.amounts.items():
            amounts[f"{name} in balance {number}" if name in amounts else name] = balance
    return InputTotals(balance=comparisons[0].totals.balance, amounts=amounts)


def _coverage(table: ModelTable, totals: Mapping[str, Any]) -> Control:
    samples = []
    if totals["uncovered"]:
        is_covered = any_of(map(falls_under, table.model.spec.balances))
        samples = table.located(f"SELECT * FROM {table.view} WHERE NOT {is_covered}", "under no balance")
    fault = "Rows of the model meet the `where` of no balance."
    return counted("movement.coverage", totals["uncovered"], totals["rows"], fault, samples)


def _required(table: ModelTable, totals: Mapping[str, Any]) -> Control:
    nulls = {
        name: totals[f"nulls_{place}"]
        for place, name in enumerate(table.required)
        if totals[f"nulls_{place}"]
    }
    sentences = []
    samples = []
    for name, count in nulls.items():
        origins = {source for source, _ in table.model.origins.get(name, ())}
        sentences.append(f"{name} is NULL in {quantity(count, 'row')}.")
        if lookups := sorted(origins.intersection(table.model.spec.lookups)):
            sentences.append(f"They may have no match in {some(lookups)}.")
        samples += table.located(f"SELECT * FROM {table.view} WHERE {quote(name)} IS NULL", f"with no {name}")
    return counted("structure.required", sum(nulls.values()), totals["rows"], " ".join(sentences), samples)


def _money_notes(table: ModelTable, totals: Mapping[str, Any]) -> Iterator[Note]:
    if twice := table.model.held_twice:
        message = (
            f"{table.model.name} holds an input more than once in {', '.join(twice)}. Its sum is no total."
        )
        yield Note(code=NoteCode.WARNING, message=message)
    named = []
    for place, name in enumerate(table.money):
        if count := totals[f"unbalanced_{place}"]:
            is_partly = any(name in map(str.lower, balance.amounts) for balance in table.model.spec.balances)
            named.append(f"{name} (in {quantity(count, 'row')})" if is_partly else name)
    if named:
        message = f"No balance of {table.model.name} covers {', '.join(named)}, which may be money."
        yield Note(code=NoteCode.MONEY_NOT_BALANCED, message=message)
