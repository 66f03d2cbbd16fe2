"""From Silver to Gold: the candidate, and its publication once it has passed its audit."""

import json
from typing import TYPE_CHECKING

from medallion_assets.contracts.lineage import Gold
from medallion_assets.sql.semantic import Bound
from medallion_assets.sql.text import all_of, quote
from resources.tables import Stamp
from resources.views import View

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ROWS_PER_FILE = 1_000_000


def query(bound: Bound) -> str:
    spec = bound.spec
    joined = [f"({bound.tables[spec.alias]}) {quote(spec.alias)}"]
    joined += [
        f"{j.type} JOIN ({bound.tables[j.alias]}) {quote(j.alias)} ON {bound.condition(j)}"
        for j in spec.joins
    ]
    return bound.grouped(f"{' '.join(joined)} WHERE {all_of(bound.filters)}")


def publish(gold: Gold, bound: Bound, candidate: "DataFrame", rows: int) -> None:
    workspace, pins = bound.inputs.workspace, bound.inputs.pins
    table, stamp = workspace.table(gold), Stamp(workspace.run_id, gold.definition, pins)
    described = gold.spec.model_dump(mode="json", exclude_none=True)
    facts = {key: described[key] for key in ("source_table", "joins", "dimensions", "measures", "filters")}
    facts["upstream_versions"] = {name: pin._asdict() for name, pin in pins.items()}
    properties = {
        f"assay.{key}": value if isinstance(value, str) else json.dumps(value) for key, value in facts.items()
    }
    properties = {key: workspace.project.redact(value) for key, value in properties.items()}
    properties["assay.spec_hash"] = gold.definition
    if gold.spec.materialization == "view":
        View(table.path).publish(query(bound), dict(candidate.dtypes), properties, rows, stamp)
    else:
        files = rows // _ROWS_PER_FILE + 1
        workspace.engine.replace(candidate.coalesce(files), table, stamp, properties | workspace.retention)
