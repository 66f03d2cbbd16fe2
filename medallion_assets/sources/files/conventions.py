"""Settles a file's decimal mark and its order of day and month: by its feed, or else by its own values."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.feed import Feed
from medallion_assets.sources.files.arrays import Integers, Mask, as_mask, null_unless, present

# The end of an amount such as 3,50 that has no thousands separator to back its decimal mark.
_SHORT_FRACTION = "^[^.,]*[.,][0-9]{1,2}[^0-9.,]*$"


@dataclass
class ColumnEvidence:
    """What one column shows about one option, `decimal` or `date_order`."""

    option: str
    votes: Counter[str] = field(default_factory=Counter)
    """For each convention, the number of values that only it can read."""
    doubts: int = 0
    """The number of values that the conventions read differently."""
    doubt: tuple[int, str] | None = None
    """The row and text of the first of them."""
    doubtful_marks: set[str] = field(default_factory=set)
    has_round_doubt: bool = False
    """Whether one of them ends in a zero, as 12,000 does."""
    has_firm_vote: bool = False
    """Whether a vote comes from anything but a short fraction."""
    applied: set[str | None] = field(default_factory=set)
    """The conventions that its batches were read under. None stands for a batch read before any decision."""

    @property
    def is_divided(self) -> bool:
        """Whether so many of its votes go the other way that they can't be taken for typing errors."""
        return len(self.votes) > 1 and min(self.votes.values()) * 10 > self.votes.total()

    @property
    def has_only_stray_votes(self) -> bool:
        """As in `1,250 / 12,000 / 3,50`, where the one value would turn the thousands into fractions."""
        count = self.votes.total()
        if self.has_firm_vote or not self.doubtful_marks & self.votes.keys() or count > self.doubts:
            return False
        # Rates such as `1,5 / 1,125` differ in their places because they drop the zeros at the end.
        return self.has_round_doubt or (count == 1 and self.doubts > 1)


class Conventions:
    """Batches are read under what is known so far. If later ones overturn that, the file is read again."""

    def __init__(self, feed: Feed) -> None:
        self.evidence: dict[str, ColumnEvidence] = {}
        self._feed = feed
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
        only_first = present(first) & ~present(second)
        only_second = present(second) & ~present(first)
        ambiguous = as_mask(pc.not_equal(first, second))

        evidence = self.evidence.setdefault(column, ColumnEvidence(option))
        if not self._final:
            # Unlike `update`, `+=` leaves out a convention with no votes, which `shown` relies on.
            evidence.votes += {first_name: int(only_first.sum()), second_name: int(only_second.sum())}
            if ambiguous.any() and not evidence.doubt:
                index = int(ambiguous.argmax())
                evidence.doubt = (int(rows[index]), text[index].as_py())
            evidence.doubts += int(ambiguous.sum())
            if option == "decimal":
                _weigh(evidence, text, only_first | only_second, ambiguous)

        choice = self.decision(column)
        evidence.applied.add(choice)
        if choice:
            return readings[choice], none_disputed
        disputed = ambiguous | only_first | only_second
        return null_unless(first, ~disputed), disputed

    def decision(self, column: str) -> str | None:
        """The column's convention, or None if nothing settles it so far."""
        evidence = self.evidence[column]
        settled = self.settled(column)
        if not evidence.doubt or not settled:
            return self.shown(column)
        if self._feed.is_overruled:
            return self.shown(column) or settled
        if self._goes_against_the_feed(column):
            return None
        if self._feed.is_in_doubt(evidence.option, column) and not self.shown(column):
            return None
        return settled

    def settled(self, column: str) -> str | None:
        """What earlier deliveries have settled for it."""
        return self._feed.convention(self.evidence[column].option, column)

    def shown(self, column: str) -> str | None:
        """What the file's own values settle."""
        evidence = self.evidence[column]
        if not evidence.doubt:
            # No value has two readings, so the choice only says which values are faulty.
            return _most_voted(evidence.votes)

        # The column's own values must all agree, or the whole file's if the column casts no vote.
        file_votes = self._file_votes(evidence.option)
        candidates = list(file_votes if evidence.has_only_stray_votes else evidence.votes or file_votes)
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

    def _goes_against_the_feed(self, column: str) -> bool:
        """By its own votes, or by those of the other columns if it casts none."""
        own = self.evidence[column]
        voters = [name for name, evidence in self.evidence.items() if evidence.option == own.option]
        if own.votes:
            voters = [column]
        return any(self.evidence[name].votes.keys() - {self.settled(name)} for name in voters)

    def _file_votes(self, option: str) -> Counter[str]:
        votes = Counter[str]()
        for evidence in self.evidence.values():
            if evidence.option == option and not evidence.has_only_stray_votes:
                votes += evidence.votes
        return votes


def _weigh(evidence: ColumnEvidence, text: pa.Array, voting: Mask, ambiguous: Mask) -> None:
    """Notes what `has_only_stray_votes` asks about a batch of numbers."""
    if ambiguous.any():
        doubtful = text.filter(ambiguous)
        evidence.doubtful_marks |= {mark for mark in ".," if pc.match_substring(doubtful, mark).true_count}
        evidence.has_round_doubt |= pc.match_substring_regex(doubtful, "0[^0-9]*$").true_count > 0
    # A long column with no doubtful value is not worth searching beyond its first batch.
    if not evidence.has_firm_vote and (evidence.doubts or evidence.votes.total() <= len(text)):
        evidence.has_firm_vote = (
            pc.match_substring_regex(text.filter(voting), _SHORT_FRACTION).false_count > 0
        )


def _most_voted(votes: Counter[str]) -> str | None:
    """A tie goes to the name that sorts last: the decimal point, or `month_first`."""
    return max(votes, key=lambda name: (votes[name], name), default=None)
