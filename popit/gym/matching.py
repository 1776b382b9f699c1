"""Matching of a mail's session updates to the known sessions, by a cascade of rules in order of confidence."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, time
from typing import NamedTuple

from popit.gym import club_time
from popit.store.booking_models import BookingStatus, BookingUpdate, Session, SessionUpdate

_WORD = re.compile(r"\w+")
_NAME_FIELDS = ("activity", "location", "club", "coach")


@dataclass(eq=False)
class SessionState:
    """The mutable state of one session while its booking's updates are applied. Instances compare by identity."""

    booking_key: str
    number: int  # Stable within its booking.
    day: date
    start: time
    end: time | None = None
    activity: str | None = None
    club: str | None = None
    location: str | None = None
    coach: str | None = None
    caveat: str | None = None
    is_active: bool = True  # False if it is cancelled, or transferred to another booking.
    is_changed: bool = False
    previous_details: str | None = None  # The values that its latest change replaced.
    previous_starts: list[tuple[date, time]] = field(default_factory=list)  # Its date and start before each change.

    def apply_update(self, update: SessionUpdate) -> None:
        """Overwrite the fields that `update` gives, record the values that it replaces, and activate the session.

        A new start with no end clears `end`. A booked `update` with no caveat clears `caveat`.
        """
        if replaced_values := self._format_replaced_values(update):
            self.is_changed, self.previous_details = True, ", ".join(replaced_values)
            # Not `append`: a transferred session shares this list with its original.
            self.previous_starts = [*self.previous_starts, (self.day, self.start)]
        if update.end or update.start not in (None, self.start):
            self.end = update.end
        self.day = update.day or self.day
        self.start = update.start or self.start
        self.activity = update.activity or self.activity or update.likely_activity
        self.club = update.club or self.club or update.likely_club
        self.location = update.location or self.location
        self.coach = update.coach or self.coach
        if update.caveat or update.status == BookingStatus.BOOKED:
            self.caveat = update.caveat
        self.is_active = True

    def to_session(self) -> Session:
        """Convert this state to the stored record, whose times are in UTC."""
        start, end = club_time.build_utc_span(self.day, self.start, self.end)
        return Session(
            start=start,
            end=end,
            activity=format_title(self.activity, self.caveat),
            club=self.club,
            location=self.location,
            coach=self.coach,
            number=self.number,
            changed=self.is_changed,
            previous_details=self.previous_details,
        )

    def _format_replaced_values(self, update: SessionUpdate) -> list[str]:
        """Return the current values that `update` contradicts, as in ["Monday 5 January", "18:00", "Court 3"].

        The order is date, time, activity, location, club and coach. The time is also included if only the date changes.
        """
        replaced_values = []
        is_day_changed = update.day not in (None, self.day)
        if is_day_changed:
            replaced_values.append(f"{self.day:%A %-d %B}")
        is_end_changed = self.end and update.end and self.end != update.end
        if is_day_changed or is_end_changed or update.start not in (None, self.start):
            replaced_values.append("–".join(f"{bound:%H:%M}" for bound in (self.start, self.end) if bound))
        for field_name in _NAME_FIELDS:
            old_name = getattr(self, field_name)
            if old_name and not are_names_compatible(old_name, getattr(update, field_name)):
                replaced_values.append(old_name)
        return replaced_values


class SessionMatch(NamedTuple):
    """The result of matching one session update."""

    update: SessionUpdate
    sessions: list[SessionState]  # The sessions to which the update applies.
    ambiguous_sessions: list[SessionState]  # The candidates, if the rule cannot choose among them.
    rule_name: str | None  # The rule that selected them, or None if no rule did.


type _MatchRule = Callable[[SessionUpdate, SessionState], bool]


def match_sessions(booking_update: BookingUpdate, sessions: list[SessionState]) -> list[SessionMatch]:
    """Return a match to `sessions` for each session update of `booking_update`, in order, without applying it.

    A match has no `sessions` if its update is uncertain, fits none, or fits several that no rule can choose among. Only
    a cancellation of a whole booking can match several sessions, or share one with another update.
    """
    return _SessionMatcher(booking_update, sessions).match_updates()


