"""The parsing stage: selecting the stored mail to parse, saving its records, and indexing each outcome."""

import errno
import logging
import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from gdata import GDataDamagedError
from popit.context import RunContext
from popit.errors import PopitError
from popit.mail import fingerprint
from popit.mail.message import Mail
from popit.parsing import incomplete_alerts, linking, sender_stats
from popit.parsing.models import ParseResult
from popit.parsing.record_batch import RecordBatch
from popit.settings import Handler
from popit.store import raw_mail
from popit.store.mail_index import IndexEntry, ParseFailure
from popit.store.models import MailKind, RetentionClass
from popit.store.schema import ApiUsage, FeedbackState, PushHistory, StoreOwnership
from popit.system import cli

logger = logging.getLogger(__name__)

# Increment this whenever a parser's result for the same mail changes. The next run then parses all mail again.
PARSER_VERSION = 11
_RETRY_PERIOD = timedelta(days=28)  # Each run retries a failed mail for this long; after that, only --reprocess does.
_CUTOFF_TOLERANCE = timedelta(hours=1)  # A cutoff that moves back by less than this does not justify a rebuild.


class _ParseOutcome(NamedTuple):
    """The effect of parsing one mail on its index entry."""

    old_entry: IndexEntry
    new_entry: IndexEntry
    handler: Handler
    job_count: int


def has_parser_version_changed(run: RunContext) -> bool:
    """Return True if the stored records were parsed with another PARSER_VERSION, or the mail index is new."""
    return run.mail_index.metadata.parser_version != PARSER_VERSION


def has_cutoff_moved_back(run: RunContext) -> bool:
    """Return True if expired records may be valid again, after a clock correction or a longer `retention` setting."""
    now = _get_corrected_time(run)
    return any(
        retention_class.get_cutoff(run.settings.retention, now) < applied_cutoff - _CUTOFF_TOLERANCE
        for retention_class, applied_cutoff in run.mail_index.metadata.applied_cutoffs.items()
    )


def parse_stored_mail(run: RunContext) -> bool:
    """Parse the new mail, retry recent failures, and save the records, the mail index and the run's counts.

    All mail is parsed again if PARSER_VERSION has changed, a derived store doesn't match its stamp in the mail index
    (as with --reprocess), or a retention cutoff has moved back. That also sets `PushHistory.should_summarize`. A mail's
    first failure is added to `run.report`. After saving, raise `GDataDamagedError` if an indexed mail could not be read
    from the raw store.

    Return True if any parsed mail gave an event, or is in `unlinked_mails` and so may yet be linked to an application.
    """
    mail_index = run.mail_index
    is_rebuild = (
        has_parser_version_changed(run)
        or has_cutoff_moved_back(run)
        or not all(map(mail_index.is_store_unchanged, run.paths.derived))
    )
    _prune_parse_failures(run)
    entries = _load_entries_to_parse(run, is_rebuild=is_rebuild)
    if not entries and not is_rebuild:
        return False
    if is_rebuild:  # The records may be older than the marks, so their feedback scores are computed again.
        run.stores.state.update(FeedbackState, FeedbackState.invalidate_digest)
    outcomes = _parse_and_save(run, entries, is_rebuild=is_rebuild)
    new_keys = {
        key for key in outcomes.keys() & mail_index.metadata.unparsed_keys if entries[key].outcome == MailKind.NEW
    }
    _save_outcomes(run, outcomes, is_rebuild=is_rebuild)
    run.report.counts["read"] += len(outcomes if is_rebuild else new_keys)
    _record_job_count(run, sum(outcomes[key].job_count for key in new_keys))
    if is_rebuild:
        push_history = run.stores.state.load(PushHistory)
        push_history.should_summarize = True
        run.stores.state.save(push_history)
    if len(outcomes) < len(entries):
        raise GDataDamagedError(errno.EIO, "a mail in the mail index can't be read from it", str(run.paths.raw))
    return any(
        outcome.new_entry.has_event or key in mail_index.metadata.unlinked_mails for key, outcome in outcomes.items()
    )


def _get_corrected_time(run: RunContext) -> datetime:
    """Return the time against which mail's age is measured.

    It is `run.now` or, if the system clock is behind, the time of the last run whose clock was trusted.
    """
    return run.mail_index.metadata.clock.get_corrected_time(run.now)


