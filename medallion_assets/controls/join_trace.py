"""Where the source rows of a semantic spec go: through which join or filter each is lost or multiplied.

The Gold writer joins and filters as declared. Here every join keeps its left rows, and each row is given a
`_cause`: the index of the first inner join or filter that drops it, or `_KEPT`.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from certification.records import Balance
from medallion_assets.contracts import grain
from medallion_assets.contracts.sql.quoting import all_of, quote
from medallion_assets.controls.measurement import Control, counted, warning
from medallion_assets.lakehouse.checksums import money, total
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.engine import rows

# The two values of `_cause` that are no index. Each source row is also counted once as incoming.
_INCOMING = -2
_KEPT = -1


class _KeepCondition(NamedTuple):
    """An inner join or a filter, which drops each row for which `sql` is not true."""

    check: str
    description: str
    sql: str


class JoinTrace:
    """Accounts for every source row of a spec, and for its amounts."""

    def __init__(self, resolved: ResolvedSpec) -> None:
        self.resolved = resolved
        self.spec = resolved.spec
        # The source's amounts, each with its name in the queries.
        self._amount_columns = {
            name: f"_amount_{index}" for index, name in enumerate(money(resolved.types[self.spec.alias]))
        }
        self._unmatched_columns = [f"_unmatched_{index}" for index in range(len(self.spec.joins))]
        self._conditions = list(_keep_conditions(resolved))

    @property
    def kept(self) -> str:
        """A FROM clause for the rows that reach the measures."""
        return f"{self._joined(len(self.spec.joins))} WHERE {self._cause()} = {_KEPT}"

    @property
    def row_balance(self) -> Balance:
        return self._balance("_rows")

    @property
    def amount_balances(self) -> dict[str, Balance]:
        return {name: self._balance(column) for name, column in self._amount_columns.items()}

    def losses(self) -> Iterator[Control]:
        """The rows that each inner join and filter drops, with their amounts. These only inform."""
        for index, condition in enumerate(self._conditions):
            incoming = self.row_balance.incoming
            lost = self._totals_by_cause.get(index, {})
            samples = [f"{name}: {lost.get(column, 0)}" for name, column in self._amount_columns.items()]
            fault = f"Rows are dropped by {condition.description}."
            control = counted(condition.check, lost.get("_rows", 0), int(incoming), fault, samples)
            yield warning(control.model_copy(update={"tolerance": incoming}))

    def controls(self) -> Iterator[Control]:
        """Cardinality and coverage, each once for every input."""
        fault = "The join to {join.dataset} is declared {join.cardinality}, but repeats rows."
        yield from self._on_each_edge("fidelity.cardinality", self._cardinality_violations(), fault)
        fault = "Rows find no match in the join to {join.dataset}."
        yield from self._on_each_edge("fidelity.coverage", self._unmatched_rows(), fault)

    def _on_each_edge(self, check: str, counts_by_join: Sequence[int], fault: str) -> Iterator[Control]:
        """A joined table's edge answers for the joins to it, and the source's edge for all joins."""
        examined = int(self.row_balance.incoming)
        for upstream in self.spec.inputs:
            violations = 0
            sentences = []
            for join, count in zip(self.spec.joins, counts_by_join, strict=True):
                if count and upstream in (join.dataset, self.spec.source):
                    violations += count
                    sentences.append(fault.format(join=join))
            control = counted(check, violations, examined, " ".join(sentences))
            yield control.model_copy(update={"upstream": upstream})

    def _balance(self, column: str) -> Balance:
        by_cause = {cause: Decimal(totals[column]) for cause, totals in self._totals_by_cause.items()}
        incoming = by_cause.pop(_INCOMING, Decimal(0))
        kept = by_cause.pop(_KEPT, Decimal(0))
        return Balance(incoming=incoming, published=kept, filtered=sum(by_cause.values(), Decimal(0)))

    def _unmatched_rows(self) -> list[int]:
        """For each join, the rows that needed a match and found none."""
        all_totals = self._totals_by_cause.values()
        return [sum(totals.get(column) or 0 for totals in all_totals) for column in self._unmatched_columns]

    def _cardinality_violations(self) -> list[int]:
        """For each join, the rows that it repeats against its declaration."""
        joins = self.spec.joins
        types = self.resolved.types
        balance = self.row_balance
        # Left joins only add rows. If as many come out as went in, none was added, and no query is needed.
        adds_no_rows = balance.published + balance.filtered == balance.incoming
        if adds_no_rows and all(join.cardinality == "many_to_one" for join in joins):
            return [0] * len(joins)

        steps = rows(self.resolved.engine.sql(self._counts_after_each_join()))
        violations = []
        rows_before = int(balance.incoming)
        repeated_before: set[str] = set()
        for (join, repeated), step in zip(grain.repeated_by(self.spec, types), steps, strict=True):
            count = 0
            if not join.fans_out:
                count += step["rows"] - rows_before
            # Where an earlier join repeats rows by declaration, their matches are shared by right.
            follows_repeats = grain.partners(join, types) & repeated_before
            if join.cardinality in ("one_to_one", "one_to_many") and not follows_repeats:
                count += step["shared"]
            violations.append(count)
            rows_before = step["rows"]
            repeated_before = set(repeated)
        return violations

    @cached_property
    def _totals_by_cause(self) -> dict[int, dict[str, Any]]:
        """`_rows`, each `_amount_<n>` and each `_unmatched_<n>`, by `_cause`, from one query."""
        has_steps = bool(self.spec.joins or self._conditions)
        traced = self._incoming_rows()
        if has_steps:
            traced += f" UNION ALL {self._outgoing_rows()}"
        select = ["_cause", "count(*) AS _rows"]
        select += [f"{total(column)} AS {column}" for column in self._amount_columns.values()]
        select += [f"count_if({column}) AS {column}" for column in self._unmatched_columns]
        query = f"SELECT {', '.join(select)} FROM ({traced}) GROUP BY _cause"
        by_cause = {row["_cause"]: row for row in rows(self.resolved.engine.sql(query))}
        if by_cause and not has_steps:
            by_cause[_KEPT] = by_cause[_INCOMING]
        return by_cause

    # The queries.

    def _joined(self, join_count: int, *, numbered: bool = False) -> str:
        """A FROM clause: the source, with the first `join_count` joins as left joins.

        Each table gets `_match`, which is NULL where its join found nothing. If `numbered`, it is a row id.
        """
        match = "monotonically_increasing_id()" if numbered else "0"

        def table(alias: str) -> str:
            return f"(SELECT *, {match} AS _match FROM ({self.resolved.tables[alias]})) {quote(alias)}"

        clause = table(self.spec.alias)
        for join in self.spec.joins[:join_count]:
            clause += f" LEFT JOIN {table(join.alias)} ON {self.resolved.condition(join)}"
        return clause

    def _cause(self) -> str:
        if not self._conditions:
            return str(_KEPT)
        cases = [
            f"WHEN NOT coalesce({condition.sql}, false) THEN {index}"
            for index, condition in enumerate(self._conditions)
        ]
        return f"CASE {' '.join(cases)} ELSE {_KEPT} END"

    def _source_amounts(self) -> list[str]:
        source = quote(self.spec.alias)
        return [f"{source}.{quote(name)} AS {column}" for name, column in self._amount_columns.items()]

    def _incoming_rows(self) -> str:
        """Each source row before any join, in the columns of `_outgoing_rows`."""
        select = [f"{_INCOMING} AS _cause", *self._source_amounts()]
        select += [f"false AS {column}" for column in self._unmatched_columns]
        return f"SELECT {', '.join(select)} FROM {self._joined(0)}"

    def _outgoing_rows(self) -> str:
        """Each row after all joins, with its `_cause`, its amounts, and which joins left it unmatched."""
        fans_out = any(join.fans_out for join in self.spec.joins)
        source_row = f"{quote(self.spec.alias)}._match"
        select = [f"{self._cause()} AS _cause", *self._source_amounts(), *self._unmatched_flags(), source_row]
        joined = f"SELECT {', '.join(select)} FROM {self._joined(len(self.spec.joins), numbered=fans_out)}"
        if not fans_out:
            return f"SELECT * EXCEPT (_match) FROM ({joined})"
        # A row that a declared join fans out counts once, and is kept if any of its copies is.
        folded = ["min(_cause)"]
        folded += [f"max({column})" for column in (*self._amount_columns.values(), *self._unmatched_columns)]
        return f"SELECT {', '.join(folded)} FROM ({joined}) GROUP BY _match"

    def _unmatched_flags(self) -> Iterator[str]:
        """A row needs no match if a filter is false for it, or an earlier join dropped it."""
        # A filter on the columns of a missing match is NULL, which must not excuse the row.
        needs_match = [f"coalesce({sql}, true)" for sql in self.resolved.filters]
        for join, column in zip(self.spec.joins, self._unmatched_columns, strict=True):
            has_no_match = f"{quote(join.alias)}._match IS NULL"
            if join.unmatched == "fail":
                yield f"{all_of([has_no_match, *needs_match])} AS {column}"
            else:
                yield f"false AS {column}"
            if join.type == "inner":
                needs_match.append(f"NOT {has_no_match}")

    def _counts_after_each_join(self) -> str:
        """For each join: the `rows` after it, and how many have `shared` their match with another row."""
        steps = []
        for number, join in enumerate(self.spec.joins, 1):
            match = f"{quote(join.alias)}._match"
            counts = f"count(*) AS rows, count({match}) - count(DISTINCT {match}) AS shared"
            steps.append(f"SELECT {number} AS step, {counts} FROM {self._joined(number, numbered=True)}")
        return f"{' UNION ALL '.join(steps)} ORDER BY step"


def _keep_conditions(resolved: ResolvedSpec) -> Iterator[_KeepCondition]:
    for join in resolved.spec.joins:
        if join.type == "inner":
            yield _KeepCondition(
                check=f"loss.inner_join_to_{join.dataset}".replace(" ", "_"),
                description=f"the inner join to {join.dataset}",
                sql=f"{quote(join.alias)}._match IS NOT NULL",
            )
    for number, sql in enumerate(resolved.filters, 1):
        yield _KeepCondition(check=f"loss.filter_{number}", description=f"filter {number}", sql=sql)
