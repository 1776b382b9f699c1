"""The parser for David Lloyd mail, which produces a `BookingUpdate` for each booking that a mail affects."""

import logging
import re
import textwrap
from collections.abc import Iterable
from datetime import date, datetime
from typing import NamedTuple

from msgspec.structs import replace

from popit.errors import MailParseError
from popit.gym import MAX_NAME_LENGTH, MAX_SESSION_COUNT, layout, prose
from popit.gym.classifier import BookingMailClassifier, Evidence, find_references, has_cancelled_status
from popit.gym.layout import BookingBody, DetailBlock
from popit.mail.message import Mail
from popit.store.booking_models import BookingStatus, BookingUpdate, SessionUpdate
from popit.store.models import Record
from popit.text import dates
from popit.text.patterns import MAX_YEAR, MIN_YEAR

logger = logging.getLogger(__name__)

_NO_REFERENCE_KEY = "(no reference)"
_DATE_AND_TIME_FIELDS = {"date", "time", "day", "end", "duration"}

_SPORT = re.compile(r"table tennis|tennis|padel|pickleball|squash|badminton|racketball|swim(?:ming)?", re.I)
_BOOKING_KEYWORD = re.compile(r"book|your", re.I)
_CLUB = re.compile(  # "David Lloyd Raynes Park", but not "David Lloyd Leisure"
    r"David Lloyd(?: Clubs?)?,? (?!Clubs?\b|Leisure|Team|App|Booking|Class|Court)((?:[A-Z][a-z'’-]+ ?){1,3})"
)
_WAITING_LIST_CAVEAT = "waiting list"
_STATUS_PATTERNS_BY_CAVEAT = {
    _WAITING_LIST_CAVEAT: re.compile("wait", re.I),
    "not confirmed": re.compile("fail|declin|unpaid|pending|provisional|unsuccess", re.I),
}
_PROMOTION = re.compile(r"\b(?:promo|offer|voucher|use code)", re.I)  # Its code may resemble a reference.
_NONSTANDARD_REFERENCE = re.compile(r"(?=.*\d)[\w/-]{5,30}")  # "12345678", "BK-2041"
_SESSION_NOUN = r"\b(?:class|session|booking|court|lesson|course)\b"
_MEMBER_SESSION = re.compile(rf"\b(?:your|this)(?: \S+){{0,4}} {_SESSION_NOUN}", re.I)  # "your Spin class"
_ANY_SESSION = re.compile(rf"{_SESSION_NOUN}|^your\b.*\d(?:[:.]\d\d| ?[ap]m)", re.I)  # Also "Your Yoga at 6pm"
_WHOLE_BOOKING = re.compile(r"\b(?:booking|course|reservation)\b", re.I)
_SINGLE_SESSION = re.compile(r"\b(?:class|session|lesson)\b(?! booking)", re.I)
_SESSION_SELECTOR = re.compile(r"\b(?:week|session|lesson) \d\d?\b(?![:.]\d)|\b(?:one|a)\b", re.I)  # "Week 2", "one of"
_COURSE_START = re.compile(r"\bcourse (?:from|starting|beginning)\b", re.I)  # Its date identifies no single session.


class _Mentions(NamedTuple):
    """The names that occur anywhere in a mail. They are fallbacks for a block that lacks the corresponding row."""

    booked_sport: str | None  # From a line about the booking, because a navigation menu also names sports.
    any_sport: str | None
    club: str | None


def parse_booking_mail(mail: Mail) -> dict[str, Record]:
    """Return the booking updates in `mail`, by reference or under `_NO_REFERENCE_KEY`. Marketing mail has none.

    The plain-text part is parsed if the HTML part is missing, has no updates, or cannot be parsed. Raise MailParseError
    if `mail` is about a booking but neither part can be parsed.
    """
    if not mail.html:
        return _parse_plain_part(mail)
    try:
        updates = _parse_body(mail, layout.parse_html_body(mail.html), "HTML")
    except MailParseError as error:
        logger.debug("the HTML part cannot be parsed: %s", error)
        if mail.plain_text and (updates := _parse_plain_part(mail)):
            return updates
        raise
    return updates or _parse_plain_part(mail)


