"""One balance of a model: the input's rows and sums against the model's, group by group."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any

from certification.disclosures import RemovalKind
from certification.records import Balance
from certification.values import plain, quantity
from medallion_assets.contracts import known_types
from medallion_assets.contracts.model_spec import InputBalance
from medallion_assets.contracts.sql import expressions, spans
from medallion_assets.contracts.sql.quoting import any_of, enclose, quote
from medallion_assets.controls import model_currencies
from medallion_assets.controls.measurement import SAMPLES, InputTotals, RemovedRows, by_currency
from medallion_assets.controls.model_table import ModelTable, group_name, summable
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.model_results import input_rows
from medallion_assets.semantics.resolved_spec import analysed_types, refuse_clock_text
from resources.engine import rows

# Both sides get one type. Left to choose it, Spark would drop the places in which they may differ.
_WIDE = "DECIMAL(38,14)"
_CURRENCY_RANGE = ("min(lowest) AS lowest", "max(highest) AS highest")
Row = Mapping[str, Any]


class BalanceComparison:
    """`grouped` names a view on `table.grouping`. The input is read as it is, and never through the model."""

    def __init__(self, table: ModelTable, grouped: str, index: int, inputs: Inputs) -> None:
        self.balance: InputBalance = table.model.spec.balances[index]
        self._table = table
        self._grouped = grouped
        self._index = index
        self._inputs = inputs
        self._amounts = list(self.balance.amounts)
        self._by = [f"_by_{place}" for place in range(len(self.balance.by))]
        self._currencies = model_currencies.BalanceCurrencies(
            inputs.workspace.project, table.model, self.balance
        )

    @property
    def groups(self) -> int:
        return sum(row["groups"] for row in self._kept)

    @property
    def examined_rows(self) -> int:
        return sum(row["rows_in"] + row["rows_out"] for row in self._totals)

    def count(self, fault: str) -> int:
        """Of `rows_off` or `nulls`, or of the groups that are `one_sided` or have `sums_off`."""
        return sum(row[fault] for row in self._kept)

    @property
    def mixes_currencies(self) -> bool:
        """Whether money comes through in several currencies, and nothing in the model tells them apart."""
        return len({row[end] for row in self._kept for end in ("lowest", "highest")} - {None}) > 1

    def unbalanced_columns(self) -> list[str]:
        return [name for place, name in enumerate(self._amounts) if self.count(f"sum_off_{place}")]

    def samples(self, fault: str) -> list[str]:
        """The first groups that have this fault."""
        if not self.count(fault):
            return []
        order = ", ".join([*self._by, "rows_in"])
        faulty = f"SELECT * FROM ({self._judged}) WHERE _less IS NULL AND {fault} > 0"
        query = f"{faulty} ORDER BY {order} LIMIT {SAMPLES}"
        return [self._sample(row) for row in rows(self._table.engine.sql(query))]

    @property
    def totals(self) -> InputTotals:
        incoming = sum(row["rows_in"] for row in self._totals)
        kept = sum(row["rows_in"] for row in self._kept)
        # Where the model groups or splits rows, those that went into a group of the model's came through.
        published = sum(row["rows_out" if self.balance.rows else "rows_matched"] for row in self._kept)
        came_in = self._money(self._totals, "in")
        came_out = self._money(self._totals, "out")
        left_out = self._money([row for row in self._totals if row["_less"] is not None], "in")
        amounts = {
            name: Balance(incoming=value, published=came_out[name], filtered=left_out.get(name, Decimal(0)))
            for name, value in came_in.items()
        }
        balance = Balance(
            incoming=Decimal(incoming), published=Decimal(published), filtered=Decimal(incoming - kept)
        )
        return InputTotals(balance=balance, amounts=amounts)

    def removals(self) -> Iterator[RemovedRows]:
        for place, name in enumerate(self.balance.less):
            if left_out := [row for row in self._totals if row["_less"] == place]:
                yield RemovedRows(
                    kind=RemovalKind.FILTERED,
                    rows=sum(row["rows_in"] for row in left_out),
                    reason=f"left out as {name}",
                    amounts=self._money(left_out, "in"),
                    upstream=self.balance.input,
                )

    @property
    def _kept(self) -> list[Row]:
        return [row for row in self._totals if row["_less"] is None]

    @cached_property
    def _totals(self) -> list[Row]:
        """A row for each reason under `less`, and for the rest, in each currency."""
        currencies = [self._by[place] for place in sorted(set(self._currencies.places.values()))]
        added = ["rows_in", "rows_out", "rows_matched", "rows_off", "one_sided", "sums_off", "nulls"]
        for place in range(len(self._amounts)):
            added += [f"in_{place}", f"out_{place}", f"sum_off_{place}"]
        select = [
            "_less",
            *currencies,
            "count(*) AS groups",
            *_CURRENCY_RANGE,
            *(f"sum({name}) AS {name}" for name in added),
        ]
        return list(
            rows(self._table.engine.sql(f"SELECT {', '.join(select)} FROM ({self._judged}) GROUP BY ALL"))
        )

    @cached_property
    def _judged(self) -> str:
        """A row for each group of either side, with its faults as numbers."""
        sums = [
            "sum(rows_in) AS rows_in",
            "sum(rows_out) AS rows_out",
            "sum(nulls) AS nulls",
            *_CURRENCY_RANGE,
        ]
        is_off = []
        for place in range(len(self._amounts)):
            sums += [f"coalesce(sum({side}_{place}), 0) AS {side}_{place}" for side in ("in", "out")]
            is_off.append(f"abs(in_{place} - out_{place}) > {plain(self.balance.tolerance)}BD")
        sides = f"{self._input_side()} UNION ALL {self._model_side()}"
        groups = f"SELECT {', '.join(['_less', *self._by, *sums])} FROM ({sides}) GROUP BY ALL"
        faults = [
            "int(rows_in = 0 OR rows_out = 0) AS one_sided",
            "if(rows_out > 0, rows_in, 0) AS rows_matched",
            f"{'abs(rows_in - rows_out)' if self.balance.rows else 'if(rows_out > 0, 0, rows_in)'} AS "
            "rows_off",
            f"int({any_of(is_off)}) AS sums_off",
            *(f"int({test}) AS sum_off_{place}" for place, test in enumerate(is_off)),
        ]
        return f"SELECT *, {', '.join(faults)} FROM ({groups})"

    def _input_side(self) -> str:
        balance = self.balance
        source = f"({input_rows(self._table.model, self._inputs, balance.input)})"
        columns = self._inputs.versions[balance.input].columns
        type_of = known_types.in_table({name.lower(): kind for name, kind in columns.items()})
        for sql in (*balance.less.values(), *balance.by.values(), *balance.amounts.values()):
            refuse_clock_text(sql, type_of)

        # A row goes under the first reason that fits. One for which a reason is NULL must come through.
        reasons = "".join(
            f"WHEN {enclose(sql)} THEN {place} " for place, sql in enumerate(balance.less.values())
        )
        groups = [f"CASE {reasons}END AS _less" if reasons else "CAST(NULL AS INT) AS _less"]
        groups += [
            f"{enclose(sql)} AS {name}" for name, sql in zip(self._by, balance.by.values(), strict=True)
        ]
        sums = ["count(*) AS rows_in", "0 AS rows_out", f"count_if({self._loses_a_null()}) AS nulls"]
        dropped = self._currencies.dropped(self._table.types)
        sums += [f"min({dropped}) AS lowest", f"max({dropped}) AS highest"]
        amounts = list(balance.amounts.values())
        types = analysed_types(self._table.engine, source, amounts) if amounts else []
        for place, (sql, kind) in enumerate(zip(amounts, types, strict=True)):
            sums += [
                f"CAST(sum({summable(enclose(sql), kind)}) AS {_WIDE}) AS in_{place}",
                f"NULL AS out_{place}",
            ]
        positions = ", ".join(str(place + 1) for place in range(len(groups)))
        return f"SELECT {', '.join([*groups, *sums])} FROM {source} GROUP BY {positions}"

    def _loses_a_null(self) -> str:
        """SQL over the input. Where rows come through one by one, a NULL stays in sight."""
        if self.balance.rows:
            return "false"
        tests = []
        for sql in self.balance.amounts.values():
            # A CASE with no ELSE leaves rows out on purpose.
            values = [spans.source(column) for column in expressions.value_columns(expressions.parse(sql))]
            tests.append(f"({enclose(sql)} IS NULL AND {any_of(f'{value} IS NULL' for value in values)})")
        return any_of(tests)

    def _model_side(self) -> str:
        select = ["NULL", *map(quote, self.balance.by), "0", "_rows", "0", "NULL", "NULL"]
        for name in self._amounts:
            select += ["NULL", f"CAST({self._table.sum_of(name)} AS {_WIDE})"]
        return f"SELECT {', '.join(select)} FROM {self._grouped} WHERE _under_{self._index}"

    def _sample(self, row: Row) -> str:
        sides = []
        for side, where in (("in", "the input"), ("out", "the model")):
            figures = [quantity(row[f"rows_{side}"], "row")]
            for place, name in enumerate(self._amounts):
                figures.append(f"{name} {plain(self._tidy(name, row[f'{side}_{place}']))}")
            sides.append(f"{where} has {', '.join(figures) if row[f'rows_{side}'] else 'no row'}")
        return f"{self.balance.input}, {group_name(self.balance.by, row)}: {'; '.join(sides)}"

    def _money(self, totals: list[Row], side: str) -> dict[str, Decimal]:
        """Named as in `Measurement.amounts`."""
        money: dict[str, Decimal] = {}
        for place, column in enumerate(self._amounts):
            for row in totals:
                entries = [column]
                if column in self._currencies.places:
                    entries.append(by_currency(column, row[self._by[self._currencies.places[column]]]))
                for name in entries:
                    money[name] = self._tidy(column, money.get(name, 0) + row[f"{side}_{place}"])
        return dict(sorted(money.items()))

    def _tidy(self, column: str, value: Decimal) -> Decimal:
        """With the places of the model's column, unless it has more."""
        places = re.fullmatch(r"decimal\(\d+,(\d+)\)", self._table.types[column.lower()])
        rounded = round(value, int(places[1]) if places else 0)
        return rounded if rounded == value else value.normalize()
