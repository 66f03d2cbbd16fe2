"""What a product's report should hold, and the record of what was published."""

from dataclasses import dataclass
from typing import Any, Literal

from medallion_assets.contracts.base import Model, digest
from medallion_assets.contracts.datasets import Gold
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.semantic_spec import Dimension, Measure, Semantics
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import enclose, names, quote
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.resolved_spec import with_ratios
from resources.engine import rows
from resources.errors import UsageError
from resources.locations import Location
from resources.repository.stamps import Pin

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
        return self.workspace.project.mart_of(self.product)

    @property
    def model(self) -> Semantics:
        return self.workspace.project.shown_by(self.product)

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
    def files(self) -> dict[str, Location]:
        """Each audience's file."""
        paths = self.product.consumer.files
        return {audience: self.workspace.root.locate(path) for audience, path in paths.items()}

    @property
    def record(self) -> Location:
        return self.workspace.storage.publication(self.product.product)

    @property
    def publication(self) -> Publication | None:
        known = self.product.consumer.managed and self.record.exists()
        return Publication.model_validate_json(self.record.read_bytes()) if known else None

    @property
    def altered(self) -> list[str]:
        """The published files that are gone, or no longer what Assay wrote."""
        published = self.publication
        altered = []
        for path, published_hash in (published.files if published else {}).items():
            file = self.workspace.root.locate(path)
            if not file.is_file() or file.sha256() != published_hash:
                altered.append(path)
        return altered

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
