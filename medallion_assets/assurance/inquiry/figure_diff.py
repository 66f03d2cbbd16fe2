"""Which figures moved between two decisions, and the deliveries and definitions behind that."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from certification.values import quantity, short_hash
from medallion_assets.assurance.inquiry.past_decision import PastDecision, choose_decision
from medallion_assets.contracts.definition_texts import FileText
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.figure_moves import FigureMove, moved_figures, moved_totals
from medallion_assets.semantics.figures import LiveDelivery
from resources.errors import DataError


@dataclass(frozen=True)
class DeliveryCause:
    dataset: str
    change: str
    """`replaced`, `withdrawn`, `replayed` or `new`."""
    file: str
    sha256: str
    """Of the file that counts now, or of the one that was withdrawn."""
    rows: int
    reason: str = ""
    kind: str = "delivery"

    def in_words(self) -> str:
        verb = {"new": "is new", "replayed": "had rows replayed"}.get(self.change, f"was {self.change}")
        text = (
            f"{self.file} {verb} in {self.dataset} ({quantity(self.rows, 'row')}, {short_hash(self.sha256)})"
        )
        return f"{text}: {self.reason}" if self.reason else text


@dataclass(frozen=True)
class DefinitionCause:
    name: str
    change: str
    """`changed`, `new`, `gone`, or `rebuilt` for the table of another tool."""
    files: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    """Those that differ, each after a - or a +."""
    kind: str = "definition"

    def in_words(self) -> str:
        if self.change == "rebuilt":
            return f"{self.name} was built again by its own tool"
        verb = "has changed" if self.change == "changed" else f"is {self.change}"
        place = f", in {' and '.join(self.files)}" if self.files else ""
        return f"The definition of {self.name} {verb}{place}"


@dataclass(frozen=True)
class FigureDiff:
    before: PastDecision
    after: PastDecision
    period: str | None = None
    revision: int | None = None
    """That which was signed on `before`, if it was chosen for that."""

    @classmethod
    def of(
        cls, workspace: Workspace, product: str, older: str | None, newer: str | None, period: str | None
    ) -> "FigureDiff":
        """By default since the period's last revision, or else since the decision before."""
        later = choose_decision(workspace, product, newer, None).past
        outcome = later.period(period) if period else None
        name = outcome.period if outcome else None
        if older:
            return cls(later.numbered(older), later, name)
        if outcome and outcome.revisions:
            return cls(later.signed_on(outcome.revisions[-1]), later, name, outcome.revision)
        if later.stored.previous is None:
            cause = f"Decision {later.stored.sequence} of {product} has none before it to compare with."
            raise DataError(cause)
        return cls(later.numbered(later.stored.previous), later, name)

    @cached_property
    def figures(self) -> list[FigureMove]:
        return moved_figures(self.before.figures, self.after.figures, self.period)

    @cached_property
    def totals(self) -> list[FigureMove]:
        if not (self.before.figures.period and self.after.figures.period):
            return []
        return list(moved_totals(self.before.figures, self.after.figures, self.period))

    @cached_property
    def causes(self) -> list[DeliveryCause | DefinitionCause]:
        """All that differs upstream of the mart. New files come last, as most are of other periods."""
        causes: list[DeliveryCause | DefinitionCause] = [*self._definitions(), *self._deliveries()]
        return sorted(causes, key=lambda cause: isinstance(cause, DeliveryCause) and cause.change == "new")

    def report(self) -> dict[str, Any]:
        return {
            "product": self.after.product_name,
            "period": self.period,
            "revision": self.revision,
            "from": self.before.stored.sequence,
            "to": self.after.stored.sequence,
            "figures": [move.report() for move in self.figures],
            "totals": [move.report() for move in self.totals],
            "causes": [vars(cause) for cause in self.causes],
        }

    def _deliveries(self) -> Iterator[DeliveryCause]:
        old = self.before.figures.origins.deliveries
        new = self.after.figures.origins.deliveries
        for dataset in new | old:
            yield from self._of_dataset(dataset, old.get(dataset, {}), new.get(dataset, {}))

    def _of_dataset(
        self, dataset: str, old: dict[str, LiveDelivery], new: dict[str, LiveDelivery]
    ) -> Iterator[DeliveryCause]:
        retired = {delivery.file: key for key, delivery in old.items() if key not in new}
        for key, delivery in new.items():
            if key in old and old[key] != delivery:
                yield DeliveryCause(dataset, "replayed", *delivery, self._reasons.get((dataset, key), ""))
            elif key not in old and delivery.file in retired:
                reason = self._reasons.get((dataset, retired.pop(delivery.file)), "")
                yield DeliveryCause(dataset, "replaced", *delivery, reason)
            elif key not in old:
                yield DeliveryCause(dataset, "new", *delivery)
        for key in retired.values():
            yield DeliveryCause(dataset, "withdrawn", *old[key], self._reasons.get((dataset, key), ""))

    @cached_property
    def _reasons(self) -> dict[tuple[str, str | None], str]:
        """For the last correction of each delivery, by its dataset and its id."""
        listings = self.after.source_files
        return {(one.dataset, each.delivery_id): each.reason for one in listings for each in one.corrections}

    def _definitions(self) -> Iterator[DefinitionCause]:
        old = self.before.figures.origins
        new = self.after.figures.origins
        for name in new.definitions | old.definitions:
            if name not in old.definitions:
                yield DefinitionCause(name, "new")
            elif name not in new.definitions:
                yield DefinitionCause(name, "gone")
            elif old.definitions[name] != new.definitions[name]:
                yield _changed(name, self.before.texts_as_built(name), self.after.texts_as_built(name))
            elif not new.definitions[name] and old.tables[name] != new.tables[name]:
                yield DefinitionCause(name, "rebuilt")


def _changed(
    name: str, before: Sequence[FileText] | None, after: Sequence[FileText] | None
) -> DefinitionCause:
    if before is None or after is None:
        return DefinitionCause(name, "changed")
    old = {each.path: each.text for each in before}
    new = {each.path: each.text for each in after}
    files = [path for path in new | old if old.get(path) != new.get(path)]
    lines = []
    for path in files:
        compared = difflib.unified_diff(old.get(path, "").splitlines(), new.get(path, "").splitlines(), n=0)
        _old_name, _new_name, *hunks = [*compared] or ["", ""]
        lines += [line for line in hunks if not line.startswith("@@")]
    return DefinitionCause(name, "changed", tuple(files), tuple(lines))
