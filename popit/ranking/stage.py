"""The scoring stage: it updates the fits, requests the pending scores, and reports why any job stays unscored."""

import logging
import shutil
from pathlib import Path

from popit.context import RunContext
from popit.errors import PopitError, SettingsError
from popit.jobs import catalog
from popit.jobs.open_alerts import get_sender_id, list_open_alerts
from popit.ranking import api_key, fit_stage, score_cache
from popit.ranking.api_key import ApiKeyRequiredError
from popit.ranking.profile import NO_CV_MESSAGE, Profile, load_profile
from popit.ranking.score_cache import QuotaShare, ScoreCache
from popit.ranking.scoring_queue import ScoringQueue, ScoringTask
from popit.store.models import RetentionClass
from popit.store.schema import AlertExtraction, MarkField, Marks, Stage
from popit.system.cli import format_count

logger = logging.getLogger(__name__)

_MAX_EXTRACTION_ATTEMPTS = 2
_MIN_SPARE_DISK_BYTES = 1 << 20  # In addition to twice the size of the state store.


def _report_unused_preferences(run: RunContext) -> None:
    """Add a warning that `scoring.preferences` has no effect, if it is set."""
    if run.settings.scoring.preferences:
        run.report.record_warning(*api_key.UNUSED_PREFERENCES_MESSAGE)


def _report_missing_key(run: RunContext, cache: ScoreCache) -> None:
    """Report that there is no API key: as a warning, or by raising PopitError if `cache` shows recent use of one.

    If `scoring.cv` is unset, the warning is about the missing CV instead. Otherwise a second warning says that any
    `scoring.preferences` have no effect.
    """
    if cache.has_recent_usage:
        raise PopitError("The OpenAI key is gone", "Put it in ~/.openai, or set `scoring.daily_limit = 0`")
    if run.settings.scoring.cv:
        run.report.record_warning(*api_key.NO_KEY_MESSAGE)
        _report_unused_preferences(run)
    else:
        run.report.record_warning(*NO_CV_MESSAGE)


def _load_key_or_warn(run: RunContext, cache: ScoreCache) -> str | None:
    """Return the API key, or add a warning and return None if `scoring.daily_limit` is 0 or there is no key.

    Unless the limit is 0, raise SettingsError for an unparsable key or a key without a CV, and PopitError if a recently
    used key is missing. A server other than OpenAI needs no key: if there is a CV, return `PLACEHOLDER_KEY` for it.
    """
    scoring = run.settings.scoring
    if not scoring.daily_limit:
        run.report.record_warning(*api_key.PAUSED_MESSAGE)
        _report_unused_preferences(run)
        return None
    key = api_key.get_api_key(scoring)
    if key and scoring.cv:
        return key
    if key not in ("", api_key.PLACEHOLDER_KEY):
        raise SettingsError(*NO_CV_MESSAGE)
    _report_missing_key(run, cache)
    return None


def _require_disk_space(state_path: Path) -> None:
    """Raise PopitError if the free space is under twice the size of `state_path` plus `_MIN_SPARE_DISK_BYTES`.

    A score that can't be saved is billed twice.
    """
    state_path = state_path.resolve()
    store_size = state_path.stat().st_size if state_path.exists() else 0
    if shutil.disk_usage(state_path.parent).free < 2 * store_size + _MIN_SPARE_DISK_BYTES:
        raise PopitError("The disk is nearly full, so no score is requested", "Free some space", state_path.parent)


def _report_pending_tasks(run: RunContext, queue: ScoringQueue, *, had_quota: bool) -> None:
    """Add warnings to the run report that say why tasks remain in `queue`.

    The causes are jobs that keep failing, the untrusted senders' exhausted share of the daily limit, and the exhausted
    limit itself. The last is a failure instead if `had_quota`, which means that this run exhausted it. It is not
    reported if every remaining task has a score for an earlier profile.
    """
    cache, tasks = queue.cache, queue.pending_tasks
    if backoff_count := sum(cache.is_in_backoff(task.cache_key) for task in tasks):
        cause = f"The model keeps failing on {format_count(backoff_count, 'job')}"
        run.report.record_warning(cause, "Each is tried once a day")
    if cache.has_quota() and not cache.has_quota([QuotaShare.UNTRUSTED]) and any(task.is_untrusted for task in tasks):
        cause = "Senders that PopIt3 doesn't know have used their fifth of the day's model requests"
        run.report.record_warning(cause, "Star one of a sender's jobs to lift that limit for it")
    if cache.has_quota() or all(task.is_rescoring for task in tasks):
        return
    cause = "The daily limit of model requests is used up"
    remedy = "Scoring resumes tomorrow, or raise `scoring.daily_limit`"
    if had_quota:  # Only the run that reaches the limit fails.
        run.report.record_failure(PopitError(cause, remedy))
    else:
        run.report.record_warning(cause, remedy)


