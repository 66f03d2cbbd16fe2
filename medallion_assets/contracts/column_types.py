"""The types that a column can have."""

import re

from medallion_assets.contracts.faults import closest

_TYPES = ("string", "boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "date", "timestamp")
_SYNONYMS = {
    "byte": "tinyint",
    "short": "smallint",
    "integer": "int",
    "long": "bigint",
    "real": "float",
    "bool": "boolean",
    "timestamp_ltz": "timestamp",
}
_HINTS = {
    **dict.fromkeys(("text", "str", "varchar", "char"), "string"),
    **dict.fromkeys(("number", "money", "decimal"), "decimal(18,2)"),
    "datetime": "timestamp",
}
_DECIMAL = re.compile(r"(?:decimal|dec|numeric)(?:\((\d+)(?:,(\d+))?\))?")


def spark_type(name: str) -> str:
    """The canonical spelling of a Spark SQL type. Raises ValueError for one that Assay does not store."""
    text = "".join(name.lower().split())
    if match := _DECIMAL.fullmatch(text):
        precision = int(match[1] or 10)
        scale = int(match[2] or 0)
        if not (1 <= precision <= 38 and scale <= precision):
            raise ValueError(f"{name!r} needs a precision from 1 to 38 and a scale no larger than that")
        return f"decimal({precision},{scale})"
    if (canonical := _SYNONYMS.get(text, text)) in _TYPES:
        return canonical
    if "(" in text and ")" not in text:
        raise ValueError(f'{name!r} is cut off; inside {{ }}, put the type in quotes: "decimal(18,2)"')
    spellings = {known: known for known in _TYPES} | _SYNONYMS | _HINTS
    close = closest(text.partition("(")[0], spellings)
    hint = f"did you mean {spellings[close]}? " if close else ""
    raise ValueError(f"{name!r} is not a type; {hint}The types are {', '.join(_TYPES)} and decimal(p,s)")
