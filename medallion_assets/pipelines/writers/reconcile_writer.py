"""The candidate of a reconciliation, and its publication once it has passed its audit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from medallion_assets.contracts.sql.quoting import all_of, quote
from medallion_assets.semantics.resolved_sides import ResolvedSides
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ROWS_PER_FILE = 1_000_000


def query(sides: ResolvedSides) -> str:
    """Stacks the groups of both sides and groups them again. So NULL meets NULL, and no group is lost."""
    kind = sides.amount_type
    stacked = " UNION ALL ".join(_groups(sides, side) for side in sides.specs)
    select = [f"{key} AS {quote(name)}" for key, name in sides.keys.items()]
    for side in sides.specs:
        total = f"sum(amount) FILTER (WHERE side = '{side}')"
        select.append(f"CAST(coalesce({total}, CAST(0 AS {kind})) AS {kind}) AS {side}_amount")
    paired = f"SELECT {', '.join(select)} FROM ({stacked}) GROUP BY ALL"
    return f"""
        SELECT *, CAST(left_amount - right_amount AS {kind}) AS difference,
            abs(left_amount - right_amount) > {sides.tolerance} AS is_break
        FROM ({paired})"""


def publish(sides: ResolvedSides, candidate: "DataFrame", rows: int, properties: Mapping[str, str]) -> None:
    """One commit, of the rows and of the properties."""
    workspace = sides.inputs.workspace
    stamp = Stamp(workspace.run_id, sides.dataset.definition, sides.inputs.pins)
    files = rows // _ROWS_PER_FILE + 1
    table = workspace.table(sides.dataset)
    table.replace(candidate.coalesce(files), stamp, {**properties, **workspace.retention})


def _groups(sides: ResolvedSides, side: str) -> str:
    resolved = sides.specs[side]
    grouped = resolved.grouped(f"{sides.table(side)} WHERE {all_of(resolved.filters)}")
    select = [*sides.typed_keys, f"'{side}' AS side", f"CAST(amount AS {sides.amount_type}) AS amount"]
    return f"SELECT {', '.join(select)} FROM ({grouped})"