def _compute_routes_digest(run: RunContext) -> str:
    """Return a digest of the `route` settings."""
    return fingerprint.compute_checksum(msgspec.json.encode(run.settings.route))


def _prune_parse_failures(run: RunContext) -> None:
    """Remove from the index metadata each parse failure that first occurred at least _RETRY_PERIOD ago."""
    metadata = run.mail_index.metadata
    cutoff = metadata.clock.get_pruning_time(run.now) - _RETRY_PERIOD
    metadata.parse_failures = {
        key: failure for key, failure in metadata.parse_failures.items() if failure.since > cutoff
    }


def _load_entries_to_parse(run: RunContext, *, is_rebuild: bool) -> dict[str, IndexEntry]:
    """Return, by mail key, the index entries of the unparsed and recently failed mail, or of all if `is_rebuild`.

    Mail that was quarantined for failing DMARC is included if the `route` settings have changed, because a route
    releases it. Expired mail that is no longer on the server is omitted, unless it has a parse problem or may have an
    event.
    """
    metadata = run.mail_index.metadata
    keys = metadata.unparsed_keys | metadata.parse_failures.keys()
    if metadata.routes_digest != _compute_routes_digest(run):
        keys |= metadata.quarantined.keys()
    entries = run.mail_index.load_entries(None if is_rebuild else keys)
    return {
        key: entry for key, entry in entries.items() if key in metadata.server_keys or _can_yield_record(run, entry)
    }


def _can_yield_record(run: RunContext, entry: IndexEntry) -> bool:
    """Return True if the mail of `entry` is unexpired, failed to parse, or may have an event, which never expires."""
    may_have_event = entry.has_event or entry.is_linked or entry.retention_class == RetentionClass.APPLICATION
    return bool(
        entry.problem or may_have_event or not entry.has_expired(run.settings.retention, _get_corrected_time(run))
    )


def _parse_and_save(run: RunContext, entries: dict[str, IndexEntry], *, is_rebuild: bool) -> dict[str, _ParseOutcome]:
    """Parse the mail of `entries`, commit its events and unexpired records, and return the outcomes by mail key.

    With `is_rebuild`, each mail's stored records are replaced or deleted. An unreadable mail has no outcome. This also
    saves the incomplete alerts in the state, and updates the sender statistics, the unlinked mails and the clock in the
    index metadata, which it does not save.
    """
    from popit.parsing import parallel, router  # The parsers are slow to import, and many runs have no mail to parse.

    metadata, retention, now = run.mail_index.metadata, run.settings.retention, _get_corrected_time(run)
    batch = RecordBatch(run.stores, RetentionClass.JOB.get_cutoff(retention, now), is_rebuild=is_rebuild)
    user_address = run.stores.state.load(StoreOwnership).address
    outcomes, alerts = {}, {}
    counted_mails: set[tuple[str, datetime]] = set()

    def iter_mails() -> Iterator[tuple[str, Mail]]:
        for key, raw_bytes in raw_mail.iter_mails(run.paths.raw, entries):
            yield key, Mail(raw_bytes, entries[key].date or now)

    def parse_mail(key: str, mail: Mail) -> ParseResult:
        logger.debug("Parsing the mail with key %r", key)
        return router.parse_mail(mail, run.settings, user_address, is_linked=entries[key].is_linked)

    results = parallel.iter_results(iter_mails, parse_mail, len(entries))
    for key, mail, result in cli.show_progress(results, "Reading", len(entries)):
        if mail.sent_at and not mail.is_pasted:  # A pasted advert is dated by the system clock.
            metadata.clock.record_mail_date(mail.sent_at, now)
        usual_job_count = 0 if entries[key].is_linked else sender_stats.get_usual_job_count(metadata, result.sender)
        incomplete_alerts.compare_with_usual_count(mail, result, usual_job_count)
        incomplete_alerts.apply_extraction(run.stores.state, mail, result)
        alerts[key] = result.incomplete_alert
        entry = msgspec.structs.replace(
            entries[key],
            date=mail.date,
            outcome=result.kind,
            problem=result.problem,
            retention_class=result.retention_policy.retention_class,
            is_deletable=result.retention_policy.is_deletable,
            has_event=bool(result.event),
        )
        has_expired = entry.has_expired(retention, now)
        if has_expired:
            logger.debug("Its records are not saved: its date %s is outside the retention period", mail.date)
        batch.add_records(mail.fingerprint, {} if has_expired else result.records)
        if result.event:
            batch.add_records(mail.fingerprint, {mail.message_id: result.event})
        job_count = len(result.records) if entry.retention_class == RetentionClass.JOB else 0
        outcomes[key] = _ParseOutcome(entries[key], entry, result.handler, job_count)
        sender_stats.record_result(metadata, key, mail, result)
        linking.record_result(metadata, key, mail, result, is_linked=entry.is_linked)
        if result.sender:
            counted_mails.add((result.sender, mail.date))
    batch.commit()
    incomplete_alerts.save_alerts(run.stores.state, alerts, RetentionClass.JOB.get_cutoff(retention, now))
    if is_rebuild:
        sender_stats.remove_renamed_senders(metadata, counted_mails)
    sender_stats.remove_board_domains(metadata, run.settings.board)
    pruning_time = metadata.clock.get_pruning_time(run.now)
    sender_stats.prune_stats(metadata, RetentionClass.JOB.get_cutoff(retention, pruning_time))
    return outcomes


