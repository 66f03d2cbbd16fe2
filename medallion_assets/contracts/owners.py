"""`governance/owners.yaml`: where each owner's alerts go."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from medallion_assets.contracts.base import Address, Model
from medallion_assets.contracts.dagster_names import Owner


class Route(Model):
    webhook: str | None = Field(
        None, repr=False, description="Its URL. That is a secret, so give it as `${VARIABLE}`."
    )
    format: Literal["slack", "teams"] = Field(
        "slack", description="What the webhook gets: JSON with `text`, or a card for Microsoft Teams."
    )
    file: Address | None = Field(
        None, description="A file, from the project's root, that gets a JSON line each."
    )

    @field_validator("webhook")
    @classmethod
    def _is_a_web_address(cls, url: str | None) -> str | None:
        """An empty one is none, so that `${VARIABLE:-}` works on hosts that lack the secret."""
        if url and (urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname):
            raise ValueError("a webhook starts with https:// or http://")
        return url or None

    @model_validator(mode="after")
    def _leads_somewhere(self) -> Self:
        if not (self.webhook or self.file):
            raise ValueError("a route needs webhook, file or both")
        return self

    @property
    def channels(self) -> dict[str, str]:
        return {kind: place for kind, place in (("file", self.file), ("webhook", self.webhook)) if place}


class Owners(Model):
    owners: dict[Owner, Route] = Field({}, description="The route of each owner.")
    default: Route | None = Field(
        default_factory=lambda: Route(webhook=None, format="slack", file="alerts/alerts.jsonl"),
        description="The route of the owners that are not listed; `null` for none. Default: the file "
        "`alerts/alerts.jsonl`.",
    )

    def route(self, owner: str) -> Route | None:
        return self.owners.get(owner, self.default)

    def declared(self, owner: str) -> Route | None:
        """The route, unless it is only the built-in file, which nobody has promised to read."""
        return self.route(owner) if "default" in self.model_fields_set else self.owners.get(owner)
