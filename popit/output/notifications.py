"""Selecting the push notifications: strong matches and interviews or offers, once each, and persistent failures.

Anyone who knows the topic's URL can read a notification, so none contains information about the user.
"""

import logging
from collections.abc import Iterable
from datetime import datetime, timedelta

from popit.context import RunContext
from popit.jobs.application_history import ApplicationEvent
from popit.jobs.applications import find_recent_positive_event
from popit.jobs.catalog import JobCatalog, get_cached_catalog
from popit.jobs.job import Job
from popit.output import site
from popit.parsing.attributes.pay_units import format_pay
from popit.store.models import EventKind, RetentionClass
from popit.store.schema import PushHistory, StageDiagnostic
from popit.system.cli import format_count
from popit.text.cleaning import redact_contact_details

logger = logging.getLogger(__name__)

_MAX_INDIVIDUAL_PUSH_COUNT = 10  # More jobs than this are sent as one summary, which lists this many.
_MIN_FAILURE_DURATION = timedelta(hours=2, minutes=55)  # Three hourly runs, even if cron is slightly early.
_FIRST_FAILURE_PUSH_HOURS = 4  # After the last saved run: one hour until the first failure, and three more.
_HOURS_PER_DAY = 24
_DUPLICATE_EVENT_WINDOW = timedelta(days=1)
# The push history is kept for at least this long. An older job, which a longer `retention.job_days` has restored, may
# have been pushed already.
_MAX_PUSHED_JOB_AGE = timedelta(days=35)
_TITLE_BY_EVENT_KIND = {EventKind.INTERVIEW: "An invitation to interview", EventKind.OFFER: "A job offer"}


def send_notifications(run: RunContext, previous_run_time: datetime | None) -> None:
    """Push the persistent failures, new interviews and offers, and new high-scoring jobs, if `notify.url` is set.

    The pushes are saved in the push history, so that they are not repeated. The first that fails raises PopitError, and
    a history that can't be saved raises OSError. Only in that case is `previous_run_time`, that of the last run whose
    state was saved, used to schedule the push of the failures.
    """
    if run.settings.notify.url:
        history = run.stores.state.load(PushHistory)
        _push_persistent_failures(run, history, previous_run_time)
        catalog = get_cached_catalog(run)
        _push_positive_events(run, history, catalog)
        _push_strong_matches(run, history, catalog)


def _send_push(run: RunContext, title: str, message: str, link: str | None) -> None:
    """Send one notification that opens `link`, and count it in the run's report. Raise PopitError if it fails."""
    from popit.output import ntfy  # Deferred, because `requests` is slow to import.

    ntfy.send_push(run.settings, title, message, link)
    run.report.counts["pushed"] += 1


def _require_writable_history(run: RunContext, history: PushHistory) -> None:
    """Save `history`, to raise OSError before a push that couldn't be recorded and so would repeat every hour."""
    run.stores.state.save(history)


def _get_report_url(run: RunContext) -> str | None:
    """Return the report's public URL, with no key, or None if neither `publish.public_url` nor `publish.url` is set."""
    return site.get_public_url(run.settings, site.REPORT_PATH)


# Failures


def _push_persistent_failures(run: RunContext, history: PushHistory, previous_run_time: datetime | None) -> None:
    """Push the failures that have lasted `_MIN_FAILURE_DURATION`, at most once a day, and save that day in `history`.

    If the run has failures and `history` can't be saved, raise OSError. No push can then be recorded, so the time since
    `previous_run_time`, the last saved run, schedules it instead: before raising, push all the failures if that time is
    `_FIRST_FAILURE_PUSH_HOURS` plus a whole number of days, to the nearest hour.
    """
    failures = run.report.health.failures
    if not failures:
        return
    try:
        _require_writable_history(run, history)
    except OSError:
        # A full disk prevents recording the push, so schedule it by the hours since the last saved run.
        elapsed_hours = round((run.now - (previous_run_time or run.now)) / timedelta(hours=1))
        if elapsed_hours % _HOURS_PER_DAY == _FIRST_FAILURE_PUSH_HOURS:
            _send_failure_push(run, failures)
        raise
    persistent_failures = [failure for failure in failures if run.now - failure.since >= _MIN_FAILURE_DURATION]
    if not persistent_failures:
        logger.debug("Not pushing failures: none has lasted %s", _MIN_FAILURE_DURATION)
    elif history.failure_day == run.today:
        logger.debug("Not pushing failures: they were already pushed today")
    else:
        _send_failure_push(run, persistent_failures)
        history.failure_day = run.today
        run.stores.state.save(history)


