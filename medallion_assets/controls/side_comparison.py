"""Holds a reconciliation's table, group by group, against what its two sides give.

The writer stacks the sides and groups them. Here each side's rows are traced by themselves, and the groups
are joined.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from medallion_assets.contracts.reconciled import RESULT_COLUMNS
from medallion_assets.contracts.sql import expressions, iso_codes
from medallion_assets.contracts.sql.quoting import among, quote, same
from medallion_assets.controls import measure_currencies, ties
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.measurement import SAMPLES, group_in_words
from medallion_assets.controls.null_inputs import null_input_count
from medallion_assets.controls.side_currency import group_currency
from medallion_assets.lakehouse.checksums import hash_sum, row_hash
from medallion_assets.semantics.resolved_sides import ResolvedSides
from resources.engine import cached, rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_TABLE = "reconciliation_candidate"


class SideComparison:
    """`groups` has a row for each group of either side or of the table. Get one from `compared`."""

    def __init__(self, sides: ResolvedSides, groups: "DataFrame") -> None:
        self.sides = sides
        self.groups = groups
        totals = ["count_if(is_due) AS groups", "count_if(is_break) AS breaks"]
        sums = {"rows": "copies", "duplicates": "greatest(copies - 1, 0)", "digest": "digest"}
        flags = ["one_sided", "differs", "currencies_differ"]
        for side in sides.specs:
            sums[f"{side}_rows"] = f"{side}_rows"
            sums[f"{side}_rows_held"] = f"if(copies > 0, {side}_rows, 0)"
            sums[f"{side}_nulls"] = f"{side}_nulls"
            flags += [f"{side}_mixed", f"{side}_tied"]
        totals += [f"coalesce(sum({value}), 0) AS {name}" for name, value in sums.items()]
        totals += [f"count_if({flag}) AS {flag}" for flag in flags]
        self.totals: Mapping[str, Any] = rows(groups.selectExpr(*totals))[0]

    def first(self, condition: str, limit: int) -> list[dict[str, Any]]:
        """The groups that meet the condition, the largest difference first. `values` names each."""
        from pyspark.sql import functions

        chosen = self.groups.where(condition).orderBy(functions.abs("difference").desc(), "key_texts")
        columns = ("key_texts", "left_amount", "right_amount", "difference")
        found = rows(chosen.limit(limit).select(*columns))
        for group in found:
            group["values"] = dict(zip(self.sides.keys.values(), group["key_texts"], strict=True))
        return found

    def samples(self, condition: str) -> list[str]:
        return [
            f"{group_in_words(group['values'])}: left {group['left_amount']}, right {group['right_amount']}"
            for group in self.first(condition, SAMPLES)
        ]


@contextmanager
def compared(
    sides: ResolvedSides, traces: Mapping[str, JoinTrace], table: "DataFrame"
) -> Iterator[SideComparison]:
    table.createOrReplaceTempView(_TABLE)
    with cached(sides.engine.sql(_with_table(sides, _due(sides, traces)))) as groups:
        yield SideComparison(sides, groups)


def _side_groups(sides: ResolvedSides, side: str, trace: JoinTrace) -> str:
    resolved = trace.resolved
    measure = resolved.spec.measures[0]
    tied = ties.is_tied(measure.expression)
    extra = {
        "_rows": "count(*)",
        "_nulls": null_input_count(resolved, measure),
        "_mixed": measure_currencies.currency_faults(resolved).get(measure.name, "false"),
        "_tied": resolved.sql(tied) if tied else "false",
        "_currency": group_currency(sides, side),
    }
    # A sum that takes none of a group's rows is zero. Any other NULL, as of `sum(a) - sum(b)`, hides money.
    nulls = "_nulls"
    if not expressions.is_additive(str(measure.expression)):
        nulls = "greatest(_nulls, if(amount IS NULL AND _rows > 0, 1, 0))"
    select = [*sides.typed_keys, f"CAST(amount AS {sides.amount_type}) AS amount", f"{nulls} AS _nulls"]
    grouped = resolved.grouped(trace.kept, extra)
    return f"SELECT {', '.join(select)}, _rows, _mixed, _tied, _currency FROM ({grouped})"


def _due(sides: ResolvedSides, traces: Mapping[str, JoinTrace]) -> str:
    """The rows that the table should have, with what is known of each side."""
    select = [f"coalesce(l.{key}, r.{key}) AS {key}" for key in sides.keys]
    for side, alias in (("left", "l"), ("right", "r")):
        select.append(f"coalesce({alias}.amount, CAST(0 AS {sides.amount_type})) AS {side}_amount")
        select += [f"{alias}._{fact} AS {side}_{fact}" for fact in ("rows", "nulls", "mixed", "tied")]
    # Only ISO codes are held against each other, since one system may write 978 or EURO for EUR.
    are_codes = " AND ".join(among(f"{alias}._currency", iso_codes.CURRENCIES) for alias in "lr")
    paired = f"""
        SELECT {", ".join(select)}, coalesce(l._currency, r._currency) AS currency,
            l._currency <> r._currency AND {are_codes} AS currencies_differ
        FROM ({_side_groups(sides, "left", traces["left"])}) l
        FULL JOIN ({_side_groups(sides, "right", traces["right"])}) r ON {same("l", "r", sides.keys)}"""
    tolerance = sides.tolerance
    return f"""
        SELECT *, true AS is_due, left_amount - right_amount AS difference,
            left_amount - right_amount NOT BETWEEN -{tolerance} AND {tolerance} AS is_break
        FROM ({paired})"""


def _with_table(sides: ResolvedSides, due: str) -> str:
    held = [f"{quote(name)} AS {key}" for key, name in sides.keys.items()]
    held += [f"min({column}) AS held_{column}" for column in RESULT_COLUMNS]
    held += ["count(*) AS copies", f"{hash_sum(row_hash(sides.columns))} AS digest"]
    texts = ", ".join(f"CAST(coalesce(due.{key}, held.{key}) AS STRING)" for key in sides.keys)
    agrees = " AND ".join(f"due.{column} <=> held_{column}" for column in RESULT_COLUMNS)
    return f"""
        SELECT due.*, copies, digest, CAST(array({texts}) AS ARRAY<STRING>) AS key_texts,
            is_due IS NULL OR coalesce(copies, 0) = 0 AS one_sided,
            is_due AND copies > 0 AND NOT ({agrees}) AS differs
        FROM ({due}) due
        FULL JOIN (SELECT {", ".join(held)} FROM {_TABLE} GROUP BY ALL) held
            ON {same("due", "held", sides.keys)}"""
