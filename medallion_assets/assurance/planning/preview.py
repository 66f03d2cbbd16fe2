"""Builds two sets of definitions on one project's data, and holds their reports against each other."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from medallion_assets.assurance.governance.signed_files import Governance, registry_changes, registry_of
from medallion_assets.assurance.periods.product_periods import ProductPeriods
from medallion_assets.assurance.planning.lapses import LapsingApproval, lapsing_approvals
from medallion_assets.assurance.planning.planned_report import PlannedReport
from medallion_assets.assurance.planning.scratch import ScratchBuild, ScratchWorkspace, is_read_otherwise
from medallion_assets.contracts.bound_keys import can_change_a_result
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.figure_moves import NOTHING, FigureMove, moved_figures, moved_totals
from medallion_assets.semantics.report import Report
from resources.engine import explained
from resources.errors import UnavailableError
from resources.locations import Location


@dataclass
class Preview:
    """Moves are by product."""

    built: list[str] = field(default_factory=list)
    figures: dict[str, list[FigureMove]] = field(default_factory=dict)
    totals: dict[str, list[FigureMove]] = field(default_factory=dict)
    cells: dict[str, list[FigureMove]] = field(default_factory=dict)
    """Of templates."""
    audiences: list[tuple[str, str]] = field(default_factory=list)
    """Each product and audience whose file would list other figures, by a change to its consumer."""
    periods: list[tuple[str, str]] = field(default_factory=list)
    """Each product and closed period that would be due for restatement."""
    approvals: list[LapsingApproval] = field(default_factory=list)
    registry: list[str] = field(default_factory=list)
    """What `assay register` would have to pin."""
    failures: dict[str, str] = field(default_factory=dict)
    """Why a dataset or a report can't be made. No figure behind it is known."""
    warnings: list[str] = field(default_factory=list)

    @property
    def is_neutral(self) -> bool:
        """Whether it is known that no figure moves."""
        moves = (*self.figures.values(), *self.totals.values(), *self.cells.values())
        return not any((*moves, self.failures, self.audiences, self.periods))

    def report(self) -> dict[str, Any]:
        return {
            "figures": _listed(self.figures),
            "approvals": [vars(approval) for approval in self.approvals],
            "totals": _listed(self.totals),
            "cells": _listed(self.cells),
            "audiences": [{"product": product, "audience": name} for product, name in self.audiences],
            "periods": [{"product": product, "period": period} for product, period in self.periods],
            "registry": self.registry,
            "built": self.built,
            "failures": [{"name": name, "cause": cause} for name, cause in self.failures.items()],
            "warnings": self.warnings,
        }


def _listed(moves: dict[str, list[FigureMove]]) -> list[dict[str, Any]]:
    return [{"product": product} | move.report() for product, found in moves.items() for move in found]


def preview(checkout: Project, against: Project) -> Preview:
    """Both sides are built from the same Bronze versions, so a run that is outstanding moves no figure."""
    lender = Workspace(against, read_only=True)
    with TemporaryDirectory(prefix="assay-plan-") as name:
        folder = Location.of(Path(name).resolve())
        before = ScratchBuild(against, lender, folder / "before")
        after = ScratchBuild(checkout, before.workspace, folder / "after")

        # The checkout may name the same lakehouse, or none that is there. Only its records are wanted.
        own_files = ScratchWorkspace(checkout, folder=folder / "own", lender=Workspace(checkout))
        found = Preview(approvals=list(lapsing_approvals(lender, own_files)))
        if pinned := Governance.read(own_files).registry:
            found.registry = list(registry_changes(pinned, registry_of(checkout)))
        if not Inputs.latest(lender, list(against.datasets)).pins:
            found.warnings.append(
                "The project in --against has no table yet. Are the two the right way round?"
            )
        if _result_settings(checkout) != _result_settings(against):
            found.warnings.append(
                "Spark's SQL settings change. Only `assay run --rebuild` shows what that does."
            )

        products = [
            name for name in {**against.products, **checkout.products} if _may_move(against, checkout, name)
        ]
        needed = {name for product in products for name in _needs(checkout, product)}
        # Also what only the checkout reads, so that it can borrow that.
        _provide(before, needed.union(*(_needs(against, product) for product in products)))
        _provide(after, needed)
        found.built = after.built
        found.failures = dict(after.failures)
        found.warnings += [
            f"{name} can't be built as things are: {why}" for name, why in before.failures.items()
        ]
        found.warnings += after.warnings
        for product in products:
            _compare(found, product, before, after, lender)
        return found


def _result_settings(project: Project) -> dict[str, object]:
    return {key: value for key, value in project.settings.engine.conf.items() if can_change_a_result(key)}


def _needs(project: Project, name: str) -> list[str]:
    product = project.products.get(name)
    return [dataset.name for dataset in project.needed_by(product)] if product else []


def _may_move(before: Project, after: Project, name: str) -> bool:
    if name not in before.products or name not in after.products:
        return True
    old = Report(Workspace(before), before.products[name])
    new = Report(Workspace(after), after.products[name])
    if old.definition != new.definition:
        return True
    needed = _needs(after, name)
    return any(each not in before.datasets or is_read_otherwise(before, after, each) for each in needed)


def _provide(build: ScratchBuild, names: set[str]) -> None:
    project = build.workspace.project
    for dataset in project.upstream(*(names & project.datasets.keys()), lookups=True):
        build.provide(dataset)


def _compare(found: Preview, name: str, before: ScratchBuild, after: ScratchBuild, lender: Workspace) -> None:
    old_product = before.workspace.project.products.get(name)
    product = after.workspace.project.products.get(name)
    if product and after.failures.keys() & set(_needs(after.workspace.project, name)):
        return
    try:
        old = PlannedReport.of(before.workspace, old_product) if old_product else None
        new = PlannedReport.of(after.workspace, product) if product else None
        if product and new is None:
            found.failures[name] = f"{product.mart} has no data to be built from."
            return
        found.cells[name] = moved_figures(old.cells() if old else NOTHING, new.cells() if new else NOTHING)
        found.warnings += new.faults() if new else ()
        if old and new and _visible(old.totals.report.product) != _visible(new.totals.report.product):
            found.warnings.append(f"{name} changes which rows or totals its files show, or to whom.")
            found.audiences += [(name, audience) for audience in _with_other_figures(old, new)]
    except Exception as error:
        known = explained(error, "Its figures can't be worked out")
        if known is None or isinstance(known, UnavailableError):
            raise
        found.failures[name] = after.workspace.project.redact(known.cause)
        return

    old_figures = old.figures if old else NOTHING
    new_figures = new.figures if new else NOTHING
    found.figures[name] = moved_figures(old_figures, new_figures)
    if old_figures.period and new_figures.period:
        found.totals[name] = list(moved_totals(old_figures, new_figures))
    if old_product and product:
        book = ProductPeriods.read(lender, old_product).book
        for period in book.signed_periods:
            closed = book.closed(period)
            if closed and closed[-1].changes(new_figures.hashes(period)):
                found.periods.append((name, period))


def _with_other_figures(old: PlannedReport, new: PlannedReport) -> list[str]:
    before = old.selections()
    return [name for name, listed in new.selections().items() if before.get(name, listed) != listed]


def _visible(product: ProductSpec) -> dict[str, object]:
    return product.consumer.meaning("path", "template", "managed")
