"""Rule-based classification of a booking mail's prose: which status it states, and what casts doubt on it.

A keyword is not enough, because a confirmation also explains how to cancel or change the booking. A phrase counts
only where it is asserted: not in a question, a condition or a negation.
"""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from popit.gym.layout import BookingBody, DetailBlock
from popit.gym.prose import REFERENCE
from popit.store.booking_models import BookingStatus
from popit.text.segmentation import split_sentences

# These limit the prose that is searched for dates and times.
_MAX_SENTENCE_COUNT = 20
_MAX_SENTENCE_LENGTH = 500
_MAX_EXCERPT_LENGTH = 300

_REFERENCE_ROW = re.compile(r"(?:booking )?ref(?:erence)?\b|DL.\S+$", re.I)
_UNICODE_HYPHEN = re.compile("[‑–]")

# Patterns that give a status.
_MEMBER_MOVED = re.compile(  # "we have moved you", "you've been rebooked"
    r"(?:moved|rebooked|transferred) you\b|you(?: have|['’]ve) been (?:moved|rebooked|transferred)", re.I
)
_STATUS_PHRASES = {
    BookingStatus.CANCELLED: re.compile(
        r"(?:been|is|are|was|were|now|successfully|(?:you|we)(?: have|['’]ve)?) cancell?ed"  # "has been cancelled"
        r"|(?:had|have) to cancel"
        r"|(?:been|is|are) (?:postponed|called off)|(?:no longer|not|n.t) (?:be )?running"
        r"|^(?:booking |class |court )?cancell(?:ed|ation)(?: confirm\w+)?$"  # A heading: "Class cancelled"
        r"|cancellation (?:is |has been )?confirmed"
        r"|confirm\w* (?:the|your) cancellation"
        r"|(?:no longer|not|n.t) (?:be )?(?:go(?:ing)? ahead|tak(?:e|ing) place)",  # "won't be going ahead"
        re.I,
    ),
    BookingStatus.CHANGED: re.compile(
        rf"been (?:changed|moved|updated|rescheduled)|amended|programming change|{_MEMBER_MOVED.pattern}", re.I
    ),
    BookingStatus.BOOKED: re.compile(
        r"(?:is|are|been|['’]re) (?:now |all )?(?:confirmed|booked|reserved)"  # "you're all booked"
        r"|booking confirm"
        r"|thank\w* (?:you )?for booking",
        re.I,
    ),
}
# In a subject or a Status row, one keyword is sufficient.
_STATUS_KEYWORDS = {
    BookingStatus.CANCELLED: re.compile(
        r"cancell?ed|(?:had|have) to cancel|cancellation(?! (?:polic|fail|(?:was )?unsuccess))|^(?:late )?cancel$", re.I
    ),
    BookingStatus.CHANGED: re.compile(r"(?<!un)(?<!no )chang|amend|updated|reschedul", re.I),
}

_CANCELLED_STATUS_ROW = re.compile(  # "Cancelled by the club", but not "Partly cancelled" or "Cancellation requested"
    r"\W*(?:(?:booking|class|session|late) )?(?:cancell?ed\b.*|cancel(?:lation)?(?: confirmed)?)", re.I
)

# Patterns that stop a later phrase in the same sentence from being an assertion.
_CONDITION = re.compile(  # "If your class is cancelled, ..."
    r"\b(?:if|once|unless|should|when(?:ever)?|where|until|event of|case of|policy(?!,)|terms|how to|need to"
    r"|to cancel,|will|may (?:be|have)|then|(?:bookings|classes|sessions|courts) (?:that|which)|any|free)\b",
    re.I,
)
_NEGATION = re.compile(  # "has not yet", "couldn't be", "unable to"
    r"(?:n['’]t|\b(?:can)?not|(?:un)?able to|failed to) (?:yet |be |been )*$", re.I
)

