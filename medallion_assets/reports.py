"""What a product's report should hold, and the record of what was published. Private."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from certification.values import sha256
from medallion_assets.contracts.base import Model, digest
from medallion_assets.contracts.lineage import Gold
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.semantic import Dimension, Measure, Semantics
from medallion_assets.inputs import Inputs
from medallion_assets.sql import expressions
from medallion_assets.sql.semantic import with_ratios
from medallion_assets.sql.text import enclose, names, quote
from medallion_assets.workspace import Workspace
from resources.engine import rows
from resources.errors import UsageError
from resources.tables import Pin

ABOUT = "About"
MAX_ROWS = 1_048_575
Row = dict[str, Any]


def report_name(product: Product | str) -> str:
    """Its name in the lineage and in the ops tables."""
    return f"report.{product if isinstance(product, str) else product.product}"


def heading(field: Dimension | Measure) -> str:
    return field.label or field.name


class Publication(Model):
    format: Literal[1] = 1
    run_id: str
    definition: str
    inputs: dict[str, Pin]
    files: dict[str, str]
    """The hash of each file, by its path in the product."""


@dataclass(frozen=True)
class Report:
    workspace: Workspace
    product: Product

    @property
    def name(self) -> str:
        return report_name(self.product)

    @property
    def mart(self) -> Gold:
        mart = self.workspace.project.datasets[self.product.mart]
        assert isinstance(mart, Gold)
        return mart

    @property
    def model(self) -> Semantics:
        """The fields, labels, units and relationships: the metric contract's, or else the mart's."""
        contract = self.workspace.project.metric_of(self.product)
        return contract.at_grain if contract else self.mart.spec

    @property
    def definition(self) -> str:
        return digest(
            self.product.mart,
            self.product.purpose,
            self.product.classification,
            self.product.consumer.meaning(),
            self.model.meaning(),
        )

    @property
    def paths(self) -> dict[str, Path]:
        return {
            name: self.workspace.project.root / file for name, file in self.product.consumer.files.items()
        }

    @property
    def record_path(self) -> Path:
        return self.workspace.storage.publication(self.product.product)

    @property
    def publication(self) -> Publication | None:
        known = self.product.consumer.managed and self.record_path.exists()
        return Publication.model_validate_json(self.record_path.read_bytes()) if known else None

    @property
    def altered(self) -> list[str]:
        """The published files that are gone, or no longer what Assay wrote."""
        published, root = self.publication, self.workspace.project.root
        files = published.files if published else {}
        return [f for f in files if not (root / f).is_file() or sha256((root / f).read_bytes()) != files[f]]

    @property
    def is_current(self) -> bool:
        published, latest = self.publication, Inputs.latest(self.workspace, [self.product.mart])
        made_from = published and (published.definition, published.inputs)
        return made_from == (self.definition, latest.pins) and not self.altered

    def fields(self, audience: str) -> list[Dimension | Measure]:
        hidden = set(map(str.lower, self.product.consumer.audiences[audience].hide))
        return [
            *self.model.dimensions,
            *(each for each in self.model.measures if each.name.lower() not in hidden),
        ]

    def from_mart(self, inputs: Inputs) -> list[Row]:
        """A mart of a finer grain is added up, where its measures allow that."""
        model, mart = self.model, self.mart.spec
        grain, source = [dimension.name for dimension in model.dimensions], inputs.rows(self.mart.name)
        if len(grain) == len(mart.dimensions):
            return self.with_audiences(
                f"SELECT {names([*grain, *(m.name for m in model.measures)])} FROM ({source})"
            )
        plain = [measure for measure in model.measures if measure.expression]
        for measure in plain:
            if not expressions.is_additive(str(measure.expression)):
                cause = f"{self.mart.name} is finer than the report, and {measure.name} does not add up."
                raise UsageError(cause, "Give the mart the grain of the metric contract.")
        select = ", ".join([*map(quote, grain), *(f"sum({quote(m.name)}) AS {quote(m.name)}" for m in plain)])
        summed = f"SELECT {select} FROM ({source}) GROUP BY ALL"
        return self.with_audiences(with_ratios(self.workspace.engine, summed, model))

    def with_audiences(self, query: str) -> list[Row]:
        """The rows in order, each with `_for`: whether each audience may see it."""
        audiences = self.product.consumer.audiences.items()
        allowed = ", ".join(
            f"coalesce({enclose(rules.rows or 'true')}, false) AS {quote(name)}" for name, rules in audiences
        )
        order = names(dimension.name for dimension in self.model.dimensions) or "1"
        found = rows(
            self.workspace.engine.sql(
                f"SELECT *, struct({allowed}) AS _for FROM ({query}) ORDER BY {order} LIMIT {MAX_ROWS + 1}"
            )
        )
        if len(found) > MAX_ROWS:
            raise UsageError(
                f"The report would have more than {MAX_ROWS:,} rows.", "Give it a coarser grain."
            )
        return found


def visible(found: list[Row], audience: str) -> list[Row]:
    return [row for row in found if row["_for"][audience]]
