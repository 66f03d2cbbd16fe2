"""The figures of the month-end example, worked out from its landing files alone.

It imports nothing of Assay or of the generator. Each report is a list of rows, in the order of its file.
"""

import csv
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal
from itertools import pairwise

CENT = Decimal("0.01")
ACCOUNTS = {
    "mortgage": "1410",
    "BAU": "1410",
    "consumer": "1420",
    "RAT": "1420",
    "business": "1430",
    "INV": "1430",
}


@dataclass
class BookedLoan:
    month_end: date
    key: tuple[str, str]
    customer: str
    account: str
    currency: str
    principal: Decimal
    days_late: int
    collateral_id: str
    is_written_off: bool
    segment: str = ""
    exposure: Decimal = Decimal(0)
    collateral: Decimal = Decimal(0)

    @property
    def arrears(self):
        for limit, bucket in ((0, "0 days"), (30, "1-30 days"), (90, "31-90 days")):
            if self.days_late <= limit:
                return bucket
        return "over 90 days"


def grouped(loans, attribute):
    """In the order of the attribute's values."""
    groups = defaultdict(list)
    for loan in loans:
        groups[getattr(loan, attribute)].append(loan)
    return dict(sorted(groups.items()))


def exposure(loans):
    return sum(loan.exposure for loan in loans)


def secured(loans):
    return sum(min(loan.exposure, loan.collateral) for loan in loans)


def borrowers(loans):
    return len({loan.customer for loan in loans})


def share(part, whole):
    return (part / whole).quantize(Decimal("0.0001"), ROUND_HALF_UP)


def german_date(text):
    day, month, year = map(int, text.split("."))
    return date(year, month, day)


