"""Drafts one dataset from each group of like sample files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.contracts.file_options import options_key
from medallion_assets.drafting import naming
from medallion_assets.drafting.guesses import YEAR_START, Guess, agreed_options, guess_columns
from medallion_assets.drafting.samples import Sample, read_sample, try_rules
from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.header import name_key, storable_name
from resources.errors import DataError

_KEY_NAME = re.compile(r"(^|_)(id|key|uuid|reference)$")
# How the reason starts for a workbook's cell that holds an error. No other type would read such a cell.
_FAULTY_CELL = "the cell"


@dataclass(frozen=True)
class DraftColumn:
    guess: Guess
    alias: str | None = None
    """The file's header, where the column's name does not match it."""
    position: int | None = None
    """Given where the header is empty or repeated."""

    def keys(self) -> dict[str, Any]:
        """The column's keys in the contract."""
        keys: dict[str, Any] = {"type": self.guess.type}
        if self.guess.format:
            keys["format"] = self.guess.format
        if self.alias:
            keys["aliases"] = [self.alias]
        if self.position:
            keys["position"] = self.position
        return keys


@dataclass(frozen=True)
class Draft:
    """A dataset as its samples suggest it."""

    name: str
    samples: tuple[Sample, ...]
    columns: dict[str, DraftColumn]
    key: str | None

    @property
    def adapter(self) -> type[FileSourceAdapter]:
        return self.samples[0].adapter

    @property
    def landing_path(self) -> str:
        """A folder takes the usual suffixes only, so any other needs a glob."""
        folder = f"landing/{self.name}"
        suffix = self.samples[0].path.suffix
        if suffix.lower() in (*self.adapter.suffixes, ".gz"):
            return folder
        return f"{folder}/*{suffix}"

    @property
    def options(self) -> dict[str, Any]:
        """A convention is stated if all columns agree on it, so that no later file has to settle it anew."""
        guesses = [column.guess for column in self.columns.values() if not column.guess.format]
        agreed = agreed_options(guesses)
        # Numbers that are stored as numbers show nothing about how the sender writes them as text.
        if self.adapter.has_typed_numbers and agreed.get("decimal") == ".":
            del agreed["decimal"]
        return self.samples[0].options | agreed

    @property
    def has_short_years(self) -> bool:
        return any(column.guess.short_years for column in self.columns.values())

    def rules(self) -> dict[str, Any]:
        """The keys of its contract that say how a file is read."""
        return {
            "columns": {name: column.keys() for name, column in self.columns.items()},
            "two_digit_year_start": YEAR_START if self.has_short_years else None,
            options_key(self.adapter.format): self.options,
        }


def draft_datasets(paths: Sequence[Path]) -> list[Draft]:
    """Files that differ only in the digits of their names, and have the same columns, are one dataset."""
    distinct_paths = {path.resolve(): path for path in paths}
    groups: dict[tuple[object, ...], list[Sample]] = {}
    for path in distinct_paths.values():
        sample = read_sample(path)
        likeness = (naming.dataset_name(path), path.suffix, *sample.options, *sample.headers)
        groups.setdefault(likeness, []).append(sample)
    names = naming.numbered_if_repeated(naming.dataset_name(group[0].path) for group in groups.values())
    drafts = []
    for name, group in zip(names, groups.values(), strict=True):
        drafts.append(_verified(_draft(name, tuple(group))))
    return drafts


def _draft(name: str, samples: tuple[Sample, ...]) -> Draft:
    headers = samples[0].headers
    # For each of the draft's columns, the name that it has when the sample is read with no contract.
    source_names = dict(zip(naming.column_names(list(headers)), headers, strict=True))
    rows = pa.concat_tables(sample.rows for sample in samples)
    texts = {column: rows[source].combine_chunks() for column, source in source_names.items()}
    guesses = guess_columns(texts, has_typed_numbers=samples[0].adapter.has_typed_numbers)

    spellings = [storable_name(header.text) for header in headers.values()]
    columns = {}
    for column, source in source_names.items():
        header = headers[source]
        spelling = storable_name(header.text)
        if not spelling or spellings.count(spelling) > 1:
            columns[column] = DraftColumn(guesses[column], position=header.position)
        elif name_key(header.text) != name_key(column):
            columns[column] = DraftColumn(guesses[column], alias=header.text)
        else:
            columns[column] = DraftColumn(guesses[column])
    return Draft(name, samples, columns, _likely_key(source_names, samples))


def _likely_key(source_names: dict[str, str], samples: tuple[Sample, ...]) -> str | None:
    """The first column that is named like a key, if no sample repeats or lacks a value of it."""
    candidates = [name for name in source_names if _KEY_NAME.search(name)]
    if not candidates:
        return None
    key = candidates[0]
    for sample in samples:
        values = sample.rows[source_names[key]]
        if len(values) < 2 or pc.count_distinct(values).as_py() != len(values):
            return None
    return key


def _verified(draft: Draft) -> Draft:
    """Reads the samples whole under the draft, and turns back into text each column that then fails."""
    for sample in draft.samples:
        trial = try_rules(sample.path, sample.adapter, draft.rules())
        if trial.reading.rejected:
            raise DataError(f"No dataset can be drafted from {sample.path}.", trial.reading.rejected)
        columns = dict(draft.columns)
        for name, column in draft.columns.items():
            reason = trial.faults.get(name)
            if reason and not reason.startswith(_FAULTY_CELL):
                note = f"Check: it looks like {column.guess.type}, but a value {reason}."
                columns[name] = replace(column, guess=Guess(note=note))
        draft = replace(draft, columns=columns)
    return draft
