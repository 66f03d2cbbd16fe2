"""Casts, renames, derives and filters Bronze rows as a Silver contract says, one row at a time."""

from collections.abc import Mapping

from medallion_assets.contracts.datasets import LINEAGE, Silver
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import as_json, enclose, names, quote
from medallion_assets.sources.casts import conform
from resources.engine import Engine


class RowShaper:
    """Takes rows with the columns `bronze_types` to the columns of `silver`. It drops no row."""

    def __init__(self, engine: Engine, silver: Silver, bronze_types: Mapping[str, str]) -> None:
        self._silver = silver
        self._bronze_types = bronze_types
        tolerated = ["_rescued"]
        # Bronze has already applied the same schema mode to its undeclared columns.
        if silver.contract.schema_mode == silver.source.contract.schema_mode:
            tolerated.extend(bronze_types)
        source = silver.source.contract
        self._casts = conform(
            engine,
            silver.source.name,
            bronze_types,
            silver.declared,
            silver.contract,
            tolerated=tolerated,
            point_is_certain=source.options_for(source.format).decimal != ",",
        )

    @property
    def cast_types(self) -> dict[str, str]:
        """The type of each column after the cast, under its name before any rename."""
        return dict(self._casts.types)

    def typed(self, rows: str) -> str:
        """The first steps of `apply`: cast and renamed, with `_reasons` and `_raw`."""
        return f"SELECT {self._rename()} FROM (SELECT {self._cast()} FROM ({rows}))"

    def apply(self, rows: str) -> str:
        """The data and lineage columns, and these:

        `_reasons`  why values could not be cast; empty if all could
        `_raw`      the row as Bronze holds it, in JSON, for the quarantine table
        `_wanted`   whether the contract's filter keeps the row
        `_batch`    as `QualityPolicy.apply` needs it; NULL for a readable row that the filter drops
        """
        batch = "*, if(_wanted OR size(_reasons) > 0, _delivery_id, NULL) AS _batch"
        query = self.typed(rows)
        for select in (*self._derive_and_filter(), batch):
            query = f"SELECT {select} FROM ({query})"
        return query

    def _cast(self) -> str:
        reasons = f"{self._casts.reasons} AS _reasons"
        raw = f"{as_json(self._bronze_types)} AS _raw"
        return f"{self._casts.select}, {names(LINEAGE)}, {reasons}, {raw}"

    def _rename(self) -> str:
        """A renamed column stays visible under its old name, so that users' SQL may use either."""
        new_names = {old: self._silver.renamed(old) for old in self._casts.types}
        taken = {name.lower() for name in (*new_names.values(), *self._silver.target.derived)}
        select = [f"{quote(old)} AS {quote(new)}" for old, new in new_names.items()]
        select += [quote(old) for old in new_names if old.lower() not in taken]
        return f"{', '.join(select)}, {names(LINEAGE)}, _reasons, _raw"

    def _derive_and_filter(self) -> list[str]:
        """One SELECT list for the filter, and one for each derived column, which may read earlier ones."""
        derived = self._silver.target.derived
        condition = self._silver.target.filter or "true"
        wanted = f"*, coalesce({enclose(condition)}, false) AS _wanted"
        derived_names = {name.lower() for name in derived}
        if expressions.column_names(condition) & derived_names:
            always = [f"*, {enclose(sql)} AS {quote(name)}" for name, sql in derived.items()]
            return [*always, wanted]
        # The filter goes first where it can: it may be what keeps an expression from dividing by zero.
        if_wanted = [
            f"*, if(_wanted, {enclose(sql)}, NULL) AS {quote(name)}" for name, sql in derived.items()
        ]
        return [wanted, *if_wanted]
