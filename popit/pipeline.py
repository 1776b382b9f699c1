"""The stages of a run, and their order. Each stage records its own failure, and the next one still runs."""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from popit.context import RunContext, open_locked_run, run_raw_store_recovery
from popit.jobs import applications, archive, attachments, catalog
from popit.jobs.models import Posting
from popit.output import marks_file, notifications, publish, report, timetable
from popit.parsing import linking
from popit.parsing import stage as parsing_stage
from popit.ranking import score_cache
from popit.ranking import stage as ranking_stage
from popit.settings import Settings
from popit.sources import files, sync
from popit.sources.account import Account
from popit.store import integrity, maintenance, ownership
from popit.store.models import AdvertRecord, RetentionClass
from popit.store.repository import RecordStore
from popit.store.schema import OpenItemState, RetentionClock, Stage

logger = logging.getLogger(__name__)


def import_mail(run: RunContext, paths: Sequence[Path], *, accept_loss: bool = False) -> None:
    """Store, but do not parse, the mail in the files and directories at `paths`. A failure is recorded, not raised.

    A file may be .eml, mbox or a raw store's backup. A damaged raw store is first quarantined. With `accept_loss`, stop
    reporting the mail that the raw store has lost and that the import did not restore.
    """
    with run.report.isolate_stage(Stage.STORES):
        if damage_error := integrity.reconcile_raw_store(run.mail_index):
            run.report.record_failure(damage_error)
        files.import_mail(run, paths)
        if accept_loss:
            run.mail_index.metadata.lost_mails.clear()


def _update_clock_history(run: RunContext) -> None:
    """Record the time of `run` in the mail index's clock history, and correct the state if the clock was set back.

    API usage, the last failure push and the last run that are dated after `run.now` are moved to the present, unless
    the clock is also earlier than the stored mail (`is_behind`).
    """
    clock, health = run.mail_index.metadata.clock, run.report.health
    clock.trusted_time = clock.trusted_time or health.last_run  # The mail index may be newer than the state.
    if clock.last_run_time and run.now < clock.last_run_time and not clock.is_behind(run.now):
        logger.debug("The clock has been set back from %s", clock.last_run_time)
        maintenance.reset_future_dates(run.stores.state, run.now, run.today)
        health.last_run = health.last_run and min(health.last_run, run.now)
    clock.record_run(run.now)


def _parse_linked_mail(run: RunContext) -> None:
    """Parse again each mail that gave no event but is in an application's thread, or from its contact or employer.

    This repeats until no more mail is linked. Then prune the oldest unlinked mails and reply requests from the mail
    index, and save it.
    """
    mail_index = run.mail_index
    while mail_index.metadata.unlinked_mails:
        application_set = applications.load_applications_without_jobs(run.stores, run.settings.zone)
        if not linking.queue_linked_mail(mail_index, application_set.collect_link_names()):
            break
        parsing_stage.parse_stored_mail(run)
    linking.prune_metadata(mail_index.metadata)
    mail_index.save()


def _update_open_item_state(run: RunContext) -> None:
    """Save the `OpenItemState`, which decides which events are open items in the report's "To do" list.

    The first run sets `open_since` to 28 days ago, and of older events only an offer is open. Each mail that asks
    for a reply and now has the IMAP Answered flag moves from the mail index's `reply_requests` to `answered_mail_ids`.
    """
    metadata = run.mail_index.metadata
    answered_keys = metadata.answered_keys & metadata.reply_requests.keys()

    def update_state(state: OpenItemState) -> None:
        state.open_since = state.get_open_since(run.now)
        state.answered_mail_ids.update(metadata.reply_requests[key] for key in answered_keys)

    run.stores.state.update(OpenItemState, update_state)
    if metadata.answered_keys:
        metadata.reply_requests = {
            key: value for key, value in metadata.reply_requests.items() if key not in answered_keys
        }
        metadata.answered_keys = set()
        run.mail_index.save()


def parse_stored_mail(run: RunContext) -> None:
    """Parse the new mail, link replies to applications, and save the records. A failure is recorded, not raised.

    Do nothing if the raw store doesn't match its stamp in the mail index: `run_raw_store_recovery` must run first. All
    mail is parsed again if the parsers or a derived store have changed, or retention has lengthened. After a change of
    parser version, first cluster the old records, and schedule a rebuild of the score cache.
    """
    is_store_unchanged = run.mail_index.is_store_unchanged
    if not is_store_unchanged(run.paths.raw):
        return
    if parsing_stage.has_parser_version_changed(run):
        # Job ids and cached scores are keyed by the old parsers' output, so they are recorded before it is replaced.
        are_adverts_unchanged = is_store_unchanged(run.paths.jobs) and is_store_unchanged(run.paths.applications)
        has_events_stamp = run.mail_index.metadata.store_stamps.get(run.paths.events.name)  # Format 1 has none.
        if are_adverts_unchanged and (is_store_unchanged(run.paths.events) or not has_events_stamp):
            cluster_jobs(run)
        run.report.health.is_score_cache_complete = False
    with run.report.isolate_stage(Stage.PARSE):
        _update_clock_history(run)
        if parsing_stage.parse_stored_mail(run):
            _parse_linked_mail(run)
        _update_open_item_state(run)


