import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from medallion_assets.contracts.json_schemas import KINDS
from medallion_assets.contracts.reference import generated
from tests.contracts.projects import ORDERS, REPORT, SALES

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
PROJECTS = [
    ROOT / "fixtures/bank",
    ROOT / "medallion_assets/drafting/starter",
    Path(__file__).with_name("examples"),
]
_KINDS = {"datasets": "dataset", "products": "product", "metrics": "metric", "assay": "settings"}


def _schema(kind):
    return json.loads((ROOT / f"schemas/{kind}.json").read_text(encoding="utf-8"))


def _complaints(path, text):
    """As an editor would check it: with YAML's own types, and dates as text."""
    kind = _KINDS.get(path.parent.name) or _KINDS.get(path.stem, path.stem)
    documents = json.loads(json.dumps(list(yaml.safe_load_all(text)), default=str))
    return [
        error.message for each in documents for error in Draft202012Validator(_schema(kind)).iter_errors(each)
    ]


def test_the_reference_and_the_schemas_are_current():
    stale = [name for name, text in generated().items() if (ROOT / name).read_text(encoding="utf-8") != text]

    assert stale == [], "run `make reference`"


@pytest.mark.parametrize("kind", KINDS)
def test_the_reference_has_every_key_of_a_valid_schema(kind):
    schema = _schema(kind)
    Draft202012Validator.check_schema(schema)

    keys = {key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())}
    assert {key for key in keys - {"rule"} if not re.search(rf"\| `{key}` \|.*\w.* \|\n", PAGE)} == set()


def test_each_link_in_the_reference_leads_to_one_heading():
    headings = [
        re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in re.findall(r"(?m)^#+ (.*)", PAGE)
    ]

    assert {link for link in re.findall(r"\]\(#(.*?)\)", PAGE) if headings.count(link) != 1} == set()


def test_the_examples_in_the_reference_make_one_project(folder):
    datasets, rules, *others = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    rules = re.sub(r"(?m)^(?=.)", "  ", rules)
    names = ["datasets/gold", "products/a", "metrics/a", "assay"]
    names += [f"governance/{name}" for name in ("owners", "authorities", "policy")]
    files = {f"{name}.yaml": text for name, text in zip(names, others, strict=True)}
    files["datasets/accounts.yaml"] = datasets.replace("target:", rules + "target:", 1)

    assert list(folder.write(files).load().products) == ["deposits_report"]
    assert [found for name, text in files.items() for found in _complaints(Path(name), text)] == []


@pytest.mark.parametrize(
    "path", [path for root in PROJECTS for path in sorted(root.rglob("*.yaml"))], ids=lambda path: path.name
)
def test_the_schemas_accept_the_projects_that_ship(path):
    assert _complaints(path, path.read_text(encoding="utf-8")) == []


def test_the_schemas_accept_the_short_forms():
    rule = "quality: [{rule: accepted_values, column: id, values: [1, 1.5, true]}]"
    orders = ORDERS.replace("[id]", f"id\n  max_quarantined: 3\n  {rule}")

    assert _complaints(Path("datasets/a.yaml"), f"{orders}---\n{SALES}") == []
    assert _complaints(Path("products/a.yaml"), REPORT.replace(".csv}", ".csv, audiences: {all: }}")) == []
    assert _complaints(Path("policy.yaml"), "checks: {structure.quarantine: null}") == []


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("datasets/a.yaml", ORDERS.replace("primary_keys", "primary_key")),
        ("datasets/a.yaml", SALES.replace("expression", "expresion")),
        ("products/a.yaml", REPORT.replace("metric_contract", "metric")),
        ("assay.yaml", "storge: {}"),
        ("policy.yaml", "checks: {structure.quarantine: {tolerence: 1}}"),
    ],
    ids=["bronze", "gold", "product", "settings", "policy"],
)
def test_the_schemas_reject_a_misspelt_key(file, text):
    assert len(_complaints(Path(file), text)) == 1
