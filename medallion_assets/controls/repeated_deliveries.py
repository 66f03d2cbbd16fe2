"""`operations.idempotency`: whether a delivery counts more than once, although each count may be right."""

from collections import Counter
from collections.abc import Iterator

from medallion_assets.contracts.datasets import Bronze, Dataset, Silver
from medallion_assets.contracts.project import Project
from medallion_assets.controls.bronze_totals import DeliveryTotals, total_of
from medallion_assets.controls.measurement import Control, counted, some, warning
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState

_REPLACE = "Load such a file again with `assay files replace`."
_WITHDRAW = "Withdraw the copy with `assay files withdraw`."


def idempotency(project: Project, bronze: Bronze, tracker: TrackerState, totals: DeliveryTotals) -> Control:
    live = tracker.live
    compares_rows = counts_repeated_rows(project, bronze)
    receipts = Counter(entry.delivery_id for entry in tracker.entries if entry.status == "loaded")
    doubled = [
        each for each in live if total_of(totals, each, "_doubled") or _has_two_receipts(each, receipts)
    ]
    copies = dict(_copies(tracker)) if compares_rows else {}

    faults = []
    if doubled:
        faults.append(f"Applied more than once: {some([each.file for each in doubled])}. {_REPLACE}")
    if copies:
        pairs = [f"{copy.file} has the rows of {original.file}" for copy, original in copies.items()]
        faults.append(f"With no keys, the same rows count twice: {some(pairs)}. {_WITHDRAW}")
    failures = [f"{each.id} doubled {total_of(totals, each, '_doubled')}" for each in doubled]
    failures += [f"{copy.id} repeats {original.id}" for copy, original in copies.items()]

    control = counted("operations.idempotency", len({*doubled, *copies}), len(live), " ".join(faults))
    parameters = {"equal deliveries": "count twice" if compares_rows else "count once"}
    return warning(control).model_copy(update={"failures": tuple(failures), "parameters": parameters})


def counts_repeated_rows(project: Project, bronze: Bronze) -> bool:
    """Whether rows that are delivered twice would count twice: nothing tells them from new ones."""
    if bronze.keys or bronze.contract.delivery == "snapshot":
        return False
    readers = [dataset for dataset in project.datasets.values() if bronze.name in dataset.inputs]
    return not readers or not all(map(_counts_rows_once, readers))


def _counts_rows_once(reader: Dataset) -> bool:
    return isinstance(reader, Silver) and (bool(reader.keys) or reader.target.overlap == "once")


def _has_two_receipts(delivery: Delivery, receipts: Counter[str | None]) -> bool:
    rows_in_replays = sum(len(receipt.rows) for receipt in delivery.receipts)
    return receipts[delivery.id] > 1 or rows_in_replays > len(delivery.replayed)


def _copies(tracker: TrackerState) -> Iterator[tuple[Delivery, Delivery]]:
    """Each live delivery that has the rows and the business date of an earlier one, with that one."""
    first_with: dict[object, Delivery] = {}
    for delivery in tracker.live:
        if not delivery.rows:
            continue
        # As it loaded, and as it stands: rows may have been replayed in only one of the two.
        for digest in (delivery.receipts[0].digest, delivery.digest):
            original = first_with.setdefault((delivery.business_date, digest), delivery)
            if original is not delivery:
                yield delivery, original
