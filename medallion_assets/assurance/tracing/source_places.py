"""Where in its file a traced row holds its value: the file's hash, the columns, and a workbook's cell."""

import re
from typing import Any

from medallion_assets.assurance.tracing.descent import TracedRows
from medallion_assets.contracts.datasets import Bronze, Silver
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import dataset_pipeline

_RANGE_KEY = "contract.xlsx_options.range"
_LEFT_EDGE = re.compile(r"[A-Z]+")


class SourcePlaces:
    """For the rows of one Bronze or Silver table."""

    def __init__(self, workspace: Workspace, traced: TracedRows, bronze: Bronze) -> None:
        self._bronze = bronze
        self._deliveries = TrackerState.of(workspace, bronze).deliveries
        self._columns = set(traced.columns)
        if isinstance(workspace.project.datasets[traced.dataset], Silver):
            origins = dataset_pipeline(workspace, traced.dataset).column_origins(traced.version)
            read = [origins[name] for name in origins if name.lower() in traced.columns]
            self._columns = {column.lower() for each in read for _, column in each}
        self._known: dict[str, tuple[dict[str, Any], list[str]]] = {}

    def of(self, delivery_id: str, row: int) -> dict[str, Any]:
        """The keys that the row has in JSON besides its file and number."""
        delivery = self._deliveries.get(delivery_id)
        if delivery is None:
            return {}
        if delivery_id not in self._known:
            self._known[delivery_id] = self._of_delivery(delivery)
        facts, cells = self._known[delivery_id]
        if not cells:
            return facts
        return facts | {"cell": ", ".join(f"{column}{row}" for column in cells)}

    def _of_delivery(self, delivery: Delivery) -> tuple[dict[str, Any], list[str]]:
        """What all its rows share, and for a workbook each cell's address up to its row."""
        dialect = delivery.receipts[0].dialect
        found = [place for name, place in dialect.get("columns", {}).items() if name.lower() in self._columns]
        headers = [place["header"] or f"column {place['position']}" for place in found]
        facts = {"sha256": delivery.entry.sha256, "columns": headers}
        if "sheet" not in dialect:
            return facts, []

        from openpyxl.utils import column_index_from_string, get_column_letter, quote_sheetname

        sheet = dialect["sheet"] if dialect["sheet"].isalpha() else quote_sheetname(dialect["sheet"])
        shift = column_index_from_string(self._left_edge(delivery)) - 1
        letters = [get_column_letter(place["position"] + shift) for place in found]
        return facts | {"sheet": dialect["sheet"]}, [f"{sheet}!{letter}" for letter in letters]

    def _left_edge(self, delivery: Delivery) -> str:
        """A receipt counts columns from there, by the contract that read the file."""
        read_by = delivery.receipts[0].read_by
        options = self._bronze.contract.xlsx_options
        area = read_by.text.get(_RANGE_KEY) if read_by else options and options.range
        edge = _LEFT_EDGE.match(str(area or "A"))
        return edge[0] if edge else "A"
