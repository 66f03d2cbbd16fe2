"""The keys of `assay.yaml` that say where the tables lie, and which Spark works on them."""

import posixpath
import re
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from medallion_assets.contracts.base import Address, LocalAddress, Model, Period, shaped
from medallion_assets.contracts.faults import closest
from resources.locations import StoreOptions, s3_options

_SERVER = r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?"


class StorageSettings(Model):
    root: Address = Field("lakehouse", description="The folder of the Delta tables, on a disk or in S3.")
    evidence: Address = Field("evidence", description="The folder of the decisions, on a disk or in S3.")
    options: dict[str, str | bool] = Field(
        {},
        repr=False,
        description="How S3 is reached, where the AWS variables don't say. The keys are "
        f"{', '.join(f'`{name}`' for name in s3_options.NAMES)}.",
    )
    lease_seconds: int = Field(
        60, ge=2, le=3600, description="In S3, how long a writer that has died or hangs keeps its lock."
    )
    keep_versions: Period = Field("10y", description="How long tables keep their earlier versions.")
    deletion_vectors: bool | None = Field(
        None,
        description="Whether Silver hides changed rows instead of writing their files again, which needs "
        "a newer Delta reader. `true` also upgrades the tables that exist. Default: only a new table that "
        "starts with 100,000 rows or more.",
    )

    @field_validator("options")
    @classmethod
    def _are_known(cls, options: dict[str, str | bool], info: ValidationInfo) -> dict[str, str | bool]:
        known: dict[str, str | bool] = {}
        for written, value in options.items():
            name = s3_options.option_name(written)
            if name == "conditional_put" and value == "etag":
                continue  # deltalake's users are told to set it. Assay always does.
            _check_option(written, name, str(value))
            if name in s3_options.KEYS and info.context and not info.context["environment"].gave(str(value)):
                raise ValueError(
                    f"{written} is a secret, and comes from the environment. Write it as ${{VARIABLE}}"
                )
            known[name] = str(value).lower() if name in s3_options.SWITCHES else str(value)
        return known

    @model_validator(mode="after")
    def _keeps_evidence_apart(self) -> Self:
        if posixpath.normpath(self.evidence) in (posixpath.normpath(self.root), "."):
            raise ValueError("the evidence needs a folder of its own")
        return self

    @property
    def store_options(self) -> StoreOptions:
        return StoreOptions({name: str(value) for name, value in self.options.items()}, self.lease_seconds)


def _check_option(written: str, name: str, value: str) -> None:
    if name not in s3_options.NAMES:
        meant = closest(name, s3_options.NAMES)
        known = f"Did you mean {meant}? " if meant else f"They are {', '.join(s3_options.NAMES)}. "
        raise ValueError(f"{written!r} is no option. {known}Settings for Spark alone go under engine.conf")
    if name in s3_options.SWITCHES and value.lower() not in ("true", "false"):
        raise ValueError(f"{written} is true or false")
    if name.endswith("_url") and not re.fullmatch(_SERVER, value):
        raise ValueError(f"{written} is an address such as https://host:9000, with no user or password")
    if name == "server_side_encryption" and value not in s3_options.ENCRYPTIONS:
        raise ValueError(f"{written} is one of {', '.join(s3_options.ENCRYPTIONS)}")


class MavenSettings(Model):
    mirror: Annotated[str, shaped(_SERVER, "an address such as https://host/maven, with no user")] | None = (
        Field(None, description="A repository to ask in place of Maven's central one. It must need no login.")
    )
    proxy: (
        Annotated[str, shaped(r"http://[\w.-]+:\d{1,5}/?", "an address such as http://host:3128")] | None
    ) = Field(None, description="An HTTP proxy on the way to it, as `http://host:port`.")


class EngineSettings(Model):
    master: str | None = Field(None, description="A cluster that shares the storage, as `spark://host:port`.")
    remote: Annotated[str, shaped("sc://.+", "an address such as sc://host:15002")] | None = Field(
        None, description="A Spark Connect server, as `sc://host:port`."
    )
    jars: LocalAddress | None = Field(None, description="A folder with Delta's jars, for closed networks.")
    maven: MavenSettings = Field(default_factory=MavenSettings, description="Where jars are fetched from.")
    conf: dict[str, str | bool] = Field({}, description="Spark settings, passed through.")

    @model_validator(mode="after")
    def _is_one_engine(self) -> Self:
        if self.master and self.remote:
            raise ValueError("set master or remote, not both")
        return self
