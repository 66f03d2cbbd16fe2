"""Every key of the YAML schemas is bound by the approval or the registry, or is listed as needing neither."""

from dataclasses import replace
from typing import get_args

import pytest
from pydantic import BaseModel

import fixtures
from certification.values import digest, document
from medallion_assets.assurance.governance.signed_files import registry_of
from medallion_assets.contracts import bound_definitions, load_project
from medallion_assets.contracts.bound_keys import Binding, binding_of
from resources import clock
from tests.lake import Lake
from tests.release.interface import yaml_keys

SILVER = "main.banking.accounts_silver"
GOLD = "main.banking.deposits_gold"
# Two values that any key can take without a reader of it failing, and those for the keys that can't.
VALUES = (f"{SILVER} AS one", f"{SILVER} AS two")
OWN_VALUES = {"contract.quality[].table": ("main.banking.branches_bronze", "main.banking.branches_silver")}
OWN_VALUES["model.quality[].table"] = OWN_VALUES["contract.quality[].table"]
OWN_VALUES |= dict.fromkeys(
    ("model.balances[].input", "reconcile.left.table", "reconcile.right.table"), (SILVER, GOLD)
)
OWN_VALUES["model.lookups"] = ((SILVER,), (GOLD,))
MODEL = "main.banking.open_gold"
RECONCILED = "main.banking.to_ledger_gold"
FURTHER_FILE = "datasets/further.yaml"
FURTHER = f"""\
model:
  name: open
  stage: gold
  sql: SELECT * FROM {SILVER}
  balances: [{{input: {SILVER}}}]
---
reconcile:
  name: to_ledger
  left: {{table: {SILVER}, amount: sum(balance), by: [currency]}}
  right: {{table: {GOLD}, amount: sum(balance), by: [currency]}}
"""
SPECS = {"semantic_spec": GOLD, "model": MODEL, "reconcile": RECONCILED}
A_NAME = "spark.sql.ansi.enabled"


def schema_keys():
    """The path of each key that holds no further keys, as `binding_of` takes it."""
    forms = yaml_keys()
    paths = {
        f"{path}.{key}" for path in forms for form in forms[path] for key in form["keys"] if "=" not in key
    }
    parents = {path.rstrip("[].*") for path in forms}
    return sorted(path.removeprefix("dataset.") for path in paths - parents)


KEYS = schema_keys()
HASHED_WHOLE = [key for key in KEYS if key.startswith(("policy.", "authorities."))]
NOT_IN_A_DEFINITION = [key for key in KEYS if key.startswith("owners.") or key in ("owner", "description")]
ELSEWHERE = [key for key in KEYS if binding_of(key) is Binding.ELSEWHERE]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("bank")
    fixtures.create(root, clock.now().date())
    (root / FURTHER_FILE).write_text(FURTHER)
    return load_project(root)


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def with_value(old, annotation, steps, value):
    """`old` with the key at the end of `steps` set. What leads there is made if it is missing."""
    if not steps:
        return value
    step, *rest = steps
    if step == "[]":
        first, *others = old or [None]
        return (with_value(first, annotation, rest, value), *others)
    if step == "*":
        return {**(old if isinstance(old, dict) else {}), A_NAME: with_value(None, annotation, rest, value)}
    for model in models_in(annotation):
        for name, field in model.model_fields.items():
            if step == (field.alias or name):
                required = {key: VALUES[0] for key, each in model.model_fields.items() if each.is_required()}
                base = (
                    old
                    if isinstance(old, model)
                    else model.model_construct(**required | _known_table(required))
                )
                return base.model_copy(
                    update={name: with_value(getattr(base, name), field.annotation, rest, value)}
                )
    raise AssertionError(f"No model has the key {step}")


def _known_table(required):
    return {"table": SILVER} if "table" in required else {}


