"""An Assay project as a component, which a team's Dagster project names in a `defs.yaml`."""

import os
from pathlib import Path

from dagster import (
    Component,
    ComponentLoadContext,
    ComponentTypeSpec,
    DagsterInvalidDefinitionError,
    Definitions,
    Model,
    Resolvable,
    Scaffolder,
    ScaffoldRequest,
    scaffold_component,
    scaffold_with,
)
from pydantic import BaseModel, Field

from medallion_assets.graph.assembly import build_definitions
from resources.errors import AssayError


class _ScaffoldOptions(BaseModel):
    project: str = Field(description="The Assay project's folder.")
    prefix: str | None = Field(None, description="Starts its keys and names. Default: the component's name.")


class _DefsScaffolder(Scaffolder[_ScaffoldOptions]):
    @classmethod
    def get_scaffold_params(cls) -> type[_ScaffoldOptions]:
        return _ScaffoldOptions

    def scaffold(self, request: ScaffoldRequest[_ScaffoldOptions]) -> None:
        folder = Path(request.params.project).resolve()
        project = str(folder)
        if request.project_root:
            project = "{{ context.project_root }}/" + os.path.relpath(folder, request.project_root)
        prefix = request.params.prefix or request.target_path.name.replace("-", "_")
        scaffold_component(request, {"project": project, "prefix": prefix})


@scaffold_with(_DefsScaffolder)
class AssayProject(Component, Model, Resolvable):
    """The assets, checks, jobs, schedules and sensors of an Assay project."""

    project: str = Field(description="The project's folder. A relative path starts at this file's folder.")
    prefix: str | None = Field(
        None, description="Starts each asset key, and the name of each group, job, schedule and sensor."
    )
    resources: dict[str, str | None] = Field(
        {},
        description="For `pyspark`, `tracker`, `audit` or `reconciliation`, the key of your resource that "
        "takes its place. `pyspark: null` keeps Assay's own Spark, though you have a `pyspark` resource.",
    )

    @classmethod
    def get_spec(cls) -> ComponentTypeSpec:
        return ComponentTypeSpec(description=cls.__doc__, tags=["assay", "pyspark", "deltalake"])

    def build_defs(self, context: ComponentLoadContext) -> Definitions:
        folder = (context.path / self.project).resolve()
        try:
            return build_definitions(folder, prefix=self.prefix, resources=self.resources)
        except AssayError as error:
            # A fault names its file from the project's folder, and there may be several projects.
            raise DagsterInvalidDefinitionError(f"Assay can't load {folder}:\n{error}") from None
