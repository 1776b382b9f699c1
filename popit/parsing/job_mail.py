"""The `jobs` handler, which classifies a mail by its content and returns its records. The subject is only a hint."""

import logging
import re

from popit.mail import forwarding
from popit.mail.forwarding import OriginalMessage
from popit.mail.message import Mail
from popit.parsing import boards, incomplete_alerts, minhash
from popit.parsing.alert_headers import find_non_alert_marker, has_announcement_subject
from popit.parsing.alerts import count_parsed_jobs
from popit.parsing.boards import BoardRegistry
from popit.parsing.message_results import (
    EMPTY_RESULT,
    MessageContext,
    MessageResult,
    build_alert_result,
    build_jobless_result,
    build_unclassified_result,
)
from popit.parsing.models import Board, BoardParser, ParseResult, RetentionPolicy
from popit.parsing.pasted_mail import parse_pasted_mail
from popit.parsing.unknown_senders import parse_unknown_sender_message
from popit.store.models import (
    ApplicationRecord,
    MailKind,
    RetentionClass,
)
from popit.text.vocabulary import ALERT_TERMS

logger = logging.getLogger(__name__)


# A cheap prefilter: the body of an unknown sender's mail with none of these substrings is not parsed.
_JOB_KEYWORDS = (
    "job", "vacanc", "hiring", "career", "recruit", "salary", "ir35", "contract", "opportunit", "my client",
    "our client", " role", " position", "opening", "match", "stelle", "emploi", "empleo", "vacature", "lavoro", "vaga",
    "praca", " cv ", "resume", "requirement", "looking for a",
)  # fmt: skip
# "30 new Python jobs in Leeds", "Acme is hiring"
_NEW_JOBS_SUBJECT = re.compile(r"\d (?:more|new)\b.{0,200}\bjobs?\b|\bnew jobs\b|\bis hiring\b", re.I)


def parse_job_mail(mail: Mail, registry: BoardRegistry, *, is_routed: bool) -> ParseResult:
    """Return the jobs and application confirmations in `mail`, or in the messages that it forwards, as one result.

    `registry` has the known boards. `is_routed` is True if a route in the settings matched `mail`, which makes its
    sender trusted. A record's key is the Message-ID, followed by "#1", "#2" and so on if there are several, counting
    unparsed jobs. The result has an `incomplete_alert` if some jobs seem to be unparsed. Raise `MailParseError` if the
    mail exceeds a limit, or is a confirmation whose job cannot be found.
    """
    results = _parse_messages(mail, registry, is_routed=is_routed)
    nonempty_results = [result for result in results if result.records or result.unparsed_lines is not None]
    # Of several messages, a confirmation decides the retention class, since applications are retained longest.
    primary_result = min(
        nonempty_results or results or [EMPTY_RESULT], key=lambda result: result.kind != MailKind.APPLICATION
    )
    records = [record for result in nonempty_results for record in result.records]
    records_by_key = {
        f"{mail.message_id}#{number}" if len(records) > 1 else mail.message_id: record
        for number, record in enumerate(records, 1)
        if record
    }
    parse_result = ParseResult(
        kind=primary_result.kind,
        records=records_by_key,
        retention_policy=_build_retention_policy(primary_result.kind, is_deletable=primary_result.is_deletable),
        sender=primary_result.sender,
        is_sender_trusted=bool(is_routed or registry.find_by_sender(mail.sender)),
    )
    if incomplete_results := [result for result in results if result.unparsed_lines is not None]:
        lines = [line for result in incomplete_results for line in result.unparsed_lines or ()]
        parse_result.incomplete_alert = incomplete_alerts.build_alert(mail, parse_result, lines)
    return parse_result


def has_board_parser(mail: Mail, registry: BoardRegistry, *, is_routed: bool) -> bool:
    """Return True if the board that sent `mail` has a dedicated parser.

    Mail from no board counts if it `is_routed` and has the subject of the default board's alerts or confirmations.
    """
    if board := registry.find_by_sender(mail.sender):
        return bool(board.parser)
    return is_routed and _has_default_board_subject(mail)


