"""What a sender states about a file apart from its rows: its control totals and its business date."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from medallion_assets.contracts.base import Model
from medallion_assets.contracts.date_patterns import regex_of


class ControlTotals(Model):
    """Figures that the sender states, in the file's last record or in a sidecar file."""

    sidecar: str | None = Field(
        default=None,
        description="The file that holds the figures: a suffix such as `.ctl`, or a name with `{name}` or "
        "`{stem}`. Default: they are in a trailer, the last record before any `skip_footer` rows.",
    )
    row_count: int | str | None = Field(
        default=None,
        description="Where the number of data records stands: a field's place from 1, its label, or a "
        "trailer's characters such as `2-9`.",
    )
    sums: dict[str, int | str] = Field(
        default={},
        description="For each decimal or integer column, where its sum stands: a place or a label.",
    )

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        if self.row_count is None and not self.sums:
            raise ValueError("control_totals needs row_count or sums")
        if any(isinstance(place, int) and place < 1 for place in (self.row_count, *self.sums.values())):
            raise ValueError("fields are counted from 1")
        return self


class AsOf(Model):
    """How a file's name gives its business date."""

    pattern: str | None = Field(
        default=None,
        description="Regular expression whose groups hold the date. Default: whatever looks like `format`.",
    )
    format: str = Field(default="yyyyMMdd", description="Spark pattern of the date.")

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return pattern

    @field_validator("format")
    @classmethod
    def _check_format(cls, pattern: str) -> str:
        regex_of(pattern)
        return pattern
