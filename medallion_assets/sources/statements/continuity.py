"""Whether each account's statements follow each other with no gap. It needs only the receipts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from medallion_assets.lakehouse.deliveries import Delivery

Facts = Mapping[str, Any]
"""A statement as its file's receipt holds it."""


class StatementGap(NamedTuple):
    file: str
    day: str
    """That on which the statement after the gap closed."""
    fault: str


class _Filed(NamedTuple):
    file: str
    facts: Facts


def content_of(facts: Facts) -> tuple[object, ...]:
    """Equal for two exports of one statement, which may well differ in their ids."""
    return tuple(facts[key] for key in ("account", "opening", "closed", "closing", "hash"))


def gaps(deliveries: Iterable[Delivery]) -> list[StatementGap]:
    """Among the statements of these deliveries, in whatever order they came."""
    statements = list(_statements(deliveries))
    by_account = defaultdict(list)
    for statement in statements:
        if not statement.facts["is_repeat"]:
            by_account[statement.facts["account"]].append(statement)
    loaded = {content_of(each.facts) for account in by_account.values() for each in account}

    found = []
    for file, facts in statements:
        if content_of(facts) not in loaded:
            fault = (
                "was skipped as a repeat of one that is no longer loaded. Load its file again with "
                "`assay files replace`."
            )
            found.append(StatementGap(file, facts["closed"], fault))
    for account in by_account.values():
        found.extend(_breaks(account))
    return sorted(found, key=lambda gap: (gap.day, gap.file))


def _statements(deliveries: Iterable[Delivery]) -> Iterator[_Filed]:
    for delivery in deliveries:
        for facts in delivery.receipts[0].dialect.get("statements", ()):
            yield _Filed(delivery.file, facts)


def _breaks(account: list[_Filed]) -> Iterator[StatementGap]:
    fault = (
        "does not open where the account's statement before it closed. Have the missing one sent; or, if "
        "they overlap, withdraw one."
    )
    balance = None  # The first may open anywhere, and so may one after a statement with no closing balance.
    by_day = sorted(account, key=lambda each: each.facts["closed"])
    for day, of_the_day in groupby(by_day, key=lambda each: each.facts["closed"]):
        left = list(of_the_day)
        while left:
            following = _following(balance, left)
            left.remove(following)
            if balance is not None and following.facts["opening"] not in (None, balance):
                yield StatementGap(following.file, day, fault)
            balance = following.facts["closing"]


def _following(balance: str | None, statements: list[_Filed]) -> _Filed:
    """The next of one day's statements, which may have come in any order."""
    openings = Counter(each.facts["opening"] for each in statements)
    closings = Counter(each.facts["closing"] for each in statements)
    if balance not in openings:
        # The chain starts anew, where no other statement of the day leads.
        balance = next(iter(openings - closings or openings))
    candidates = [each for each in statements if each.facts["opening"] == balance]
    # One from which the day goes on comes before one at which it ends.
    return max(
        candidates, key=lambda each: (each.facts["closing"] == balance, each.facts["closing"] in openings)
    )
