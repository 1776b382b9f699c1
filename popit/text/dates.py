"""Parsing of the dates, times and time ranges in English text. Parsed values have no time zone."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from popit.text.patterns import MAX_YEAR, MIN_YEAR, MONTH_ABBREVIATIONS, MONTH_PREFIX, MONTH_SUFFIX

_CENTURY_START_YEAR = 2000
_MAX_YEARLESS_DATE_AGE = timedelta(days=7)  # A date with no year may precede its mail by this much.
_HALF_DAY_HOURS = 12

_MONTH = rf"(?P<month>{MONTH_PREFIX}){MONTH_SUFFIX}(?![a-z])\.?"
_DAY = r"(?<!\d[:.])(?P<day>\d\d?) ?(?:st|nd|rd|th)?"
_YEAR = r"(?:[, -]+(?P<year>\d{4}))?"
_DATE_PATTERNS = (
    # "2026-03-25"
    re.compile(r"\b(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)\b"),
    # "25/3/26"
    re.compile(r"\b(?P<day>\d\d?)(?P<separator>[/.-])(?P<month>\d\d?)(?P=separator)(?P<year>\d{4}|\d\d)\b"),
    # "25th of march 2026", "25-mar"
    re.compile(rf"\b{_DAY}[ -](?:of )?{_MONTH}{_YEAR}"),
    # "march 25th, 2026"
    re.compile(rf"\b{_MONTH} {_DAY}\b(?![:.]\d){_YEAR}"),
)
_NUMERIC_DAY_AND_MONTH = re.compile(r"(?<![\d:.-])(\d\d?)[/.-](\d\d?)[/.-]\d\d")
# The 12 of "12th and 19th january", or of "12, 19 and 26 jan"
_DAY_WITH_SHARED_MONTH = re.compile(
    r"(?<![\d:.])(?<!court )(?<!studio )\b(\d\d?)(?:st|nd|rd|th)?"
    rf"(?=(?:(?:,| and| &| to) (?:[a-z]+day )?\d\d?(?:st|nd|rd|th)?){{1,9}} {_MONTH}{_YEAR})"
)

# "18:00", "6.30 p.m.". The groups are the hour, the minute and the meridiem ("a" or "p").
_TIME = r"(\d\d?)(?:[:.](\d\d)(?::00)?)? ?([ap])?\.?(?:m\b\.?)?"
_RANGE_SEPARATOR = r" ?(?:[-–—]|to|until) ?"
# "6:00", "6pm" or "6-7pm", but not "6"
_TIME_LOOKAHEAD = rf"(?=\d\d?(?:[:.]\d\d|(?:{_RANGE_SEPARATOR}\d\d?(?:[:.]\d\d)?)? ?[ap]\.?m))"
_TIME_RANGE = re.compile(
    rf"(?<![\d:.£$€]){_TIME_LOOKAHEAD}{_TIME}(?:{_RANGE_SEPARATOR}(?![\d.]+ ?(?:min|hour|hr)){_TIME})?"
)
_NOON_OR_MIDNIGHT = re.compile(r"\b(?:12(?:[:.]00)? ?)?(?:(?P<noon>noon|mid-?day)|midnight)\b")  # "12 noon"
_HRS_SUFFIX = re.compile(r"(?<=\d) ?hrs\b")  # "18:00 hrs"
_DURATION = re.compile(
    r"(?<![\d:.])"
    r"(?:(?P<hours>\d(?:\.\d+)?) ?h(?:ou)?rs?\b(?: (?:and )?(?P<extra_minutes>\d\d?) ?min)?"  # "1 hour 15 mins"
    r"|(?P<minutes>\d{2,3}) ?min)"  # "45 mins"
)


def find_dates(text: str, sent_at: datetime) -> list[date]:
    """Return the distinct valid dates in `text`, ordered by format and then by offset. "5/3/26" is 5 March.

    A date with no year gets the earliest year that puts it no more than 7 days before `sent_at`.
    """
    text = _DAY_WITH_SHARED_MONTH.sub(r"\1 \g<month> \g<year>", text.lower())
    days = []
    for pattern in _DATE_PATTERNS:
        for match in pattern.finditer(text):
            with suppress(ValueError):  # An invalid date, such as 31 February.
                days.append(_build_date(match, sent_at.date()))
        text = pattern.sub(" | ", text)
    return list(dict.fromkeys(days))


def has_ambiguous_date(text: str) -> bool:
    """Return True if `text` has a numeric date, such as "5/3/26", whose day and month differ and are at most 12."""
    pairs = (sorted(map(int, pair)) for pair in _NUMERIC_DAY_AND_MONTH.findall(text))
    return any(lower < higher <= len(MONTH_ABBREVIATIONS) for lower, higher in pairs)


def find_start_times(text: str) -> list[time]:
    """Return the distinct start times of the valid times and time ranges in `text`. A bare "6" is not a time."""
    start_times = []
    for match in _TIME_RANGE.finditer(_HRS_SUFFIX.sub("", _normalize_time_text(text))):
        with suppress(ValueError):
            start_times.append(_build_time_range(match)[0])
    return list(dict.fromkeys(start_times))


def remove_dates_and_times(text: str, sent_at: datetime) -> str:
    """Return `text` in lower case, with " | " for each valid date or time, and "invalid date" for each invalid date.

    `sent_at`, the mail's date, is used to infer a missing year. An invalid time is kept.
    """
    text = text.lower()
    for pattern in _DATE_PATTERNS:
        text = pattern.sub(lambda match: " | " if find_dates(match[0], sent_at) else " invalid date ", text)
    text = _HRS_SUFFIX.sub("", _normalize_time_text(text))
    return _TIME_RANGE.sub(lambda match: " | " if find_start_times(match[0]) else match[0], text)


def is_foreign_zone_name(zone_name: str | None, zone: ZoneInfo) -> bool:
    """Return True if `zone_name`, such as "GMT", is set and names neither the winter nor the summer time of `zone`."""
    year = datetime.now(zone).year
    return zone_name not in (None, *(datetime(year, month, 1, tzinfo=zone).tzname() for month in (1, 7)))


def is_supported_timestamp(timestamp: datetime) -> bool:
    """Return True if `timestamp` has a time zone, and a year from `MIN_YEAR` to `MAX_YEAR`."""
    return timestamp.tzinfo is not None and MIN_YEAR <= timestamp.year <= MAX_YEAR


def contains_date_or_time(text: str, sent_at: datetime) -> bool:
    """Return True if `text`, from a mail sent at `sent_at`, contains a valid date or time."""
    return bool(find_dates(text, sent_at) or find_start_times(text))


def parse_time_range(text: str) -> tuple[time, time | None] | None:
    """Return the start and end of the first time or time range in `text`, or None if it is missing or invalid.

    The end may be given as a duration. It is None if it is unknown or equal to the start.
    """
    text = _normalize_time_text(text)
    match = _TIME_RANGE.search(_HRS_SUFFIX.sub("", text))
    if not match:
        return None
    try:
        start, end = _build_time_range(match)
    except ValueError:  # An invalid time, such as 25:00.
        return None
    end = end or _compute_end_from_duration(start, text)
    return start, None if end == start else end


def _build_date(match: re.Match[str], sent_date: date) -> date:
    """Build a date from a `match` of `_DATE_PATTERNS`. Raise ValueError if it is invalid or its year is unsupported."""
    day = int(match["day"])
    month = int(match["month"]) if match["month"].isdigit() else MONTH_ABBREVIATIONS.index(match["month"]) + 1
    year = int(match["year"]) if match["year"] else _infer_year(month, day, sent_date)
    if match["year"] and len(match["year"]) == 2:
        year += _CENTURY_START_YEAR
    if not MIN_YEAR <= year <= MAX_YEAR:
        raise ValueError(f"year {year} is not in the range {MIN_YEAR} to {MAX_YEAR}")
    return date(year, month, day)


def _infer_year(month: int, day: int, sent_date: date) -> int:
    """Return the earliest year that puts `month` and `day` at most `_MAX_YEARLESS_DATE_AGE` before `sent_date`.

    The date is thus recent or in the coming year. It is not validated, and may be 29 February of a non-leap year.
    """
    earliest_date = sent_date - _MAX_YEARLESS_DATE_AGE
    if (month, day) < (earliest_date.month, earliest_date.day):
        return earliest_date.year + 1
    return earliest_date.year


def _normalize_time_text(text: str) -> str:
    """Return `text` in lower case, with noon and midnight in digits, and without dates, which resemble times."""
    text = _NOON_OR_MIDNIGHT.sub(lambda match: "12pm" if match["noon"] else "12am", text.lower())
    for pattern in _DATE_PATTERNS:
        text = pattern.sub(" | ", text)
    return text


def _build_time_range(match: re.Match[str]) -> tuple[time, time | None]:
    """Build the start and any end from a `match` of `_TIME_RANGE`, inferring am or pm. Raise ValueError if invalid."""
    start_hour, start_minute, start_meridiem, end_hour, end_minute, end_meridiem = match.groups()
    start = _build_time(start_hour, start_minute, start_meridiem)
    if not end_hour:
        return start, None
    end = _build_time(end_hour, end_minute, end_meridiem)
    # "6.00 - 7.00pm" starts after noon; "11.00 - 1.00pm" does not.
    if end_meridiem == "p" and not start_meridiem:
        afternoon_start = _build_time(start_hour, start_minute, "p")
        if afternoon_start < end:
            return afternoon_start, end
    # In "6pm - 7" or "11:30 - 1:00", the end is the first such time from the start.
    if not end_meridiem and not end_hour.startswith("0") and int(end_hour) <= _HALF_DAY_HOURS:
        candidates = [_build_time(end_hour, end_minute, meridiem) for meridiem in "ap"]
        end = min(candidates, key=lambda candidate: (candidate < start, candidate))
    return start, end


def _build_time(hour_text: str, minute_text: str | None, meridiem: str | None) -> time:
    """Build a time, or raise ValueError. `meridiem` is "a" for am, "p" for pm, or None for the 24-hour clock."""
    hour = int(hour_text)
    if meridiem and hour <= _HALF_DAY_HOURS:  # "14:00pm" is in the 24-hour clock.
        hour = hour % _HALF_DAY_HOURS + _HALF_DAY_HOURS * (meridiem == "p")
    elif hour_text == "24":
        hour = 0
    return time(hour, int(minute_text or 0))


def _compute_end_from_duration(start: time, text: str) -> time | None:
    """Return `start` plus the first duration in `text`, or None if `text` has no duration."""
    match = _DURATION.search(text)
    if not match:
        return None
    minutes = match["extra_minutes"] or match["minutes"] or 0
    duration = timedelta(hours=float(match["hours"] or 0), minutes=int(minutes))
    return (datetime.combine(date.min, start) + duration).time()
