"""Settles, from a file's own values, its decimal mark and its order of day and month."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.batches import Integers, Mask, as_mask, only, present


@dataclass
class Evidence:
    """What one column shows about one option."""

    option: str
    votes: Counter[str] = field(default_factory=Counter)
    """For each convention, the values that only it can read."""
    doubt: tuple[int, str] | None = None
    """The row and text of the first value that the conventions read differently."""
    applied: set[str | None] = field(default_factory=set)


class Conventions:
    """Batches are read under what is known so far. If later ones overturn that, the file is read again."""

    def __init__(self) -> None:
        self.evidence: dict[str, Evidence] = {}
        self._final = False

    def choose(
        self, column: str, option: str, readings: dict[str, pa.Array], text: pa.Array, rows: Integers
    ) -> tuple[pa.Array, Mask]:
        """The column's values under its convention, and which are left unread because none is settled."""
        undisputed = np.zeros(len(text), dtype=bool)
        first, *others = readings.values()
        if all(first is other or first.equals(other) for other in others):
            return first, undisputed
        (one, first), (other, second) = readings.items()
        in_first, in_second = present(first), present(second)
        differ = as_mask(pc.not_equal(first, second))
        evidence = self.evidence.setdefault(column, Evidence(option))
        if not self._final:
            evidence.votes += {
                one: int((in_first & ~in_second).sum()),
                other: int((in_second & ~in_first).sum()),
            }
            if differ.any() and not evidence.doubt:
                evidence.doubt = int(rows[differ.argmax()]), text[int(differ.argmax())].as_py()
        choice = self.decision(column)
        evidence.applied.add(choice)
        if choice:
            return readings[choice], undisputed
        disputed = differ | (in_first != in_second)
        return only(first, ~disputed), disputed

    def decision(self, column: str) -> str | None:
        own = self.evidence[column]
        if not own.doubt:  # No value has two readings, so the choice only says which values are faulty.
            return max(sorted(own.votes, reverse=True), key=own.votes.__getitem__, default=None)
        whole_file = sum(
            (each.votes for each in self.evidence.values() if each.option == own.option), Counter[str]()
        )
        witnesses = own.votes or whole_file
        if len(witnesses) != 1:
            return None
        (choice,) = witnesses
        return choice if whole_file[choice] * 2 > whole_file.total() else None

    def finalise(self) -> bool:
        """Ends the gathering of evidence. False if some values were read under another convention."""
        self._final = True
        return all(each.applied == {self.decision(column)} for column, each in self.evidence.items())
