"""Selection of the timetable's content: upcoming calendar events, and warnings of unmatched updates."""

import textwrap
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import replace

from popit.gym import MAX_NAME_LENGTH, MAX_SESSION_COUNT, club_time
from popit.gym.matching import are_names_compatible, tokenize_name
from popit.store.booking_models import Booking, BookingStatus, Session, UnmatchedUpdate
from popit.text import dates

MAX_EVENT_COUNT = 500  # In the timetable and in the feed.

_DEFAULT_SESSION_DURATION = timedelta(hours=1)  # For a session whose mail gives no end time.
_MAX_RESCHEDULE_INTERVAL = timedelta(days=14)  # How much earlier an unmatched change may have moved a session.
_SEQUENCE_EPOCH = datetime(2020, 1, 1, tzinfo=UTC)
_MAX_SEQUENCE_NUMBER = 2**31 - 1  # The largest iCalendar integer.
_UID_DIGEST_LENGTH = 32
_TEXT_FIELDS = ("activity", "club", "location", "coach", "previous_details")


class EventNote(NamedTuple):
    """A later mail that may cancel or move an event."""

    sent_at: datetime
    text: str  # The mail's words, which only a private page shows.


@dataclass(eq=False)
class CalendarEvent:
    """A gym session or an interview, as shown in the timetable and the iCalendar feed."""

    uid: str
    session: Session
    updated_at: datetime  # The date of its latest mail.
    revision_count: int = 0  # Increases with any change that does not alter `updated`.
    private_description: str | None = None  # An interview's job and location, which only a private page shows.
    is_confirmed: bool = True
    notes: list[EventNote] = field(default_factory=list)
    clashes: list["CalendarEvent"] = field(default_factory=list)  # The other events that overlap this one.

    @property
    def end(self) -> datetime:
        """The session's end time, which is estimated if it is unknown."""
        return _get_end_time(self.session)

    @property
    def revised_at(self) -> datetime:
        """The date of the latest mail that affects the event or is one of its notes."""
        return max([self.updated_at, *(note.sent_at for note in self.notes)])

    @property
    def sequence(self) -> int:
        """The iCalendar SEQUENCE, which increases with each change, regardless of the order of parsing."""
        elapsed_seconds = int((self.revised_at - _SEQUENCE_EPOCH).total_seconds())
        return min(max(elapsed_seconds, 0) + self.revision_count, _MAX_SEQUENCE_NUMBER)


def build_event_uid(reference: str, session_number: int) -> str:
    """Build the iCalendar UID of a session. It is a hash, because `reference` may be enough to cancel the booking."""
    digest = sha256(f"{reference}#{session_number}".encode()).hexdigest()
    return f"{digest[:_UID_DIGEST_LENGTH]}@popit3"


def is_within_limits(booking: Booking) -> bool:
    """Return True if every timestamp of `booking` has a time zone, and a year from `MIN_YEAR` to `MAX_YEAR`."""
    timestamps = [
        booking.timestamp,
        *(update.timestamp for update in booking.updates),
        *(unmatched_update.sent for unmatched_update in booking.unmatched),
        *(bound for session in booking.sessions for bound in (session.start, session.end) if bound),
    ]
    return all(map(dates.is_supported_timestamp, timestamps))


def build_events(bookings: Mapping[str, Booking], now: datetime | None = None) -> list[CalendarEvent]:
    """Build an event for each of the earliest `MAX_SESSION_COUNT` sessions of each of `bookings` (keyed by reference).

    With `now`, only sessions that end after it count. An event's notes are the unmatched updates that may concern it.
    """
    updates_without_reference = [
        update for booking in bookings.values() for update in booking.unmatched if not update.has_reference
    ]
    events = []
    for reference, booking in bookings.items():
        revision_count = booking.revisions + 1 if booking.status == BookingStatus.CHANGED else booking.revisions
        indexed_sessions = [
            (index, session)
            for index, session in enumerate(booking.sessions)
            if not now or _get_end_time(session) > now
        ]
        indexed_sessions.sort(key=lambda indexed_session: indexed_session[1].start)
        for index, session in indexed_sessions[:MAX_SESSION_COUNT]:
            uid = build_event_uid(reference, index if session.number is None else session.number)
            updates = [update for update in booking.unmatched if update.has_reference]
            updates += [update for update in updates_without_reference if _may_concern(update, booking, session)]
            notes = sorted({EventNote(update.sent, update.excerpt) for update in updates})
            events.append(CalendarEvent(uid, _shorten_texts(session), booking.timestamp, revision_count, notes=notes))
    return events


def count_upcoming_sessions(bookings: Mapping[str, Booking], now: datetime) -> int:
    """Return the number of sessions in `bookings` that end after `now`."""
    return sum(_get_end_time(session) > now for booking in bookings.values() for session in booking.sessions)


