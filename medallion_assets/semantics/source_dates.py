"""The business dates that a version of a mart stands on."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from resources.errors import DataError

# The header of their table in a workbook.
DATES_HEADER = ("Source", "Business dates")


def business_dates(inputs: Inputs, mart: str) -> dict[str, str | None]:
    """For each dated source, the date or the range of dates of its live deliveries, as the mart saw them.

    It is None where a version between the source and the mart is gone.
    """
    workspace = inputs.workspace
    days: dict[str, set[date]] = defaultdict(set)
    for name, version in versions_behind(inputs, mart):
        dataset = workspace.project.datasets[name]
        if isinstance(dataset, Bronze):
            live = Inputs(workspace, {name: version}).tracker(dataset).live
            days[name] |= {delivery.business_date for delivery in live if delivery.business_date}

    dates: dict[str, str | None] = {}
    for source in workspace.project.upstream(mart):
        if found := days.get(source.name):
            first = min(found)
            last = max(found)
            dates[source.name] = str(first) if first == last else f"{first} to {last}"
        elif source.name not in days and isinstance(source, Bronze) and source.contract.as_of:
            dates[source.name] = None
    return dates


def versions_behind(inputs: Inputs, mart: str) -> Iterator[tuple[str, Version]]:
    """Follows the stamps. Two ways to one source may have seen different versions of it."""
    workspace = inputs.workspace
    seen = set()
    waiting = [(mart, inputs.versions[mart])]
    while waiting:
        name, version = waiting.pop()
        yield name, version
        pins = version.stamp.inputs if version.stamp else {}
        for earlier in workspace.project.datasets[name].inputs:
            if earlier in pins and (earlier, pins[earlier]) not in seen:
                seen.add((earlier, pins[earlier]))
                with suppress(DataError):
                    waiting.append((earlier, workspace.pinned(earlier, pins[earlier])))
