"""The controls on a feed, over a tracker that the test writes. They need no Spark."""

from datetime import UTC, date, datetime, timedelta

import pytest

from certification.disclosures import NoteCode
from medallion_assets.controls import delivery_controls, delivery_notes, inventory_controls
from medallion_assets.controls.feed_history import awaited_files
from medallion_assets.lakehouse.clock_corrections import note_future_entries
from medallion_assets.lakehouse.deliveries import REPLACED_BY_CONTRACT, Receipt
from medallion_assets.pipelines import backlog
from medallion_assets.pipelines.kinds import dataset_pipeline
from resources.ops.audit import AuditEntry
from resources.ops.tracker import TrackerEntry

NAME = "main.default.t_bronze"
DAILY = {"every": "day", "by": "07:00", "lag": 1}
FRESHNESS = "operations.freshness"
COMPLETENESS = "movement.completeness"
INVENTORY = "movement.inventory"
VOLUME = "operations.volume"


class Feed:
    def __init__(self, lake, clock):
        self.lake = lake
        self.clock = clock
        self.today = clock.now().date()
        self._loads = 0

    def contract(self, *, dated=True, **keys):
        if dated:
            keys["as_of"] = {"format": "yyyy-MM-dd"}
        self.lake.bronze("t", {"n": "int"}, **keys)

    def day(self, offset):
        return self.today + timedelta(days=offset)

    def record(self, status, file, **fields):
        fields.setdefault("sha256", "")
        entry = TrackerEntry(dataset=NAME, run_id="r", status=status, file=file, **fields)
        self.lake.workspace.ops.tracker.record([entry])

    def load(self, day=None, rows=100, file=None, skipped=0, **receipt):
        """Gives the delivery's id."""
        self._loads += 1
        key = f"d{self._loads}"
        self.record(
            "loaded",
            file or f"{day or key}.csv",
            sha256=key,
            delivery_id=key,
            business_date=day,
            rows_read=rows + skipped,
            rows_loaded=rows,
            rows_skipped=skipped,
            receipt=Receipt(**receipt).model_dump_json(),
        )
        return key

    @property
    def pipeline(self):
        return dataset_pipeline(self.lake.workspace, NAME)

    def control(self, check):
        pipeline = self.pipeline
        scan = pipeline.scan()
        now = self.clock.now()
        awaited = awaited_files(scan, now)
        controls = [
            inventory_controls.unloaded_files(scan, awaited),
            *delivery_controls.punctuality(scan.workspace, scan.bronze, scan.tracker, now, awaited),
            pipeline.volume(now),
        ]
        return next(control for control in controls if control.check == check)


@pytest.fixture
def feed(lake, clock):
    return Feed(lake, clock)


def morning(day):
    return datetime(day.year, day.month, day.day, 7, tzinfo=UTC)


@pytest.mark.parametrize(("definition", "missing"), [("new", 1), ("", 0)])
def test_the_first_days_date_is_still_due_unless_the_first_release_withdrew_it(feed, definition, missing):
    feed.contract(expect=DAILY)
    first, *_ = [feed.load(feed.day(offset)) for offset in (-3, -2, -1, 0)]
    feed.record("withdrawn", "f", delivery_id=first, business_date=feed.day(-3), definition=definition)
    assert feed.control(COMPLETENESS).observed == missing


@pytest.mark.parametrize(("definition", "missing"), [("new", 1), ("of the refusal", 0)])
def test_so_is_that_of_a_first_file_that_was_rejected(feed, definition, missing):
    feed.contract(expect=DAILY)
    for status, stored in (("rejected", "of the refusal"), ("withdrawn", definition)):
        feed.record(status, "f", business_date=feed.day(-2), definition=stored)
    feed.load(feed.day(-1))
    assert feed.control(COMPLETENESS).observed == missing


def test_the_only_files_date_is_missing_from_its_deadline_on(feed):
    feed.contract(expect=DAILY)
    only = feed.load(feed.today)
    feed.record("withdrawn", "f", delivery_id=only, business_date=feed.today, definition="new")
    feed.clock.move_to(morning(feed.day(1)))
    assert feed.control(COMPLETENESS).failures == (str(feed.today),)


@pytest.mark.parametrize("contract", [{"expect": DAILY}, {}, {"expect": DAILY, "dated": False}])
def test_empty_files_keep_a_feed_fresh_for_a_week_and_no_longer(feed, contract):
    feed.contract(**contract)
    verdicts = []
    for offset in range(10):
        day = feed.day(offset) if contract.get("dated", True) else None
        feed.load(day, rows=0 if offset else 100, skipped=2)
        verdicts.append(feed.control(FRESHNESS).passed)
        feed.clock.advance(days=1)
    assert verdicts == [True] * 7 + [False] * 3

    feed.contract(**contract, allow_empty=True)
    assert feed.control(FRESHNESS).passed


