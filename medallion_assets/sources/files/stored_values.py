"""Columns that a file stores with a type. They are kept where they fit, and else typed as text is."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

_FIRST_DAY = -719_162  # 0001-01-01, in days since 1970.
_LAST_DAY = 2_932_896  # 9999-12-31
_MICROS_IN_A_DAY = 86_400_000_000


def as_stored(values: pa.Array, target: pa.DataType) -> pa.Array | None:
    """The values in this type, if it is quick to see that none changes. Else None."""
    kind = values.type
    are_instants = pa.types.is_timestamp(kind) and kind.tz and pa.types.is_timestamp(target)
    are_exact = all(pa.types.is_integer(each) or pa.types.is_decimal(each) for each in (kind, target))
    if pa.types.is_string(kind) or not (kind == target or are_instants or are_exact):
        return None
    try:
        typed = values.cast(target)
    except pa.ArrowInvalid:
        return None
    return typed if _are_storable(typed) else None


def spelled(values: pa.Array) -> pa.Array:
    """As text, in the spelling that the readers give to a cell of that kind."""
    kind = values.type
    if pa.types.is_string(kind):
        return values
    if pa.types.is_timestamp(kind) and kind.tz:
        in_utc = values.cast(pa.timestamp(kind.unit)).cast(pa.string())
        return pc.binary_join_element_wise(in_utc, "Z", "")
    if pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        return pa.array([_as_text(value) for value in values.to_pylist()], pa.string())
    text = values.cast(pa.string())
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        has_exponent = pc.match_substring(text, "e", ignore_case=True).fill_null(False)
        written_out = [f"{Decimal(number):f}" for number in text.filter(has_exponent).to_pylist()]
        return pc.replace_with_mask(text, has_exponent, pa.array(written_out, pa.string()))
    return text


def _as_text(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_as_text)
    return value.hex() if isinstance(value, bytes) else str(value)


def _are_storable(values: pa.Array) -> bool:
    """No NaN, and no day outside the years 1 to 9999."""
    if pa.types.is_floating(values.type):
        return bool(pc.is_finite(values).false_count == 0)
    if not pa.types.is_temporal(values.type) or values.null_count == len(values):
        return True
    is_date = pa.types.is_date(values.type)
    bounds = pc.min_max(values.cast(pa.int32() if is_date else pa.int64())).as_py().values()
    unit = 1 if is_date else _MICROS_IN_A_DAY
    return all(_FIRST_DAY <= bound // unit <= _LAST_DAY for bound in bounds)
