"""A file of bank statements, as a source of records: one for each booked entry, numbered from 1."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from medallion_assets.sources.files.batches import CellKind, HeadRow, Records, Source
from medallion_assets.sources.files.decoding import TextFile
from medallion_assets.sources.files.parsed_rows import Cell, ParsedRow, in_batches
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import ANOTHER_VERSION, HeldError, RejectedError, quoted
from medallion_assets.sources.statements import bai2, camt053, mt940
from medallion_assets.sources.statements.continuity import Facts, content_of
from medallion_assets.sources.statements.entries import BankStatement, BookedEntry, NotBooked
from resources.locations import Location

_FORMATS = {"camt053": camt053.FORMAT, "mt940": mt940.FORMAT, "bai2": bai2.FORMAT}
_KINDS = {"booking_date": CellKind.DATE, "value_date": CellKind.DATE, "amount": CellKind.NUMBER}


class _EntryTotals:
    """Of the statement that is being read."""

    def __init__(self) -> None:
        self.count = 0
        self.net = Decimal(0)
        self.hash = hashlib.sha256()
        self.hash_of_first = ""

    def add(self, entry: BookedEntry) -> None:
        self.count += 1
        self.net += entry.amount
        # The text is left out, since a second export may wrap it otherwise.
        self.hash.update(
            repr((entry.booking_date, entry.value_date, _plain(entry.amount), entry.reference)).encode()
        )
        self.hash_of_first = self.hash_of_first or self.hash.hexdigest()[:16]


class StatementSource(Source):
    """A statement is known for a repeat only at its end, so a file that holds one is read twice."""

    def __init__(self, file: Location, plan: ReadPlan) -> None:
        self._plan = plan
        self._format = _FORMATS[plan.format]
        self._text = TextFile(file, plan)
        self._repeats: set[int] = set()
        self._statements: list[Facts] = []
        self._not_booked = 0
        self.head = [HeadRow(0, 0, list(BookedEntry._fields))]

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        yield from in_batches(self._rows(), width, self._plan)
        if not self._statements:
            raise RejectedError(
                "The file holds no statement. Have it sent again, or correct the contract's format."
            )
        repeats = self._find_repeats()
        self.must_be_read_again = any(self._statements[index]["entries"] for index in repeats - self._repeats)
        self._repeats = repeats
        statements = [
            {**facts, "is_repeat": index in repeats} for index, facts in enumerate(self._statements)
        ]
        self.dialect = {"encoding": self._text.encoding, "gzip": self._text.is_gzip, "statements": statements}
        self.warnings = []
        if skipped := sum(1 for index in repeats if self._statements[index]["entries"]):
            self.warnings.append(
                f"Statements that were loaded before ({skipped:,}) count once, and were skipped."
            )
        if self._not_booked:
            self.warnings.append(f"Entries that are not booked ({self._not_booked:,}) were skipped.")

    def recount(self) -> int:
        return self._format.count_entries(self._text)

    def _rows(self) -> Iterator[ParsedRow]:
        self.passed = 0
        self._not_booked = 0
        self._statements = []
        totals = _EntryTotals()
        number = 0
        for parsed in self._format.parse(self._text, self._plan):
            if isinstance(parsed, BankStatement):
                self._statements.append(self._checked(parsed, totals))
                totals = _EntryTotals()
                continue
            number += 1
            if isinstance(parsed, NotBooked):
                self._not_booked += 1
                self.passed += 1
                continue
            totals.add(parsed)
            if len(self._statements) in self._repeats:
                self.passed += 1
            else:
                yield _as_row(number, parsed)

    def _checked(self, statement: BankStatement, totals: _EntryTotals) -> Facts:
        opening = statement.opening.amount
        closing = statement.closing.amount
        if self._format.ties_by_balances:
            assert opening is not None and closing is not None
            if opening + totals.net != closing:
                raise RejectedError(
                    f"The statement {quoted(statement.statement_id)}, number {len(self._statements) + 1} in "
                    f"the file, does not add up: it opens at '{opening:f}', its entries come to "
                    f"'{totals.net:f}', and it closes at '{closing:f}'. The file is incomplete or altered: "
                    "have it sent again."
                )
        return {
            "account": f"{''.join(statement.account.split()).upper()} {statement.currency}",
            "id": statement.statement_id,
            "opened": statement.opening.day,
            "opening": _plain(opening),
            "closed": statement.closing.day,
            "closing": _plain(closing),
            "entries": totals.count,
            "first": totals.hash_of_first,
            "hash": totals.hash.hexdigest()[:16],
        }

    def _find_repeats(self) -> set[int]:
        """The places of those that are loaded already. Another version of one of those holds the file."""
        feed = self._plan.feed
        accounts = {facts["account"] for facts in self._statements}
        loaded = [pair for account in accounts for pair in feed.statements.get(account, ())]
        known = {content_of(facts) for _, facts in loaded}
        in_this_file = set()
        repeats = set()
        for index, facts in enumerate(self._statements):
            own = (facts["id"], content_of(facts))
            if content_of(facts) in known or (own in in_this_file and facts["opening"] is not None):
                repeats.add(index)
            in_this_file.add(own)
        if not feed.is_overruled:
            new = [facts for index, facts in enumerate(self._statements) if index not in repeats]
            _refuse_overlaps(new, loaded)
        return repeats


def _refuse_overlaps(new: list[Facts], loaded: list[tuple[str, Facts]]) -> None:
    by_opening = defaultdict(list)
    for file, earlier in loaded:
        by_opening[earlier["account"], earlier["opening"]].append((file, earlier))
    closing_days = defaultdict(list)
    for facts in [*new, *(earlier for _, earlier in loaded)]:
        if facts["opening"] != facts["closing"]:
            closing_days[facts["account"], facts["closing"]].append(facts["closed"])
    for facts in new:
        start = (facts["account"], facts["opening"])
        for file, earlier in by_opening[start]:
            if _overlap(facts, earlier, closing_days[start]):
                raise HeldError(
                    f"Its statement {quoted(facts['id'])} of {facts['closed']} starts where one in "
                    f"{quoted(file)} does, {ANOTHER_VERSION}. If it corrects or includes that one, withdraw "
                    "the earlier file."
                )


def _overlap(one: Facts, other: Facts, closing_days: list[str]) -> bool:
    """Of two statements that open at one balance. On the `closing_days`, a statement led to that balance."""
    first, second = sorted((one, other), key=lambda facts: facts["closed"])
    if not (one["entries"] and other["entries"]) or first["closed"] < second["opened"]:
        return False
    if one["opening"] is None:  # Then nothing tells a day's second statement from a correction.
        return True
    if second["opened"] < first["closed"] < second["closed"] and second["opened"] < first["opened"]:
        return True  # One lies within the other.
    if one["first"] == other["first"] and one["closed"] != other["closed"]:
        return True
    # The second may well follow the first, if the balance stayed or came back.
    has_stayed = one["id"] != other["id"] and any(
        facts["opening"] == facts["closing"] for facts in (one, other)
    )
    has_come_back = any(first["closed"] <= day <= second["closed"] for day in closing_days)
    return not has_stayed and not has_come_back


def _plain(amount: Decimal | None) -> str | None:
    """One spelling for each value."""
    return None if amount is None else f"{amount.normalize() + 0:f}"


def _as_row(number: int, entry: BookedEntry) -> ParsedRow:
    texts = entry._asdict() | {"amount": f"{entry.amount:f}"}
    cells: list[Cell] = [
        (column, text, _KINDS.get(name, CellKind.TEXT), None)
        for column, (name, text) in enumerate(texts.items(), 1)
        if text
    ]
    return ParsedRow(number, cells)
