"""Deciding whether a mail is a reply to one of the user's applications, and building its event."""

import logging
import re
from functools import cache, cached_property
from typing import NamedTuple

from popit.mail.message import Mail
from popit.parsing import free_text
from popit.parsing.cards import classification
from popit.parsing.models import Board
from popit.parsing.replies import arrangements, entities
from popit.parsing.replies.body import ReplyBody, extract_body
from popit.parsing.replies.calendar import ParsedCalendar, is_calendar_response, parse_calendar
from popit.parsing.replies.classifier import Prediction, Topic, load_classifier
from popit.parsing.replies.features import extract_features
from popit.store.models import ApplicationDetails, EventKind, EventRecord, Meeting
from popit.text import normalization
from popit.text.vocabulary import ALERT_TERMS, REPLY_PATTERNS, REPLY_TERMS

logger = logging.getLogger(__name__)


class _Threshold:
    """The probabilities that the classifier's outputs need."""

    UNAMBIGUOUS_REPLY = 0.93  # Of the topic, for a mail to start an application.
    REPLY_TO_APPLICANT = 0.6  # The same, if it has a phrase such as "your application".
    PROBABLE_REPLY = 0.35  # Of the topic, for a mail to be matched by its employer and title.
    REPLY_WITHOUT_JOB_WORDING = 0.7  # The same, if it has no word such as "role" or "interview".
    KIND = 0.45  # Below this, the event is an uncertain update.
    OUTCOME = 0.6  # The same for an offer or a rejection, which are the most costly kinds to get wrong.
    OUTCOME_WITH_MEETING = 0.9  # A mail with a calendar invitation is otherwise an interview.


class _JobContextScore:
    """The weights for a mail that has terms of another kind of application. Each term counts 1 for its side."""

    OCCUPATION = 2  # Added if the title contains a known occupation.
    INTERVIEW = 1  # Added if it also mentions an interview, to which one may have to bring a passport.
    MIN_MARGIN = 2  # The job terms must lead by this much.


_OPENING_SENTENCE_COUNT = 5
_MAX_REFERENCE_CODE_COUNT = 30

# A cheap prefilter: the body of bulk mail with none of these substrings is not parsed.
_REPLY_KEYWORDS = (
    "applica", "applying", "applied", "interview", "candida", "your interest", "your cv", "your resume", "phone screen",
    "offer letter", "offer of employment", "job offer", "offer you the", "you join", "next round", "recruiter",
    "assessment", "vacancy", " post.", " position", " role", " ref ", " ref:", "our offer",
)  # fmt: skip
_RECEIPT_KEYWORDS = ("received your application", "for applying")
_ROLE_ADDRESS = re.compile(r"(?:talent|careers?|recruit\w*|hr|hiring|people)\b")
_AUTO_REPLY_PREFIX = re.compile(r"(?:automatic reply|out of office|undeliverable|accepted|declined|tentative):", re.I)


class _Reason(NamedTuple):
    """The rule behind a decision, and what it matched. It is formatted only if it is logged."""

    rule: str
    evidence: object = None

    def __str__(self) -> str:
        """Return the rule, followed by the truncated repr of any evidence."""
        return f"{self.rule}: {self.evidence!r:.300}" if self.evidence else self.rule


def parse_reply(mail: Mail, board: Board | None, *, is_linked: bool = False) -> EventRecord | None:
    """Return the event that `mail` reports about an application, or None. `board` is the sender's board, if any.

    If `is_linked`, the mail is in an application's thread or from its contact or employer, so it gives an event
    unless it is a pasted advert, an automatic or calendar response, or a forward with no text of its own. A mail that
    only may be a reply gives an event with `is_unambiguous` False.
    """
    reason = _find_non_reply_reason(mail) or (None if is_linked else _find_prefilter_reason(mail, board))
    if reason:
        logger.debug("Not a reply: %s", reason)
        return None
    body = extract_body(mail)
    if mail.has_forwarding_marker and not body.opening:
        logger.debug("Not a reply: it is a forward with no text of its own")
        return None
    return _ReplyParser(mail, body, board).parse_event(is_linked=is_linked)


