from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from service_support import EVENING

from kayser.daemon.night.plan import SchedulePlan
from kayser.daemon.service.timing import first_start, next_start
from kayser.errors import ConfigError

BERLIN = ZoneInfo("Europe/Berlin")  # in 2031 it changes at 01:00 UTC on 30 March and 26 October


def utc(text):
    return datetime.fromisoformat(f"2031-{text}Z")


def start(typed, now=EVENING):
    return first_start(SchedulePlan(at=typed), now, BERLIN)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("22:30", "05-17 20:30"),
        ("6:15", "05-18 04:15"),
        ("17:59:30", "05-18 15:59:30"),
        ("2031-05-20 08:00", "05-20 06:00"),
        ("2031-05-20T08:00:00-04:00", "05-20 12:00"),
        ("2031-05-17 17:30", "05-17 15:30"),  # recent enough to make up
    ],
)
def test_a_start_is_local_unless_it_says_otherwise(typed, expected):
    assert start(typed) == utc(expected)


@pytest.mark.parametrize(
    ("eve", "expected", "next_day"),
    [
        ("03-29 20:00", "03-30 01:00", "03-31 00:30"),  # skipped: as the clock jumps
        ("10-25 20:00", "10-26 00:30", "10-27 01:30"),  # repeated: its first pass alone
    ],
)
def test_a_time_that_daylight_saving_skips_or_repeats_comes_once(eve, expected, next_day):
    assert start("02:30", utc(eve)) == utc(expected)
    assert start(f"2031-{expected[:5]} 02:30", utc(eve)) == utc(expected)
    assert next_start("30 2 * * *", utc(eve), BERLIN) == utc(expected)
    for minutes in (0, 20, 45, 70):
        later = utc(expected) + timedelta(minutes=minutes)
        assert next_start("30 2 * * *", later, BERLIN) == utc(next_day)


@given(
    st.sampled_from(["03-29 22:00", "10-25 22:00"]),
    st.floats(0, 6 * 3600),
    st.sampled_from(["*/20 * * * *", "0 * * * *", "15,45 2 * * *", "0 2,3 * * *"]),
)
def test_the_next_start_is_always_later(eve, elapsed_s, cron):
    after = utc(eve) + timedelta(seconds=elapsed_s)
    following = next_start(cron, after, BERLIN)
    assert following.tzinfo is UTC
    assert after < following <= after + timedelta(hours=1 if cron.split()[1] == "*" else 25)


@pytest.mark.parametrize(
    "typed", ["tonight", "22", "25:00", "2031-05-18", "2031-05-17 16:59", "9999-12-31 23:59"]
)
def test_a_start_that_is_unclear_past_or_far_off_is_refused(typed):
    with pytest.raises(ConfigError, match="start"):
        start(typed)


@pytest.mark.parametrize("cron", ["61 * * * *", "* * * * * *", "@daily", "0 0 30 2 *"])
def test_a_schedule_that_cannot_be_followed_is_refused(cron):
    with pytest.raises(ConfigError, match="minute, hour, day"):
        next_start(cron, EVENING, BERLIN)


def test_a_time_and_a_schedule_exclude_each_other():
    with pytest.raises(ConfigError, match="only one"):
        first_start(SchedulePlan(at="22:00", cron="0 22 * * *"), EVENING, BERLIN)