# Patterns that describe the mail as a whole.
_BOOKING_PHRASE = re.compile(
    r"booking (?:confirm|cancell(?:ed|ation)|amend|chang)"  # "Booking confirmation"
    r"|your (?:\w+ ){0,4}booking (?:is|has been|was) \w+ed\b"  # "your tennis booking has been moved"
    r"|you(?:['’]re| are) booked|programming change",
    re.I,
)
_FAILURE_OR_REFUND = re.compile(
    r"(?:could(?:n['’]t| not)(?: be)?|(?:were|was) unable to)"  # "we couldn't cancel", "could not be made"
    r" (?:cancel|chang|amend|book|complet|process|made|take pay)"
    r"|(?:booking|cancellation|change|payment) (?:was |has )?(?:unsuccessful|failed)"  # "payment failed"
    r"|(?:has not|hasn['’]t) been (?:made|cancell?ed|changed)"
    r"|^(?:your )?refund(?: \w+)?$"  # A heading: "Your refund"
    r"|(?:we have|we['’]ve|has been) refunded",
    re.I,
)
_WAITING_LIST = re.compile(
    r"(?:(?:are|['’]re) (?:\w+ ){0,2}on|added (?:you )?to|joined) (?:the|our) wait"  # "you're now on the waitlist"
    r"|^wait\w* ?list confirm",  # "Waiting list confirmation"
    re.I,
)
_NEW_REFERENCE = re.compile(  # "has a new reference", "replaces booking DL-7K2Q-93XA"
    r"new (?:booking )?ref|\breplace[sd] (?:\w+ ){0,3}DL-", re.I
)
_REMINDER = re.compile(
    r"(?<!send you a )(?<!send a )\breminder\b|to remind you|is coming up|^see you to"
    r"|^don.t forget your (?:booking|class|court|session)",
    re.I,
)
_REINSTATEMENT = re.compile(
    r"\b(?:reinstated|restored|re-?booked|booked (?:\w+ )?again|booked back|is back on)\b", re.I
)

# Patterns that cast doubt on a cancellation. They can only keep a session, and never select one.
_SESSION_SUBSET = re.compile(  # "your other sessions", "week 2", "on Monday"
    r"\b(?:other|remaining|first|second|third|last|final|next|one) (?:\w+ )?(?:session|class|date|lesson)"
    r"|\b(?:one|rest|part) of (?:your|the)|\b(?:session|class|lesson) \d|\bweeks?\b|\bhalf.term"
    r"|\bon the \w+(?:st|nd|rd|th)\b"
    r"|\b(?:only|except|apart from|until|resum\w+|today|tonight|tomorrow|(?:mon|tues|wednes|thurs|fri|satur|sun)day)\b",
    re.I,
)
_SESSION_ORDINAL = re.compile(r"\b(?:week|session|lesson) (\d\d?)\b(?![:./]\d| ?[ap]m)", re.I)  # "Week 2"
_CONTRADICTION = re.compile(  # "sent in error", "your class is going ahead", "your guest's place is cancelled"
    r"in error|by mistake|\b(?:ignore|disregard) (?:our|the)|reinstated|(?:not|n['’]t) (?:been )?cancell?ed"
    r"|^(?!.*\b(?:other|remaining|rest|not|longer|\w+n['’]t)\b).*\b(?:go(?:es|ing)? ahead|still stands|unaffected)"
    r"|\bguest.*cancel|cancel.*\bguest|cancellation request",
    re.I,
)
_OTHER_SESSIONS_HEADING = re.compile(  # "Your next session is:", "Your remaining sessions are below"
    r"^(?!.*\bbook\b).*?\b(?:(?P<booked>remaining|still|new|replacement)|other|next|instead|alternatives?|resum\w+)\b"
    r"(?:.*(?::$|\bbelow|\bfollow)| (?:session|class|date|booking)\w*$)",
    re.I,
)


class _Statement(NamedTuple):
    """A sentence that asserts a status."""

    status: BookingStatus
    references: list[str]  # Empty if the sentence has no reference, and so applies to every booking.
    sentence: str


