import codecs
import time

import pytest

from medallion_assets.contracts import syntax
from tests.contracts.projects import ORDERS

FILE = "datasets/orders.yaml"
DESCRIBED = ORDERS.replace("owner:", "description: Aufträge in €\nowner:")


@pytest.mark.parametrize(
    "saved",
    [
        DESCRIBED.encode("utf-8-sig"),
        DESCRIBED.encode("utf-16"),
        codecs.BOM_UTF16_BE + DESCRIBED.encode("utf-16-be"),
        DESCRIBED.replace("\n", "\r\n").encode(),
        DESCRIBED.replace("\n", "\r").encode(),
        DESCRIBED.replace("---\n", "---\n\ufeff").encode("utf-8-sig"),
        DESCRIBED.replace("\n", "  \n").rstrip().encode(),
        DESCRIBED.replace("owner: ", "owner:\t").encode(),
        f"---\n{DESCRIBED}---\n# nothing more\n".encode(),
    ],
    ids=[
        "bom",
        "utf-16",
        "utf-16-be",
        "crlf",
        "cr",
        "joined",
        "spaces",
        "tab-after-colon",
        "empty-documents",
    ],
)
def test_a_file_means_the_same_however_it_is_saved(shop, saved):
    plain = shop.load().dataset("orders_silver")

    silver = shop.write({FILE: saved}).load().dataset("orders_silver")
    assert (silver.definition, silver.description) == (plain.definition, "Aufträge in €")


@pytest.mark.parametrize(
    ("saved", "line", "says"),
    [
        (DESCRIBED.encode("cp1252"), 11, "Save the file as UTF-8"),
        ("\a" + ORDERS, 1, "save the file as UTF-8"),
        (ORDERS.replace("  landing", "\tlanding"), 3, "indented with a tab"),
        (ORDERS.replace("  landing", "\xa0\xa0landing"), 3, "indented with a no-break space"),
        (ORDERS.replace("path: ", "path:\xa0"), 3, "a no-break space follows the colon"),
        (f"```yaml\n{ORDERS}```", 1, "Markdown fence"),
        (ORDERS.replace("[id]", "[id"), 4, "is not closed"),
        (ORDERS.replace("landing/orders", '"landing/orders'), 3, "is not closed"),
        (ORDERS.replace("landing/orders", '"landing\\orders"'), 3, "Use single quotes"),
        (ORDERS.replace("landing/orders", "*.csv"), 3, "quote text"),
        (ORDERS.replace("landing/orders", "!include x"), 3, "a tag"),
        (ORDERS.replace("landing/orders", "!!python/name:os.getcwd x"), 3, "a tag"),
        (ORDERS.replace("landing/orders", '"a\\0"'), 3, "NUL"),
        (ORDERS.replace("status: ", "status:"), 7, "Add the colon, and a space"),
        (ORDERS.replace("placed_on:", "id:"), 9, "'id' is also on line 6"),
        (ORDERS.replace("decimal(18,2)", "{type: decimal(18,2)}"), 8, "put such text in quotes"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_file_that_cannot_be_read_has_one_fault_at_its_line(shop, saved, line, says):
    fault = shop.write({FILE: saved}).fault()

    assert fault.startswith(f"{FILE}:{line}: ")
    assert says in fault


def test_words_and_numbers_stay_as_they_are_written(shop):
    values = ["no", "on", "NO", "007", "1.10", "1e3", "0x1F", "1_000", "12:30", "2026-01-31", "42", "true"]
    rule = f"  quality: [{{rule: accepted_values, column: status, values: [{', '.join(values)}]}}]\n"

    bronze = shop.edit(FILE, "target:", rule + "target:").load().dataset("orders")
    assert list(bronze.contract.quality[0].values) == values


def test_a_column_can_be_called_no_on_or_007(shop):
    shop.edit(FILE, "    id:", "    no: int\n    on: date\n    007: int\n    id:")

    assert list(shop.load().dataset("orders").contract.columns)[:3] == ["no", "on", "007"]


def test_a_mappings_own_keys_win_over_merged_ones(shop):
    columns = "    a: &a {type: int, mandatory: true}\n    b: {type: date, <<: [*a]}\n"

    merged = shop.edit(FILE, "    id:", columns + "    id:").load().dataset("orders").contract.columns["b"]
    assert (merged.type, merged.mandatory) == ("date", True)


def _bomb(seed, levels):
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(levels))
    return f"a0: &a0 {seed}\n" + "".join(lines)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (lambda: "#" * (syntax.MAX_BYTES + 1), "5,000,000 bytes"),
        (lambda: "[" * 1_000_000, "40 levels"),
        (lambda: "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(5000)), "40 levels"),
        (lambda: "[" + "1," * 2_000_000 + "1]", "250,000 values"),
        (lambda: _bomb("x", 30), "250,000 values"),
        (lambda: "---\n".join([_bomb("x", 5)] * 1000), "250,000 values"),
        (lambda: _bomb("x" * 1_000_000, 4), "5,000,000 characters"),
        (lambda: "a: &a [*a]", "its own anchor"),
    ],
)
def test_a_file_past_a_limit_is_refused_quickly_with_the_limit_named(shop, text, limit):
    shop.write({"datasets/large.yaml": text()})
    start = time.process_time()

    assert limit in shop.fault()
    assert time.process_time() - start < 5
