"""Extracting the times and the link of an interview from an invitation's text."""

import calendar
import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta

from popit.mail import addresses, urls
from popit.text import dates
from popit.text.vocabulary import REPLY_TERMS

_MAX_PROPOSAL_COUNT = 4
_MAX_LEAD_TIME = timedelta(days=120)
_MAX_URL_LENGTH = 1000
_EARLIEST_HOUR = 7  # "2:30" is in the afternoon.
_WEEK_DAY_COUNT = 7

_WEEKDAY_PREFIXES = [name.lower() for name in calendar.day_abbr]
_RELATIVE_DAY = re.compile(
    r"\b(?:(?P<today>today)|(?P<tomorrow>tomorrow)"
    r"|(?P<weekday>mon|tue|wed|thu|fri|sat|sun)(?:s|r|rs|(?:s|nes|rs|ur)?day)?\b,?"
    r"(?: (?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)\b)?)"
)
# A deadline, a replaced time or office hours, up to the end of its clause: "by Friday 5pm", "from Monday at 10 to".
_OTHER_TIME = re.compile(r"\b(?:by|before|until|deadline|instead of|rather than|originally|can'?t (?:do|make))\b[^,;]*")
_REPLACED_TIME = re.compile(r"\bfrom (?=.*day).*? to (?=\D)")
_ALTERNATIVE_SEPARATOR = re.compile(r",? or |;")
_BARE_HOUR = re.compile(r"\b(?:at|@) (1[0-2]|[1-9])(?: o'?clock)?(?=[,?!]|\.?$| (?![ap]\.?m)[a-z])")
_MORNING_TIME = re.compile(r"\d ?a\.?m\b|(?<![\d:./])0\d[:.]\d\d\b(?!\.\d)")  # "6:30am", "06:30"
_ZONE_NAME = re.compile(r"\b(?:[ECMP][SD]?T|CES?T|AE[SD]T|[BI]ST|UTC|GMT(?: ?[+-]\d)?|Eastern|Pacific|Central)\b")


def find_days(text: str, sent_at: datetime) -> list[date]:
    """Return the dates in the lower-case `text` or, if it has none, the days that it names relative to `sent_at`.

    Omit a date that contradicts its weekday. Return [] for a numeric date that may have its day or its month first.
    A weekday alone is its first occurrence after `sent_at`, and is omitted if `text` has the word "next" or "week".
    """
    if dates.has_ambiguous_date(text):
        return []
    if days := dates.find_dates(text, sent_at):
        weekdays = {match["weekday"] for match in _RELATIVE_DAY.finditer(text)} - {None}
        return [day for day in days if not weekdays or _WEEKDAY_PREFIXES[day.weekday()] in weekdays]
    for match in _RELATIVE_DAY.finditer(text):
        later_days = (sent_at.date() + timedelta(days=count) for count in range(1, 5 * _WEEK_DAY_COUNT))
        if not match["weekday"]:
            days.append(next(later_days) if match["tomorrow"] else sent_at.date())
        elif match["day"] or not re.search(r"\bnext\b|\bweek\b", text):  # "Next Friday" may be either of two.
            matching_days = (day for day in later_days if _WEEKDAY_PREFIXES[day.weekday()] == match["weekday"])
            days += [day for day in matching_days if int(match["day"] or day.day) == day.day][:1]
    return list(dict.fromkeys(days))


def _contains_day(text: str, sent_at: datetime) -> bool:
    """Return True if the lower-case `text` has a date, a weekday, "today", "tomorrow" or "week", however ambiguous."""
    return bool(dates.find_dates(text, sent_at) or _RELATIVE_DAY.search(text) or re.search(r"\bweek\b", text))


def _iter_times(sentences: list[str], sent_at: datetime) -> Iterator[datetime]:
    """Yield each start time in `sentences` as a naive datetime, except deadlines and a moved meeting's old time.

    A sentence is split into alternatives at "or" and ";". A time takes the day that its alternative, or else an earlier
    one, names relative to `sent_at`, and is skipped unless there is exactly one such day. A sentence that starts with
    "Time" may take the day of the previous sentence. "2:30" is read as 14:30.
    """
    days: list[date] = []
    for sentence in sentences:
        text = _BARE_HOUR.sub(r"at \1:00", _REPLACED_TIME.sub("", _OTHER_TIME.sub("", sentence.lower())))
        if not text.startswith("time"):  # "Time: 2pm" continues "Date: 5 May".
            days = []
        for alternative in _ALTERNATIVE_SEPARATOR.split(text):
            if _contains_day(alternative, sent_at):
                days = find_days(alternative, sent_at)
            for start_time in dates.find_start_times(alternative) if len(days) == 1 else ():
                is_afternoon = start_time.hour < _EARLIEST_HOUR and not _MORNING_TIME.search(alternative)
                yield datetime.combine(days[0], start_time) + timedelta(hours=12 * is_afternoon)


def find_proposed_times(sentences: list[str], sent_at: datetime) -> list[datetime]:
    """Return the first four distinct naive datetimes in `sentences` that are 0 to 120 calendar days after `sent_at`.

    A time with no day, a deadline ("by Friday 5pm") and an old time ("instead of Monday at 10") are omitted. A time
    before 7:00 is read as p.m. unless it has "am" or a leading zero.
    """
    earliest_day = sent_at.date()
    times = dict.fromkeys(_iter_times(sentences, sent_at))
    return [time for time in times if timedelta(0) <= time.date() - earliest_day <= _MAX_LEAD_TIME][
        :_MAX_PROPOSAL_COUNT
    ]


def find_zone_name(sentences: list[str]) -> str | None:
    """Return the first time zone name, such as "PST", in those of `sentences` that have a time, or None."""
    matches = (_ZONE_NAME.search(sentence) for sentence in sentences if dates.find_start_times(sentence))
    return next((match[0] for match in matches if match), None)


def find_meeting_url(links: Iterable[str]) -> str | None:
    """Return the first HTTPS URL among `links` that leads to a video call or a booking page, or None."""
    for url in links:
        parts = urls.split_url(url)
        is_meeting_host = addresses.is_address_in_domains(f"@{parts.netloc}", REPLY_TERMS.get_set("meeting domain"))
        is_meeting_host |= parts.netloc.partition(".")[0] in REPLY_TERMS.get_set("meeting subdomain")
        if parts.scheme == "https" and is_meeting_host and "@" not in parts.netloc and len(url) <= _MAX_URL_LENGTH:
            return url
    return None
