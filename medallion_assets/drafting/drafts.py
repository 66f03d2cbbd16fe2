"""Drafts one dataset from each group of like sample files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from string import digits
from typing import Any

import pyarrow as pa

from medallion_assets.contracts.file_options import options_key
from medallion_assets.drafting import naming
from medallion_assets.drafting.guesses import YEAR_START, Guess, agreed_options, as_stored, guess_columns
from medallion_assets.drafting.key_choice import KeyGuess, guess_key
from medallion_assets.drafting.samples import Sample, not_draftable, try_rules
from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.header import name_key, storable_name

# How the reason starts for a workbook's cell that holds an error. No other type would read such a cell.
_FAULTY_CELL = "the cell"


@dataclass(frozen=True)
class DraftColumn:
    guess: Guess
    place: dict[str, Any]
    """The keys by which it is found in a file, where its name is not enough."""

    def keys(self) -> dict[str, Any]:
        """The column's keys in the contract."""
        keys: dict[str, Any] = {"type": self.guess.type}
        if self.guess.format:
            keys["format"] = self.guess.format
        return keys | self.place


@dataclass(frozen=True)
class Draft:
    """A dataset as its samples suggest it."""

    name: str
    samples: tuple[Sample, ...]
    columns: dict[str, DraftColumn]
    key: KeyGuess | None
    encoding: str | None
    """A one-byte encoding that was assumed."""

    @property
    def adapter(self) -> type[FileSourceAdapter]:
        return self.samples[0].adapter

    @property
    def landing_path(self) -> str:
        """A folder takes the usual suffixes only, so any other needs a glob."""
        folder = f"landing/{self.name}"
        suffix = self.samples[0].path.suffix
        if self.adapter.has_usual_suffix(self.samples[0].path.name):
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
        if self.encoding:
            agreed["encoding"] = self.encoding
        return agreed | self.samples[0].options

    def with_text(self, name: str, cause: str) -> "Draft":
        """The draft with this column as text, and a note that says why."""
        column = self.columns[name]
        guess = Guess(note=f"Check: it looks like {column.guess.type}. {cause}")
        return replace(self, columns=self.columns | {name: replace(column, guess=guess)})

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


def draft_datasets(paths: Sequence[Path], stated: Mapping[str, Any]) -> list[Draft]:
    """Files that differ only in the digits of their names, and have the same columns, are one dataset."""
    distinct_paths = {path.resolve(): path for path in paths}
    groups: dict[tuple[object, ...], list[Sample]] = {}
    for path in distinct_paths.values():
        sample = Sample(path, stated)
        # A suffix of digits is a date or a number, like the digits in the name.
        kind = (sample.adapter, path.suffix.rstrip(digits), *sample.options.items(), *sample.spans.values())
        groups.setdefault((naming.dataset_name(path), *kind, *sample.headers), []).append(sample)
    names = naming.numbered_if_repeated(naming.dataset_name(group[0].path) for group in groups.values())
    drafts = []
    for name, group in zip(names, groups.values(), strict=True):
        if group[0].has_own_columns:
            drafts.append(Draft(name, tuple(group), {}, None, _assumed_encoding(group)))
        else:
            drafts.append(_verified(_draft(name, tuple(group))))
    return drafts


def _assumed_encoding(samples: Sequence[Sample]) -> str | None:
    return next((sample.assumed_encoding for sample in samples if sample.assumed_encoding), None)


def _draft(name: str, samples: tuple[Sample, ...]) -> Draft:
    first = samples[0]
    headers = first.headers
    # For each of the draft's columns, the name that it has when the sample is read with no contract.
    source_names = dict(zip(naming.column_names(list(headers)), headers, strict=True))
    parts = {column: [sample.rows[source] for sample in samples] for column, source in source_names.items()}
    texts = {column: pa.concat_arrays([part.combine_chunks() for part in parts[column]]) for column in parts}
    guesses = guess_columns(texts, first.options, has_typed_numbers=first.adapter.has_typed_numbers)

    spellings = [storable_name(header.text) for header in headers.values()]
    stored_types = first.reading.dialect.get("stored_types", {})
    columns = {}
    for column, source in source_names.items():
        header = headers[source]
        spelling = storable_name(header.text)
        place: dict[str, Any] = {}
        if first.spans:
            place = first.spans[source]._asdict()
        elif first.has_paths and name_key(header.text) != name_key(column):
            place = {"path": header.text}
        elif not spelling or spellings.count(spelling) > 1:
            place = {"position": header.position}
        elif name_key(header.text) != name_key(column):
            place = {"aliases": [header.text]}
        columns[column] = DraftColumn(as_stored(stored_types.get(header.text)) or guesses[column], place)
    return Draft(name, samples, columns, guess_key(name, parts), _assumed_encoding(samples))


def _verified(draft: Draft) -> Draft:
    """Reads the samples whole under the draft, and takes back each guess that then fails."""
    for sample in draft.samples:
        trial = try_rules(sample.path, sample.adapter, draft.rules())
        if refusal := trial.reading.rejected:
            if draft.encoding and ".encoding" in refusal:  # The samples differ in it.
                return _verified(replace(draft, encoding=None))
            for name, column in draft.columns.items():
                if column.guess.type != "string" and f" in the column {name} " in refusal:
                    return _verified(draft.with_text(name, refusal))
            raise not_draftable(sample.path, refusal)
        if draft.samples[0].spans and "short_rows" in trial.faults.get(None, ""):
            draft.samples[0].options["short_rows"] = True
            sample.notes.append(
                "Check: some lines end early. With short_rows, a line that was cut loads too."
            )
        for name, column in draft.columns.items():
            reason = trial.faults.get(name)
            if reason and column.guess.type != "string" and not reason.startswith(_FAULTY_CELL):
                draft = draft.with_text(name, f"A value {reason}.")
    return draft
