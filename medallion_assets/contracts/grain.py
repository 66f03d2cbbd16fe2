"""Which tables' rows a chain of joins repeats, and so which measures it would multiply."""

from collections.abc import Collection, Iterator, Mapping

from sqlglot import exp

from medallion_assets.contracts.semantic_spec import Join, Semantics
from medallion_assets.contracts.sql import expressions

Scope = Mapping[str, Collection[str] | None]


def alias_of(column: exp.Column, scope: Scope) -> str:
    """The table that a column belongs to. Where that is not known, it is taken for the source."""
    holders = (alias for alias, known in scope.items() if column.name.lower() in (known or ()))
    return column.table.lower() or next(holders, next(iter(scope)))


def partners(join: Join, scope: Scope) -> set[str]:
    return {alias_of(column, scope) for column in expressions.columns(join.condition)}


def repeated_by(spec: Semantics, scope: Scope) -> Iterator[tuple[Join, dict[str, Join]]]:
    """After each join: the aliases whose rows are repeated, each with the first join that does it."""
    seen, repeats = [spec.alias], dict[str, Join]()
    for join in spec.joins:
        inherited = next(
            (repeats[alias] for alias in sorted(partners(join, scope)) if alias in repeats), None
        )
        if cause := (join if join.cardinality.startswith("many") else inherited):
            repeats = repeats | {join.alias: cause}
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
    counted = {next(iter(scope)), *(alias_of(column, scope) for column in whole.find_all(exp.Column))}
    if (aliases := _drawn_on(whole, scope) or counted) <= repeats.keys():
        return aliases
    # sum(order - payment) is two sums, and the first of them is multiplied.
    fanned_out = {alias for alias, join in repeats.items() if join.fans_out}
    terms = _terms(aggregate.this) if isinstance(aggregate, exp.Sum) else []
    return {alias for term in terms if (drawn := _drawn_on(term, scope)) <= fanned_out for alias in drawn}


def _drawn_on(node: exp.Expr, scope: Scope) -> set[str]:
    return {alias_of(column, scope) for column in expressions.value_columns(node)}


def _terms(node: exp.Expr) -> list[exp.Expr]:
    node = node.unnest()
    return [*_terms(node.left), *_terms(node.right)] if isinstance(node, exp.Add | exp.Sub) else [node]


def _reason(measure: str, alias: str, join: Join) -> str:
    return (
        f"the {join.cardinality} join to {join.dataset} repeats rows of {alias}, so {measure} would count "
        "them more than once. Aggregate in a Gold dataset of its own first, start from the table that is "
        "measured, or count distinct keys."
    )
