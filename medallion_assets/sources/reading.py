"""What came of reading one file."""

import re
from dataclasses import dataclass, field
from typing import Any

# Text as `repr` writes it. A quote that follows a letter is an apostrophe.
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
# A sum that misses its control total is the only value that a message does not quote.
_SUM_OF_RECORDS = re.compile(r"(?<=the records give )-?[0-9]+(\.[0-9]+)?")
# Small files can be very repetitive, so the compression ratio is judged only past this size.
_RATIO_APPLIES_FROM = 16 * 1024 * 1024
# The messages about a value that can be read in two ways say this.
TWO_READINGS = "has two readings"
# And those about a statement that differs from one that is loaded say this.
ANOTHER_VERSION = "but has other entries"
# Marks the dialect of a file whose sound records have no `_raw`.
NO_RAW_TEXT = "typed"


@dataclass(frozen=True)
class Reading:
    """Holds JSON values only, so `Reading(**json.loads(json.dumps(asdict(reading))))` gives it back."""

    rows: int = 0
    """Records written, those with reasons included."""
    skipped: int = 0
    """Title rows, empty rows, footers and the trailer. The header is not counted."""
    recount: int = 0
    """What `rows + skipped` must equal, counted without the parser, but in the dialect that it found."""
    columns: dict[str, str] = field(default_factory=dict)
    """The output's data columns, with their Spark types."""
    sums: dict[str, str] = field(default_factory=dict)
    """The exact sum of each decimal column, over all rows written."""
    dialect: dict[str, Any] = field(default_factory=dict)
    """How the file turned out to be written, such as its encoding and its header's row."""
    warnings: list[str] = field(default_factory=list)
    rejected: str | None = None
    """Cause, place and remedy. When it is set, there is no output file."""
    held: bool = False
    """It is `rejected` only because it goes against earlier deliveries, so a person may still load it."""
    unsettled: bool = False
    """The file changed while it was read; a later attempt may succeed."""

    @property
    def has_two_readings(self) -> bool:
        """Whether it was refused for a value that the feed could settle."""
        return TWO_READINGS in (self.rejected or "")


class RejectedError(Exception):
    """Raised inside the readers, and turned into `Reading.rejected` before it leaves them."""


class HeldError(RejectedError):
    """The file is sound in itself, but goes against the earlier deliveries of its feed."""


def past_limit(what: str, name: str, value: int) -> RejectedError:
    """The rejection for input past one of the project's `limits`, given by its name and value."""
    return RejectedError(
        f"{what} is past the limit {name} ({value:,}). If the file is sound, "
        f"raise limits.{name} in assay.yaml."
    )


def check_compression(unpacked_size: int, packed_size: int, max_ratio: int) -> None:
    if unpacked_size > max(_RATIO_APPLIES_FROM, packed_size * max_ratio):
        raise past_limit("The compression", "max_compression_ratio", max_ratio)


def quoted(text: str, length: int = 60) -> str:
    """A value from a file, made short and printable for a message."""
    if len(text) > length:
        return repr(text[:length] + "…")
    return repr(text)


def without_values(message: str) -> str:
    """A rejection or a warning as it may stand in a bundle, with `…` for all that it takes from the file."""
    return _SUM_OF_RECORDS.sub("…", _QUOTED.sub("…", message))
