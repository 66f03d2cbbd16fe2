"""Numbers as banks write them, read exactly or not at all."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.batches import Mask, as_mask, only, present

MARKS = (".", ",")

_SPACES = " \u00a0\u202f\u2009"
_MINUS_SIGNS = "-−–‑‒"
# A list and not any three letters, which could as well be MIO or DEB.
_CURRENCIES = (
    "AED ARS AUD BGN BHD BRL CAD CHF CLP CNH CNY COP CZK DKK EGP EUR GBP HKD HRK HUF IDR ILS INR ISK JPY KES "
    "KRW KWD MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RON RSD RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR "
    r"KČ ZŁ KR\.? S?FR\.? FT LEI RS\.? (?:US|CA|AU|NZ|HK|[ACRS])\$"
)
_CURRENCY = re.compile("|".join(_CURRENCIES.split()))
_SIGNS = {
    **dict.fromkeys(("#", "+#", "#+", "#CR", "CR#"), ""),
    **dict.fromkeys(("-#", "#-", "(#)", "#DR", "DR#", "#DB"), "-"),
}
# The digits never end in a mark, so the `100,-` of a price tag is not taken for minus 100.
_PARTS = r"^(?P<before>(?:[^0-9.,]|[rRsS]\.)*)(?P<digits>[.,]?[0-9](?:.*[0-9])?)(?P<after>[^0-9]*)$"
_EXPONENT = "(?:[eE][-+]?[0-9]{1,3})?"


def number_readings(text: pa.Array, marks: tuple[str, ...]) -> dict[str, pa.Array]:
    """For each decimal mark, the values spelled as `-1234.56`, with NULL for what is then no number."""
    for mark in marks:
        # Three decimals could be a group of thousands; any other plain number has one reading at most.
        decimals = "[0-9]+" if len(marks) == 1 else "(?:[0-9]{1,2}|[0-9]{4,})"
        if _all_match(text, f"^-?[0-9]+(?:[{mark}]{decimals})?$"):
            plain = text if mark == "." else pc.replace_substring(text, ",", ".")
            return {each: plain if each == mark else _whole_numbers(text, mark) for each in marks}
    signs, digits = _signs_and_digits(text)
    readings = {mark: _plain(digits, mark) for mark in marks}
    if signs is None:
        return readings
    return {mark: pc.binary_join_element_wise(signs, plain, "") for mark, plain in readings.items()}


def fit_number(plain: pa.Array, target: pa.DataType) -> pa.Array:
    """The values in their type, with NULL for each that the type can't hold exactly."""
    if pa.types.is_floating(target):
        return _fit_float(plain, target)
    if pa.types.is_integer(target):
        return _fit_integer(plain, target)
    whole, scale = target.precision - target.scale, target.scale
    fraction = f"(?:[.][0-9]{{1,{scale}}})?" if scale else ""
    if whole and _all_match(plain, f"^-?[0-9]{{1,{whole}}}{fraction}$"):
        return plain.cast(target)
    plain = _without_idle_zeros(_without_exponents(plain))
    fits = pc.match_substring_regex(plain, f"^-?(?:0|[0-9]{{0,{whole}}}){fraction}$")
    return only(plain, as_mask(fits)).cast(target)


def _all_match(text: pa.Array, regex: str) -> bool:
    # The first values spare a full pass over a column that is written another way.
    samples = (text[:64], text) if len(text) > 4096 else (text,)
    return all(pc.match_substring_regex(each, regex).false_count == 0 for each in samples)


def _whole_numbers(text: pa.Array, mark: str) -> pa.Array:
    if mark.encode() not in text.buffers()[2].to_pybytes():
        return text
    return pc.if_else(pc.match_substring(text, mark), pa.scalar(None, pa.string()), text)


def _signs_and_digits(text: pa.Array) -> tuple[pa.Array | None, pa.Array]:
    """Takes off signs and currencies. There are few distinct ones, so Python judges each once."""
    if _all_match(text, "^-?[0-9][0-9.,' ]*$"):
        return None, text
    before, digits, after = pc.extract_regex(text, _PARTS).flatten()
    frames = pc.binary_join_element_wise(before, after, "#").dictionary_encode()
    signs = pa.array([_sign(frame) for frame in frames.dictionary.to_pylist()], pa.string())
    return signs.take(frames.indices), digits


