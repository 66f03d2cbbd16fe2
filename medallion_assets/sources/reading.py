"""What came of reading one file."""

import re
from dataclasses import dataclass, field
from typing import Any

# Text as `repr` writes it. A quote that follows a letter is an apostrophe.
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
# A sum that misses its control total is the only value that a message does not quote.
_SUM_OF_RECORDS = re.compile(r"(?<=the records give )-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class Reading:
    """Holds JSON values only, so `Reading(**json.loads(json.dumps(asdict(reading))))` gives it back."""

    rows: int = 0
    """Records written, those with reasons included."""
    skipped: int = 0
    """Title rows, empty rows, footers and the trailer. The header is not counted."""
    recount: int = 0
    """What `rows + skipped` must equal, counted by code that shares nothing with the parser."""
    columns: dict[str, str] = field(default_factory=dict)
    """The output's data columns, with their Spark types."""
    sums: dict[str, str] = field(default_factory=dict)
    """The exact sum of each decimal column, over all rows written."""
    dialect: dict[str, Any] = field(default_factory=dict)
    """How the file turned out to be written, such as its encoding and its header's row."""
    warnings: list[str] = field(default_factory=list)
    rejected: str | None = None
    """Cause, place and remedy. When it is set, there is no output file."""
    unsettled: bool = False
    """The file changed while it was read; a later attempt may succeed."""


class RejectedError(Exception):
    """Raised inside the readers, and turned into `Reading.rejected` before it leaves them."""


def past_limit(what: str, name: str, value: int) -> RejectedError:
    """The rejection for input past one of the project's `limits`, given by its name and value."""
    return RejectedError(
        f"{what} is past the limit {name} ({value:,}). If the file is sound, "
        f"raise limits.{name} in assay.yaml."
    )


def quoted(text: str, length: int = 60) -> str:
    """A value from a file, made short and printable for a message."""
    if len(text) > length:
        return repr(text[:length] + "…")
    return repr(text)


def without_values(message: str) -> str:
    """A rejection or a warning as it may stand in a bundle, with `…` for all that it takes from the file."""
    return _SUM_OF_RECORDS.sub("…", _QUOTED.sub("…", message))
