"""Makes a Bronze table follow its contract's columns. A type changes only if no stored value does."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.sql.quoting import quote
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.writers.bronze_commits import APPEND_ONLY, properties
from resources.engine import rows
from resources.errors import UsageError
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def evolve(workspace: Workspace, bronze: Bronze) -> None:
    """Starts Spark only if a declared column is new, or has another type."""
    table = workspace.table(bronze)
    snapshot = table.snapshot()
    if snapshot and (changed := _changed_columns(snapshot, bronze)):
        _change_columns(workspace, bronze, snapshot, changed)
    table.set_properties(properties(workspace))


def _changed_columns(snapshot: Snapshot, bronze: Bronze) -> dict[str, str]:
    """The declared columns that the table lacks, or holds in another type."""
    stored = {name.lower(): kind for name, kind in snapshot.columns.items()}
    declared = {name: column.type for name, column in bronze.contract.columns.items()}
    return {name: kind for name, kind in declared.items() if stored.get(name.lower()) != kind}


def _change_columns(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, changed: Mapping[str, str]
) -> None:
    stored_names = {name.lower(): name for name in snapshot.columns}
    select = {name: quote(name) for name in snapshot.columns}
    retyped = {}
    for name, kind in changed.items():
        if stored_name := stored_names.get(name.lower()):
            retyped[stored_name] = kind
            select[stored_name] = f"CAST({quote(stored_name)} AS {kind}) AS {quote(stored_name)}"
        else:
            select[name] = f"CAST(NULL AS {kind}) AS {quote(name)}"

    table = workspace.table(bronze)
    stored_rows = table.read(snapshot)
    stamp = Stamp(workspace.run_id, bronze.definition, note=f"columns {', '.join(changed)}")
    if retyped:
        _require_lossless(stored_rows, snapshot, retyped, bronze)
        table.set_properties({APPEND_ONLY: "false"})
        table.overwrite(stored_rows.selectExpr(*select.values()), stamp)
    else:
        # An append of no rows is enough to add columns.
        table.append(stored_rows.selectExpr(*select.values()).limit(0), stamp)


def _require_lossless(
    frame: "DataFrame", snapshot: Snapshot, retyped: Mapping[str, str], bronze: Bronze
) -> None:
    for name, kind in retyped.items():
        old = snapshot.columns[name]
        there_and_back = f"try_cast(try_cast({quote(name)} AS {kind}) AS {old})"
        counted = rows(frame.selectExpr(f"count_if(NOT {quote(name)} <=> {there_and_back}) AS changed"))
        if changed := counted[0]["changed"]:
            cause = f"{bronze.name} holds {name} as {old}, and {kind} would change {changed:,} of its values."
            raise UsageError(
                f"{bronze.place.fault(('contract', 'columns', name), '')}{cause}",
                "Keep the type here and cast it in Silver, or load the files again under a new dataset_name.",
            )
