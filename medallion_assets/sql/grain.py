"""Which tables' rows a chain of joins repeats, and so which measures it would multiply."""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from sqlglot import exp

from medallion_assets.sql import expressions

if TYPE_CHECKING:
    from medallion_assets.contracts.semantic import Join, Semantics

Scope = Mapping[str, Collection[str] | None]


def alias_of(column: exp.Column, scope: Scope) -> str:
    """The table that a column belongs to. Where that is not known, it is taken for the source."""
    holders = (alias for alias, known in scope.items() if column.name.lower() in (known or ()))
    return column.table.lower() or next(holders, next(iter(scope)))


def partners(join: "Join", scope: Scope) -> set[str]:
    return {alias_of(column, scope) for column in expressions.columns(join.condition)}


def repeated_by(spec: "Semantics", scope: Scope) -> Iterator[tuple["Join", dict[str, "Join"]]]:
    """After each join: the aliases whose rows are repeated, each with the first join that does it."""
    seen, repeats = [spec.alias], dict[str, "Join"]()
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


def multiplied(spec: "Semantics", scope: Scope) -> Iterator[tuple[str, str]]:
    """Each measure that would count a row more than once, with the reason."""
    repeats = [{}, *(after for _, after in repeated_by(spec, scope))][-1]
    for measure in spec.measures:
        tree = expressions.parse(measure.expression or "1")
        for aggregate in filter(expressions.counts_repeats, expressions.aggregates(tree)):
            aliases = {alias_of(column, scope) for column in expressions.value_columns(aggregate)}
            aliases = aliases or {spec.alias}
            if aliases <= repeats.keys():
                alias = min(aliases)
                join = repeats[alias]
                yield (
                    measure.name,
                    f"the {join.cardinality} join to {join.dataset} repeats rows of {alias}, so {measure.name} "
                    "would count them more than once. Aggregate in a Gold dataset of its own first, start from "
                    "the table that is measured, or count distinct keys.",
                )
                break
