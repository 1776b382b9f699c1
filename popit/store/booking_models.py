"""The types of the records in the bookings store.

Where an attribute's name differs from its stored name, `field(name=...)` gives the stored one, which must not change.
"""

from datetime import date, datetime, time
from enum import StrEnum

from msgspec import Struct, field

from popit.store.models import Record


class BookingStatus(StrEnum):
    BOOKED = "booked"
    CHANGED = "changed"
    CANCELLED = "cancelled"


class SessionUpdate(Struct, kw_only=True, omit_defaults=True):
    """What one mail states about a session, which may be incomplete. Dates and times are in the club's time zone."""

    status: BookingStatus
    day: date | None = None
    start: time | None = None
    end: time | None = None
    activity: str | None = None
    club: str | None = None
    location: str | None = field(default=None, name="place")
    coach: str | None = None
    caveat: str | None = None  # Why the booking is not guaranteed, such as "waiting list".
    # These two are inferred from elsewhere in the mail, and are used only if the session has no value.
    likely_activity: str | None = None
    likely_club: str | None = None
    is_from_prose: bool = False  # True if it was parsed from a sentence, and not from labelled rows.
    # For each sentence that states the update, the words that must occur in a session's details for it to apply.
    qualifiers: list[list[str]] = field(default_factory=list)
    is_uncertain: bool = False  # True if its mail identifies no session. It is shown as a note, and never applied.

    @property
    def is_cancelled(self) -> bool:
        return self.status == BookingStatus.CANCELLED

    @property
    def is_timed(self) -> bool:
        """True if both `day` and `start` are known."""
        return self.day is not None and self.start is not None


class BookingUpdate(Record, kw_only=True, omit_defaults=True):
    """What one mail states under one booking reference, or under none."""

    reference: str | None
    session_updates: list[SessionUpdate] = field(name="items")
    # The dates and start times that the mail strikes out or otherwise shows as replaced.
    old_days: list[date] = field(default_factory=list)
    old_starts: list[time] = field(default_factory=list)
    replaces: list[str] = field(default_factory=list)  # The references that `reference` supersedes.
    is_partial: bool = field(default=False, name="spares_some")  # True if it excludes some of the sessions.
    is_reminder: bool = False  # True if it only repeats an earlier booking.
    is_reinstatement: bool = False  # True if it states that a cancelled session is booked again.
    session_ordinal: int | None = None  # The 2 of "week 2". It excludes other sessions, but selects none.
    excerpt: str = ""  # The mail's words about a change or cancellation. Only a private page may show them.
    mentioned_days: list[date] = field(default_factory=list)  # The dates in the prose of such a mail.

    @property
    def days(self) -> set[date]:
        """The dates of `session_updates` and `old_days`. `mentioned_days` is not included."""
        return {update.day for update in self.session_updates if update.day}.union(self.old_days)


class Session(Struct, kw_only=True):
    """One active session of a booking."""

    start: datetime
    end: datetime | None = None
    activity: str | None = None
    club: str | None = None
    location: str | None = field(default=None, name="place")
    coach: str | None = None
    number: int | None = None  # Stable within its booking. If None, its index in `Booking.sessions` is used.
    changed: bool = False
    previous_details: str | None = field(default=None, name="was")  # What its latest change replaced.


class UnmatchedUpdate(Struct):
    """A change or cancellation that matches no session, or more than one."""

    sent: datetime
    update: SessionUpdate = field(name="item")
    has_reference: bool
    last_day: date | None  # The latest date that its mail names.
    days: list[date] = field(default_factory=list)  # Every date that its mail names.
    excerpt: str = ""  # As in `BookingUpdate`.


class Booking(Record, kw_only=True):
    """The result of applying a booking's updates in order. The `Record` fields are those of its latest mail."""

    status: BookingStatus
    sessions: list[Session] = field(default_factory=list)
    revisions: int = 0  # The number of updates after the first.
    unmatched: list[UnmatchedUpdate] = field(default_factory=list, name="unplaced")
    # An update with no reference is stored in every booking that it affects.
    updates: list[BookingUpdate] = field(default_factory=list, name="notices")
