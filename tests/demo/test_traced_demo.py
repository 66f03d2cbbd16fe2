"""Random cells of the demo's reports, traced to the lines of its landing files."""

import csv
import random
from decimal import Decimal

import pytest
from openpyxl import load_workbook

from tests.demo.auditing import BOARD, DEPOSITS, PAYMENTS
from tests.demo.traced_cells import german, named_record, total, traced

pytestmark = pytest.mark.spark


@pytest.mark.parametrize("seed", [16, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(3))])
def test_the_contributions_add_up_to_the_cell_and_each_named_line_holds_its_own(demo, seed):
    chance = random.Random(seed)
    landing = [demo.root / "landing"]
    _, *deposits = load_workbook(demo.root / BOARD)["Figures"].values
    _, *payments = csv.reader(
        (demo.root / "reports/payments/operations.csv").read_text("utf-8-sig").splitlines()
    )

    for is_maintained in (False, True):
        if is_maintained:
            assert demo.assay("maintain").code == 0
        region, currency, balance, accounts, average = chance.choice(deposits)
        found = traced(demo, DEPOSITS, "average_balance", {"region": region, "currency": currency})
        money, count = found["parts"]
        assert Decimal(found["value"]) == Decimal(str(average))
        assert (total(money["rows"]), total(count["rows"])) == (Decimal(str(balance)), accounts)
        for row in money["rows"]:
            record = named_record(landing, row)
            assert (Decimal(record["balance"]), record["currency"]) == (
                Decimal(row["contribution"]),
                currency,
            )

        for day, segment, currency, _, amount, _ in chance.sample(payments, 2):
            found = traced(
                demo, PAYMENTS, "net_amount", {"value_date": day, "segment": segment, "currency": currency}
            )
            assert total(found["rows"]) == Decimal(found["value"]) == Decimal(amount)
            for row in found["rows"]:
                assert german(named_record(landing, row)["Betrag"]) == Decimal(row["contribution"])


def test_a_sum_over_several_currencies_says_so(demo):
    found = traced(demo, DEPOSITS, "balance", {})
    assert "mixed currencies" in found["warnings"][0]
    assert total(found["rows"]) == Decimal(found["value"])
