"""Which record binds each key of a project's YAML.

A key has the binding of the longest path here that it starts with. So a key that is added to a dataset or to
a metric contract is bound by the approval, unless someone says here why it need not be.
"""

from enum import Flag, auto


class Binding(Flag):
    APPROVAL = auto()
    """It can change a figure."""
    REGISTRY = auto()
    """It can change a verdict, and no figure without a finding."""
    ELSEWHERE = auto()
    """It is bound through what it takes effect in, such as a dataset's name or its merged keys."""
    FREE = auto()
    """It can change neither."""


_BINDINGS = {
    Binding.APPROVAL: ("contract", "target", "semantic_spec", "model", "python", "metric", "settings"),
    Binding.REGISTRY: (
        "contract.expect",
        "contract.quality",
        "contract.columns.*.mandatory",
        "contract.columns.*.currency",
        "contract.max_quarantined",
        "contract.max_deleted",
        "contract.allow_empty",
        "contract.ready_marker",
        "contract.signoff",
        "target.max_deleted",
        "semantic_spec.controls",
        "semantic_spec.allow_empty",
        "model.allow_empty",
        "semantic_spec.joins[].cardinality",
        "semantic_spec.joins[].unmatched",
        "semantic_spec.dimensions[].classification",
        "semantic_spec.measures[].classification",
        "semantic_spec.measures[].nulls",
        "product",
        "policy",
        "authorities",
    ),
    # What must come through is a part of what is approved, and decides verdicts too.
    Binding.APPROVAL | Binding.REGISTRY: (
        "model.balances",
        "model.lookups",
        "model.primary_keys",
        "model.mandatory",
        "model.quality",
        "reconcile",
    ),
    Binding.ELSEWHERE: (
        # In the dataset's name, by which the approval and the registry know it.
        "target.stage",
        "target.catalog",
        "target.schema",
        "target.dataset_name",
        "semantic_spec.name",
        "semantic_spec.catalog",
        "semantic_spec.schema",
        "model.name",
        "model.stage",
        "model.catalog",
        "model.schema",
        "reconcile.name",
        "reconcile.catalog",
        "reconcile.schema",
        # In the keys of the datasets that take them over.
        "semantic_spec.shared_measures",
        "semantic_spec.measure_refs",
        "settings.shared_measures",
        "settings.defaults",
        # In fields of their own in the registry, at any target tier.
        "product.product",
        "product.mart",
        "product.criticality",
        "product.domain",
        "product.consumer.audiences",
        # In the approval, which is for one contract and version.
        "product.metric_contract",
    ),
    Binding.FREE: (
        # Words for people, and who answers for what. Controls ask only whether they are there.
        "owner",
        "description",
        "contract.columns.*.description",
        "semantic_spec.description",
        "semantic_spec.dimensions[].description",
        "semantic_spec.dimensions[].label",
        "semantic_spec.measures[].description",
        "semantic_spec.measures[].label",
        "metric.description",
        "metric.dimensions[].description",
        "metric.measures[].description",
        "product.purpose",
        "product.owner",
        "product.steward",
        "settings.synthetic",
        "owners",
        # Where and how rows are kept. Controls measure what is there.
        "target.path",
        "semantic_spec.path",
        "model.path",
        "model.sql_file",  # Its text is bound as `model.sql`.
        "reconcile.path",
        "semantic_spec.materialization",
        "settings.storage",
        # How a database is reached. Its URL and its user decide which rows it shows, and are `ADDRESSES`.
        "contract.jdbc_options.password_env",
        "contract.jdbc_options.driver",
        "contract.jdbc_options.jar",
        # Where and when the work is done, and where it is shown.
        "settings.engine.master",
        "settings.engine.remote",
        "settings.engine.jars",
        "settings.engine.maven",
        "contract.upstream_assets",
        "settings.schedules",
        "settings.sensors",
        "settings.maintenance",
        "settings.pages",
        "settings.catalog",
        "settings.openlineage",
        # A file past a limit is rejected, which is a finding.
        "settings.limits",
    ),
}
_BY_PATH = {path: binding for binding, paths in _BINDINGS.items() for path in paths}

ADDRESSES = (
    "contract.landing_path",
    "contract.table_options.source_table",
    "contract.jdbc_options.url",
    "contract.jdbc_options.user",
    "model.external",
    "product.consumer.path",
)
"""These are bound as they are written, so that `${VARIABLE}` may name another place on another host."""

# Spark's SQL settings can change a result, apart from those that only say how or where it is worked out.
_SQL_SETTINGS = "spark.sql."
_TUNING = (
    "adaptive.",
    "autoBroadcastJoinThreshold",
    "broadcastTimeout",
    "catalog.",
    "codegen.",
    "execution.",
    "files.max",
    "shuffle.",
    "warehouse.",
)


def binding_of(path: str) -> Binding:
    """In `path`, `*` stands for a name that the user chose, and `[]` for an item of a list."""
    while path not in _BY_PATH:
        path = path.removesuffix("[]") if path.endswith("[]") else path[: path.rindex(".")]
    return _BY_PATH[path]


def can_change_a_result(spark_setting: str) -> bool:
    is_about_sql = spark_setting.startswith(_SQL_SETTINGS)
    return is_about_sql and not spark_setting.removeprefix(_SQL_SETTINGS).startswith(_TUNING)
