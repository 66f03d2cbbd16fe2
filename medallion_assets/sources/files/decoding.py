"""A text file's bytes: unpacked if they are gzip, and decoded in blocks."""

import codecs
import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from medallion_assets.sources.files.plan import RATIO_APPLIES_FROM, LimitsPlan, ReadPlan
from medallion_assets.sources.reading import RejectedError, past_limit
from resources.locations import Location

BLOCK_BYTES = 4 * 1024 * 1024

_GZIP_MAGIC = b"\x1f\x8b"
# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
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
def open_bytes(file: Location) -> Iterator[BinaryIO]:
    """The file's content, unpacked if it is gzip. No limit is checked."""
    with file.open() as stream:
        if is_gzip(file):
            with gzip.open(stream) as unpacked:
                yield cast(BinaryIO, unpacked)
        else:
            yield stream


def is_gzip(file: Location) -> bool:
    with file.open() as stream:
        return stream.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def detect_encoding(file: Location, plan: ReadPlan) -> str:
    """The contract's encoding, or else what the first bytes show, or else UTF-8."""
    with open_bytes(file) as stream:
        start = stream.read(512)
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise RejectedError(
                f"The file is {what}, not CSV. Save it as CSV, or correct the contract's format."
            )
    marked = _marked_encoding(start)
    if marked and plan.encoding and not plan.encoding.startswith(marked):
        raise RejectedError(
            f"The file starts with the byte order mark of {marked}, but csv_options.encoding says "
            f"{plan.encoding}. Correct or remove that option."
        )
    return plan.encoding or marked or _unmarked_utf16(start) or "utf-8"


def utf8_blocks(file: Location, encoding: str, plan: ReadPlan, size: int | None = None) -> Iterator[bytes]:
    """The whole text as valid UTF-8, with no byte order mark."""
    decoder = codecs.getincrementaldecoder(encoding)()
    offset = 0
    for block in _unpacked_blocks(file, plan.limits, size or BLOCK_BYTES):
        if _is_fallback(encoding, plan) and _TELLTALE_UTF8.search(block):
            raise RejectedError(
                "The file mixes UTF-8 with bytes that are not UTF-8: it was cut short, or joined from files "
                "in two encodings. Have it sent again, or set csv_options.encoding."
            )
        try:
            text = decoder.decode(block, final=not block)
            if offset == 0:
                text = text.lstrip("\ufeff")
            recoded = text.encode()
        except UnicodeError as error:
            raise _decoding_error(encoding, offset + getattr(error, "start", 0), plan) from None
        if b"\0" in recoded:
            raise RejectedError(
                f"The file holds a NUL character near byte {offset + recoded.index(0):,}, so it is damaged "
                "or not text. Have it sent again, or set csv_options.encoding."
            )
        offset += len(block)
        if recoded:
            yield recoded


def _unpacked_blocks(file: Location, limits: LimitsPlan, size: int) -> Iterator[bytes]:
    """The content in blocks. The last is empty, which tells the decoder that the text has ended."""
    with file.open() as stream:
        if is_gzip(file):
            yield from _gzip_blocks(stream, limits, size)
        else:
            while block := stream.read(size):
                yield block
    yield b""


def _gzip_blocks(packed: BinaryIO, limits: LimitsPlan, size: int) -> Iterator[bytes]:
    """Checks the limits while it unpacks, since a gzip file states no size that can be trusted."""
    unpacked_size = 0
    with gzip.open(packed) as unpacked:
        while block := unpacked.read(size):
            unpacked_size += len(block)
            if unpacked_size > limits.max_gzip_bytes:
                raise past_limit("The unpacked size", "max_gzip_bytes", limits.max_gzip_bytes)
            if unpacked_size > max(RATIO_APPLIES_FROM, packed.tell() * limits.max_compression_ratio):
                raise past_limit("The compression", "max_compression_ratio", limits.max_compression_ratio)
            yield block


def _marked_encoding(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    return None


def _unmarked_utf16(start: bytes) -> str | None:
    """In UTF-16, Latin text has a NUL in every other byte, and hardly any in the bytes between."""
    even_nuls = start[0::2].count(0)
    odd_nuls = start[1::2].count(0)
    many = len(start) / 4
    few = len(start) / 50
    if even_nuls > many and odd_nuls <= few:
        return "utf-16-be"
    if odd_nuls > many and even_nuls <= few:
        return "utf-16-le"
    return None


def _is_fallback(encoding: str, plan: ReadPlan) -> bool:
    """Whether this is the second attempt, after the file turned out not to be UTF-8."""
    return encoding == "cp1252" and not plan.encoding


def _decoding_error(encoding: str, offset: int, plan: ReadPlan) -> Exception:
    if encoding == "utf-8" and not plan.encoding:
        return NotUtf8Error()
    tried = "UTF-8 or Windows-1252" if _is_fallback(encoding, plan) else encoding
    return RejectedError(
        f"Byte {offset + 1:,} is not valid in {tried}. Set csv_options.encoding to the file's encoding, "
        "such as utf-8, cp1252 or cp1250."
    )
