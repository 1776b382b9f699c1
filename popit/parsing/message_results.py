"""The result of parsing one original message of a job mail, and the context that it is built from."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from popit.mail.forwarding import OriginalMessage
from popit.mail.message import Mail
from popit.parsing import coverage, minhash
from popit.parsing.alerts import ParsedAlert, parse_alert
from popit.parsing.models import Board
from popit.settings import OTHER_SOURCE, RECRUITER_SOURCE
from popit.store.models import (
    Advert,
    JobRecord,
    MailKind,
    Record,
    UnclassifiedRecord,
)
from popit.store.schema import UnparsedLine

_MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class MessageContext:
    """One original message, with its board and the mail that delivered it."""

    received_mail: Mail  # The forward, if `message` was forwarded.
    message: OriginalMessage
    board: Board | None
    is_routed: bool  # True if a route in the settings matched `received_mail`.

    @cached_property
    def alert(self) -> ParsedAlert:
        """The message parsed as an alert. Raise `MailParseError` if it exceeds a limit."""
        return parse_alert(self.message, self.board)

    @property
    def is_sent_by_board(self) -> bool:
        """True if the mail is from the board's domains and was not forwarded, which is a condition of deleting it."""
        return bool(
            self.board and self.board.matches_sender(self.received_mail.sender) and not self.message.is_forwarded
        )

    @property
    def source(self) -> str:
        """The board's name, or else the original sender's domain."""
        return self.board.name if self.board else self.message.mail.sender_domain

    def build_job_record(self, advert: Advert, kind: MailKind = MailKind.ALERT, source: str | None = None) -> JobRecord:
        """Return the record of `advert`, with its MinHash signature. `source` overrides `self.source`.

        The record says whether the sender is untrusted, and whether the text may be private. If `source` is
        `RECRUITER_SOURCE`, it also has the sender's address and name.
        """
        recruiter_mail = self.message.mail if source == RECRUITER_SOURCE else None
        return JobRecord(
            **self.received_mail.origin,
            job_type=kind,
            source=source or self.source,
            sender=recruiter_mail.sender if recruiter_mail else None,
            sender_name=recruiter_mail.sender_name[:_MAX_NAME_LENGTH] or None if recruiter_mail else None,
            is_from_untrusted_sender=not (self.board or self.is_routed),
            has_private_text=not (self.is_sent_by_board or (self.board and self.board.parser)),
            signature=minhash.compute_signature(advert.description),
            parsed_job=advert,
        )


class MessageResult(NamedTuple):
    """The result for one original message. Its records get their keys when a mail's results are combined."""

    kind: MailKind
    records: list[Record | None]  # None for an unparsed job, so that the later jobs keep their keys.
    unparsed_lines: list[UnparsedLine] | None = None  # None unless it is an incomplete alert.
    is_deletable: bool = False
    sender: str | None = None  # The board or domain under which the sender statistics count it.


EMPTY_RESULT = MessageResult(MailKind.IGNORED, [])


def check_coverage(
    context: MessageContext, alert: ParsedAlert, *, is_known_incomplete: bool
) -> list[UnparsedLine] | None:
    """Return up to 30 lines of `alert` that seem to be unparsed jobs, or None if it seems complete.

    An empty list means that it is incomplete, but that no such line was found. If `is_known_incomplete`, the result is
    never None. Otherwise an alert from a dedicated parser always gives None.
    """
    if alert.is_from_board_parser and not is_known_incomplete:
        return None  # That parser counts the links to jobs itself.
    lines = alert.lines or next(context.message.iter_body_variants(), [])
    subject = context.message.mail.subject
    return coverage.find_unparsed_lines(subject, lines, alert.adverts, is_known_incomplete=is_known_incomplete)


def build_alert_result(context: MessageContext, alert: ParsedAlert, kind: MailKind = MailKind.ALERT) -> MessageResult:
    """Return a result of `kind` whose `records` lists a JobRecord for each job in `alert`, or None for an unparsed job.

    Its `sender` is `context.source`. Its `unparsed_lines` is a list, which marks it as incomplete, if a job is
    unparsed, if `alert` has no job, or if `check_coverage` finds signs of more jobs.
    """
    records: list[Record | None] = [
        context.build_job_record(advert, kind) if advert else None for advert in alert.jobs.values()
    ]
    unparsed_lines = check_coverage(context, alert, is_known_incomplete=alert.has_unparsed_jobs or not records)
    return MessageResult(kind, records, unparsed_lines, sender=context.source)


def build_jobless_result(context: MessageContext, alert: ParsedAlert, *, may_be_alert: bool) -> MessageResult:
    """Return an IGNORED result with no records, for a message that gave no job.

    If `may_be_alert`, its `sender` is `context.source`, so that the sender statistics count it. Its `unparsed_lines`
    then has any lines that `check_coverage` takes for jobs, unless `alert` has saved searches.
    """
    if not may_be_alert:
        return EMPTY_RESULT
    unparsed_lines = (
        None
        if alert.has_saved_searches
        else check_coverage(context, alert._replace(jobs={}), is_known_incomplete=False)
    )
    return EMPTY_RESULT._replace(unparsed_lines=unparsed_lines, sender=context.source)


def build_unclassified_result(context: MessageContext) -> MessageResult:
    """Return an UNCLASSIFIED result with one UnclassifiedRecord for the mail.

    The record's `source` is the board's name if `context.is_sent_by_board`, and otherwise `OTHER_SOURCE`.
    """
    source = context.source if context.is_sent_by_board else OTHER_SOURCE
    return MessageResult(MailKind.UNCLASSIFIED, [UnclassifiedRecord(**context.received_mail.origin, source=source)])
