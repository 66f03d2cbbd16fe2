"""The ids of a product's gates. Decisions store them, and they name its certificate's checks in Dagster."""

from collections import Counter
from collections.abc import Sequence

from medallion_assets.contracts.datasets import Dataset


class GateIds:
    """An id names both ends, as in `landing_to_accounts_bronze` or `deposits_gold_to_report`."""

    def __init__(self, lineage: Sequence[Dataset]) -> None:
        table_names = {dataset.name: dataset.name.rpartition(".")[2] for dataset in lineage}
        uses = Counter(table_names.values())
        # Each table's own name, with its catalog and schema only where two in this product share it.
        self._short_names = {}
        for full_name, table_name in table_names.items():
            if uses[table_name] == 1:
                self._short_names[full_name] = table_name
            else:
                self._short_names[full_name] = full_name.replace(".", "__")

    def into(self, dataset: Dataset) -> dict[str, str]:
        """Those of the gates that end at the dataset, by their upstreams."""
        end = self._short_names[dataset.name]
        ids = {}
        if dataset.feed:
            ids[dataset.feed] = f"landing_to_{end}"
        for upstream in dataset.inputs:
            ids[upstream] = f"{self._short_names[upstream]}_to_{end}"
        return ids

    def of_report(self, mart: str) -> str:
        return f"{self._short_names[mart]}_to_report"

    def of_breaks(self, reconciliation: str) -> str:
        """It may be the mart as well, so this id differs from that of the report's own gate."""
        return f"{self._short_names[reconciliation]}_breaks_to_report"
