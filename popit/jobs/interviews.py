"""The interviews of an application, from the revisions of the meetings in its mail and from the user's entries.

Only the organizer's calendar cancellation, or the user, removes an interview. What a later mail's text seems to say
is an inference, so that mail is shown beside the interview instead.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from popit.jobs.application_history import ApplicationEvent, get_entry_time
from popit.jobs.models import TrackedApplication, compute_short_hash
from popit.mail.addresses import get_registered_domain
from popit.store.models import EventKind, Meeting
from popit.store.schema import MarkPrefix
from popit.text.patterns import MAX_YEAR, MIN_YEAR

_DEFAULT_DURATION = timedelta(hours=1)
_MAX_LATER_MAIL_COUNT = 2


class Interview(NamedTuple):
    """The latest revision of one meeting, or of one occurrence of a series."""

    application: TrackedApplication
    uid: str  # Unique among a series' occurrences, and the same in every revision.
    start: datetime
    stated_end: datetime | None
    location: str | None
    event: ApplicationEvent  # The mail that contains this revision.
    revision_count: int  # The number of other revisions.
    applied_events: frozenset[ApplicationEvent] = frozenset()  # The mails whose calendars have been accounted for.
    entered_at: datetime | None = None  # Set if the user entered it. `event` is then the last one before that.

    @property
    def is_manual(self) -> bool:
        """True if the user entered or confirmed the time."""
        return self.entered_at is not None

    @property
    def updated_at(self) -> datetime:
        """When the user entered it, or else the time of its mail."""
        return self.entered_at or self.event.timestamp

    @property
    def meeting_url(self) -> str | None:
        """The video call link in `location` or else in the mail of `event`, or None.

        If the user entered the interview, and that mail has no link and moves or cancels an interview, the previous
        mail is searched in the same way.
        """
        from popit.parsing.replies.arrangements import find_meeting_url  # Its patterns are slow to compile.

        url = find_meeting_url((self.location or "").replace(";", " ").split())
        events = self.application.history.events
        for event in reversed(events[: events.index(self.event) + 1]):
            url = url or event.record.meeting_url
            if not (self.is_manual and event.record.changes_interview):
                break
        return url

    @property
    def is_confirmed_proposal(self) -> bool:
        """True if the user entered this interview, and the last event before that is a mail that proposed times."""
        return self.is_manual and bool(self.event.record.proposed_times)

    @property
    def removal_mark(self) -> tuple[str, str]:
        """The name and the value of the mark field to set on the application in order to remove this interview.

        A calendar interview's field is specific to its start time, so it reappears if a later invitation moves it.
        """
        if self.is_manual:
            return format_interview_field(self.start), ""
        return f"{MarkPrefix.CANCELLED}{compute_short_hash(self.uid, self.start.timestamp())}", "1"

    @property
    def end(self) -> datetime:
        """`stated_end` or, if there is none, `_DEFAULT_DURATION` after the start."""
        return self.stated_end or self.start + _DEFAULT_DURATION

    @property
    def later_events(self) -> list[ApplicationEvent]:
        """The last `_MAX_LATER_MAIL_COUNT` mails after `event` that may cancel or move the interview, oldest first."""
        events = (event for event in self.application.history.mail_events if event.sort_key > self.event.sort_key)
        return list(filter(self._may_be_affected_by, events))[-_MAX_LATER_MAIL_COUNT:]

    def _may_be_affected_by(self, event: ApplicationEvent) -> bool:
        """Return True if `event` may cancel or move this interview, although the interview doesn't reflect it.

        That is any rejection, and any UPDATE or INTERVIEW event that is not in `applied_events`, the mails whose
        calendars have been applied.
        """
        is_change = event.kind in (EventKind.UPDATE, EventKind.INTERVIEW)
        return event.kind == EventKind.REJECTED or (is_change and event not in self.applied_events)


class _Revision(NamedTuple):
    """A meeting, and the mail that gave it."""

    meeting: Meeting
    event: ApplicationEvent

    @property
    def precedence(self) -> tuple[int, tuple[datetime, int, str], bool]:
        """A sort key that is greater for the revision that supersedes another.

        The higher iCalendar SEQUENCE wins, then the later mail, and then an override of one occurrence over its series.
        """
        return self.meeting.sequence, self.event.sort_key, self.meeting.is_override


def format_interview_field(start: datetime) -> str:
    """Return the name of the mark field that records an interview that the user enters for the local time `start`.

    An example is "interview:2025-06-02T14:30".
    """
    return f"{MarkPrefix.INTERVIEW}{start:%Y-%m-%dT%H:%M}"


def list_interviews(application: TrackedApplication, zone: ZoneInfo) -> list[Interview]:
    """Return the interviews of `application`, past ones included, or [] if the user has closed it.

    Those from its mails' calendars come first, unless cancelled or removed by the user. Then come those that the user
    entered, unless a calendar's has the same start. They are not sorted by time. Naive times are taken as in `zone`.
    """
    history = application.history
    if history.is_closed_by_user:
        return []
    interviews = _list_calendar_interviews(application, history.events, zone)
    interviews = [item for item in interviews if not history.marks.get_value(history.ids, item.removal_mark[0])]
    starts = {interview.start for interview in interviews}
    return interviews + [item for item in _iter_manual_interviews(application, zone) if item.start not in starts]


def list_interviews_before(
    application: TrackedApplication, event: ApplicationEvent, zone: ZoneInfo, *, is_inclusive: bool = False
) -> list[Interview]:
    """Return the interviews that the calendars before `event` gave, and its own too if `is_inclusive`.

    The user's entries and removals are ignored. Naive times are taken as in `zone`.
    """
    events = application.history.events
    return _list_calendar_interviews(application, events[: events.index(event) + is_inclusive], zone)


def _iter_manual_interviews(application: TrackedApplication, zone: ZoneInfo) -> Iterator[Interview]:
    """Yield each interview that the user has entered for `application`, as a time in `zone`. Skip a malformed field."""
    history = application.history
    for name, entry in history.marks.collect_entries(history.ids, MarkPrefix.INTERVIEW).items():
        entered_at = get_entry_time(entry)
        event = next((item for item in reversed(history.events) if item.timestamp <= entered_at), history.events[0])
        with suppress(ValueError):
            start = datetime.fromisoformat(name.removeprefix(MarkPrefix.INTERVIEW)).replace(tzinfo=zone)
            if MIN_YEAR <= start.year <= MAX_YEAR:
                uid = f"{history.mark_ids[0]} {name}"
                yield Interview(application, uid, start, None, None, event, 0, entered_at=entered_at)


def _list_calendar_interviews(
    application: TrackedApplication, events: list[ApplicationEvent], zone: ZoneInfo
) -> list[Interview]:
    """Return the latest revision of each uncancelled meeting in the calendars of `events`."""
    interviews: list[Interview] = []
    applied_events: set[ApplicationEvent] = set()
    for uid, revisions in _group_revisions(events).items():
        revisions = [_resolve_occurrence(revision, revisions, zone) for revision in revisions]
        interviews += _iter_series(application, uid, revisions, zone)
        applied_events.update(revision.event for revision in revisions if _is_applicable(revision, revisions, zone))
    return [interview._replace(applied_events=frozenset(applied_events)) for interview in interviews]


def _group_revisions(events: list[ApplicationEvent]) -> dict[str, list[_Revision]]:
    """Return the meeting revisions in the calendars of `events` by UID, in the order of `events`.

    If a revision's organizer and sender's domain both differ from those of its UID's first revision, its key is
    "UID SENDER" instead. A third party can therefore add a meeting, but never move or cancel another's.
    """
    revisions_by_uid: defaultdict[str, list[_Revision]] = defaultdict(list)
    for revision in (_Revision(meeting, event) for event in events for meeting in event.record.meetings):
        uid = revision.meeting.uid
        if uid in revisions_by_uid and not _is_same_party(revisions_by_uid[uid][0], revision):
            uid = f"{uid} {revision.event.record.sender}"
        revisions_by_uid[uid].append(revision)
    return revisions_by_uid


def _is_same_party(first: _Revision, second: _Revision) -> bool:
    """Return True if `first` and `second` have the same ORGANIZER, or their senders have the same registered domain."""
    if first.meeting.organizer and first.meeting.organizer == second.meeting.organizer:
        return True
    first_sender, second_sender = first.event.record.sender, second.event.record.sender
    # Equal senders are the usual case, and need no Public Suffix List, which is slow to load.
    return first_sender == second_sender or get_registered_domain(first_sender) == get_registered_domain(second_sender)


def _collect_series_starts(revisions: list[_Revision], zone: ZoneInfo) -> set[datetime]:
    """Return the start of every occurrence in any of `revisions` that describes the whole series."""
    meetings = [meeting for meeting, _ in revisions if not meeting.is_override]
    starts = (start for meeting in meetings for start in (meeting.start, *(meeting.series_starts or ())))
    return {_localize_time(start, zone) for start in starts if start}


def _resolve_occurrence(revision: _Revision, revisions: list[_Revision], zone: ZoneInfo) -> _Revision:
    """Return `revision`, or a copy with its DTSTART as its RECURRENCE-ID if only that identifies what it cancels.

    The copy is for the cancellation of one occurrence whose DTSTART, but not whose RECURRENCE-ID, is a start of the
    series in `revisions`. This happens because Outlook sends midnight as the time of a RECURRENCE-ID.
    """
    meeting = revision.meeting
    is_unresolved = meeting.is_override and meeting.is_cancelled and not _is_applicable(revision, revisions, zone)
    if (
        is_unresolved
        and meeting.start
        and _localize_time(meeting.start, zone) in _collect_series_starts(revisions, zone)
    ):
        return revision._replace(meeting=replace(meeting, recurrence_id=meeting.start))
    return revision


def _is_applicable(revision: _Revision, revisions: list[_Revision], zone: ZoneInfo) -> bool:
    """Return True if `revision` gives a meeting's time, or cancels a meeting that one of `revisions` announced.

    `revisions` are all those with its UID. An override of one occurrence also needs a RECURRENCE-ID that is one of the
    series' starts, if `revisions` give any. Naive times are taken as in `zone`.
    """
    meeting = revision.meeting
    if not (meeting.start or meeting.is_cancelled) or all(item.meeting.is_cancelled for item in revisions):
        return False
    if not meeting.is_override:
        return True
    starts = _collect_series_starts(revisions, zone)
    return meeting.recurrence_id is not None and (not starts or _localize_time(meeting.recurrence_id, zone) in starts)


def _iter_series(
    application: TrackedApplication, uid: str, revisions: list[_Revision], zone: ZoneInfo
) -> Iterator[Interview]:
    """Yield the latest revision of each uncancelled occurrence of `uid`. A single meeting is a series of one."""
    series_revisions = [revision for revision in revisions if not revision.meeting.is_override]
    series = max(series_revisions, key=lambda revision: revision.precedence, default=None)
    first_start = _localize_time(series.meeting.start, zone) if series and series.meeting.start else None
    candidates_by_start: defaultdict[datetime, list[_Revision]] = defaultdict(list)
    if series and first_start:
        starts = [first_start] if series.meeting.series_starts is None else series.meeting.series_starts
        for start in starts:
            candidates_by_start[_localize_time(start, zone)].append(series)
    overrides = [revision for revision in revisions if _is_current_override(revision, series)]
    for override in overrides:
        candidates_by_start[_localize_time(override.meeting.recurrence_id, zone)].append(override)

    for original_start, candidates in candidates_by_start.items():
        own_overrides = [revision for revision in candidates if revision is not series]
        range_cancellations = [item for item in overrides if _cancels_from_earlier(item.meeting, original_start, zone)]
        meeting, event = max(own_overrides + range_cancellations or candidates, key=lambda item: item.precedence)
        if meeting.start and not meeting.is_cancelled:
            start = _localize_time(meeting.start, zone) if meeting.is_override else original_start
            end = start + (meeting.end - meeting.start) if meeting.end else None
            occurrence_uid = uid if original_start == first_start else f"{uid} {original_start.timestamp():.0f}"
            revision_count = len(series_revisions) + len(own_overrides) - 1
            yield Interview(application, occurrence_uid, start, end, meeting.location, event, revision_count)


def _is_current_override(revision: _Revision, series: _Revision | None) -> bool:
    """Return True if `revision` identifies one occurrence, and the latest revision of its `series` has not replaced it.

    A series that is sent again replaces an earlier override only if its SEQUENCE is higher, or if it is cancelled.
    """
    if not revision.meeting.recurrence_id:
        return False
    if series is None or revision.event.sort_key >= series.event.sort_key:
        return True
    return not series.meeting.is_cancelled and revision.meeting.sequence >= series.meeting.sequence


def _cancels_from_earlier(meeting: Meeting, start: datetime, zone: ZoneInfo) -> bool:
    """Return True if the override `meeting` cancels an occurrence before `start` and all that follow it."""
    is_range_cancellation = meeting.is_cancelled and meeting.applies_to_later_occurrences
    return is_range_cancellation and _localize_time(meeting.recurrence_id, zone) < start


def _localize_time(time: datetime | None, zone: ZoneInfo) -> datetime:
    """Return `time`, which must not be None, placed in `zone` if it is naive."""
    assert time
    return time.replace(tzinfo=time.tzinfo or zone)
