"""Parsing a message from no known board, as a recruiter's mail or as an alert."""

import logging

from popit.parsing import coverage, free_text
from popit.parsing.alert_headers import find_non_alert_marker, has_announcement_subject
from popit.parsing.alerts import count_parsed_jobs
from popit.parsing.cards import classification
from popit.parsing.message_results import (
    EMPTY_RESULT,
    MessageContext,
    MessageResult,
    build_alert_result,
    build_jobless_result,
    check_coverage,
)
from popit.settings import RECRUITER_SOURCE
from popit.store.models import (
    Advert,
    JobRecord,
    MailKind,
    Record,
)
from popit.text.vocabulary import ALERT_TERMS

logger = logging.getLogger(__name__)

_MIN_UNANNOUNCED_JOB_COUNT = 3  # This many cards with a company, and a place or pay, are an alert in any mail.
_MIN_RECRUITER_LIST_JOB_COUNT = 2  # With fewer cards, a recruiter's mail is parsed as free text.


def parse_unknown_sender_message(context: MessageContext) -> MessageResult:
    """Parse a message from no known board as a recruiter's mail or as an alert. Any other gives no records.

    A subject such as "Your application" rules out both. Only a mail that is not automated can be a recruiter's. An
    alert needs a job card, and also a route, an alert-like sender or subject, wording about jobs, or at least three
    detailed cards. An alert-like mail that gives no job may still get `unparsed_lines`.
    """
    mail = context.message.mail
    if marker := find_non_alert_marker(mail):
        logger.debug("No jobs: %.80r in its subject or template name marks a mail that is not an alert", marker)
        return EMPTY_RESULT
    result = EMPTY_RESULT
    if not mail.is_automated:
        result = _parse_recruiter_message(context)
        is_bulk = mail.is_bulk or "job alert" in mail.subject.lower()
        is_personal = mail.is_from_person or not is_bulk
        is_settled = result.records or not (context.is_routed or is_bulk)
        if (len(result.records) == 1 and not is_bulk) or (is_personal and is_settled):
            logger.debug("Parsed as a person's mail, with job count %d", len(result.records))
            return result
    alert = context.alert
    has_board_like_name = ALERT_TERMS.contains_phrase("board name term", mail.get_header("from"))
    has_alert_headers = has_board_like_name or has_announcement_subject(mail)
    job_count = count_parsed_jobs(alert.jobs)
    if len(result.records) == 1 and job_count < _MIN_RECRUITER_LIST_JOB_COUNT:
        logger.debug("Parsed as a recruiter's bulk mail, with one job")
        jobs = {record.date: record.parsed_job for record in result.records if isinstance(record, JobRecord)}
        return result._replace(
            unparsed_lines=check_coverage(context, alert._replace(jobs=jobs), is_known_incomplete=False)
        )
    detailed_count = sum(
        bool(item.job_url and item.company and (item.location or item.salary)) for item in alert.adverts
    )
    has_other_topic = any(ALERT_TERMS.contains_phrase("non-job term", text) for text in (mail.subject, mail.sender))
    has_job_titles = sum(classification.is_job_title(item.job_title or "") for item in alert.adverts) * 3 >= job_count
    is_evident = detailed_count >= _MIN_UNANNOUNCED_JOB_COUNT and has_job_titles and not has_other_topic
    is_alert = job_count and (has_alert_headers or alert.has_job_wording or context.is_routed or is_evident)
    logger.debug(
        "%s: card count %d; alert-like sender or subject %s; job wording %s; routed %s",
        "An unknown sender's alert" if is_alert else "No jobs",
        job_count,
        has_alert_headers,
        alert.has_job_wording,
        context.is_routed,
    )
    if is_alert:
        return build_alert_result(context, alert)
    is_announced = coverage.find_announced_count(mail.subject, alert.lines) > 0
    return build_jobless_result(context, alert, may_be_alert=has_alert_headers or is_announced)


def _parse_recruiter_message(context: MessageContext) -> MessageResult:
    """Return the recruiter's job records in a person's message, or `EMPTY_RESULT` if it offers no job.

    A list of two or more job cards gives a record for each, and any lines that seem to be unparsed jobs. Otherwise the
    subject and body are parsed as free text about one vacancy.
    """
    mail = context.message.mail
    free_text_advert = free_text.parse_recruiter_mail(mail.base_subject, next(context.message.iter_body_variants(), []))
    adverts: list[Advert] = []
    if free_text_advert or has_announcement_subject(mail) or mail.contains_any_word(("vacancies",)):
        adverts = context.alert.adverts
    is_list = len(adverts) >= _MIN_RECRUITER_LIST_JOB_COUNT
    if not is_list:
        adverts = [free_text_advert] if free_text_advert else []
    records: list[Record | None] = [context.build_job_record(advert, source=RECRUITER_SOURCE) for advert in adverts]
    unparsed_lines = check_coverage(context, context.alert, is_known_incomplete=False) if is_list else None
    return MessageResult(MailKind.ALERT, records, unparsed_lines) if records else EMPTY_RESULT
