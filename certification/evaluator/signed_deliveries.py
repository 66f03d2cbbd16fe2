"""The deliveries that need two people's signatures, such as manual adjustments."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from certification.closings import DELIVERY_SIGNATORIES, DeliveryOutcome, DeliverySignature
from certification.decision import Finding
from certification.evaluator.case import Case, Defect
from certification.evaluator.codes import Code
from certification.evaluator.signatories import Signatories, one_for_each_person, reference
from certification.signatures import Statement
from certification.values import Tier


class DeliveryBook:
    """The signatures on deliveries that count."""

    def __init__(self, statements: Iterable[Statement[DeliverySignature]], signatories: Signatories) -> None:
        self._signatures: dict[tuple[str, str, str], list[Statement[DeliverySignature]]] = defaultdict(list)
        for statement in statements:
            if signatories.counts(statement):
                record = statement.record
                self._signatures[record.dataset, record.file, record.sha256].append(statement)

    def on(self, dataset: str, file: str, sha256: str) -> list[Statement[DeliverySignature]]:
        return one_for_each_person(self._signatures[dataset, file, sha256])


def outcomes(case: Case) -> tuple[DeliveryOutcome, ...]:
    book = DeliveryBook(case.statements(DeliverySignature), Signatories.of(case))
    return tuple(
        DeliveryOutcome(
            **dict(delivery),
            signatures=tuple(map(reference, book.on(delivery.dataset, delivery.file, delivery.sha256))),
        )
        for delivery in case.given.signoffs
    )


def unsigned(case: Case) -> Iterator[Finding]:
    """The load holds such a file. This finds one that came in while the contract did not ask."""
    gates = {gate.id: gate for gate in case.gates}
    for outcome in outcomes(case):
        if not outcome.is_signed:
            message = f"{outcome.file} is loaded, and two signatories have not signed it."
            defect = Defect(Code.DELIVERY_UNSIGNED, message, DELIVERY_SIGNATORIES, len(outcome.signatures))
            yield case.finding("governance.signoff", defect, tier=Tier.T2, gate=gates.get(outcome.gate))
