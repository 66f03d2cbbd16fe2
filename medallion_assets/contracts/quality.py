"""Quality rules. Each is one class, which says in SQL what a good row looks like."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from medallion_assets.contracts.base import Texts
from medallion_assets.contracts.rule_base import BaseRule, Bounded, ColumnRule, Keyed, RowRule, Types
from medallion_assets.contracts.sql import clock_reads, identifiers
from medallion_assets.contracts.sql.quoting import enclose, literal, quote, unless_it_raises
from resources.errors import UsageError

_VALUES_SHOWN = 20


def _boolean_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


_Value = Annotated[str, BeforeValidator(_boolean_as_text, json_schema_input_type=str | bool)]


class NotNull(Keyed):
    """The value is present. A NULL in any of the columns fails."""

    rule: Literal["not_null"]

    def holds(self, types: Types) -> str:
        return f"NOT ({self._any_null()})"

    def complaint(self) -> str:
        return "is empty"


class Unique(Keyed, RowRule):
    """No other row of the same delivery has this value. All rows that share one fail."""

    rule: Literal["unique"]

    def _test(self, types: Types) -> str:
        group = ", ".join(map(quote, ("_batch", *self.subject)))
        return f"if({self._any_null()}, NULL, count(*) OVER (PARTITION BY {group}) = 1)"

    def complaint(self) -> str:
        return "occurs more than once in its delivery"


class AcceptedValues(ColumnRule):
    """The value is in a list. Letter case counts."""

    rule: Literal["accepted_values"]
    values: tuple[_Value, ...] = Field(min_length=1, description="The values allowed.")

    def _test(self, types: Types) -> str:
        values = ", ".join(_typed(value, types[self.column]) for value in self.values)
        return f"{quote(self.column)} IN ({values})"

    def complaint(self) -> str:
        shown = list(self.values[:_VALUES_SHOWN])
        if len(self.values) > _VALUES_SHOWN:
            shown.append("…")
        return f"is not one of {', '.join(shown)}"


class Range(ColumnRule, Bounded):
    """The number, date or time lies within bounds, which are included."""

    rule: Literal["range"]
    min: str | None = Field(None, description="The lowest value allowed.")
    max: str | None = Field(None, description="The highest value allowed.")

    def _test(self, types: Types) -> str:
        value = quote(self.column)
        kind = types[self.column]
        bounds = {operator: str(bound) for operator, bound in self._bounds().items()}
        if kind == "string" and all(map(identifiers.is_number, bounds.values())):
            # As text, 9 would lie above 10.
            value = f"try_cast({value} AS DECIMAL(38,12))"
            kind = "decimal"
        tests = " AND ".join(
            f"{value} {operator} {_typed(bound, kind)}" for operator, bound in bounds.items()
        )
        return f"if({quote(self.column)} IS NULL, NULL, coalesce({tests}, false))"

    def complaint(self) -> str:
        return f"is not {self._within()}"


class Pattern(ColumnRule):
    """The whole value matches a Java regular expression."""

    rule: Literal["pattern"]
    pattern: str = Field(description="The regular expression.")

    def _test(self, types: Types) -> str:
        return f"{self._text} RLIKE " + literal(rf"\A(?:{self.pattern})\z")

    def complaint(self) -> str:
        return f"does not match {self.pattern}"


class Length(ColumnRule, Bounded):
    """The number of characters lies within bounds, which are included."""

    rule: Literal["length"]
    min: int | None = Field(None, ge=0, description="The fewest characters allowed.")
    max: int | None = Field(None, ge=0, description="The most characters allowed.")

    def _test(self, types: Types) -> str:
        return " AND ".join(
            f"length({self._text}) {operator} {bound}" for operator, bound in self._bounds().items()
        )

    def complaint(self) -> str:
        return f"has a length that is not {self._within()}"


class NotInFuture(ColumnRule):
    """The time is not after the row's load. A date is in the future once no time zone has reached it."""

    rule: Literal["not_in_future"]

    def _test(self, types: Types) -> str:
        # The first time zone is 14 hours ahead of UTC.
        lead = " + INTERVAL 14 HOURS" if types[self.column] == "date" else ""
        past = f"try_cast({quote(self.column)} AS TIMESTAMP) <= _ingested_at{lead}"
        return f"if({quote(self.column)} IS NULL, NULL, coalesce({past}, false))"

    def complaint(self) -> str:
        return "lies in the future"


class References(Keyed, RowRule):
    """The value occurs in another dataset, which is built first. All versions of an SCD2 table count."""

    rule: Literal["references"]
    table: str = Field(description="The other dataset's three-part name.")
    to: Texts = Field((), description="Its columns. Default: its primary keys, else the same names.")

    @property
    def marker(self) -> str:
        """The column that is set on rows that found their match."""
        return f"_found_{self.label}"

    def referenced(self, table_keys: tuple[str, ...]) -> tuple[str, ...]:
        """The columns that it looks in, given the other table's keys."""
        if self.to:
            return self.to
        if len(table_keys) == len(self.subject):
            return table_keys
        return self.subject

    def _test(self, types: Types) -> str:
        return f"if({self._any_null()}, NULL, {quote(self.marker)} IS NOT NULL)"

    def complaint(self) -> str:
        return f"has no match in {self.table}"


