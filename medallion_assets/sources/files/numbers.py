"""Numbers as banks write them, read exactly or not at all."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.amount_marks import framed
from medallion_assets.sources.files.arrays import Mask, as_mask, null_unless, present, value_bytes

MARKS = (".", ",")

_SPACES = " \u00a0\u202f\u2009"
_APOSTROPHES = "'’"
_EXPONENT = "(?:[eE][-+]?[0-9]{1,3})?"
# Lakhs and crores, as in 12,34,567.
_INDIAN_GROUPS = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
# Numbers that may have more digits than a double keeps, or be too small for one.
_MAY_LOSE_DIGITS = "^-?[0-9]{16,}$|[eE]-[0-9]{3}$"

_LONG_COLUMN = 4096
_SAMPLE_SIZE = 64


def number_readings(text: pa.Array, marks: tuple[str, ...]) -> dict[str, pa.Array]:
    """For each decimal mark, the values spelled as `-1234.56`, with NULL for what is then no number."""
    # Three decimals could be a group of thousands; any other plain number has one reading at most.
    decimals = "[0-9]+" if len(marks) == 1 else "(?:[0-9]{1,2}|[0-9]{4,})"
    for mark in marks:
        if _all_match(text, f"^-?[0-9]+(?:[{mark}]{decimals})?$"):
            return _readings_of_plain_numbers(text, mark, marks)

    if _all_match(text, "^-?[0-9][0-9.,' ]*$"):
        return {mark: _without_grouping(text, mark) for mark in marks}
    frames, indices, digits = framed(text)
    signs = pa.array([frame and frame.sign for frame in frames], pa.string()).take(indices)
    return {mark: pc.binary_join_element_wise(signs, _without_grouping(digits, mark), "") for mark in marks}


def fit_number(plain: pa.Array, target: pa.DataType) -> pa.Array:
    """The values in their type, with NULL for each that the type can't hold exactly."""
    if pa.types.is_floating(target):
        return _fit_float(plain, target)
    if pa.types.is_integer(target):
        return _fit_integer(plain, target)
    return _fit_decimal(plain, target)


def with_implied_decimals(plain: pa.Array, places: int) -> pa.Array:
    """Puts the decimal point into the numbers that have none."""
    padded = pc.replace_substring_regex(plain, "^(-?)([0-9]+)$", rf"\1{'0' * places}\2")
    return pc.replace_substring_regex(padded, f"^(-?)0*([0-9]+)([0-9]{{{places}}})$", r"\1\2.\3")


def without_binary_noise(plain: pa.Array, calculated: Mask, scale: int) -> pa.Array:
    """Rounds those of the `calculated` numbers that miss the type's last place by a ten-thousandth of it."""
    cleaned = []
    for text in plain.filter(calculated).to_pylist():
        rounded = f"{Decimal(text):.{scale}f}"
        is_noise = abs(Decimal(text) - Decimal(rounded)) < Decimal(1).scaleb(-max(scale, 2) - 4)
        cleaned.append(rounded if is_noise else text)
    return pc.replace_with_mask(plain, pa.array(calculated), pa.array(cleaned, pa.string()))


def _all_match(text: pa.Array, regex: str) -> bool:
    """Whether all values but the NULLs match."""
    # The first values spare a full pass over a column that is written another way.
    if len(text) > _LONG_COLUMN and not _all_match(text[:_SAMPLE_SIZE], regex):
        return False
    return bool(pc.match_substring_regex(text, regex).false_count == 0)


def _readings_of_plain_numbers(text: pa.Array, used_mark: str, marks: tuple[str, ...]) -> dict[str, pa.Array]:
    """The fast way, for a column that has one decimal mark throughout and no grouping or currency."""
    readings = {}
    for mark in marks:
        if mark == used_mark:
            readings[mark] = _with_decimal_point(text, mark)
        else:
            readings[mark] = _whole_numbers(text, used_mark)
    return readings


def _with_decimal_point(text: pa.Array, mark: str) -> pa.Array:
    if mark == ".":
        return text
    return pc.replace_substring(text, mark, ".")


def _whole_numbers(text: pa.Array, mark: str) -> pa.Array:
    """The values, with NULL for those that hold the mark."""
    if mark.encode() not in value_bytes(text):
        return text
    return pc.if_else(pc.match_substring(text, mark), pa.scalar(None, pa.string()), text)


