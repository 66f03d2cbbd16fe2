"""A text file's bytes: unpacked if they are gzip, and decoded in blocks."""

import codecs
import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from medallion_assets.sources.files.plan import RATIO_APPLIES_FROM, ReadPlan
from medallion_assets.sources.reading import RejectedError, past_limit
from resources.locations import Location

BLOCK_BYTES = 4 * 1024 * 1024

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook",
    b"%PDF-": "a PDF document",
    b"PAR1\x15": "a Parquet file",
    b"<?xml": "an XML document",
    b"<html": "a web page",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
}
# UTF-8 for accented Latin letters, dashes and the euro sign. Windows-1252 text never holds these by chance.
_TELLTALE_UTF8 = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\x88][\x80-\xbf]")


class NotUtf8Error(Exception):
    """A file that was taken for UTF-8 is not, so reading starts again as Windows-1252."""


@contextmanager
def open_bytes(path: Location) -> Iterator[BinaryIO]:
    with path.open() as file, gzip.open(file) if is_gzip(path) else file as unpacked:
        yield cast(BinaryIO, unpacked)


def is_gzip(path: Location) -> bool:
    with path.open() as file:
        return file.read(2) == b"\x1f\x8b"


def detect_encoding(path: Location, plan: ReadPlan) -> str:
    with open_bytes(path) as file:
        start = file.read(512)
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise RejectedError(
                f"The file is {what}, not CSV. Save it as CSV, or correct the contract's format."
            )
    marked = next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), None)
    if marked and plan.encoding and not plan.encoding.startswith(marked):
        raise RejectedError(
            f"The file starts with the byte order mark of {marked}, but csv_options.encoding says "
            f"{plan.encoding}. Correct or remove that option."
        )
    return plan.encoding or marked or _unmarked_utf16(start) or "utf-8"


def utf8_blocks(path: Location, encoding: str, plan: ReadPlan, size: int | None = None) -> Iterator[bytes]:
    """The whole text as valid UTF-8, with no byte order mark."""
    decoder = codecs.getincrementaldecoder(encoding)()
    offset = 0
    for block in _unpacked_blocks(path, plan, size or BLOCK_BYTES):
        if encoding == "cp1252" and not plan.encoding and _TELLTALE_UTF8.search(block):
            raise RejectedError(
                "The file mixes UTF-8 with bytes that are not UTF-8: it was cut short, "
                "or joined from files in "
                "two encodings. Have it sent again, or set csv_options.encoding."
            )
        try:
            text = decoder.decode(block, final=not block)
            recoded = (text if offset else text.lstrip("\ufeff")).encode()
        except UnicodeError as error:
            raise _undecodable(encoding, offset + getattr(error, "start", 0), plan) from None
        if b"\0" in recoded:
            raise RejectedError(
                f"The file holds a NUL character near byte {offset + recoded.index(0):,}, "
                "so it is damaged or "
                "not text. Have it sent again, or set csv_options.encoding."
            )
        offset += len(block)
        if recoded:
            yield recoded


def _unpacked_blocks(path: Location, plan: ReadPlan, size: int) -> Iterator[bytes]:
    """Ends with an empty block."""
    limits, total = plan.limits, 0
    with path.open() as packed, gzip.open(packed) if is_gzip(path) else packed as file:
        while block := file.read(size):
            total += len(block)
            if file is not packed:
                if total > limits.max_gzip_bytes:
                    raise past_limit("The unpacked size", "max_gzip_bytes", limits.max_gzip_bytes)
                if total > max(RATIO_APPLIES_FROM, packed.tell() * limits.max_compression_ratio):
                    raise past_limit("The compression", "max_compression_ratio", limits.max_compression_ratio)
            yield block
    yield b""


def _unmarked_utf16(start: bytes) -> str | None:
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) <= len(start) / 50:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _undecodable(encoding: str, offset: int, plan: ReadPlan) -> Exception:
    if encoding == "utf-8" and not plan.encoding:
        return NotUtf8Error()
    tried = "UTF-8 or Windows-1252" if encoding == "cp1252" and not plan.encoding else encoding
    return RejectedError(
        f"Byte {offset + 1:,} is not valid in {tried}. Set csv_options.encoding to the file's encoding, "
        "such as utf-8, cp1252 or cp1250."
    )