def _parse_plain_part(mail: Mail) -> dict[str, Record]:
    """Return the booking updates in the plain-text part of `mail`, by reference or under `_NO_REFERENCE_KEY`.

    Return {} if it is not a booking mail. Raise MailParseError if it is one but cannot be parsed.
    """
    return _parse_body(mail, layout.parse_plain_body(mail.plain_text), "plain-text")


def _parse_body(mail: Mail, body: BookingBody, part_name: str) -> dict[str, Record]:
    """Return the updates in one `body` of `mail`, by reference. `part_name` identifies the body in the log.

    Return {} if it is not a booking mail. Raise MailParseError if it is one but cannot be parsed.
    """
    parser = _BookingBodyParser(mail, body)
    is_booking_mail, evidence = parser.classify_mail()
    if not is_booking_mail:
        logger.debug("the %s part is not a booking mail: %s: %.80r", part_name, evidence.rule, evidence.text)
        return {}
    logger.debug("the %s part is a booking mail: %s: %.80r", part_name, evidence.rule, evidence.text)
    return {update.reference or _NO_REFERENCE_KEY: update for update in parser.parse_booking_updates()}


class _BookingBodyParser:
    """Parses one `body` of a `mail`, and holds the context that applies to all of its blocks."""

    def __init__(self, mail: Mail, body: BookingBody) -> None:
        self._mail = mail
        self._body = body
        self._lines = [mail.subject, *body.leading_lines, *body.trailing_lines]
        self._classifier = BookingMailClassifier(mail.subject, body)
        self._blocks = _build_session_blocks(body)
        self._reference_rows = [block["reference"] for block in body.blocks if block.get("reference")]
        self._primary_references = self._find_primary_references()
        self._strikethrough_references = find_references(" ".join(body.strikethrough_texts))
        self._mentions = _find_mentions(self._lines)

    def classify_mail(self) -> tuple[bool, Evidence]:
        """Return whether the mail affects a booking, and the evidence for that decision."""
        if sentence := self._classifier.find_failure_sentence():
            return False, Evidence("it reports a failure or a refund, and gives no status", sentence)
        if references := self._primary_references or self._strikethrough_references:
            return True, Evidence("it has a booking reference", references[0])
        if sentence := self._classifier.booking_sentence:
            return True, Evidence("it has a booking phrase", sentence)
        if evidence := self._find_session_change_evidence():
            return True, evidence
        rule = "it has no reference, no booking phrase, and no change to a session; subject"
        return False, Evidence(rule, self._mail.subject)

    def parse_booking_updates(self) -> list[BookingUpdate]:
        """Return an update for each booking that the mail describes, strikes out, cancels or supersedes.

        Raise MailParseError if there is none, a block is invalid, or the mail's year or session count is out of range.
        """
        if not dates.is_supported_timestamp(self._mail.date):
            raise MailParseError(f"its Date header is outside the years {MIN_YEAR} to {MAX_YEAR}")
        booking_updates = [
            self._build_booking_update(reference, session_updates)
            for reference, session_updates in self._parse_blocks_by_reference().items()
        ]
        block_references = {booking_update.reference for booking_update in booking_updates}
        terminated_references = [
            reference
            for reference in dict.fromkeys(self._get_terminated_references())
            if reference not in block_references
        ]
        for booking_update in booking_updates:
            if _contains_change(booking_update.session_updates):
                booking_update.replaces = terminated_references
        for reference in terminated_references:
            logger.debug("booking %r may be cancelled: its reference is struck out, cancelled or superseded", reference)
            cancellation = SessionUpdate(status=BookingStatus.CANCELLED)
            if reference in self._classifier.cancelled_references:
                cancellation = self._parse_prose_cancellation(cancellation, reference)
            booking_updates.append(self._build_booking_update(reference, [cancellation]))
        if not booking_updates:
            raise MailParseError("it is about a booking, but all of its times are struck out")
        return booking_updates

    def _find_session_change_evidence(self) -> Evidence | None:
        """Return the evidence that a mail with no reference cancels or changes a session, or None.

        A statement alone is insufficient, because memberships are also cancelled, and opening hours changed. The mail
        must also have a session's details, name a session and a date, or cancel the member's session ("your class").
        """
        cancellation_sentences = self._classifier.get_status_sentences(BookingStatus.CANCELLED)
        sentences = cancellation_sentences + self._classifier.get_status_sentences(BookingStatus.CHANGED)
        for block in self._blocks:
            is_session = block.get("date") and block.get("time") and block.keys() - _DATE_AND_TIME_FIELDS
            if is_session and (sentences or has_cancelled_status(block)):
                text = sentences[0] if sentences else block["status"]
                return Evidence("it has a session's details, and a cancellation or change", text)
        has_date_row = any(block.get("date") for block in self._blocks)
        if has_date_row or dates.find_dates(" | ".join(sentences), self._mail.date):
            rule = "it has a date, and cancels or changes a session"
            matching_sentences = [sentence for sentence in sentences if _ANY_SESSION.search(sentence)]
        else:
            rule = "it cancels the member's session"
            matching_sentences = [sentence for sentence in cancellation_sentences if _MEMBER_SESSION.search(sentence)]
        return Evidence(rule, matching_sentences[0]) if matching_sentences else None

    def _find_primary_references(self) -> list[str]:
        """Return the references of the bookings that the blocks describe.

        The sources, by priority, are the reference rows, one reference from the prose, and the reference rows whose
        values have a nonstandard format.
        """
        if row_references := find_references(" ".join(self._reference_rows)):
            return row_references
        prose_references = find_references("\n".join(line for line in self._lines if not _PROMOTION.search(line)))
        if prose_references:
            active_references = [
                reference for reference in prose_references if reference not in self._classifier.cancelled_references
            ]
            return active_references[:1] or prose_references[:1]
        return [row.upper() for row in self._reference_rows if _NONSTANDARD_REFERENCE.fullmatch(row)]

    def _get_terminated_references(self) -> list[str]:
        """Return the references that the mail strikes out, cancels, or supersedes with one in a reference row."""
        references = self._strikethrough_references + self._classifier.cancelled_references
        if self._reference_rows:
            references += self._classifier.superseded_references
        return references

    def _build_booking_update(self, reference: str | None, session_updates: list[SessionUpdate]) -> BookingUpdate:
        """Build the update of the booking `reference` from `session_updates` and the mail's prose.

        A change may fill a missing `day` in `session_updates`. Raise MailParseError if there are more than
        `MAX_SESSION_COUNT` updates or blocks.
        """
        booking_update = BookingUpdate(**self._mail.origin, reference=reference, session_updates=session_updates)
        if len(session_updates) > MAX_SESSION_COUNT or len(self._blocks) > MAX_SESSION_COUNT:
            raise MailParseError(f"it has more than the limit of {MAX_SESSION_COUNT} sessions")
        booking_update.is_reinstatement = self._classifier.is_reinstatement
        if all(update.status == BookingStatus.BOOKED for update in session_updates):
            booking_update.is_reminder = self._classifier.is_reminder
            return booking_update
        if len(session_updates) == 1 and not self._body.old_values:
            booking_update.session_ordinal = self._classifier.find_session_ordinal()
        booking_update.excerpt = self._classifier.build_excerpt()
        booking_update.mentioned_days = self._find_mentioned_days()
        booking_update.is_partial = not self._is_whole_booking_cancelled(reference)
        if _contains_change(session_updates):
            self._set_old_dates_and_times(booking_update)
        return booking_update

    def _find_mentioned_days(self) -> list[date]:
        """Return the earliest `MAX_SESSION_COUNT` distinct dates in the subject and the leading sentences, sorted."""
        clauses = self._parse_clauses(self._classifier.get_introduction())
        return sorted({day for clause in clauses for day in clause.days})[:MAX_SESSION_COUNT]

    def _parse_clauses(self, sentences: Iterable[str]) -> list[prose.Clause]:
        """Return the dates, start times and qualifiers of each of `sentences`, relative to the mail's date."""
        return [prose.parse_clause(sentence, self._mail.date) for sentence in sentences]

    def _is_whole_booking_cancelled(self, reference: str | None) -> bool:
        """Return True if a cancellation of `reference` would cover the whole booking, and not only some sessions.

        It does not check that the mail cancels anything.
        """
        text = " | ".join(self._classifier.get_status_sentences(BookingStatus.CANCELLED, reference))
        if self._classifier.is_partial or _SINGLE_SESSION.search(text):
            return False
        if reference not in self._primary_references:
            return True  # The mail's dates are those of another booking.
        names_booking = not text or _WHOLE_BOOKING.search(text) or find_references(text)
        return bool(names_booking) and not self._find_mentioned_days()

    def _set_old_dates_and_times(self, booking_update: BookingUpdate) -> None:
        """Set `old_days` and `old_starts` of `booking_update` to the dates and start times that the mail replaces.

        Neither is set if only sentences give old values, and they just repeat the new values in the rows. If there is
        exactly one old date, it also becomes the `day` of each of the `session_updates` that has none.
        """
        sentences = [
            *self._classifier.get_status_sentences(BookingStatus.CHANGED),
            *self._classifier.get_status_sentences(BookingStatus.CANCELLED),
        ]
        is_from_prose = any(update.is_from_prose for update in booking_update.session_updates)
        clauses = self._parse_clauses(
            prose.extract_old_clause(sentence) for sentence in sentences if not _COURSE_START.search(sentence)
        )
        clauses = [clause for clause in clauses if is_from_prose or len(clause.days) <= 1]
        old_text = " | ".join(self._body.old_values)
        old_days = dates.find_dates(old_text, self._mail.date) + [day for clause in clauses for day in clause.days]
        old_starts = dates.find_start_times(old_text) + [start for clause in clauses for start in clause.starts]
        old_days, old_starts = sorted(set(old_days))[:MAX_SESSION_COUNT], sorted(set(old_starts))
        for update in booking_update.session_updates:
            if not update.day and len(old_days) == 1:  # "Your class on 5 May has been moved to 19:00"
                update.day = old_days[0]
        new_starts = {update.start for update in booking_update.session_updates}
        repeats_new_values = set(old_days) <= booking_update.days and set(old_starts) <= new_starts
        if self._body.old_values or is_from_prose or not repeats_new_values:
            booking_update.old_days, booking_update.old_starts = old_days, old_starts

    def _parse_blocks_by_reference(self) -> dict[str | None, list[SessionUpdate]]:
        """Parse the blocks, and return their distinct session updates by booking reference.

        A block with no reference takes the mail's, and the key is None if the mail has none either. Only the first
        `MAX_SESSION_COUNT` + 1 blocks are parsed. Raise MailParseError as `_parse_block` does.
        """
        updates_by_reference: dict[str | None, list[SessionUpdate]] = {}
        for block in self._blocks[: MAX_SESSION_COUNT + 1]:
            references = (
                find_references(block.get("reference", ""))
                or self._primary_references
                or self._strikethrough_references
            )
            reference = references[0] if references else None
            for update in self._parse_block(block, reference or ""):
                if update not in updates_by_reference.setdefault(reference, []):
                    updates_by_reference[reference].append(update)
        return updates_by_reference

    def _parse_block(self, block: DetailBlock, reference: str) -> list[SessionUpdate]:
        """Return the session updates that `block` implies for the booking `reference`, or [] if it is struck out.

        Raise MailParseError if it has no valid date and time. A cancellation or a change may omit either, but an
        invalid date still raises.
        """
        status, evidence = self._classifier.classify_status(block.get("status", ""), reference)
        update = _build_session_update(
            block, status, self._mail.date, self._mentions, is_waiting_list=self._classifier.is_waiting_list
        )
        logger.debug(
            "block (date %s, start %s, caveat %s) is %s; evidence: %s: %.80r",
            update.day,
            update.start,
            update.caveat,
            status,
            evidence.rule,
            evidence.text,
        )
        if update.is_cancelled:
            return self._parse_cancellation(block, update, reference)
        if update.is_timed:
            return [update]
        if self._is_strikethrough_block(block):
            logger.debug("the block is skipped: it lacks a date or time, and the mail has strikethrough text")
            return []
        if status == BookingStatus.CHANGED and (change := self._parse_partial_change(block, update)):
            return [change]
        raise MailParseError("it is about a booking, but gives no date and time that can be read, and no cancellation")

    def _parse_cancellation(self, block: DetailBlock, update: SessionUpdate, reference: str) -> list[SessionUpdate]:
        """Return the updates for a `block` of a mail that cancels the booking `reference`, or one of its sessions.

        `update` is the block, parsed as cancelled. It becomes changed if the block shows the replacement session, and
        booked if it shows a remaining one. If the block may not be the cancelled session, the cancellation comes from
        the prose, and a booked update may follow it. Return [] for a struck-out block, or a remaining one with no time.
        Raise MailParseError if `block` has an invalid date.
        """
        has_struck_session = dates.contains_date_or_time(" | ".join(self._body.strikethrough_texts), self._mail.date)
        if update.day is None:
            if block.get("date"):
                raise MailParseError("it cancels a session, but its date can't be read")
            if self._is_strikethrough_block(block):
                return []
            return [self._parse_prose_cancellation(update, reference)]
        if block.get("status"):
            return [replace(update, is_uncertain=not has_cancelled_status(block))]
        if has_struck_session and update.is_timed:
            logger.debug("the block is a change: the cancelled session is the strikethrough text")
            return [replace(update, status=BookingStatus.CHANGED)]
        if any(map(has_cancelled_status, self._blocks)):
            logger.debug("the block remains booked: only other blocks have a cancelled Status row")
            return [replace(update, status=BookingStatus.BOOKED)] if update.is_timed else []
        if (qualifiers := self._find_row_qualifiers(reference)) is not None:
            return [replace(update, qualifiers=qualifiers, is_uncertain=self._classifier.is_contradictory)]
        logger.debug("the block may not be the cancelled session, so only a sentence can identify that")
        cancellation = self._parse_prose_cancellation(SessionUpdate(status=BookingStatus.CANCELLED), reference)
        cancellation.is_uncertain |= cancellation.day is None
        if self._classifier.lists_booked_sessions and update.is_timed and update.day != cancellation.day:
            return [cancellation, replace(update, status=BookingStatus.BOOKED)]
        return [cancellation]

    def _find_row_qualifiers(self, reference: str) -> list[list[str]] | None:
        """Return the qualifiers of the cancellation of `reference`, or None if it may not cover all the mail's blocks.

        Qualifiers are the words in a cancelling sentence that may identify the session, such as "boxing". A mail with
        one block gives a list for each sentence, and a mail with several gives one combined list. The result is None
        if, for example, those sentences name dates other than the blocks'.
        """
        sentences = self._classifier.get_status_sentences(BookingStatus.CANCELLED, reference)
        has_one_block = len(self._blocks) == 1
        if has_one_block:  # The block shows which session "week 2" is.
            sentences = [_SESSION_SELECTOR.sub("", sentence) for sentence in sentences]
        clauses = self._parse_clauses(sentences)
        prose_days = {day for clause in clauses for day in clause.days}
        block_days = set(dates.find_dates(" | ".join(block.get("date", "") for block in self._blocks), self._mail.date))
        if self._classifier.lists_other_sessions or prose_days not in (set(), block_days):
            return None
        if has_one_block:
            return [clause.qualifiers for clause in clauses]
        if self._classifier.is_partial or set(self._find_mentioned_days()) not in (set(), block_days):
            return None
        return [[word for clause in clauses for word in clause.qualifiers]]

    def _parse_prose_cancellation(self, update: SessionUpdate, reference: str) -> SessionUpdate:
        """Return a copy of the undated cancellation `update`, with the day, start and qualifiers that the prose gives.

        The sources are the sentences that cancel the booking `reference` and, for the day and start, strikethrough
        text. The copy is uncertain if they name several dates or times, or the mail contradicts them.
        """
        clauses = self._parse_clauses(self._classifier.get_status_sentences(BookingStatus.CANCELLED, reference))
        struck_clause = prose.parse_clause(" | ".join(self._body.strikethrough_texts), self._mail.date)
        days = {day for clause in (*clauses, struck_clause) for day in clause.days}
        starts = {start for clause in (*clauses, struck_clause) for start in clause.starts}
        is_uncertain = len(days) > 1 or len(starts) > 1 or self._classifier.is_contradictory
        logger.debug("the sentences give %s; uncertain: %s", clauses, is_uncertain)
        return replace(
            update,
            day=days.pop() if len(days) == 1 else None,
            start=starts.pop() if len(starts) == 1 else update.start,
            likely_activity=None,
            is_from_prose=True,
            qualifiers=[clause.qualifiers for clause in clauses],
            is_uncertain=is_uncertain,
        )

    def _parse_partial_change(self, block: DetailBlock, update: SessionUpdate) -> SessionUpdate | None:
        """Return the `update` of a change that gives only its new values, completed from the prose if possible.

        It is uncertain if there is no new value, the sentences disagree, or a date or time is struck out and no new
        start is given. Return None if `block` has an invalid date or time.
        """
        if (block.get("date") and not update.day) or (block.get("time") and not update.start):
            return None
        if update.start:
            return update
        sentences = self._classifier.get_status_sentences(BookingStatus.CHANGED)
        moves = [move for sentence in sentences if (move := prose.parse_move(sentence, self._mail.date))]
        if moves and not self._classifier.is_contradictory:
            logger.debug("the block has no time, so the new values come from %s", moves[0])
            return replace(
                update,
                day=moves[0].day or update.day,
                start=moves[0].start,
                end=moves[0].end,
                location=moves[0].location or update.location,
                likely_activity=None,
                is_from_prose=True,
                qualifiers=[move.old.qualifiers for move in moves],
                is_uncertain=any(move.start != moves[0].start or move.day != moves[0].day for move in moves),
            )
        has_new_value = bool(update.day or update.location or update.coach)
        is_new_time_missing = dates.contains_date_or_time(" | ".join(self._body.strikethrough_texts), self._mail.date)
        return replace(update, is_uncertain=is_new_time_missing or not has_new_value)

    def _is_strikethrough_block(self, block: DetailBlock) -> bool:
        """Return True if `block` is one of several, and its missing date or time may be strikethrough text."""
        is_complete = block.get("date") and block.get("time")
        return bool(self._body.strikethrough_texts) and len(self._blocks) > 1 and not is_complete


