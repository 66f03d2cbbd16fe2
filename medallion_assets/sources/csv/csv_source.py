"""A delimited text file, as a source of records."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from medallion_assets.sources.csv.dialect import NO_DELIMITER, sniff
from medallion_assets.sources.csv.tokens import Block, split
from medallion_assets.sources.files.batches import BATCH_CELLS, HEAD_ROWS, Records
from medallion_assets.sources.files.decoding import detect_encoding, is_gzip, open_bytes, utf8_blocks
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.recount import count_csv_records
from medallion_assets.sources.reading import past_limit
from resources.locations import Location

_SAMPLE_BYTES = 512 * 1024
# Old Windows tools end a file with Ctrl-Z.
_END_OF_FILE = b"\x1a"


class CsvSource:
    def __init__(self, path: Location, plan: ReadPlan, encoding: str | None = None) -> None:
        self._path, self._plan = path, plan
        self._encoding = encoding or detect_encoding(path, plan)
        sample = next(utf8_blocks(path, self._encoding, plan, _SAMPLE_BYTES), b"")
        self._dialect, self.head = sniff(sample.removesuffix(_END_OF_FILE).decode(), plan)
        if len(sample) > _SAMPLE_BYTES // 2 and 0 < len(self.head) < HEAD_ROWS:
            self._check_limits_through(self.head[-1].first)
        self.passed = 0
        self.warnings: list[str] = []
        self.dialect: dict[str, Any] = {
            "encoding": self._encoding,
            "gzip": is_gzip(path),
            "delimiter": None if self._dialect.delimiter == NO_DELIMITER else self._dialect.delimiter,
            "quote": self._dialect.quote,
        }

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        self.passed = 0
        size = max(1, BATCH_CELLS // width)
        # A `sep=` line is no part of the head, and no data either.
        after_row = max(after_row, self.head[0].first - 1)
        for block in self._blocks():
            chosen = np.flatnonzero((block.lines > after_row) & (block.ends > block.starts))
            self.passed += len(block.lines) - len(chosen)
            for start in range(0, len(chosen), size):
                yield block.records(chosen[start : start + size], width, self._plan.trim)

    def recount(self) -> int:
        dialect = self._dialect
        with open_bytes(self._path) as file:
            return count_csv_records(file, self._encoding, dialect.delimiter, dialect.quote, dialect.escape)

    def _blocks(self) -> Iterator[Block]:
        pending, line = b"", 1
        texts = utf8_blocks(self._path, self._encoding, self._plan)
        text = next(texts, None)
        while text is not None:
            following = next(texts, None)
            pending += text
            whole = _ended(pending) if following is None else _whole_lines(pending)
            if whole:
                block = split(whole, line, self._dialect, last=following is None)
                self._check_limits(block)
                yield block
                pending, line = pending[block.consumed :], block.next_line
            if len(pending) > self._plan.limits.max_record_bytes:
                what = f"The record that starts on line {line}, which may hold an open quote,"
                raise past_limit(what, "max_record_bytes", self._plan.limits.max_record_bytes)
            text = following

    def _check_limits_through(self, line: int) -> None:
        """A record too long for the sample is refused for its size, before it can pass for a wrong header."""
        for block in self._blocks():
            if block.next_line > line:
                return

    def _check_limits(self, block: Block) -> None:
        if not len(block.lines):
            return
        limits, sizes = self._plan.limits, block.ends - block.starts
        if block.field_counts.max() > limits.max_columns:
            what = f"The number of fields on line {block.lines[block.field_counts.argmax()]}"
            raise past_limit(what, "max_columns", limits.max_columns)
        if sizes.max() > limits.max_record_bytes:
            what = f"The record on line {block.lines[sizes.argmax()]}"
            raise past_limit(what, "max_record_bytes", limits.max_record_bytes)
        if sizes.max() > limits.max_field_bytes:
            size, line = block.longest_field()
            if size > limits.max_field_bytes:
                raise past_limit(f"A field on line {line}", "max_field_bytes", limits.max_field_bytes)


def _whole_lines(text: bytes) -> bytes:
    """A carriage return at the very end may be half of a line end, so it waits for the next block."""
    return text[: max(text.rfind(b"\n"), text.rfind(b"\r", 0, len(text) - 1)) + 1]


def _ended(text: bytes) -> bytes:
    if text.endswith(b"\r" + _END_OF_FILE):
        return text[:-1] + b"\r"
    return text if text.endswith((b"\n", b"\r")) else text.removesuffix(_END_OF_FILE) + b"\n"