def _save_outcomes(run: RunContext, outcomes: dict[str, _ParseOutcome], *, is_rebuild: bool) -> None:
    """Write `outcomes`, by mail key, to the mail index, with the PARSER_VERSION, routes and cutoffs that produced them.

    Their mail is no longer listed as unparsed, and each new parse failure is added to `run.report`. The recorded
    retention cutoffs only advance, unless `is_rebuild`, which replaces them. IMAP mail that has become deletable is
    added to `server_keys`, so that the next sync looks for it on the server.
    """
    mail_index = run.mail_index
    for key, outcome in sorted(outcomes.items()):
        _update_parse_failure(run, key, outcome)
        if outcome.new_entry != outcome.old_entry:
            mail_index.pending_changes[key] = outcome.new_entry
        if outcome.new_entry.is_deletable and not outcome.old_entry.is_deletable and raw_mail.is_imap_key(key):
            mail_index.metadata.server_keys.add(key)  # The next sync then checks whether it is on the server.
    mail_index.metadata.unparsed_keys -= outcomes.keys()
    mail_index.metadata.parser_version = PARSER_VERSION
    mail_index.metadata.routes_digest = _compute_routes_digest(run)
    if is_rebuild:
        mail_index.metadata.applied_cutoffs.clear()
    mail_index.metadata.record_applied_cutoffs(run.settings.retention, _get_corrected_time(run))
    mail_index.save()


def _update_parse_failure(run: RunContext, key: str, outcome: _ParseOutcome) -> None:
    """Add the mail `key` to the index's `parse_failures` if `outcome` has a problem, or else remove it.

    A mail's first failure is also added to `run.report`. A repeated failure that has been pruned from `parse_failures`
    is put back only if the mail is dated within `_RETRY_PERIOD`.
    """
    failures = run.mail_index.metadata.parse_failures
    now = _get_corrected_time(run)
    problem, date = outcome.new_entry.problem, outcome.new_entry.date or now
    if not problem:
        failures.pop(key, None)
        return
    is_new = not outcome.old_entry.problem
    if is_new or key in failures or now - date < _RETRY_PERIOD:
        first_failure_time = min(failures[key].since, now) if key in failures else now
        failures[key] = ParseFailure(outcome.handler, date, problem, first_failure_time)
    if is_new:
        cause = f"A mail of {date:%-d %b %Y} can't be read: {problem}"
        remedy = "It is kept and will be tried again; read it in your mail program"
        run.report.log_failure(PopitError(cause, remedy, f"see `popit3-process --explain {shlex.quote(key)}`"))


def _record_job_count(run: RunContext, job_count: int) -> None:
    """Add `job_count` new jobs to the current hour in `ApiUsage` and save the state, unless it is 0."""
    if job_count:
        usage = run.stores.state.load(ApiUsage)
        usage.get_or_add_hour(run.now).job_count += job_count
        run.stores.state.save(usage)
