"""The controls that are made once for a product, from its definition and its tables' settings."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import get_args

from medallion_assets.contracts.base import Classification, period
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.controls.measurement import Control, listing_faults
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import DataError
from resources.repository.snapshots import Snapshot

# From the least strict to the strictest.
_LEVELS: tuple[str, ...] = get_args(Classification)
_DELTA_DEFAULTS = {"delta.logRetentionDuration": "30 days", "delta.deletedFileRetentionDuration": "1 week"}
_INTERVAL_PART = re.compile(r"(?<![\d.-])(\d{1,7})\s+(week|day|hour|minute|second)")


def governance_controls(workspace: Workspace, product: ProductSpec) -> list[Control]:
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


def owners_of(project: Project, product: ProductSpec) -> list[str]:
    """Everyone who answers for one of the product's gates."""
    datasets = project.lineage_of(product)
    return sorted({product.owner, *(dataset.owner for dataset in datasets if dataset.owner)})


def registration(project: Project, product: ProductSpec) -> Control:
    """Whether the product says what it is for, who owns it, what it shows and where."""
    model = project.shown_by(product)
    facts = {
        "purpose": (product.purpose or "").strip(),
        "owner": product.owner,
        "field to report": (*model.dimensions, *model.measures),
        "consumer": product.consumer.path,
    }
    faults = [f"the product has no {name}" for name, fact in facts.items() if not fact]
    return listing_faults("registration.product", faults, len(facts))


def routing(project: Project, product: ProductSpec) -> Control:
    """Whether an alert to each owner has somewhere to go."""
    owners = owners_of(project, product)
    faults = [f"{owner} has no route" for owner in owners if not project.owners.route(owner)]
    return listing_faults("operations.routing", faults, len(owners))


def ownership(project: Project, product: ProductSpec) -> Control:
    """Whether the product has a steward and a domain, and each of its datasets an owner."""
    datasets = project.lineage_of(product)
    facts = {"steward": product.steward, "domain": product.domain}
    faults = [f"the product has no {name}" for name, fact in facts.items() if _is_blank(fact)]
    faults += [f"{dataset.name} has no owner" for dataset in datasets if not dataset.owner]
    return listing_faults("governance.ownership", faults, len(facts) + len(datasets))


def classification(project: Project, product: ProductSpec) -> Control:
    """Whether the product is classified at least as strictly as each field that it shows."""
    product_level = _product_level(product)
    field_levels = _field_levels(project, product)
    faults = []
    if not product_level:
        faults.append("the product has no classification")
    else:
        for name, level in field_levels.items():
            if level and not _covers(product_level, level):
                faults.append(f"{name} is {level}, but the product is {product_level}")
    return listing_faults("governance.classification", faults, 1 + len(field_levels))


def access(project: Project, product: ProductSpec) -> Control:
    """Least privilege: no audience is shown a field above its clearance."""
    product_level = _product_level(product)
    field_levels = _field_levels(project, product)
    audiences = product.consumer.audiences
    faults = []
    for name, audience in audiences.items():
        clearance = audience.clearance or product_level
        hidden = {field.lower() for field in audience.hide}
        for field, field_level in field_levels.items():
            level = field_level or product_level
            if clearance and level and field not in hidden and not _covers(clearance, level):
                faults.append(f"{name} is cleared for {clearance} but sees {field}, which is {level}")
    return listing_faults("governance.access", faults, len(audiences) * len(field_levels))


def retention(workspace: Workspace, product: ProductSpec) -> Control:
    """Whether each table keeps its versions for as long as the product says."""
    check = "governance.retention"
    datasets = workspace.project.lineage_of(product)
    if product.retention is None:
        return listing_faults(check, ["the product states no retention"], 1)
    try:
        versions = {dataset.name: workspace.version(dataset.name) for dataset in datasets}
    except DataError as error:
        return Control(check=check, observed=None, detail=error.cause)
    unbuilt = [name for name, version in versions.items() if version is None]
    if unbuilt:
        return Control(check=check, observed=None, detail=f"{unbuilt[0]} has not been built.")
    # A view holds no rows of its own.
    tables = {name: version for name, version in versions.items() if isinstance(version, Snapshot)}
    faults = []
    for name, table in tables.items():
        kept_for = version_retention(table.properties)
        if kept_for < period(product.retention):
            faults.append(f"{name} keeps its versions for {kept_for.days} days, not {product.retention}")
    return listing_faults(check, faults, len(tables))


def documentation(project: Project, product: ProductSpec) -> Control:
    """Whether each dataset and each reported measure is described."""
    texts_by_fault = {}
    for dataset in project.lineage_of(product):
        texts_by_fault[f"{dataset.name} has no description"] = dataset.description
    for measure in project.shown_by(product).measures:
        texts_by_fault[f"{measure.name} has no label or description"] = measure.label or measure.description
    faults = [fault for fault, text in texts_by_fault.items() if _is_blank(text)]
    return listing_faults("governance.documentation", faults, len(texts_by_fault))


def _is_blank(text: str | None) -> bool:
    return not text or not text.strip()


def _product_level(product: ProductSpec) -> str:
    return (product.classification or "").strip().lower()


def _field_levels(project: Project, product: ProductSpec) -> dict[str, str | None]:
    """Each reported field's own classification. Where mart and contract differ, the stricter counts."""
    model = project.shown_by(product)
    mart = project.mart_of(product).figures
    reported = (*model.dimensions, *model.measures)
    strictest: dict[str, str] = {}
    for field in (*reported, *mart.dimensions, *mart.measures):
        name = field.name.lower()
        level = field.classification
        if level and (name not in strictest or _covers(level, strictest[name])):
            strictest[name] = level
    return {field.name.lower(): strictest.get(field.name.lower()) for field in reported}


def _covers(clearance: str, level: str) -> bool:
    """Whether `clearance` is at least as strict as `level`."""
    if clearance in _LEVELS and level in _LEVELS:
        return _LEVELS.index(clearance) >= _LEVELS.index(level)
    # A product may have a classification of the bank's own, which can't be ranked against the others.
    return clearance == level


def version_retention(properties: Mapping[str, str]) -> timedelta:
    """A version is readable for as long as both its log and its files are kept."""
    return min(_parse_interval(properties.get(key, default)) for key, default in _DELTA_DEFAULTS.items())


def file_retention(properties: Mapping[str, str]) -> timedelta:
    """For how long the table itself asks that its replaced files are kept. No time if it does not ask."""
    return _parse_interval(properties.get("delta.deletedFileRetentionDuration", ""))


def _parse_interval(text: str) -> timedelta:
    """Reads Delta's `interval 2 weeks 3 days`. A part that it can't read counts as no time."""
    length = timedelta()
    for number, unit in _INTERVAL_PART.findall(text.lower()):
        length += timedelta(**{f"{unit}s": int(number)})
    return length
