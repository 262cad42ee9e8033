"""When a job is due. Results are in UTC, where no hour is skipped or repeated."""

from datetime import UTC, datetime, time, timedelta, tzinfo

from cronsim import CronSim, CronSimError

from kayser.daemon.night.plan import SchedulePlan
from kayser.errors import ConfigError

_FURTHEST = timedelta(days=366)


def first_start(schedule: SchedulePlan, now: datetime, zone: tzinfo) -> datetime:
    at = schedule.start()
    if at and schedule.cron:
        raise ConfigError("A job starts `at` a time or by `cron`. Give only one of them.")
    if at is None:
        return next_start(schedule.cron, now, zone) if schedule.cron else now
    if isinstance(at, time):  # which stands for its next one
        today = now.astimezone(at.tzinfo or zone).date()
        days = (datetime.combine(today + timedelta(days), at) for days in range(3))
        return next(start for day in days if (start := _instant(day, zone)) >= now)
    ahead = at.replace(tzinfo=at.tzinfo or zone) - now
    if not -timedelta(seconds=schedule.latest_s) <= ahead <= _FURTHEST:
        raise ConfigError(
            f"The start, {at:%Y-%m-%d %H:%M}, has passed or is over a year away. It is now "
            f"{local_text(now, zone)}. Correct it, or leave it out to start at once."
        )
    return _instant(at, zone)


def next_start(cron: str, after: datetime, zone: tzinfo) -> datetime:
    try:
        if len(cron.split()) != 5:  # with seconds, cronsim would run a repeated time twice
            raise CronSimError("Wrong number of fields")
        starts = (start.astimezone(UTC) for start in CronSim(cron, after.astimezone(zone)))
        # During a repeated hour, cronsim offers times from its first pass.
        return next(start for start in starts if start > after)
    except (CronSimError, StopIteration) as error:
        raise ConfigError(
            f"The schedule {cron!r} cannot be followed: {str(error).lower() or 'it never comes'}. "
            "Give minute, hour, day, month and weekday, as in '0 22 * * MON-FRI'."
        ) from None


def local_text(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%a %Y-%m-%d %H:%M %Z}"


def _instant(moment: datetime, zone: tzinfo) -> datetime:
    """As cron has it: a repeated time is its first pass, and a skipped one the end of the gap."""
    if moment.tzinfo:
        return moment.astimezone(UTC)
    while True:
        instant = moment.replace(tzinfo=zone).astimezone(UTC)
        if instant.astimezone(zone).replace(tzinfo=None) == moment:
            return instant
        moment = moment.replace(second=0, microsecond=0) + timedelta(minutes=1)
