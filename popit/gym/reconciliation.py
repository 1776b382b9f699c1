"""Reconciliation of booking updates into bookings, by event sourcing.

Each booking stores its updates, and is recomputed by replaying them in the order of their mails' dates. The order in
which the mails arrive therefore has no effect.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from hashlib import sha256

import msgspec

from popit.gym import club_time, matching, schedule
from popit.gym.matching import SessionMatch, SessionState
from popit.store.booking_models import Booking, BookingStatus, BookingUpdate, SessionUpdate, UnmatchedUpdate
from popit.store.repository import RecordStore

logger = logging.getLogger(__name__)

# A value through which updates can affect each other: a reference, or a date in an update that has no reference.
type _Dependency = str | date


@dataclass
class _BookingState:
    """The mutable state of one booking while updates are replayed."""

    has_reference: bool
    sessions: list[SessionState] = field(default_factory=list)  # Includes inactive ones, so that no number is reused.
    applied_updates: list[BookingUpdate] = field(default_factory=list)  # Every update that affects the booking.
    unmatched_updates: list[UnmatchedUpdate] = field(default_factory=list)
    is_changed: bool = False
    # The cancellations of sessions that no mail had confirmed. A later reminder must not create those sessions.
    early_cancellations: list[SessionUpdate] = field(default_factory=list)

    def to_booking(self) -> Booking:
        """Convert this state to the stored record, which lists only the active sessions."""
        active_sessions = [session.to_session() for session in self.sessions if session.is_active]
        has_only_unmatched_change = self.is_changed and not self.sessions
        if not (active_sessions or has_only_unmatched_change):
            status = BookingStatus.CANCELLED
        elif self.is_changed or any(session.changed for session in active_sessions):
            status = BookingStatus.CHANGED
        else:
            status = BookingStatus.BOOKED
        latest_update = self.applied_updates[-1]
        return Booking(
            subject=latest_update.subject,
            date=latest_update.date,
            mail_id=latest_update.mail_id,
            status=status,
            sessions=active_sessions,
            revisions=len(self.applied_updates) - 1,
            unmatched=self.unmatched_updates,
            updates=self.applied_updates,
        )


class _BookingReconciler:
    """Applies booking updates, which must be given oldest first, to the state of all bookings."""

    def __init__(self) -> None:
        self.bookings: dict[str, _BookingState] = {}
        # Every session that has been on each date. An entry is not removed when its session moves.
        self._sessions_by_day: dict[date, set[SessionState]] = defaultdict(set)

    def apply_update(self, booking_update: BookingUpdate) -> None:
        """Match `booking_update` to the known sessions, apply it, and record it in each booking that it affects.

        Unless a match is ambiguous, this also cancels each unmatched session whose time a change shows as old.
        """
        if booking_update.reference:
            self._get_or_create_booking(booking_update.reference, booking_update)
        candidates = self._find_candidate_sessions(booking_update)
        matches = matching.match_sessions(booking_update, candidates)
        matched_sessions = {session for match in matches for session in match.sessions}
        unmatched_sessions = [
            session for session in candidates if session.is_active and session not in matched_sessions
        ]
        affected_keys = []
        for match in matches:
            _log_match(booking_update, match)
            affected_keys += self._apply_match(booking_update, match, unmatched_sessions)
        if not any(match.ambiguous_sessions for match in matches):
            for session in unmatched_sessions:
                if _is_session_superseded(booking_update, session):
                    logger.debug("session %s %s is cancelled: the mail shows it as old", session.day, session.start)
                    session.is_active = False
                    affected_keys.append(session.booking_key)
        for key in set(affected_keys):
            self.bookings[key].applied_updates.append(booking_update)

    def _get_or_create_booking(self, key: str, booking_update: BookingUpdate) -> _BookingState:
        """Return the booking with `key`, creating an empty one for `booking_update` if there is none."""
        return self.bookings.setdefault(key, _BookingState(has_reference=bool(booking_update.reference)))

    def _find_candidate_sessions(self, booking_update: BookingUpdate) -> list[SessionState]:
        """Return the sessions to which `booking_update` could apply.

        Without a reference, these are all sessions on its dates. With one, they are that booking's sessions. If it has
        none yet, they are the sessions of the bookings that it replaces, and those on its dates that have no reference
        and a compatible time, activity and club. Of these, only a reminder gets the inactive ones.
        """
        same_day_sessions = [
            session
            for day in booking_update.days
            for session in self._sessions_by_day.get(day, ())
            if session.day == day
        ]
        if not booking_update.reference:
            return same_day_sessions
        if booking_sessions := self.bookings[booking_update.reference].sessions:
            return list(booking_sessions)
        replaced_sessions = [
            session
            for key in booking_update.replaces
            if key in self.bookings
            for session in self.bookings[key].sessions
        ]
        equivalent_sessions = [
            session
            for session in same_day_sessions
            if not self.bookings[session.booking_key].has_reference
            and any(
                matching.has_compatible_time(update, session)
                and matching.has_compatible_activity_and_club(update, session)
                for update in booking_update.session_updates
            )
        ]
        candidates = replaced_sessions + equivalent_sessions
        return [session for session in candidates if session.is_active or booking_update.is_reminder]

    def _apply_match(
        self, booking_update: BookingUpdate, match: SessionMatch, unmatched_sessions: list[SessionState]
    ) -> list[str]:
        """Cancel, update or create the sessions of one `match`, and return the keys of the affected bookings.

        A session of another booking is transferred. If a match was expected but is missing, the update is added to the
        booking's `unmatched_updates`. `unmatched_sessions` are the active candidates that nothing matched.
        """
        update = match.update
        if booking_update.reference:
            key = booking_update.reference
        else:
            key = match.sessions[0].booking_key if match.sessions else _build_synthetic_key(booking_update, update)
        booking = self._get_or_create_booking(key, booking_update)
        booking.is_changed |= update.status == BookingStatus.CHANGED and not update.is_uncertain
        for session in match.sessions:
            if update.is_cancelled:
                session.is_active = False
            elif _is_outdated_repetition(booking_update, update, session):
                logger.debug("session %s %s is unchanged: the mail repeats old details", session.day, session.start)
            elif session.booking_key == key:
                self._update_session(session, update)
            else:
                self._update_session(self._transfer_session(session, key), update)
        if not match.sessions:
            self._record_unmatched_update(key, booking_update, update)
            if _is_match_expected(booking_update, match, unmatched_sessions):
                _append_unmatched_update(booking, booking_update, update)
        return [key, *(session.booking_key for session in match.sessions + match.ambiguous_sessions)]

    def _record_unmatched_update(self, booking_key: str, booking_update: BookingUpdate, update: SessionUpdate) -> None:
        """Add a session for the unmatched `update` to the booking with `booking_key`, or record its cancellation.

        A cancellation goes to `early_cancellations`, unless its `qualifiers` restrict it to certain sessions, or it is
        undated and `booking_update.is_partial`. No session is created from a sentence (`is_from_prose`), without a date
        and start, or from a reminder of a session in `early_cancellations`. An uncertain `update` is ignored.
        """
        cancellations = self.bookings[booking_key].early_cancellations
        if update.is_uncertain:
            return
        if update.is_cancelled:
            is_plain = not update.qualifiers or not all(update.qualifiers)
            if is_plain and (update.day or not booking_update.is_partial):
                cancellations.append(update)
            return
        is_cancelled = any(
            cancellation.day in (None, update.day) and cancellation.start in (None, update.start)
            for cancellation in cancellations
        )
        if not (update.is_from_prose or (booking_update.is_reminder and is_cancelled)):
            self._create_session(booking_key, update)

    def _update_session(self, session: SessionState, update: SessionUpdate) -> None:
        """Overwrite the fields of `session` that `update` gives, activate it, and index it under its new date."""
        session.apply_update(update)
        self._sessions_by_day[session.day].add(session)

    def _transfer_session(self, session: SessionState, booking_key: str) -> SessionState:
        """Copy `session` to the booking with `booking_key`, deactivate the original, and return the copy."""
        sessions = self.bookings[booking_key].sessions
        transferred_session = replace(session, booking_key=booking_key, number=len(sessions))
        sessions.append(transferred_session)
        session.is_active = False
        return transferred_session

    def _create_session(self, booking_key: str, update: SessionUpdate) -> None:
        """Add a session to the booking with `booking_key`, unless `update` lacks a date or start."""
        if update.day is None or update.start is None:
            return
        sessions = self.bookings[booking_key].sessions
        is_changed = update.status == BookingStatus.CHANGED
        session = SessionState(booking_key, len(sessions), update.day, update.start, is_changed=is_changed)
        sessions.append(session)
        self._update_session(session, update)


def reconcile_bookings(booking_updates: Iterable[BookingUpdate]) -> dict[str, Booking]:
    """Replay `booking_updates` in date order, ignoring duplicates, and return the resulting bookings by key.

    A key is the booking's reference or, if it has none, the result of `_build_synthetic_key`.
    """
    reconciler = _BookingReconciler()
    seen_contents = set()
    for booking_update in sorted(booking_updates, key=_get_replay_sort_key):
        if (content := _encode_content(booking_update)) not in seen_contents:
            seen_contents.add(content)
            reconciler.apply_update(booking_update)
    return {key: booking.to_booking() for key, booking in reconciler.bookings.items()}


def save_updates(
    store: RecordStore[Booking], new_updates: list[BookingUpdate], mail_ids: set[str], *, is_rebuild: bool
) -> None:
    """Recompute and commit the bookings in `store` that `new_updates` affect, or every booking if `is_rebuild` is set.

    `mail_ids` identify the mails that were just parsed: `new_updates` replace those bookings' stored updates from them.
    A booking that no update produces any longer is deleted. A stored booking that fails `schedule.is_within_limits`,
    for a naive or out-of-range timestamp, is neither replayed nor deleted.
    """
    if not (new_updates or is_rebuild):
        return
    stored_bookings = store.begin_rebuild() if is_rebuild else store.load()
    # A booking that is outside the limits cannot be replayed. It stays in the store, and the timetable reports it.
    old_bookings = {key: booking for key, booking in stored_bookings.items() if schedule.is_within_limits(booking)}
    if not is_rebuild:
        old_bookings = _select_affected_bookings(old_bookings, new_updates)
    retained_updates = [
        update
        for key, booking in old_bookings.items()
        for update in _get_booking_updates(key, booking)
        if update.mail_id not in mail_ids
    ]
    new_bookings = reconcile_bookings(retained_updates + new_updates)
    changes = {
        key: new_bookings.get(key)
        for key in sorted({*old_bookings, *new_bookings})
        if new_bookings.get(key) != old_bookings.get(key)
    }
    store.save_parsed(changes)


def _log_match(booking_update: BookingUpdate, match: SessionMatch) -> None:
    """Log the sessions and the rule of `match` at DEBUG level.

    Call this before `match` is applied, because that changes the sessions' times.
    """
    if not logger.isEnabledFor(logging.DEBUG):
        return
    sessions = match.sessions or match.ambiguous_sessions
    session_times = ", ".join(f"{session.day} {session.start}" for session in sessions)
    if match.sessions:
        result = f"rule {match.rule_name!r} matches the session at {session_times}"
    elif match.ambiguous_sessions:
        result = f"rule {match.rule_name!r} is ambiguous; candidates: {session_times}"
    else:
        result = "no rule matches a known session"
    update = match.update
    logger.debug(
        "mail %.80r of %s, %s update (date %s, start %s): %s",
        booking_update.subject,
        booking_update.date,
        update.status,
        update.day,
        update.start,
        result,
    )


def _is_outdated_repetition(booking_update: BookingUpdate, update: SessionUpdate, session: SessionState) -> bool:
    """Return True if `update` only repeats the details that `session` had before it was cancelled or moved.

    A reinstatement never does. A change does only if `session` is inactive and the mail shows no old date or time.
    """
    if booking_update.is_reinstatement:
        return False
    if update.status == BookingStatus.CHANGED:  # A new coach for a whole course, say, which lists every session.
        return not (session.is_active or booking_update.old_days or booking_update.old_starts)
    was_moved = (
        not matching.has_compatible_time(update, session) and (update.day, update.start) in session.previous_starts
    )
    return was_moved or not session.is_active


def _append_unmatched_update(booking: _BookingState, booking_update: BookingUpdate, update: SessionUpdate) -> None:
    """Add `update` to the unmatched updates of `booking`, with the dates and the excerpt of its mail."""
    days = sorted(booking_update.days.union(booking_update.mentioned_days))
    booking.unmatched_updates.append(
        UnmatchedUpdate(
            sent=booking_update.timestamp,
            update=update,
            has_reference=bool(booking_update.reference),
            last_day=max(days, default=None),
            days=days,
            excerpt=booking_update.excerpt,
        )
    )


def _build_synthetic_key(booking_update: BookingUpdate, update: SessionUpdate) -> str:
    """Build the key of a booking that has no reference, from the UTC start and title or location of `update`.

    If `update` has no date, the key is a hash of `booking_update`.
    """
    if not update.day:
        return sha256(_encode_content(booking_update)).hexdigest()
    start, _ = club_time.build_utc_span(update.day, update.start or time.min, None)
    title = matching.format_title(update.activity or update.likely_activity, update.caveat)
    return f"{start:%Y-%m-%dT%H:%M} {title or update.location}"


def _is_match_expected(
    booking_update: BookingUpdate, match: SessionMatch, unmatched_sessions: list[SessionState]
) -> bool:
    """Return True if the user should be warned that `match` has no session, which is never so for a booked update.

    A change or cancellation qualifies if it has no reference or there are `unmatched_sessions` (active candidates that
    nothing matched). So does a change that comes from prose or lacks a date or start.
    """
    if match.update.status == BookingStatus.BOOKED:
        return False
    if not booking_update.reference:
        return True
    if match.update.is_cancelled:
        return bool(unmatched_sessions)
    return bool(unmatched_sessions) or match.update.is_from_prose or not match.update.is_timed


def _is_session_superseded(booking_update: BookingUpdate, session: SessionState) -> bool:
    """Return True if `booking_update` shows that the unmatched `session` has been moved to another time.

    It must list the session's date in `old_days` and its start in `old_starts`, and have a change that is neither
    uncertain nor from prose. Without a reference, that change must also fit the session's activity and club.
    """
    changes = [
        update
        for update in booking_update.session_updates
        if update.status == BookingStatus.CHANGED and not (update.is_from_prose or update.is_uncertain)
    ]
    if not booking_update.reference:
        changes = [update for update in changes if matching.has_compatible_activity_and_club(update, session)]
    return bool(changes) and session.day in booking_update.old_days and session.start in booking_update.old_starts


def _encode_content(booking_update: BookingUpdate) -> bytes:
    """Encode `booking_update` without its `mail_id`, so that two deliveries of one mail are equal."""
    return msgspec.json.encode(msgspec.structs.replace(booking_update, mail_id=None))


def _get_replay_sort_key(booking_update: BookingUpdate) -> tuple[datetime, int, bytes, str]:
    """Return the sort key (mail's timestamp, status rank, encoded content, mail id).

    The status rank orders booked, changed, cancelled, and is the highest among the session updates.
    """
    status_rank = max(list(BookingStatus).index(update.status) for update in booking_update.session_updates)
    return booking_update.timestamp, status_rank, _encode_content(booking_update), booking_update.mail_id or ""


def _select_affected_bookings(bookings: dict[str, Booking], new_updates: list[BookingUpdate]) -> dict[str, Booking]:
    """Return the `bookings` that `new_updates` can affect, directly or through other bookings.

    Two updates affect each other if they share a reference, counting those that they replace, or share a date that any
    update without a reference names.
    """
    updates_by_key = {key: _get_booking_updates(key, booking) for key, booking in bookings.items()}
    days_without_reference = {
        day
        for updates in (new_updates, *updates_by_key.values())
        for update in updates
        if not update.reference
        for day in update.days
    }
    keys_by_dependency: dict[_Dependency, list[str]] = defaultdict(list)
    for key, updates in updates_by_key.items():
        for dependency in _collect_dependencies(updates, days_without_reference):
            keys_by_dependency[dependency].append(key)

    # A depth-first search, which removes each dependency from the index when it is visited.
    affected_bookings: dict[str, Booking] = {}
    stack = list(_collect_dependencies(new_updates, days_without_reference))
    while stack:
        for key in keys_by_dependency.pop(stack.pop(), []):
            affected_bookings[key] = bookings[key]
            stack += _collect_dependencies(updates_by_key[key], days_without_reference)
    return affected_bookings


def _collect_dependencies(updates: list[BookingUpdate], days_without_reference: set[date]) -> set[_Dependency]:
    """Return the references and dates through which `updates` can affect other updates.

    These are the references that they have or replace, and those of their dates that are in `days_without_reference`,
    which is the set of dates named by any update that has no reference.
    """
    dependencies: set[_Dependency] = set()
    for update in updates:
        dependencies.update(update.replaces, [update.reference] if update.reference else update.days)
        if days_without_reference:
            dependencies.update(update.days & days_without_reference)
    return dependencies


def _get_booking_updates(key: str, booking: Booking) -> list[BookingUpdate]:
    """Return the updates that produce `booking`, which is stored under `key`.

    A record with no updates, such as one that another program wrote, gives one update that reproduces its sessions.
    """
    if booking.updates:
        return booking.updates
    session_updates = [
        SessionUpdate(
            status=booking.status,
            day=club_time.to_club_time(session.start).date(),
            start=club_time.to_club_time(session.start).time(),
            end=club_time.to_club_time(session.end).time() if session.end else None,
            activity=session.activity,
            club=session.club,
            location=session.location,
            coach=session.coach,
        )
        for session in booking.sessions
    ]
    return [
        BookingUpdate(
            subject=booking.subject,
            date=booking.date,
            mail_id=booking.mail_id,
            reference=key,
            session_updates=session_updates or [SessionUpdate(status=BookingStatus.CANCELLED)],
        )
    ]
