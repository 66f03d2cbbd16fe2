from datetime import date, datetime

import pytest

from medallion_assets.contracts.calendar import Expect

PRAGUE = {"every": "day", "by": "7:00", "timezone": "Europe/Prague"}
BUSINESS = {"every": "business_day", "by": "07:00"}


@pytest.mark.parametrize(
    ("expect", "latest", "due"),
    [
        ({"every": "day"}, "2026-01-09", "2026-01-10T23:59:59Z"),
        (BUSINESS, "2026-01-09", "2026-01-12T07:00Z"),
        (BUSINESS | {"holidays": ["2026-12-25"]}, "2026-12-24", "2026-12-28T07:00Z"),
        (BUSINESS | {"lag": 1}, "2026-01-08", "2026-01-12T07:00Z"),
        (BUSINESS | {"lag": 2, "holidays": ["2026-01-12"]}, "2026-01-08", "2026-01-14T07:00Z"),
        ({"every": "week", "lag": 1, "by": "07:00"}, "2026-01-07", "2026-01-19T07:00Z"),
        ({"every": "month"}, "2028-01-31", "2028-02-29T23:59:59Z"),
        ({"every": "month", "lag": 3, "by": "07:00"}, "2026-11-01", "2027-01-03T07:00Z"),
        (PRAGUE, "2026-03-27", "2026-03-28T06:00Z"),
        (PRAGUE, "2026-03-28", "2026-03-29T05:00Z"),
        (PRAGUE, "2026-10-24", "2026-10-25T06:00Z"),
        (PRAGUE | {"by": "02:30"}, "2026-03-28", "2026-03-29T01:30Z"),
    ],
)
def test_the_next_delivery_falls_due(expect, latest, due):
    assert Expect(**expect).next_deadline(date.fromisoformat(latest)) == datetime.fromisoformat(due)


@pytest.mark.parametrize(
    ("expect", "delivered", "now", "missing"),
    [
        (BUSINESS, [8, 13], "01-14T06:59", [9, 12]),
        (BUSINESS, [8, 13], "01-14T07:00", [9, 12, 14]),
        (BUSINESS | {"holidays": ["2026-01-09"]}, [8, 12], "01-12T12:00", []),
        (BUSINESS | {"since": "2026-01-06"}, [8], "01-08T12:00", [6, 7]),
        (BUSINESS | {"lag": 1}, [8], "01-11T12:00", []),
        (BUSINESS, [], "01-31T12:00", []),
        ({"every": "week"}, [6, 21], "01-27T12:00", [18]),
        ({"every": "month", "since": "2026-01-01"}, [], "02-15T12:00", [31]),
        ({"every": "once"}, [1], "12-31T12:00", []),
    ],
)
def test_a_period_with_no_delivery_is_a_gap_even_after_later_ones(expect, delivered, now, missing):
    gaps = Expect(**expect).gaps(
        [date(2026, 1, d) for d in delivered], datetime.fromisoformat(f"2026-{now}Z")
    )

    assert gaps == [date(2026, 1, day) for day in missing]
