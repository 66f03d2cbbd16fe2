"""Banking identifiers, checked in SQL so that no row leaves the engine."""

import re
from collections.abc import Callable

from medallion_assets.contracts.sql import iso_codes
from medallion_assets.contracts.sql.quoting import among, literal

# ISO 13616: the countries whose IBANs have each length.
_IBAN_LENGTHS = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text))


def _shaped(value: str, pattern: str, test: str) -> str:
    """NULL for NULL; `test` sees only values of the right shape."""
    shape = literal(rf"\A(?:{pattern})\z")
    return f"CASE WHEN {value} RLIKE {shape} THEN {test} WHEN {value} IS NOT NULL THEN false END"


def _digits(value: str) -> str:
    """Each letter as its two digits, A being 10, and the result as an array of numbers."""
    as_digits = f"array_join(transform(split({value}, ''), c -> conv(c, 36, 10)), '')"
    return f"transform(split({as_digits}, ''), d -> CAST(d AS INT))"


def _mod_97(value: str) -> str:
    return f"aggregate({_digits(value)}, 0, (rest, digit) -> (rest * 10 + digit) % 97) = 1"


def _iban(value: str) -> str:
    compact = f"replace({value}, ' ', '')"
    shapes = [
        f"(?:{countries.replace(' ', '|')})[0-9]{{2}}[A-Z0-9]{{{length - 4}}}"
        for length, countries in _IBAN_LENGTHS.items()
    ]
    # The country and the check digits move to the end before the remainder is taken.
    rotated = f"concat(substr({compact}, 5), left({compact}, 4))"
    return _shaped(compact, "|".join(shapes), _mod_97(rotated))


def _bic(value: str) -> str:
    return _shaped(value, "[A-Z0-9]{4}[A-Z]{2}[A-Z0-9]{2}([A-Z0-9]{3})?", _country(f"substr({value}, 5, 2)"))


def _lei(value: str) -> str:
    return _shaped(value, "[A-Z0-9]{18}[0-9]{2}", _mod_97(value))


def _isin(value: str) -> str:
    # Luhn's check: from the right, every second digit is doubled, and the digits of the result are added.
    luhn = f"transform(reverse({_digits(value)}), (d, i) -> if(i % 2 = 0, d, d * 2 - if(d > 4, 9, 0)))"
    return _shaped(
        value, "[A-Z]{2}[A-Z0-9]{9}[0-9]", f"aggregate({luhn}, 0, (total, d) -> total + d) % 10 = 0"
    )


def _currency(value: str) -> str:
    return among(value, iso_codes.CURRENCIES)


def _country(value: str) -> str:
    return among(value, iso_codes.COUNTRIES)


# By the rule's name: from a SQL value to the condition that it is valid.
VALID: dict[str, Callable[[str], str]] = {
    "iban": _iban,
    "bic": _bic,
    "lei": _lei,
    "isin": _isin,
    "currency": _currency,
    "country": _country,
}
