"""Conversion to and from the club's time zone, which booking mail uses."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

CLUB_TIME_ZONE = "Europe/London"


def to_club_time(timestamp: datetime) -> datetime:
    """Convert `timestamp` to the club's time zone, Europe/London."""
    return timestamp.astimezone(ZoneInfo(CLUB_TIME_ZONE))


def build_utc_span(day: date, start: time, end: time | None) -> tuple[datetime, datetime | None]:
    """Convert the club times `start` and `end` on `day` to UTC. An `end` before `start` is on the next day."""
    zone = ZoneInfo(CLUB_TIME_ZONE)
    utc_start = datetime.combine(day, start, zone).astimezone(UTC)
    if end is None:
        return utc_start, None
    end_day = day + timedelta(days=1) if end < start else day
    return utc_start, datetime.combine(end_day, end, zone).astimezone(UTC)