class RowCount(BaseRule, Bounded):
    """The delivery's number of rows lies within bounds, which are included. NULLs play no part.

    Unless it only warns, a failure refuses the file.
    """

    rule: Literal["row_count"]
    min: int | None = Field(None, ge=0, description="The fewest rows allowed.")
    max: int | None = Field(None, ge=0, description="The most rows allowed.")

    def allows(self, rows: int) -> bool:
        return (self.min or 0) <= rows and (self.max is None or rows <= self.max)

    def holds(self, types: Types) -> str:
        return "true"

    def complaint(self) -> str:
        return f"the number of rows is not {self._within()}"


class Expression(RowRule):
    """A SQL condition holds. `nulls` applies to the condition's result.

    A row on which it raises an error, such as a division by zero, fails. In Bronze, `current_date` and
    `now()` stand for the time of the row's load.
    """

    rule: Literal["expression"]
    sql: str = Field(description="A condition over the row's columns.")

    def _test(self, types: Types) -> str:
        _refuse_clock_text(self.sql, types)
        return enclose(clock_reads.at_moment(self.sql, "_ingested_at"))

    def holds(self, types: Types) -> str:
        return f"coalesce({self._unless_it_raises(types)}, false)"

    def raises(self, types: Types) -> str:
        return f"{self._unless_it_raises(types)} IS NULL"

    def _unless_it_raises(self, types: Types) -> str:
        return unless_it_raises(super().holds(types), never_null="_delivery_id")

    def complaint(self) -> str:
        return f"does not satisfy {self.sql}"


class Identifier(ColumnRule):
    """The value is a valid IBAN, BIC, LEI, ISIN, ISO 4217 currency or ISO 3166 two-letter country."""

    rule: Literal["iban", "bic", "lei", "isin", "currency", "country"]

    def _test(self, types: Types) -> str:
        return identifiers.VALID[self.rule](self._text)

    def complaint(self) -> str:
        kind = f"ISO {self.rule} code" if self.rule in ("currency", "country") else self.rule.upper()
        return f"is not a valid {kind}"


class Balanced(BaseRule):
    """In each group of a delivery, debits equal credits, or signed amounts sum to zero. NULL counts as zero.

    A group loads whole or not at all: when one of its rows is quarantined, the others are too.
    """

    over_groups: ClassVar[bool] = True

    rule: Literal["balanced"]
    group_by: Texts = Field((), description="The columns that make a group. Default: the whole delivery.")
    column: str | None = Field(None, description="A signed amount.")
    debit: str | None = Field(None, description="The debit column, in place of `column`.")
    credit: str | None = Field(None, description="The credit column, in place of `column`.")

    @model_validator(mode="after")
    def _has_amounts(self) -> Self:
        is_signed = self.column and not self.debit and not self.credit
        is_two_sided = self.debit and self.credit and not self.column
        if not (is_signed or is_two_sided):
            raise ValueError("this rule needs either column, or both debit and credit")
        return self

    @property
    def subject(self) -> tuple[str, ...]:
        return self.group_by

    @property
    def amounts(self) -> tuple[str, ...]:
        return tuple(name for name in (self.column, self.debit, self.credit) if name)

    @property
    def reads(self) -> tuple[str, ...]:
        return (*self.group_by, *self.amounts)

    def holds(self, types: Types) -> str:
        group = f"OVER (PARTITION BY {', '.join(map(quote, ('_batch', *self.group_by)))})"
        net = " - ".join(f"coalesce({quote(name)}, 0)" for name in self.amounts)
        return f"(sum({net}) {group} = 0 AND NOT bool_or(_unsound) {group})"

    def complaint(self) -> str:
        return "is in a group that does not balance, or that has a quarantined row"


def _typed(value: str, kind: str) -> str:
    """Numbers stay bare, so that 1.005 is not rounded to the column's scale before it is compared."""
    if kind == "string":
        return literal(value)
    if identifiers.is_number(value):
        return value
    cast = f"CAST({literal(value)} AS {kind})"
    _refuse_clock_text(cast, {})
    return cast


def _refuse_clock_text(sql: str, types: Types) -> None:
    """Validation did this too, but knew only the types that the YAML declares."""
    if fault := clock_reads.fault(sql, lambda column: types[column.parts[0].name]):
        raise UsageError(f"In the rule {sql}, {fault}")


# Every rule that a contract can name. A new one is entered here.
Rule = Annotated[
    NotNull
    | Unique
    | AcceptedValues
    | Range
    | Pattern
    | Length
    | NotInFuture
    | References
    | RowCount
    | Expression
    | Identifier
    | Balanced,
    Field(discriminator="rule"),
]
