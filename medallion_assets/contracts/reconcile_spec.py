"""Reconciliations: two tables that must give the same amounts, group by group."""

from collections.abc import Iterator
from decimal import Decimal

from pydantic import Field

from medallion_assets.contracts.base import Address, Model, Name, Texts
from medallion_assets.contracts.dagster_names import Owner
from medallion_assets.contracts.faults import Keys
from medallion_assets.contracts.table_names import Expressions, TableName, full_name


class Side(Model):
    table: TableName = Field(description="A Silver or Gold dataset, by its three-part name.")
    amount: str = Field(description="A SQL aggregate over the table, such as `sum(debit - credit)`.")
    by: Expressions = Field({}, description="For each column of the result, an expression over the table.")
    filters: Texts = Field((), description="SQL conditions that a row must meet. The rest are counted.")


class ReconcileSpec(Model):
    name: Name = Field(description="The table is `<name>_gold`.")
    catalog: Name | None = Field(None, description="Default: the left table's.")
    schema_name: Name | None = Field(None, alias="schema", description="Default: the left table's.")
    path: Address | None = Field(None, description="The table's folder. Default: under the storage root.")
    left: Side = Field(description="One side, such as a loan book.")
    right: Side = Field(description="The other, such as the ledger.")
    tolerance: Decimal = Field(Decimal(0), ge=0, description="The largest difference that is no break.")


class ReconcileFile(Model):
    """A reconciliation: a YAML document under `datasets/`."""

    reconcile: ReconcileSpec = Field(description="What is compared.")
    owner: Owner | None = Field(None, description="`team:name` or an email. Default: the left table's.")
    description: str | None = Field(None, description="What the dataset holds.")

    @property
    def source(self) -> str:
        return self.reconcile.left.table

    @property
    def dataset_name(self) -> str:
        spec = self.reconcile
        return full_name(self.source, spec.catalog, spec.schema_name, spec.name, "gold")

    def needs(self) -> Iterator[tuple[Keys, str]]:
        yield ("reconcile", "left", "table"), self.reconcile.left.table
        yield ("reconcile", "right", "table"), self.reconcile.right.table
