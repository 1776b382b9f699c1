"""The rule by which a sentence may cancel or move a session: every word of it must be accounted for.

A sentence is reduced to its date, its time and its qualifiers, which are the words that no plain cancellation or move
needs. It applies only to a session whose own details include every qualifier. So "boxing" selects a Boxing class,
whereas "week 2", "until" or "guest" selects none, and unknown wording removes nothing.
"""

import re
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from popit.gym import club_time
from popit.text import dates

REFERENCE = re.compile(r"\bDL[-‑–][A-Z0-9]{3,8}(?:[-‑–][A-Z0-9]{3,8})+(?:/\d+)?", re.I)  # "DL-7K2Q-93XA/2"

_PLAIN_WORD = re.compile(
    r"cancell?ed|cancel|cancellation|confirm(?:s|ed|ing|ation)?|moved|changed|rescheduled|amended"
    r"|bookings?|reservation|class(?:es)?|sessions?|lessons?|course|court|place|ref|reference|time"
    r"|your|you|the|this|these|that|our|we|it|following|below|upcoming|scheduled|booked"
    r"|is|are|was|were|has|have|had|been|be|will|ve|re|s|now|successfully|on|at|for|of|in|with|to"
    r"|no|longer|not|won|isn|t|go|going|ahead|take|taking"  # "won't be going ahead"
    r"|game|match|oh|but|sorry|very|unfortunately|sadly|regret|afraid|please|note|inform|let|know|say|tell|writing|email|just"
    r"|important|update|notice|david|lloyd|clubs?"
)
_WORD = re.compile(r"\w+")
# "Hi Alex, we", "Alex, your"
_GREETING = re.compile(r"^(?:(?:hi|hello|dear) \w+|(?!\w*day|tonight|tomorrow)[a-z]+),(?= your? | we\b)")
# A reason or a consequence. One that has a digit may name a session, so it is not matched.
_SUBORDINATE_CLAUSE = re.compile(
    r"^(?:due to|because|owing to|as|in line with|following)\b[^,\d]*(?:,|(?= your | we ))"
    r"|\b(?:due to|because|owing to|as|at your request)\b\D*$"
    r"|\b(?:and|so)\b(?=.*(?:refund|credit|charge))(?:\D|£[\d.]+)*$"
)
_TODAY = re.compile(r"\b(?:today|tonight|this (?:morning|afternoon|evening))\b")
_TOMORROW = re.compile(r"\btomorrow\b")
# "was cancelled on 1 May at 10:32", where the date may be that of the action, and not of the session.
_ACTION_TIMESTAMP = re.compile(r"\b(?:was cancell?ed|you cancell?ed (?:this|your) booking) (?P<timestamp>on .*)")
# "Your class on 5 May has been moved from 18:00 to 19:00"
_MOVE = re.compile(
    r"(?P<subject>.*?\b(?:moved|changed|rescheduled|amended)\b)(?: from(?P<old> .*?))? to (?P<new>.*)", re.I
)
_LOCATION = re.compile(r"\b(?:court|studio) \d+\b", re.I)


class Clause(NamedTuple):
    """What a sentence, or a part of one, names."""

    days: list[date]
    starts: list[time]
    qualifiers: list[str]


class Move(NamedTuple):
    """A sentence's description of a session before a move, and the values that replace it. None means unchanged."""

    old: Clause
    day: date | None
    start: time | None
    end: time | None
    location: str | None


def parse_clause(text: str, sent_at: datetime) -> Clause:
    """Reduce `text`, from a mail sent at `sent_at`, to its dates, start times and qualifiers.

    Qualifiers are the lower-case words that may identify a session, such as "boxing". They exclude the common words of
    `_PLAIN_WORD`, booking references, a greeting and a reason ("due to illness"). "Today" and "tomorrow" are dates,
    but the past date in "was cancelled on 1 May" is not.
    """
    sent_date = club_time.to_club_time(sent_at).date()
    text = _GREETING.sub("", REFERENCE.sub("", text).lower()).strip()
    text = _SUBORDINATE_CLAUSE.sub("", text)
    if match := _ACTION_TIMESTAMP.search(text):
        action_days = dates.find_dates(match["timestamp"], sent_at)
        if action_days and max(action_days) <= sent_date:
            text = text[: match.start()] + " " + dates.remove_dates_and_times(match["timestamp"], sent_at)
    days = dates.find_dates(text, sent_at)
    for pattern, day in ((_TODAY, sent_date), (_TOMORROW, sent_date + timedelta(days=1))):
        text, match_count = pattern.subn("", text)
        if match_count and day not in days:
            days.append(day)
    weekdays = {f"{day:{code}}".lower() for day in days for code in ("%A", "%a")}
    words = _WORD.findall(dates.remove_dates_and_times(text, sent_at))
    qualifiers = [word for word in words if word not in weekdays and not _PLAIN_WORD.fullmatch(word)]
    return Clause(days, dates.find_start_times(text), qualifiers)


def parse_move(sentence: str, sent_at: datetime) -> Move | None:
    """Parse a `sentence` such as "Your class on 5 May has been moved to 19:00". Dates are relative to `sent_at`.

    Return None unless it has at most one date and start time on each side of "to", and only new values after it: a
    date, a time or a location such as "Court 2".
    """
    match = _MOVE.match(sentence)
    if not match:
        return None
    old = parse_clause(match["subject"] + (match["old"] or ""), sent_at)
    new = parse_clause(_LOCATION.sub("", match["new"]), sent_at)
    locations = _LOCATION.findall(match["new"])
    value_counts = [len(values) for values in (old.days, old.starts, new.days, new.starts, locations)]
    if new.qualifiers or max(value_counts) > 1 or not (new.days or new.starts or locations):
        return None
    start, end = dates.parse_time_range(match["new"]) or (None, None)
    return Move(old, new.days[0] if new.days else None, start, end, locations[0].capitalize() if locations else None)


def extract_old_clause(sentence: str) -> str:
    """Return the part of `sentence` before the "to" of "moved to" or a similar phrase, or all of it if it has none."""
    match = _MOVE.match(sentence)
    return match["subject"] + (match["old"] or "") if match else sentence