def build_upcoming_schedule(events: list[CalendarEvent], now: datetime) -> list[CalendarEvent]:
    """Return copies of the first `MAX_EVENT_COUNT` `events` that end after `now`, ordered by start time.

    Each copy's `clashes` lists the other copies that overlap it. Confirmed events are selected first, so that
    invitations from unknown senders cannot displace them.
    """
    upcoming_events = [copy(event) for event in events if event.end > now]
    upcoming_events.sort(key=lambda event: (not event.is_confirmed, event.session.start, event.uid))
    del upcoming_events[MAX_EVENT_COUNT:]
    upcoming_events.sort(key=lambda event: (event.session.start, event.uid))
    for event in upcoming_events:
        event.clashes = [
            candidate for candidate in upcoming_events if candidate is not event and _are_overlapping(event, candidate)
        ]
    return upcoming_events


def select_unmatched_updates(bookings: Mapping[str, Booking], now: datetime) -> list[UnmatchedUpdate]:
    """Return the unmatched changes and cancellations in `bookings` that are still relevant at `now`, newest first."""
    upcoming_sessions = [
        (booking, session)
        for booking in bookings.values()
        for session in booking.sessions
        if _get_end_time(session) > now
    ]
    relevant_updates = [
        unmatched_update
        for _, booking in sorted(bookings.items())
        for unmatched_update in booking.unmatched
        if _is_update_relevant(unmatched_update, booking, upcoming_sessions, now)
    ]
    return sorted(relevant_updates, key=lambda unmatched_update: unmatched_update.sent, reverse=True)


def _get_end_time(session: Session) -> datetime:
    """Return the end of `session`, assuming the default duration if it has none."""
    return session.end or session.start + _DEFAULT_SESSION_DURATION


def _are_overlapping(first: CalendarEvent, second: CalendarEvent) -> bool:
    return first.session.start < second.end and second.session.start < first.end


def _is_update_relevant(
    unmatched_update: UnmatchedUpdate, booking: Booking, upcoming_sessions: list[tuple[Booking, Session]], now: datetime
) -> bool:
    """Return True if the user should still be warned at `now` of `unmatched_update`, which is stored in `booking`.

    An update with a reference is relevant until every session of `booking` has ended. One without is relevant if it may
    concern any of `upcoming_sessions`, and in any case until it expires: after its `last_day`, or else
    `_MAX_RESCHEDULE_INTERVAL` after it was sent. If `booking` has the status CHANGED but no sessions, an update with a
    reference is also relevant until it expires.
    """
    today = club_time.to_club_time(now).date()
    last_day = unmatched_update.last_day
    if unmatched_update.has_reference:
        if booking.status == BookingStatus.CHANGED and not booking.sessions:  # The confirmation is missing.
            return today <= (last_day or unmatched_update.sent.date() + _MAX_RESCHEDULE_INTERVAL)
        return any(_get_end_time(session) > now for session in booking.sessions)
    if today <= (last_day or unmatched_update.sent.date() + _MAX_RESCHEDULE_INTERVAL):
        return True
    return any(_may_concern(unmatched_update, *booking_and_session) for booking_and_session in upcoming_sessions)


def _may_concern(unmatched_update: UnmatchedUpdate, booking: Booking, session: Session) -> bool:
    """Return True if `unmatched_update`, which has no reference, may be about `session` of `booking`.

    An update that predates the booking's first mail never is. Any other is if it names the session's date. Failing
    that, an update with `is_uncertain` or `is_from_prose` must mention a word of the session's activity. Other updates
    must not be cancellations, must have a compatible activity, and must not have a `last_day` that is over
    `_MAX_RESCHEDULE_INTERVAL` before the session.
    """
    update = unmatched_update.update
    first_mail = booking.updates[0] if booking.updates else booking
    if first_mail.timestamp > unmatched_update.sent:
        return False
    day = club_time.to_club_time(session.start).date()
    if day in (update.day, *unmatched_update.days):
        return True
    if update.is_from_prose or update.is_uncertain:
        return not tokenize_name(session.activity).isdisjoint(tokenize_name(unmatched_update.excerpt))
    is_near = not unmatched_update.last_day or day - unmatched_update.last_day <= _MAX_RESCHEDULE_INTERVAL
    return not update.is_cancelled and is_near and are_names_compatible(update.activity, session.activity)


def _shorten_texts(session: Session) -> Session:
    """Return a copy of `session` with its activity, club, location, coach and previous details shortened.

    A value of over `MAX_NAME_LENGTH` characters is truncated at a word boundary, and ends with an ellipsis.
    """
    shortened_texts = {
        field_name: textwrap.shorten(text[: 2 * MAX_NAME_LENGTH], MAX_NAME_LENGTH, placeholder="…")
        for field_name in _TEXT_FIELDS
        if len(text := getattr(session, field_name) or "") > MAX_NAME_LENGTH
    }
    return replace(session, **shortened_texts)
