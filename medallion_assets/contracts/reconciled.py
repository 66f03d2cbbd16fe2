"""A reconciliation as a dataset: a Gold table with a row for each group of either side."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from certification.values import GateRole
from medallion_assets.contracts.base import Model, digest
from medallion_assets.contracts.datasets import Mart
from medallion_assets.contracts.reconcile_spec import ReconcileSpec, Side

AMOUNTS = ("left_amount", "right_amount", "difference")
RESULT_COLUMNS = (*AMOUNTS, "is_break")
"""Those that follow the `by` columns."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Reconciled(Mart):
    stage: ClassVar[str] = "gold"

    spec: ReconcileSpec

    @property
    def sides(self) -> dict[str, Side]:
        return {"left": self.spec.left, "right": self.spec.right}

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.spec.left.table, self.spec.right.table]))

    @property
    def sections(self) -> Mapping[str, Model]:
        return {"reconcile": self.spec}

    @cached_property
    def definition(self) -> str:
        return digest(self.spec.meaning("path"), self.keys)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(self.spec.left.by)

    @property
    def known_columns(self) -> list[str]:
        return [name.lower() for name in (*self.keys, *RESULT_COLUMNS)]

    @property
    def summed(self) -> tuple[str, ...]:
        return AMOUNTS

    @property
    def column_descriptions(self) -> Mapping[str, str | None]:
        return {
            "left_amount": f"The group's amount in {self.spec.left.table}.",
            "right_amount": f"The group's amount in {self.spec.right.table}.",
            "difference": "Left minus right.",
            "is_break": f"Whether the sides differ by more than {self.spec.tolerance:f}.",
        }

    @property
    def grain(self) -> str:
        return f"One row for each {', '.join(self.keys) or 'run'}."

    @property
    def allow_empty(self) -> bool:
        return False

    def balances(self, upstream: str) -> bool:
        """Each side has a balance of its own. What is about both is said on the left one's edge."""
        return upstream == self.spec.left.table

    def role_of(self, upstream: str) -> GateRole:
        return GateRole.RECONCILIATION_SIDE
