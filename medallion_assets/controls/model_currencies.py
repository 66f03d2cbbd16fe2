"""The currencies of the money in a model's balance."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from medallion_assets.contracts.model_datasets import ModelDataset
from medallion_assets.contracts.model_spec import InputBalance
from medallion_assets.contracts.project import Project
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import quote
from medallion_assets.controls import currency_columns


@dataclass(frozen=True)
class BalanceCurrencies:
    project: Project
    model: ModelDataset
    balance: InputBalance

    @cached_property
    def places(self) -> dict[str, int]:
        """For each amount whose currency is under `by`, the position of that."""
        by = [expressions.column_names(sql) for sql in self.balance.by.values()]
        return {name: by.index({currency}) for name, currency in self._of_amounts.items() if {currency} in by}

    def dropped(self, columns: Collection[str]) -> str:
        """SQL over the input for its money's currency, if none of these columns of the model holds it."""
        passed_on = [each for each in self.model.origins.values() if self._is_one_column(each)]
        for currency in self._of_amounts.values():
            is_known_origin = any((self.balance.input, currency) in origins for origins in passed_on)
            # Where the column lineage is not known, the name must do.
            if not is_known_origin and currency not in columns:
                return f"upper(trim(CAST({quote(currency)} AS STRING)))"
        return "CAST(NULL AS STRING)"

    def _is_one_column(self, origins: set[tuple[str, str]]) -> bool:
        return len([column for table, column in origins if table == self.balance.input]) == 1

    @cached_property
    def _of_amounts(self) -> dict[str, str]:
        """The input's currency column for each amount that is neither converted nor picked by currency."""
        declared = currency_columns.declared(self.project, self.balance.input)
        found = {}
        for name, sql in self.balance.amounts.items():
            tree = expressions.parse(sql)
            currencies = {declared.get(column.name.lower()) for column in expressions.value_columns(tree)}
            currency = currencies.pop() if len(currencies) == 1 else None
            if currency and currency not in expressions.column_names(sql):
                found[name] = currency
        return found
