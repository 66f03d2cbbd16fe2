"""The money of one of a spec's tables: its columns in a query, and their sums by currency."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from medallion_assets.contracts.sql.quoting import quote
from medallion_assets.controls import currency_columns
from medallion_assets.controls.measurement import by_currency
from medallion_assets.lakehouse.checksums import money
from medallion_assets.semantics.resolved_spec import ResolvedSpec


class TableMoney:
    """Its decimal columns, and the `further` ones, which are read as decimals."""

    def __init__(self, resolved: ResolvedSpec, alias: str, further: Iterable[str] = ()) -> None:
        types = resolved.types[alias]
        declared = currency_columns.declared(resolved.inputs.workspace.project, resolved.spec.tables[alias])
        # The SQL behind each `_amount_<n>` and each `_currency_<n>`.
        self.amounts: dict[str, str] = {}
        self.currencies: dict[str, str] = {}
        self._names = list(dict.fromkeys([*money(types), *further]))
        for index, name in enumerate(self._names):
            value = f"{quote(alias)}.{quote(name)}"
            if not types[name].startswith("decimal"):
                value = f"try_cast({value} AS DECIMAL(28,6))"
            self.amounts[f"_amount_{index}"] = value
            if declared.get(name) in types:
                currency = f"{quote(alias)}.{quote(declared[name])}"
                self.currencies[f"_currency_{index}"] = f"CAST({currency} AS STRING)"

    @property
    def columns(self) -> dict[str, str]:
        return self.amounts | self.currencies

    @property
    def names(self) -> dict[str, str]:
        """The table's column behind each `_amount_<n>`."""
        return dict(zip(self.amounts, self._names, strict=True))

    def sums(self, totals: Iterable[Mapping[str, Any]]) -> dict[str, Decimal]:
        """Adds up a query's rows, which are grouped by `currencies`. Named as in `Measurement.amounts`."""
        whole = dict.fromkeys(self._names, Decimal(0))
        split: dict[str, Decimal] = defaultdict(Decimal)
        for row in totals:
            for index, name in enumerate(self._names):
                amount = row[f"_amount_{index}"]
                whole[name] += amount
                if f"_currency_{index}" in self.currencies:
                    split[by_currency(name, row[f"_currency_{index}"])] += amount
        return whole | dict(sorted(split.items()))
