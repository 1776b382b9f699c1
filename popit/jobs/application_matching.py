"""Rule-based entity resolution of application events: which application each event belongs to.

An event is matched by the user's assignment, then by its mail thread, then by a reference or link, then by employer
and title, and then by its sender. An event with a likely but uncertain match is left for the user to assign. One with
none starts an application, or is ignored. Events are processed in a fixed order, so the result does not depend on the
order of arrival.
"""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterable
from datetime import timedelta
from typing import NamedTuple

from popit.jobs.application_history import ApplicationEvent, ApplicationHistory
from popit.jobs.job_identifiers import (
    JobIdentifiers,
    has_conflicting_posting,
    has_conflicting_title,
    has_nested_title,
    has_similar_employer,
    is_reference_corroborated,
)
from popit.jobs.log_filter import DuplicateMessageFilter
from popit.store.models import EventKind
from popit.store.schema import Mark, MarkField, MarkPrefix, Marks

logger = logging.getLogger(__name__)
logger.addFilter(DuplicateMessageFilter())

# Thresholds.
_MAX_CLOCK_SKEW = timedelta(days=1)  # A reply may be dated this long before the start of its application.
_MAX_ACKNOWLEDGEMENT_INTERVAL = timedelta(days=2)  # Between acknowledgements of one application, even with no title.
_MAX_FORWARDING_DELAY = timedelta(days=14)  # Between a board's acknowledgement and the employer's, with equal titles.
_MAX_FOLLOW_UP_DELAY = timedelta(days=14)  # A reply with no title, such as a second rejection, after a closure.
_MAX_LIKELY_MATCH_DELAY = timedelta(days=90)  # After an application's last event, for its contacts and for questions.
_MAX_REPLY_DELAY = timedelta(days=365)  # The same, for a match by employer.
_MAX_CANDIDATE_COUNT = 4  # The applications that the user is offered for an ambiguous event.

# The values of `MarkField.APPLICATION`, other than the id of an event in the chosen application.
_NEW_APPLICATION = "new"
NO_APPLICATION = "none"


class AmbiguousEvent(NamedTuple):
    """An event that the user has to assign to an application."""

    event: ApplicationEvent
    candidates: list[ApplicationHistory]


class MatchedEvents(NamedTuple):
    """The result of `match_events`."""

    histories: list[ApplicationHistory]
    ambiguous_events: list[AmbiguousEvent]
    hidden_events: list[ApplicationEvent]  # Those that the user assigned to no application.


class _Candidates(NamedTuple):
    """The applications that an event may belong to."""

    histories: list[ApplicationHistory]
    rule: str  # The rule that selected them, for the log.
    is_certain: bool = True  # If False, the event may belong to none of them.


def _list_thread_keys(event: ApplicationEvent) -> list[str]:
    """Return the key of `event`, the Message-IDs that it replies to, and a key for each of its calendar meetings."""
    return [event.key, *event.record.thread, *(f"meeting {meeting.uid}" for meeting in event.record.meetings)]


def _is_urgent(event: ApplicationEvent) -> bool:
    """Return True if `event` is an invitation, an offer or a request for a reply."""
    return event.record.needs_reply or event.kind in (EventKind.INTERVIEW, EventKind.OFFER)


