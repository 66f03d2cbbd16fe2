"""What a reader assumed because the contract left it out, where that gives a value two readings."""

from collections.abc import Iterator, Mapping
from typing import Any

from medallion_assets.contracts.dataset_file import SourceContract
from resources.text import ONE_BYTE_ENCODING

ReadDialect = Mapping[str, Any]

# Marks a receipt's dialect, so that the guess is still known once the contract names another encoding.
GUESSED = "encoding_guessed"
_ASSUMED_ENCODING = (
    "is not UTF-8, and Windows-1252 was assumed, which misreads other alphabets. Set {options}.encoding; "
    "if it is not cp1252, load the file again with `assay files replace`."
)


def guessed_encoding(contract: SourceContract, dialect: ReadDialect) -> bool:
    """Whether the file was read as Windows-1252 by a guess that the contract has not confirmed since."""
    if dialect.get("encoding") != ONE_BYTE_ENCODING:
        return False
    declared = _declared(contract, "encoding")
    return declared is None or (GUESSED in dialect and declared != ONE_BYTE_ENCODING)


def encoding_warning(contract: SourceContract) -> str:
    return _ASSUMED_ENCODING.format(options=f"{contract.format}_options")


def assumed_readings(contract: SourceContract, dialect: ReadDialect) -> Iterator[str]:
    """Sentences about a file, each without its subject."""
    options = f"{contract.format}_options"
    if guessed_encoding(contract, dialect):
        yield encoding_warning(contract)
    if "," in _taken_from_values(contract, dialect, "decimal"):
        yield f"was read with a decimal comma, as its values suggest. Set {options}.decimal to settle that."
    for order in sorted(_taken_from_values(contract, dialect, "date_order")):
        in_words = order.replace("_", " ")
        remedy = f"Set {options}.date_order to settle that."
        yield f"has dates that were read {in_words}, as its values suggest. {remedy}"


def _taken_from_values(contract: SourceContract, dialect: ReadDialect, option: str) -> set[str]:
    """A dialect states a declared option as text, and one that the values settled for each column."""
    by_column = dialect.get(option)
    if not isinstance(by_column, dict):
        return set()
    return set(by_column.values()) - {None, _declared(contract, option)}


def _declared(contract: SourceContract, option: str) -> str | None:
    if not contract.reads_files:
        return None
    return getattr(contract.options_for(contract.format), option, None)
