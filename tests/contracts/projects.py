"""Small projects for the tests to break."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest

from medallion_assets.contracts import Project, ProjectError, load_project

ORDERS = """\
contract:
  source_id: orders
  landing_path: landing/orders
  primary_keys: [id]
  columns:
    id: string
    status: string
    total: decimal(18,2)
    placed_on: date
target: {schema: shop, stage: bronze}
owner: team:shop
---
contract:
  format: table
  table_options: {source_table: main.shop.orders_bronze}
target: {stage: silver, state_model: latest}
"""
PAYMENTS = """\
contract:
  source_id: payments
  landing_path: landing/payments
  primary_keys: [id]
  columns: {id: string, order_id: string, method: string, amount: "decimal(18,2)"}
target: {schema: shop, stage: silver}
"""
SALES = """\
semantic_spec:
  name: sales
  source_table: main.shop.orders_silver AS o
  dimensions: [o.status]
  measures:
    - {name: total, expression: sum(o.total)}
"""
METRIC = """\
metric_contract: sales
version: 1
source_table: main.shop.orders_silver AS o
dimensions: [o.status]
measures: [{name: total, expression: sum(o.total)}]
"""
REPORT = """\
product: sales_report
owner: team:shop
mart: main.shop.sales_gold
metric_contract: sales@1
consumer: {path: reports/sales.csv}
"""
SHOP = {
    "datasets/orders.yaml": ORDERS,
    "datasets/payments.yaml": PAYMENTS,
    "datasets/sales.yaml": SALES,
    "metrics/sales.yaml": METRIC,
    "products/sales.yaml": REPORT,
}


@dataclass
class Folder:
    root: Path

    def write(self, files: Mapping[str, str | bytes]) -> "Folder":
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def edit(self, name: str, old: str, new: str) -> "Folder":
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text
        return self.write({name: text.replace(old, new, 1)})

    def load(self) -> Project:
        return load_project(self.root)

    def faults(self) -> list[str]:
        with pytest.raises(ProjectError) as refused:
            self.load()
        return [str(fault) for fault in refused.value.faults]

    def fault(self) -> str:
        """The project's only fault."""
        faults = self.faults()
        assert len(faults) == 1, faults
        return faults[0]
