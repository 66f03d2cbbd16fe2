"""What can be done about a damaged table. Nothing here deletes a file: it goes to `_damaged/`."""

from collections.abc import Mapping

from deltalake import Schema

from resources import clock
from resources.locations import Location
from resources.repository.commits import create_table
from resources.repository.damage import LAST_CHECKPOINT, LogListing, checksum_file
from resources.repository.log_writes import stamped
from resources.repository.stamps import Stamp

SET_ASIDE = "_damaged"


def set_aside(table: Location) -> Location:
    """Moves the table's folder away, and gives its new place. That lies beside it, and so on its disk."""
    place = _new_place(table)
    table.move_to(place)
    return place


def places_set_aside(table: Location) -> list[Location]:
    """Where earlier states of this table lie, the oldest first."""
    folder = table.parent / SET_ASIDE / table.name
    return [folder / name for name in sorted(folder.names())]


def all_data_files(table: Location) -> list[Location]:
    """Those in its folder and in the places where it was set aside, whatever a log says of them."""
    return [file for folder in (table, *places_set_aside(table)) for file in folder.glob("*.parquet")]


def drop_damaged_checkpoints(table: Location) -> Location | None:
    """If the commits still give the latest version without them. Gives the place that they went to."""
    log = LogListing(table)
    latest = log.latest
    if latest is None:
        return None
    damaged = [version for version in log.checkpoints if log.damaged_checkpoint(version)]
    files = [file for version in damaged for file in log.checkpoints.pop(version)]
    if log.damaged_commits({*log.replayed(latest), latest}):
        return None
    place = _new_place(table)
    # The pointer goes first, so that it never names a checkpoint that has gone.
    for file in (log.folder / LAST_CHECKPOINT, *files):
        for each in filter(Location.exists, (file, checksum_file(file))):
            each.move_to(place / "_delta_log" / each.name)
    return place


def create_empty(
    table: Location, schema_json: str, stamp: Stamp, sequence: int, properties: Mapping[str, str]
) -> None:
    """A table whose commit numbers go on from those of the one that it takes the place of."""
    create_table(table, [], Schema.from_json(schema_json), properties, **stamped(stamp, sequence))


def _new_place(table: Location) -> Location:
    return table.parent / SET_ASIDE / table.name / f"{clock.now():%Y%m%dT%H%M%S%f}"
