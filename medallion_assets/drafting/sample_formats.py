"""Tells a sample's format from its start, or says what it is if Assay does not read that."""

import gzip
import zlib
from contextlib import suppress
from pathlib import Path

from medallion_assets.contracts.file_options import DEFAULT_FORMAT
from medallion_assets.drafting.aligned_text import is_fixed_width
from medallion_assets.sources.files.file_kinds import GZIP, kind_of_file
from medallion_assets.sources.fixed_width.fixed_width_adapter import FixedWidthSourceAdapter
from medallion_assets.sources.formats import FILE_ADAPTERS
from resources.errors import DataError, UsageError
from resources.text import encoding_of

_START_BYTES = 256 * 1024
_SIGNATURE_BYTES = 4096
_FORMATS = ", ".join(FILE_ADAPTERS)


def format_of(path: Path, stated: str | None) -> str:
    start = _start(path)
    if stated:
        if stated not in FILE_ADAPTERS:
            raise UsageError(f"{stated!r} is not a format of files.", f"Give --format one of {_FORMATS}.")
        return stated
    kind = kind_of_file(start[:_SIGNATURE_BYTES])
    if kind and not kind.format:
        raise DataError(
            f"No dataset can be drafted from {path}: it is {kind.description}, which Assay does not read.",
            f"Have it exported in one of the formats {_FORMATS}.",
        )
    if kind and kind.format:
        return kind.format
    return FixedWidthSourceAdapter.format if is_fixed_width(first_lines(path, None)) else DEFAULT_FORMAT


def first_lines(path: Path, encoding: str | None) -> list[str]:
    """Those that are not blank."""
    start = _start(path)
    if len(start) == _START_BYTES:
        start = start.rpartition(b"\n")[0]
    text = start.decode(encoding or encoding_of(start), "replace").strip("\ufeff\x1a")
    return [line for line in text.splitlines() if line.strip()]


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
    except OSError as error:
        remedy = f"Give --from files in one of the formats {_FORMATS}."
        raise UsageError(f"{path} can't be read ({error.strerror}).", remedy) from None
    if start.startswith(GZIP):
        # The reader says what is wrong with a damaged archive.
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as unpacked:
            return unpacked.read(_START_BYTES)
    return start
