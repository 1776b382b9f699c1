"""Routing a mail to a handler by its headers, and parsing it with that handler."""

import logging

from popit import gym
from popit.errors import MailParseError
from popit.mail.authentication import DmarcVerdict, get_dmarc_verdict
from popit.mail.message import Mail
from popit.parsing import boards, job_mail
from popit.parsing.boards import BoardRegistry
from popit.parsing.further_vacancy import parse_further_vacancy
from popit.parsing.models import ParseResult, RetentionPolicy
from popit.settings import Handler, Route, Settings
from popit.store.models import ApplicationRecord, EventKind, EventRecord, MailKind
from popit.system import cli

logger = logging.getLogger(__name__)

_GYM_ROUTES = [Route(Handler.GYM, sender=sender) for sender in gym.SENDERS]
_DEFAULT_ROUTE = Route(Handler.JOBS)  # That handler ignores mail that is not about a job.


def select_route(mail: Mail, settings: Settings) -> Route:
    """Return the first route that matches `mail`, trying those in `settings` before the built-in gym routes.

    Return the default route, to the `jobs` handler, if none matches or `mail` is a pasted advert.
    """
    if mail.is_pasted:
        return _DEFAULT_ROUTE
    return next((route for route in (*settings.route, *_GYM_ROUTES) if mail.matches_route(route)), _DEFAULT_ROUTE)


def predict_retention_policy(mail: Mail, settings: Settings) -> RetentionPolicy:
    """Return when `mail` expires and whether it is then deletable, judging by its headers alone under `settings`.

    Only a mail for the `jobs` handler that looks like an alert, or is from a board with a dedicated parser, can have a
    retention class, and not if it is unrouted and fails DMARC. Mail with the DMARC verdict FORWARDED is not deletable.
    """
    route = select_route(mail, settings)
    if route.handler != Handler.JOBS:
        return RetentionPolicy()
    verdict = get_dmarc_verdict(mail)
    if verdict == DmarcVerdict.FAILED and not _is_user_route(route, settings):
        return RetentionPolicy()
    policy = job_mail.predict_retention_policy(mail, boards.build_registry(settings))
    return policy._replace(is_deletable=False) if verdict == DmarcVerdict.FORWARDED else policy


def parse_mail(mail: Mail, settings: Settings, user_address: str = "", *, is_linked: bool = False) -> ParseResult:
    """Route and parse `mail`. An exception becomes a FAILED result, so that one mail cannot stop a run.

    `user_address` is the mailbox's address, and defaults to `mailbox.user`. `is_linked` is True for a mail in an
    application's thread or from one of its contacts. Mail that fails DMARC and matches no route in `settings` is
    QUARANTINED, with no records, unless it is ignored anyway. Mail with a skipped body part, or the DMARC verdict
    FORWARDED, is not deletable.
    """
    route = select_route(mail, settings)
    is_routed = _is_user_route(route, settings)
    _log_route(mail, route, is_routed=is_routed)
    try:
        is_own_mail = mail.is_note_to_self(user_address or settings.mailbox.user)
        registry = boards.build_registry(settings)
        result = _parse_with_replies(
            mail, route.handler, registry, is_routed=is_routed, is_own_mail=is_own_mail, is_linked=is_linked
        )
        _report_skipped_parts(mail, result)
    except MailParseError as error:
        result = ParseResult(kind=MailKind.FAILED, problem=str(error))
    except Exception as error:
        cli.log_traceback(error)
        result = ParseResult(kind=MailKind.FAILED, problem="PopIt3 had an internal error while parsing it")
    if result.incomplete_alert and (result.event or is_linked):
        result.incomplete_alert.is_impersonal = False
    has_effect = result.kind != MailKind.IGNORED or result.event or result.incomplete_alert
    verdict = get_dmarc_verdict(mail) if has_effect else DmarcVerdict.NOT_FAILED
    if verdict == DmarcVerdict.FAILED and not is_routed:
        logger.debug("Result: QUARANTINED, with no records: it has dmarc=fail, and no `route` setting matches it")
        return ParseResult(kind=MailKind.QUARANTINED)
    if verdict == DmarcVerdict.FORWARDED or mail.skipped_part_errors:
        result.retention_policy = result.retention_policy._replace(is_deletable=False)
    result.handler = route.handler
    logger.debug(
        "Result: %s; record count %d; event %s; problem %r; %s",
        result.kind.name,
        len(result.records),
        result.event.kind if result.event else None,
        result.problem,
        "deletable once expired" if result.retention_policy.is_deletable else "not deletable",
    )
    return result


