"""A model's rows as its controls read them: added up in one pass, and named by input and group."""

from collections.abc import Iterable, Mapping
from typing import Any

from medallion_assets.contracts.model_datasets import ModelDataset
from medallion_assets.contracts.model_spec import InputBalance
from medallion_assets.contracts.sql.quoting import any_of, enclose, names, quote
from medallion_assets.controls.measurement import SAMPLES
from medallion_assets.lakehouse.checksums import hash_sum, row_hash
from resources.engine import Engine, rows

# Floats and text are added as decimals, since a sum of floats depends on the order of its rows.
_AS_DECIMAL = "DECIMAL(38,12)"


class ModelTable:
    """`view` holds a candidate or a published version, which has all columns that the model's keys name."""

    def __init__(self, model: ModelDataset, engine: Engine, view: str, types: Mapping[str, str]) -> None:
        self.model = model
        self.engine = engine
        self.view = view
        self.types = {name.lower(): kind for name, kind in types.items()}
        balances = model.spec.balances
        self._by = _lower(name for balance in balances for name in balance.by)
        self._amounts = _lower(name for balance in balances for name in balance.amounts)
        self.required = _lower(model.spec.required)
        self.money = [
            name
            for name, kind in self.types.items()
            if kind.startswith(("decimal", "double", "float"))
            and name not in (*self._by, *_lower(model.keys))
        ]

    @property
    def grouping(self) -> str:
        """A query that adds the rows up by all that any balance goes by. `_under_<n>` is its `where`."""
        balances = self.model.spec.balances
        groups = [*map(quote, self._by)]
        groups += [f"{falls_under(each)} AS _under_{index}" for index, each in enumerate(balances)]
        sums = ["count(*) AS _rows", f"{hash_sum('_hash')} AS _digest"]
        sums += [
            f"sum({summable(quote(name), self.types[name])}) AS {self.sum_of(name)}" for name in self._amounts
        ]
        sums += [f"count_if({quote(name)} IS NULL) AS {self.nulls_in(name)}" for name in self.required]
        # A row that has none of the money needs no balance, such as a loan with no collateral.
        sums += [f"count_if({self._has_money(name)}) AS {self.with_money(name)}" for name in self.money]
        hashed = f"SELECT *, {row_hash(self.types)} AS _hash FROM {self.view}"
        positions = ", ".join(str(place + 1) for place in range(len(groups)))
        return f"SELECT {', '.join([*groups, *sums])} FROM ({hashed}) GROUP BY {positions}"

    def sum_of(self, column: str) -> str:
        """Its name in `grouping`."""
        return f"_sum_{self._amounts.index(column.lower())}"

    def nulls_in(self, column: str) -> str:
        """The name in `grouping` of the number of NULLs in one of the `required` columns."""
        return f"_nulls_{self.required.index(column)}"

    def with_money(self, column: str) -> str:
        """The name in `grouping` of the number of rows with an amount in one of the `money` columns."""
        return f"_money_{self.money.index(column)}"

    def _has_money(self, column: str) -> str:
        """Zero counts only in a column that no balance names at all, which spares a look at each value."""
        return f"{quote(column)} <> 0" if column in self._amounts else f"{quote(column)} IS NOT NULL"

    def located(self, faulty_rows: str, fault: str) -> list[str]:
        """Samples for a query's rows: how many of them there are, in which group of which input."""
        samples = []
        balances = self.model.spec.balances
        for balance in balances:
            of_input = f"SELECT * FROM ({faulty_rows}) WHERE {falls_under(balance)}"
            samples += [
                f"{balance.input}, {each}" for each in self._by_group(of_input, list(balance.by), fault)
            ]
        of_none = f"SELECT * FROM ({faulty_rows}) WHERE NOT {any_of(map(falls_under, balances))}"
        return samples + self._by_group(of_none, self._by, fault)

    def _by_group(self, query: str, by: list[str], fault: str) -> list[str]:
        keys = list(self.model.keys)
        select = [*(f"{quote(name)} AS _by_{place}" for place, name in enumerate(by)), "count(*) AS _rows"]
        if keys:
            select.append(f"min(struct({names(keys)})) AS _key")
        grouped = f"SELECT {', '.join(select)} FROM ({query}) GROUP BY ALL HAVING _rows > 0"
        samples = []
        for row in rows(self.engine.sql(f"{grouped} ORDER BY ALL LIMIT {SAMPLES}")):
            sample = f"{group_name(by, row)}: {row['_rows']:,} {fault}"
            samples.append(f"{sample}, such as {_named(row['_key'])}" if keys else sample)
        return samples


def falls_under(balance: InputBalance) -> str:
    """SQL over the model's rows."""
    return f"coalesce({enclose(balance.where or 'true')}, false)"


def summable(value: str, kind: str) -> str:
    is_exact = kind.startswith("decimal") or kind.endswith("int")
    return value if is_exact else f"CAST({value} AS {_AS_DECIMAL})"


def group_name(by: Iterable[str], row: Mapping[str, Any]) -> str:
    """For a row with the columns `_by_<n>`."""
    return _named({name: row[f"_by_{place}"] for place, name in enumerate(by)}) or "in all"


def _named(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={'NULL' if value is None else value}" for name, value in values.items())


def _lower(columns: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name.lower() for name in columns))