class _EventMatcher:
    """Builds application histories incrementally, with inverted indexes to find each event's candidates."""

    def __init__(self, marks: Marks) -> None:
        self._marks = marks
        self._question_by_thread_key: dict[str, AmbiguousEvent] = {}
        self._ignored_events: list[ApplicationEvent] = []
        self.identifiers_by_history: dict[ApplicationHistory, JobIdentifiers] = {}
        self.history_by_event_id: dict[str, ApplicationHistory] = {}
        self.ambiguous_events: list[AmbiguousEvent] = []
        self._history_by_thread_key: dict[str, ApplicationHistory] = {}
        # By blocking key. Each block is a dict that serves as an insertion-ordered set.
        self._blocks: defaultdict[Hashable, dict[ApplicationHistory, None]] = defaultdict(dict)

    def add_event(self, event: ApplicationEvent, history: ApplicationHistory | None, rule: str) -> None:
        """Add `event` to `history`, or to a new one if that is None, and index it. Log `rule` as the reason."""
        if history is None:
            logger.debug("Started an application with %s: %s", event, rule)
            history = ApplicationHistory()
        else:
            logger.debug("Matched %s to the application of %r: %s", event, history.events[0].key, rule)
        history.add_event(event)
        identifiers = JobIdentifiers.from_event(event)
        identifiers.merge_from(JobIdentifiers.from_edits(self._marks, event.id))
        self.identifiers_by_history.setdefault(history, JobIdentifiers()).merge_from(identifiers)
        self.history_by_event_id[event.id] = history
        for thread_key in _list_thread_keys(event):
            self._history_by_thread_key.setdefault(thread_key, history)
        for key in (*identifiers.blocking_keys, *filter(None, [event.contact_address])):
            self._blocks[key][history] = None

    def assign_event(self, event: ApplicationEvent, target_id: str) -> None:
        """Add `event` to the application that has the event `target_id`, or start an application if none has it.

        In an existing application, `event` also joins `moved_events`, the events that the user assigned to it.
        """
        history = self.history_by_event_id.get(target_id)
        self.add_event(event, history, "assigned by the user")
        if history:
            history.moved_events.add(event)

    def _find_in_blocks(self, blocking_keys: Iterable[Hashable]) -> dict[ApplicationHistory, JobIdentifiers]:
        """Return the applications that are indexed under any of `blocking_keys`, with their identifiers.

        A blocking key is a reference, a URL, a title, a contact's address, or ("employer", a term of its name).
        """
        return {
            history: self.identifiers_by_history[history]
            for key in blocking_keys
            for history in self._blocks.get(key, ())
        }

    def _find_recent(
        self, event: ApplicationEvent, blocking_keys: Iterable[Hashable], max_delay: timedelta
    ) -> dict[ApplicationHistory, JobIdentifiers]:
        """Return the applications that are indexed under any of `blocking_keys`, with their identifiers.

        Omit those that the user marked as ignored, or that were last updated over `max_delay` before `event`.
        """
        return {
            history: known
            for history, known in self._find_in_blocks(blocking_keys).items()
            if event.timestamp - history.updated_at <= max_delay and self._marks.get_mark(history.ids) != Mark.IGNORE
        }

    def _find_by_reference(self, event: ApplicationEvent, identifiers: JobIdentifiers) -> list[ApplicationHistory]:
        """Return the applications whose reference or URL `event` cites, if `is_reference_corroborated` accepts them.

        The result is narrowed to a similar employer, and then to an equal title, if any application has one.
        """
        blocking_keys = sorted({*event.record.reference_codes, *identifiers.references, *identifiers.urls})
        cited = {
            history: known
            for history, known in self._find_in_blocks(blocking_keys).items()
            if is_reference_corroborated(event.kind, identifiers, known)
        }
        histories = [history for history, known in cited.items() if has_similar_employer(identifiers, known)]
        histories = histories or list(cited)
        return [history for history in histories if identifiers.titles & cited[history].titles] or histories

    def _find_by_employer(
        self, event: ApplicationEvent, identifiers: JobIdentifiers
    ) -> dict[ApplicationHistory, JobIdentifiers]:
        """Return the applications to an employer like that of `event`, oldest first, but none for another posting.

        An application is omitted if it is ignored, or was last updated over `_MAX_REPLY_DELAY` before `event`.
        """
        recent = self._find_recent(event, identifiers.employer_query_keys, _MAX_REPLY_DELAY)
        return {
            history: known
            for history, known in sorted(recent.items(), key=lambda item: item[0].events[0].sort_key)
            if has_similar_employer(identifiers, known) and not has_conflicting_posting(identifiers, known)
        }

    def _is_repeated_acknowledgement(
        self, event: ApplicationEvent, identifiers: JobIdentifiers, history: ApplicationHistory
    ) -> bool:
        """Return True if `event` acknowledges the application in `history`, as both a board and an employer may.

        `event` must be within `_MAX_ACKNOWLEDGEMENT_INTERVAL` of the first event of `history`, or within
        `_MAX_FORWARDING_DELAY` if it has an equal title and a sender that is new to `history`. Without an equal title,
        the sender must be new and the titles must not conflict. Two events that the user entered never match.
        """
        if event.is_manual and any(known_event.is_manual for known_event in history.events):
            return False
        known = self.identifiers_by_history[history]
        interval = abs(event.timestamp - history.started_at)
        has_same_sender = any(known_event.record.sender == event.record.sender for known_event in history.events)
        if identifiers.titles & known.titles:
            return interval <= (_MAX_ACKNOWLEDGEMENT_INTERVAL if has_same_sender else _MAX_FORWARDING_DELAY)
        if has_same_sender or has_conflicting_title(identifiers, known):
            return False
        return interval <= _MAX_ACKNOWLEDGEMENT_INTERVAL

    def _find_acknowledgement_candidates(self, event: ApplicationEvent, identifiers: JobIdentifiers) -> _Candidates:
        """Return the applications to a similar employer that `event`, with `identifiers`, may acknowledge again.

        If `_is_repeated_acknowledgement` accepts any, the result is certain and has only the latest. Otherwise it is
        uncertain, and has the open ones that started within `_MAX_FORWARDING_DELAY` of `event` and whose titles may be
        for the same job. It then omits all for a manual `event`, and those with mail from its sender if it has a title.
        """
        known_by_history = self._find_by_employer(event, identifiers)
        histories = [
            history for history in known_by_history if self._is_repeated_acknowledgement(event, identifiers, history)
        ]
        if histories:
            return _Candidates(histories[-1:], "recent acknowledgement for the same employer and no different title")
        histories = [
            history
            for history, known in known_by_history.items()
            if abs(event.timestamp - history.started_at) <= _MAX_FORWARDING_DELAY
            and not (event.is_manual or history.is_closed)
            and not (identifiers.titles and any(item.record.sender == event.record.sender for item in history.events))
            and (has_nested_title(identifiers, known) or not (identifiers.titles and known.titles))
        ]
        return _Candidates(histories, "acknowledgement that repeats no recent one for certain", is_certain=False)

    def _find_reply_candidates(self, event: ApplicationEvent, identifiers: JobIdentifiers) -> _Candidates:
        """Return the earlier applications to a similar employer that the reply `event` may be about, judged by title.

        `identifiers` are those of `event`. The first of these groups that has any application is returned:

        - Those with an equal title: the open ones, or else the latest. The result is certain.
        - Those with no conflicting title. If `event` has no title, they must be open or recently updated. The result is
          certain only if each has the very same employer as `event`.
        - Those that pass `has_nested_title` and, unless `event` is unambiguous, any open one. The result is uncertain.
        """
        earlier = {
            history: known
            for history, known in self._find_by_employer(event, identifiers).items()
            if history.started_at <= event.timestamp + _MAX_CLOCK_SKEW
        }
        if same_title_histories := [history for history, known in earlier.items() if identifiers.titles & known.titles]:
            open_histories = [history for history in same_title_histories if not history.is_closed]
            return _Candidates(open_histories or same_title_histories[-1:], "similar employer and same title")

        if identifiers.titles:
            histories = [history for history, known in earlier.items() if not has_conflicting_title(identifiers, known)]
        else:
            histories = [
                history
                for history in earlier
                if not history.is_closed or event.timestamp - history.updated_at < _MAX_FOLLOW_UP_DELAY
            ]
        if histories:
            if all(identifiers.employer_keys & earlier[history].employer_keys for history in histories):
                return _Candidates(histories, "same employer and no different title")
            return _Candidates(histories, "similar but not identical employer", is_certain=False)
        histories = [
            history
            for history, known in earlier.items()
            if has_nested_title(identifiers, known) or not (event.record.is_unambiguous or history.is_closed)
        ]
        return _Candidates(
            histories, "similar employer, and a title that differs in seniority or is doubtful", is_certain=False
        )

    def _find_by_contact(self, event: ApplicationEvent, identifiers: JobIdentifiers) -> list[ApplicationHistory]:
        """Return the earlier applications of which the sender of `event` is a contact: only the open ones, if any are.

        `identifiers` are those of `event`. An application is omitted if it is ignored, is for another posting, was last
        updated over `_MAX_LIKELY_MATCH_DELAY` before `event` or, if `event` is unambiguous, has a conflicting title.
        """
        histories = [
            history
            for history, known in self._find_recent(event, [event.record.sender], _MAX_LIKELY_MATCH_DELAY).items()
            if history.started_at <= event.timestamp + _MAX_CLOCK_SKEW
            and not (event.record.is_unambiguous and has_conflicting_title(identifiers, known))
            and not has_conflicting_posting(identifiers, known)
        ]
        return [history for history in histories if not history.is_closed] or histories

    def _find_likely_candidates(self, event: ApplicationEvent, identifiers: JobIdentifiers) -> _Candidates:
        """Return the open applications to other employers that have the reference or the title of `event`.

        An agency's client, or a parent company, may write under its own name. The result is always uncertain, and omits
        those that started after `event` or were last updated over `_MAX_LIKELY_MATCH_DELAY` before it.
        """
        recent = self._find_recent(
            event, [*sorted(identifiers.references), *identifiers.titles], _MAX_LIKELY_MATCH_DELAY
        )
        histories = [
            history
            for history, known in recent.items()
            if history.started_at <= event.timestamp
            and not (history.is_closed or has_similar_employer(identifiers, known))
        ]
        return _Candidates(histories, "another employer, with the same reference or title", is_certain=False)

    def _find_by_thread(self, event: ApplicationEvent) -> ApplicationHistory | None:
        """Return the application that shares a mail thread or a calendar meeting with `event`, or None."""
        return next(filter(None, map(self._history_by_thread_key.get, _list_thread_keys(event))), None)

    def _find_candidates(self, event: ApplicationEvent) -> _Candidates:
        """Return the applications that `event` may belong to, and whether that result is certain.

        The rules are tried in order: thread, reference or URL, employer and title, and `_find_likely_candidates`. A
        match by sender overrides the last two, unless they give one certain match. An unambiguous acknowledgement stops
        at employer and title, without the sender rule. A mail that pitches a job is matched only by thread. If the
        mail's text is about something else (`is_probable` is False), it is matched by thread or sender or else, if
        `_is_urgent`, by employer and title as uncertain.
        """
        record = event.record
        if history := self._find_by_thread(event):
            return _Candidates([history], "same mail thread or calendar meeting")
        if record.is_vacancy:
            return _Candidates([], "it pitches a job")
        identifiers = JobIdentifiers.from_event(event)
        contact_candidates = _Candidates(self._find_by_contact(event, identifiers), "its sender is a contact")
        if not record.is_probable:
            if contact_candidates.histories or not _is_urgent(event):
                return contact_candidates
            return self._find_reply_candidates(event, identifiers)._replace(is_certain=False)
        if histories := self._find_by_reference(event, identifiers):
            return _Candidates(histories, "same reference or job URL")
        if event.kind == EventKind.APPLIED and record.is_unambiguous:
            return self._find_acknowledgement_candidates(event, identifiers)
        candidates = self._find_reply_candidates(event, identifiers)
        if contact_candidates.histories and not (candidates.is_certain and len(candidates.histories) == 1):
            return contact_candidates
        return candidates if candidates.histories else self._find_likely_candidates(event, identifiers)

    def match_event(self, event: ApplicationEvent) -> None:
        """Add `event` to its one certain candidate. Otherwise start an application, leave it ambiguous or ignore it.

        Only a mail that is clearly about an application (`is_unambiguous`) can start one. It does so if it has no
        candidate, or is an acknowledgement with several certain ones, but not if it is an update with no title or
        shares a thread with an ambiguous event. Any other event joins `ambiguous_events`, for the user to assign, if it
        has candidates, shares such a thread, is unambiguous, or is probably an invitation, an offer or a request.
        """
        record = event.record
        histories, rule, is_certain = self._find_candidates(event)
        question = next(filter(None, map(self._question_by_thread_key.get, _list_thread_keys(event))), None)
        is_receipt = record.is_unambiguous and event.kind == EventKind.APPLIED
        can_start = record.is_unambiguous and (event.kind != EventKind.UPDATE or record.advert.job_title)
        if len(histories) == 1 and is_certain:
            self.add_event(event, histories[0], rule)
        elif can_start and not question and (not histories or (is_receipt and is_certain)):
            self.add_event(event, None, f"{rule}, for several applications" if histories else rule)
        elif histories or question or record.is_unambiguous or (record.is_probable and _is_urgent(event)):
            logger.debug("Left %s ambiguous, with %d candidates: %s", event, len(histories), rule)
            question = AmbiguousEvent(event, question.candidates if question else histories[-_MAX_CANDIDATE_COUNT:])
            self.ambiguous_events.append(question)
            self._question_by_thread_key |= dict.fromkeys(_list_thread_keys(event), question)
        else:
            logger.debug("Ignored %s, which may not be about an application: %s", event, rule)
            self._ignored_events.append(event)

    def match_remaining_by_thread(self) -> None:
        """Add each ambiguous or ignored event to the application that a later event of its thread has joined."""
        for event in (*(question.event for question in self.ambiguous_events), *self._ignored_events):
            if history := self._find_by_thread(event):
                self.add_event(event, history, "same mail thread as a later event")
        self.ambiguous_events = [
            item for item in self.ambiguous_events if item.event.id not in self.history_by_event_id
        ]

    def apply_merges(self) -> None:
        """Join the applications that the user has merged."""
        for event_id in list(self.history_by_event_id):
            for name in self._marks.collect_entries([event_id], MarkPrefix.MERGE):
                history = self.history_by_event_id[event_id]
                other = self.history_by_event_id.get(name.removeprefix(MarkPrefix.MERGE), history)
                if other is not history:
                    del self.identifiers_by_history[other]
                    history.moved_events |= other.moved_events
                    for event in other.events:
                        history.add_event(event)
                        self.history_by_event_id[event.id] = history


