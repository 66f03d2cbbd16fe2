"""A text file of fixed width, as a source of records. Places count characters, and not bytes."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.arrays import Mask, as_mask, null_unless, text_where
from medallion_assets.sources.files.batches import BATCH_CELLS, Cells, HeadRow, Records, Source
from medallion_assets.sources.files.decoding import TextFile
from medallion_assets.sources.files.header import looks_like_data
from medallion_assets.sources.files.parsed_rows import BATCH_CHARACTERS
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.recount import count_records
from medallion_assets.sources.reading import RejectedError, past_limit
from resources.locations import Location


class FixedWidthSource(Source):
    """Its fields are the contract's columns. What lies between them is not read."""

    def __init__(self, file: Location, plan: ReadPlan) -> None:
        self._plan = plan
        self._text = TextFile(file, plan)
        if not self._text.start:
            raise RejectedError("The file is empty. Have it sent again, or withdraw it.")
        self._spans = []
        for column in plan.columns:
            assert column.keys.start and column.keys.length
            self._spans.append(range(column.keys.start - 1, column.keys.start - 1 + column.keys.length))
        self._end = max(span.stop for span in self._spans)
        self.head = [HeadRow(0, 0, [column.name for column in plan.columns])]
        self.warnings = []
        self.dialect = {"encoding": self._text.encoding, "gzip": self._text.is_gzip, "delimiter": " "}

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        options = self._plan.options
        lines = self._text.lines()
        skipped = list(islice(lines, (options.header_row or 1) - 1 + options.header))
        self.passed = len(skipped)
        self.warnings = [
            f"Line {number} was skipped as a header, but looks like data. If it is, correct "
            "fixed_width_options.header and replace the file."
            for number, line in skipped[-1:]
            if self._looks_like_a_record(line)
        ]
        batch = []
        characters = 0
        for numbered_line in lines:
            batch.append(numbered_line)
            characters += len(numbered_line[1])
            if len(batch) * width * 4 >= BATCH_CELLS or characters >= BATCH_CHARACTERS:
                yield self._records(batch)
                batch = []
                characters = 0
        if batch:
            yield self._records(batch)

    def recount(self) -> int:
        with self._text.open() as text:
            return count_records(text)

    def _looks_like_a_record(self, line: str) -> bool:
        typed = [line[span.start : span.stop].strip() for span in self._typed_spans]
        return any(typed) and all(looks_like_data(text) for text in typed if text)

    @property
    def _typed_spans(self) -> list[range]:
        columns = zip(self._spans, self._plan.columns, strict=True)
        return [span for span, column in columns if column.keys.type != "string"]

    def _has_a_sign_outside(self, lines: pa.Array) -> Mask:
        """In a place just before or after a typed column that no column reads."""
        found = np.zeros(len(lines), dtype=bool)
        for span in self._typed_spans:
            for place in (span.start - 1, span.stop):
                is_read = place < 0 or any(place in other for other in self._spans)
                if not is_read:
                    found |= as_mask(pc.equal(pc.utf8_slice_codeunits(lines, place, place + 1), "-"))
        return found

    def _records(self, batch: list[tuple[int, str]]) -> Records:
        numbers, texts = zip(*batch, strict=True)
        lines = pa.array(texts, pa.string())
        columns = [self._cells(lines, span) for span in self._spans]
        return Records(
            np.array(numbers), lines, columns, np.zeros(len(lines), dtype=bool), faults=self._faults(lines)
        )

    def _cells(self, lines: pa.Array, span: range) -> Cells:
        text = pc.utf8_slice_codeunits(lines, span.start, span.stop)
        trimmed = pc.utf8_trim(text, " ")
        limit = self._plan.limits.max_field_bytes
        if pc.max(pc.binary_length(trimmed)).as_py() > limit:
            raise past_limit(f"A field from character {span.start + 1}", "max_field_bytes", limit)
        return Cells(
            null_unless(trimmed if self._plan.options.trim else text, as_mask(pc.not_equal(trimmed, "")))
        )

    def _faults(self, lines: pa.Array) -> pa.Array | None:
        """A line of another length has its values in other places, or has lost some digits."""
        lengths = np.asarray(pc.utf8_length(lines))
        filled_lengths = np.asarray(pc.utf8_length(pc.utf8_rtrim(lines, " ")))
        too_short = (filled_lengths > 0) & (lengths < self._shortest_line)
        is_padded_in_bytes = (lengths < self._end) & (np.asarray(pc.binary_length(lines)) == self._end)
        faults = pc.coalesce(
            text_where(
                "the line has its length in bytes and not in characters, so its columns are shifted",
                is_padded_in_bytes & (self._text.encoding == "utf-8"),
            ),
            text_where(
                "the line has a minus sign just outside a column; widen that", self._has_a_sign_outside(lines)
            ),
            text_where(
                f"the line goes on after its last column, which ends at character {self._end}",
                filled_lengths > self._end,
            ),
            text_where(
                f"the line ends before character {self._end}; if it only lacks spaces, set "
                "fixed_width_options.short_rows",
                too_short,
            ),
            text_where(
                "the line holds a tab, which shifts its columns",
                as_mask(pc.match_substring(lines, "\t")) & (filled_lengths > 0),
            ),
        )
        return None if faults.null_count == len(faults) else faults

    @property
    def _shortest_line(self) -> int:
        """Editors drop the spaces at the end of a line, so a last column of text may be cut."""
        if self._plan.options.short_rows:
            return 0
        ends = [
            span.stop
            for span, column in zip(self._spans, self._plan.columns, strict=True)
            if span.stop < self._end or column.keys.type != "string"
        ]
        return max(ends, default=0)
