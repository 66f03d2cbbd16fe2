import pytest

FILE = "datasets/orders.yaml"


@pytest.mark.parametrize(
    ("written", "read"),
    [("${INBOX}/a", "/mnt/in/a"), ("${UNSET:-x}", "x"), ("${EMPTY:-x}", "x"), ("$${INBOX}", "${INBOX}")],
)
def test_a_value_reads_the_environment(shop, monkeypatch, written, read):
    monkeypatch.setenv("INBOX", "/mnt/in")
    monkeypatch.setenv("EMPTY", "")

    assert shop.edit(FILE, "landing/orders", written).load().dataset("orders").contract.landing_path == read


def test_an_unset_variable_is_one_fault(shop):
    assert shop.edit(FILE, "team:shop", "${UNSET}").fault() == (
        f"{FILE}:11: the environment has no UNSET. Set it, or write ${{UNSET:-a default}}."
    )


@pytest.mark.parametrize(
    "secret",
    [
        "Hunter2",
        "Hunter2\\'\"\n",
        "a Hunter2 b",
        "(Hunter2",
        "Hunter2.x.y",
        "o.Hunter2 + 1",
        "x" * 300 + " Hunter2",
    ],
)
@pytest.mark.parametrize(
    ("file", "value"),
    [
        (FILE, "team:shop"),
        (FILE, "decimal(18,2)"),
        (FILE, "[id]"),
        (FILE, "main.shop.orders_bronze"),
        (FILE, "latest"),
        ("datasets/sales.yaml", "sum(o.total)"),
        ("datasets/sales.yaml", "main.shop.orders_silver AS o"),
        ("products/sales.yaml", "main.shop.sales_gold"),
    ],
)
def test_no_fault_shows_any_part_of_a_secret(shop, monkeypatch, file, value, secret):
    monkeypatch.setenv("SECRET", secret + "_silver" * ("bronze" in value))
    shop.edit(file, value, '"${SECRET}"')
    shop.write({"assay.yaml": "synthetic: ${SECRET}"})

    faults = "\n".join(shop.faults())
    assert "${SECRET}" in faults
    assert "hunter2" not in faults.lower()


def test_a_project_puts_the_variable_back_in_any_text(shop, monkeypatch):
    monkeypatch.setenv("STAGE", "prod")
    project = shop.edit(FILE, "landing/orders", "landing/${STAGE}").load()

    assert project.redact("The product reads landing/prod.") == "The product reads landing/${STAGE}."
