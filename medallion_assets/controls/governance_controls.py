"""The controls that are made once for a product, from its definition and its tables' settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import get_args

from medallion_assets.contracts.base import Classification, period
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.project import Project
from medallion_assets.controls.measurement import Control, counted
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import DataError
from resources.repository.snapshots import Snapshot

_LEVELS: tuple[str, ...] = get_args(Classification)
_NAMED = 4
_DELTA_DEFAULTS = {"delta.logRetentionDuration": "30 days", "delta.deletedFileRetentionDuration": "1 week"}


def governance_controls(workspace: Workspace, product: Product) -> list[Control]:
    project = workspace.project
    return [
        registration(project, product),
        routing(project, product),
        ownership(project, product),
        classification(project, product),
        access(project, product),
        retention(workspace, product),
        documentation(project, product),
    ]


def listed(check: str, faults: Sequence[str], examined: int) -> Control:
    """A control whose faults name only definitions, and so may stand in its detail."""
    rest = f"; and {len(faults) - _NAMED} more" if len(faults) > _NAMED else ""
    return counted(check, len(faults), examined, f"Found: {'; '.join(faults[:_NAMED])}{rest}.", faults)


def owners_of(project: Project, product: Product) -> list[str]:
    """Everyone who answers for one of the product's gates."""
    datasets = project.upstream(product.mart)
    return sorted({product.owner, *(dataset.owner for dataset in datasets if dataset.owner)})


def registration(project: Project, product: Product) -> Control:
    fields = project.shown_by(product)
    facts = {
        "purpose": (product.purpose or "").strip(),
        "owner": product.owner,
        "field to report": (*fields.dimensions, *fields.measures),
        "consumer": product.consumer.path,
    }
    faults = [f"the product has no {name}" for name, fact in facts.items() if not fact]
    return listed("registration.product", faults, len(facts))


def routing(project: Project, product: Product) -> Control:
    owners = owners_of(project, product)
    faults = [f"{owner} has no route" for owner in owners if not project.owners.route(owner)]
    return listed("operations.routing", faults, len(owners))


def ownership(project: Project, product: Product) -> Control:
    datasets = project.upstream(product.mart)
    facts = {"steward": product.steward, "domain": product.domain}
    faults = [f"the product has no {name}" for name, fact in facts.items() if not (fact or "").strip()]
    faults += [f"{dataset.name} has no owner" for dataset in datasets if not dataset.owner]
    return listed("governance.ownership", faults, len(facts) + len(datasets))


def classification(project: Project, product: Product) -> Control:
    own, fields = _level(product), _field_levels(project, product)
    faults = [] if own else ["the product has no classification"]
    faults += [
        f"{name} is {level}, but the product is {own}"
        for name, level in fields.items()
        if own and level and not _covers(own, level)
    ]
    return listed("governance.classification", faults, 1 + len(fields))


def access(project: Project, product: Product) -> Control:
    """Least privilege: no audience is shown a field above its clearance."""
    own, fields = _level(product), _field_levels(project, product)
    faults = []
    for name, audience in product.consumer.audiences.items():
        clearance, hidden = audience.clearance or own, {field.lower() for field in audience.hide}
        for field, stated in fields.items():
            level = stated or own
            if clearance and level and field not in hidden and not _covers(clearance, level):
                faults.append(f"{name} is cleared for {clearance} but sees {field}, which is {level}")
    return listed("governance.access", faults, len(product.consumer.audiences) * len(fields))


def retention(workspace: Workspace, product: Product) -> Control:
    check, datasets = "governance.retention", workspace.project.upstream(product.mart)
    if product.retention is None:
        return listed(check, ["the product states no retention"], 1)
    try:
        versions = {dataset.name: workspace.version(dataset.name) for dataset in datasets}
    except DataError as error:
        return Control(check=check, observed=None, detail=error.cause)
    if unbuilt := [name for name, version in versions.items() if version is None]:
        return Control(check=check, observed=None, detail=f"{unbuilt[0]} has not been built.")
    # A view holds no rows of its own.
    kept = {name: _kept(table.properties) for name, table in versions.items() if isinstance(table, Snapshot)}
    faults = [
        f"{name} keeps its versions for {time.days} days, not {product.retention}"
        for name, time in kept.items()
        if time < period(product.retention)
    ]
    return listed(check, faults, len(kept))


def documentation(project: Project, product: Product) -> Control:
    texts = dict(_descriptions(project, product))
    faults = [fault for fault, text in texts.items() if not (text or "").strip()]
    return listed("governance.documentation", faults, len(texts))


def _descriptions(project: Project, product: Product) -> Iterator[tuple[str, str | None]]:
    for dataset in project.upstream(product.mart):
        yield f"{dataset.name} has no description", dataset.description
    for measure in project.shown_by(product).measures:
        yield f"{measure.name} has no label or description", measure.label or measure.description


def _level(product: Product) -> str:
    return (product.classification or "").strip().lower()


def _field_levels(project: Project, product: Product) -> dict[str, str | None]:
    """Each reported field's own classification. Where mart and contract differ, the stricter counts."""
    report, mart = project.shown_by(product), project.mart_of(product).spec
    reported = (*report.dimensions, *report.measures)
    stated = [
        (field.name.lower(), field.classification)
        for field in (*reported, *mart.dimensions, *mart.measures)
        if field.classification
    ]
    strictest = dict(sorted(stated, key=lambda pair: _LEVELS.index(pair[1])))
    return {field.name.lower(): strictest.get(field.name.lower()) for field in reported}


def _covers(clearance: str, level: str) -> bool:
    """A product may have a classification of the bank's own, which can't be ranked against the others."""
    ranked = clearance in _LEVELS and level in _LEVELS
    return _LEVELS.index(clearance) >= _LEVELS.index(level) if ranked else clearance == level


def _kept(properties: Mapping[str, str]) -> timedelta:
    """A version is readable for as long as both its log and its files are kept."""
    return min(_interval(properties.get(key, default)) for key, default in _DELTA_DEFAULTS.items())


def _interval(text: str) -> timedelta:
    parts = re.findall(r"(?<![\d.-])(\d{1,7})\s+(week|day|hour|minute|second)", text.lower())
    return sum((timedelta(**{f"{unit}s": int(number)}) for number, unit in parts), timedelta())
