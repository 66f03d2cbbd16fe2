"""A text file, unpacked if it is gzip, and decoded as a stream."""

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import IO, cast

from medallion_assets.sources.files.file_kinds import GZIP, other_format
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError, check_compression, past_limit
from resources.locations import Location
from resources.text import ONE_BYTE_ENCODING, encoding_of

BLOCK_BYTES = 4 * 1024 * 1024

_XML_ENCODING = re.compile(
    rb"\s*<\?xml[^>]* encoding=.(?P<name>iso-8859-([1-9]|1[013-6])|windows-125[0-8])\W", re.IGNORECASE
)
_ONE_BYTE_FAMILIES = ("cp125", "cp437", "cp85", "iso8859", "mac")
_SAMPLE_BYTES = 1024 * 1024
# UTF-8 for accented Latin letters, dashes and the euro sign. Windows-1252 text never holds these by chance.
_TELLTALE_UTF8 = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\x88][\x80-\xbf]")


class TextFile:
    """Its `encoding` is the contract's, or else that of the first stretch which is more than ASCII."""

    def __init__(self, file: Location, plan: ReadPlan) -> None:
        self._file = file
        self._plan = plan
        with file.open() as stream:
            self.is_gzip = stream.read(len(GZIP)) == GZIP
        with self._unpacked() as stream:
            self.start = stream.read(512)
        if what := other_format(self.start, plan.format):
            raise RejectedError(
                f"The file is {what}, not {plan.format.upper()}. Have the right file sent, or correct the "
                "contract's format."
            )
        declared = plan.options.encoding
        self.encoding = declared or encoding_of(self._telling_bytes())
        self.is_assumed = not declared and self.encoding == ONE_BYTE_ENCODING
        if self.is_assumed and (in_prolog := _XML_ENCODING.match(self.start)):
            self.encoding = in_prolog["name"].decode().lower()
            self.is_assumed = False
        if declared:
            self._check_declared(declared)

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """The whole text as valid UTF-8, with no byte order mark."""
        decoder = codecs.getincrementaldecoder(self.encoding)()
        offset = 0
        for block in self._raw_blocks(size or BLOCK_BYTES):
            if self.is_assumed and _TELLTALE_UTF8.search(block):
                raise self._damaged("The file mixes UTF-8 with bytes that are not UTF-8")
            try:
                text = decoder.decode(block, final=not block)
                recoded = (text if offset else text.lstrip("\ufeff")).encode()
            except UnicodeError as error:
                position = offset + getattr(error, "start", 0) + 1
                raise self._damaged(f"Byte {position:,} is not valid in {self.encoding}") from None
            if b"\0" in recoded:
                raise self._damaged(f"The file holds a NUL character near byte {offset + recoded.index(0):,}")
            offset += len(block)
            if recoded:
                yield recoded

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, and without its end."""
        limit = self._plan.limits.max_record_bytes
        number = 0
        unfinished = b""
        for block in self.blocks():
            *lines, unfinished = (unfinished + block).splitlines(keepends=True)
            if max(map(len, [*lines, unfinished])) > limit:
                raise past_limit(f"A line after line {number}", "max_record_bytes", limit)
            for line in lines:
                number += 1
                yield number, line.rstrip(b"\r\n").decode()
        if unfinished:
            yield number + 1, unfinished.rstrip(b"\r\n\x1a").decode()

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """For the second count of a file that `blocks` has found sound. No limit is checked."""
        with self._unpacked() as stream:
            yield io.TextIOWrapper(stream, encoding=self.encoding)

    @contextmanager
    def _unpacked(self) -> Iterator[IO[bytes]]:
        with self._file.open() as stream:
            yield self._unpacking(stream)

    def _unpacking(self, stream: IO[bytes]) -> IO[bytes]:
        return cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if self.is_gzip else stream

    def _raw_blocks(self, size: int) -> Iterator[bytes]:
        """The last is empty. Limits are checked on the way, as the size that gzip states may be false."""
        limits = self._plan.limits
        unpacked_size = 0
        with self._file.open() as packed:
            stream = self._unpacking(packed)
            while block := stream.read(size):
                unpacked_size += len(block)
                if self.is_gzip and unpacked_size > limits.max_gzip_bytes:
                    raise past_limit("The unpacked size", "max_gzip_bytes", limits.max_gzip_bytes)
                check_compression(unpacked_size, packed.tell(), limits.max_compression_ratio)
                yield block
        yield b""

    def _check_declared(self, declared: str) -> None:
        has_mark = self.start.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if has_mark and not declared.startswith(marked := encoding_of(self.start)):
            found = f"starts with the byte order mark of {marked}"
        elif declared.startswith(_ONE_BYTE_FAMILIES) and _is_plainly_utf8(self._telling_bytes()):
            found = "is UTF-8"
        else:
            return
        option = self._plan.option("encoding")
        raise RejectedError(f"The file {found}, but {option} says {declared}. Correct or remove that option.")

    def _telling_bytes(self) -> bytes:
        for block, following in pairwise(self._raw_blocks(_SAMPLE_BYTES)):
            if not block.isascii() or b"\0" in block[:4]:
                return block + following.partition(b"\n")[0]  # So that no character is cut in two.
        return b""

    def _damaged(self, fault: str) -> RejectedError:
        return RejectedError(
            f"{fault}, so it is cut short, joined from files in two encodings, or in another one. Have it "
            f"sent again, or set {self._plan.option('encoding')}, such as utf-8, cp1252 or cp1250."
        )


def _is_plainly_utf8(sample: bytes) -> bool:
    return encoding_of(sample) == "utf-8" and _TELLTALE_UTF8.search(sample) is not None
