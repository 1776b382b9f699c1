"""`popit3 status` and `popit3 --show`: print the state and the settings. Neither contacts a server or writes a file."""

import shlex
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from popit.context import RunContext, create_read_only_run
from popit.errors import EXIT_FAILURE, PopitError
from popit.jobs import catalog
from popit.jobs.job import Job
from popit.jobs.open_alerts import list_open_alerts
from popit.jobs.verdicts import Requirement, Status
from popit.parsing import sender_stats
from popit.ranking import feedback
from popit.ranking.feedback import TrainingExample
from popit.ranking.profile import load_profile
from popit.ranking.score_cache import ScoreCache
from popit.ranking.scoring_queue import ScoringQueue
from popit.settings import MailProtocol, Settings, StorePaths, get_settings_path
from popit.sources import download
from popit.sources.account import Account
from popit.store.models import RetentionClass
from popit.store.schema import FeedbackState, Health
from popit.system import credentials
from popit.system.cli import format_count

_BYTES_PER_MEGABYTE = 1e6


class _StatusLine(NamedTuple):
    """A line of `popit3 status`. Any line with `is_failure` makes the command fail."""

    label: str
    text: str
    is_failure: bool = False


def _format_local_time(run: RunContext, timestamp: datetime) -> str:
    """Return `timestamp` in the user's time zone, in the form "Mon 5 May 2025, 09:30"."""
    return f"{timestamp.astimezone(run.settings.zone):%a %-d %b %Y, %H:%M}"


def _iter_health_lines(run: RunContext) -> Iterator[_StatusLine]:
    """Yield lines for the last run, missed runs, each stage's diagnostics and each mail that failed to parse."""
    health = run.stores.state.load(Health)
    outcome = "failed in part" if health.outcome == "failed" else health.outcome
    last_run_text = f"{_format_local_time(run, health.last_run)}: {outcome}" if health.last_run else "none yet"
    yield _StatusLine("Last run", last_run_text)
    if health.is_uninstalled:
        yield _StatusLine("Stopped", "by `popit3 uninstall`. To start again, run `popit3 init`.")
    for diagnostic in health.detect_missed_runs(run.now):
        yield _StatusLine("Late", diagnostic.text, is_failure=True)
    for stage, diagnostics in health.diagnostics.items():
        for diagnostic in diagnostics:
            detail = f" ({diagnostic.detail})" if diagnostic.detail else ""
            since_text = f"since {_format_local_time(run, diagnostic.since)}"
            if diagnostic.is_warning:
                yield _StatusLine("Note", f"{diagnostic.text}{detail} ({since_text})")
            else:
                yield _StatusLine("Failing", f"{stage}, {since_text}: {diagnostic.text}{detail}", is_failure=True)
    for key, failure in run.mail_index.metadata.parse_failures.items():
        advice = f"See `popit3-process --explain {shlex.quote(key)}`."
        yield _StatusLine("Unread", f"The mail of {_format_local_time(run, failure.date)}: {failure.problem}. {advice}")


def _iter_unfetched_mail_lines(run: RunContext) -> Iterator[_StatusLine]:
    """Yield a line for the IMAP mail that is listed but not stored, and one for each mail whose fetch failed."""
    metadata, mailbox = run.mail_index.metadata, run.settings.mailbox
    cursors = [cursor for folder, cursor in metadata.cursors.items() if folder in mailbox.folders]
    pending_sizes = [size for cursor in cursors for size in cursor.pending_sizes.values()]
    if pending_sizes and mailbox.protocol == MailProtocol.IMAP:
        yield _StatusLine("Pending", f"{download.format_mail_total(pending_sizes)} still to be fetched")
    for key, failure in metadata.sync.failures.items():
        if failure.cause:
            yield _StatusLine("Unfetched", download.format_failure(key, failure))


