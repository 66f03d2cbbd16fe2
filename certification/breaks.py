"""The groups in which the two sides of a reconciliation differ. A group is known here only by its hash."""

from collections.abc import Mapping
from decimal import Decimal

from certification.values import Count, Name, Number, Quantity, Sha256, Timestamp, Unordered, Value

BREAKS_CHECK = "fidelity.breaks"
NO_CURRENCY = ""
"""In `sums`, for amounts that are no money or whose currency is not known."""


class Break(Value):
    """One group whose sides differ by more than the reconciliation's tolerance."""

    group: Name
    difference: Number
    """Left minus right."""


class BreakTotals(Value):
    """What a reconciliation found, in brief."""

    dataset: Name
    gate: Name | None = None
    """The gate that its breaks block. Absent if it only lies upstream, and the product does not list it."""
    count: Count
    sums: dict[str, Quantity] = {}
    """By currency. Each break counts with its size, so that opposite ones do not cancel out."""
    since: Timestamp | None = None
    """Since when the oldest has been a break without interruption."""
    artifact: Sha256
    """The measurement, which names the groups."""


class Breaks(BreakTotals):
    """What a reconciliation found, as the evaluator gets it."""

    listed: Unordered[Break] = ()
    """Fewer than `count` where there are very many. No exception covers one that is not listed."""


class BreaksOutcome(BreakTotals):
    """What a reconciliation found, as the decision states it."""

    covered: Unordered[Name] = ()
    """The groups whose break an exception covers."""


def sums_in_words(sums: Mapping[str, Decimal]) -> str:
    """Such as `1,250.00 EUR and 3.10 USD`."""
    return " and ".join(f"{total:,f} {currency}".strip() for currency, total in sorted(sums.items()))
