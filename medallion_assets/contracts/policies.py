"""The default policy in its two versions, and which of them a project's own keys are laid over."""

import codecs
import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from certification.policy import Policy
from certification.values import digest
from medallion_assets.contracts.documents import YamlReader, merged

REGISTRY = "governance/registry.json"


class ProjectPolicies(NamedTuple):
    in_force: Policy
    successor: Policy | None = None
    """The same keys over version 2 of the default, for as long as the registry pins them over version 1."""


@cache
def default_policy(version: int = 2) -> Any:
    """As plain YAML values."""
    reader = YamlReader(Path(__file__).parent)
    latest = reader.single("default_policy.yaml").data
    if version == 1:
        return merged(latest, reader.single("policy_1.yaml").data)
    return latest


def read_policies(reader: YamlReader) -> ProjectPolicies | None:
    """None if `governance/policy.yaml` has a fault. An upgrade alone never changes the policy in force."""
    own = reader.single("governance/policy.yaml")
    default = default_policy()
    if isinstance(own.data, dict) and own.data.keys() & {"id", "version"}:
        default = merged(default, {"continues": None})
    latest = reader.parse(Policy, replace(own, data=merged(default, own.data)))
    if latest is None:
        return None

    pinned = _pinned_hash(reader.root)
    if pinned is not None and pinned != digest(latest):
        # With a reader of its own, since keys that version 1 did not know are no fault of the project's.
        first = YamlReader(reader.root).parse(Policy, replace(own, data=merged(default_policy(1), own.data)))
        if first and pinned == digest(first):
            return ProjectPolicies(first, successor=latest)
    return ProjectPolicies(latest)


def _pinned_hash(root: Path) -> object:
    """A registry that can't be read pins nothing. The decision says what is wrong with it."""
    try:
        return json.loads((root / REGISTRY).read_bytes().removeprefix(codecs.BOM_UTF8))["policy_hash"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