def parse_pending_mail(run: RunContext) -> None:
    """Verify the raw store and parse its new mail, if any is waiting, as after `--fetch-only`.

    A failure is recorded in `run.report`, not raised.
    """
    if run.has_unparsed_mail and run_raw_store_recovery(run):
        parse_stored_mail(run)


def restore_unexpired_records(run: RunContext) -> None:
    """Rebuild the records and copy their cached scores, if retention now covers mail that had expired.

    That follows a longer retention setting, or a clock that was set back. No model request is made. A failure is
    recorded in `run.report`, not raised.
    """
    if parsing_stage.has_cutoff_moved_back(run) and run_raw_store_recovery(run):
        parse_stored_mail(run)
        cluster_jobs(run)
        with run.report.isolate_stage(Stage.EXPIRE):
            postings = [posting for job in catalog.get_cached_catalog(run).jobs for posting in job.postings]
            _copy_cached_scores(run, postings)


def _copy_cached_scores(run: RunContext, postings: list[Posting]) -> None:
    """Copy the latest cached score, if there is one, to the record of each of `postings` that has no score."""
    cache = score_cache.ScoreCache(run)
    cache_keys = {
        posting: score_cache.build_cache_key(posting.advert) for posting in postings if posting.record.score is None
    }
    cache.load_entries(cache_keys.values())
    score_cache.copy_to_records(run, {posting: cache.entries.get(key) for posting, key in cache_keys.items()}, None)


def sync_marks(run: RunContext) -> None:
    """Merge the stored marks and the WebDAV server's marks file, updating both. A failure is recorded, not raised.

    Do nothing unless the pages are uploaded encrypted.
    """
    with run.report.isolate_stage(Stage.MARKS):
        if run.settings.publish.url and run.settings.publish.seal:
            with publish.connect_webdav(run.settings) as (server, key):
                assert key
                marks_file.sync_marks_file(run, server, key)


def attach_pasted_adverts(run: RunContext) -> None:
    """Store and parse the adverts that were pasted on the page, and then remove them from the server's marks file.

    A failure is recorded in `run.report`, not raised.
    """
    has_stored = False
    with run.report.isolate_stage(Stage.PASTE):
        has_stored = attachments.store_pasted_adverts(run)
    if has_stored:
        parse_stored_mail(run)
        sync_marks(run)


def extract_incomplete_alerts(run: RunContext) -> None:
    """Ask the model for the jobs that the parser missed, and parse those alerts again with its answers.

    Only impersonal alerts from trusted or confirmed senders are sent, within the daily limit. Do nothing if
    `get_api_key` gives no key, or the raw store doesn't match the mail index. A failure is recorded, not raised.
    """
    has_new_jobs = False
    with run.report.isolate_stage(Stage.EXTRACT):
        has_new_jobs = run.mail_index.is_store_unchanged(run.paths.raw) and ranking_stage.extract_incomplete_alerts(run)
    if has_new_jobs:
        parse_stored_mail(run)


def _get_pruning_time(run: RunContext) -> datetime:
    """Return the time for deciding irreversible deletion: that of `run`, excluding any unconfirmed clock jump."""
    return run.mail_index.metadata.clock.get_pruning_time(run.now)


def _load_expired[R: AdvertRecord](run: RunContext, store: RecordStore[R], kind: RetentionClass) -> dict[str, R]:
    """Return the records in `store` that are past the retention of `kind`. Unclassified mail never expires.

    A record without a `mail_id` cannot be rebuilt, so it does not expire by an unconfirmed jump of the clock.
    """
    cutoff, deferred_cutoff = run.get_cutoff(kind), kind.get_cutoff(run.settings.retention, _get_pruning_time(run))
    return {
        key: record
        for key, record in store.load_older(max(cutoff, deferred_cutoff)).items()
        if record.job_type and record.timestamp < (cutoff if record.mail_id else deferred_cutoff)
    }


def delete_expired_records(run: RunContext) -> None:
    """Archive and delete the expired jobs, and delete the expired applications.

    Also restore the descriptions of starred jobs in the archive and, once a day, prune the state and compact the
    stores. Update the clock history, and record a warning if the system clock is earlier than the stored mail.
    """
    stores, health, metadata = run.stores, run.report.health, run.mail_index.metadata
    _update_clock_history(run)
    if metadata.clock.is_behind(run.now):
        run.report.record_warning("The system clock is earlier than the stored mail", "Correct the clock")
    metadata.record_applied_cutoffs(run.settings.retention, run.now)
    expired_jobs = _load_expired(run, stores.jobs, RetentionClass.JOB)
    expired_applications = _load_expired(run, stores.applications, RetentionClass.APPLICATION)
    archive.archive_expiring_jobs(stores.state, expired_jobs)
    stores.jobs.delete(expired_jobs)
    stores.applications.delete(expired_applications)
    run.report.counts["expired"] += len(expired_jobs) + len(expired_applications)
    archive.restore_starred_descriptions(run)
    if health.maintenance_day != run.today:
        pruning_time = _get_pruning_time(run)
        logger.debug("Pruning the state as of %s, the last trusted time", pruning_time)
        clock = RetentionClock(pruning_time, RetentionClass.JOB.get_cutoff(run.settings.retention, pruning_time))
        maintenance.run_daily_maintenance(stores, run.mail_index, clock)
        health.maintenance_day = run.today


