"""Data products: the reports that Assay certifies."""

from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from medallion_assets.contracts.base import Address, Classification, Model, Name, Period, Texts, shaped
from medallion_assets.contracts.dagster_names import Owner
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.template_spec import Template
from resources.locations import is_s3, local_path

_Reference = Annotated[str, shaped(r"\w+@\d+", "an id with its version, such as deposits@2")]
_Percent = Annotated[str, shaped(r"\d{1,6}(\.\d{1,6})?%", "a share such as 10%")]

# The heading of the column that tells totals from the rows of data.
ROW_TYPE = "Row type"


TABLE_KEYS = ("totals", "order_by", "limit")


class Audience(Model):
    rows: str | None = Field(
        None, description="A SQL condition over the report's dimensions. Default: all rows."
    )
    hide: Texts = Field((), description="Measures that this audience must not see.")
    clearance: Classification | None = Field(
        None, description="The most sensitive data that it may see. Default: the product's classification."
    )
    allow_empty: bool = Field(False, description="Whether its file can be certified with no rows.")


class Consumer(Model):
    path: Address = Field(
        description="The report, `.xlsx` or `.csv`. `{audience}` stands for each audience's name."
    )
    audiences: dict[Name, Audience] = Field(
        {"all": Audience()},
        min_length=1,
        description="Who reads it, each in a file of their own. Default: one audience, `all`.",
    )
    managed: bool = Field(
        True, description="If false, another tool writes the files and Assay only reads them."
    )
    totals: tuple[Texts, ...] = Field(
        (), description="The dimensions of each subtotal, and `[]` for the grand total: `[[segment], []]`."
    )
    order_by: Texts = Field(
        (), description="Dimensions or measures, each as `name`, `name asc` or `name desc`. NULL comes last."
    )
    limit: int | None = Field(
        None, ge=1, description="Shows only the first rows by `order_by`. The rest are counted and totalled."
    )
    template: Template | None = Field(
        None, description="Fills a copy of your own workbook, in place of the table of rows."
    )
    periods: Literal["all", "latest"] = Field(
        "all", description="Which values of the product's `period` the running report shows."
    )

    @field_validator("audiences", mode="before", json_schema_input_type=dict[str, Audience | None])
    @classmethod
    def _bare_names_see_everything(cls, value: object) -> object:
        return {name: rules or {} for name, rules in value.items()} if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _names_one_file_per_audience(self) -> Self:
        if self.suffix not in (".xlsx", ".csv"):
            raise ValueError("the path must end in .xlsx or .csv")
        if len(self.audiences) > 1 and "{audience}" not in self.path:
            raise ValueError("with several audiences, the path needs {audience} in it")
        return self

    @field_validator("template")
    @classmethod
    def _is_not_overwritten(cls, template: Template | None, info: ValidationInfo) -> Template | None:
        if template is None or info.context is None or "path" not in info.data:
            return template
        if is_s3(info.data["path"]):
            return template
        root = info.context["root"]
        for audience in info.data.get("audiences", ()):
            report = root / local_path(info.data["path"].replace("{audience}", audience))
            if template.is_readable and report.exists() and report.samefile(root / template.file):
                raise ValueError("the report would overwrite its template. Give the report another path")
        return template

    @property
    def has_total_rows(self) -> bool:
        return bool(self.totals or self.limit)

    @property
    def has_totals(self) -> bool:
        """Whether it shows figures over several of the report's rows, in rows or in a template's cells."""
        return self.has_total_rows or self.template is not None

    def names_in_cells(self, dimension: str) -> bool:
        """Whether a `where` of its template reads this dimension."""
        conditions = self.template.conditions if self.template else []
        return any(dimension.lower() in expressions.column_names(text) for text in conditions)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix.lower()

    @property
    def files(self) -> dict[str, str]:
        return {name: self.path.replace("{audience}", name) for name in self.audiences}


class ProductSpec(Model):
    """A YAML document under `products/`."""

    model_config = ConfigDict(title="Product")

    product: Name = Field(description="The product's name.")
    purpose: str | None = Field(None, description="The question that it answers. T1 needs it.")
    owner: Owner = Field(description="Who is accountable: `team:name` or an email.")
    steward: str | None = Field(None, description="Who looks after its definitions.")
    domain: str | None = Field(None, description="The business domain, which decides who may approve it.")
    criticality: Literal["low", "medium", "high", "critical"] = Field(
        "medium", description="The policy turns this into the target tier."
    )
    classification: str | None = Field(
        None, description="How sensitive it is, such as internal or confidential."
    )
    retention: Period | None = Field(None, description="How long its data must be kept, such as 7y.")
    mart: str = Field(description="The Gold dataset behind the report, by its three-part name.")
    metric_contract: _Reference | None = Field(
        None, description="`id@version`. It gives grain, labels and units. T3 needs it."
    )
    reconciliations: Texts = Field(
        (), description="Reconciliations, by name, whose breaks block it. Their inputs join its lineage."
    )
    period: Name | None = Field(
        None, description="A dimension, such as the month end. Each of its values can be closed."
    )
    variance: dict[Name, _Percent] = Field(
        {},
        description="For a measure, how far its total may move in a period before a close needs a comment.",
    )
    consumer: Consumer = Field(description="The report files.")

    @field_validator("mart")
    @classmethod
    def _lower(cls, name: str) -> str:
        return name.lower()

    @property
    def needs_totals(self) -> bool:
        """Whether any figure is worked out over several of the report's rows."""
        return self.consumer.has_totals or self.period is not None

    def without_unused_keys(self) -> Self:
        """With a template, the keys that lay out a table of rows take their defaults."""
        if self.consumer.template is None:
            return self
        defaults = {key: Consumer.model_fields[key].default for key in TABLE_KEYS}
        return self.model_copy(update={"consumer": self.consumer.model_copy(update=defaults)})
