"""Copies of the stamps and numbers of Assay's commits, in `_assay/` in the table's folder.

Delta's log keeps neither for good. A checkpoint holds no stamp and deletes expired commits, and
`delta.setTransactionRetentionDuration` drops the number. VACUUM leaves a folder of such a name alone.
"""

import json
from itertools import takewhile
from typing import NamedTuple

from resources.locations import Location
from resources.repository.delta_log import commit_file


class KeptStamp(NamedTuple):
    table_id: str
    version: int
    sequence: int
    stamp: str


def keep(table: Location, kept: KeptStamp) -> None:
    """Of the copies whose commits have left the log, only the latest can still be asked for, and stays."""
    if _read(_file(table, kept.version)) == kept:
        return
    _file(table, kept.version).replace(json.dumps({"format": 1} | kept._asdict()).encode())
    versions = _versions(table)
    outlived = list(takewhile(lambda version: not commit_file(table, version).exists(), versions))
    of_lost_commits = [version for version in versions if version > kept.version]
    for version in (*outlived[:-1], *of_lost_commits):
        _file(table, version).remove()


def last_kept(table: Location, up_to: int) -> KeptStamp | None:
    earlier = [version for version in _versions(table) if version <= up_to]
    return _read(_file(table, earlier[-1])) if earlier else None


def _versions(table: Location) -> list[int]:
    stems = [name.removesuffix(".json") for name in (table / "_assay").names()]
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def _file(table: Location, version: int) -> Location:
    return table / f"_assay/{version:020}.json"


def _read(file: Location) -> KeptStamp | None:
    try:
        stored = json.loads(file.read_bytes())
        return KeptStamp(*(stored[name] for name in KeptStamp._fields))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
