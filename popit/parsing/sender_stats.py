"""Statistics on senders, which show the user when a board falls silent, or mail yields no job or is quarantined."""

from collections.abc import Iterator
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from popit.mail import addresses
from popit.mail.message import Mail
from popit.parsing.board_labels import format_source
from popit.parsing.models import ParseResult
from popit.settings import BoardSettings
from popit.store.mail_index import IndexMetadata, MailHeading, SenderStats
from popit.store.models import MailKind
from popit.system.cli import format_count
from popit.text.cleaning import clean_line

_MAX_SENDER_COUNT = 300
_RECENT_ALERT_COUNT = 5
_MAX_LISTED_QUARANTINED_COUNT = 20
_MAX_LISTED_HEADER_LENGTH = 120
_DATE_FORMAT = "%-d %b %Y, %H:%M"


class SenderSummary(NamedTuple):
    """The statistics for display. Each list is sorted by date, newest first."""

    boards: list[tuple[str, datetime, int]]  # The name, and the date and job count of the last alert.
    senders_without_jobs: list[tuple[str, datetime]]  # Senders whose last alert-like mail yielded no job.
    quarantined_count: int
    quarantined_mails: list[tuple[MailHeading, datetime]]  # At most _MAX_LISTED_QUARANTINED_COUNT of them.


def _format_header(value: str) -> str:
    """Return `value` as one printable line, truncated with an ellipsis to _MAX_LISTED_HEADER_LENGTH."""
    line = clean_line(value)
    return line if len(line) <= _MAX_LISTED_HEADER_LENGTH else f"{line[: _MAX_LISTED_HEADER_LENGTH - 1]}…"


def _list_quarantined_mails(metadata: IndexMetadata) -> list[tuple[str, datetime]]:
    """Return the key and date of up to `_MAX_LISTED_QUARANTINED_COUNT` quarantined mails in `metadata`, newest first.

    Only mails whose sender and subject are in `metadata.quarantined_headings` count.
    """
    mails = [(key, date) for key, date in metadata.quarantined.items() if key in metadata.quarantined_headings]
    return sorted(mails, key=itemgetter(1, 0), reverse=True)[:_MAX_LISTED_QUARANTINED_COUNT]


def record_result(metadata: IndexMetadata, key: str, mail: Mail, result: ParseResult) -> None:
    """Update the quarantine list and the sender's statistics in `metadata` with the `result` for the `mail` at `key`.

    The statistics are those of `result.sender`, and none change if that is unset. A sender keeps the date of its latest
    alert with jobs and of its latest without, and the job counts of its five latest complete alerts. These are the
    latest by `mail.date`, not by the order of calls.
    """
    date = mail.date
    if result.kind == MailKind.QUARANTINED:
        metadata.quarantined[key] = date
        metadata.quarantined_headings[key] = MailHeading(
            _format_header(mail.sender) or "(no sender)", _format_header(mail.subject) or "(no subject)"
        )
    else:
        metadata.quarantined.pop(key, None)
    if not result.sender:
        return
    stats = metadata.senders.setdefault(result.sender, SenderStats())
    if job_count := len(result.adverts):
        if not result.incomplete_alert:
            job_counts = stats.recent_job_counts | {date: job_count}
            stats.recent_job_counts = dict(sorted(job_counts.items())[-_RECENT_ALERT_COUNT:])
        stats.last_alert, stats.job_count = max((stats.last_alert or date, stats.job_count), (date, job_count))
        if stats.last_empty_alert == date:  # The same mail, which yields jobs with a new route or parser.
            stats.last_empty_alert = None
    else:
        stats.last_empty_alert = max(stats.last_empty_alert or date, date)