def test_the_result_is_valid_until_rows_are_due_if_that_comes_before_the_next_delivery(feed):
    feed.contract(expect=DAILY)
    for offset in range(-7, 1):
        feed.load(feed.day(offset), rows=100 if offset == -7 else 0)
    assert feed.control(FRESHNESS).valid_until == morning(feed.day(1))
    feed.clock.move_to(morning(feed.day(1)))
    assert feed.control(FRESHNESS).failures == (f"{feed.day(1)}T07:00:00Z",)


def test_a_monthly_feed_is_fresh_while_its_last_due_delivery_has_rows(feed):
    feed.contract(expect={"every": "month", "by": "07:00", "lag": 2})
    feed.clock.move_to(morning(date(2040, 2, 1)))
    feed.load(date(2040, 1, 31))
    feed.clock.move_to(morning(date(2040, 3, 1)))
    feed.load(date(2040, 2, 29), rows=0)
    assert feed.control(FRESHNESS).valid_until == morning(date(2040, 3, 2))
    feed.clock.advance(days=1)
    assert "Only empty deliveries" in feed.control(FRESHNESS).detail


@pytest.mark.parametrize(("reason", "is_fresh"), [("corrected", False), (REPLACED_BY_CONTRACT, True)])
def test_a_correction_brings_no_fresh_rows_but_a_file_that_is_overwritten_by_contract_does(
    feed, reason, is_fresh
):
    feed.contract(dated=False)
    old = feed.load(file="a.csv")
    feed.load(file="b.csv")
    feed.clock.advance(days=8)
    feed.record("replaced", "a.csv", delivery_id=old, reason=reason)
    feed.load(file="a.csv")
    assert feed.control(FRESHNESS).passed is is_fresh


def test_a_loaded_date_of_next_year_keeps_no_dead_feed_fresh(feed):
    feed.contract(expect=DAILY)
    feed.load(feed.day(365))
    feed.clock.advance(days=3)
    assert not feed.control(FRESHNESS).passed


def test_a_fast_clock_keeps_no_dead_feed_fresh_and_no_live_feed_stale(feed):
    feed.contract(dated=False)
    feed.clock.advance(days=30)
    feed.load()
    feed.clock.advance(days=-30)
    note_future_entries(feed.lake.workspace, NAME)
    assert feed.control(FRESHNESS).passed
    feed.clock.advance(days=8)
    assert not feed.control(FRESHNESS).passed

    feed.load()
    note_future_entries(feed.lake.workspace, NAME)
    assert feed.control(FRESHNESS).passed
    feed.clock.advance(days=23)
    assert not feed.control(FRESHNESS).passed


def test_a_failure_under_a_fast_clock_leaves_the_rate_after_the_usual_window(feed):
    def failure_rate():
        return feed.pipeline.timely_controls(feed.clock.now())[0].observed

    feed.contract()
    feed.clock.advance(days=30)
    feed.lake.workspace.ops.audit.log(AuditEntry(dataset=NAME, run_id="r", event="failed"))
    feed.clock.advance(days=-30)
    note_future_entries(feed.lake.workspace, NAME)
    assert failure_rate() > 0
    feed.clock.advance(days=8)
    assert failure_rate() == 0


def test_a_file_that_a_fast_clock_stamped_counts_as_settled(feed):
    feed.contract(dated=False)
    feed.lake.land("t/a.csv", "n / 1")
    feed.clock.advance(days=-30)
    (file,) = backlog.pending_files(feed.lake.workspace)
    assert file.age > 3600


@pytest.mark.parametrize(
    ("sizes", "unusual"),
    [
        ([250, 240, 260, 2, 255], 1),
        ([250, 240, 260, 900], 1),
        ([700, 256, 244, 259, 253], 0),
        ([250, 240, 260, 0], 0),
        ([3, 2, 3, 7, 1], 0),
        ([250, 2], 0),
    ],
)
def test_a_delivery_is_held_against_the_median_of_those_before_it(feed, sizes, unusual):
    feed.contract()
    # They load newest first, and are judged by their dates all the same.
    for offset, rows in enumerate(reversed(sizes)):
        feed.load(feed.day(-offset), rows)
    assert feed.control(VOLUME).observed == unusual


def test_a_short_file_counts_while_it_is_live_and_either_recent_or_the_latest(feed):
    feed.contract()
    *_, short = [feed.load(feed.day(offset), rows) for offset, rows in enumerate((250, 250, 250, 2), -4)]
    feed.clock.advance(days=8)
    assert feed.control(VOLUME).detail == f"{feed.day(-1)}.csv has 2 rows where 250 are usual."
    normal = feed.load(feed.today, 250)
    assert feed.control(VOLUME).passed
    feed.record("withdrawn", "f", delivery_id=normal)
    assert not feed.control(VOLUME).passed
    feed.record("withdrawn", "f", delivery_id=short)
    assert feed.control(VOLUME).passed


