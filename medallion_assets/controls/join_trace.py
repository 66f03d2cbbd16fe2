"""Where the source rows of a semantic spec go: through which join or filter each is lost or multiplied.

The Gold writer joins and filters as declared. Here every join keeps its left rows, and each row is given a
`_cause`: the index of the first inner join or filter that drops it, or `_KEPT`.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from certification.disclosures import RemovalKind
from certification.records import Balance
from medallion_assets.contracts import grain
from medallion_assets.contracts.sql.quoting import all_of, quote
from medallion_assets.controls.measurement import Control, RemovedRows, counted, warning
from medallion_assets.controls.table_money import TableMoney
from medallion_assets.lakehouse.checksums import total
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.engine import rows

# The two values of `_cause` that are no index. Each source row is also counted once as incoming.
_INCOMING = -2
_KEPT = -1


class _KeepCondition(NamedTuple):
    """An inner join or a filter, which drops each row for which `sql` is not true."""

    check: str
    kind: RemovalKind
    reason: str
    sql: str


class Loss(NamedTuple):
    """Rows that reach no Gold row, as the spec declares."""

    check: str
    removal: RemovedRows
    examined: int

    @property
    def control(self) -> Control:
        """It only informs, and always passes."""
        samples = [f"{name}: {amount}" for name, amount in self.removal.amounts.items()]
        control = counted(self.check, self.removal.rows, self.examined, self.removal.reason, samples)
        tolerance = Decimal(max(self.examined, self.removal.rows))
        return warning(control.model_copy(update={"tolerance": tolerance}))


class JoinTrace:
    """Accounts for every source row of a spec, and for its amounts."""

    def __init__(self, resolved: ResolvedSpec) -> None:
        self.resolved = resolved
        self.spec = resolved.spec
        self.money = TableMoney(resolved, self.spec.alias)
        self.fans_out = any(join.fans_out for join in self.spec.joins)
        self._unmatched_columns = [f"_unmatched_{index}" for index in range(len(self.spec.joins))]
        self._conditions = list(_keep_conditions(resolved))

    @property
    def kept(self) -> str:
        """A FROM clause for the rows that reach the measures."""
        return f"{self._joined(len(self.spec.joins))} WHERE {self._cause()} = {_KEPT}"

    @property
    def kept_with_row_ids(self) -> str:
        """As `kept`, with each table's row id in its `_match`."""
        return f"{self._joined(len(self.spec.joins), numbered=True)} WHERE {self._cause()} = {_KEPT}"

    def as_declared(self, *, numbered: bool = False) -> str:
        """A FROM clause with each join of its declared type, for the controls that count a second time."""
        clause = self._table(self.spec.alias, numbered=numbered)
        for join in self.spec.joins:
            clause += f" {join.type} JOIN {self._table(join.alias)} ON {self.resolved.condition(join)}"
        return clause

    @property
    def delivery_window(self) -> str:
        """SQL for a source row's business date, or else the month in which it was loaded, as text."""
        source = quote(self.spec.alias)
        columns = self.resolved.types[self.spec.alias]
        choices = []
        if "_business_date" in columns:
            choices.append(f"CAST({source}._business_date AS STRING)")
        if "_ingested_at" in columns:
            choices.append(f"date_format({source}._ingested_at, 'yyyy-MM')")
        choices.append("CAST(NULL AS STRING)")
        return f"coalesce({', '.join(choices)})"

    @property
    def kept_totals(self) -> list[dict[str, Any]]:
        """The `_rows` and each `_amount_<n>` that reach the measures, by `_window` and by currency."""
        return self._totals_of(_KEPT)

    @property
    def row_balance(self) -> Balance:
        return Balance(
            incoming=Decimal(self._rows_of(_INCOMING)),
            published=Decimal(self._rows_of(_KEPT)),
            filtered=Decimal(self._rows_of(*self._dropping_causes)),
        )

    @property
    def amount_balances(self) -> dict[str, Balance]:
        kept = self.money.sums(self.kept_totals)
        dropped = self.money.sums(self._totals_of(*self._dropping_causes))
        zero = Decimal(0)
        return {
            name: Balance(incoming=amount, published=kept.get(name, zero), filtered=dropped.get(name, zero))
            for name, amount in self.money.sums(self._totals_of(_INCOMING)).items()
        }

    @property
    def filtered_rows(self) -> int:
        """Those that the filters drop, as against the inner joins."""
        return sum(loss.removal.rows for loss in self.losses() if loss.removal.kind is RemovalKind.FILTERED)

    def losses(self) -> Iterator[Loss]:
        """The rows that each inner join and filter drops, with their amounts."""
        for cause, condition in enumerate(self._conditions):
            removal = RemovedRows(
                kind=condition.kind,
                rows=self._rows_of(cause),
                reason=condition.reason,
                amounts=self.money.sums(self._totals_of(cause)),
                upstream=self.spec.source,
            )
            yield Loss(condition.check, removal, self._rows_of(_INCOMING))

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
            parameters = {}
            for join, count in zip(self.spec.joins, counts_by_join, strict=True):
                if upstream not in (join.dataset, self.spec.source):
                    continue
                parameters[f"join.{join.alias}"] = (
                    f"{join.type}, {join.cardinality}, unmatched: {join.unmatched}"
                )
                if count:
                    violations += count
                    sentences.append(fault.format(join=join))
            control = counted(check, violations, examined, " ".join(sentences))
            yield control.model_copy(update={"upstream": upstream, "parameters": parameters})

    @property
    def _dropping_causes(self) -> range:
        return range(len(self._conditions))

    def _totals_of(self, *causes: int) -> list[dict[str, Any]]:
        return [row for row in self._totals if row["_cause"] in causes]

    def _rows_of(self, *causes: int) -> int:
        return sum(row["_rows"] for row in self._totals_of(*causes))

    def _unmatched_rows(self) -> list[int]:
        """For each join, the rows that needed a match and found none."""
        return [sum(row[column] for row in self._totals) for column in self._unmatched_columns]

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
    def _totals(self) -> list[dict[str, Any]]:
        """`_rows`, each `_amount_<n>` and each `_unmatched_<n>`, by `_cause`, `_window` and currency."""
        has_steps = bool(self.spec.joins or self._conditions)
        traced = self._incoming_rows()
        if has_steps:
            traced += f" UNION ALL {self._outgoing_rows()}"
        keys = ", ".join(["_cause", "_window", *self.money.currencies])
        select = [keys, "count(*) AS _rows"]
        select += [f"{total(column)} AS {column}" for column in self.money.amounts]
        select += [f"count_if({column}) AS {column}" for column in self._unmatched_columns]
        totals = rows(self.resolved.engine.sql(f"SELECT {', '.join(select)} FROM ({traced}) GROUP BY {keys}"))
        if not has_steps:
            totals += [row | {"_cause": _KEPT} for row in totals]
        return totals

    # The queries.

    def _table(self, alias: str, *, numbered: bool = False) -> str:
        """The table with `_match`, which is NULL where its join found nothing. If `numbered`, a row id."""
        match = "monotonically_increasing_id()" if numbered else "0"
        return f"(SELECT *, {match} AS _match FROM ({self.resolved.tables[alias]})) {quote(alias)}"

    def _joined(self, join_count: int, *, numbered: bool = False) -> str:
        """A FROM clause: the source, with the first `join_count` joins as left joins."""
        clause = self._table(self.spec.alias, numbered=numbered)
        for join in self.spec.joins[:join_count]:
            table = self._table(join.alias, numbered=numbered)
            clause += f" LEFT JOIN {table} ON {self.resolved.condition(join)}"
        return clause

    def _cause(self) -> str:
        if not self._conditions:
            return str(_KEPT)
        cases = [
            f"WHEN NOT coalesce({condition.sql}, false) THEN {index}"
            for index, condition in enumerate(self._conditions)
        ]
        return f"CASE {' '.join(cases)} ELSE {_KEPT} END"

    def _source_columns(self) -> dict[str, str]:
        return self.money.columns | {"_window": self.delivery_window}

    def _incoming_rows(self) -> str:
        """Each source row before any join, in the columns of `_outgoing_rows`."""
        select = [f"{_INCOMING} AS _cause"]
        select += [f"{sql} AS {name}" for name, sql in self._source_columns().items()]
        select += [f"false AS {column}" for column in self._unmatched_columns]
        return f"SELECT {', '.join(select)} FROM {self._joined(0)}"

    def _outgoing_rows(self) -> str:
        """Each row after all joins, with its `_cause`, its amounts, and which joins left it unmatched."""
        select = [f"{self._cause()} AS _cause"]
        select += [f"{sql} AS {name}" for name, sql in self._source_columns().items()]
        select += [*self._unmatched_flags(), f"{quote(self.spec.alias)}._match"]
        tables = self._joined(len(self.spec.joins), numbered=self.fans_out)
        joined = f"SELECT {', '.join(select)} FROM {tables}"
        if not self.fans_out:
            return f"SELECT * EXCEPT (_match) FROM ({joined})"
        # A row that a declared join fans out counts once, and is kept if any of its copies is.
        folded = ["min(_cause)", *self._source_columns()]
        folded += [f"max({column})" for column in self._unmatched_columns]
        source_row = ", ".join(["_match", *self._source_columns()])
        return f"SELECT {', '.join(folded)} FROM ({joined}) GROUP BY {source_row}"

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
                kind=RemovalKind.UNMATCHED,
                reason=f"Rows are dropped by the inner join to {join.dataset}.",
                sql=f"{quote(join.alias)}._match IS NOT NULL",
            )
    project = resolved.inputs.workspace.project
    for number, text in enumerate(resolved.spec.filters, 1):
        on_one_line = " ".join(project.redact(text).split())
        yield _KeepCondition(
            check=f"loss.filter_{number}",
            kind=RemovalKind.FILTERED,
            reason=f"Rows are dropped by filter {number}: {on_one_line}",
            sql=resolved.sql(text),
        )
