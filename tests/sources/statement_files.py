"""Writes made-up statements in each of the three formats."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from xml.sax.saxutils import escape


@dataclass(frozen=True)
class Booking:
    amount: Decimal
    reference: str = "R1"
    text: str = "Rent"
    value_date: date | None = None


@dataclass(frozen=True)
class MadeStatement:
    opening: Decimal
    bookings: tuple[Booking, ...]
    day: date = date(2026, 1, 5)
    id: str = "S1"
    account: str = "CZ6508000000192000145399"
    currency: str = "EUR"
    error: Decimal = Decimal(0)
    """By how much its closing balance, or in BAI2 its trailer, is wrong."""

    @property
    def closing(self):
        return self.opening + sum(booking.amount for booking in self.bookings) + self.error


def made(opening, *amounts, **facts):
    return MadeStatement(Decimal(opening), tuple(Booking(Decimal(amount)) for amount in amounts), **facts)


def camt053(*statements):
    def money(amount, currency):
        side = "DBIT" if amount < 0 else "CRDT"
        return f'<Amt Ccy="{currency}">{abs(amount)}</Amt><CdtDbtInd>{side}</CdtDbtInd>'

    xml = '<?xml version="1.0" encoding="UTF-8"?>\n'
    xml += '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"><BkToCstmrStmt>'
    for each in statements:
        xml += f"<Stmt><Id>{each.id}</Id><Acct><Id><IBAN>{each.account}</IBAN></Id></Acct>"
        for code, amount in (("OPBD", each.opening), ("CLBD", each.closing)):
            xml += f"<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp>{money(amount, each.currency)}"
            xml += f"<Dt><Dt>{each.day}</Dt></Dt></Bal>"
        for booking in each.bookings:
            xml += f"<Ntry>{money(booking.amount, each.currency)}<Sts>BOOK</Sts>"
            xml += f"<BookgDt><Dt>{each.day}</Dt></BookgDt>"
            xml += f"<ValDt><Dt>{booking.value_date or each.day}</Dt></ValDt>"
            xml += f"<AcctSvcrRef>{booking.reference}</AcctSvcrRef><NtryDtls><TxDtls><RmtInf>"
            xml += f"<Ustrd>{escape(booking.text)}</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>\n"
        xml += "</Stmt>"
    return xml + "</BkToCstmrStmt></Document>"


def mt940(*statements):
    def side(amount):
        return "D" if amount < 0 else "C"

    def digits(amount):
        return f"{abs(amount):.3f}".replace(".", ",").rstrip("0")

    lines = []
    for each in statements:
        lines += [
            "{1:F01BANKCZPPAXXX0000000000}{2:O940}{4:",
            f":20:{each.id}",
            f":25:{each.account}",
            ":28C:1",
        ]
        lines.append(f":60F:{side(each.opening)}{each.day:%y%m%d}{each.currency}{digits(each.opening)}")
        for booking in each.bookings:
            days = f"{booking.value_date or each.day:%y%m%d}{each.day:%m%d}"
            lines.append(f":61:{days}{side(booking.amount)}{digits(booking.amount)}NTRF{booking.reference}")
            lines.append(f":86:{booking.text}")
        lines += [f":62F:{side(each.closing)}{each.day:%y%m%d}{each.currency}{digits(each.closing)}", "-}"]
    return "\r\n".join(lines)


def bai2(*statements):
    lines = [f"01,BANK,CLIENT,260106,0600,{statements[0].id},,,2/"]
    grand_total = 0
    for each in statements:
        unit = {"JPY": 1, "KWD": 1000}.get(each.currency, 100)
        opening, closing = int(each.opening * unit), int(each.closing * unit)
        account = [f"03,{each.account},{each.currency},010,{opening},,/", f"88,015,{closing},,/"]
        total = opening + closing + int(each.error * unit)
        for booking in each.bookings:
            units = abs(int(booking.amount * unit))
            code = 475 if booking.amount < 0 else 195
            funds = f"V,{booking.value_date:%y%m%d}," if booking.value_date else "Z"
            account.append(f"16,{code},{units},{funds},{booking.reference},,{booking.text}/")
            total += units
        lines += [f"02,CLIENT,BANK,1,{each.day:%y%m%d},,,2/", *account, f"49,{total},{len(account) + 1}/"]
        lines.append(f"98,{total},1,{len(account) + 3}/")
        grand_total += total
    return "\n".join([*lines, f"99,{grand_total},{len(statements)},{len(lines) + 1}/"])


WRITERS = {"camt053": camt053, "mt940": mt940, "bai2": bai2}