def _find_non_reply_reason(mail: Mail) -> _Reason | None:
    """Return why `mail` is not a reply, even in an application's thread, or None.

    The reasons are that it is a pasted advert, an automatic response, or a calendar's answer to an invitation.
    """
    if mail.is_pasted:
        return _Reason("it is a pasted advert")
    if match := _AUTO_REPLY_PREFIX.match(mail.base_subject):
        return _Reason("its subject marks an automatic response", match[0])
    if mail.get_header("auto-submitted").lower().startswith("auto-replied") and not mail.is_automated:
        return _Reason("its Auto-Submitted header marks a person's automatic response")
    if is_calendar_response(mail.calendar):
        return _Reason("its calendar only answers an invitation")
    return None


def _find_prefilter_reason(mail: Mail, board: Board | None) -> _Reason | None:
    """Return why `mail` is not worth classifying, or None if it is. `board` is the sender's board, if any.

    A mail is rejected if its subject has a count of jobs. Bulk mail and a board's mail are also rejected if the subject
    announces a list of jobs, or if there is no sign of a reply, such as the word "application".
    """
    if classification.contains_job_count(mail.subject):
        return _Reason("its subject has a count of jobs")
    if not (board or mail.is_bulk) or mail.calendar:
        return None
    is_job_list = ALERT_TERMS.contains_phrase("list of jobs", mail.subject)
    if is_job_list and not _find_pattern("application", mail.subject) and not mail.contains_any_word(_RECEIPT_KEYWORDS):
        return _Reason("it is bulk or from a board, and its subject matches [list of jobs]")
    if mail.contains_any_word(_REPLY_KEYWORDS) or entities.is_ats_address(mail.sender) or mail.is_from_person:
        return None
    return _Reason("it is bulk, and has no reply keyword, ATS sender or calendar")


@cache
def _compile_section(section: str) -> re.Pattern[str]:
    """Return a pattern that matches any entry of `section` in reply_patterns.txt, as whole words."""
    return re.compile(rf"\b(?:{'|'.join(REPLY_PATTERNS.sections[section])})\b")


def _find_pattern(section: str, text: str) -> str | None:
    """Convert `text` to lower case, and return its first match for `section` of reply_patterns.txt, or None."""
    match = _compile_section(section).search(text.lower())
    return match[0] if match else None