def expire_records(run: RunContext) -> None:
    """Archive and delete the expired records with `delete_expired_records`. A failure is recorded, not raised."""
    with run.report.isolate_stage(Stage.EXPIRE):
        delete_expired_records(run)


def cluster_jobs(run: RunContext) -> None:
    """Group the stored postings into jobs, and save the cluster index. A failure is recorded, not raised."""
    with run.report.isolate_stage(Stage.CLUSTER):
        catalog.save_cluster_index(run)


def rank_jobs(run: RunContext) -> None:
    """Cluster the jobs, save their fits and scores, and archive those that the user has marked or applied for.

    Fits need a CV. Pending scores are requested from the model only if there is a CV and `get_api_key` gives a key. A
    failure is recorded in `run.report`, and the next step still runs.
    """
    cluster_jobs(run)
    with run.report.isolate_stage(Stage.SCORE):
        ranking_stage.score_jobs(run)
    with run.report.isolate_stage(Stage.APPLICATIONS):
        archive.archive_tracked_jobs(run)


def publish_timetable(run: RunContext, *, upload: bool = True) -> None:
    """Write the timetable and its feed to `publish.folder` and, with `upload`, to the WebDAV server, if one is set.

    A failure is recorded in `run.report`, not raised.
    """
    render_page = partial(timetable.render_timetable, run)
    publish.publish_page(run, render_page, Stage.TIMETABLE, Stage.TIMETABLE_UPLOAD if upload else None)


def publish_report(run: RunContext, *, upload: bool = True, days: int | None = None, min_score: int = 0) -> None:
    """Write the report to `publish.folder` and, with `upload`, to the WebDAV server, if one is set.

    `days` is the maximum age of its jobs (None: all unexpired ones), and `min_score` is their minimum score or, if they
    have none, estimate. A failure is recorded in `run.report`, not raised.
    """
    render_page = partial(report.render_report, run, report.JobFilter(days, min_score))
    publish.publish_page(run, render_page, Stage.REPORT, Stage.REPORT_UPLOAD if upload else None)


def publish_and_notify(run: RunContext) -> None:
    """Record the run as complete, publish both pages, and then send the notifications, which link to the report.

    The report is published again if the notification stage starts or stops failing.
    """
    health = run.report.health
    previous_run, health.last_run = health.last_run, run.now
    health.is_uninstalled = False
    publish_timetable(run)
    publish_report(run)
    was_failing = run.report.has_failed(Stage.NOTIFY)
    with run.report.isolate_stage(Stage.NOTIFY):
        notifications.send_notifications(run, previous_run)
    if run.report.has_failed(Stage.NOTIFY) != was_failing:  # The report shows that stage's outcome.
        publish_report(run)
    health.has_last_run_failed = bool(run.report.exit_status)


# What follows the sync in an hourly run.
LOCAL_STAGES: tuple[Callable[[RunContext], None], ...] = (
    parse_stored_mail,
    sync_marks,
    attach_pasted_adverts,
    extract_incomplete_alerts,
    expire_records,
    rank_jobs,
    publish_and_notify,
)


def run_local_stages(run: RunContext) -> None:
    """Parse, sync the marks, add pasted and extracted jobs, expire, rank, publish and notify, in that order.

    These stages may contact any configured server but the mailbox. Each records its own failure in `run.report`.
    """
    for run_stage in LOCAL_STAGES:
        run_stage(run)


def run_hourly(settings: Settings, account: Account) -> int:
    """Sync the mailbox, then parse, expire, rank, publish and notify, and return the exit status.

    The sync fetches new mail and, with `mailbox.delete_expired`, deletes expired mail from the server. A stage's
    failure is recorded, not raised. Raise RunLockedError during another run, and PopitError if the stores are not those
    of `account`.
    """
    with open_locked_run(settings, account.identity) as run:
        sync.run_sync_stage(run, account)
        run_local_stages(run)
    return run.report.finish()


def reprocess_mail(settings: Settings, account: Account) -> int:
    """Verify all stores, rebuild the parsed records, run the rest of `run_local_stages`, and return the exit status.

    So it also syncs the marks, expires, ranks, publishes and notifies. The mailbox is not contacted: `account` only
    identifies the owner of the stores. Raise RunLockedError during another run, and PopitError if the stores don't
    exist or are another account's.
    """
    ownership.require_existing_stores(settings)
    with open_locked_run(settings, account.identity, verify_all_stores=True) as run:
        run_raw_store_recovery(run)
        run_local_stages(run)
    return run.report.finish()
