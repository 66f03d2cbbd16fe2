"""Hashes that are short enough to read in a trigger or on a certificate. Bundles store them."""

from medallion_assets.contracts.base import digest

_SHORT_LENGTH = 16


def shortened(full_hash: str) -> str:
    return full_hash[:_SHORT_LENGTH]


def short_hash(*parts: object) -> str:
    return shortened(digest(*parts))
