"""The keys of `assay.yaml` on the engine's catalog."""

from pydantic import Field

from medallion_assets.contracts.base import Model


class CatalogSettings(Model):
    register_tables: bool = Field(
        False, alias="register", description="Whether runs keep the engine's own catalog in step."
    )
    comments: bool | None = Field(
        None,
        description="Whether runs write the descriptions into the Delta tables, where every catalog finds "
        "them. Default: as `register`.",
    )
    prefix_schemas: bool = Field(
        False, description="Whether `main.banking` is registered as the schema `main_banking`."
    )

    @property
    def writes_comments(self) -> bool:
        return self.register_tables if self.comments is None else self.comments
