"""`assay.yaml`: storage, engine, schedules and limits. All of it is optional."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model

from medallion_assets.contracts.base import Model, Share, Zone, shaped
from medallion_assets.contracts.catalog_settings import CatalogSettings
from medallion_assets.contracts.file_options import FILE_FORMATS, Limits, options_key
from medallion_assets.contracts.lineage_settings import OpenLineageSettings
from medallion_assets.contracts.schedule_settings import MaintenanceSettings, Schedule
from medallion_assets.contracts.semantic_spec import Measure
from medallion_assets.contracts.storage_settings import EngineSettings, StorageSettings


class SensorSettings(Model):
    interval_seconds: int = Field(30, ge=1, description="The time between two ticks of a sensor.")
    settle_seconds: int = Field(
        5, ge=0, description="How long a file must lie unchanged before it starts a run."
    )
    retries: int = Field(2, ge=0, le=10, description="How often a sensor starts a failed run again.")


_WebAddress = Annotated[
    str, shaped(r"https?://[\w.:-]+(/[\w.~%/-]*)?", "an address such as https://host/path")
]


class PageSettings(Model):
    url: _WebAddress | None = Field(
        None, description="Where Dagster's links to them lead. Default: the server of `assay ui`."
    )


def _format_defaults_model() -> type[Model]:
    """A model with the optional key `<format>_options` for each file format."""
    fields: dict[str, Any] = {}
    for format, options_model in FILE_FORMATS.items():
        field = Field(None, description="Merged with the contract's, key by key.")
        fields[options_key(format)] = (options_model | None, field)
    return create_model("FormatDefaults", __base__=Model, **fields)


# A type checker can't follow a base class that is computed.
if TYPE_CHECKING:
    _FormatDefaults = Model
else:
    _FormatDefaults = _format_defaults_model()


class Defaults(_FormatDefaults):
    """Keys of a source contract that hold for every file source that does not set them."""

    timezone: Zone | None = Field(None, description="As in a contract.")
    two_digit_year_start: int | None = Field(None, ge=1, le=9900, description="As in a contract.")
    schema_mode: Literal["strict", "additive", "rescue"] | None = Field(None, description="As in a contract.")
    changed_file: Literal["hold", "replace", "new_delivery"] | None = Field(
        None, description="As in a contract."
    )
    max_quarantined: Share | None = Field(None, description="As in a contract.")

    def of(self, format: object) -> dict[str, Any]:
        """What a contract takes over. Its `format` has not been validated yet, and may be any YAML value."""
        if not isinstance(format, str) or format not in FILE_FORMATS:
            return {}
        other_formats = {options_key(other) for other in FILE_FORMATS if other != format}
        return self.model_dump(exclude_unset=True, exclude_none=True, exclude=other_formats)


class Settings(Model):
    """`assay.yaml`, at the project's root."""

    storage: StorageSettings = Field(default_factory=StorageSettings, description="Where tables lie.")
    engine: EngineSettings = Field(default_factory=EngineSettings, description="Default: local Spark.")
    schedules: tuple[Schedule, ...] | None = Field(
        None, description="Default: everything, daily at 06:00 UTC."
    )
    sensors: SensorSettings = Field(default_factory=SensorSettings, description="How sensors watch.")
    maintenance: MaintenanceSettings = Field(
        default_factory=MaintenanceSettings, description="What `assay maintain` keeps, and when it runs."
    )
    pages: PageSettings = Field(default_factory=PageSettings, description="The certificate pages.")
    catalog: CatalogSettings = Field(default_factory=CatalogSettings, description="Tables by name.")
    openlineage: OpenLineageSettings = Field(
        default_factory=OpenLineageSettings, description="Lineage events for a data catalog."
    )
    limits: Limits = Field(default_factory=Limits, description="The largest input that is read.")
    defaults: Defaults = Field(default_factory=Defaults, description="Defaults for reading files.")
    shared_measures: tuple[Measure, ...] = Field((), description="Measures for any `measure_refs`.")
    synthetic: bool = Field(False, description="Labels every decision of this project SYNTHETIC.")
