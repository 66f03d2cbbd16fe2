"""What stands around an amount's digits: its sign, `Cr` or `Dr`, and its currency."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.arrays import Mask, as_mask

_MINUS_SIGNS = "-−–‑‒"
# A list and not any three letters, which could as well be MIO or DEB.
_CURRENCIES = (
    "AED ARS AUD BGN BHD BRL CAD CHF CLP CNH CNY COP CZK DKK EGP EUR GBP HKD HRK HUF IDR ILS INR ISK JPY KES "
    "KRW KWD MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RON RSD RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR "
    r"KČ ZŁ KR\.? S?FR\.? FT LEI RS\.? (?:US|CA|AU|NZ|HK|[ACRS])\$"
)
_CURRENCY = re.compile("|".join(_CURRENCIES.split()))
# The sign that each frame gives. A frame is the text around the digits, which stand in it as `#`.
_SIGNS = {
    **dict.fromkeys(("#", "+#", "#+", "#CR", "CR#"), ""),
    **dict.fromkeys(("-#", "#-", "(#)", "#DR", "DR#", "#DB"), "-"),
}
# The digits never end in a mark, so the `100,-` of a price tag is not taken for minus 100.
_PARTS = r"^(?P<before>(?:[^0-9.,]|[rRsS]\.)*)(?P<digits>[.,]?[0-9](?:.*[0-9])?)(?P<after>[^0-9]*)$"
# The currencies that a symbol may stand for.
_MEANINGS = {
    "€": "EUR",
    "£": "GBP EGP",
    "$": "USD CAD AUD NZD HKD SGD MXN ARS CLP COP TWD BRL",
    "¥": "JPY CNY CNH",
    "₹": "INR",
    "KČ": "CZK",
    "ZŁ": "PLN",
    "KR": "DKK NOK SEK ISK",
    "FR": "CHF",
    "SFR": "CHF",
    "FT": "HUF",
    "LEI": "RON",
    "RS": "INR PKR",
    "US$": "USD",
}
CREDIT = "CR"
UNMARKED = "unmarked"


class Frame(NamedTuple):
    sign: str
    """`-` or the empty text."""
    side: str
    """`CREDIT`, `DR`, `+`, `-` or `UNMARKED`."""
    currency: str


def framed(text: pa.Array) -> tuple[list[Frame | None], pa.Array, pa.Array]:
    """The distinct frames, each value's index among them, and its digits. Python judges each frame once."""
    before, digits, after = pc.extract_regex(text, _PARTS).flatten()
    frames = pc.binary_join_element_wise(before, after, "#").dictionary_encode()
    return [_frame(frame) for frame in frames.dictionary.to_pylist()], frames.indices, digits


class AmountMarks:
    """Counts the marks in one column, to tell whether its amounts can be added up as they are read."""

    def __init__(self) -> None:
        self.sides: set[str] = set()
        """Of the amounts that are not zero."""
        self.currencies = Counter[str]()

    def add(self, text: pa.Array) -> None:
        # As bytes, every mark but `$` lies beyond the digits.
        content = np.frombuffer(text.buffers()[2] or b"", dtype=np.uint8)
        if UNMARKED in self.sides and content.max(initial=0) <= ord("9") and ord("$") not in content:
            return
        frames, indices, digits = framed(text)
        counts = indices.filter(pc.match_substring_regex(digits, "[1-9]")).value_counts()
        for index, count in zip(*(column.to_pylist() for column in counts.flatten()), strict=True):
            if frame := frames[index]:
                self.sides.add(frame.side)
                self.currencies[frame.currency] += count
        del self.currencies[""]

    @property
    def leaves_the_sign_open(self) -> bool:
        """Beside `Cr`, an amount with no mark is most likely a debit. Beside `Dr` alone it is a credit."""
        return {CREDIT, UNMARKED} <= self.sides

    @property
    def other_currencies(self) -> list[str]:
        """Those that can't be the commonest one."""
        if not self.currencies:
            return []
        usual, _ = self.currencies.most_common(1)[0]
        possible = _meanings(usual)
        others = []
        for currency in self.currencies:
            if possible & _meanings(currency):
                possible &= _meanings(currency)
            else:
                others.append(currency)
        return others

    @property
    def summary(self) -> list[str]:
        """For the receipt: the currencies, and how credits are written if that says what no mark means."""
        sides = self.sides if self.sides in ({CREDIT}, {UNMARKED}) else set()
        return sorted({*self.currencies, *sides})


def disagree(earlier: list[str], later: list[str]) -> bool:
    """Whether two files with these summaries would be refused if they were one."""
    both = AmountMarks()
    both.sides = {CREDIT, UNMARKED} & {*earlier, *later}
    both.currencies = Counter({*earlier, *later} - both.sides)
    return set(earlier) != set(later) and (both.leaves_the_sign_open or bool(both.other_currencies))


def where_marked(text: pa.Array, *, sides: tuple[str, ...] = (), currencies: tuple[str, ...] = ()) -> Mask:
    """True for the values with one of these marks."""
    frames, indices, _ = framed(text)
    chosen = [bool(frame and (frame.side in sides or frame.currency in currencies)) for frame in frames]
    return as_mask(pa.array(chosen, pa.bool_()).take(indices))


def contradict(amounts: pa.Array, currencies: pa.Array) -> Mask:
    """True where an amount bears another currency than the code in its row. Numeric codes are not judged."""
    frames, indices, _ = framed(amounts)
    marks = pa.array([frame.currency or None if frame else None for frame in frames], pa.string()).take(
        indices
    )
    pairs = pc.binary_join_element_wise(marks, pc.utf8_upper(currencies), " ").dictionary_encode()
    wrong = []
    for pair in pairs.dictionary.to_pylist():
        mark, _, code = pair.partition(" ")
        is_known = mark in _MEANINGS or mark.isalpha()
        wrong.append(is_known and not code.isdigit() and not _meanings(mark) & _meanings(code))
    return as_mask(pa.array(wrong, pa.bool_()).take(pairs.indices))


def _meanings(currency: str) -> set[str]:
    return set(_MEANINGS.get(currency, currency).split())


def _frame(text: str) -> Frame | None:
    """None if the text does not belong around an amount."""
    bare = "".join(
        "-" if character in _MINUS_SIGNS else character for character in "".join(text.upper().split())
    )
    currency = ""
    # The cent sign changes the amount's unit, so it can't just be dropped.
    symbols = [
        character for character in bare if unicodedata.category(character) == "Sc" and character != "¢"
    ]
    if code := _CURRENCY.search(bare):
        currency = code.group()
        bare = bare.replace(currency, "", 1)
    if symbols:
        currency = currency or symbols[0]
        bare = bare.replace(symbols[0], "", 1)
    if bare not in _SIGNS:
        return None
    side = bare.replace("#", "").replace("DB", "DR").replace("()", "-") or UNMARKED
    return Frame(_SIGNS[bare], side, currency.removesuffix("."))
