"""Drafts one dataset from each group of like sample files."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.drafting.guesses import YEAR_START, Guess, guess_columns
from medallion_assets.drafting.samples import Sample, read_sample, try_rules
from medallion_assets.sources.files.header import name_key, storable_name
from medallion_assets.sources.landing import SUFFIXES
from resources.errors import DataError

_KEY = re.compile(r"(^|_)(id|key|uuid|reference)$")


@dataclass(frozen=True)
class DraftColumn:
    source: str
    """Its name when the sample is read with no contract."""
    guess: Guess
    header: str | None
    """The file's header, where the column's name does not match it."""
    position: int | None

    def keys(self) -> dict[str, Any]:
        aliases = [self.header] if self.header else None
        keys = {
            "type": self.guess.type,
            "format": self.guess.format,
            "aliases": aliases,
            "position": self.position,
        }
        return {key: value for key, value in keys.items() if value}


@dataclass(frozen=True)
class Draft:
    name: str
    samples: tuple[Sample, ...]
    columns: dict[str, DraftColumn]
    key: str | None

    @property
    def format(self) -> str:
        return self.samples[0].format

    @property
    def landing_path(self) -> str:
        """A folder takes the usual suffixes only, so any other needs a glob."""
        suffix = self.samples[0].path.suffix
        return f"landing/{self.name}" + (
            "" if suffix.lower() in (*SUFFIXES[self.format], ".gz") else f"/*{suffix}"
        )

    @property
    def options(self) -> dict[str, Any]:
        """A convention is stated if all columns agree on it, so that no later file has to settle it anew."""
        guesses = [column.guess for column in self.columns.values()]
        shown = {option for guess in guesses if not guess.format for option in guess.options.items()}
        agreed = {key: value for key, value in sorted(shown) if sum(key == other for other, _ in shown) == 1}
        if self.format == "xlsx" and agreed.get("decimal") == ".":  # Number cells show nothing about text.
            del agreed["decimal"]
        return self.samples[0].options | agreed

    @property
    def has_short_years(self) -> bool:
        return any(column.guess.short_years for column in self.columns.values())

    def rules(self) -> dict[str, Any]:
        return {
            "columns": {name: column.keys() for name, column in self.columns.items()},
            "two_digit_year_start": YEAR_START if self.has_short_years else None,
            f"{self.format}_options": self.options,
        }


def draft_datasets(paths: Sequence[Path]) -> list[Draft]:
    """Files that differ only in the digits of their names, and have the same columns, are one dataset."""
    groups: dict[tuple[object, ...], list[Sample]] = {}
    for sample in map(read_sample, {path.resolve(): path for path in paths}.values()):
        likeness = (_dataset_name(sample.path), sample.path.suffix, *sample.options, *sample.headers)
        groups.setdefault(likeness, []).append(sample)
    names = _unique(_dataset_name(group[0].path) for group in groups.values())
    return [_tried(_draft(name, tuple(group))) for name, group in zip(names, groups.values(), strict=True)]


def _draft(name: str, samples: tuple[Sample, ...]) -> Draft:
    first = samples[0]
    names = dict(zip(_column_names(list(first.headers)), first.headers, strict=True))
    rows = pa.concat_tables(sample.rows for sample in samples)
    texts = {column: rows[source].combine_chunks() for column, source in names.items()}
    guesses = guess_columns(texts, workbook=first.format == "xlsx")
    spellings = [storable_name(header) for _, header in first.headers.values()]
    columns = {}
    for column, source in names.items():
        position, header = first.headers[source]
        by_position = not storable_name(header) or spellings.count(storable_name(header)) > 1
        alias = None if by_position or name_key(header) == name_key(column) else header
        columns[column] = DraftColumn(source, guesses[column], alias, position if by_position else None)
    return Draft(name, samples, columns, _likely_key(names, samples))


def _likely_key(names: dict[str, str], samples: tuple[Sample, ...]) -> str | None:
    """The first column that is named like a key, if no whole sample repeats or lacks a value of it."""
    key = next((name for name in names if _KEY.search(name)), None)
    if key and all(
        pc.count_distinct(each.rows[names[key]]).as_py() == len(each.rows) > 1 for each in samples
    ):
        return key
    return None


def _tried(draft: Draft) -> Draft:
    """Reads the samples whole under the draft, and turns back into text each column that then fails."""
    for sample in draft.samples:
        trial = try_rules(sample.path, sample.format, draft.rules())
        if trial.reading.rejected:
            raise DataError(f"No dataset can be drafted from {sample.path}.", trial.reading.rejected)
        failed = {
            name: replace(
                column, guess=Guess(note=f"Check: it looks like {column.guess.type}, but a value {reason}.")
            )
            for name, column in draft.columns.items()
            if (reason := trial.faults.get(name)) and not reason.startswith("the cell")
        }
        draft = replace(draft, columns=draft.columns | failed)
    return draft


def _dataset_name(path: Path) -> str:
    stem = _ascii(Path(path.name.removesuffix(".gz")).stem)
    return "_".join(re.findall("[a-z][a-z0-9]*", re.sub(r"\d{4,}", " ", stem)))[:80] or "data"


def _column_names(sources: list[str]) -> list[str]:
    plain = list(map(_ascii, sources))
    names = (
        each if each.isascii() and plain.count(each) == 1 else source
        for each, source in zip(plain, sources, strict=True)
    )
    return _unique(name if name[0].isalpha() else f"column_{name}" for name in names)


def _ascii(text: str) -> str:
    """Without accents, which SQL would need quotes for."""
    return "".join(
        each for each in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(each)
    )


def _unique(names: Iterable[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        numbered = (f"{name}_{number}" for number in count(2))
        found.append(next(each for each in numbered if each not in found) if name in found else name)
    return found