def predict_retention_policy(mail: Mail, registry: BoardRegistry) -> RetentionPolicy:
    """Return the retention class of `mail`, and whether it is deletable once expired, judging by its headers alone.

    Only mail from a board in `registry` that has a dedicated parser can be deletable. Other mail has the JOB class if
    it looks like an alert, and otherwise none. Parsing the body never makes a mail more deletable than this predicts.
    """
    board = registry.find_by_sender(mail.sender)
    if board and board.parser:
        kind = board.parser.classify_subject(mail) or MailKind.UNCLASSIFIED
        return _build_retention_policy(kind, is_deletable=board.parser.is_deletable(mail))
    is_alert = (board or mail.is_bulk) and has_announcement_subject(mail) and not find_non_alert_marker(mail)
    return RetentionPolicy(RetentionClass.JOB) if is_alert else RetentionPolicy()


def _build_retention_policy(kind: MailKind, *, is_deletable: bool) -> RetentionPolicy:
    """Return the policy for a mail of `kind`. Unclassified and ignored mail has no class, and is never deletable."""
    if kind in (MailKind.UNCLASSIFIED, MailKind.IGNORED):
        return RetentionPolicy()
    retention_class = RetentionClass.APPLICATION if kind == MailKind.APPLICATION else RetentionClass.JOB
    return RetentionPolicy(retention_class, is_deletable)


def _has_default_board_subject(mail: Mail) -> bool:
    """Return True if the subject of `mail` is that of one of the default board's alerts or confirmations."""
    parser = boards.DEFAULT_BOARD.parser
    return bool(parser and parser.is_deletable(mail))


def _parse_messages(mail: Mail, registry: BoardRegistry, *, is_routed: bool) -> list[MessageResult]:
    """Return a result for each original message in `mail`: the mail itself, or those that it forwards.

    A pasted advert always has one result. Return [] for other unrouted mail from no board that has neither a job
    keyword nor an attached message.
    """
    if mail.is_pasted:
        return [parse_pasted_mail(mail, registry)]
    if registry.find_by_sender(mail.sender):
        return [_parse_message(mail, OriginalMessage(mail), registry, is_routed=is_routed)]
    if not (is_routed or mail.contains_any_word(_JOB_KEYWORDS) or b"message/rfc822" in mail.raw_bytes):
        logger.debug("No jobs: its sender is not a board, and it has no job keyword or attached message")
        return []
    messages = forwarding.extract_original_messages(mail)
    return [_parse_message(mail, message, registry, is_routed=is_routed) for message in messages]


def _parse_message(
    received_mail: Mail, message: OriginalMessage, registry: BoardRegistry, *, is_routed: bool
) -> MessageResult:
    """Parse `message`, which came in `received_mail`, with its board's dedicated parser or the generic card parser.

    A message from no board is parsed as a recruiter's mail or an unknown sender's alert. If it `is_routed` and yields
    no record, it is UNCLASSIFIED, instead of IGNORED.
    """
    board = _detect_board(message, registry, is_routed=is_routed)
    context = MessageContext(received_mail, message, board, is_routed)
    if board and board.parser:
        return _parse_with_board_parser(context, board.parser)
    if board:
        return _parse_board_message(context, board)
    result = parse_unknown_sender_message(context)
    if is_routed and not result.records:
        logger.debug("Unclassified: a `route` setting sends it to `jobs`, but it has no job")
        return build_unclassified_result(context)._replace(sender=result.sender, unparsed_lines=result.unparsed_lines)
    return result


def _detect_board(message: OriginalMessage, registry: BoardRegistry, *, is_routed: bool) -> Board | None:
    """Return the board in `registry` that sent `message`, or None.

    The sender's address decides first. It gives None for a person's non-bulk mail from a board with no dedicated
    parser. Forwarding may have replaced the sender, so job links decide next, but only in forwarded non-bulk mail and
    in bulk mail that `is_routed` by a setting. Routed mail with one of the default board's subjects is also identified
    by its links, or by that board's confirmation text.
    """
    mail = message.mail
    if board := registry.find_by_sender(mail.sender):
        if mail.is_from_person and not (mail.is_bulk or board.parser):
            logger.debug("Board: none, because the sender %.80r is a person at %s", mail.sender, board.name)
            return None
        logger.debug("Board: %s, by the sender %.80r", board.name, mail.sender)
        return board
    has_default_subject = is_routed and _has_default_board_subject(mail)
    default_parser = boards.DEFAULT_BOARD.parser
    if has_default_subject and default_parser and default_parser.is_confirmation(mail):
        logger.debug("Board: %s, by the subject and text of a routed confirmation", boards.DEFAULT_BOARD.name)
        return boards.DEFAULT_BOARD
    is_sender_replaced = is_routed if mail.is_bulk else message.is_forwarded
    if (is_sender_replaced or has_default_subject) and (board := registry.find_by_links(message.urls)):
        logger.debug("Board: %s, by a job link in %s mail", board.name, "routed" if is_routed else "forwarded")
        return board
    logger.debug("Board: none for the sender %.80r", mail.sender)
    return None