class Evidence(NamedTuple):
    """The reason for a decision, for the log."""

    rule: str
    text: str  # The mail text that satisfies the rule.


class BookingMailClassifier:
    """Classifies a mail from its `subject` and `body`.

    The mail's introduction is its subject, followed by the sentences of the body's leading lines.
    """

    def __init__(self, subject: str, body: BookingBody) -> None:
        """Analyse `subject` and `body`, and set the attributes that describe the whole mail, such as `is_reminder`."""
        self._subject = subject
        self._body = body
        self._leading_sentences = _split_lines_into_sentences(body.leading_lines)
        self._introduction = [sentence[:_MAX_SENTENCE_LENGTH] for sentence in (subject, *self._leading_sentences)]
        self._subject_statuses = [
            status for status, keyword in _STATUS_KEYWORDS.items() if _find_assertion(keyword, subject)
        ]
        self._leading_statements = list(_iter_statements(self._leading_sentences))
        self._trailing_statements = list(_iter_statements(_split_lines_into_sentences(body.trailing_lines)))
        self._is_member_moved = bool(self._find_in_introduction(_MEMBER_MOVED))

        # The sentence that refers to a booking, such as "Booking confirmation", if there is one.
        self.booking_sentence = self._find_in_introduction(_BOOKING_PHRASE)
        self.is_waiting_list = bool(self._find_in_introduction(_WAITING_LIST))
        # True if the mail applies to only some of a booking's sessions.
        self.is_partial = any(map(_SESSION_SUBSET.search, self._introduction))
        self.is_reminder = bool(self._find_in_introduction(_REMINDER))
        self.is_reinstatement = bool(self._find_in_introduction(_REINSTATEMENT))
        self.is_contradictory = any(
            _CONTRADICTION.search(sentence) and not _CONDITION.match(sentence) for sentence in self._introduction
        )
        heading = next(filter(None, map(_OTHER_SESSIONS_HEADING.search, self._introduction[1:])), None)
        # True if the rows are introduced as sessions other than the cancelled one, and as ones that are booked.
        self.lists_other_sessions = bool(heading)
        self.lists_booked_sessions = bool(heading and heading["booked"])
        self.cancelled_references = self._find_cancelled_references()
        self.superseded_references = self._find_superseded_references()

    def classify_status(self, status_row: str, reference: str) -> tuple[BookingStatus, Evidence]:
        """Return whether a block of session details is cancelled, changed or booked, and the evidence for it.

        `status_row` is the value of the block's Status row, or "". If it is not empty, it alone decides cancellation.
        The other evidence is the subject and the body, without sentences that name only bookings other than
        `reference`. Cancelled takes precedence over changed, and booked is the default.
        """
        statements = _select_statements(self._leading_statements, reference)
        if not (statements or self._has_explicit_status(status_row)):
            # Otherwise the trailing lines are only terms and conditions.
            statements = _select_statements(self._trailing_statements, reference)

        if evidence := self._find_cancellation_evidence(status_row, statements):
            return BookingStatus.CANCELLED, evidence
        if evidence := self._find_change_evidence(status_row, statements):
            return BookingStatus.CHANGED, evidence
        if status_row:
            return BookingStatus.BOOKED, Evidence("no cancellation or change in the Status row", status_row)
        if statements:
            return BookingStatus.BOOKED, Evidence("the first statement", statements[0].sentence)
        return BookingStatus.BOOKED, Evidence("no cancellation or change in the body or subject", self._subject)

    def find_failure_sentence(self) -> str | None:
        """Return the introduction's first sentence that reports a failure or a refund, or None.

        Such a mail leaves its booking unaffected. Return None if the introduction or a Status row also gives a status.
        """
        sentence = self._find_in_introduction(_FAILURE_OR_REFUND)
        return sentence if sentence and not self._has_any_status() else None

    def get_status_sentences(self, status: BookingStatus, reference: str | None = None) -> list[str]:
        """Return the first `_MAX_SENTENCE_COUNT` sentences that assert `status` (cancelled or changed), truncated.

        The subject, if it does, follows the body's. Sentences after the details count only if none before them asserts
        any status. With a `reference`, the body's sentences about other bookings are ignored.
        """
        statements = self._leading_statements or self._trailing_statements
        if reference:
            statements = _select_statements(self._leading_statements, reference) or _select_statements(
                self._trailing_statements, reference
            )
        sentences = [statement.sentence for statement in statements if statement.status == status]
        if status in self._subject_statuses:
            sentences.append(self._subject)
        return _truncate_sentences(sentences)

    def find_session_ordinal(self) -> int | None:
        """Return the 2 of "week 2", "session 2" or "lesson 2" in the subject or the body's leading sentences.

        Return None unless they have exactly one distinct such number.
        """
        ordinals = set(_SESSION_ORDINAL.findall(" ".join(self.get_introduction())))
        return int(ordinals.pop()) if len(ordinals) == 1 else None

    def get_introduction(self) -> list[str]:
        """Return the subject, then the body's sentences before its first date or time field, each truncated.

        The result has at most `_MAX_SENTENCE_COUNT` items.
        """
        return _truncate_sentences(self._introduction)

    def build_excerpt(self) -> str:
        """Return "subject — prose", shortened to `_MAX_EXCERPT_LENGTH` characters, without booking references.

        The prose is the body's sentences before the first date or time field, from the first that asserts a status, if
        any. If only later sentences assert one, it is the first of those. References are removed because they are
        secret.
        """
        first_statement = next(iter(self._leading_statements or self._trailing_statements), None)
        sentences = self._leading_sentences
        if first_statement:
            sentence = first_statement.sentence
            sentences = sentences[sentences.index(sentence) :] if sentence in sentences else [sentence]
        prose = " ".join(sentence for sentence in _truncate_sentences(sentences) if not _REFERENCE_ROW.match(sentence))
        text = REFERENCE.sub("…", " — ".join(filter(None, (self._subject, prose))))
        return textwrap.shorten(text, _MAX_EXCERPT_LENGTH, placeholder="…")

    def _has_explicit_status(self, status_row: str) -> bool:
        """Return True if the subject gives any status, or `status_row` gives a cancellation or a change."""
        return bool(
            self._subject_statuses
            or any(keyword.search(status_row) for keyword in _STATUS_KEYWORDS.values())
            or _STATUS_PHRASES[BookingStatus.BOOKED].search(self._subject)
        )

    def _find_cancellation_evidence(self, status_row: str, statements: list[_Statement]) -> Evidence | None:
        """Return the evidence that a block is cancelled, or None. A non-empty `status_row` alone decides.

        Otherwise the evidence is a cancellation in the subject, or one in `statements` that no confirmation precedes.
        `statements` are ignored if the mail says that the member was moved to another session ("we have rebooked you").
        """
        if status_row:
            is_cancelled = _STATUS_KEYWORDS[BookingStatus.CANCELLED].search(status_row)
            return Evidence("the Status row", status_row) if is_cancelled else None
        if BookingStatus.CANCELLED in self._subject_statuses:
            return Evidence("the subject", self._subject)
        if self._is_member_moved:
            return None  # Any cancellation refers to the old session.
        outcome = next((statement for statement in statements if statement.status != BookingStatus.CHANGED), None)
        if outcome and outcome.status == BookingStatus.CANCELLED:
            return Evidence("a statement", outcome.sentence)
        return None

    def _find_change_evidence(self, status_row: str, statements: list[_Statement]) -> Evidence | None:
        """Return the evidence that a block is changed, or None.

        It is sought in `status_row`, the subject, `statements`, any strikethrough text, then any superseded reference.
        """
        if _STATUS_KEYWORDS[BookingStatus.CHANGED].search(status_row):
            return Evidence("the Status row", status_row)
        if BookingStatus.CHANGED in self._subject_statuses:
            return Evidence("the subject", self._subject)
        for statement in statements:
            if statement.status == BookingStatus.CHANGED:
                return Evidence("a statement", statement.sentence)
        if self._body.strikethrough_texts:
            return Evidence("strikethrough text", self._body.strikethrough_texts[0])
        if self.superseded_references:
            return Evidence("a superseded reference", self.superseded_references[0])
        return None

    def _find_in_introduction(self, phrase: re.Pattern[str]) -> str | None:
        """Return the first of the subject and the body's leading sentences that asserts `phrase`, or None.

        A match in a question, a condition or a negation is not an assertion.
        """
        return next((sentence for sentence in self._introduction if _find_assertion(phrase, sentence)), None)

    def _has_any_status(self) -> bool:
        """Return True if the introduction gives a status (the waiting list counts), or any Status row has a value."""
        return (
            any(self._find_in_introduction(phrase) for phrase in _STATUS_PHRASES.values())
            or self.is_waiting_list
            or bool(self._subject_statuses)
            or any(block.get("status") for block in self._body.blocks)
        )

    def _find_cancelled_references(self) -> list[str]:
        """Return the references in every statement of a cancellation."""
        references = []
        for statement in self._leading_statements + self._trailing_statements:
            if statement.status == BookingStatus.CANCELLED:
                references += statement.references
        return references

    def _find_superseded_references(self) -> list[str]:
        """Return every reference in the subject and leading sentences if they announce a new reference, or else [].

        An announcement is a phrase such as "has a new reference". The new reference is included if they name it.
        """
        if not self._find_in_introduction(_NEW_REFERENCE):
            return []
        return find_references(" ".join(self._introduction))


