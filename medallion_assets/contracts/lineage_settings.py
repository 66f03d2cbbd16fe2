"""The keys of `assay.yaml` on the events that tell a data catalog of each run."""

from pydantic import Field

from medallion_assets.contracts.base import Model


class OpenLineageSettings(Model):
    url: str | None = Field(None, description="The receiver's address. Default: no events are sent.")
