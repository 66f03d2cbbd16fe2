"""Puts into words why Dagster could not use the Postgres database that its `dagster.yaml` names."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy.exc import ArgumentError, DBAPIError

from resources.errors import AssayError, UnavailableError, UsageError

_ADDRESS_REMEDY = (
    "Write it as postgresql+psycopg2://USER:PASSWORD@HOST:5432/DATABASE, with signs such as @ in the "
    "password percent-encoded. Under postgres_db, set scheme: postgresql+psycopg2."
)
# Where a password holds a bare @, the driver takes its end for a part of the host's name, and quotes that.
_PART_OF_PASSWORD = re.compile(r'"[^"]*@[^"]*"')


def postgres_failure(error: BaseException, settings: Path) -> AssayError | None:
    """None if the error is about something else. No message holds the database's password."""
    wrong_address = UsageError(f"The Postgres address that {settings} reads can't be used.", _ADDRESS_REMEDY)
    for cause in _causes(error):
        if isinstance(cause, ModuleNotFoundError) and cause.name in ("dagster_postgres", "psycopg2"):
            return UnavailableError(
                f"{settings} asks for Postgres, and the package {cause.name} is not installed.",
                "Install Assay with its extra: pip install '.[postgres]' in its checkout.",
            )
        # With a bare postgresql://, SQLAlchemy looks for a driver that Dagster does not use.
        if isinstance(cause, ModuleNotFoundError) and cause.name == "psycopg":
            return wrong_address
        # Dagster takes an empty address for none, and then misses `postgres_db`.
        if "exactly one of `postgres_url`" in str(cause):
            return wrong_address
        if isinstance(cause, ArgumentError):
            return wrong_address
        if isinstance(cause, DBAPIError) and type(cause.orig).__module__.startswith("psycopg"):
            reason = str(cause.orig).strip().partition("\n")[0]
            return UnavailableError(
                f"Dagster's Postgres database can't be used: {_PART_OF_PASSWORD.sub('…', reason)}",
                f"Start it, or correct the address that {settings} reads, and run again. Nothing is lost.",
            )
    return None


@contextmanager
def quiet_retries() -> Iterator[None]:
    """Dagster logs each failed attempt to connect, with the driver's own words."""

    def is_no_retry(record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith("Retrying failed database")

    logging.getLogger().addFilter(is_no_retry)
    try:
        yield
    finally:
        logging.getLogger().removeFilter(is_no_retry)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