def are_names_compatible(first: str | None, second: str | None) -> bool:
    """Return True if the words of one name are a subset of the other's, as with "Court 3" and "Indoor court 3".

    A missing name is compatible with any name.
    """
    first_words, second_words = tokenize_name(first), tokenize_name(second)
    return first_words <= second_words or second_words <= first_words


def has_compatible_activity_and_club(update: SessionUpdate, session: SessionState) -> bool:
    """Return True if the stated or inferred activity and club of `update` are compatible with those of `session`."""
    activity = update.activity or update.likely_activity
    club = update.club or update.likely_club
    return are_names_compatible(activity, session.activity) and are_names_compatible(club, session.club)


def has_compatible_time(update: SessionUpdate, session: SessionState) -> bool:
    """Return True if `session` is on the date and at the start time of `update`. A missing value matches any."""
    return update.day in (None, session.day) and update.start in (None, session.start)


def format_title(activity: str | None, caveat: str | None) -> str | None:
    """Return `activity` (or "Booking") with `caveat` in parentheses, or just `activity` if there is no `caveat`."""
    return f"{activity or 'Booking'} ({caveat})" if caveat else activity


def _is_descriptive(update: SessionUpdate) -> bool:
    """Return True if `update` comes from prose or is an undated cancellation. No tie is broken for such an update."""
    return update.is_from_prose or (update.is_cancelled and update.day is None)


def tokenize_name(name: str | None) -> set[str]:
    """Return the case-folded words of `name`."""
    return set(_WORD.findall((name or "").casefold()))