def _without_grouping(digits: pa.Array, mark: str) -> pa.Array:
    """Drops the thousands separators. NULL where they do not stand between proper groups."""
    other_mark = "," if mark == "." else "."
    separator_sets = (other_mark, _SPACES, _APOSTROPHES)
    whole_forms = ["[0-9]+"]
    for separators in separator_sets:
        whole_forms.append(f"[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+")
    if mark == ".":
        whole_forms.append(_INDIAN_GROUPS)
    whole = "|".join(whole_forms)
    fraction = f"[{mark}][0-9]+"
    number = f"^-?(?:(?:{whole})(?:{fraction})?|{fraction}){_EXPONENT}$"

    plain = null_unless(digits, as_mask(pc.match_substring_regex(digits, number)))
    content = value_bytes(plain)
    for separator in "".join(separator_sets):
        if separator.encode() in content:
            plain = pc.replace_substring(plain, separator, "")
    return _with_decimal_point(plain, mark)


def _fit_decimal(plain: pa.Array, target: pa.DataType) -> pa.Array:
    whole_digits = target.precision - target.scale
    fraction = ""
    if target.scale:
        fraction = f"(?:[.][0-9]{{1,{target.scale}}})?"
    if whole_digits and _all_match(plain, f"^-?[0-9]{{1,{whole_digits}}}{fraction}$"):
        return plain.cast(target)
    plain = _without_outer_zeros(_without_exponents(plain))
    fits = pc.match_substring_regex(plain, f"^-?(?:0|[0-9]{{0,{whole_digits}}}){fraction}$")
    return null_unless(plain, as_mask(fits)).cast(target)


def _without_outer_zeros(plain: pa.Array) -> pa.Array:
    """Drops leading zeros, and then those that end a fraction: `007.50` becomes `7.5`."""
    plain = pc.replace_substring_regex(plain, r"^(-?)0*([0-9])|^(-?)(\.)", r"\1\3\2\4")
    plain = pc.replace_substring_regex(plain, r"(\.[0-9]*[1-9])0*$|\.0*$", r"\1")
    # No digit is left of `.0` or `-.0`.
    return pc.if_else(pc.is_in(plain, pa.array(["", "-"])), "0", plain)


def _without_exponents(plain: pa.Array) -> pa.Array:
    scientific = as_mask(pc.match_substring(plain, "e", ignore_case=True))
    if not scientific.any():
        return plain
    written_out = [_written_out(text) for text in plain.filter(scientific).to_pylist()]
    return pc.replace_with_mask(plain, pa.array(scientific), pa.array(written_out, pa.string()))


def _written_out(text: str) -> str | None:
    """A spreadsheet saves 123456789012 as 1.23457E+11. Those digits are lost, so that is no exact number."""
    number = Decimal(text)
    has_twelve_digits = number.adjusted() >= 11
    lacks_last_digits = int(number.as_tuple().exponent) > 0
    if has_twelve_digits and lacks_last_digits:
        return None
    return f"{number:f}"


def _fit_integer(plain: pa.Array, target: pa.DataType) -> pa.Array:
    bounds = np.iinfo(f"int{target.bit_width}")
    digits_that_always_fit = len(str(bounds.max)) - 1
    if _all_match(plain, f"^-?[0-9]{{1,{digits_that_always_fit}}}$"):
        return plain.cast(target)
    wide = _fit_decimal(plain, pa.decimal128(19, 0))
    lowest = pa.scalar(Decimal(bounds.min), wide.type)
    highest = pa.scalar(Decimal(bounds.max), wide.type)
    in_range = pc.and_(pc.greater_equal(wide, lowest), pc.less_equal(wide, highest))
    return null_unless(wide, as_mask(in_range)).cast(target)


def _fit_float(plain: pa.Array, target: pa.DataType) -> pa.Array:
    """The nearest binary number stands for a decimal fraction, but it must print as the same digits."""
    values = plain.cast(target)
    fits = as_mask(pc.is_finite(values))
    if target == pa.float32():
        as_printed = values.cast(pa.string()).cast(pa.float64())
        fits &= as_mask(pc.equal(as_printed, plain.cast(pa.float64())))
    suspects = fits & as_mask(pc.match_substring_regex(plain, _MAY_LOSE_DIGITS))
    for index in np.flatnonzero(suspects & present(plain)):
        value = values[index].as_py()
        written = Decimal(plain[index].as_py())
        fits[index] = written in (Decimal(value), Decimal(repr(value)))
    return null_unless(values, fits)
