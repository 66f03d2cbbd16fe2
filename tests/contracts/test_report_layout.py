"""What `validate` says of totals, order, limits and templates, and how a template is bound."""

import pytest

from medallion_assets.assurance.facts.definition_facts import product_facts
from medallion_assets.contracts import bound_definitions
from tests.forms import form, with_parts

PRODUCT = "products/sales.yaml"
CONSUMER = "consumer: {path: reports/sales.csv}"
TEMPLATE = """consumer:
  path: reports/sales.xlsx
  template:
    file: f18.xlsx
    cells:
      F18!D11: {measure: total, where: "status = 'open'"}
      F18!D12: {measure: total}
"""


@pytest.fixture
def templated(shop):
    return shop.write({"f18.xlsx": form()}).edit(PRODUCT, CONSUMER, TEMPLATE)


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ("totals: [[staus]]", "totals[0]: there is no dimension 'staus'. Did you mean 'status'?"),
        ("totals: [[status]]", "would only repeat each row"),
        ("totals: [[], []]", "totals[1]: this total is listed twice"),
        ("order_by: [total down]", "'total down' is not an order"),
        ("order_by: [totl desc]", "there is no dimension or measure 'totl'"),
        ("order_by: [total, TOTAL desc]", "total stands here twice"),
        ("order_by: [total], audiences: {a: {hide: [Total]}}", "the order of the rows would give it away"),
        ("limit: 5", "say which rows come first"),
        ("limit: 0, order_by: [total]", "consumer.limit"),
    ],
)
def test_a_layout_that_cannot_be_meant_is_refused(shop, keys, fault):
    found = shop.edit(PRODUCT, "sales.csv", f"sales.csv, {keys}").fault()

    assert found.startswith(f"{PRODUCT}:5: ")
    assert fault in found


def test_no_field_may_be_taken_for_the_column_that_names_the_totals(shop):
    shop.edit(PRODUCT, "sales.csv", "sales.csv, totals: [[]]")

    assert (
        "total is called that too"
        in shop.edit("metrics/sales.yaml", "total,", "total, label: row type,").fault()
    )


@pytest.mark.parametrize(
    ("old", "new", "line", "fault"),
    [
        ("{measure: total}", "{measure: status}", 11, "there is no measure 'status'"),
        ("status =", "total =", 10, "there is no column 'total'"),
        ("F18!D12", "F19!D12", 11, "f18.xlsx has no sheet 'F19'. Did you mean 'F18'?"),
        ("F18!D12", "D12", 11, "is not one cell"),
        ("F18!D12", "F18!D12:D13", 11, "is not one cell"),
        ("F18!D12", "F18!XFE1", 11, "lies outside the sheet"),
        ("F18!D12", "f18!$d$11", 11, "the same cell as 'F18!D11'"),
        ("F18!D12", "F18!C2", 11, "inside the merged cells B2:E2, and would not show. Name B2."),
        ("F18!D12", "F18!D14", 11, "holds a formula"),
        ("F18!D12", "F18!G12", 11, "holds a formula"),
        ("file: f18.xlsx", "file: f19.xlsx", 8, "there is no readable file 'f19.xlsx'"),
        ("file: f18.xlsx", "file: f18.xlsm", 8, "must be an .xlsx workbook"),
        ("file: f18.xlsx", "file: f18.xlsx\n    sha256: abc", 7, "there is no key 'sha256'"),
        ("reports/sales.xlsx", "./f18.xlsx", 7, "would overwrite its template"),
        ("reports/sales.xlsx", "reports/sales.csv", 6, "End the path in .xlsx"),
        ("  template:", "  totals: [[]]\n  template:", 7, "a template takes the place of the table"),
    ],
)
def test_a_fault_in_a_template_is_named_with_its_line(templated, old, new, line, fault):
    found = templated.edit(PRODUCT, old, new).fault()

    assert found.startswith(f"{PRODUCT}:{line}: ")
    assert fault in found


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"not a workbook", "is not a readable workbook"),
        (form()[:-200], "is not a readable workbook"),
        (with_parts(form(), {"xl/pivotCache/pivotCacheRecords1.xml": b"<a/>"}), "has a pivot table"),
        (with_parts(form(), {"_xmlsignatures/sig1.xml": b"<a/>"}), "is digitally signed"),
    ],
    ids=["text", "cut", "pivot", "signed"],
)
def test_a_workbook_that_cannot_be_filled_is_refused(templated, content, fault):
    assert (
        f"{PRODUCT}:8: consumer.template.file: f18.xlsx {fault}"
        in templated.write({"f18.xlsx": content}).fault()
    )


def test_the_first_of_merged_cells_can_be_filled(templated):
    product = templated.edit(PRODUCT, "F18!D12", "F18!B2").load().products["sales_report"]

    assert "F18!B2" in product.consumer.template.cells


def test_the_content_of_a_template_is_in_the_registry_and_in_the_fingerprint(templated):
    def bound():
        project = templated.load()
        product = project.products["sales_report"]
        pinned = bound_definitions.rules(project, product)["product sales_report"].hash
        return pinned, list(product_facts(project, product))

    before = bound()
    assert bound() == before
    templated.write(
        {"f18.xlsx": with_parts((templated.root / "f18.xlsx").read_bytes(), {"logo.png": b"new"})}
    )

    assert [after != earlier for after, earlier in zip(bound(), before, strict=True)] == [True, True]
