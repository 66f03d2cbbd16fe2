"""The quality policy: all rules as one projection over the rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from medallion_assets.contracts.quality import Expression, NotNull, References, RowCount, Rule, Unique
from medallion_assets.contracts.rule_base import RowRule
from medallion_assets.contracts.sql.expressions import column_names
from medallion_assets.contracts.sql.quoting import all_of, any_of, literal, quote
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.row_errors import values_as_text
from medallion_assets.sources.casts import REASONS, collected, reason
from resources.errors import DataError

_IS_UNREADABLE = "coalesce(size(_reasons) > 0, false)"
_READING_REASONS = f"coalesce(_reasons, CAST(array() AS {REASONS}))"


class _CaseInsensitiveTypes(dict[str, str]):
    """Column types by name, in any letter case. A column that is not known is taken for text."""

    def __missing__(self, name: str) -> str:
        for known, kind in self.items():
            if known.lower() == name.lower():
                return kind
        return "string"


@dataclass(frozen=True)
class DeleteColumns:
    """The columns that matter in a row that deletes its key, in lower case. Its others may be empty."""

    needed: frozenset[str]
    """The keys, and what places the row in time."""
    markers: frozenset[str]
    """Those that tell a delete from other rows."""


@dataclass(frozen=True)
class QualityPolicy:
    """The rules of a contract, with one for each column that must not be NULL."""

    rules: Sequence[Rule]
    types: Mapping[str, str]
    deletes: DeleteColumns | None = None
    """Set where rows can be deletes. A rule then passes over a delete that lacks a value for it."""

    @classmethod
    def of(
        cls,
        rules: Iterable[Rule],
        required: Iterable[str],
        types: Mapping[str, str],
        deletes: DeleteColumns | None = None,
    ) -> "QualityPolicy":
        """A `row_count` rule is left out, since it judges a delivery and no row."""
        implied = [NotNull(rule="not_null", column=name) for name in dict.fromkeys(required)]
        stated = [rule for rule in rules if not isinstance(rule, RowCount) and rule not in implied]
        return cls([*implied, *stated], _CaseInsensitiveTypes(types), deletes)

    def apply(self, rows: str, inputs: Inputs) -> str:
        """Judges each row, and drops none. The rows need:

        `_reasons`  why values could not be read or cast
        `_batch`    the row's delivery, which bounds the rules over groups; NULL if no rule is to judge it
        `_gone`     whether it is a delete, if the policy has `deletes`

        It adds:

        `_ok_<n>`   whether the row meets `rules[n]`
        `_unsound`  whether it is unreadable, or breaks a rule that does more than warn
        """
        looked_up = f"SELECT * FROM ({rows}) given {self._lookup_joins(inputs)}"
        query = self._with_results(looked_up, over_groups=False)
        failures = [_IS_UNREADABLE, *self._failures(over_groups=False)]
        if any(rule.over_groups for rule in self.rules):
            # A rule over groups may ask which rows have failed so far, so `_unsound` is worked out twice.
            query = self._with_results(_with_unsound(query, failures), over_groups=True)
            query = f"SELECT * EXCEPT (_unsound) FROM ({query})"
            failures += self._failures(over_groups=True)
        return _with_unsound(query, failures)

    @property
    def compares_rows(self) -> bool:
        """Whether a row's result can depend on the other rows of its delivery."""
        return any(rule.over_groups or isinstance(rule, Unique) for rule in self.rules)

    @property
    def fatal(self) -> str:
        """SQL on the rows of `apply`: whether a row breaks a rule that rejects."""
        results = [f"_ok_{index}" for index, rule in enumerate(self.rules) if rule.on_failure == "reject"]
        return f"NOT {all_of(results)}"

    @property
    def reasons(self) -> str:
        """SQL on the rows of `apply`: what the reader found wrong, then each rule that the row breaks."""
        broken = [
            self._condition_and_reason(index, rule)
            for index, rule in enumerate(self.rules)
            if rule.on_failure != "warn"
        ]
        return f"concat({_READING_REASONS}, {collected(broken)})"

    @property
    def spared_reasons(self) -> str:
        """SQL on rows with `_gone`: the rules that the row would break, were it not spared as a delete."""
        broken = []
        for rule in self.rules:
            if rule.on_failure == "warn":
                continue
            if isinstance(rule, Expression):
                broken.append((f"{self._spares(rule)} AND NOT {rule.holds(self.types)}", self._reason(rule)))
            elif isinstance(rule, NotNull) or (isinstance(rule, RowRule) and rule.nulls == "fail"):
                broken.append((self._spares(rule), self._reason(rule)))
        return collected(broken)

    def columns(self, rule: Rule) -> Sequence[str]:
        """The columns that the rule reads."""
        if rule.rule == "expression":
            return sorted(column_names(rule.sql))
        return rule.subject

    def _condition_and_reason(self, index: int, rule: Rule) -> tuple[str, str]:
        listed = ", ".join(self.columns(rule))
        is_new = "true"
        if isinstance(rule, NotNull):
            # A value that could not be read is NULL too, and has its reason already.
            was_unreadable = f"exists({_READING_REASONS}, r -> r.column IN (NULL, '', {literal(listed)}))"
            is_new = f"NOT coalesce({was_unreadable}, false)"
        return all_of([f"NOT _ok_{index}", is_new]), self._reason(rule)

    def _reason(self, rule: Rule) -> str:
        columns = self.columns(rule)
        listed = ", ".join(columns)
        values = values_as_text(columns)
        why = f"{rule.complaint()} ({rule.label})"
        if raises := rule.raises(self.types):
            error = f"makes the rule raise an error, such as a division by zero, and so {why}"
            return f"if({raises}, {reason(listed, values, error)}, {reason(listed, values, why)})"
        return reason(listed, values, why)

    def _spares(self, rule: Rule) -> str:
        """SQL for whether the row is a delete that leaves out a value which the rule reads."""
        if self.deletes is None or rule.over_groups:
            return "false"
        columns = [name.lower() for name in self.columns(rule)]
        # A condition that reads the delete marker was written with deletes in mind.
        if isinstance(rule, Expression) and self.deletes.markers.intersection(columns):
            return "false"
        is_empty = [f"{quote(name)} IS NULL" for name in columns if name not in self.deletes.needed]
        return f"(_gone AND {any_of(is_empty)})"

    def _with_results(self, rows: str, *, over_groups: bool) -> str:
        """Adds `_ok_<n>` for the rules over groups, or for those on single rows."""
        select = ["*"]
        for index, rule in enumerate(self.rules):
            if rule.over_groups == over_groups:
                is_exempt = f"_batch IS NULL OR {self._spares(rule)}"
                select.append(f"if({is_exempt}, true, {rule.holds(self.types)}) AS _ok_{index}")
        return f"SELECT {', '.join(select)} FROM ({rows})"

    def _failures(self, *, over_groups: bool) -> list[str]:
        """The conditions under which those rules make a row unsound."""
        return [
            f"NOT _ok_{index}"
            for index, rule in enumerate(self.rules)
            if rule.over_groups == over_groups and rule.on_failure != "warn"
        ]

    def _lookup_joins(self, inputs: Inputs) -> str:
        joins = []
        for index, rule in enumerate(self.rules):
            if isinstance(rule, References):
                joins.append(self._lookup_join(index, rule, inputs))
        return " ".join(joins)

    def _lookup_join(self, index: int, rule: References, inputs: Inputs) -> str:
        """A join that sets the rule's marker column on each row whose key is in the other table."""
        table = rule.table.lower()
        if table not in inputs.versions:
            cause = f"The rule {rule.label} looks in {table}, which has no data yet."
            raise DataError(cause, "Load that first.")
        referenced = rule.referenced(inputs.workspace.project.datasets[table].keys)
        keys = []
        matches = []
        for position, (column, other_column) in enumerate(zip(rule.subject, referenced, strict=True)):
            key = f"_key_{index}_{position}"
            keys.append(f"try_cast({quote(other_column)} AS {self.types[column]}) AS {key}")
            matches.append(f"given.{quote(column)} = {key}")
        select = f"{', '.join(keys)}, true AS {quote(rule.marker)}"
        known_keys = f"SELECT DISTINCT {select} FROM ({inputs.rows(table, history=True)})"
        return f"LEFT JOIN ({known_keys}) ON {all_of(matches)}"


def _with_unsound(rows: str, failures: Iterable[str]) -> str:
    return f"SELECT *, {any_of(failures)} AS _unsound FROM ({rows})"
