"""Recording the alerts that were parsed only in part, and adding the jobs that the language model found in them."""

from datetime import datetime

from popit.mail.message import Mail
from popit.parsing import minhash
from popit.parsing.models import ParseResult, RetentionPolicy
from popit.store.models import JobRecord, MailKind, RetentionClass
from popit.store.schema import AlertExtraction, IncompleteAlert, IncompleteAlerts, UnparsedLine
from popit.store.state import StateStore

_MAX_SUBJECT_LENGTH = 200
_MIN_USUAL_JOB_COUNT = 3
_FAR_FEWER_RATIO = 1 / 3


def build_alert(mail: Mail, result: ParseResult, lines: list[UnparsedLine]) -> IncompleteAlert:
    """Return the incomplete alert for `mail`, which gave `result` and has the unparsed `lines`."""
    return IncompleteAlert(
        message_id=mail.message_id,
        mail_id=mail.fingerprint,
        sender=mail.sender,
        subject=mail.subject[:_MAX_SUBJECT_LENGTH],
        date=mail.date,
        source=result.sender or mail.sender_domain,
        parsed_count=len(result.adverts),
        lines=lines,
        is_impersonal=mail.is_bulk and not (mail.thread_ids or mail.has_forwarding_marker or result.event),
        is_trusted=result.is_sender_trusted,
    )


def compare_with_usual_count(mail: Mail, result: ParseResult, usual_job_count: int) -> None:
    """Set `result.incomplete_alert` if `mail` gave under a third of `usual_job_count`, its sender's usual number.

    A short alert is common, so `coverage.find_unparsed_lines` must also find it incomplete. Do nothing if
    `usual_job_count` is under 3, or if `result` is already incomplete, has an event or is deletable.
    """
    is_far_fewer = len(result.adverts) < usual_job_count * _FAR_FEWER_RATIO and usual_job_count >= _MIN_USUAL_JOB_COUNT
    if not is_far_fewer or result.incomplete_alert or result.event or result.retention_policy.is_deletable:
        return
    from popit.mail import html_text  # Deferred with the parsers, which are slow to import.
    from popit.parsing import coverage

    body_lines = next(html_text.iter_body_variants(mail), [])
    lines = coverage.find_unparsed_lines(mail.subject, body_lines, result.adverts, is_below_usual=True)
    if lines is not None:
        result.incomplete_alert = build_alert(mail, result, lines)


def apply_extraction(state: StateStore, mail: Mail, result: ParseResult) -> None:
    """Add to `result` the jobs that the model extracted from `mail`, if it is incomplete and `state` holds any.

    A job whose title is already in `result` is skipped. If any is added, `result` loses any unclassified record,
    becomes an alert that is not deletable, and stays incomplete only if it has unparsed lines with none of the added
    titles. `result.incomplete_alert.is_extraction_applied` is set if the model has responded, even with no jobs.
    """
    alert = result.incomplete_alert
    extraction = state.load_named(AlertExtraction, [mail.fingerprint]).get(mail.fingerprint) if alert else None
    if not (alert and extraction):
        return
    alert.is_extraction_applied = extraction.is_answered
    parsed_titles = {advert.job_title for advert in result.adverts}
    adverts = [advert for advert in extraction.adverts if advert.job_title not in parsed_titles]
    if not adverts:
        return
    if result.kind == MailKind.UNCLASSIFIED:
        result.records = {}
    for number, advert in enumerate(adverts, 1):
        result.records[f"{mail.message_id}#x{number}"] = JobRecord(
            **mail.origin,
            job_type=MailKind.ALERT,
            source=alert.source,
            has_private_text=True,
            signature=minhash.compute_signature(advert.description),
            parsed_job=advert,
        )
    result.kind, result.retention_policy = MailKind.ALERT, RetentionPolicy(RetentionClass.JOB)
    alert.parsed_count += len(adverts)
    alert.lines = [line for line in alert.lines if not any(str(item.job_title) in line.text for item in adverts)]
    result.incomplete_alert = alert if alert.lines else None


def save_alerts(state: StateStore, alerts: dict[str, IncompleteAlert | None], job_cutoff: datetime) -> None:
    """Merge `alerts` into `state` by mail key, where None removes one. Remove every alert dated before `job_cutoff`."""

    def update_alerts(stored: IncompleteAlerts) -> None:
        merged = stored.by_key | alerts
        stored.by_key = {key: alert for key, alert in merged.items() if alert and alert.date >= job_cutoff}

    state.update(IncompleteAlerts, update_alerts)