def find_references(text: str) -> list[str]:
    """Return the distinct booking references in `text`, in upper case and with ASCII hyphens."""
    references = (_UNICODE_HYPHEN.sub("-", reference).upper() for reference in REFERENCE.findall(text))
    return list(dict.fromkeys(references))


def has_cancelled_status(block: DetailBlock) -> bool:
    """Return True if the Status row of `block` states that it is cancelled."""
    return bool(_CANCELLED_STATUS_ROW.fullmatch(block.get("status", "")))


def _split_lines_into_sentences(lines: list[str]) -> list[str]:
    """Return the sentences of `lines`, in order. A sentence never continues on the next line."""
    return [sentence for line in lines for sentence in split_sentences(line)]


def _truncate_sentences(sentences: list[str]) -> list[str]:
    """Return the first `_MAX_SENTENCE_COUNT` `sentences`, each truncated to `_MAX_SENTENCE_LENGTH` characters."""
    return [sentence[:_MAX_SENTENCE_LENGTH] for sentence in sentences[:_MAX_SENTENCE_COUNT]]


def _find_assertion(phrase: re.Pattern[str], sentence: str) -> re.Match[str] | None:
    """Return the first match of `phrase` in `sentence`, unless it is in a question, a condition or a negation."""
    match = phrase.search(sentence)
    if not match or sentence.endswith("?"):
        return None
    prefix = sentence[: match.start()].removesuffix("will ")  # "will not go ahead" is an assertion.
    if _CONDITION.search(prefix) or _NEGATION.search(prefix):
        return None
    return match


def _iter_statements(sentences: list[str]) -> Iterator[_Statement]:
    """Yield a statement for each status (cancelled, changed, then booked) that each of `sentences` asserts.

    A phrase in a question, a condition or a negation asserts nothing. A statement has the booking references that
    precede its phrase or, if there are none, all those in the sentence.
    """
    for sentence in sentences:
        for status, phrase in _STATUS_PHRASES.items():
            if match := _find_assertion(phrase, sentence):
                references = find_references(sentence[: match.start()]) or find_references(sentence)
                yield _Statement(status, references, sentence)


def _select_statements(statements: list[_Statement], reference: str) -> list[_Statement]:
    """Return the `statements` that name the booking `reference`, or name no reference."""
    return [statement for statement in statements if not statement.references or reference in statement.references]
