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
        return self.subject

    @property
    def label(self) -> str:
        return self.name or "_".join((self.rule, *self.subject))

    @abstractmethod
    def holds(self, types: Types) -> str:
        """SQL that is true or false for every row, and never NULL."""

    @abstractmethod
    def complaint(self) -> str: ...


class RowRule(BaseRule):
    nulls: Literal["pass", "fail"] = Field("pass", description="What a NULL does to this rule.")

    @abstractmethod
    def _test(self, types: Types) -> str:
        """SQL that is NULL where the value is."""

    def holds(self, types: Types) -> str:
        return f"coalesce({self._test(types)}, {self.nulls == 'pass'})"


class ColumnRule(RowRule):
    column: str = Field(description="The column to test.")

    @property
    def subject(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def _text(self) -> str:
        return f"CAST({quote(self.column)} AS STRING)"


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
        return {
            sign: v for sign, key in ((">=", "min"), ("<=", "max")) if (v := getattr(self, key)) is not None
        }

    def _within(self) -> str:
        return " and ".join(f"{sign} {bound}" for sign, bound in self._bounds().items())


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
