"""Whether a query works out each group from that group's input rows alone, as `incremental_by` needs.

It follows the group's value from the tables up to the result. Wherever rows meet, in a join, an aggregate or
a window, they must agree in that value. What it can't follow counts as mixing the groups.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, build_scope

from medallion_assets.contracts.sql import expressions, tie_breaks
from medallion_assets.contracts.sql.queries import table_name

# The expressions that hold the group's value. None for rows that stem from no input with groups.
_Holders = set[exp.Expr] | None


class _MixedError(Exception):
    """Says where rows of different groups may meet."""


def mixing(qualified: exp.Query, column: str, by_table: Mapping[str, str]) -> str | None:
    """Where the query may mix groups, in words. `by_table` holds each input's SQL for the result's column."""
    scope = build_scope(qualified)
    if scope is None or any(each.recursive for each in qualified.find_all(exp.With)):
        return "a recursive query"
    try:
        places = _GroupTrace(by_table).places(scope)
    except _MixedError as error:
        return str(error)
    if places is not None and column not in [qualified.named_selects[place] for place in places]:
        return f"a calculation of {column} that is not the one under `by`"
    return None


@dataclass(frozen=True)
class _GroupTrace:
    by_table: Mapping[str, str]

    def places(self, scope: Scope) -> set[int] | None:
        """The positions of the result's columns that hold the group's value."""
        query = scope.expression
        if isinstance(query, exp.Select):
            found = self._in_select(query, scope)
        else:
            parts = [
                self.places(part)
                for part in (*scope.set_operation_scopes, *scope.subquery_scopes, *scope.derived_table_scopes)
            ]
            grouped = [part for part in parts if part is not None]
            found = set.intersection(*grouped) if grouped else None
            if grouped and not isinstance(query, exp.SetOperation | exp.Subquery):
                raise _MixedError("a lateral subquery")
        if found is not None and (query.args.get("limit") or query.args.get("offset")):
            raise _MixedError("a LIMIT")
        return found

    def _in_select(self, select: exp.Select, scope: Scope) -> set[int] | None:
        if any(self.places(inner) is not None for inner in (*scope.subquery_scopes, *scope.udtf_scopes)):
            raise _MixedError("a subquery")
        holders = self._after_joins(select, scope)
        if holders is None:
            return None
        if scope.pivots:
            raise _MixedError("a PIVOT")
        group = select.args.get("group")
        if group and not group.args.get("all"):
            has_totals = any(group.args.get(key) for key in ("rollup", "cube", "grouping_sets"))
            if has_totals or not any(_holds(each, holders) for each in group.expressions):
                raise _MixedError("a GROUP BY")
        for window in scope.find_all(exp.Window):
            assert isinstance(window, exp.Window)
            partition = tie_breaks.definition_of(window).args.get("partition_by") or ()
            if not any(_holds(each, holders) for each in partition):
                raise _MixedError("a window")
        return {place for place, each in enumerate(select.selects) if _holds(each.unalias(), holders)}

    def _after_joins(self, select: exp.Select, scope: Scope) -> _Holders:
        first = select.args.get("from_")
        holders = self._of_source(first.this, scope) if first else None
        for join in select.args.get("joins") or ():
            joined = self._of_source(join.this, scope)
            holders = _after(join, holders, joined)
        return holders

    def _of_source(self, node: exp.Expr, scope: Scope) -> _Holders:
        alias = node.alias_or_name
        source = scope.sources.get(alias)
        if node.args.get("joins") or source is None:
            raise _MixedError("a join in brackets")
        if isinstance(source, Scope):
            places = self.places(source)
            if places is None:
                return None
            assert isinstance(source.expression, exp.Query)
            names = source.expression.named_selects
            return {_column(alias, names[place]) for place in places}
        if table_name(source) not in self.by_table:
            return None
        value = expressions.parse(self.by_table[table_name(source)]).unnest()
        return {
            value.transform(lambda each: _column(alias, each.name) if isinstance(each, exp.Column) else each)
        }


def _column(alias: str, name: str) -> exp.Expr:
    return exp.column(name.lower(), alias, quoted=True)


def _after(join: exp.Join, left: _Holders, right: _Holders) -> _Holders:
    if left is not None and right is not None:
        if not any(_holds(each, right) for each in _equal_to(left, join)):
            raise _MixedError("a join")
        return _never_padded(join, left, right)
    # A lookup's row that is kept with no match depends on the rows of all groups.
    if left is not None:
        return set() if join.side in ("RIGHT", "FULL") else _never_padded(join, left, _equal_to(left, join))
    if right is not None:
        keeps_lookup = join.side in ("LEFT", "FULL") or join.kind in ("SEMI", "ANTI")
        return set() if keeps_lookup else _never_padded(join, _equal_to(right, join), right)
    return None


def _holds(value: exp.Expr, holders: set[exp.Expr]) -> bool:
    """sqlglot writes a column under USING as a COALESCE of both sides, whatever the kind of join."""
    return value in holders or (isinstance(value, exp.Coalesce) and value.this in holders)


def _equal_to(holders: set[exp.Expr], join: exp.Join) -> set[exp.Expr]:
    """The expressions that the join's condition sets equal to one of these."""
    condition = (join.args.get("on") or exp.true()).unnest()
    equal = set()
    for part in condition.flatten() if isinstance(condition, exp.And) else [condition]:
        if isinstance(part, exp.EQ | exp.NullSafeEQ):
            for one, other in ((part.left, part.right), (part.right, part.left)):
                if _holds(one, holders):
                    equal.add(other)
    return equal


def _never_padded(join: exp.Join, left: set[exp.Expr], right: set[exp.Expr]) -> set[exp.Expr]:
    """An outer join fills one side with NULLs, and that side then no longer tells the group."""
    either = {exp.Coalesce(this=one.copy(), expressions=[other.copy()]) for one in left for other in right}
    if join.side == "FULL":
        return set(either)
    if join.side == "RIGHT":
        return right | either
    if join.side == "LEFT" or join.kind in ("SEMI", "ANTI"):
        return left
    return left | right