def bound_with(project, key, value):
    """What the approval and the registry would bind if the key had this value."""
    section, *steps = key.replace("[]", ".[]").split(".")
    if key == "settings.engine.conf":
        steps.append("*")
    product = project.products["deposits_report"]
    metric = project.metrics["deposits@2"]

    def changed(model):
        return with_value(model, type(model), steps, value)

    if section == "settings":
        project = replace(project, settings=changed(project.settings))
    elif section == "product":
        product = changed(product)
    elif section == "metric":
        metric = changed(metric)
    else:
        name, field = (SPECS[section], "spec") if section in SPECS else (SILVER, section)
        dataset = project.datasets[name]
        dataset = replace(dataset, **{field: changed(getattr(dataset, field))})
        project = replace(project, datasets={**project.datasets, name: dataset})
        product = product.model_copy(update={"mart": SPECS.get(section, GOLD)})
    calculation = bound_definitions.calculation(project, metric, list(SPECS.values()))
    return calculation, bound_definitions.rules(project, product)


def hashes(definitions):
    return {name: definition.hash for name, definition in definitions.items()}


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_a_change_to_any_key_shows_in_the_record_that_is_said_to_bind_it_and_in_no_other(project):
    keys = [key for key in KEYS if key not in (*HASHED_WHOLE, *NOT_IN_A_DEFINITION, *ELSEWHERE)]
    assert len(keys) > 150
    wrong = {}
    for key in keys:
        one, two = (bound_with(project, key, value) for value in OWN_VALUES.get(key, VALUES))
        shows_in = {
            binding
            for binding, before, after in zip((Binding.APPROVAL, Binding.REGISTRY), one, two, strict=True)
            if any(after[name].hash != before[name].hash for name in before.keys() & after.keys())
            or (key == "metric.metric_contract" and before.keys() != after.keys())
        }
        if shows_in != set(binding_of(key)) - {Binding.FREE}:
            wrong[key] = shows_in
    assert wrong == {}


def test_the_keys_outside_the_definitions_are_listed_as_free():
    assert {binding_of(key) for key in NOT_IN_A_DEFINITION} == {Binding.FREE}


def test_the_registry_pins_every_key_of_the_policy_and_of_the_authorities(tmp_path):
    fixtures.create(tmp_path, clock.now().date())
    lake = Lake(tmp_path)
    policy = {"checks": {"fidelity.controls": {"blocking": False}}, "signatories": {"critical": 3}}
    lake.write("governance/policy.yaml", policy)
    lake.assay("keygen", "role:synthetic_expert", "--role", "sme")
    project = lake.workspace.project
    registry = registry_of(project)
    assert (registry.policy_hash, registry.authorities_hash) == (
        digest(project.policy),
        digest(project.authorities),
    )

    def paths(value, path):
        yield path
        if isinstance(value, dict):
            for key, item in value.items():
                yield from paths(item, f"{path}.*" if path == "policy.checks" else f"{path}.{key}")
        elif isinstance(value, list):
            for item in value:
                yield from paths(item, f"{path}[]")

    hashed = {
        *paths(document(project.policy), "policy"),
        *paths(document(project.authorities), "authorities"),
    }
    assert set(HASHED_WHOLE) - hashed == set()


