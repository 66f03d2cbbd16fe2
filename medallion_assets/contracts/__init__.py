"""The YAML files of a project, as typed models. Only the names exported here are public."""

from medallion_assets.contracts.dataset_file import DatasetTarget, SourceContract
from medallion_assets.contracts.faults import ProjectError
from medallion_assets.contracts.project import Project, load_project
from medallion_assets.contracts.semantic_spec import SemanticViewSpec

__all__ = ["DatasetTarget", "Project", "ProjectError", "SemanticViewSpec", "SourceContract", "load_project"]
