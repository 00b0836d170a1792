import math
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from webhook.checks.schedule import Schedule
from webhook.model.times import parse_time


def cron(line, duration):
    return {"cron": line, "duration": duration}


def dates(start, end):
    return {"from": start, "until": end}


def berlin(**windows):
    return {"timeZone": "Europe/Berlin", **windows}


NIGHTS = {"allow": [cron("0 22 * * MON-FRI", "6h")]}
# Berlin's clocks skip 02:00 to 03:00 at 01:00Z on 31 March 2030, and repeat that hour at 01:00Z on 27 October.
HALF_PAST_TWO = berlin(allow=[cron("30 2 * * *", "1h")])
HOLIDAY = berlin(deny=[dates("2030-12-24", "2030-12-26")])
LUNCH = {"allow": [cron("0 9 * * *", "8h")], "deny": [cron("0 12 * * *", "1h")]}


@pytest.mark.parametrize(
    ("schedule", "now", "is_open", "until"),
    [
        (NIGHTS, "06-07T21:59:59.5", False, "06-07T22:00"),
        (NIGHTS, "06-07T22:00", True, "06-08T04:00"),
        (NIGHTS, "06-08T03:59:59.5", True, "06-08T04:00"),
        (NIGHTS, "06-08T04:00", False, "06-10T22:00"),
        (berlin(**NIGHTS), "06-07T12:00", False, "06-07T20:00"),
        (berlin(**NIGHTS), "01-07T12:00", False, "01-07T21:00"),
        ({**NIGHTS, "timeZone": "Asia/Kathmandu"}, "06-07T12:00", False, "06-07T16:15"),
        ({**NIGHTS, "timeZone": "Pacific/Auckland"}, "06-09T23:00", False, "06-10T10:00"),
        (HALF_PAST_TWO, "03-31T00:45", False, "03-31T01:00"),
        (HALF_PAST_TWO, "03-31T01:00", True, "03-31T02:00"),
        (HALF_PAST_TWO, "03-31T01:30", True, "03-31T02:00"),
        (HALF_PAST_TWO, "10-27T00:30", True, "10-27T01:30"),
        (HALF_PAST_TWO, "10-27T01:10", True, "10-27T01:30"),
        (HALF_PAST_TWO, "10-27T01:30", False, "10-28T01:30"),
        (berlin(allow=[cron("0 22 * * *", "6h")]), "03-31T02:30", True, "03-31T03:00"),
        (berlin(allow=[cron("0 22 * * *", "6h")]), "10-27T02:30", False, "10-27T21:00"),
        (HOLIDAY, "12-01T00:00", True, "12-23T23:00"),
        (HOLIDAY, "12-26T22:59", False, "12-26T23:00"),
        (HOLIDAY, "12-26T23:00", True, None),
        (berlin(deny=[dates("2030-03-31", "2030-03-31")]), "03-30T23:00", False, "03-31T22:00"),
        (berlin(allow=[dates("2030-05-01T08:00-04:00", "2030-05-01 20:00")]), "05-01T12:00", True, "05-01T18:00"),
        (LUNCH, "06-01T10:00", True, "06-01T12:00"),
        (LUNCH, "06-01T12:00", False, "06-01T13:00"),
        ({**NIGHTS, "deny": [dates("2030-06-01", "2030-06-11")]}, "06-03T23:00", False, "06-12T00:00"),
        ({"deny": [cron("* * * 6 *", "240h")]}, "06-20T00:00", False, "07-10T23:59"),
        ({"allow": []}, "06-01T00:00", False, None),
        ({"allow": [dates("2030-01-01", "2030-01-02")]}, "06-01T00:00", False, None),
    ],
)
def test_state_and_next_change(schedule, now, is_open, until):
    stretch = Schedule.model_validate(schedule).at(parse_time(f"2030-{now}Z"))
    assert (stretch.open, stretch.end) == (is_open, parse_time(f"2030-{until}Z") if until else math.inf)
    assert stretch.opens == (not is_open and until is not None)


def test_a_schedule_whose_denials_cover_it_promises_no_opening():
    stretch = Schedule.model_validate({**NIGHTS, "deny": [cron("0 21 * * *", "8h")]}).at(
        parse_time("2030-06-01T00:00Z")
    )
    assert (stretch.open, stretch.opens) == (False, False)


