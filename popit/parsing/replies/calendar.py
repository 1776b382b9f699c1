"""Parsing the meetings in a mail's iCalendar part."""

import logging
import re
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice
from typing import Any, NamedTuple

from popit.errors import MailParseError
from popit.store.models import Meeting
from popit.text.cleaning import clean_line

logger = logging.getLogger(__name__)

_MAX_CALENDAR_LENGTH = 200_000
_MAX_MEETING_COUNT = 20  # Of events in one calendar, and of their occurrences.
_MAX_YEARS_FROM_MAIL = 2
_MAX_MEETING_DURATION = timedelta(days=1)
_MAX_TEXT_LENGTH = 200  # Of a location or an address.
_MAX_UID_LENGTH = 500
_MAX_SEQUENCE = 2**31 - 1  # As in RFC 5545.

_EVENT_START = re.compile(r"^BEGIN:VEVENT", re.M | re.I)
_TIME_ZONE_COMPONENT = re.compile(r"BEGIN:VTIMEZONE.*?(?:END:VTIMEZONE|\Z)", re.S | re.I)
# Expanding a time zone's transitions is too slow if they recur more often than yearly.
_FREQUENT_RECURRENCE = re.compile(r"FREQ=(?!YEARLY)|BY(?:SECOND|MINUTE|HOUR)=\d+,", re.I)
# A rule with any other part can be made to match nothing, and would then be searched up to the year 9999.
_SIMPLE_RULE_PARTS = {"FREQ", "INTERVAL", "COUNT", "UNTIL", "BYDAY", "WKST"}


class ParsedCalendar(NamedTuple):
    """The usable meetings of a calendar part."""

    meetings: list[Meeting]
    problem: str | None = None  # Why some or all of the part was not used. It does not quote the mail.


def is_calendar_response(calendar: str) -> bool:
    """Return True if the iCalendar text `calendar` answers an invitation: its METHOD is REPLY or COUNTER."""
    return bool(re.search(r"^METHOD:(?:REPLY|COUNTER)", calendar, re.M | re.I))


def parse_calendar(text: str, mail_date: datetime) -> ParsedCalendar:
    """Return the meetings in the iCalendar `text` of a mail dated `mail_date`. Their times are in UTC, or naive.

    An event that is all-day or in an unknown time zone gives a meeting with no `start`. Bad input sets `problem` and
    raises nothing. An unusable event, such as one over two years from `mail_date`, is skipped. A calendar that is
    malformed or exceeds a limit gives no meetings.
    """
    import icalendar  # Slow to import.

    icalendar.use_zoneinfo()  # Clears the library's cache of the time zones that earlier mails defined.
    try:
        _check_limits(text)
        parser = _CalendarParser(icalendar.Calendar.from_ical(text), mail_date)
        result = parser.parse_events()
    except Exception as error:
        result = ParsedCalendar([], _describe_error(error))
    if result.problem:
        logger.debug("Calendar: %d usable meeting(s); %s", len(result.meetings), result.problem)
    return result


def _check_limits(text: str) -> None:
    """Raise `MailParseError` if the iCalendar `text` would take too long to parse or has too many events."""
    if len(text) > _MAX_CALENDAR_LENGTH:
        raise MailParseError(f"it exceeds the limit of {_MAX_CALENDAR_LENGTH:,} characters")
    unfolded_text = re.sub(r"\r?\n[ \t]", "", text)
    if len(_EVENT_START.findall(unfolded_text)) > _MAX_MEETING_COUNT:
        raise MailParseError(f"it exceeds the limit of {_MAX_MEETING_COUNT} events")
    if any(map(_FREQUENT_RECURRENCE.search, _TIME_ZONE_COMPONENT.findall(unfolded_text))):
        raise MailParseError("a time zone's rule recurs more often than yearly")


def _describe_error(error: Exception) -> str:
    """Return the message of `error` if it is a `MailParseError`, or else "it is malformed".

    The message of a library's error is not used, because it may quote the mail.
    """
    return str(error) if isinstance(error, MailParseError) else "it is malformed"


