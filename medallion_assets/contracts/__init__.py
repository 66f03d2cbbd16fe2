"""The YAML files of a project, as typed models. Only the names exported here are public.

A project that loads has been checked as far as its files allow. This package may import `resources` and
`certification`, and no other part of `medallion_assets`.

The public names are imported on first use. Spark's workers import `date_patterns`, which runs this file, and
they must not have to import pydantic and sqlglot for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["DatasetTarget", "Project", "ProjectError", "SemanticViewSpec", "SourceContract", "load_project"]

if TYPE_CHECKING:
    from medallion_assets.contracts.dataset_file import DatasetTarget, SourceContract
    from medallion_assets.contracts.faults import ProjectError
    from medallion_assets.contracts.project import Project, load_project
    from medallion_assets.contracts.semantic_spec import SemanticViewSpec
else:
    _MODULE_OF = {
        "DatasetTarget": "dataset_file",
        "SourceContract": "dataset_file",
        "ProjectError": "faults",
        "Project": "project",
        "load_project": "project",
        "SemanticViewSpec": "semantic_spec",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