def test_asking_about_the_past_is_not_answered_from_memory():
    schedule = Schedule.model_validate(LUNCH)
    assert [schedule.at(parse_time(f"2030-06-01T{hour}:30Z")).open for hour in (13, 12, 11)] == [True, False, True]


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({}, "needs allow or deny"),
        ({**NIGHTS, "timeZone": "Mars/Olympus"}, "not a known time zone"),
        ({**NIGHTS, "timeZone": "Europe"}, "not a known time zone"),
        ({"allow": [cron("0 0 22 * * *", "1h")]}, "five fields"),
        ({"allow": [cron("0 24 * * *", "1h")]}, "bad hour"),
        ({"allow": [cron("0 0 30 2 *", "1h")]}, "bad day-of-month"),
        ({"allow": [{"cron": "0 0 * * *"}]}, "either cron and duration"),
        ({"deny": [dates("24.12.2030", "2030-12-26")]}, "is not a date"),
        ({"deny": [dates("2030-12-26", "2030-12-24")]}, "ends before it starts"),
    ],
)
def test_refuses(schedule, message):
    with pytest.raises(ValidationError, match=message):
        Schedule.model_validate(schedule)


STEP = 900
DAY = 96
CLOCK_CHANGES = [
    ("UTC", "2030-02-28T12:00Z"),
    ("Europe/Berlin", "2030-03-31T01:00Z"),
    ("Europe/Berlin", "2030-10-27T01:00Z"),
    ("America/New_York", "2030-03-10T07:00Z"),
    ("America/New_York", "2030-11-03T06:00Z"),
    ("America/Santiago", "2030-04-07T03:00Z"),
    ("America/Santiago", "2030-09-08T04:00Z"),
    ("Australia/Lord_Howe", "2030-04-06T15:00Z"),
    ("Australia/Lord_Howe", "2030-10-05T15:30Z"),
]
_WINDOWS = st.tuples(
    st.sampled_from([0, 15, 30, 45]),
    st.sets(st.sampled_from([0, 1, 2, 3, 12, 23]), min_size=1, max_size=3),
    st.sets(st.integers(0, 6), min_size=3),
    st.integers(1, 12) | st.integers(1, DAY),
)


def _covered(windows, zone, origin):
    """Walks the wall clock by quarters of an hour: a skipped time fires at the jump, and a repeated one once."""
    covered, reached = set(), datetime.fromtimestamp(origin - 3 * DAY * STEP, zone).replace(tzinfo=None)
    for step in range(-3 * DAY, 4 * DAY):
        while reached < datetime.fromtimestamp(origin + step * STEP, zone).replace(tzinfo=None):
            reached += timedelta(seconds=STEP)
            for minute, hours, weekdays, length in windows:
                if reached.minute == minute and reached.hour in hours and reached.isoweekday() % 7 in weekdays:
                    covered.update(range(step, step + length))
    return covered


@settings(max_examples=50)
@given(st.sampled_from(CLOCK_CHANGES), st.lists(_WINDOWS, min_size=1, max_size=2), st.lists(_WINDOWS, max_size=1))
def test_agrees_with_walking_the_clock(change, allow, deny):
    def written(windows):
        return [
            cron(f"{minute} {','.join(map(str, hours))} * * {','.join(map(str, days))}", f"{length * STEP}s")
            for minute, hours, days, length in windows
        ]

    zone, origin = ZoneInfo(change[0]), parse_time(change[1])
    open_steps = _covered(allow, zone, origin) - _covered(deny, zone, origin)
    for step in (-DAY, *range(-5, 6), DAY):
        schedule = Schedule.model_validate({"timeZone": change[0], "allow": written(allow), "deny": written(deny)})
        stretch = schedule.at(origin + step * STEP)
        end = min((stretch.end - origin) / STEP, 4 * DAY)
        change_at = next((s for s in range(step, 4 * DAY) if (s in open_steps) != stretch.open), 4 * DAY)
        assert stretch.open == (step in open_steps)
        assert step < end <= change_at if stretch.open else end == change_at
        if not (stretch.open or stretch.opens):
            break