class _ReplyParser:
    """The decisions about one mail's text. Its costly features are computed on first use."""

    def __init__(self, mail: Mail, body: ReplyBody, board: Board | None) -> None:
        self._mail, self._body, self._board = mail, body, board
        self._subject = mail.base_subject.replace("’", "'")
        self._sentences = body.sentences
        self._text = " ".join((self._subject, *self._sentences))
        self._applicant_name = body.addressee or mail.recipient_name
        self._is_from_ats = entities.is_ats_address(mail.sender)
        self._is_from_ats_or_board = self._is_from_ats or bool(board)
        self._calendar_interview = _find_pattern("interview", self._subject) if mail.calendar else None

    def parse_event(self, *, is_linked: bool) -> EventRecord | None:
        """Return the mail's event, or None if `_find_exclusion_reason` rejects the mail and `is_linked` is False.

        `is_linked` means that the mail is in an application's thread, or is from its contact or employer. Such a mail,
        if rejected, gives an event with `is_probable` False.
        """
        reason = self._find_exclusion_reason(is_linked=is_linked)
        if reason and not is_linked:
            logger.debug("Not a reply: %s", reason)
            return None
        ambiguity_reason = reason or self._find_ambiguity_reason()
        logger.debug("Classified as %s", self._prediction)
        logger.debug("A reply%s", f" if it matches an application: {ambiguity_reason}" if ambiguity_reason else "")
        return self._build_event(is_probable=not reason, is_unambiguous=not ambiguity_reason)

    @cached_property
    def _prediction(self) -> Prediction:
        """The classifier's outputs for the subject and body: the topic, the event kind and the two flags.

        The flags are `needs_reply` and `changes_interview`. The subject of a forward is ignored.
        """
        subject = "Re:" if self._mail.has_forwarding_marker else self._subject
        return load_classifier().classify_features(extract_features(subject, self._sentences))

    @cached_property
    def _applicant_phrase(self) -> str | None:
        """The first phrase in the subject or body that addresses an applicant, such as "your application", or None."""
        return _find_pattern("addressed to applicant", self._text)

    @cached_property
    def _title(self) -> str | None:
        """The job title that the subject or body gives, or None."""
        return entities.extract_title(self._subject, self._sentences, self._applicant_name)

    @cached_property
    def _employer(self) -> str | None:
        """The employer that the mail names or else that its sender's address implies, or None."""
        return entities.extract_employer(self._mail, self._sentences, self._title, self._applicant_name, self._board)

    def _find_exclusion_reason(self, *, is_linked: bool) -> _Reason | None:
        """Return why the mail's text is not that of a reply to a job application, or None if it may be.

        `is_linked` means that the mail is in an application's thread, or is from its contact or employer. It waives
        only the rule that a mail needs some sign of a job, such as a title, or else a personal request for a reply.
        """
        if self._calendar_interview:
            return self._find_other_addressee_reason() or self._find_non_job_reason()
        if self._mail.calendar and not (self._is_from_ats or _find_pattern("application", self._text) or self._title):
            return _Reason("it is a meeting, with no title or [application]")
        if (self._board or self._mail.is_bulk) and not (self._is_from_ats or self._has_reply_opening()):
            return _Reason("it is bulk or from a board, and its opening does not match [reply opening]")
        cites_application = self._applicant_phrase and (self._board or entities.extract_reference([self._text]))
        has_job_wording = _find_pattern("application", self._text) or REPLY_TERMS.contains_phrase(
            "job context", self._text
        )
        has_context = has_job_wording or self._is_from_ats or is_linked or self._applicant_phrase or self._title
        if not has_context and (self._mail.is_bulk or not self._prediction.needs_reply):
            return _Reason("it has no job wording, title or personal request, and is from no known employer")
        min_probability = (
            _Threshold.PROBABLE_REPLY if has_job_wording or self._is_from_ats else _Threshold.REPLY_WITHOUT_JOB_WORDING
        )
        is_improbable = self._prediction.topic_probabilities[Topic.REPLY] < min_probability
        if is_improbable and not (cites_application or self._is_titled_as_job_interview()):
            return _Reason("the classifier gives another topic", str(self._prediction))
        return self._find_other_addressee_reason() or self._find_account_reason() or self._find_non_job_reason()

    def _is_titled_as_job_interview(self) -> bool:
        """Return True for an invitation that is not bulk mail, with a subject such as "Interview - Data Engineer"."""
        if self._mail.is_bulk or self._prediction.kind != EventKind.INTERVIEW:
            return False
        title = _find_pattern("interview", self._subject) and self._title
        return bool(title and title in self._subject and classification.contains_occupation(title))

    def _has_reply_opening(self) -> bool:
        """Return True if the mail is from a person, or its subject or first sentences are those of a reply.

        Later sentences are ignored, because an advert may end by thanking applicants and excluding some of them.
        """
        opening = " ".join((self._subject, *self._sentences[:_OPENING_SENTENCE_COUNT]))
        return self._mail.is_from_person or bool(_find_pattern("reply opening", opening))

    def _find_other_addressee_reason(self) -> _Reason | None:
        """Return why the mail is not addressed to an applicant, as when the user wrote it or is hiring, or None."""
        if self._applicant_phrase:
            return None
        if evidence := _find_pattern("other applicant", self._text):
            return _Reason("it is about another applicant", evidence)
        if self._is_from_ats_or_board:
            return None
        evidence = _find_pattern("written by applicant", " ".join(self._sentences))
        return _Reason("an applicant wrote it", evidence) if evidence else None

    def _find_account_reason(self) -> _Reason | None:
        """Return why the mail is about an account or an unsubmitted form, or None if it is not."""
        if self._prediction.needs_reply and "for applying" in self._text.lower():
            return None
        is_receipt_or_update = self._prediction.kind in (EventKind.APPLIED, EventKind.UPDATE)
        may_be_draft = is_receipt_or_update and not _find_pattern("receipt", self._text)
        evidence = REPLY_TERMS.find_phrases("account or draft", self._text if may_be_draft else self._subject)
        return _Reason("it is about an account or an unsubmitted form", evidence) if evidence else None

    def _find_non_job_reason(self) -> _Reason | None:
        """Return why the application is not for a job, but perhaps for a mortgage, passport or school, or None."""
        if self._is_from_ats_or_board or not REPLY_TERMS.contains_phrase("non-job context", self._text):
            return None
        has_occupation = bool(self._title and classification.contains_occupation(self._title))
        job_terms = REPLY_TERMS.find_phrases("job context", f"{self._mail.get_header('from')} {self._text}")
        text = self._text.replace(self._title, "") if self._title and has_occupation else self._text
        non_job_terms = REPLY_TERMS.find_phrases("non-job context", text)
        margin = len(job_terms) + _JobContextScore.OCCUPATION * has_occupation - len(non_job_terms)
        if has_occupation and _find_pattern("interview", text):
            margin += _JobContextScore.INTERVIEW
        if not non_job_terms or margin >= _JobContextScore.MIN_MARGIN:
            return None
        return _Reason("it is about another kind of application", non_job_terms)

    def _find_ambiguity_reason(self) -> _Reason | None:
        """Return why the mail counts as a reply only if it matches a known application, or None if it may start one.

        For example, it is a forward, the classifier is unsure of its topic, or it may be a recruiter's pitch.
        """
        if self._calendar_interview or self._is_from_ats:
            return None
        if self._mail.has_forwarding_marker:
            return _Reason("it forwards another mail")
        probabilities = self._prediction.topic_probabilities
        min_probability = _Threshold.REPLY_TO_APPLICANT if self._applicant_phrase else _Threshold.UNAMBIGUOUS_REPLY
        if probabilities[Topic.REPLY] < min_probability:
            return _Reason("the classifier is unsure of its topic")
        if self._board:
            return None if self._title or self._employer else _Reason("it is from a board, with no title or employer")
        has_outcome = self._applicant_phrase or self._select_kind([]) in (EventKind.OFFER, EventKind.REJECTED)
        if not has_outcome and (pitches := free_text.find_pitches(self._text)):
            return _Reason("it may pitch a job", pitches)
        if self._title:
            return None
        if not (self._applicant_phrase or self._mail.is_automated or _ROLE_ADDRESS.match(self._mail.sender)):
            return _Reason("it is from a person, with no title and no [addressed to applicant]")
        if entities.is_shared_domain_address(self._mail.sender):
            return _Reason("it is from a [shared domain] and has no title, so it may be personal mail")
        if REPLY_TERMS.contains_phrase("job context", f"{self._mail.get_header('from')} {self._text}"):
            return None
        return _Reason("it has neither a title nor [job context]")

    def _select_kind(self, meetings: list[Meeting]) -> EventKind | None:
        """Return the classifier's event kind, or None if its probability is too low and no rule overrides it.

        The board's rejection subject gives REJECTED, unless the kind is INTERVIEW or OFFER. Otherwise `meetings` that
        are all cancelled give UPDATE, and others give INTERVIEW, unless an offer or a rejection is very probable.
        """
        kind = self._prediction.kind
        if self._board and self._board.rejection_subject and re.match(self._board.rejection_subject, self._subject):
            return kind if kind in (EventKind.INTERVIEW, EventKind.OFFER) else EventKind.REJECTED
        if meetings and all(meeting.is_cancelled for meeting in meetings):
            return EventKind.UPDATE
        probability, is_outcome = (
            self._prediction.kind_probabilities[kind],
            kind in (EventKind.OFFER, EventKind.REJECTED),
        )
        if meetings or self._calendar_interview:
            return kind if is_outcome and probability >= _Threshold.OUTCOME_WITH_MEETING else EventKind.INTERVIEW
        return kind if probability >= (_Threshold.OUTCOME if is_outcome else _Threshold.KIND) else None

    def _build_event(self, *, is_probable: bool, is_unambiguous: bool) -> EventRecord:
        """Return the event record, with the fields by which it is later matched to an application.

        Both flags are stored in it. `is_probable` means that the text reads as a reply, and `is_unambiguous` that the
        event may start an application. A kind that the classifier can't decide gives an UPDATE with `is_uncertain`.
        """
        mail, prediction = self._mail, self._prediction
        calendar = parse_calendar(mail.calendar, mail.date) if mail.calendar else ParsedCalendar([])
        is_vacancy = not is_probable and prediction.topic == Topic.VACANCY
        kind = EventKind.UPDATE if is_vacancy else self._select_kind(calendar.meetings)
        logger.debug("Event kind: %s", kind or "uncertain, and so an update")
        may_arrange_interview = kind in (None, EventKind.INTERVIEW, EventKind.UPDATE) and not is_vacancy
        changes_interview = may_arrange_interview and prediction.changes_interview
        has_times = may_arrange_interview and (kind != EventKind.UPDATE or changes_interview) and not calendar.meetings
        return EventRecord(
            **mail.origin,
            kind=kind or EventKind.UPDATE,
            is_unambiguous=is_unambiguous,
            is_probable=is_probable,
            is_vacancy=is_vacancy,
            is_uncertain=not kind,
            needs_reply=prediction.needs_reply and kind != EventKind.REJECTED and not is_vacancy,
            changes_interview=changes_interview,
            source=self._board.name if self._board else None,
            sender=mail.sender,
            sender_key=entities.build_sender_key(mail, self._board),
            reply_to=self._find_reply_address(),
            advert=self._build_application_details(),
            opening=self._body.opening,
            thread=mail.thread_ids,
            reference_codes=sorted(normalization.find_reference_codes(self._text))[:_MAX_REFERENCE_CODE_COUNT],
            proposed_times=arrangements.find_proposed_times(self._sentences, mail.local_date) if has_times else [],
            proposed_zone=arrangements.find_zone_name(self._sentences) if has_times else None,
            meeting_url=arrangements.find_meeting_url(self._body.urls) if may_arrange_interview else None,
            meetings=calendar.meetings,
            calendar_problem=calendar.problem,
        )

    def _find_reply_address(self) -> str:
        """Return the address in Reply-To, or else the sender's, or "" if a reply would not be read.

        That is so if the address is automated, or if it is the sender's and the text says not to reply.
        """
        address = self._mail.reply_address
        return "" if address == self._mail.sender and _find_pattern("unmonitored", self._text) else address

    def _build_application_details(self) -> ApplicationDetails:
        """Return the job that the mail is about, with its sender as the contact if that is a person."""
        mail, board = self._mail, self._board
        reference = entities.extract_reference([self._subject, *self._sentences])
        is_from_person = not (mail.is_automated or self._is_from_ats_or_board)
        return ApplicationDetails(
            job_title=self._title,
            company=self._employer,
            ref=reference,
            application_id=reference,
            job_url=board.find_public_url(self._body.urls) if board else None,
            contact=(mail.sender_name or None) if is_from_person else None,
            email=mail.sender if is_from_person else None,
        )
