"""Open items: what each application still needs from the user.

An item is open until the user closes it, a later event supersedes it, or its interview has passed.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple
from zoneinfo import ZoneInfo

from popit.jobs.application_history import DECISION_KINDS, ApplicationEvent, ApplicationHistory, get_entry_time
from popit.jobs.interviews import Interview, list_interviews, list_interviews_before
from popit.jobs.models import TrackedApplication
from popit.store.models import EventKind
from popit.store.schema import MarkPrefix, OpenItemState

_MAX_REJECTION_AGE = timedelta(days=28)
FOLLOW_UP_DAY_COUNT = 10  # A follow-up is due after this many days of inactivity.
FOLLOW_UP_FIELD = f"{MarkPrefix.DONE}follow-up"  # Its time is when the user last followed up.
_PROPOSAL_GRACE = timedelta(days=1)  # A proposed time may be in another time zone.


class ItemKind(StrEnum):
    """The kinds of open item, in the order in which they are listed."""

    OFFER = "offer"
    CHANGE = "change"  # A mail may have moved or cancelled an interview.
    QUESTION = "question"  # A mail reads as a rejection, but an interview is still to come.
    INVITATION = "invitation"
    REQUEST = "request"
    INTERVIEW = "interview"
    CANCELLATION = "cancellation"  # By the organizer's calendar.
    UPDATE = "update"  # The classifier could not decide its kind.
    REJECTION = "rejection"  # Only a notice, which each browser shows once.


class OpenItem(NamedTuple):
    """One thing that `application` needs, because of `event`."""

    kind: ItemKind
    application: TrackedApplication
    event: ApplicationEvent
    interview: Interview | None = None  # The one that it is, or that it changes.
    old_start: datetime | None = None  # The time that has changed.
    new_start: datetime | None = None  # That of a meeting with another UID, which may replace `interview`.
    proposed_times: tuple[datetime, ...] = ()  # Naive.

    @property
    def done_field(self) -> str:
        """The mark field, under the id of `event`, that closes the item."""
        suffix = f":{self.interview.start.timestamp():.0f}" if self.interview else ""
        return f"{MarkPrefix.DONE}{self.kind}{suffix}"

    @property
    def sort_key(self) -> tuple[int, float]:
        """A key that sorts in `ItemKind` order, then by the soonest `interview` or, with none, the newest `event`."""
        seconds = self.interview.start.timestamp() if self.interview else -self.event.timestamp.timestamp()
        return list(ItemKind).index(self.kind), seconds


class _ItemFinder:
    """Finds the open items of one application at `now`."""

    def __init__(self, application: TrackedApplication, state: OpenItemState, now: datetime, zone: ZoneInfo) -> None:
        self._application, self._history = application, application.history
        self._state, self._now, self._zone = state, now, zone
        self._interviews = list_interviews(application, zone)
        self._upcoming = [interview for interview in self._interviews if interview.end > now]

    def iter_items(self) -> Iterator[OpenItem]:
        """Yield the items, including those that the user has marked as done."""
        old_starts: dict[str, datetime] = {}
        for event in self._history.mail_events:
            if event.record.meetings:
                yield from self._replay_calendar_changes(event, old_starts)
            if self._state.is_open(event.kind, event.timestamp, self._now) and (item := self._find_mail_item(event)):
                yield item
        for interview in self._upcoming:
            yield OpenItem(
                ItemKind.INTERVIEW, self._application, interview.event, interview, old_starts.get(interview.uid)
            )

    def _replay_calendar_changes(self, event: ApplicationEvent, old_starts: dict[str, datetime]) -> Iterator[OpenItem]:
        """Yield an item for each upcoming interview that the calendar of `event` cancels, or may replace.

        A cancelled interview gives a CANCELLATION, unless `event` is superseded. A CHANGE means that `event` adds one
        interview with a new UID, which may replace the only earlier one that is upcoming. An interview that moves and
        keeps its UID gives no item: its former start is put in `old_starts`, by UID.
        """
        earlier = {item.uid: item for item in list_interviews_before(self._application, event, self._zone)}
        later = list_interviews_before(self._application, event, self._zone, is_inclusive=True)
        start_by_uid = {item.uid: item.start for item in later}
        for uid, interview in earlier.items():
            if uid not in start_by_uid and interview.end > self._now and not self._is_superseded(event):
                yield OpenItem(ItemKind.CANCELLATION, self._application, event, interview, interview.start)
            elif start_by_uid.get(uid, interview.start) != interview.start:
                old_starts[uid] = interview.start
        added = [item for item in self._upcoming if item.event is event and item.uid not in earlier]
        rivals = [item for item in self._upcoming if item.event.sort_key < event.sort_key]
        if len(added) == 1 and len(rivals) == 1 and rivals[0].start != added[0].start:
            yield OpenItem(ItemKind.CHANGE, self._application, event, rivals[0], rivals[0].start, added[0].start)

    def _is_superseded(self, event: ApplicationEvent) -> bool:
        """Return True if a later mail, or a stage that the user set later, makes `event` obsolete.

        A decision is an invitation, an offer or a rejection. If the user has since set a different stage, return True
        only if `event` is a decision. Otherwise any later decision supersedes `event`, but an invitation never
        supersedes an offer. A later mail that changes an interview also supersedes an invitation. A rejection that
        arrived while an interview is still to come supersedes nothing.
        """
        history = self._history
        manual_stage = history.manual_stage
        if manual_stage and manual_stage.timestamp >= event.timestamp and manual_stage.kind != event.kind:
            return event.kind in DECISION_KINDS
        later_events = [
            item
            for item in history.mail_events
            if item.sort_key > event.sort_key and item is not history.disputed_rejection
        ]
        if event.kind == EventKind.OFFER:
            return any(item.kind in (EventKind.OFFER, EventKind.REJECTED) for item in later_events)
        return any(
            item.kind in DECISION_KINDS or (item.record.changes_interview and event.kind == EventKind.INTERVIEW)
            for item in later_events
        )

    def _find_mail_item(self, event: ApplicationEvent) -> OpenItem | None:
        """Return the item that the text of `event` opens, of any kind but INTERVIEW and CANCELLATION, or None.

        Return None if `event` needs nothing more, as when it is superseded, its calendar schedules the interview, or it
        is a rejection older than `_MAX_REJECTION_AGE`. A request for a reply needs nothing more once its mail has the
        IMAP Answered flag.
        """
        record, application = event.record, self._application
        if self._is_superseded(event):
            return None
        if event is self._history.disputed_rejection:
            return OpenItem(ItemKind.QUESTION, application, event)
        if event.kind == EventKind.REJECTED:
            is_recent = self._now - event.timestamp <= _MAX_REJECTION_AGE
            return OpenItem(ItemKind.REJECTION, application, event) if is_recent else None
        if event.kind == EventKind.OFFER:
            return OpenItem(ItemKind.OFFER, application, event)
        is_scheduled = bool(record.meetings) and not record.calendar_problem
        if is_scheduled and any(meeting.start or meeting.is_cancelled for meeting in record.meetings):
            return None
        is_arrangement = event.kind == EventKind.INTERVIEW or record.changes_interview
        if is_arrangement and not self._is_time_settled(event):
            return self._build_arrangement_item(event)
        if record.needs_reply and record.mail_id not in self._state.answered_mail_ids:
            has_passed = is_arrangement and not self._upcoming
            has_interview_item = any(item.event is event and item.is_confirmed_proposal for item in self._upcoming)
            return None if has_passed or has_interview_item else OpenItem(ItemKind.REQUEST, application, event)
        return OpenItem(ItemKind.UPDATE, application, event) if record.is_uncertain and not is_arrangement else None

    def _is_time_settled(self, event: ApplicationEvent) -> bool:
        """Return True if the user has entered a time since `event`, or it proposes times and each is known or past.

        A time is known if an interview starts then, and past once `_PROPOSAL_GRACE` has elapsed.
        """
        starts = [time.replace(tzinfo=self._zone) for time in event.record.proposed_times]
        known_starts = {interview.start for interview in self._interviews}
        return any(
            interview.is_manual and interview.updated_at >= event.timestamp for interview in self._interviews
        ) or (bool(starts) and all(start in known_starts or start + _PROPOSAL_GRACE < self._now for start in starts))

    def _build_arrangement_item(self, event: ApplicationEvent) -> OpenItem:
        """Return an INVITATION item for `event`, or a CHANGE item if it may move or cancel an interview.

        A mail that reads as a change, when there is no interview or earlier invitation to change, is an INVITATION if
        it proposes times. Otherwise it is a REQUEST if it needs a reply, or else an UPDATE.
        """
        record = event.record
        times = tuple(record.proposed_times)
        earlier_interviews = (item for item in self._upcoming if item.updated_at < event.timestamp)
        interview = min(earlier_interviews, key=lambda item: item.start, default=None)
        if interview and (record.changes_interview or times):
            return OpenItem(ItemKind.CHANGE, self._application, event, interview, interview.start, None, times)
        earlier_events = [item for item in self._history.events if item.sort_key < event.sort_key]
        was_invited = self._interviews or any(item.kind == EventKind.INTERVIEW for item in earlier_events)
        if not record.changes_interview or (times and not was_invited):
            return OpenItem(ItemKind.INVITATION, self._application, event, proposed_times=times)
        if not was_invited:
            return OpenItem(ItemKind.REQUEST if record.needs_reply else ItemKind.UPDATE, self._application, event)
        proposals = [item.record.proposed_times for item in earlier_events]
        old_start = next((old[0].replace(tzinfo=self._zone) for old in reversed(proposals) if len(old) == 1), None)
        return OpenItem(ItemKind.CHANGE, self._application, event, None, old_start, None, times)


def list_open_items(
    application: TrackedApplication, state: OpenItemState, now: datetime, zone: ZoneInfo
) -> list[OpenItem]:
    """Return the items of `application` that are open at `now`, by `sort_key`, or [] if the user has closed it.

    Items that are marked as done are omitted. Naive times are taken as in `zone`.
    """
    history = application.history
    if history.is_closed_by_user:
        return []
    items = _ItemFinder(application, state, now, zone).iter_items()
    open_items = (item for item in items if not history.marks.get_value([item.event.id], item.done_field))
    return sorted(open_items, key=lambda item: item.sort_key)


def get_follow_up_time(history: ApplicationHistory) -> datetime | None:
    """Return the time at which the user last followed up, or None if they have not."""
    entry = history.marks.get_entry(history.ids, FOLLOW_UP_FIELD)
    return get_entry_time(entry) if entry and entry.value else None


def count_inactive_days(application: TrackedApplication, now: datetime, zone: ZoneInfo) -> int | None:
    """Return the whole 24-hour periods from the last update, interview end or follow-up of `application` to `now`.

    Return None if they are fewer than `FOLLOW_UP_DAY_COUNT`, as when an interview is still to come, or if the stage is
    neither APPLIED nor INTERVIEW. `zone` applies only to naive interview times.
    """
    history = application.history
    interview_ends = (interview.end for interview in list_interviews(application, zone))
    period = now - max(history.updated_at, get_follow_up_time(history) or history.updated_at, *interview_ends)
    awaits_decision = history.stage in (EventKind.APPLIED, EventKind.INTERVIEW)
    return period.days if awaits_decision and period.days >= FOLLOW_UP_DAY_COUNT else None
