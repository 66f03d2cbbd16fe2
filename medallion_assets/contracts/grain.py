"""Which tables' rows a chain of joins repeats, and so which measures it would multiply."""

from collections.abc import Collection, Iterator, Mapping

from sqlglot import exp

from medallion_assets.contracts.semantic_spec import Join, Semantics
from medallion_assets.contracts.sql import expressions

# The columns of each alias, the source's first; None where they are not known.
Scope = Mapping[str, Collection[str] | None]


def alias_of(column: exp.Column, scope: Scope) -> str:
    """The table that a column belongs to. Where that is not known, it is taken for the source."""
    if column.table:
        return column.table.lower()
    for alias, known in scope.items():
        if known and column.name.lower() in known:
            return alias
    return _source(scope)


def partners(join: Join, scope: Scope) -> set[str]:
    """The aliases that the join's condition reads."""
    return {alias_of(column, scope) for column in expressions.columns(join.condition)}


def repeated_by(spec: Semantics, scope: Scope) -> Iterator[tuple[Join, dict[str, Join]]]:
    """After each join: the aliases whose rows are repeated, each with the first join that does it."""
    seen = [spec.alias]
    repeats: dict[str, Join] = {}
    for join in spec.joins:
        # The joined table's rows repeat if many rows match one of them, or if a row that matches one repeats.
        repeated_partners = sorted(partners(join, scope) & repeats.keys())
        if join.cardinality.startswith("many"):
            repeats = repeats | {join.alias: join}
        elif repeated_partners:
            repeats = repeats | {join.alias: repeats[repeated_partners[0]]}
        if join.fans_out:
            repeats = dict.fromkeys(seen, join) | repeats
        seen.append(join.alias)
        yield join, repeats


def multiplied(spec: Semantics, scope: Scope) -> Iterator[tuple[str, str]]:
    """Each measure that would count a row more than once, with the reason."""
    steps = [after for _, after in repeated_by(spec, scope)]
    repeats = steps[-1] if steps else {}
    for measure in spec.measures:
        aggregates = expressions.aggregates(expressions.parse(measure.expression or "1"))
        found = {alias for aggregate in aggregates for alias in _overcounted(aggregate, scope, repeats)}
        if found:
            yield measure.name, _reason(measure.name, min(found), repeats[min(found)])


def _overcounted(aggregate: exp.AggFunc, scope: Scope, repeats: Mapping[str, Join]) -> set[str]:
    """A value is sound if it draws on one table whose rows are not repeated, as amount * rate does."""
    if not expressions.counts_repeats(aggregate):
        return set()
    whole = expressions.with_clauses(aggregate)
    # With no value, it counts rows: the source's, or those of a table that its condition names.
    counted = {_source(scope), *(alias_of(column, scope) for column in whole.find_all(exp.Column))}
    aliases = _drawn_on(whole, scope) or counted
    if aliases <= repeats.keys():
        return aliases
    # sum(order - payment) is two sums, and the first of them is multiplied.
    fanned_out = {alias for alias, join in repeats.items() if join.fans_out}
    overcounted = set()
    if isinstance(aggregate, exp.Sum):
        for term in _terms(aggregate.this):
            drawn_on = _drawn_on(term, scope)
            if drawn_on <= fanned_out:
                overcounted |= drawn_on
    return overcounted


def _source(scope: Scope) -> str:
    return next(iter(scope))


def _drawn_on(node: exp.Expr, scope: Scope) -> set[str]:
    return {alias_of(column, scope) for column in expressions.value_columns(node)}


def _terms(node: exp.Expr) -> list[exp.Expr]:
    """The parts of a sum or difference."""
    node = node.unnest()
    if isinstance(node, exp.Add | exp.Sub):
        return [*_terms(node.left), *_terms(node.right)]
    return [node]


def _reason(measure: str, alias: str, join: Join) -> str:
    return (
        f"the {join.cardinality} join to {join.dataset} repeats rows of {alias}, so {measure} would count "
        "them more than once. Aggregate in a Gold dataset of its own first, start from the table that is "
        "measured, or count distinct keys."
    )
