"""From Silver to Gold: the candidate, and its publication once it has passed its audit."""

import json
from typing import TYPE_CHECKING

from medallion_assets.contracts.datasets import Gold
from medallion_assets.contracts.sql.quoting import all_of, quote
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.repository.stamps import Stamp
from resources.repository.views import View

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ROWS_PER_FILE = 1_000_000


def query(resolved: ResolvedSpec) -> str:
    spec = resolved.spec
    joined = [f"({resolved.tables[spec.alias]}) {quote(spec.alias)}"]
    joined += [
        f"{j.type} JOIN ({resolved.tables[j.alias]}) {quote(j.alias)} ON {resolved.condition(j)}"
        for j in spec.joins
    ]
    return resolved.grouped(f"{' '.join(joined)} WHERE {all_of(resolved.filters)}")


def publish(gold: Gold, resolved: ResolvedSpec, candidate: "DataFrame", rows: int) -> None:
    workspace, pins = resolved.inputs.workspace, resolved.inputs.pins
    table, stamp = workspace.table(gold), Stamp(workspace.run_id, gold.definition, pins)
    described = gold.spec.model_dump(mode="json", exclude_none=True)
    facts = {key: described[key] for key in ("source_table", "joins", "dimensions", "measures", "filters")}
    facts["upstream_versions"] = {name: pin._asdict() for name, pin in pins.items()}
    properties = {
        f"assay.{key}": value if isinstance(value, str) else json.dumps(value) for key, value in facts.items()
    }
    properties = {key: workspace.project.redact(value) for key, value in properties.items()}
    properties["assay.spec_hash"] = gold.definition
    if gold.is_view:
        View(table.location).publish(query(resolved), dict(candidate.dtypes), properties, rows, stamp)
    else:
        files = rows // _ROWS_PER_FILE + 1
        table.replace(candidate.coalesce(files), stamp, properties | workspace.retention)
