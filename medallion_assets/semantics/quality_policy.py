"""The quality policy: all rules as one projection over the rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from medallion_assets.contracts.quality import NotNull, References, RowCount, Rule
from medallion_assets.contracts.sql.expressions import column_names
from medallion_assets.contracts.sql.quoting import all_of, any_of, literal, quote
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.sources.casts import REASONS, collected, reason
from resources.errors import DataError


class _Types(dict[str, str]):
    """Column types, in any letter case."""

    def __missing__(self, name: str) -> str:
        return next((kind for known, kind in self.items() if known.lower() == name.lower()), "string")


@dataclass(frozen=True)
class QualityPolicy:
    """The rules of a contract, with one for each column that must not be NULL."""

    rules: Sequence[Rule]
    types: Mapping[str, str]

    @classmethod
    def of(cls, rules: Iterable[Rule], required: Iterable[str], types: Mapping[str, str]) -> "QualityPolicy":
        implied = [NotNull(rule="not_null", column=name) for name in dict.fromkeys(required)]
        own = [rule for rule in rules if not isinstance(rule, RowCount) and rule not in implied]
        return cls([*implied, *own], _Types(types))

    def apply(self, rows: str, inputs: Inputs) -> str:
        """Adds `_ok_<n>` for each rule, and `_unsound` for rows that must not be published.

        `rows` needs `_reasons`, and `_batch`: its delivery, or NULL for a row that no rule is to judge.
        """
        joins = " ".join(
            self._lookup(n, r, inputs) for n, r in enumerate(self.rules) if isinstance(r, References)
        )
        failed = ["coalesce(size(_reasons) > 0, false)"]
        query = self._judged(f"SELECT * FROM ({rows}) given {joins}", failed, over_groups=False)
        if any(rule.over_groups for rule in self.rules):
            query = self._judged(
                f"SELECT *, {any_of(failed)} AS _unsound FROM ({query})", failed, over_groups=True
            )
            query = f"SELECT * EXCEPT (_unsound) FROM ({query})"
        return f"SELECT *, {any_of(failed)} AS _unsound FROM ({query})"

    @property
    def fatal(self) -> str:
        """Whether a row breaks a rule that rejects."""
        kept = (f"_ok_{n}" for n, rule in enumerate(self.rules) if rule.on_failure == "reject")
        return f"NOT {all_of(kept)}"

    @property
    def reasons(self) -> str:
        """Why a row is unsound: what the reader found, then each rule that it breaks."""
        given = f"coalesce(_reasons, CAST(array() AS {REASONS}))"
        found = []
        for index, rule in enumerate(self.rules):
            texts = [f"CAST({quote(name)} AS STRING)" for name in self.columns(rule)]
            value = texts[0] if len(texts) == 1 else f"concat_ws(', ', {', '.join(texts) or 'NULL'})"
            columns = ", ".join(self.columns(rule))
            # A value that could not be read is NULL too, and has its reason already.
            unread = f"exists({given}, r -> r.column IN (NULL, '', {literal(columns)}))"
            fresh = f"NOT coalesce({unread}, false)" if isinstance(rule, NotNull) else "true"
            why = f"{rule.complaint()} ({rule.label})"
            if rule.on_failure != "warn":
                found.append((all_of([f"NOT _ok_{index}", fresh]), reason(columns, value, why)))
        return f"concat({given}, {collected(found)})"

    def columns(self, rule: Rule) -> Sequence[str]:
        return sorted(column_names(rule.sql)) if rule.rule == "expression" else rule.subject

    def _judged(self, rows: str, failed: list[str], *, over_groups: bool) -> str:
        tests = ["*"]
        for index, rule in enumerate(self.rules):
            if rule.over_groups == over_groups:
                tests.append(f"if(_batch IS NULL, true, {rule.holds(self.types)}) AS _ok_{index}")
                failed += [f"NOT _ok_{index}"] * (rule.on_failure != "warn")
        return f"SELECT {', '.join(tests)} FROM ({rows})"

    def _lookup(self, index: int, rule: References, inputs: Inputs) -> str:
        name = rule.table.lower()
        if name not in inputs.versions:
            raise DataError(
                f"The rule {rule.label} looks in {name}, which has no data yet.", "Load that first."
            )
        other = inputs.workspace.project.datasets[name]
        keys = rule.to or (other.keys if len(other.keys) == len(rule.subject) else rule.subject)
        pairs = list(enumerate(zip(rule.subject, keys, strict=True)))
        wanted = (
            f"try_cast({quote(key)} AS {self.types[own]}) AS _key_{index}_{n}" for n, (own, key) in pairs
        )
        match = all_of(f"given.{quote(own)} = _key_{index}_{n}" for n, (own, _) in pairs)
        found = f"SELECT DISTINCT {', '.join(wanted)}, true AS {quote(rule.marker)}"
        return f"LEFT JOIN ({found} FROM ({inputs.rows(name, history=True)})) ON {match}"
