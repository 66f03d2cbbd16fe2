"""The keys of `assay.yaml` on the engine's catalog."""

from pydantic import Field

from medallion_assets.contracts.base import Model


class CatalogSettings(Model):
    register_tables: bool = Field(
        False, alias="register", description="Whether runs keep the engine's own catalog in step."
    )
