"""Failures that Assay expects. Each names its cause, its place and a remedy."""

from typing import ClassVar


class AssayError(Exception):
    """Shown to the user as it is, with no traceback."""

    exit_code: ClassVar[int] = 1

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n  {self.remedy}" if self.remedy else self.cause


class DataError(AssayError):
    """The data or the verdict is not in order."""


class RefusedError(DataError):
    """A gate did its job and stopped the data. The run history does not count this as a failure."""


class UsageError(AssayError):
    """The command or the project's files are wrong."""

    exit_code = 2


class UnavailableError(AssayError):
    """Assay could not run: no Java, no jars, or storage out of reach."""

    exit_code = 3
