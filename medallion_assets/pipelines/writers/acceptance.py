"""Why a delivery is rejected as a whole, and what is worth a warning where it is not."""

from collections.abc import Iterator

from certification.values import quantity
from medallion_assets.contracts.base import allowance
from medallion_assets.contracts.dataset_file import SourceContract
from medallion_assets.contracts.quality import RowCount
from medallion_assets.pipelines.writers.batch import RowCounts
from medallion_assets.sources.reading import Reading


def reading_fault(contract: SourceContract, reading: Reading) -> str | None:
    """Why its rows can't even be judged."""
    if reading.rejected:
        return reading.rejected
    read = reading.rows + reading.skipped
    if read != reading.recount:
        return f"It reads as {read} records but counts as {reading.recount}. Check its quotes and line ends."
    # Columns that start with an underscore are Assay's own, and never in the file.
    tested = {name.lower() for rule in contract.quality for name in rule.reads if not name.startswith("_")}
    if absent := tested - {name.lower() for name in reading.columns}:
        return f"It has no column {min(absent)}, which a quality rule tests. Correct the file or the rule."
    return None


def quality_fault(contract: SourceContract, counts: RowCounts) -> str | None:
    """Why none of its rows may load, once they have been judged."""
    for rule, count in counts.failures:
        if count and rule.on_failure == "reject":
            return f"{count:,} of its rows break the rule {rule.label}, which rejects the file."
    for broken in _broken_row_counts(contract, counts):
        if broken.on_failure != "warn":
            return f"It has {quantity(counts.judged, 'row')}, and {broken.complaint()}."
    failed = counts.rows["quarantined"]
    if failed and failed == counts.judged:
        return f"All of its {failed:,} rows fail." if failed > 1 else "Its only row fails."
    limit = contract.max_quarantined
    if limit is not None and failed > allowance(limit, counts.judged):
        return f"Of its {counts.judged:,} rows, {failed:,} failed, which is past max_quarantined ({limit})."
    return None


def quality_warnings(contract: SourceContract, counts: RowCounts) -> Iterator[str]:
    """Of a delivery that has no `quality_fault`."""
    for rule, count in counts.failures:
        if count and rule.on_failure == "warn":
            yield f"{quantity(count, 'row breaks', 'rows break')} the rule {rule.label}."
    for broken in _broken_row_counts(contract, counts):
        yield f"{broken.complaint()}."


def _broken_row_counts(contract: SourceContract, counts: RowCounts) -> list[RowCount]:
    return [
        rule for rule in contract.quality if isinstance(rule, RowCount) and not rule.allows(counts.judged)
    ]