def _select_due_tasks(cache: ScoreCache, tasks: list[ScoringTask]) -> list[ScoringTask]:
    """Return those of `tasks` that may be sent today, in order.

    A task is omitted if it has failed in several runs, the last of them today, or if the daily limit or the task's
    share of it is exhausted.
    """
    due_tasks = []
    for task in tasks:
        if cache.is_in_backoff(task.cache_key):
            logger.debug("Not due: %.80r has failed repeatedly, so it is retried once a day", task.advert.job_title)
        elif not cache.has_quota(task.quota_shares):
            logger.debug("Not due: the daily quota for %.80r is exhausted", task.advert.job_title)
        else:
            due_tasks.append(task)
    return due_tasks


def _request_pending_scores(run: RunContext, queue: ScoringQueue, profile: Profile | None) -> None:
    """Request a score for `profile` for each due task in `queue`, and report the errors and the remaining tasks.

    Send nothing without a key and a `profile`. Raise PopitError for a lost key, a key without a CV or a nearly full
    disk.
    """
    cache, tasks = queue.cache, queue.pending_tasks
    if not tasks or (not profile and all(task.is_rescoring for task in tasks)):
        return
    key = _load_key_or_warn(run, cache)
    if not (key and profile):
        return
    had_quota = cache.has_quota()
    if due_tasks := _select_due_tasks(cache, tasks):
        from popit.ranking import scheduler  # Defers httpx.

        _require_disk_space(run.paths.state)
        deferred_tasks = [
            task
            for task in tasks
            if cache.is_in_backoff(task.cache_key) and cache.entries[task.cache_key].failed_in_outage
        ]
        for error in scheduler.request_scores(run, cache, profile, key, due_tasks, deferred_tasks):
            if isinstance(error, ApiKeyRequiredError):
                _report_missing_key(run, cache)
            else:
                run.report.record_failure(error)
    _report_pending_tasks(run, queue, had_quota=had_quota)


def extract_incomplete_alerts(run: RunContext) -> bool:
    """Ask the model for the jobs in partly parsed alerts, save its answers in the state, and queue those mails.

    An alert is sent only if it is unexpired, unmarked bulk mail that is neither forwarded nor a reply, and its sender
    is a board, routed or confirmed by the user. Each gets at most two billed attempts, within the daily limit. Return
    True if any such mail is queued for parsing, which applies its extracted jobs. Without an API key, do nothing. A
    failed request goes to the run report. Raise PopitError for an unparsable key or a nearly full disk.
    """
    state, key = run.stores.state, api_key.get_api_key(run.settings.scoring)
    marks = state.load(Marks)
    alerts = {
        mail_key: alert
        for mail_key, alert in list_open_alerts(state, marks, run.get_cutoff(RetentionClass.JOB)).items()
        if alert.is_impersonal and (alert.is_trusted or marks.get_value([get_sender_id(alert)], MarkField.CONFIRMED))
    }
    if not (key and alerts):
        return False
    cache, queued_keys = ScoreCache(run), run.mail_index.metadata.unparsed_keys
    extractions = state.load_named(AlertExtraction, (alert.mail_id for alert in alerts.values()))
    for mail_key, alert in alerts.items():
        extraction = extractions.setdefault(alert.mail_id, AlertExtraction(alert.date))
        if not extraction.is_answered and extraction.attempt_count < _MAX_EXTRACTION_ATTEMPTS and cache.has_quota():
            from popit.ranking import alert_extraction  # Defers httpx.

            _require_disk_space(run.paths.state)
            if not alert_extraction.extract_jobs(run, cache, key, mail_key, alert, extraction):
                break
        if extraction.adverts and not alert.is_extraction_applied:
            queued_keys.add(mail_key)
    return not queued_keys.isdisjoint(alerts)


def score_jobs(run: RunContext) -> None:
    """Update the jobs' fits, request their pending scores from the model, and save both in the jobs store.

    Without a usable CV, no fit is updated and nothing is requested. Without an API key, the fits are still updated.
    Cached scores are copied to their records in either case, and even if requests fail. An unusable CV, a failed fit
    update or a PopitError from the requests is added to the run report as a failure, and not raised.
    """
    job_catalog, cache = catalog.get_cached_catalog(run), ScoreCache(run)
    if not run.report.health.is_score_cache_complete:
        score_cache.restore_from_records(cache, (posting for job in job_catalog.jobs for posting in job.postings))
        cache.save()
        run.report.health.is_score_cache_complete = True

    profile = None
    try:
        profile = load_profile(run.settings.scoring)
    except PopitError as error:
        run.report.record_failure(error)
    with run.report.isolate_stage(Stage.FIT):  # This comes first, because the fits order the queue.
        if profile:
            fit_stage.update_fits(run, job_catalog, profile)
    run.report.start_stage(Stage.SCORE)
    queue = ScoringQueue(run, cache, job_catalog, profile)
    queue.update_cache()
    try:
        _request_pending_scores(run, queue, profile)
    except PopitError as error:
        run.report.record_failure(error)
    queue.propagate_scores()
    cache.save()
    score_cache.copy_to_records(run, queue.entry_by_posting, queue.profile_id)