GOLD_FILE = "datasets/deposits.yaml"
PRODUCT_FILE = "products/deposits_report.yaml"
SHARED = "[{name: rows, expression: count(*)}]"
# For each key that takes effect in something else, edits to the demo that change nothing but that key.
EDITS = {
    "target.stage": [
        ("datasets/branches.yaml", "branches, stage: bronze", "branches, stage: silver"),
        (
            "datasets/branches.yaml",
            "main.banking.branches_bronze}\ntarget: {",
            "main.banking.branches_silver}\ntarget: {dataset_name: open, ",
        ),
        (GOLD_FILE, "branches_silver", "open_silver"),
    ],
    "target.catalog": [
        ("datasets/branches.yaml", "catalog: main", "catalog: other"),
        ("*", "main.banking.branches", "other.banking.branches"),
    ],
    "target.schema": [
        ("datasets/branches.yaml", "schema: banking", "schema: other"),
        ("*", "main.banking.branches", "main.other.branches"),
    ],
    "target.dataset_name": [
        ("datasets/branches.yaml", "dataset_name: branches", "dataset_name: sites"),
        ("*", "banking.branches", "banking.sites"),
    ],
    "semantic_spec.name": [
        (GOLD_FILE, "name: deposits", "name: sums"),
        (PRODUCT_FILE, "deposits_gold", "sums_gold"),
    ],
    "semantic_spec.catalog": [
        (GOLD_FILE, "name: deposits", "name: deposits\n  catalog: other"),
        (PRODUCT_FILE, "main.", "other."),
    ],
    "semantic_spec.schema": [
        (GOLD_FILE, "name: deposits", "name: deposits\n  schema: other"),
        (PRODUCT_FILE, ".banking.", ".other."),
    ],
    "semantic_spec.shared_measures": [
        (GOLD_FILE, "name: deposits", f"name: deposits\n  shared_measures: {SHARED}")
    ],
    "semantic_spec.measure_refs": [
        (GOLD_FILE, "name: deposits", "name: deposits\n  measure_refs: [rows]"),
        ("assay.yaml", "storage:", f"shared_measures: {SHARED}\nstorage:"),
    ],
    "settings.defaults": [("assay.yaml", "storage:", "defaults: {csv_options: {skip_footer: 1}}\nstorage:")],
    "product.product": [(PRODUCT_FILE, "product: deposits_report", "product: other_report")],
    "product.mart": [
        (GOLD_FILE, "name: deposits", "name: sums"),
        (PRODUCT_FILE, "deposits_gold", "sums_gold"),
    ],
    "product.criticality": [(PRODUCT_FILE, "criticality: high", "criticality: low")],
    "product.domain": [(PRODUCT_FILE, "domain: deposits", "domain: loans")],
    "product.consumer.audiences": [(PRODUCT_FILE, "'north'", "'south'")],
    "product.metric_contract": [
        ("*", "deposits@2", "deposits@3"),
        ("metrics/deposits.yaml", "version: 2", "version: 3"),
    ],
}
for key, old, new in (
    ("model.name", "name: open", "name: live"),
    ("model.stage", "stage: gold", "stage: silver"),
    ("model.catalog", "name: open", "name: open\n  catalog: other"),
    ("model.schema", "name: open", "name: open\n  schema: other"),
    ("reconcile.name", "name: to_ledger", "name: to_books"),
    ("reconcile.catalog", "name: to_ledger", "name: to_ledger\n  catalog: other"),
    ("reconcile.schema", "name: to_ledger", "name: to_ledger\n  schema: other"),
):
    EDITS[key] = [(FURTHER_FILE, old, new)]
EDITS["settings.shared_measures"] = EDITS["semantic_spec.measure_refs"]


def test_each_key_that_is_bound_elsewhere_has_an_edit_below():
    assert [key for key in ELSEWHERE if not key.startswith(tuple(EDITS))] == []


@pytest.mark.parametrize("key", EDITS)
def test_a_key_that_is_bound_elsewhere_changes_the_approval_or_the_registry(tmp_path, key):
    def bound():
        project = load_project(tmp_path)
        (metric,) = project.metrics.values()
        marts = [product.mart for product in project.products.values() if product.metric_contract]
        marts += [name for name, dataset in project.datasets.items() if dataset.place.file == FURTHER_FILE]
        return hashes(bound_definitions.calculation(project, metric, marts)), registry_of(project)

    fixtures.create(tmp_path, clock.now().date())
    if key.startswith(("model.", "reconcile.")):
        (tmp_path / FURTHER_FILE).write_text(FURTHER)
    before = bound()
    for name, old, new in EDITS[key]:
        for file in tmp_path.rglob("*.yaml") if name == "*" else [tmp_path / name]:
            file.write_text(file.read_text().replace(old, new))
    assert bound() != before