def _contains_change(session_updates: list[SessionUpdate]) -> bool:
    return any(update.status == BookingStatus.CHANGED for update in session_updates)


def _build_session_blocks(body: BookingBody) -> list[DetailBlock]:
    """Return the blocks of `body` that have a date or time, each with defaults from the blocks that have neither.

    Blocks with only date and time fields are dropped if another has more. If no block has a date or time, the defaults
    form the only block.
    """
    timed_blocks: list[DetailBlock] = []
    shared_details: DetailBlock = {}
    for block in body.blocks:
        if block.get("date") or block.get("time"):
            timed_blocks.append(block)
        else:
            shared_details |= {field: value for field, value in block.items() if value}
    if not timed_blocks:
        return [shared_details]
    # Opening hours and adverts for events also have a time, but no other field.
    detailed_blocks = [block for block in timed_blocks if block.keys() - _DATE_AND_TIME_FIELDS]
    return [shared_details | block for block in detailed_blocks or timed_blocks]


def _find_mentions(lines: list[str]) -> _Mentions:
    """Return the first sport in a line with "book" or "your", the first sport in any of `lines`, and the first club.

    Each is None if there is none.
    """
    club_match = _CLUB.search("\n".join(lines))
    return _Mentions(
        booked_sport=_find_sport(line for line in lines if _BOOKING_KEYWORD.search(line)),
        any_sport=_find_sport(lines),
        club=club_match[1].strip() if club_match else None,
    )