def _iter_accuracy_lines(examples: list[TrainingExample]) -> Iterator[_StatusLine]:
    """Yield a line each for how often the score and the fit rank starred above dismissed `examples`, if computable."""
    for name, get_value in (("model's score", attrgetter("score")), ("estimate from your CV", attrgetter("fit"))):
        if accuracy := feedback.compute_pairwise_accuracy(examples, get_value):
            accuracy_text = f"{accuracy.accuracy:.0%} of {format_count(accuracy.pair_count, 'pair')}"
            yield _StatusLine("Ranking", f"The {name} put a starred job above a dismissed one in {accuracy_text}.")


def _iter_requirement_lines(jobs: list[Job]) -> Iterator[_StatusLine]:
    """Yield a line of verdict counts for each requirement checked on `jobs`, then the total ruled out, if any."""
    counts = Counter((requirement, verdict.status) for job in jobs for requirement, verdict in job.verdicts.items())
    for requirement in Requirement:
        unmet_count, unknown_count, met_count = (counts[requirement, status] for status in Status)
        if unmet_count or unknown_count or met_count:
            text = f"{requirement} rules out {unmet_count:,} of {format_count(len(jobs), 'job')}"
            yield _StatusLine("Requires", f"{text}; {met_count:,} meet it, and {unknown_count:,} don't say")
    if ruled_out_count := sum(job.is_ruled_out for job in jobs):
        company_count = sum(bool(job.company_dismissal_ids) for job in jobs)
        company_text = f", {company_count:,} of them for a dismissed company" if company_count else ""
        yield _StatusLine("Ruled out", f"{ruled_out_count:,} of {format_count(len(jobs), 'job')}{company_text}")


def _is_model_in_use(run: RunContext, score_cache: ScoreCache) -> bool:
    """Return True if scoring is not paused, and the user has a key or the model has recently answered without one."""
    has_access = credentials.load_openai_key() or score_cache.has_recent_usage
    return bool(run.settings.scoring.daily_limit and has_access)


def _iter_workload_lines(run: RunContext, score_cache: ScoreCache) -> Iterator[_StatusLine]:
    """Yield lines with the counts of mails, postings, pending scores, requirement verdicts and applications.

    Further lines report an unreadable CV, each open incomplete alert, and how well the ranking agrees with the marks.
    """
    profile = None
    try:
        profile = load_profile(run.settings.scoring)
    except PopitError as error:
        yield _StatusLine("CV", str(error))
    job_catalog, metadata = catalog.load_catalog(run.settings), run.mail_index.metadata
    queue = ScoringQueue(run, score_cache, job_catalog, profile)
    rescoring_count = sum(task.is_rescoring for task in queue.pending_tasks)
    unscored_count = len(queue.pending_tasks) - rescoring_count
    server_mail_count = len(metadata.server_keys) if metadata.server_mail_count is None else metadata.server_mail_count
    yield _StatusLine(
        "Mail", f"{server_mail_count:,} on the server, {len(metadata.unparsed_keys):,} stored and waiting to be read"
    )
    pending_text = f"{unscored_count:,} waiting for a score, {rescoring_count:,} for a new one"
    if not _is_model_in_use(run, score_cache):
        pending_text = "ranked by estimates from your CV" if profile else "not ranked"
    yield _StatusLine("Jobs", f"{len(queue.unexpired_postings):,} live postings, {pending_text}")
    yield from _iter_requirement_lines(job_catalog.jobs)
    for alert in list_open_alerts(run.stores.state, job_catalog.marks, run.get_cutoff(RetentionClass.JOB)).values():
        yield _StatusLine("Note", f"Some jobs weren't read from {alert.sender}: {alert.subject}")
    yield _StatusLine("Applied", format_count(len(job_catalog.recent_applications), "application"))
    marked_examples = feedback.select_marked_examples(run.stores.state.load(FeedbackState).examples, job_catalog)
    yield from _iter_accuracy_lines(feedback.load_training_examples(marked_examples, job_catalog, run.stores.state))