def _send_failure_push(run: RunContext, failures: list[StageDiagnostic]) -> None:
    """Send one push that lists the public text of `failures`."""
    logger.debug("Pushing %d persistent failure(s)", len(failures))
    _send_push(run, "PopIt3 is failing", "\n".join(failure.text for failure in failures), _get_report_url(run))


# Interviews and offers


def _push_positive_events(run: RunContext, history: PushHistory, catalog: JobCatalog) -> None:
    """Push each application's interview invitation or offer of the last 7 days once, without the employer, job or time.

    It must be the latest event for the application's current stage, and an acknowledgement or the user must have
    confirmed the application. Each such event is saved in `history`. One that duplicates a pushed event is saved
    without a push.
    """
    now = run.mail_index.metadata.clock.get_corrected_time(run.now)
    for application in catalog.recent_applications:
        event = find_recent_positive_event(application, now)
        if not event:
            continue
        if not application.history.is_confirmed:
            logger.debug("Not pushing %s event %s: its application is unconfirmed", event.kind, event.id)
            continue
        if _get_history_key(event) in history.sent:
            logger.debug("Not pushing %s event %s: it is in the push history", event.kind, event.id)
            continue
        pushed_events = (item for item in application.history.events if _get_history_key(item) in history.sent)
        if any(_is_duplicate_event(event, pushed_event) for pushed_event in pushed_events):
            logger.debug("Not pushing %s event %s: it duplicates a pushed event", event.kind, event.id)
        else:
            logger.debug("Pushing %s event %s: it is new, and its application is confirmed", event.kind, event.id)
            _require_writable_history(run, history)
            report_url = _get_report_url(run)
            message = f"It is on your page. {report_url or ''}".strip()
            _send_push(run, _TITLE_BY_EVENT_KIND[event.kind], message, report_url)
        history.sent[_get_history_key(event)] = event.timestamp
        run.stores.state.save(history)


def _get_history_key(event: ApplicationEvent) -> str:
    """Return the key of `event` in `PushHistory.sent`."""
    return f"event {event.id}"


def _is_duplicate_event(event: ApplicationEvent, pushed_event: ApplicationEvent) -> bool:
    """Return True if `event` is about the same interview or offer as `pushed_event`.

    They must be of the same kind. They must also share a meeting UID, or their mails must be at most a day apart, or
    the mail of `event` must be a reply in the thread of `pushed_event`.
    """
    meeting_uids = {meeting.uid for meeting in event.record.meetings}
    has_same_meeting = any(meeting.uid in meeting_uids for meeting in pushed_event.record.meetings)
    is_within_window = abs(event.timestamp - pushed_event.timestamp) <= _DUPLICATE_EVENT_WINDOW
    is_reply = pushed_event.key in event.record.thread
    return event.kind == pushed_event.kind and (has_same_meeting or is_within_window or is_reply)


# Jobs


def _push_strong_matches(run: RunContext, history: PushHistory, catalog: JobCatalog) -> None:
    """Push the unexpired jobs that score at least `notify.min_score` and have not been pushed, and save `history`.

    Skip jobs older than `_MAX_PUSHED_JOB_AGE`, and those that `_find_skip_reason` rejects. Several jobs may share one
    summary push. Clear `history.should_summarize`, which a first run or a rebuild sets, once nearly all jobs are
    scored. A pushed job that is reposted gets its new date in `history`, which postpones its pruning.
    """
    initial_state = dict(history.sent), history.should_summarize
    jobs = catalog.select_jobs_since(run.get_cutoff(RetentionClass.JOB))
    # Updating the entries of pushed jobs extends their retention when they are reposted.
    _record_pushed_jobs([job for job in jobs if _was_pushed(job, history)], history)
    recent_jobs = [job for job in jobs if run.now - job.timestamp <= _MAX_PUSHED_JOB_AGE]
    if strong_matches := _select_jobs_to_push(recent_jobs, history, run.settings.notify.min_score):
        _push_jobs(run, history, strong_matches)
    if _is_backlog_scored(jobs):  # The summaries of a first run continue until then.
        history.should_summarize = False
    if (history.sent, history.should_summarize) != initial_state:
        run.stores.state.save(history)


def _was_pushed(job: Job, history: PushHistory) -> bool:
    """Return True if `history` has any of the current or legacy ids of `job`."""
    return any(job_id in history.sent for job_id in (*job.ids, *job.legacy_ids))


def _record_pushed_jobs(jobs: Iterable[Job], history: PushHistory) -> None:
    """Add `jobs` to `history`, without saving it."""
    history.sent |= {job.id: job.timestamp for job in jobs}