def _report_skipped_parts(mail: Mail, result: ParseResult) -> None:
    """Report a body part of `mail` that was skipped for exceeding a limit, if `result` may be incomplete without it.

    If `result` has an APPLIED or UPDATE event, set `result.problem`. If it has no event and is IGNORED, UNCLASSIFIED or
    FAILED, raise the part's `MailParseError`. Otherwise, or if no part was skipped, do nothing.
    """
    if not mail.skipped_part_errors:
        return
    error = mail.skipped_part_errors[0]
    logger.debug("A body part was skipped: %s", error)
    if result.event and result.event.kind in (EventKind.APPLIED, EventKind.UPDATE):
        result.problem = str(error)
    elif result.kind in (MailKind.IGNORED, MailKind.UNCLASSIFIED, MailKind.FAILED) and not result.event:
        raise error


def _is_user_route(route: Route, settings: Settings) -> bool:
    """Return True if `route` is one of the objects in `settings`. An equal built-in route does not count."""
    return any(route is user_route for user_route in settings.route)


def _log_route(mail: Mail, route: Route, *, is_routed: bool) -> None:
    """Log the sender and subject of `mail`, and why it takes `route`. `is_routed` is True for a `route` setting."""
    logger.debug("Mail from %.80r with subject %.80r", mail.sender, mail.subject)
    if route is _DEFAULT_ROUTE:
        logger.debug("Route: %s, because %s", route.handler, "it is pasted" if mail.is_pasted else "no route matches")
    else:
        origin = "`route` setting" if is_routed else "built-in route"
        logger.debug("Route: %s, by the %s with to=%r, from=%r", route.handler, origin, route.to, route.sender)


def _parse_with_replies(
    mail: Mail, handler: Handler, registry: BoardRegistry, *, is_routed: bool, is_own_mail: bool, is_linked: bool
) -> ParseResult:
    """Return the result of parsing `mail` with `handler`, with any application event in the mail as its `event`.

    An unambiguous reply skips `handler`, though a further job that a reply pitches is kept. Mail from a board with a
    dedicated parser is read as a reply only if `handler` finds nothing. An ambiguous event is dropped if `handler`
    recognizes the mail, unless it `is_linked` to an application. A note to self (`is_own_mail`) is not a reply, and is
    IGNORED unless it forwards a mail or a `route` setting matched (`is_routed`). The `ignore` handler parses nothing.
    """
    if handler == Handler.IGNORE:
        return ParseResult(kind=MailKind.IGNORED)
    if is_own_mail and not (is_routed or mail.has_forwarding_marker or mail.extract_attached_mails()):
        logger.debug("Ignored: the user sent it to themselves, and it forwards nothing")
        return ParseResult(kind=MailKind.IGNORED)
    has_board_parser = job_mail.has_board_parser(mail, registry, is_routed=is_routed)
    event = None if has_board_parser or is_own_mail else _parse_event(mail, registry, is_linked=is_linked)
    if event and event.is_probable and (result := parse_further_vacancy(mail, event)):
        return result
    if event and event.is_unambiguous:
        return ParseResult(kind=MailKind.REPLY, event=event)
    if handler == Handler.JOBS:
        result = job_mail.parse_job_mail(mail, registry, is_routed=is_routed)
    else:
        result = _parse_gym_mail(mail)
    if result.kind in (MailKind.IGNORED, MailKind.UNCLASSIFIED):
        result.event = _parse_event(mail, registry, is_linked=is_linked) if has_board_parser else event
    elif is_linked:
        result.event = event
    for record in result.records.values():
        if isinstance(record, ApplicationRecord):
            result.event = EventRecord.from_confirmation(record)
    return result


def _parse_gym_mail(mail: Mail) -> ParseResult:
    """Return a BOOKING result with the booking updates in `mail`, or an IGNORED result if it has none.

    Raise `MailParseError` if `mail` is about a booking but cannot be parsed.
    """
    from popit.gym.parser import parse_booking_mail  # Its regular expressions are slow to compile.

    records = parse_booking_mail(mail)
    return ParseResult(kind=MailKind.BOOKING if records else MailKind.IGNORED, records=records)


def _parse_event(mail: Mail, registry: BoardRegistry, *, is_linked: bool) -> EventRecord | None:
    """Return the application event in `mail`, or None if it has none or cannot be parsed.

    `is_linked` is True for a mail in an application's thread or from one of its contacts, which gives an event even if
    its text does not read as a reply.
    """
    from popit.parsing.replies.parser import parse_reply  # Its regular expressions are slow to compile.

    try:
        return parse_reply(mail, registry.find_by_sender(mail.sender), is_linked=is_linked)
    except MailParseError as error:  # The handler decides whether this is a failure.
        logger.debug("Not a reply: %s", error)
        return None