def _sign(frame: str) -> str | None:
    """The sign that the text around the digits, which stand as `#`, gives them. None if it is no amount."""
    text = "".join(map(_symbol, "".join(frame.upper().split())))
    return _SIGNS.get(_CURRENCY.sub("", text, count=1).replace("$", "", 1))


def _symbol(character: str) -> str:
    if character in _MINUS_SIGNS:
        return "-"
    return "$" if unicodedata.category(character) == "Sc" and character != "¢" else character


def _plain(digits: pa.Array, mark: str) -> pa.Array:
    other = "," if mark == "." else "."
    groups = [f"[1-9][0-9]{{0,2}}(?:[{each}][0-9]{{3}})+" for each in (other, _SPACES, "'’")]
    indian = ["[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"] if mark == "." else []
    whole = "|".join(["[0-9]+", *groups, *indian])
    valid = pc.match_substring_regex(
        digits, f"^-?(?:(?:{whole})(?:[{mark}][0-9]+)?|[{mark}][0-9]+){_EXPONENT}$"
    )
    plain = only(digits, as_mask(valid))
    held = plain.buffers()[2].to_pybytes()
    for separator in other + _SPACES + "'’":
        if separator.encode() in held:
            plain = pc.replace_substring(plain, separator, "")
    return plain if mark == "." else pc.replace_substring(plain, ",", ".")


def _without_idle_zeros(plain: pa.Array) -> pa.Array:
    plain = pc.replace_substring_regex(plain, r"^(-?)0*([0-9])|^(-?)(\.)", r"\1\3\2\4")
    plain = pc.replace_substring_regex(plain, r"(\.[0-9]*[1-9])0*$|\.0*$", r"\1")
    return pc.if_else(pc.is_in(plain, pa.array(["", "-"])), "0", plain)


def _without_exponents(plain: pa.Array) -> pa.Array:
    scientific: Mask = as_mask(pc.match_substring(plain, "e", ignore_case=True))
    if not scientific.any():
        return plain
    written_out = [_written_out(text) for text in plain.filter(scientific).to_pylist()]
    return pc.replace_with_mask(plain, pa.array(scientific), pa.array(written_out, pa.string()))


def _written_out(text: str) -> str | None:
    """A spreadsheet saves 123456789012 as 1.23457E+11. Those digits are lost, so that is no exact number."""
    number = Decimal(text)
    exponent = number.as_tuple().exponent
    return None if number.adjusted() >= 11 and int(exponent) > 0 else f"{number:f}"


def _fit_integer(plain: pa.Array, target: pa.DataType) -> pa.Array:
    bounds = np.iinfo(f"int{target.bit_width}")
    if _all_match(plain, f"^-?[0-9]{{1,{len(str(bounds.max)) - 1}}}$"):
        return plain.cast(target)
    wide = fit_number(plain, pa.decimal128(19, 0))
    low, high = (pa.scalar(Decimal(bound), wide.type) for bound in (bounds.min, bounds.max))
    return only(wide, as_mask(pc.and_(pc.greater_equal(wide, low), pc.less_equal(wide, high)))).cast(target)


def _fit_float(plain: pa.Array, target: pa.DataType) -> pa.Array:
    """The nearest binary number stands for a decimal fraction, but it must print as the same digits."""
    values = plain.cast(target)
    fits = as_mask(pc.is_finite(values))
    if target == pa.float32():
        fits &= as_mask(pc.equal(values.cast(pa.string()).cast(pa.float64()), plain.cast(pa.float64())))
    suspects = fits & as_mask(pc.match_substring_regex(plain, "^-?[0-9]{16,}$|[eE]-[0-9]{3}$"))
    for index in np.flatnonzero(suspects & present(plain)):
        value, written = values[index].as_py(), Decimal(plain[index].as_py())
        fits[index] = written in (Decimal(value), Decimal(repr(value)))
    return only(values, fits)
