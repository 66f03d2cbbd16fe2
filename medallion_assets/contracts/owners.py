"""`governance/owners.yaml`: where each owner's alerts go."""

from pydantic import Field

from medallion_assets.contracts.base import Model, Owner


class Route(Model):
    webhook: str | None = Field(None, description="A Slack-compatible URL. Give it as `${VARIABLE}`.")
    file: str | None = Field(None, description="A file that gets one JSON line per alert.")


class Owners(Model):
    owners: dict[Owner, Route] = Field({}, description="The route of each owner.")
