"""Names for drafted datasets and their columns, which SQL can use without quotes where possible."""

import re
from collections.abc import Iterable
from pathlib import Path

from medallion_assets.contracts.base import without_accents

_LONGEST_DATASET_NAME = 80


def dataset_name(path: Path) -> str:
    """The words of a file's name, without dates and other long numbers."""
    stem = without_accents(Path(path.name.removesuffix(".gz")).stem.casefold())
    words = re.findall("[a-z][a-z0-9]*", re.sub(r"\d{4,}", " ", stem))
    return "_".join(words)[:_LONGEST_DATASET_NAME] or "data"


def column_names(source_names: list[str]) -> list[str]:
    """Accents are dropped where that leaves an ASCII name which no other column has."""
    plain_names = [without_accents(name.casefold()) for name in source_names]
    names = []
    for source_name, plain_name in zip(source_names, plain_names, strict=True):
        name = source_name
        if plain_name.isascii() and plain_names.count(plain_name) == 1:
            name = plain_name
        if not name[0].isalpha():
            name = f"column_{name}"
        names.append(name)
    return numbered_if_repeated(names)


def numbered_if_repeated(names: Iterable[str]) -> list[str]:
    """The second `name` becomes `name_2`, and so on."""
    unique: list[str] = []
    for name in names:
        candidate = name
        number = 1
        while candidate in unique:
            number += 1
            candidate = f"{name}_{number}"
        unique.append(candidate)
    return unique
