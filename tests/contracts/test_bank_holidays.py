import subprocess
import sys
from datetime import UTC, date, datetime

import pytest
from pydantic import ValidationError

from medallion_assets.contracts.calendar import Expect
from medallion_assets.controls import delivery_controls
from medallion_assets.lakehouse.deliveries import TrackerState


@pytest.mark.parametrize(
    ("calendar", "day", "is_closed"),
    [
        ("TARGET2", "2026-04-06", True),
        ("target2", "2026-05-14", False),
        ("Fed", "2026-10-12", True),
        ("US", "2026-07-03", False),  # A public holiday, for the Saturday after it.
        ("GB", "2026-08-31", True),
        ("gb-sct", "2026-08-31", False),
        ("gb-sct", "2026-08-03", True),
        ("DE", "2026-06-04", False),
        ("DE-HE", "2026-06-04", True),
        ("AT", "2026-12-24", True),  # For banks only.
        ("AT", "2026-10-26", True),  # For all.
        ("SE", "2026-06-19", True),
        ("SE", "2026-04-30", False),  # Banks close at two.
        ("LU", "2026-12-24", False),
        (["CZ", "TARGET2"], "2026-07-06", True),
    ],
)
def test_no_delivery_is_due_on_a_bank_holiday(calendar, day, is_closed):
    expect = Expect(every="business_day", calendar=calendar)
    day = date.fromisoformat(day)

    assert (expect.period_end(day) != day) == is_closed


@pytest.mark.parametrize(
    ("expect", "day", "due"),
    [
        ({"every": "business_day", "lag": 1}, "2026-04-02", "2026-04-07"),
        ({"every": "business_day", "lag": 1, "holidays": ["2026-04-07"]}, "2026-04-02", "2026-04-08"),
        ({"every": "month", "lag": 3}, "2026-03-31", "2026-04-07"),
        ({"every": "day", "lag": 1}, "2026-04-02", "2026-04-04"),
    ],
)
def test_the_lag_passes_over_bank_holidays(expect, day, due):
    assert str(Expect(**expect, calendar="TARGET2").deadline(date.fromisoformat(day)).date()) == due


@pytest.mark.parametrize(
    ("name", "hint"),
    [("TARGT2", "mean TARGET2"), ("Germany", "mean DE"), ("GB-SCO", "GB-SCT"), ("US-NY", "FED"), ("", "CZ")],
)
def test_an_unknown_calendar_is_a_fault_with_a_hint(name, hint):
    with pytest.raises(ValidationError, match=hint):
        Expect(every="business_day", calendar=name)


def test_completeness_states_the_holidays_that_it_went_by(lake):
    expect = {"every": "business_day", "calendar": "target2", "since": "2026-04-02"}
    lake.bronze("a", {"id": "int"}, expect=expect, as_of={"format": "yyyyMMdd"})
    workspace = lake.workspace
    bronze = workspace.project.dataset("a_bronze")
    now = datetime(2026, 4, 8, tzinfo=UTC)

    completeness = next(delivery_controls.punctuality(workspace, bronze, TrackerState([], 0), now))

    assert completeness.failures == ("2026-04-02", "2026-04-07")
    assert completeness.parameters["calendar"] == "TARGET2"
    assert completeness.parameters["bank_holidays"] == "2026-04-03, 2026-04-06"


def test_a_feed_with_no_calendar_keeps_its_stored_keys_and_imports_no_holidays():
    code = (
        "import sys; from medallion_assets.contracts.calendar import Expect; "
        "print(*Expect(every='day').model_dump(), 'holidays' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout

    assert printed.split() == ["every", "by", "lag", "timezone", "holidays", "since", "False"]
