"""`HeldRows`: what Bronze and its quarantine hold of some deliveries, set against rows from the source.

Rows are compared in the contract's types, by the columns that all of those deliveries have.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.sql.quoting import as_json, from_json, literal, names, quote
from medallion_assets.lakehouse.deliveries import Delivery
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.casts import Conformed
from medallion_assets.sources.jdbc.extract import Figures, figures, summed_columns
from resources.engine import rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class HeldRows:
    workspace: Workspace
    bronze: Bronze
    deliveries: Sequence[Delivery]
    """At least one, in the order in which Silver applies them."""
    source: "DataFrame"
    typed: Conformed

    def missing(self) -> "DataFrame":
        """The source's rows that are not held. Of equal rows, as many are held as were delivered."""
        is_missing = "_copy > coalesce(_times_held, 0)"
        last_states = ""
        if self.bronze.keys:
            # A key that went from A to B and back to A must be delivered once more.
            is_missing += " OR (_rows_of_key = 1 AND _row <> _last_row)"
            last_states = f"LEFT JOIN (SELECT _key, _row AS _last_row FROM ({_LAST_OF_KEY})) USING (_key)"
        return self._sql(f"""SELECT _source.* FROM (
                SELECT *, row_number() OVER (PARTITION BY _key, _row ORDER BY _row) AS _copy,
                    count(*) OVER (PARTITION BY _key) AS _rows_of_key FROM offered)
            LEFT JOIN (SELECT _row, count(*) AS _times_held FROM held GROUP BY _row) USING (_row)
            {last_states} WHERE {is_missing}""")

    def gone(self) -> dict[Delivery, int]:
        """How many of each delivery's rows in Bronze the source no longer has. With keys, keys count."""
        if self.bronze.keys:
            gone = f"({_LAST_OF_KEY}) LEFT ANTI JOIN offered USING (_key) WHERE _is_loaded"
        else:
            gone = """(SELECT *, row_number() OVER (PARTITION BY _row ORDER BY _order) AS _copy
                    FROM held WHERE _is_loaded)
                LEFT JOIN (SELECT _row, count(*) AS _times_offered FROM offered GROUP BY _row) USING (_row)
                WHERE _copy > coalesce(_times_offered, 0)"""
        counts = self._sql(f"SELECT _order, count(*) AS gone FROM {gone} GROUP BY _order ORDER BY _order")
        return {self.deliveries[row["_order"]]: row["gone"] for row in rows(counts)}

    def superseded(self) -> Figures:
        """The figures of the last row that is held of each key in the source, as the database gave them."""
        types = dict(self.source.dtypes)
        selected = ["_key"]
        for name in summed_columns(types):
            stored = stored_name(self.bronze, self.typed, name)
            value = quote(stored) if stored else "NULL"
            selected.append(f"try_cast({value} AS {types[name]}) AS {quote(name)}")
        query = f"SELECT {', '.join(selected)} FROM ({_LAST_OF_KEY}) LEFT SEMI JOIN offered USING (_key)"
        return figures(self._sql(query), types)

    def _sql(self, query: str) -> "DataFrame":
        return self.workspace.engine.sql(query, held=self._held, offered=self._offered)

    @cached_property
    def _identity(self) -> list[str]:
        """A select list. With no keys, a row is its own key."""
        compared = list(self.typed.types)
        for delivery in self.deliveries:
            had = {name.lower() for name in delivery.receipts[0].columns}
            compared = [name for name in compared if name.lower() in had]
        # A key that was declared later is NULL in the earlier rows, and must then tell them apart too.
        row = as_json(dict.fromkeys([*self.bronze.keys, *compared]))
        key = as_json(self.bronze.keys) if self.bronze.keys else row
        return [f"sha2({key}, 256) AS _key", f"sha2({row}, 256) AS _row"]

    @cached_property
    def _offered(self) -> "DataFrame":
        query = f"SELECT struct({names(self.source.columns)}) AS _source, {self.typed.select} FROM source"
        return self.workspace.engine.sql(query, source=self.source).selectExpr("_source", *self._identity)

    @cached_property
    def _held(self) -> "DataFrame":
        workspace = self.workspace
        types = self.typed.types
        table = workspace.table(self.bronze).snapshot()
        assert table, "A live delivery has been committed."
        stored = {name.lower() for name in table.columns}
        values = []
        for name, kind in types.items():
            value = quote(name) if name.lower() in stored else "NULL"
            values.append(f"try_cast({value} AS {kind}) AS {quote(name)}")
        held = workspace.frame(table).selectExpr(*values, "_delivery_id", "_source_row", "true AS _is_loaded")
        if quarantine := workspace.quarantine(self.bronze).snapshot():
            parsed = workspace.frame(quarantine).selectExpr("*", f"{from_json('_values', types)} AS _typed")
            held = held.union(parsed.selectExpr("_typed.*", "_delivery_id", "_source_row", "false"))
        order = ", ".join(f"({literal(each.id)}, {index})" for index, each in enumerate(self.deliveries))
        query = f"""SELECT *, {", ".join(self._identity)} FROM stored
            JOIN (VALUES {order}) deliveries(_delivery_id, _order) USING (_delivery_id)"""
        return workspace.engine.sql(query, stored=held)


_LAST_OF_KEY = """SELECT * FROM (
    SELECT *, row_number() OVER (PARTITION BY _key ORDER BY _order DESC, _source_row DESC) AS _age FROM held
    ) WHERE _age = 1"""


def stored_name(bronze: Bronze, typed: Conformed, source_name: str) -> str | None:
    """Bronze's name for a column of the source, if it keeps that column."""
    for name in typed.types:
        aliases = bronze.declared[name].aliases if name in bronze.declared else ()
        if _spelling(source_name) in map(_spelling, (name, *aliases)):
            return name
    return None


def _spelling(name: str) -> str:
    return name.strip().lower().replace(" ", "_")
