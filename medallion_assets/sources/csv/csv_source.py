"""A delimited text file, as a source of records."""

from collections.abc import Iterator

import numpy as np

from medallion_assets.sources.csv.dialect import NO_DELIMITER, sniff
from medallion_assets.sources.csv.tokens import Block, split
from medallion_assets.sources.files.batches import BATCH_CELLS, HEAD_ROWS, Records, Source
from medallion_assets.sources.files.decoding import TextFile
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.recount import count_records
from medallion_assets.sources.reading import past_limit
from resources.locations import Location

_SAMPLE_BYTES = 512 * 1024
# Old Windows tools end a file with Ctrl-Z.
_END_OF_FILE = b"\x1a"


class CsvSource(Source):
    """A `Source` that settles the encoding and the dialect from the start of the file."""

    def __init__(self, file: Location, plan: ReadPlan) -> None:
        self._plan = plan
        self._text = TextFile(file, plan)

        sample = next(self._text.blocks(_SAMPLE_BYTES), b"")
        self._dialect, self.head = sniff(sample.removesuffix(_END_OF_FILE).decode(), plan)
        # Few records in a large sample mean that the last may be cut off. If it is too long, refuse it for
        # its size before it can pass for a wrong header.
        if len(sample) > _SAMPLE_BYTES // 2 and 0 < len(self.head) < HEAD_ROWS:
            self._check_limits_through(self.head[-1].first)

        self.warnings = []
        self.dialect = {
            "encoding": self._text.encoding,
            "gzip": self._text.is_gzip,
            "delimiter": None if self._dialect.delimiter == NO_DELIMITER else self._dialect.delimiter,
            "quote": self._dialect.quote,
        }

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        self.passed = 0
        batch_size = max(1, BATCH_CELLS // width)
        # A `sep=` line is no part of the head, and no data either.
        after_row = max(after_row, self.head[0].first - 1)
        for block in self._blocks():
            has_text = block.ends > block.starts
            chosen = np.flatnonzero((block.lines > after_row) & has_text)
            self.passed += len(block.lines) - len(chosen)
            for start in range(0, len(chosen), batch_size):
                yield block.records(chosen[start : start + batch_size], width, self._plan)

    def recount(self) -> int:
        dialect = self._dialect
        with self._text.open() as text:
            return count_records(text, dialect.delimiter, dialect.quote, dialect.escape)

    def _blocks(self) -> Iterator[Block]:
        """The file in blocks of whole records. An unfinished record waits for the next chunk of text."""
        max_record_bytes = self._plan.limits.max_record_bytes
        pending = b""
        line = 1
        chunks = self._text.blocks()
        chunk = next(chunks, None)
        while chunk is not None:
            next_chunk = next(chunks, None)
            is_last = next_chunk is None
            pending += chunk
            text = _with_final_line_end(pending) if is_last else _whole_lines(pending)
            if text:
                block = split(text, line, self._dialect, is_last=is_last)
                self._check_limits(block)
                yield block
                pending = pending[block.consumed :]
                line = block.next_line
            if len(pending) > max_record_bytes:
                what = f"The record that starts on line {line}, which may hold an open quote,"
                raise past_limit(what, "max_record_bytes", max_record_bytes)
            chunk = next_chunk

    def _check_limits_through(self, line: int) -> None:
        """Reads as far as this line, only so that `_blocks` checks the limits on the way."""
        for block in self._blocks():
            if block.next_line > line:
                return

    def _check_limits(self, block: Block) -> None:
        if len(block.lines) == 0:
            return
        limits = self._plan.limits
        if block.field_counts.max() > limits.max_columns:
            what = f"The number of fields on line {block.lines[block.field_counts.argmax()]}"
            raise past_limit(what, "max_columns", limits.max_columns)

        record_sizes = block.ends - block.starts
        if record_sizes.max() > limits.max_record_bytes:
            what = f"The record on line {block.lines[record_sizes.argmax()]}"
            raise past_limit(what, "max_record_bytes", limits.max_record_bytes)

        # No field is longer than its record, so the fields of most blocks need no measuring.
        if record_sizes.max() > limits.max_field_bytes:
            field_size, line = block.longest_field()
            if field_size > limits.max_field_bytes:
                raise past_limit(f"A field on line {line}", "max_field_bytes", limits.max_field_bytes)


def _whole_lines(text: bytes) -> bytes:
    """The text up to its last line end."""
    last_line_feed = text.rfind(b"\n")
    # A carriage return at the very end may be half of a CRLF, so it waits for the next chunk.
    last_return = text.rfind(b"\r", 0, len(text) - 1)
    return text[: max(last_line_feed, last_return) + 1]


def _with_final_line_end(text: bytes) -> bytes:
    """The last text of a file, with a line end added if it has none, or put in the place of Ctrl-Z."""
    if text.endswith(b"\r" + _END_OF_FILE):
        # A line feed would join the carriage return as one CRLF, and the recount sees two lines here.
        return text.removesuffix(_END_OF_FILE) + b"\r"
    if text.endswith((b"\n", b"\r")):
        return text
    return text.removesuffix(_END_OF_FILE) + b"\n"
