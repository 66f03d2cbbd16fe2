"""Values of rows: which are numbers, how JSON holds them, and how they name periods."""

import math
from datetime import date
from decimal import Decimal
from typing import Any


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def json_value(value: Any) -> Any:
    """Decimals as text, times in ISO form, and nothing that JSON does not have."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, dict):
        return {key: json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date):
        return value.isoformat()
    return str(value)


def period_name(value: Any) -> str | None:
    """By which a person names the period of a row with this value. An empty value is in no period."""
    if value is None:
        return None
    name = str(json_value(value))
    return name if name.strip() else None