def _find_sport(lines: Iterable[str]) -> str | None:
    """Return the first sport that `lines` name, capitalised, or None."""
    match = _SPORT.search("\n".join(lines))
    return match[0].capitalize() if match else None


def _build_session_update(
    block: DetailBlock, status: BookingStatus, sent_at: datetime, mentions: _Mentions, *, is_waiting_list: bool
) -> SessionUpdate:
    """Build an update with `status` from the values of `block`, resolving incomplete dates relative to `sent_at`.

    For a missing activity or club, `mentions` supplies `likely_activity` or `likely_club`.
    """
    date_text = block.get("date", "")
    days = dates.find_dates(f"{date_text} | {block.get('time', '')}", sent_at)
    start, end = dates.parse_time_range(f"{date_text} | {_join_time_fields(block)}") or (None, None)
    return SessionUpdate(
        status=status,
        day=days[0] if days else None,
        start=start,
        end=end,
        activity=_get_name(block, "activity"),
        club=_get_name(block, "club"),
        location=_get_name(block, "location"),
        coach=_get_name(block, "coach"),
        caveat=_find_caveat(block, is_waiting_list),
        likely_activity=None if block.get("activity") else _infer_activity(block, mentions),
        likely_club=None if block.get("club") else mentions.club,
    )


def _get_name(block: DetailBlock, field: str) -> str | None:
    """Return the value of `field` in `block`, shortened to `MAX_NAME_LENGTH`, or None if it is empty."""
    return textwrap.shorten(block.get(field, "")[: 2 * MAX_NAME_LENGTH], MAX_NAME_LENGTH, placeholder="…") or None


def _join_time_fields(block: DetailBlock) -> str:
    """Return the time fields of `block` as "start - end | duration", for `dates.parse_time_range`."""
    time_range = block.get("time", "")
    if time_range and block.get("end"):
        time_range += f" - {block['end']}"
    return f"{time_range} | {block.get('duration', '')}"


def _infer_activity(block: DetailBlock, mentions: _Mentions) -> str | None:
    """Return the sport from a line about the booking, else from the location of `block`, else from any line."""
    return mentions.booked_sport or _find_sport([block.get("location", "")]) or mentions.any_sport


def _find_caveat(block: DetailBlock, is_waiting_list: bool) -> str | None:
    """Return why the booking is not guaranteed, "waiting list" or "not confirmed", or None if it is.

    The Status row of `block` decides. `is_waiting_list` applies only if that row is missing or empty.
    """
    status_row = block.get("status")
    if not status_row:
        return _WAITING_LIST_CAVEAT if is_waiting_list else None
    for caveat, pattern in _STATUS_PATTERNS_BY_CAVEAT.items():
        if pattern.search(status_row):
            return caveat
    return None