class ByHand:
    def __init__(self, root):
        self._landing = root / "landing"
        self.rates = {
            (date.fromisoformat(row["rate_date"]), row["currency"]): Decimal(row["rate"])
            for _, row in self._rows("fx_rates")
        }
        self.loans = [*self._core_a(), *self._core_b()]
        self.live = [loan for loan in self.loans if not loan.is_written_off]
        segments = {(day, row["customer_id"]): row["segment"] for day, row in self._rows("customers")}
        for loan in self.live:
            loan.segment = segments[loan.month_end, loan.customer]
            loan.exposure = self._in_euros(loan, loan.month_end)
        self.months = grouped(self.live, "month_end")
        self.latest = max(self.months)
        self._share_out_collateral()

    def exposure_report(self):
        def figures(loans):
            return borrowers(loans), exposure(loans), secured(loans), share(secured(loans), exposure(loans))

        rows = []
        for day, of_month in reversed(self.months.items()):
            for segment, of_segment in grouped(of_month, "segment").items():
                for bucket, loans in grouped(of_segment, "arrears").items():
                    rows.append((day, segment, bucket, *figures(loans)))
                rows.append((day, segment, None, *figures(of_segment)))
            rows.append((day, None, None, *figures(of_month)))
        return rows

    def movement_report(self):
        rows = []
        for before, day in pairwise(self.months):
            opening = grouped(self.months[before], "currency")
            closing = grouped(self.months[day], "currency")
            for currency in sorted({*opening, *closing}):
                rows.append((day, currency, *self._movement(opening[currency], closing[currency], day)))
            rows.append((day, None, *self._movement(self.months[before], self.months[day], day)))
        return rows

    def top_20_report(self):
        """The twenty, and then their total, the others' total and that of all."""

        def figures(customers):
            loans = [loan for of_customer in customers for loan in of_customer]
            collateral = sum((loan.collateral for loan in loans), Decimal(0))
            return len(loans), exposure(loans), collateral, share(collateral, exposure(loans))

        ranked = sorted(grouped(self.months[self.latest], "customer").values(), key=exposure, reverse=True)
        rows = [(self.latest, own[0].customer, own[0].segment, *figures([own])) for own in ranked[:20]]
        return rows + [(None, None, None, *figures(part)) for part in (ranked[:20], ranked[20:], ranked)]

    def form(self):
        """By cell."""
        book = self.months[self.latest]
        segments = grouped(book, "segment")
        cells = {"C3": self.latest}
        for row, loans in enumerate(
            [segments["retail"], segments["sme"], segments["corporate"], book], start=6
        ):
            cells[f"C{row}"] = exposure(loans)
            cells[f"D{row}"] = exposure(loan for loan in loans if loan.days_late > 90)
            cells[f"E{row}"] = secured(loans)
            cells[f"F{row}"] = borrowers(loans)
        return cells

    def reconciliation(self):
        """Month end, account, currency, the loans, the ledger, their difference and whether it is a break."""
        book = defaultdict(lambda: Decimal("0.00"))
        for loan in self.live:
            book[loan.month_end, loan.account, loan.currency] += loan.principal
        ledger = defaultdict(lambda: Decimal("0.00"))
        for day, row in self._rows("ledger"):
            if row["account"].startswith("14"):
                ledger[day, row["account"], row["currency"]] += Decimal(row["debit"]) - Decimal(row["credit"])
        rows = []
        for key in sorted({*book, *ledger}):
            difference = book[key] - ledger[key]
            rows.append((*key, book[key], ledger[key], difference, abs(difference) > 1))
        return rows

    def _movement(self, opening, closing, day):
        still_there = {loan.key: loan for loan in closing}
        written_off = {loan.key for loan in self.loans if loan.is_written_off and loan.month_end == day}
        repaid = lost = fx_effect = Decimal(0)
        for loan in opening:
            if loan.key in still_there:
                revalued = self._in_euros(loan, day)
                fx_effect += revalued - loan.exposure
                repaid += revalued - still_there[loan.key].exposure
            elif loan.key in written_off:
                lost += loan.exposure
            else:
                repaid += loan.exposure
        known = {loan.key for loan in opening}
        new = exposure(loan for loan in closing if loan.key not in known)
        return exposure(opening), new, -repaid, -lost, fx_effect, exposure(closing)

    def in_euros(self, principal, currency, day):
        if currency == "EUR":
            return principal
        while day.weekday() > 4:
            day -= timedelta(days=1)
        return (principal / self.rates[day, currency]).quantize(CENT, ROUND_HALF_UP)

    def _in_euros(self, loan, day):
        return self.in_euros(loan.principal, loan.currency, day)

    def _share_out_collateral(self):
        pledged = {day: grouped(loans, "collateral_id") for day, loans in self.months.items()}
        for day, row in self._rows("collateral"):
            loans = pledged[day][row["collateral_id"]]
            value = Decimal(row["value_eur"])
            largest, *others = sorted(loans, key=lambda loan: (-loan.exposure, loan.key))
            for loan in others:
                loan.collateral = (value * loan.exposure / exposure(loans)).quantize(CENT, ROUND_DOWN)
            largest.collateral = value - sum(loan.collateral for loan in others)

    def _core_a(self):
        for day, row in self._rows("core_a"):
            yield BookedLoan(
                month_end=day,
                key=("A", row["loan_id"]),
                customer=row["customer_id"],
                account=ACCOUNTS[row["product"]],
                currency=row["currency"],
                principal=Decimal(row["principal"]),
                days_late=int(row["days_past_due"]),
                collateral_id=row["collateral_id"],
                is_written_off=row["status"] == "WRITTEN_OFF",
            )

    def _core_b(self):
        for day, row in self._rows("core_b", delimiter=";"):
            if row["Stichtag"] == "TOTAL":
                continue
            yield BookedLoan(
                month_end=day,
                key=("B", row["Konto"]),
                customer=row["Kunde"],
                account=ACCOUNTS[row["Art"]],
                currency=row["Währung"],
                principal=-Decimal(row["Saldo"].replace(".", "").replace(",", ".")),
                days_late=(day - german_date(row["Rückstand seit"] or row["Stichtag"])).days,
                collateral_id=row["Sicherheit"],
                is_written_off=row["Status"] == "9",
            )

    def _rows(self, feed, delimiter=","):
        """Each with the date in its file's name."""
        for file in sorted((self._landing / feed).iterdir()):
            for row in csv.DictReader(file.read_text("utf-8").splitlines(), delimiter=delimiter):
                yield date.fromisoformat(file.stem[-8:]), row