class _SessionMatcher:
    """Greedily assigns `sessions` to the session updates of one `booking_update`. An instance is used once."""

    def __init__(self, booking_update: BookingUpdate, sessions: list[SessionState]) -> None:
        self._booking_update = booking_update
        self._updates = booking_update.session_updates
        self._has_reference = bool(booking_update.reference)
        self._session_count = len(sessions)
        self._unassigned_sessions = sorted(
            sessions, key=lambda session: (session.day, session.start, session.booking_key, session.number)
        )
        self._matches_by_index: dict[int, SessionMatch] = {}  # The key is an index into `_updates`.

    def match_updates(self) -> list[SessionMatch]:
        """Apply the rules from the most to the least reliable, and return a match for each update, in order.

        The match of an update that no rule matches has no sessions, and its `rule_name` is None.
        """
        rules: dict[str, _MatchRule] = {
            "same time": self._matches_same_time,
            "stated old time": self._matches_stated_old_time,
            "previous time": self._matches_previous_time,
            "same date": self._matches_same_date,
        }
        if self._has_reference:
            rules["same time, new activity"] = self._matches_new_activity
        # An update that names no known session applies only if the mail has an update for each of the sessions.
        if self._has_reference and len(self._updates) == self._session_count:
            rules["same activity"] = self._matches_same_activity
            rules["remaining session"] = self._matches_remaining_session
        self._apply_rule("described session", self._matches_description, is_descriptive=True)
        for rule_name, rule in rules.items():
            self._apply_rule(rule_name, rule)
        return [
            self._matches_by_index.get(index, SessionMatch(update, [], [], None))
            for index, update in enumerate(self._updates)
        ]

    def _apply_rule(self, rule_name: str, rule: _MatchRule, *, is_descriptive: bool = False) -> None:
        """Match the unmatched updates to the eligible sessions that `rule` accepts, and record that under `rule_name`.

        Only updates whose `_is_descriptive` equals `is_descriptive` are tried, and never uncertain ones. A cancellation
        of a whole booking takes all its candidate sessions. Other updates with the same candidates are paired with them
        in order if the counts are equal. Otherwise they are recorded as ambiguous, and no later rule tries them.
        """
        for candidates, update_indexes in self._group_updates_by_candidates(rule, is_descriptive).items():
            sessions = [session for session in candidates if session in self._unassigned_sessions]
            for session_index, update_index in enumerate(update_indexes):
                update = self._updates[update_index]
                if self._is_bulk_cancellation(update):
                    self._assign_sessions(update_index, sessions, rule_name)
                elif len(sessions) == len(update_indexes):
                    self._assign_sessions(update_index, [sessions[session_index]], rule_name)
                else:
                    self._matches_by_index[update_index] = SessionMatch(update, [], sessions, rule_name)

    def _group_updates_by_candidates(
        self, rule: _MatchRule, is_descriptive: bool
    ) -> dict[tuple[SessionState, ...], list[int]]:
        """Return the indexes of the unmatched, certain updates, keyed by the eligible sessions that `rule` selects.

        An update with no candidate is omitted. If `is_descriptive`, only updates from prose and undated cancellations
        are considered. Otherwise only the other updates are, and `_break_ties` narrows their candidates.
        """
        indexes_by_candidates: dict[tuple[SessionState, ...], list[int]] = defaultdict(list)
        for index, update in enumerate(self._updates):
            if index in self._matches_by_index or update.is_uncertain or _is_descriptive(update) != is_descriptive:
                continue
            candidates = [
                session
                for session in self._unassigned_sessions
                if self._is_eligible(update, session) and rule(update, session)
            ]
            if candidates:
                best_candidates = candidates if is_descriptive else self._break_ties(update, candidates)
                indexes_by_candidates[tuple(best_candidates)].append(index)
        return indexes_by_candidates

    def _assign_sessions(self, update_index: int, sessions: list[SessionState], rule_name: str) -> None:
        """Match the update at `update_index` to `sessions`, and make them unavailable to the other updates."""
        self._matches_by_index[update_index] = SessionMatch(self._updates[update_index], sessions, [], rule_name)
        self._unassigned_sessions = [session for session in self._unassigned_sessions if session not in sessions]

    def _is_bulk_cancellation(self, update: SessionUpdate) -> bool:
        """Return True if `update` cancels a whole booking: it has a reference, no date or time, and is not partial."""
        is_restricted = update.day or update.start or self._booking_update.is_partial
        return update.is_cancelled and self._has_reference and not is_restricted

    def _is_eligible(self, update: SessionUpdate, session: SessionState) -> bool:
        """Return True if any rule may match `update` to `session`, which must first pass `_matches_qualifiers`.

        If the mail has a booking reference and numbers a session ("week 2"), a dated update can match only that one of
        several sessions. With no reference, the activity, club and (except in a change) location must be compatible. An
        inactive session is eligible for a cancellation. It is also eligible for a reminder with no reference, and for
        an update with a reference that gives the session's current or a previous date and start.
        """
        if not self._matches_qualifiers(update, session):
            return False
        if self._has_reference:
            has_other_ordinal = self._booking_update.session_ordinal not in (None, session.number + 1)
            if update.day and self._session_count > 1 and has_other_ordinal:
                return False
            is_repetition = update.is_timed and (
                has_compatible_time(update, session) or (update.day, update.start) in session.previous_starts
            )
            return session.is_active or update.is_cancelled or is_repetition
        if update.status != BookingStatus.CHANGED and not are_names_compatible(update.location, session.location):
            return False
        may_be_inactive = update.is_cancelled or self._booking_update.is_reminder
        return has_compatible_activity_and_club(update, session) and (session.is_active or may_be_inactive)

    def _matches_qualifiers(self, update: SessionUpdate, session: SessionState) -> bool:
        """Return True if `session` has the words, such as a coach's name, that restrict `update` to some sessions.

        `update.qualifiers` has a list of words for each sentence, and an empty list always matches. The words must
        be in the session's weekday, or in the names in `session` or `update`. Every list must match, but one suffices
        if `update` comes from labelled rows, or has the reference of a booking with only one session.
        """
        if not update.qualifiers:
            return True
        names = [getattr(source, field_name) for source in (session, update) for field_name in _NAME_FIELDS]
        words = tokenize_name(" ".join([*filter(None, names), update.likely_club or "", f"{session.day:%A %a}"]))
        results = [words.issuperset(qualifiers) for qualifiers in update.qualifiers]
        is_identified = not update.is_from_prose or (self._has_reference and self._session_count == 1)
        return any(results) if is_identified else all(results)

    def _break_ties(self, update: SessionUpdate, candidates: list[SessionState]) -> list[SessionState]:
        """Return the best `candidates` for `update`. Each tie-breaker filters them, unless it would reject all.

        In order, they prefer a compatible activity, an equal one, an active session, a date that the mail shows as old
        and, if `update` has a date and start, a compatible time and location.
        """
        tie_breakers: list[Callable[[SessionState], bool]] = [
            lambda session: are_names_compatible(update.activity, session.activity),
            lambda session: tokenize_name(update.activity) == tokenize_name(session.activity) != set(),
            lambda session: session.is_active,
            lambda session: session.day in self._booking_update.old_days,
        ]
        if update.is_timed:  # A new location alone does not identify the session that has moved to it.
            tie_breakers.append(
                lambda session: has_compatible_time(update, session)
                and are_names_compatible(update.location, session.location)
            )
        for is_preferred in tie_breakers:
            candidates = list(filter(is_preferred, candidates)) or candidates
        return candidates

    def _matches_description(self, update: SessionUpdate, session: SessionState) -> bool:
        """Return True if `session` fits `update`, which comes from prose or is an undated cancellation.

        The activity must be compatible. So must the date and start of a cancellation. For a change, any date and start
        that the mail shows as old must be the session's, and the mail must have a reference or an old date.
        """
        if not are_names_compatible(update.activity, session.activity):
            return False
        if update.is_cancelled:
            return has_compatible_time(update, session)
        old_days, old_starts = self._booking_update.old_days, self._booking_update.old_starts
        is_identified = self._has_reference or bool(old_days)
        return is_identified and old_days in ([], [session.day]) and old_starts in ([], [session.start])

    def _matches_same_time(self, update: SessionUpdate, session: SessionState) -> bool:
        """Return True if the date, start time and activity of `update` are compatible with those of `session`.

        Return False if `update` has a start but no date, and its mail shows an old start.
        """
        if not update.day and self._booking_update.old_starts and update.start:
            return False  # `start` is the new time, so the old time identifies the session.
        return has_compatible_time(update, session) and are_names_compatible(update.activity, session.activity)

    def _matches_stated_old_time(self, update: SessionUpdate, session: SessionState) -> bool:
        """Return True if `update` is a change, and its mail shows the date or start time of `session` as old.

        If only the start is shown as old, `update` must not give another date. If only the date is, and the mail shows
        some other start as old, `update` must not give a start other than the session's.
        """
        old_starts = self._booking_update.old_starts
        is_old_day = session.day in self._booking_update.old_days
        is_old_start = session.start in old_starts
        is_day_compatible = is_old_day or update.day in (None, session.day)
        is_start_compatible = is_old_start or update.start in (None, session.start) or not old_starts
        is_change = update.status == BookingStatus.CHANGED
        return is_change and is_day_compatible and is_start_compatible and (is_old_day or is_old_start)

    def _matches_previous_time(self, update: SessionUpdate, session: SessionState) -> bool:
        """Return True if `update` has a compatible activity, and a date and start that `session` had before a change.

        Without a reference, `update` must also be a change or come from a reminder.
        """
        if not (self._has_reference or update.status == BookingStatus.CHANGED or self._booking_update.is_reminder):
            return False  # It may be a different booking, at the time that this session vacated.
        is_previous_start = (update.day, update.start) in session.previous_starts
        return is_previous_start and are_names_compatible(update.activity, session.activity)

    def _matches_same_date(self, update: SessionUpdate, session: SessionState) -> bool:
        """Return True if `session` is active and has the date and activity of `update`, which is not a cancellation.

        Any old dates in the mail must include that date. Without a reference, `update` must also be a change whose mail
        states no old date or time.
        """
        old_days = self._booking_update.old_days
        if update.is_cancelled or (old_days and session.day not in old_days):
            return False
        has_old_values = old_days or self._booking_update.old_starts
        may_have_moved = update.status == BookingStatus.CHANGED and not has_old_values
        is_same_date = session.is_active and update.day == session.day
        is_same_activity = is_same_date and are_names_compatible(update.activity, session.activity)
        return is_same_activity and (self._has_reference or may_have_moved)

    def _matches_new_activity(self, update: SessionUpdate, session: SessionState) -> bool:
        """Return True if `update` is a change or cancellation with the date and start of `session`, of any activity."""
        return update.status != BookingStatus.BOOKED and update.is_timed and has_compatible_time(update, session)

    def _matches_same_activity(self, update: SessionUpdate, session: SessionState) -> bool:
        """Return True if `update` is a change whose activity is compatible with that of `session`."""
        return update.status == BookingStatus.CHANGED and are_names_compatible(update.activity, session.activity)

    def _matches_remaining_session(self, update: SessionUpdate, session: SessionState) -> bool:
        """Return True if `update` is a change. `session` is ignored, so this last rule matches any that is left."""
        return update.status == BookingStatus.CHANGED
