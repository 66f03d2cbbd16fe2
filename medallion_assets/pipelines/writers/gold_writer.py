"""From Silver to Gold: the candidate, and its publication once it has passed its audit."""

import json
from typing import TYPE_CHECKING

from medallion_assets.contracts import known_types
from medallion_assets.contracts.datasets import Gold
from medallion_assets.contracts.sql.quoting import all_of, quote
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.repository.stamps import Stamp
from resources.repository.views import View

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ROWS_PER_FILE = 1_000_000
_DESCRIBED = ("source_table", "joins", "dimensions", "measures", "filters")


def query(resolved: ResolvedSpec) -> str:
    """Joins, filters and groups exactly as the spec declares."""
    spec = resolved.spec
    tables = [f"({resolved.tables[spec.alias]}) {quote(spec.alias)}"]
    for join in spec.joins:
        table = f"({resolved.tables[join.alias]}) {quote(join.alias)}"
        tables.append(f"{join.type} JOIN {table} ON {resolved.condition(join)}")
    return resolved.grouped(f"{' '.join(tables)} WHERE {all_of(resolved.filters)}")


def publish(gold: Gold, resolved: ResolvedSpec, candidate: "DataFrame", rows: int) -> None:
    """One commit, of the rows and of the properties that describe them."""
    workspace = resolved.inputs.workspace
    stamp = Stamp(workspace.run_id, gold.definition, resolved.inputs.pins)
    properties = _semantic_properties(gold, resolved.inputs)
    if gold.is_view:
        View(workspace.location(gold)).publish(
            query(resolved), dict(candidate.dtypes), properties, rows, stamp
        )
    else:
        files = rows // _ROWS_PER_FILE + 1
        workspace.table(gold).replace(candidate.coalesce(files), stamp, properties | workspace.retention)


def _semantic_properties(gold: Gold, inputs: Inputs) -> dict[str, str]:
    """What a reader of the table alone can learn about how it was made."""
    spec = gold.spec.model_dump(mode="json", exclude_none=True)
    facts = {key: spec[key] for key in _DESCRIBED}
    if zone := known_types.zone_of(gold.spec, inputs.workspace.project.datasets):
        facts["timezone"] = zone
    facts["upstream_versions"] = {name: pin._asdict() for name, pin in inputs.pins.items()}
    properties = {}
    for key, value in facts.items():
        text = value if isinstance(value, str) else json.dumps(value)
        properties[f"assay.{key}"] = inputs.workspace.project.redact(text)
    properties["assay.spec_hash"] = gold.definition
    return properties
