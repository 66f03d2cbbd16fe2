"""What one check of `assay doctor` found."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from resources.errors import AssayError, DataError, UnavailableError


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    state: Literal["ok", "warning", "problem"]
    finding: str
    remedy: str = ""
    exit_code: int = 0
    """That of a command which this would stop."""


def ok(subject: str, finding: str) -> Diagnosis:
    return Diagnosis(subject, "ok", finding)


def caution(subject: str, finding: str, remedy: str) -> Diagnosis:
    return Diagnosis(subject, "warning", finding, remedy)


def problem(subject: str, error: AssayError) -> Diagnosis:
    return Diagnosis(subject, "problem", error.cause, error.remedy, error.exit_code)


def checked(
    subject: str, check: Callable[[], Iterable[Diagnosis]], if_sound: str = ""
) -> Iterator[Diagnosis]:
    """What the check finds, or `if_sound` where that is nothing. A check that raises has found a problem."""
    found = []
    try:
        for diagnosis in check():
            found.append(diagnosis)
    except AssayError as error:
        found.append(problem(subject, error))
    except OSError as error:
        found.append(
            problem(subject, UnavailableError(f"{error}.", "Check the storage and its permissions."))
        )
    except Exception as error:  # Damage can take forms that no reader expects.
        words = str(error).partition("\n")[0]
        cause = f"It could not be checked: {type(error).__name__}: {words}"
        found.append(problem(subject, DataError(cause, "Mend the other findings, or restore a backup.")))
    if not found and if_sound:
        found.append(ok(subject, if_sound))
    yield from found
