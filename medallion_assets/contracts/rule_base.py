"""What quality rules have in common. The rules themselves are in `quality`."""

from abc import abstractmethod
from collections.abc import Mapping
from decimal import Decimal
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from medallion_assets.contracts.base import Model, Name, Texts
from medallion_assets.contracts.sql.identifiers import is_number
from medallion_assets.contracts.sql.quoting import quote

Action = Literal["quarantine", "reject", "warn"]
Types = Mapping[str, str]


# The classes here have comments and no docstrings, because a docstring would show in the rules' reference.
class BaseRule(Model):
    # A rule over groups of rows is judged after the others, because a quarantined row breaks its group.
    over_groups: ClassVar[bool] = False

    rule: str
    name: Name | None = Field(
        None, description="Names the rule in reasons. Default: the rule and its column."
    )
    on_failure: Action = Field(
        "quarantine", description="Set the row aside, refuse the whole file, or load the row and warn."
    )

    @property
    def subject(self) -> tuple[str, ...]:
        """The columns that a failure is reported under."""
        return ()

    @property
    def reads(self) -> tuple[str, ...]:
        """The columns that a file must have for it."""
        return self.subject

    @property
    def label(self) -> str:
        return self.name or "_".join((self.rule, *self.subject))

    @abstractmethod
    def holds(self, types: Types) -> str:
        """SQL that is true or false for every row, and never NULL."""

    def raises(self, types: Types) -> str | None:
        """SQL for whether a row fails because the rule raises an error on it. None if it never does."""
        return None

    @abstractmethod
    def complaint(self) -> str:
        """What is wrong with a row that fails, to follow its column and value."""


# A rule that is NULL where its value is, and lets the contract say what that means.
class RowRule(BaseRule):
    nulls: Literal["pass", "fail"] = Field("pass", description="What a NULL does to this rule.")

    @abstractmethod
    def _test(self, types: Types) -> str:
        """SQL that is NULL where the value is."""

    def holds(self, types: Types) -> str:
        return f"coalesce({self._test(types)}, {self.nulls == 'pass'})"


# A rule about one column.
class ColumnRule(RowRule):
    column: str = Field(description="The column to test.")

    @property
    def subject(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def _text(self) -> str:
        return f"CAST({quote(self.column)} AS STRING)"


# For a rule with the keys `min` and `max`.
class Bounded(Model):
    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if not self._bounds():
            raise ValueError("this rule needs min, max or both")
        bounds = [str(bound) for bound in self._bounds().values()]
        if all(map(is_number, bounds)) and Decimal(bounds[0]) > Decimal(bounds[-1]):
            raise ValueError("min is above max, so no row could pass. Swap them")
        return self

    def _bounds(self) -> dict[str, object]:
        """Those that are given, by the operator that tests them."""
        bounds = {">=": getattr(self, "min"), "<=": getattr(self, "max")}  # noqa: B009 - subclasses type them
        return {operator: bound for operator, bound in bounds.items() if bound is not None}

    def _within(self) -> str:
        return " and ".join(f"{sign} {bound}" for sign, bound in self._bounds().items())


# A rule about one column or several.
class Keyed(BaseRule):
    column: str | None = Field(None, description="The column to test.")
    columns: Texts = Field((), description="Several columns, in place of `column`.")

    @model_validator(mode="after")
    def _has_columns(self) -> Self:
        if not self.subject:
            raise ValueError("this rule needs column or columns")
        return self

    @property
    def subject(self) -> tuple[str, ...]:
        return (self.column, *self.columns) if self.column else self.columns

    def _any_null(self) -> str:
        return " OR ".join(f"{quote(name)} IS NULL" for name in self.subject)
