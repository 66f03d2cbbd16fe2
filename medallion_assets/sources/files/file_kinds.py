"""Tells a file's format from how it starts, for `assay init` and for the message about a misplaced file."""

import re
from typing import NamedTuple

from resources.text import encoding_of

GZIP = b"\x1f\x8b"


class FileKind(NamedTuple):
    pattern: str
    description: str
    format: str | None = None
    """None for one that Assay does not read."""


_KEY = r'"(?:[^"\\\n]|\\.)*"[ \t]*:'
# The first that matches counts.
_KINDS = (
    FileKind(r"PK\x03\x04", "a workbook or a zip archive", "xlsx"),
    # The workbook's reader says what to do about it.
    FileKind(r"\xd0\xcf\x11\xe0", "an old or encrypted Excel workbook", "xlsx"),
    FileKind(r"PAR1[\x00-\x1f]", "a Parquet file", "parquet"),
    FileKind(r"%PDF-", "a PDF document"),
    FileKind(r"\s*(OFXHEADER:|(<\?xml[^>]*>\s*)?<\??OFX)", "an OFX statement"),
    FileKind(r"\s*!(Type:|Account\s|Option:)", "a QIF export"),
    FileKind(r"\s*<[\s\S]*(camt\.053|BkToCstmrStmt)", "a camt.053 statement", "camt053"),
    FileKind(r"\s*<[\s\S]*(camt\.052|BkToCstmrAcctRpt)", "a camt.052 report"),
    FileKind(r"\s*<[\s\S]*(camt\.054|BkToCstmrDbtCdtNtfctn)", "a camt.054 notification"),
    FileKind(r"\s*<(?i:html|!doctype html)", "a web page"),
    FileKind(r"\s*<(\?xml|!DOCTYPE|[\w:]+( [^<>]*)?>\s*<)", "an XML document"),
    FileKind(rf"\s*\{{[ \t]*{_KEY}(.*\}}[ \t]*\n|.*$)", "JSON lines", "jsonl"),
    FileKind(rf"\s*(\[\s*)*\{{\s*{_KEY}|\s*\[\s*\[", "one JSON document"),
    FileKind(r"(.*\n){0,8}(.*\{4:|[\x01 ]*):20:.*\n(.*\n)?:25P?:", "an MT940 statement", "mt940"),
    FileKind(r"\s*01,[^,\n]*,[^,\n]*,\d{6},\d{4},.*\s*(88,.*\s*)?\b02,", "a BAI2 statement", "bai2"),
)


def kind_of_file(start: bytes) -> FileKind | None:
    """None for delimited text and text of fixed width, which nothing marks."""
    encoding = encoding_of(start)
    # The start may end inside a character, and only its ASCII matters.
    text = start.decode(encoding, "ignore").lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub("(\n|@@)+", "\n", text)  # German banks end the lines of MT940 with @@.
    for kind in _KINDS:
        if re.match(kind.pattern, text) or re.match(kind.pattern.encode(), start[:8]):
            return kind
    return None


def other_format(start: bytes, format: str) -> str | None:
    """What the file is in words, if it is plainly not of this format."""
    kind = kind_of_file(start)
    if kind is None or kind.format == format:
        return None
    # A statement may lie in an envelope, which its reader looks into.
    if format == "camt053" and kind.description == "an XML document":
        return None
    return kind.description