def _select_jobs_to_push(jobs: list[Job], history: PushHistory, min_score: int) -> list[Job]:
    """Return the `jobs` that `_find_skip_reason` does not reject, in order, and log the decision for each."""
    selected_jobs = []
    for job in jobs:
        posting = job.assessed_posting
        skip_reason = _find_skip_reason(job, history, min_score)
        logger.debug(
            "%s job %s %.80r (score %s, notify.min_score %d): %s",
            "Not pushing" if skip_reason else "Pushing",
            job.id,
            posting.advert.job_title,
            posting.record.score,
            min_score,
            skip_reason or "it is a new strong match",
        )
        if not skip_reason:
            selected_jobs.append(job)
    return selected_jobs


def _find_skip_reason(job: Job, history: PushHistory, min_score: int) -> str | None:
    """Return why `job` must not be pushed, or None if it is due a notification.

    A job is due if it is not pushed, excluded, ruled out, marked or applied for, has a posting from a trusted sender,
    and the model's score is at least `min_score`.
    """
    score = job.assessed_posting.record.score  # The model's score, never an estimate.
    if job.id in history.sent:
        return "it was already pushed"
    if job.primary_posting.exclusion_rule:
        return "it matches `scoring.exclude`"
    if job.is_ruled_out:
        return "it breaks a requirement, or its company is dismissed"
    if score is None:
        return "the model has not scored it"
    if score < min_score:
        return "its score is too low"
    if not any(posting.is_trusted for posting in job.postings):
        return "no posting is from a trusted sender"
    if job.applications or job.mark:
        return "the user has applied for it or marked it"
    return None


def _is_backlog_scored(jobs: list[Job]) -> bool:
    """Return True if some postings of `jobs` are scored, and at most `_MAX_INDIVIDUAL_PUSH_COUNT` are not.

    Only postings that are from a trusted sender and may be sent to the model count.
    """
    postings = (posting for job in jobs for posting in job.postings)
    scores = [posting.record.score for posting in postings if posting.may_send_to_model and posting.is_trusted]
    unscored_count = scores.count(None)
    return unscored_count < len(scores) and unscored_count <= _MAX_INDIVIDUAL_PUSH_COUNT


def _push_jobs(run: RunContext, history: PushHistory, jobs: list[Job]) -> None:
    """Push `jobs`, individually or as one summary, and add them to `history`.

    A summary is sent for more than `_MAX_INDIVIDUAL_PUSH_COUNT` jobs, or more than one if `history.should_summarize`.
    `history` is saved after each individual push, but the caller must save it after a summary. If it can't be saved at
    the start, raise OSError and push nothing.
    """
    _require_writable_history(run, history)
    max_individual_count = 1 if history.should_summarize else _MAX_INDIVIDUAL_PUSH_COUNT
    if len(jobs) > max_individual_count:
        logger.debug("Sending one summary, because %d jobs exceed the limit of %d", len(jobs), max_individual_count)
        _send_summary_push(run, jobs)
        _record_pushed_jobs(jobs, history)
        return
    for job in jobs:
        _send_job_push(run, job)
        _record_pushed_jobs([job], history)
        run.stores.state.save(history)


def _send_job_push(run: RunContext, job: Job) -> None:
    """Push the score, title and attributes of `job`, with a link to its public URL or else to the report.

    The reason for its score is omitted, because it describes the user.
    """
    title, report_url = _format_job_title(job), _get_report_url(run)
    message = "\n".join(filter(None, (title, _format_job_attributes(job), report_url)))
    _send_push(run, title, message, job.primary_posting.advert.public_url or report_url)


def _send_summary_push(run: RunContext, jobs: list[Job]) -> None:
    """Send one notification that counts `jobs`, and lists the first `_MAX_INDIVIDUAL_PUSH_COUNT`."""
    lines = [f"{_format_job_title(job)} · {_format_job_attributes(job)}" for job in jobs[:_MAX_INDIVIDUAL_PUSH_COUNT]]
    _send_push(run, format_count(len(jobs), "strong job"), "\n".join(lines), _get_report_url(run))


def _format_job_title(job: Job) -> str:
    """Return the score and title of `job`, such as "9/10 Python Developer", with contact details redacted."""
    return redact_contact_details(f"{job.assessed_posting.score}/10 {job.primary_posting.advert.job_title}")


def _format_job_attributes(job: Job) -> str:
    """Return the pay, IR35 status, location and company of `job` on one line, with contact details redacted."""
    advert = job.primary_posting.advert
    attributes = (
        advert.pay and format_pay(advert.pay),
        advert.ir35 and f"{advert.ir35} IR35",
        advert.location,
        advert.company,
    )
    return redact_contact_details(" · ".join(attribute for attribute in attributes if attribute))
