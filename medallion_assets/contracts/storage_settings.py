"""The keys of `assay.yaml` that say where the tables lie, and which Spark works on them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from medallion_assets.contracts.base import Address, Model, Period, shaped


class StorageSettings(Model):
    root: Address = Field("lakehouse", description="The folder of the Delta tables.")
    keep_versions: Period = Field("10y", description="How long tables keep their earlier versions.")
    deletion_vectors: bool | None = Field(
        None,
        description="Whether Silver hides changed rows instead of writing their files again, which needs "
        "a newer Delta reader. `true` also upgrades the tables that exist. Default: only a new table that "
        "starts with 100,000 rows or more.",
    )


class EngineSettings(Model):
    master: str | None = Field(None, description="A cluster that shares the storage, as `spark://host:port`.")
    remote: Annotated[str, shaped("sc://.+", "an address such as sc://host:15002")] | None = Field(
        None, description="A Spark Connect server, as `sc://host:port`."
    )
    jars: Address | None = Field(None, description="A folder with Delta's jars, for closed networks.")
    conf: dict[str, str | bool] = Field({}, description="Spark settings, passed through.")

    @model_validator(mode="after")
    def _is_one_engine(self) -> Self:
        if self.master and self.remote:
            raise ValueError("set master or remote, not both")
        return self
