"""The names under which a project appears in Dagster. Run histories store them, so they must stay.

A `prefix` sets a project apart from the others in a team's Dagster project. Commands use none.
"""

from collections.abc import Iterable

from dagster import AssetKey

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.project import Project
from medallion_assets.semantics.report import report_name

PIPELINE_JOB = "pipeline"
CERTIFICATION_JOB = "certification"

VERDICT_CHECK = "verdict"
# On a report, so that it is not green while nobody may rely on it.
CERTIFICATE_CHECK = "certificate"

# On each run of a project, which may share its Dagster instance with other projects and teams.
PROJECT_TAG = "assay/project"
# On a certificate's materialization: a hash of what it shows.
STATE_TAG = "assay/state"
# On each step, so that a host's executor can limit how many of them start Spark at once.
STEP_TAG = "assay/step"
REBUILD_TAG = "assay/rebuild"
ATTEMPT_TAG = "assay/attempt"
TRIGGER_TAG_PREFIX = "assay/trigger."
PROCESS_TAG = "assay/process"
# On a command's pipeline run, if that command will certify afterwards.
CERTIFIES_NEXT_TAG = "assay/certifies_next"


def project_tags(project: Project) -> dict[str, str]:
    """The tag holds a hash, since the UI must not show a path of this host."""
    return {PROJECT_TAG: digest(str(project.root))[:12]}


def prefixed(name: str, prefix: str | None) -> str:
    """The name of a group, job, schedule, sensor or resource."""
    return f"{prefix}_{name}" if prefix else name


def key_of(name: str, prefix: str | None = None) -> AssetKey:
    """The key of a dataset, a landing source or a report, by its name in the lineage."""
    key = AssetKey(name.split("."))
    return key.with_prefix(prefix) if prefix else key


def certificate_key(product: str, prefix: str | None = None) -> AssetKey:
    return key_of(f"certificate.{product}", prefix)


def lineage_name(project: Project, name: str) -> str:
    """A dataset's own name, or for a product the name of its report."""
    return report_name(name) if name in project.products else name


def selected_keys(project: Project, names: Iterable[str], prefix: str | None = None) -> list[AssetKey]:
    """The keys of these datasets, and of the reports of these products."""
    return [key_of(lineage_name(project, name), prefix) for name in sorted(names)]
