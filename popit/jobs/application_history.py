"""The event history of one application, and the stage that results from it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from popit.store.models import EventKind, EventRecord
from popit.store.schema import Mark, MarkEntry, MarkField, MarkPrefix, Marks

# The stages of an application, any of which the user may set. An UPDATE event does not change the stage.
STAGES = (EventKind.APPLIED, EventKind.INTERVIEW, EventKind.OFFER, EventKind.REJECTED, EventKind.WITHDRAWN)
# The kinds of mail that change the stage.
DECISION_KINDS = (EventKind.INTERVIEW, EventKind.OFFER, EventKind.REJECTED)
# The stages that end an application.
CLOSED_STAGES = (EventKind.REJECTED, EventKind.WITHDRAWN)

_MAX_TIMESTAMP_SECONDS = 2**35  # In the year 3058. A mark's time may be beyond the range of `datetime`.


@dataclass(eq=False)
class ApplicationEvent:
    """A mail about an application or, if `is_manual`, the user's statement that they applied for a job.

    The `key` and `id` of a manual event are both the job's id or, with no job, a random one.
    """

    key: str
    id: str
    record: EventRecord
    timestamp: datetime
    is_manual: bool = False

    def __str__(self) -> str:
        """Return the kind, key, title and company, for the log."""
        advert = self.record.advert
        return f"{self.kind} event {self.key!r} ({advert.job_title!r:.80} at {advert.company!r:.80})"

    @property
    def kind(self) -> EventKind:
        return self.record.kind

    @property
    def contact_address(self) -> str:
        """The lower-case address of the person who sent the mail or whom it names, or "" if there is none.

        It is also "" unless `record.is_probable`, which means that the mail's text reads as a reply to an application.
        """
        return (self.record.advert.email or "").lower() if self.record.is_probable else ""

    @property
    def sort_key(self) -> tuple[datetime, int, str]:
        """A key that sorts events oldest first, with ties broken by the order of `EventKind` and then by key."""
        return self.timestamp, list(EventKind).index(self.kind), self.key


class HistoryStep(NamedTuple):
    """One line of a history, as it is displayed."""

    kind: EventKind
    timestamp: datetime
    mail_event: ApplicationEvent | None  # None if the user entered the step.


def get_entry_time(entry: MarkEntry) -> datetime:
    """Return the UTC time at which `entry` was set, capped at the year 3058 so that it fits a `datetime`."""
    return datetime.fromtimestamp(min(entry.time / 1000, _MAX_TIMESTAMP_SECONDS), UTC)


def _compute_stage(steps: Iterable[HistoryStep]) -> EventKind:
    """Return the kind of the last of `steps` that sets the stage, or APPLIED if none does.

    Any manual step sets it, and so does an interview, offer or rejection mail. An interview mail does not replace an
    offer, because it may arrange a call about that offer.
    """
    stage = EventKind.APPLIED
    for step in steps:
        is_interview_after_offer = step.kind == EventKind.INTERVIEW and stage == EventKind.OFFER
        if not step.mail_event or (step.kind in DECISION_KINDS and not is_interview_after_offer):
            stage = step.kind
    return stage


@dataclass(eq=False)
class ApplicationHistory:
    """The events of one application, with the stage and the notes that the user has set on it."""

    events: list[ApplicationEvent] = field(default_factory=list)  # Oldest first.
    manual_stage: HistoryStep | None = None  # The stage that the user last set.
    note: str = ""  # The text of every note, oldest first, joined by newlines.
    moved_events: set[ApplicationEvent] = field(default_factory=set)  # Those that the user assigned to it.
    marks: Marks = field(default_factory=Marks)
    # A rejection that arrived while an interview is still to come. It does not change the stage.
    disputed_rejection: ApplicationEvent | None = None

    def add_event(self, event: ApplicationEvent) -> None:
        """Insert `event` in chronological order."""
        self.events = sorted([*self.events, event], key=lambda item: item.sort_key)

    def apply_marks(self, marks: Marks) -> None:
        """Set `self.marks`, and derive `manual_stage` and `note` from the entries of `marks` under the events' ids.

        `manual_stage` is the stage that the user set last, and `note` joins all notes. The entry that says that the
        user applied for a job is no manual stage, so it does not hide an earlier reply.
        """
        self.marks, self.manual_stage = marks, None
        ids = [
            event.id
            for event in self.events
            if not (event.is_manual and marks.get_value([event.id], MarkField.STAGE) == EventKind.APPLIED)
        ]
        entry = marks.get_entry(ids, MarkField.STAGE)
        if entry and entry.value in STAGES:
            self.manual_stage = HistoryStep(EventKind(entry.value), get_entry_time(entry), None)
        self.note = "\n".join(marks.list_notes(self.ids))

    @property
    def mark_ids(self) -> list[str]:
        """The id of every event, ordered so that the first is the one under which a new mark is saved.

        Events that the user assigned to this application come last. Otherwise mails precede manual events, because a
        manual event may share its id with a job.
        """
        return [
            event.id for event in sorted(self.events, key=lambda event: (event in self.moved_events, event.is_manual))
        ]

    @property
    def own_events(self) -> list[ApplicationEvent]:
        """The events that identify the job: those that the user did not assign here by hand, or all if none is left."""
        return [event for event in self.events if event not in self.moved_events] or self.events

    @property
    def ids(self) -> list[str]:
        """The id of every event, `own_events` first, so that a mark is found regardless of which mail arrived first."""
        return [event.id for event in dict.fromkeys((*self.own_events, *self.events))]

    @property
    def mail_events(self) -> list[ApplicationEvent]:
        """The events that come from a mail and not from the user, oldest first."""
        return [event for event in self.events if not event.is_manual]

    @property
    def steps(self) -> list[HistoryStep]:
        """The events and the manual stage, oldest first. The manual stage replaces a manual event at the same time."""
        steps = [HistoryStep(event.kind, event.timestamp, None if event.is_manual else event) for event in self.events]
        if self.manual_stage:
            steps = [step for step in steps if step.mail_event or step.timestamp != self.manual_stage.timestamp]
            steps.append(self.manual_stage)
        return sorted(steps, key=lambda step: step.timestamp)

    @property
    def _undisputed_steps(self) -> list[HistoryStep]:
        return [step for step in self.steps if not step.mail_event or step.mail_event is not self.disputed_rejection]

    @property
    def open_stage(self) -> EventKind:
        """The stage that the application would have without its rejections and withdrawals."""
        return _compute_stage(step for step in self.steps if step.kind not in CLOSED_STAGES)

    @property
    def stage(self) -> EventKind:
        """The current stage, from the mail and `manual_stage`, which applies until a later mail gives another.

        It ignores `disputed_rejection`, a rejection that arrived while an interview is still to come.
        """
        return _compute_stage(step for step in self._undisputed_steps if step.mail_event or step is self.manual_stage)

    @property
    def stage_by_mail(self) -> EventKind:
        """The stage that the mail alone gives, as if `disputed_rejection` had not arrived. It is APPLIED by default."""
        return _compute_stage(step for step in self._undisputed_steps if step.mail_event)

    @property
    def decided_at(self) -> datetime | None:
        """The time of the latest interview, offer or rejection mail, even `disputed_rejection`, or None."""
        return max((event.timestamp for event in self.events if event.kind in DECISION_KINDS), default=None)

    @property
    def started_at(self) -> datetime:
        """The time of the first event."""
        return self.events[0].timestamp

    @property
    def updated_at(self) -> datetime:
        """The time of the last event or of the manual stage, whichever is later."""
        last_event_time = self.events[-1].timestamp
        return max(last_event_time, self.manual_stage.timestamp) if self.manual_stage else last_event_time

    @property
    def is_closed(self) -> bool:
        """True if the application was rejected or withdrawn."""
        return self.stage in CLOSED_STAGES

    @property
    def is_closed_by_user(self) -> bool:
        """True if the application is closed, and `manual_stage` is REJECTED or WITHDRAWN."""
        return bool(self.manual_stage and self.manual_stage.kind in CLOSED_STAGES and self.is_closed)

    @property
    def is_ignored(self) -> bool:
        """True if the user says that this is no application."""
        return self.marks.get_mark(self.ids) == Mark.IGNORE

    @property
    def is_confirmed(self) -> bool:
        """True if the application has an APPLIED event, or the user has confirmed it or set a stage or an interview.

        An interview invitation alone is not enough, because anyone can send one.
        """
        return bool(
            self.manual_stage
            or any(event.kind == EventKind.APPLIED for event in self.events)
            or self.marks.get_value(self.ids, MarkField.CONFIRMED)
            or self.marks.collect_entries(self.ids, MarkPrefix.INTERVIEW)
        )