def match_events(events: Iterable[ApplicationEvent], marks: Marks) -> MatchedEvents:
    """Group `events` into application histories, applying the user's assignments, merges and stages from `marks`.

    The result also has the events that the user must assign, and those that the user assigned to no application.
    Acknowledgements are processed first, because a reply may be dated before the acknowledgement that it follows.
    """

    def get_processing_order(event: ApplicationEvent) -> tuple[object, ...]:
        is_receipt = event.kind == EventKind.APPLIED and event.record.is_unambiguous and not event.record.thread
        return not is_receipt, event.sort_key

    matcher = _EventMatcher(marks)
    hidden_events, deferred_assignments = [], []  # The latter are to an event that has not been processed yet.
    for event in sorted(events, key=get_processing_order):
        assignment = marks.get_value([event.id], MarkField.APPLICATION)
        if assignment == _NEW_APPLICATION or assignment in matcher.history_by_event_id:
            matcher.assign_event(event, assignment)
        elif not assignment:
            matcher.match_event(event)
        elif assignment == NO_APPLICATION:
            logger.debug("Ignored %s: assigned to no application by the user", event)
            hidden_events.append(event)
        else:
            deferred_assignments.append((event, assignment))
    for event, assignment in deferred_assignments:
        matcher.assign_event(event, assignment)
    matcher.match_remaining_by_thread()
    matcher.apply_merges()
    histories = list(matcher.identifiers_by_history)
    for history in histories:
        history.apply_marks(marks)
    ambiguous_events = [
        AmbiguousEvent(event, list(dict.fromkeys(matcher.history_by_event_id[item.ids[0]] for item in candidates)))
        for event, candidates in matcher.ambiguous_events
    ]
    return MatchedEvents(histories, ambiguous_events, hidden_events)
