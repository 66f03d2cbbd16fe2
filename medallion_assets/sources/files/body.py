"""The records between a file's header and its footer."""

import re
from collections import deque
from collections.abc import Iterator

import numpy as np

from medallion_assets.sources.files.arrays import present
from medallion_assets.sources.files.batches import Records, Source
from medallion_assets.sources.files.header import looks_like_data
from medallion_assets.sources.files.layout import Layout
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError, quoted

# How a record starts that sums up the others, in a few languages.
TOTAL = re.compile(
    r"\W*((grand |sub)?totals?|sum|summe|gesamt|celkem|totale|totaal"
    r"|((closing|ending|final|end|new|opening|beginning) balance|\w+ totals?|(end|schluss|eind|anfangs)saldo"
    r"|(alter |neuer )?kontostand|solde (final|au)|konečný zůstatek))\b",
    re.IGNORECASE,
)
_MOST_SEARCHED = 200


def is_total_label(cell: str) -> bool:
    """Whether it says no more than `Total` or `Closing balance`."""
    return TOTAL.fullmatch(cell.strip(" :")) is not None


class Body:
    """Yields batches of data records. Its other attributes are complete once it has been gone through."""

    def __init__(self, source: Source, layout: Layout, plan: ReadPlan) -> None:
        self._source = source
        self._layout = layout
        self._plan = plan
        self._footer_rows = plan.options.skip_footer
        if plan.rules.control_totals and not plan.rules.control_totals.sidecar:
            self._footer_rows += 1  # The trailer that states the totals.
        self.skipped = 0
        self.trailer: str | None = None
        self.trailer_row = 0
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[Records]:
        last_batch = None
        may_hold_totals = self._plan.reader.may_have_footer and not self._plan.skips_rows
        for records in self._without_footer(self._without_empty_rows()):
            last_batch = records
            if may_hold_totals:
                self._warn_of_subtotals(records)
            yield records
        self.skipped += self._source.passed
        # The source went past the header too, which does not count as skipped.
        self.skipped -= self._layout.header_records
        if last_batch and may_hold_totals:
            self._warn_of_total(last_batch)

    def _without_empty_rows(self) -> Iterator[Records]:
        for records in self._source.batches(self._layout.after_row, self._layout.width):
            filled = records.filter(records.filled())
            self.skipped += len(records) - len(filled)
            if len(filled):
                yield filled

    def _without_footer(self, batches: Iterator[Records]) -> Iterator[Records]:
        """Holds batches back until enough records have followed to show that none of theirs is the footer."""
        held: deque[Records] = deque()
        held_rows = 0
        for records in batches:
            held.append(records)
            held_rows += len(records)
            while held and held_rows - len(held[0]) >= self._footer_rows:
                held_rows -= len(held[0])
                yield held.popleft()

        data_rows = held_rows - self._footer_rows
        if data_rows < 0 and self._plan.options.skip_footer:
            raise RejectedError(
                f"The file has fewer rows than the {self._footer_rows} that its footer takes. Have it sent "
                f"again, or correct {self._plan.option('skip_footer')}."
            )
        self.skipped += self._footer_rows
        if not held:
            return
        # The footer starts in the oldest batch that is still held, and its first record is the trailer.
        oldest = held[0]
        self.trailer = oldest.raw[data_rows].as_py()
        self.trailer_row = int(oldest.rows[data_rows])
        if self._plan.options.skip_footer == self._footer_rows and self._looks_like_a_record(
            oldest, data_rows
        ):
            self.warnings.append(
                f"The record on {self._plan.place(self.trailer_row)} was skipped as a footer, but looks like "
                f"data. If it is, correct {self._plan.option('skip_footer')} and replace the file."
            )
        if data_rows > 0:
            yield oldest.filter(np.arange(len(oldest)) < data_rows)

    def _looks_like_a_record(self, records: Records, index: int) -> bool:
        """A file that comes without its usual footer would lose its last records."""
        texts = _texts(records, index)
        if TOTAL.match(records.raw[index].as_py()) or any(map(is_total_label, texts)):
            return False
        dates = [
            at
            for column, at in self._layout.columns
            if column.keys.type in ("date", "timestamp") and at is not None
        ]
        if any(looks_like_data(texts[at]) for at in dates):
            return True
        if index == 0:
            return all(texts) and any(map(looks_like_data, texts))
        return _shape(texts) == _shape(_texts(records, index - 1))

    def _warn_of_subtotals(self, records: Records) -> None:
        """Only records that lack their first value are searched, which is quick. The last is judged apart."""
        for index in np.flatnonzero(~present(records.columns[0].values[:-1]))[:_MOST_SEARCHED]:
            if not self.warnings and any(map(is_total_label, _texts(records, int(index)))):
                self.warnings.append(
                    f"The record on {self._plan.place(int(records.rows[index]))} looks like a total and was "
                    "read as data. If it is one, set skip_rows_where."
                )

    def _warn_of_total(self, records: Records) -> None:
        raw = records.raw[-1].as_py()
        labels = _texts(records, -1)
        if not TOTAL.match(raw) and not any(map(is_total_label, labels)):
            return
        place = self._plan.place(int(records.rows[-1]))
        self.warnings.append(
            f"The last record, {quoted(raw)} on {place}, looks like a total and was read as data. "
            f"If it is one, set {self._plan.option('skip_footer')}."
        )


def _texts(records: Records, index: int) -> list[str]:
    return [cells.text[index].as_py() or "" for cells in records.columns]


def _shape(texts: list[str]) -> list[tuple[bool, bool]]:
    return [(bool(text), looks_like_data(text)) for text in texts]
