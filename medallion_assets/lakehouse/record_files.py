"""Reads the signed records of a project. The load needs them as well as the decision."""

import codecs
from functools import lru_cache
from typing import NamedTuple, TypeVar, cast

from certification.governance import Envelope
from certification.signatures import Signable, Statement, open_envelope
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import AssayError
from resources.evidence import EvidenceStore

RECORDS = "governance/records"

_Record = TypeVar("_Record", bound=Signable)

# Each fingerprint opens every envelope several times, and checking a signature is slow.
open_cached = lru_cache(maxsize=16384)(open_envelope)


class RecordFiles(NamedTuple):
    envelopes: tuple[Envelope, ...]
    """Those in the project's files and those that were remembered, each once."""
    unreadable: list[str]
    """The project's files that hold no envelope, by their paths."""
    damage: AssayError | None
    """Why not all that were remembered can be read."""


def read_records(workspace: Workspace) -> RecordFiles:
    envelopes = []
    unreadable = []
    for file in (workspace.root / RECORDS).glob("**/[!.]*.json"):
        try:
            envelopes.append(Envelope.model_validate_json(file.read_bytes().removeprefix(codecs.BOM_UTF8)))
        except FileNotFoundError:  # Removed since it was listed.
            continue
        except (OSError, ValueError):
            unreadable.append(file.relative_to(workspace.root))

    damage = None
    try:
        for store in remembering_stores(workspace):
            envelopes.extend(store.remembered())
    except AssayError as error:
        damage = error
    return RecordFiles(tuple(dict.fromkeys(envelopes)), unreadable, damage)


def statements_in(envelopes: tuple[Envelope, ...], kind: type[_Record]) -> list[Statement[_Record]]:
    """The records of this kind, whether or not their signatures hold."""
    statements = []
    for envelope in envelopes:
        statement = open_cached(envelope)
        if statement and isinstance(statement.record, kind):
            statements.append(statement)
    return cast(list[Statement[_Record]], statements)


def remembering_stores(workspace: Workspace) -> list[EvidenceStore]:
    """The lakehouse has copies too, for when the evidence folder is lost."""
    return [workspace.evidence, EvidenceStore(workspace.storage.witnesses)]