class _CalendarParser:
    """Converts the VEVENT components of one calendar to meetings."""

    def __init__(self, calendar: Any, mail_date: datetime) -> None:
        """Prepare to parse the `icalendar.Calendar` `calendar`. Events far from `mail_date` will be skipped."""
        self._calendar, self._mail_date = calendar, mail_date
        self._is_cancellation = str(calendar.get("method", "")).upper() == "CANCEL"
        self._zone_components = {str(zone.get("tzid")): zone for zone in calendar.walk("VTIMEZONE")}
        self._problem: str | None = None

    def parse_events(self) -> ParsedCalendar:
        """Return a meeting for each usable event, and the last problem, if any.

        Raise `MailParseError` if the meetings have more than `_MAX_MEETING_COUNT` occurrences in all.
        """
        meetings = []
        for event in self._calendar.walk("VEVENT"):
            try:
                meetings.append(self._build_meeting(event))
            except Exception as error:
                self._problem = _describe_error(error)
        if sum(len(meeting.series_starts or ()) or 1 for meeting in meetings) > _MAX_MEETING_COUNT:
            raise MailParseError(f"it exceeds the limit of {_MAX_MEETING_COUNT} events")
        return ParsedCalendar(meetings, self._problem)

    def _build_meeting(self, event: Any) -> Meeting:
        """Return the meeting of the VEVENT `event`, with any series expanded. An unusable RRULE sets `_problem`.

        Its `start` is None if `event` is all-day, or has no start in a known time zone. Raise `MailParseError` if it
        starts over `_MAX_YEARS_FROM_MAIL` from the mail's date. A malformed `event` may raise any exception.
        """
        local_start = self._get_local_time(event.get("dtstart"))
        if local_start and not self._is_plausible(local_start):
            raise MailParseError(f"an event is more than {_MAX_YEARS_FROM_MAIL} years from the mail's date")
        start, recurrence_id = _to_utc(local_start), event.get("recurrence-id")
        # The library omits a property that it cannot parse. Without this one, the event would revise the whole series.
        is_override = recurrence_id is not None or any(name == "RECURRENCE-ID" for name, _ in event.errors)
        return Meeting(
            uid=clean_line(str(event.get("uid") or start))[:_MAX_UID_LENGTH],
            sequence=max(0, min(int(event.get("sequence", 0)), _MAX_SEQUENCE)),
            start=start,
            end=self._get_end(event, start) if start else None,
            location=clean_line(str(event.get("location", "")))[:_MAX_TEXT_LENGTH] or None,
            is_cancelled=self._is_cancellation or str(event.get("status", "")).upper() == "CANCELLED",
            organizer=clean_line(str(event.get("organizer", ""))).lower().removeprefix("mailto:")[:_MAX_TEXT_LENGTH],
            series_starts=self._expand_series(event, local_start) if local_start and not is_override else None,
            is_override=is_override,
            recurrence_id=_to_utc(self._get_local_time(recurrence_id)),
            applies_to_later_occurrences=recurrence_id is not None and "RANGE" in recurrence_id.params,
        )

    def _is_plausible(self, start: datetime) -> bool:
        """Return True if `start` is within `_MAX_YEARS_FROM_MAIL` of the mail's date."""
        return abs((start.date() - self._mail_date.date()).days) <= _MAX_YEARS_FROM_MAIL * 366

    def _get_end(self, event: Any, start: datetime) -> datetime | None:
        """Return the end of `event`, from its DURATION or else its DTEND, in the time zone of `start`.

        Return None if it has no usable end, or if its duration is not positive or is over a day.
        """
        end = self._get_local_time(event.get("dtend"))
        if "duration" in event:
            duration = event["duration"].dt
        elif end and bool(end.tzinfo) == bool(start.tzinfo):
            duration = end - start
        else:
            return None
        is_plausible = isinstance(duration, timedelta) and timedelta(0) < duration <= _MAX_MEETING_DURATION
        return start + duration if is_plausible else None

    def _expand_series(self, event: Any, start: datetime) -> list[datetime] | None:
        """Return the start of each occurrence of `event`, in order, or None if it has no RRULE or RDATE.

        `start` is its local DTSTART. The results are in UTC unless they are naive. Those in EXDATE, or implausibly far
        from the mail's date, are omitted. An unusable RRULE sets `_problem`, and leaves only `start` and the RDATEs.
        """
        if "rrule" not in event and "rdate" not in event:
            return None
        starts = {start, *self._list_dates(event.get("rdate", []))}
        if "rrule" in event:
            starts.update(self._expand_rule(event["rrule"], start))
        excluded_starts = set(map(_to_utc, self._list_dates(event.get("exdate", []))))
        comparable_starts = (item for item in starts if bool(item.tzinfo) == bool(start.tzinfo))
        utc_starts = filter(None, map(_to_utc, filter(self._is_plausible, comparable_starts)))
        return sorted(set(utc_starts) - excluded_starts)

    def _expand_rule(self, rule: Any, start: datetime) -> list[datetime]:
        """Return the starts that the RRULE `rule` gives from `start`.

        Set `_problem` and return [] if it is not a simple daily or weekly rule, or gives over `_MAX_MEETING_COUNT`.
        """
        from dateutil.rrule import rrulestr  # Slow to import.

        parts = dict(rule)
        frequency, interval = parts["FREQ"][0], parts.get("INTERVAL", [1])[0]
        is_daily = frequency == "DAILY" and (interval == 1 or "BYDAY" not in parts)
        if not (parts.keys() <= _SIMPLE_RULE_PARTS and interval > 0 and (is_daily or frequency == "WEEKLY")):
            self._problem = "an event recurs by a rule that is not simply daily or weekly, so only its first is shown"
            return []
        until = parts.pop("UNTIL", [None])[0]
        expansion = rrulestr(type(rule)(parts).to_ical().decode(), dtstart=start)
        starts = [item for item in islice(expansion, _MAX_MEETING_COUNT + 1) if not _is_after(item, until)]
        if len(starts) > _MAX_MEETING_COUNT:
            self._problem = (
                f"an event recurs more than the limit of {_MAX_MEETING_COUNT} times, so only its first is shown"
            )
            return []
        return starts

    def _list_dates(self, properties: Any) -> list[datetime]:
        """Return the times in one or more RDATE or EXDATE `properties`, except all-day dates and unknown zones."""
        date_lists = properties if isinstance(properties, list) else [properties]
        times = (self._place_in_zone(item.dt, dates.params.get("TZID")) for dates in date_lists for item in dates.dts)
        return list(filter(None, times))

    def _get_local_time(self, date_property: Any) -> datetime | None:
        """Return the time in `date_property`, such as a DTSTART, in its own time zone, or naive if it has none.

        Return None if the property is None, is an all-day date, or names an unknown zone.
        """
        return self._place_in_zone(date_property.dt, date_property.params.get("TZID")) if date_property else None

    def _place_in_zone(self, value: object, zone_id: str | None) -> datetime | None:
        """Return the datetime `value` with the zone `zone_id` attached, keeping its wall-clock time.

        With no `zone_id`, return it unchanged: in UTC, or naive for a floating time. Return None if `value` is not a
        datetime, as for an all-day date, or if the zone is unknown.
        """
        if not isinstance(value, datetime):
            return None
        if not zone_id:
            return value
        zone = self._resolve_zone(zone_id, value.tzinfo)
        return value.replace(tzinfo=zone) if zone else None

    def _resolve_zone(self, zone_id: str, library_zone: tzinfo | None) -> tzinfo | None:
        """Return the time zone for `zone_id`: the calendar's own VTIMEZONE, or `library_zone`, which icalendar chose.

        `library_zone` is used if the calendar doesn't define `zone_id`, or for a known region such as Europe/London.
        Other names prefer the calendar's definition, because a sender's "GMT" or "EST" may have summer time.
        """
        if zone_id not in self._zone_components or (library_zone and "/" in zone_id):
            return library_zone
        zone: tzinfo = self._zone_components[zone_id].to_tz(lookup_tzid=False)
        return zone


def _to_utc(value: datetime | None) -> datetime | None:
    """Return `value` in UTC, or unchanged if it is naive or None."""
    return value.astimezone(UTC) if value and value.tzinfo else value


def _is_after(start: datetime, until: Any) -> bool:
    """Return True if `start` is later than `until`, an RRULE's inclusive limit: a date, a time, or None."""
    if not isinstance(until, datetime):
        return until is not None and start.date() > until
    if start.tzinfo and until.tzinfo:
        return start > until
    return start.replace(tzinfo=None) > until.replace(tzinfo=None)
