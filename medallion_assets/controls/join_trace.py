"""Where the source rows of a semantic spec go: through which join or filter each is lost or multiplied.

The stage joins and filters as declared. Here every join keeps its left rows, and each row is given a cause.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from certification.records import Balance
from medallion_assets.contracts import grain
from medallion_assets.contracts.sql.quoting import all_of, quote
from medallion_assets.controls.measurement import Control, counted, warning
from medallion_assets.lakehouse.checksums import money, total
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.engine import rows

_IN, _KEPT = -2, -1


@dataclass
class JoinTrace:
    resolved: ResolvedSpec

    def __post_init__(self) -> None:
        self.spec = spec = self.resolved.spec
        self.cash = money(self.resolved.types[spec.alias])
        inner = [
            (f"the inner join to {j.dataset}", f"{quote(j.alias)}._match IS NOT NULL")
            for j in spec.joins
            if j.type == "inner"
        ]
        filters = [(f"filter {number}", sql) for number, sql in enumerate(self.resolved.filters, 1)]
        self.hurdles = [*inner, *filters]

    @property
    def kept(self) -> str:
        """A FROM clause for the rows that reach the measures."""
        return f"{self._joined(len(self.spec.joins))} WHERE {self._cause} = {_KEPT}"

    @property
    def rows(self) -> Balance:
        return self._balance("_rows")

    @property
    def amounts(self) -> dict[str, Balance]:
        return {name: self._balance(f"_cash_{index}") for index, name in enumerate(self.cash)}

    def losses(self) -> Iterator[Control]:
        """The rows that each inner join and filter drops, with their amounts."""
        for index, (cause, _) in enumerate(self.hurdles):
            lost = self._causes.get(index, {})
            sums = [f"{name}: {lost.get(f'_cash_{n}', 0)}" for n, name in enumerate(self.cash)]
            found = counted(
                f"loss.{cause.removeprefix('the ').replace(' ', '_')}",
                lost.get("_rows", 0),
                int(self.rows.incoming),
                f"Rows are dropped by {cause}.",
                sums,
            )
            yield warning(found.model_copy(update={"tolerance": self.rows.incoming}))

    def controls(self) -> Iterator[Control]:
        """Cardinality and coverage: of each join on its own edge, and of all joins on the source's."""
        joins, examined = self.spec.joins, int(self.rows.incoming)
        unmatched = [
            sum(found.get(f"_unmatched_{n}") or 0 for found in self._causes.values())
            for n in range(len(joins))
        ]
        faults = {
            "fidelity.cardinality": (
                self._multiplied(),
                "The join to {0.dataset} is declared {0.cardinality}, but repeats rows.",
            ),
            "fidelity.coverage": (unmatched, "Rows find no match in the join to {0.dataset}."),
        }
        for check, (counts, sentence) in faults.items():
            for edge in self.spec.inputs:
                own = [
                    (j, n)
                    for j, n in zip(joins, counts, strict=True)
                    if n and edge in (j.dataset, self.spec.source)
                ]
                found = counted(
                    check, sum(n for _, n in own), examined, " ".join(sentence.format(j) for j, _ in own)
                )
                yield found.model_copy(update={"upstream": edge})

    @property
    def _cause(self) -> str:
        """The number of the first hurdle that a row does not take."""
        cases = "".join(
            f" WHEN NOT coalesce({sql}, false) THEN {n}" for n, (_, sql) in enumerate(self.hurdles)
        )
        return f"CASE{cases} ELSE {_KEPT} END" if cases else str(_KEPT)

    def _joined(self, count: int, *, numbered: bool = False) -> str:
        mark = "monotonically_increasing_id()" if numbered else "0"
        tables = {
            a: f"(SELECT *, {mark} AS _match FROM ({sql})) {quote(a)}"
            for a, sql in self.resolved.tables.items()
        }
        joins = (
            f" LEFT JOIN {tables[j.alias]} ON {self.resolved.condition(j)}" for j in self.spec.joins[:count]
        )
        return tables[self.spec.alias] + "".join(joins)

    def _unmatched(self) -> Iterator[str]:
        """A row needs no match if a filter is false for it, or an earlier join dropped it."""
        wanted = [f"coalesce({sql}, true)" for sql in self.resolved.filters]
        for join in self.spec.joins:
            lonely = f"{quote(join.alias)}._match IS NULL"
            yield all_of([lonely, *wanted]) if join.unmatched == "fail" else "false"
            wanted += [f"NOT {lonely}"] * (join.type == "inner")

    @cached_property
    def _causes(self) -> dict[int, dict[str, Any]]:
        source, fans_out = quote(self.spec.alias), any(join.fans_out for join in self.spec.joins)
        cash = [f"{source}.{quote(name)} AS _cash_{n}" for n, name in enumerate(self.cash)]
        lonely = [f"{sql} AS _unmatched_{n}" for n, sql in enumerate(self._unmatched())]
        fields = [each.rpartition(" AS ")[2] for each in (*cash, *lonely)]
        blank = [f"false AS _unmatched_{n}" for n in range(len(lonely))]
        query = f"SELECT {', '.join([f'{_IN} AS _cause', *cash, *blank])} FROM {self._joined(0)}"
        if self.spec.joins or self.hurdles:
            select = ", ".join([f"{self._cause} AS _cause", *cash, *lonely, f"{source}._match"])
            joined = f"SELECT {select} FROM {self._joined(len(self.spec.joins), numbered=fans_out)}"
            # A row that a declared join fans out is kept if any of its copies is.
            once = ", ".join(["min(_cause)", *(f"max({name})" for name in fields)])
            query += (
                f" UNION ALL SELECT {once} FROM ({joined}) GROUP BY _match"
                if fans_out
                else f" UNION ALL SELECT * EXCEPT (_match) FROM ({joined})"
            )
        sums = [f"{total(name) if 'cash' in name else f'count_if({name})'} AS {name}" for name in fields]
        found = rows(
            self.resolved.engine.sql(
                f"SELECT {', '.join(['_cause, count(*) AS _rows', *sums])} FROM ({query}) GROUP BY _cause"
            )
        )
        causes = {row["_cause"]: row for row in found}
        return causes if self.spec.joins or self.hurdles or not causes else causes | {_KEPT: causes[_IN]}

    def _balance(self, field: str) -> Balance:
        found = {cause: Decimal(row[field]) for cause, row in self._causes.items()}
        incoming, kept = found.pop(_IN, Decimal(0)), found.pop(_KEPT, Decimal(0))
        return Balance(incoming=incoming, published=kept, filtered=sum(found.values(), Decimal(0)))

    def _multiplied(self) -> list[int]:
        """For each join, the rows too many. Left joins only add rows, so an even total clears them all."""
        joins, rows_out = self.spec.joins, self.rows.published + self.rows.filtered
        if rows_out == self.rows.incoming and all(join.cardinality == "many_to_one" for join in joins):
            return [0] * len(joins)
        steps = (
            f"""SELECT {n} AS step, count(*) AS rows,
            count({quote(j.alias)}._match) - count(DISTINCT {quote(j.alias)}._match) AS shared
            FROM {self._joined(n, numbered=True)}"""
            for n, j in enumerate(joins, 1)
        )
        found = rows(self.resolved.engine.sql(" UNION ALL ".join(steps) + " ORDER BY step"))
        faults, before, repeats_before = [], int(self.rows.incoming), dict[str, Any]()
        for (join, repeats), step in zip(
            grain.repeated_by(self.spec, self.resolved.types), found, strict=True
        ):
            # Where an earlier join repeats rows by declaration, their matches are shared by right.
            exclusive = (
                join.cardinality.startswith("one")
                and not grain.partners(join, self.resolved.types) & repeats_before.keys()
            )
            faults.append(
                (0 if join.fans_out else step["rows"] - before) + (step["shared"] if exclusive else 0)
            )
            before, repeats_before = step["rows"], repeats
        return faults
