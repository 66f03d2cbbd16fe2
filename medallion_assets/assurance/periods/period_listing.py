"""A product's periods as JSON."""

from typing import Any

from certification.closings import PeriodOutcome, RevisionOutcome
from certification.values import document
from medallion_assets.assurance.periods.product_periods import ProductPeriods


def period_json(outcome: PeriodOutcome, periods: ProductPeriods) -> dict[str, Any]:
    revisions = [_revision_json(revision, periods) for revision in outcome.revisions]
    return {
        "period": outcome.period,
        "state": outcome.state.value,
        "revision": outcome.revision,
        "files": revisions[-1]["files"] if revisions else [],
        "changed": list(outcome.changed),
        "waiting": [document(signature) for signature in outcome.waiting],
        "revisions": revisions,
    }


def _revision_json(revision: RevisionOutcome, periods: ProductPeriods) -> dict[str, Any]:
    not_as_signed = [file for file in revision.files if periods.hash_at(file) != file.sha256]
    return {
        "revision": revision.number,
        "decision": revision.decision,
        "files": [str(periods.location(file)) for file in revision.files],
        "files_not_as_signed": [str(periods.location(file)) for file in not_as_signed],
        "signatures": [document(signature) for signature in revision.signatures],
    }