def test_a_table_is_held_against_the_states_that_it_has_replaced(feed):
    feed.contract(dated=False)
    for _ in range(3):
        feed.record("replaced", "t", delivery_id=feed.load(file="t"), reason=REPLACED_BY_CONTRACT)
    feed.load(file="t", rows=2)
    assert feed.control(VOLUME).observed == 1


def test_a_file_that_landed_in_time_is_awaited_until_its_deadline(feed):
    feed.contract(expect=DAILY)
    feed.load(feed.today)
    feed.lake.land(f"t/{feed.day(1)}.csv", "n / 1")
    assert feed.control(INVENTORY).awaited_until == morning(feed.day(2))
    feed.clock.move_to(morning(feed.day(2)))
    assert [feed.control(check).awaited_until for check in (INVENTORY, COMPLETENESS, FRESHNESS)] == [None] * 3


@pytest.mark.parametrize(("minutes_left", "is_awaited"), [(10, True), (-10, False)])
def test_only_a_file_that_landed_by_its_deadline_holds_off_lateness(feed, minutes_left, is_awaited):
    due = feed.clock.now() + timedelta(minutes=minutes_left)
    feed.contract(expect={"every": "day", "by": f"{due:%H:%M}"})
    feed.load(due.date() - timedelta(days=1))
    feed.lake.land(f"t/{due.date()}.csv", "n / 1")
    feed.clock.advance(minutes=30)
    assert feed.control(INVENTORY).awaited_until > feed.clock.now() + timedelta(minutes=85)
    for check in (COMPLETENESS, FRESHNESS):
        assert not feed.control(check).passed
        assert bool(feed.control(check).awaited_until) is is_awaited


@pytest.mark.parametrize("trouble", ["a stray file", "changed content", "a failed run", "a rejected file"])
def test_nothing_is_awaited_where_a_run_would_not_mend_it_all(feed, trouble):
    feed.contract(dated=False)
    feed.load(file="a.csv")
    feed.lake.land("t/b.csv", "n / 1")
    assert feed.control(INVENTORY).awaited_until
    if trouble == "a failed run":
        feed.lake.workspace.ops.audit.log(AuditEntry(dataset=NAME, run_id="r", event="failed"))
    elif trouble == "a rejected file":
        feed.record("rejected", "c.csv")
    else:
        feed.lake.land("t/a.pdf" if trouble == "a stray file" else "t/a.csv", "n / 2")
    assert feed.control(INVENTORY).awaited_until is None


@pytest.mark.parametrize(
    ("every", "day", "is_early"),
    [("day", 4, False), ("day", 5, True), ("month", 31, False), ("week", 31, True)],
)
def test_a_date_may_lie_three_days_ahead_or_at_the_end_of_the_period(feed, every, day, is_early):
    feed.contract(expect={"every": every})
    feed.clock.move_to(morning(date(2040, 1, 1)))
    feed.lake.land(f"t/{date(2040, 1, day)}.csv", "n / 1")
    assert [arrival.is_held for arrival in feed.pipeline.scan().arrivals] == [is_early]


@pytest.mark.parametrize(
    "reason",
    [
        "The file's only row fails. See row 2: n 'secret 77' is not a number.",
        "It can't be read: \"the secret's 77\" in the column n.",
        "The trailer states the sum of n as '77', but the records give -77.77.",
    ],
)
def test_the_detail_on_a_rejected_file_holds_none_of_its_values(feed, reason):
    feed.contract(dated=False)
    feed.lake.land("t/a.csv", "n / 1")
    scan = feed.pipeline.scan()
    (arrival,) = scan.arrivals
    feed.record("rejected", "a.csv", sha256=arrival.sha256, reason=reason, definition=scan.attempt(arrival))
    control = feed.control(INVENTORY)
    assert control.detail.startswith(f"a.csv is rejected. {reason[:12]}")
    assert "77" not in control.detail
    assert control.samples == (f"a.csv: {reason}",)


def test_the_warnings_of_many_deliveries_make_a_few_notes_with_no_values(feed):
    feed.contract(dated=False)
    for number in range(12):
        total = f"The last record, 'Total,{number}.77' on line {number}, looks like a total."
        feed.load(file=f"{number}.csv", warnings=(total, f"it differs in the columns {'x' * (number + 1)}."))
    notes = delivery_notes.notes(feed.pipeline.scan())
    assert [note.code for note in notes] == [NoteCode.WARNING] * 6
    assert notes[0].message == (
        "11.csv: The last record, … on line 11, looks like a total. The same goes for 11 earlier files."
    )
