"""The columns of a model's SQL: those that it gives, what each is made from, and those that no table has.

sqlglot does not follow every query that Spark runs. Where it can't, nothing is claimed, and Spark judges.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from medallion_assets.contracts.faults import nearest
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.queries import CodeFaults, Query, table_name

ColumnOrigins = dict[str, set[tuple[str, str]]]
"""For each column, the upstream columns that it is made from, as their table and their name."""

# What sqlglot calls a column that has no name.
_UNNAMED = re.compile(r"_col_\d+|\d.*")


@dataclass(frozen=True)
class QueryColumns:
    """`tables` holds the columns of each table that the query names, or None where they are not known."""

    query: Query
    tables: Mapping[str, Collection[str] | None]

    @cached_property
    def qualified(self) -> exp.Query | None:
        """The query with each `*` written out, and each column under its table's alias. It never runs."""
        try:
            return qualify(self.query.tree.copy(), validate_qualify_columns=False, **self._options)
        except (SqlglotError, RecursionError):
            return None

    @cached_property
    def names(self) -> list[str] | None:
        """Those of the result, in lower case."""
        if self.qualified is None or self.qualified.is_star or self.qualified.find(exp.Pivot, exp.Aliases):
            return None
        return [name.lower() for name in self.qualified.named_selects]

    @cached_property
    def origins(self) -> ColumnOrigins:
        if self.qualified is None:
            return {}
        try:
            nodes = lineage(None, self.qualified, **self._options)
        except (SqlglotError, RecursionError):
            return {}
        origins: ColumnOrigins = {}
        for name, node in nodes.items():
            found = {
                (table_name(each.source), each.name.rpartition(".")[2].strip('`"'))
                for each in node.walk()
                if isinstance(each.source, exp.Table)
            }
            origins[name.lower()] = {each for each in found if each[1] in (self.tables.get(each[0]) or ())}
        return origins

    def faults(self) -> CodeFaults:
        if self.qualified is None:
            return
        for scope in traverse_scope(self.qualified):
            for column in scope.find_all(exp.Column):
                # The columns that sqlglot wrote out stand nowhere in the text.
                if "line" in column.this.meta and (fault := self._fault(column, scope)):
                    yield column.this.meta["line"], fault
        for name, result in zip(self.names or (), self.qualified.selects, strict=False):
            if _UNNAMED.fullmatch(name):
                yield self.query.line_of(result), "this column has no name. Give it one with AS."

    @cached_property
    def _options(self) -> dict[str, Any]:
        schema: dict[str, Any] = {}
        for name, columns in self.tables.items():
            if columns:
                catalog, database, table = name.split(".")
                schema.setdefault(catalog, {}).setdefault(database, {})[table] = dict.fromkeys(
                    columns, "unknown"
                )
        return {"dialect": "spark", "schema": schema, "allow_partial_qualification": True}

    def _fault(self, column: exp.Column, scope: Scope) -> str | None:
        sources = self._sources(scope)
        select = scope.expression
        if sources is None or not isinstance(select, exp.Select):
            return None
        if column.is_star or column.find_ancestor(exp.Hint) or expressions.is_lambda_parameter(column):
            return None
        name = column.name.lower()
        if column.table:
            if column.table not in sources:
                is_own_struct = column.parts[0].name in _aliases(select)
                return (
                    None
                    if is_own_struct
                    else f"there is no table {column.table!r} here. {nearest(column.table, sources)}"
                )
            sources = {column.table: sources[column.table]}
        elif name in _aliases(select) or name == "all":
            return None
        holders = [alias for alias, columns in sources.items() if name in columns]
        if len(holders) > 1 and not scope.semi_or_anti_join_tables:
            return f"more than one table has {name!r}. Say which, as in {holders[0]}.{name}."
        if holders:
            return None
        choices = [each for columns in sources.values() for each in columns if not each.startswith("_")]
        return f"there is no column {name!r}. {nearest(name, choices)}"

    def _sources(self, scope: Scope) -> dict[str, Collection[str]] | None:
        """The columns under each alias that a SELECT can read. None unless all of them are known."""
        select = scope.expression
        if (
            not isinstance(select, exp.Select)
            or scope.pivots
            or scope.udtf_scopes
            or select.args.get("laterals")
        ):
            return None
        sources: dict[str, Collection[str]] | None = {}
        if scope.parent and scope.can_be_correlated:
            sources = self._sources(scope.parent)
        for alias, _ in scope.references:
            columns = self._columns_of(scope.sources[alias]) if alias in scope.sources else None
            if sources is None or columns is None:
                return None
            sources[alias] = columns
        return sources

    def _columns_of(self, source: exp.Table | Scope) -> Collection[str] | None:
        if isinstance(source, exp.Table):
            return None if source.alias_column_names else self.tables.get(table_name(source))
        query = source.expression
        if (
            not isinstance(query, exp.Query)
            or query.is_star
            or query.find(exp.Pivot, exp.Aliases, exp.Explode, exp.Inline)
        ):
            return None
        return source.outer_columns or query.named_selects


def _aliases(select: exp.Select) -> set[str]:
    """The names that a SELECT gives its results. Its other parts may use them."""
    # sqlglot also names a result after a column that it could not place, as in `amuont AS amuont`.
    return {each.alias for each in select.selects if each.unalias() != exp.column(each.alias, quoted=True)}
