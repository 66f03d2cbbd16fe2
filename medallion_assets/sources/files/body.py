"""The records between a file's header and its footer."""

import re
from collections import deque
from collections.abc import Iterator

import numpy as np

from medallion_assets.sources.files.batches import Records, Source
from medallion_assets.sources.files.layout import Layout
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError, quoted

_TOTAL = re.compile(r"\W*((grand |sub)?totals?|sum|summe|gesamt|celkem|totale|totaal)\b", re.IGNORECASE)


class Body:
    """Yields batches of data records. Its other attributes are complete once it has been gone through."""

    def __init__(self, source: Source, layout: Layout, plan: ReadPlan) -> None:
        self._source, self._layout, self._plan = source, layout, plan
        self._has_trailer = bool(plan.control_totals and not plan.control_totals.sidecar)
        self.skipped = 0
        self.trailer: str | None = None
        self.trailer_row = 0
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[Records]:
        last = None
        for last in self._without_footer(self._filled()):
            yield last
        self.skipped += self._source.passed - (self._layout.header is not None)
        if last and not self._plan.skips_rows:
            self._warn_of_total(last)

    def _filled(self) -> Iterator[Records]:
        for records in self._source.batches(self._layout.after_row, self._layout.width):
            filled = records.filter(records.filled())
            self.skipped += len(records) - len(filled)
            if len(filled):
                yield filled

    def _without_footer(self, batches: Iterator[Records]) -> Iterator[Records]:
        """Holds batches back until enough records have followed to show that none of theirs is the footer."""
        footer = self._plan.skip_footer + self._has_trailer
        held: deque[Records] = deque()
        for records in batches:
            held.append(records)
            while held and sum(map(len, held)) - len(held[0]) >= footer:
                yield held.popleft()
        data = sum(map(len, held)) - footer
        if data < 0 and self._plan.skip_footer:
            raise RejectedError(
                f"The file has fewer rows than the {footer} that its footer takes. Have it sent again, or "
                f"correct {self._plan.option('skip_footer')}."
            )
        self.skipped += footer
        if held:
            self.trailer, self.trailer_row = held[0].raw[data].as_py(), int(held[0].rows[data])
        if data > 0:
            yield held[0].filter(np.arange(len(held[0])) < data)

    def _warn_of_total(self, records: Records) -> None:
        raw = records.raw[-1].as_py()
        if _TOTAL.match(raw):
            self.warnings.append(
                f"The last record, {quoted(raw)} on {self._plan.place(int(records.rows[-1]))}, "
                "looks like a total "
                f"and was read as data. If it is one, set {self._plan.option('skip_footer')}."
            )