def _iter_board_lines(run: RunContext) -> Iterator[_StatusLine]:
    """Yield a line with the job count and date of each sender's last alert, and then any warnings.

    The warnings are for senders whose last alert-like mail gave no job, and for quarantined mail.
    """
    for text, needs_attention in sender_stats.format_sender_lines(run.mail_index.metadata, run.settings.zone):
        yield _StatusLine("Note" if needs_attention else "Board", text)


def _iter_api_usage_lines(run: RunContext, score_cache: ScoreCache) -> Iterator[_StatusLine]:
    """Yield lines for today's use of the quota, and for the requests and tokens of the last day and 30 days."""
    quota_text = format_count(run.settings.scoring.daily_limit, "model request")
    yield _StatusLine("Today", f"{score_cache.today_request_count:,} of {quota_text}")
    for label, day_count in (("24 hours", 1), ("30 days", 30)):
        usage = score_cache.usage.sum_recent(timedelta(days=day_count), run.now)
        text = f"{format_count(usage.request_count, 'request')}, {format_count(usage.token_count, 'token')}"
        yield _StatusLine(label, text)


def _build_disk_usage_line(paths: StorePaths) -> _StatusLine:
    """Return the line with the size of all the stores at `paths`, including shadow copies, and of the raw store."""
    resolved_paths = [path.resolve() for path in paths]
    total_bytes = sum(file.stat().st_size for path in resolved_paths for file in path.parent.glob(f"{path.name}*"))
    raw_store_bytes = paths.raw.stat().st_size if paths.raw.exists() else 0
    return _StatusLine(
        "Disk",
        f"{total_bytes / _BYTES_PER_MEGABYTE:,.1f} MB in {paths.mail_index.parent}, with recovery copies;"
        f" the raw mail is {raw_store_bytes / _BYTES_PER_MEGABYTE:,.1f} MB",
    )


def print_status(settings: Settings, account: Account) -> int:
    """Print the health, mail and job counts, board statistics and disk usage of the stores of `account`.

    API usage is printed too if the model is in use. Nothing is written, and no server is contacted. Return EXIT_FAILURE
    if a stage is failing or runs were missed, or else 0. Raise PopitError if the stores are another account's.
    """
    run = create_read_only_run(settings, account.identity)
    score_cache = ScoreCache(run)
    lines = [
        *_iter_health_lines(run),
        *_iter_unfetched_mail_lines(run),
        *_iter_workload_lines(run, score_cache),
        *_iter_board_lines(run),
        *(_iter_api_usage_lines(run, score_cache) if _is_model_in_use(run, score_cache) else ()),
        _build_disk_usage_line(run.paths),
    ]
    for line in lines:
        print(f"{line.label:<10}{line.text}")
    return EXIT_FAILURE if any(line.is_failure for line in lines) else 0


def _print_setting(name: str, value: object) -> None:
    """Print `name` with `value` as JSON. A dict is flattened to one line for each dotted name."""
    if isinstance(value, dict):
        for key, nested_value in value.items():
            _print_setting(f"{name}.{key}", nested_value)
    else:
        print(f"{name} = {msgspec.json.encode(value).decode()}")


def print_settings(settings: Settings, account: Account) -> int:
    """Print `settings`, the login of `account` and the stores' paths, with secrets redacted, and return 0."""
    values = msgspec.to_builtins(settings)
    if settings.notify.url:  # Anyone who knows the topic can read and send its notifications.
        values["notify"]["url"] = f"{urlsplit(settings.notify.url).hostname}/(hidden)"
    entry = account.find_netrc_entry() or credentials.NetrcEntry("")
    values["login"] = {
        "machine": account.netrc_machine,
        "user": account.user or entry.user,
        "client_id": account.client_id or entry.client_id,
        "password": "(hidden)" if entry.password else "(none)",
        "openai_key": "(hidden)" if credentials.load_openai_key() else "(none)",
    }
    values["stores"] = {name: str(path) for name, path in settings.paths._asdict().items()}
    print(f"# {get_settings_path()}")
    for name, value in values.items():
        _print_setting(name, value)
    return 0