def get_usual_job_count(metadata: IndexMetadata, sender: str | None) -> int:
    """Return the lower median of the job counts in the latest five fully parsed alerts from `sender`, or 0 if none.

    `sender` is a board's name or a domain, not an address.
    """
    job_counts = sorted(metadata.senders.get(sender or "", SenderStats()).recent_job_counts.values())
    return job_counts[(len(job_counts) - 1) // 2] if job_counts else 0


def remove_renamed_senders(metadata: IndexMetadata, counted_mails: set[tuple[str, datetime]]) -> None:
    """Remove each sender in `metadata` whose last alert a rebuild has counted under another name.

    This happens when a board is added to the settings, renamed or removed. `counted_mails` has the sender and the date
    of each mail that the rebuild counted.
    """
    counted_names = {name for name, _ in counted_mails}
    counted_dates = {date for _, date in counted_mails}
    metadata.senders = {
        name: stats
        for name, stats in metadata.senders.items()
        if name in counted_names or (stats.last_alert or stats.last_empty_alert) not in counted_dates
    }


def remove_board_domains(metadata: IndexMetadata, user_boards: list[BoardSettings]) -> None:
    """Remove from `metadata.senders` the domains of each of `user_boards` that has an entry under its own name."""
    board_names = {board.name for board in user_boards}
    domains = [domain for board in user_boards if board.name in metadata.senders for domain in board.domains]
    metadata.senders = {
        name: stats
        for name, stats in metadata.senders.items()
        if name in board_names or not addresses.is_address_in_domains(f"@{name}", domains)
    }


def prune_stats(metadata: IndexMetadata, cutoff: datetime) -> None:
    """Remove from `metadata` the quarantine entries from before `cutoff`, and the senders with no alert since then.

    A sender that has ever yielded a job is exempt from `cutoff`, so that the user can see that its alerts stopped. Only
    the `_MAX_SENDER_COUNT` latest senders are kept, and only the headings of the newest quarantined mails.
    """
    metadata.quarantined = {key: date for key, date in metadata.quarantined.items() if date >= cutoff}
    metadata.quarantined_headings = {
        key: metadata.quarantined_headings[key] for key, _ in _list_quarantined_mails(metadata)
    }
    dated_names = [
        (stats.last_alert or stats.last_empty_alert or cutoff, name)
        for name, stats in metadata.senders.items()
        if stats.last_alert or (stats.last_empty_alert and stats.last_empty_alert >= cutoff)
    ]
    dated_names.sort(reverse=True)
    metadata.senders = {name: metadata.senders[name] for _, name in dated_names[:_MAX_SENDER_COUNT]}


def summarize_senders(metadata: IndexMetadata) -> SenderSummary:
    """Return the sender statistics in `metadata` for display, with each list sorted newest first.

    They are each sender's last alert with jobs, the senders whose last alert-like mail gave no job, and the count and
    the newest headings of the quarantined mails.
    """
    senders = metadata.senders.items()
    boards = [(name, stats.last_alert, stats.job_count) for name, stats in senders if stats.last_alert]
    senders_without_jobs = [
        (name, stats.last_empty_alert)
        for name, stats in senders
        if stats.last_empty_alert and (not stats.last_alert or stats.last_empty_alert > stats.last_alert)
    ]
    get_date_and_name = itemgetter(1, 0)
    boards.sort(key=get_date_and_name, reverse=True)
    senders_without_jobs.sort(key=get_date_and_name, reverse=True)
    quarantined_mails = [(metadata.quarantined_headings[key], date) for key, date in _list_quarantined_mails(metadata)]
    return SenderSummary(boards, senders_without_jobs, len(metadata.quarantined), quarantined_mails)


def format_sender_lines(metadata: IndexMetadata, zone: ZoneInfo) -> Iterator[tuple[str, bool]]:
    """Yield (line, is_warning) for a terminal, describing the senders in `metadata`, with times in `zone`.

    First comes the job count of each sender's last alert. Warnings follow for the senders whose last alert-like mail
    gave no job, and for quarantined mail.
    """
    summary = summarize_senders(metadata)
    for name, date, job_count in summary.boards:
        date_text = date.astimezone(zone).strftime(_DATE_FORMAT)
        yield f"{format_source(name)}: {format_count(job_count, 'job')} in its last alert, of {date_text}.", False
    for name, date in summary.senders_without_jobs:
        date_text = date.astimezone(zone).strftime(_DATE_FORMAT)
        yield f"{format_source(name)}: its mail of {date_text} looks like an alert, but gave no job.", True
    if summary.quarantined_count:
        yield from ((line, True) for line in _format_quarantine_lines(summary, zone))


def _format_quarantine_lines(summary: SenderSummary, zone: ZoneInfo) -> Iterator[str]:
    """Yield a line with the count of quarantined mails in `summary`, even if it is 0, and how to release them.

    Then yield a line for each listed mail, with its time in `zone`, and one with the count of any unlisted mails.
    """
    yield (
        f"{format_count(summary.quarantined_count, 'mail')} quarantined for failing DMARC. To release a sender's mail"
        ' at the next run, add a [[route]] with from = "ADDRESS" and handler = "jobs" (or "gym") to the settings.'
    )
    for heading, date in summary.quarantined_mails:
        date_text = date.astimezone(zone).strftime(_DATE_FORMAT)
        yield f"Quarantined: {date_text}, from {heading.sender}: {heading.subject}"
    if unlisted_count := summary.quarantined_count - len(summary.quarantined_mails):
        yield f"Quarantined: {unlisted_count:,} more, not listed."
