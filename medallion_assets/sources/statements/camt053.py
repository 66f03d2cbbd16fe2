"""ISO 20022's camt.053, in any version. An entry's amount is that of `Ntry`, not of its details."""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain
from xml.etree.ElementTree import Element, ParseError

from medallion_assets.sources.files.decoding import TextFile
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.recount import count_elements
from medallion_assets.sources.files.xml_stream import XML_BLOCK_BYTES, elements, local_name
from medallion_assets.sources.reading import RejectedError, quoted
from medallion_assets.sources.statements.entries import (
    BankStatement,
    BookedEntry,
    NotBooked,
    Parsed,
    StatedBalance,
    StatementFormat,
)

_AMOUNT = re.compile(r"\+?([0-9]{1,18}(\.[0-9]{0,10})?|\.[0-9]{1,10})")
_SIGNS = {"CRDT": 1, "DBIT": -1}
_OTHER_MESSAGES = {"BkToCstmrAcctRpt": "camt.052", "BkToCstmrDbtCdtNtfctn": "camt.054"}
_REFERENCES = ("AcctSvcrRef", "NtryRef")
_REFERENCES_OF_A_PAYMENT = ("Refs/AcctSvcrRef", "Refs/EndToEndId", "Refs/TxId")


class _OpenStatement:
    """Takes the children of a `Stmt` as they come."""

    def __init__(self, number: int) -> None:
        self._place = f"Statement {number} in the file"
        self._id = ""
        self._account = ""
        self._currency = ""
        self._currencies: set[str] = set()
        self._balances: dict[str, list[StatedBalance]] = {}

    def add(self, element: Element) -> BookedEntry | NotBooked | None:
        for descendant in element.iter():
            descendant.tag = local_name(descendant)
        match element.tag:
            case "Id":
                self._id = _text(element, ".")
            case "Acct":
                self._account = _text(element, "Id/IBAN", "Id/Othr/Id", "Id/BBAN", "Id/PrtryAcct/Id")
            case "Bal":
                self._add_balance(element)
            case "Ntry":
                return self._entry(element)
        return None

    def closed(self) -> BankStatement:
        # The pages of a long statement open and close with interim balances.
        interim = self._balances.get("ITBD", [])
        openings = self._balances.get("OPBD") or self._balances.get("PRCD") or interim[:1]
        closings = self._balances.get("CLBD") or [each for each in interim if each is not openings[0]]
        for found, what in (
            (self._account, "account"),
            (openings, "opening balance (OPBD or PRCD)"),
            (closings, "closing balance (CLBD)"),
        ):
            if not found:
                raise RejectedError(
                    f"{self._place} has no {what}, so it can't be checked. Have it sent whole."
                )
        return BankStatement(self._account, self._id, self._currency, openings[0], closings[-1])

    def require_one_currency(self) -> None:
        if len(self._currencies) > 1:
            raise RejectedError(
                f"{self._place} mixes {' and '.join(map(quoted, sorted(self._currencies)))}, so it can't be "
                "added up. Have it sent with one statement for each currency."
            )

    def _add_balance(self, element: Element) -> None:
        code = _text(element, "Tp/CdOrPrtry/Cd", "Tp/Cd")
        if code in ("OPBD", "PRCD", "CLBD", "ITBD"):
            self._balances.setdefault(code, []).append(
                StatedBalance(_day(element, "Dt"), self._amount(element))
            )

    def _entry(self, element: Element) -> BookedEntry | NotBooked:
        status = _text(element, "Sts/Cd", "Sts/Prtry", "Sts")
        if status not in ("BOOK", ""):
            return NotBooked()
        amount = self._amount(element)
        payments = element.findall("NtryDtls/TxDtls")
        # A reversal keeps the parties of the payment that it reverses.
        is_reversal = _text(element, "RvslInd") in ("true", "1")
        party = "Dbtr" if (_text(element, "CdtDbtInd") == "CRDT") != is_reversal else "Cdtr"
        names = _distinct(
            _text(each, f"RltdPties/{party}/Nm", f"RltdPties/{party}/Pty/Nm") for each in payments
        )
        reference = _text(element, *_REFERENCES)
        if not reference and len(payments) == 1:
            reference = _text(payments[0], *_REFERENCES_OF_A_PAYMENT).replace("NOTPROVIDED", "")
        text = " ".join(_distinct(map(_remittance, payments)))
        if len(payments) > 1 or not text:
            text = _text(element, "AddtlNtryInf") or text
        return BookedEntry(
            account=self._account,
            statement_id=self._id,
            booking_date=_day(element, "BookgDt"),
            value_date=_day(element, "ValDt"),
            amount=amount,
            currency=self._currency,
            reference=reference,
            counterparty=names[0] if len(names) == 1 else "",
            text=text,
        )

    def _amount(self, element: Element) -> Decimal:
        """With its sign. The first that a statement holds gives its currency."""
        text = _text(element, "Amt")
        side = _text(element, "CdtDbtInd")
        if not _AMOUNT.fullmatch(text) or side not in _SIGNS:
            raise RejectedError(
                f"{self._place} has an {element.tag} with the amount {quoted(text)} and the CdtDbtInd "
                f"{quoted(side)}, which give no sum of money. Have it sent again."
            )
        currency = element.findall("Amt")[0].get("Ccy", self._currency)
        self._currency = self._currency or currency
        self._currencies.add(currency)
        return Decimal(text) * _SIGNS[side] + 0


def _parse(file: TextFile, plan: ReadPlan) -> Parsed:
    number = 1
    statement = _OpenStatement(number)
    # As text, the file is read in the encoding that it has, whichever one it still declares.
    blocks = (block.decode() for block in file.blocks(XML_BLOCK_BYTES))
    try:
        for parent, element in elements(chain([next(blocks, "").lstrip()], blocks), plan.limits, "Stmt"):
            if parent in _OTHER_MESSAGES:
                raise RejectedError(
                    f"The file is a {_OTHER_MESSAGES[parent]} message, not camt.053. Have that sent."
                )
            if parent == "Stmt" and (entry := statement.add(element)) is not None:
                yield entry
            elif local_name(element) == "Stmt":
                yield statement.closed()
                statement.require_one_currency()
                number += 1
                statement = _OpenStatement(number)
    except ParseError as error:
        raise RejectedError(f"The XML is damaged or cut short ({error}). Have the file sent again.") from None


def _count_entries(file: TextFile) -> int:
    return count_elements(file.blocks(), "Ntry", "Stmt")


def _text(element: Element, *paths: str) -> str:
    """That of the first path which has any."""
    for path in paths:
        if text := element.findtext(path, "").strip():
            return text
    return ""


def _day(element: Element, name: str) -> str:
    """The day as the bank wrote it, without a time or an offset."""
    return _text(element, f"{name}/Dt", f"{name}/DtTm")[:10]


def _remittance(payment: Element) -> str:
    lines = [(line.text or "").strip() for line in payment.iterfind("RmtInf/Ustrd")]
    return " ".join(lines).strip() or _text(payment, "RmtInf/Strd/CdtrRefInf/Ref", "AddtlTxInf")


def _distinct(texts: Iterable[str]) -> list[str]:
    return [text for text in dict.fromkeys(texts) if text]


FORMAT = StatementFormat(_parse, _count_entries)
