"""Settles, from a file's own values, its decimal mark and its order of day and month."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.arrays import Integers, Mask, as_mask, null_unless, present


@dataclass
class ColumnEvidence:
    """What one column shows about one option, `decimal` or `date_order`."""

    option: str
    votes: Counter[str] = field(default_factory=Counter)
    """For each convention, the number of values that only it can read."""
    doubt: tuple[int, str] | None = None
    """The row and text of the first value that the conventions read differently."""
    applied: set[str | None] = field(default_factory=set)
    """The conventions that its batches were read under. None stands for a batch read before any decision."""


class Conventions:
    """Batches are read under what is known so far. If later ones overturn that, the file is read again."""

    def __init__(self) -> None:
        self.evidence: dict[str, ColumnEvidence] = {}
        self._final = False

    def choose(
        self, column: str, option: str, readings: dict[str, pa.Array], text: pa.Array, rows: Integers
    ) -> tuple[pa.Array, Mask]:
        """The column's values under its convention, and which are left unread because none is settled.

        `readings` holds the values under each possible convention, of which there are at most two.
        """
        none_disputed = np.zeros(len(text), dtype=bool)
        first, *others = readings.values()
        if all(first is other or first.equals(other) for other in others):
            return first, none_disputed

        first_name, second_name = readings
        second = readings[second_name]
        in_first = present(first)
        in_second = present(second)
        only_first = in_first & ~in_second
        only_second = in_second & ~in_first
        ambiguous = as_mask(pc.not_equal(first, second))

        evidence = self.evidence.setdefault(column, ColumnEvidence(option))
        if not self._final:
            # Unlike `update`, `+=` leaves out a convention with no votes, which `decision` relies on.
            evidence.votes += {first_name: int(only_first.sum()), second_name: int(only_second.sum())}
            if ambiguous.any() and not evidence.doubt:
                index = int(ambiguous.argmax())
                evidence.doubt = (int(rows[index]), text[index].as_py())

        choice = self.decision(column)
        evidence.applied.add(choice)
        if choice:
            return readings[choice], none_disputed
        disputed = ambiguous | only_first | only_second
        return null_unless(first, ~disputed), disputed

    def decision(self, column: str) -> str | None:
        """The column's convention, or None if the values so far do not settle it."""
        evidence = self.evidence[column]
        if not evidence.doubt:
            # No value has two readings, so the choice only says which values are faulty.
            return _most_voted(evidence.votes)

        # The column's own values must all agree, or the whole file's if the column casts no vote.
        file_votes = self._file_votes(evidence.option)
        candidates = list(evidence.votes or file_votes)
        if len(candidates) != 1:
            return None
        # One typing error must not overrule the other columns, so the choice also needs the file's majority.
        choice = candidates[0]
        if file_votes[choice] * 2 > file_votes.total():
            return choice
        return None

    def finalise(self) -> bool:
        """Ends the gathering of evidence. False if some values were read under another convention."""
        self._final = True
        return all(evidence.applied == {self.decision(column)} for column, evidence in self.evidence.items())

    def _file_votes(self, option: str) -> Counter[str]:
        votes = Counter[str]()
        for evidence in self.evidence.values():
            if evidence.option == option:
                votes += evidence.votes
        return votes


def _most_voted(votes: Counter[str]) -> str | None:
    """A tie goes to the name that sorts last: the decimal point, or `month_first`."""
    return max(votes, key=lambda name: (votes[name], name), default=None)