def _parse_with_board_parser(context: MessageContext, parser: BoardParser) -> MessageResult:
    """Parse a message with its board's dedicated `parser`, as an alert, a confirmation or unclassified mail.

    It is deletable only if the board sent it directly, its subject allows that, and `parser` parsed all of it.
    """
    mail = context.message.mail
    kind = parser.classify_subject(mail) or (MailKind.APPLICATION if parser.is_confirmation(mail) else None)
    if kind == MailKind.UNCLASSIFIED:
        logger.debug("Unclassified: the board's parser recognizes the subject as neither alert nor confirmation")
        return build_unclassified_result(context)
    if kind == MailKind.APPLICATION:
        result, linked_job_count = _parse_confirmation(context, parser)
        is_fully_parsed = linked_job_count <= 1
    else:
        alert = context.alert
        are_jobs_expected = kind and (alert.jobs or context.is_sent_by_board)
        if not count_parsed_jobs(alert.jobs) and not are_jobs_expected:
            logger.debug("Unclassified: no job was parsed, and its subject and sender do not imply any")
            return build_unclassified_result(context)
        result = build_alert_result(context, alert, kind or MailKind.ALERT)
        is_fully_parsed = alert.is_from_board_parser and result.unparsed_lines is None
    deletion_conditions = {
        "sent directly by the board": context.is_sent_by_board,
        "has a deletable subject": parser.is_deletable(mail),
        "fully parsed by the board's parser": is_fully_parsed,
    }
    logger.debug("Deletable only if all are true: %s", deletion_conditions)
    return result._replace(is_deletable=all(deletion_conditions.values()))


def _parse_confirmation(context: MessageContext, parser: BoardParser) -> tuple[MessageResult, int]:
    """Return the result for a confirmation of an application, and the number of jobs that it links to.

    Raise `MailParseError` if `parser` cannot find the job in the message.
    """
    application, linked_job_count = parser.parse_confirmation(context.message.mail)
    record = ApplicationRecord(
        **context.received_mail.origin,
        job_type=MailKind.APPLICATION,
        source=context.source,
        signature=minhash.compute_signature(application.description),
        parsed_application=application,
    )
    return MessageResult(MailKind.APPLICATION, [record]), linked_job_count


def _parse_board_message(context: MessageContext, board: Board) -> MessageResult:
    """Parse a message from `board`, which has no dedicated parser, with the generic card parser.

    The result is IGNORED, with no records, if the subject, template or sender is not an alert's. A message that gives
    no job is IGNORED too, unless it links to jobs or its subject announces new ones, and it is not a reminder.
    `unparsed_lines` marks an incomplete alert, and may be set even in an IGNORED result.
    """
    mail = context.message.mail
    if marker := find_non_alert_marker(mail):
        logger.debug("No jobs: %.80r in its subject or template name marks a mail that is not an alert", marker)
        return EMPTY_RESULT
    if board.matches_sender(mail.sender) and not mail.is_from(board.alert_senders):
        logger.debug("No jobs: the board sends alerts only from %s", board.alert_senders)
        return EMPTY_RESULT
    alert = context.alert
    is_reminder = alert.has_saved_searches or ALERT_TERMS.contains_phrase("reminder", mail.subject)
    are_jobs_expected = not is_reminder and (alert.jobs or _NEW_JOBS_SUBJECT.search(mail.subject))
    if count_parsed_jobs(alert.jobs) or are_jobs_expected:
        return build_alert_result(context, alert)
    logger.debug("No jobs: no card was parsed, and it %s", "is a reminder" if is_reminder else "announces no new job")
    return build_jobless_result(
        context, alert._replace(has_saved_searches=bool(is_reminder)), may_be_alert=has_announcement_subject(mail)
    )
