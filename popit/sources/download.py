"""The download of mail in order of priority, within a daily limit, so that a mail that fails delays no other."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from popit.context import RunContext
from popit.errors import PopitError
from popit.sources.client import MAX_MAIL_BYTES, ErrorResponse, MailboxClient, ServerMail
from popit.store.sync_state import FetchFailure, SyncState
from popit.system import cli

logger = logging.getLogger(__name__)

# Gmail is reported to block an account for a day after 2.5 GB.
MAX_DAILY_BYTES = 1_000_000_000
_BYTES_PER_MEGABYTE = 1e6
_LIMIT_PERIOD = timedelta(days=1)
# A mail of this size may exhaust the memory, so it is stored alone, after the smaller ones are committed.
_MIN_LARGE_MAIL_BYTES = 16 * 1024 * 1024
# A mail at which the process was killed is skipped by 1 sync, then by 8, then by 64.
_SKIP_COUNT_BASE, _MAX_SKIP_COUNT = 8, 64
_MAX_DEMOTED_MAIL_COUNT = 500  # At least the mails of one request.
_MAX_DESCRIBED_MAIL_COUNT = 5  # In one sync, because each request for headers may break the connection again.
_MAX_TEXT_LENGTH = 150  # Of a server's text or a mail's description, as stored.

_KILLED_CAUSE = "A run was killed while fetching"
_OUT_OF_MEMORY_CAUSE = "There is too little memory to store"
_OVERSIZED_CAUSE = "A mail of over 200 MB can't be stored"

type MailContents = Iterable[tuple[ServerMail, bytes]]


def _select_recent_downloads(state: SyncState, now: datetime) -> dict[datetime, int]:
    """Return the downloaded byte counts in `state`, by run time, of the 24 hours up to `now`."""
    return {time: count for time, count in state.downloaded_bytes.items() if now - _LIMIT_PERIOD < time <= now}


def _sort_newest_first(mails: Sequence[ServerMail]) -> list[ServerMail]:
    """Return `mails` by descending number. Folders are interleaved in proportion, since their UIDs are unrelated."""
    totals, ranks = Counter(mail.folder for mail in mails), Counter[str]()
    quantiles = {}
    for mail in sorted(mails, key=lambda mail: -mail.number):
        quantiles[mail] = ranks[mail.folder] / totals[mail.folder]
        ranks[mail.folder] += 1
    return sorted(mails, key=quantiles.__getitem__)


def select_deferred_mails(run: RunContext, mails: Sequence[ServerMail]) -> set[ServerMail]:
    """Return those of `mails` to defer, so that the rest and the last 24 hours' downloads fit `MAX_DAILY_BYTES`.

    Retries of failed mails of 16 MiB or more are deferred first, then the backlog, oldest first. The backlog is the
    mail with `is_backlog`, such as that of a first sync. Other new mail counts towards the limit, but is never
    deferred. Mail over `MAX_MAIL_BYTES` is neither counted nor deferred.
    """
    state = run.mail_index.metadata.sync
    storable_mails = [mail for mail in mails if mail.size <= MAX_MAIL_BYTES]
    failed_keys = {key for key, failure in state.failures.items() if failure.cause}
    retries = [mail for mail in storable_mails if mail.key in failed_keys and mail.size >= _MIN_LARGE_MAIL_BYTES]
    backlog = [mail for mail in storable_mails if mail.is_backlog and mail not in retries]
    excess_bytes = sum(mail.size for mail in storable_mails) - MAX_DAILY_BYTES
    excess_bytes += sum(_select_recent_downloads(state, run.now).values())
    deferred_mails = set()
    for mail in reversed(_sort_newest_first(backlog) + retries):
        if excess_bytes <= 0:
            break
        deferred_mails.add(mail)
        excess_bytes -= mail.size
    return deferred_mails


def format_mail_total(sizes: Sequence[int]) -> str:
    """Return the count and total of mails with `sizes` in bytes, such as "1,200 mails (340.5 MB)"."""
    return f"{cli.format_count(len(sizes), 'mail')} ({sum(sizes) / _BYTES_PER_MEGABYTE:,.1f} MB)"


def format_failure(key: str, failure: FetchFailure) -> str:
    """Return "mail KEY, DESCRIPTION: DETAIL" for the `failure` of the mail with `key`, omitting an empty description.

    The description has the mail's subject and sender, so the text must not be published.
    """
    description = f", {failure.description}" if failure.description else ""
    return f"mail {key}{description}: {failure.detail}"


class Download:
    """The download of one sync through `client`. `store_mails` commits the mails that it is given."""

    def __init__(self, run: RunContext, client: MailboxClient, store_mails: Callable[[MailContents], None]) -> None:
        """Prepare the download, and drop the byte counts that are not of the last 24 hours from the sync state.

        `store_mails` is called with each batch, as an iterable of (mail, bytes) that it must consume and commit.
        """
        self.fetched_mails: set[ServerMail] = set()
        self._run, self._client, self._store_mails = run, client, store_mails
        self._state = run.mail_index.metadata.sync
        self._state.downloaded_bytes = _select_recent_downloads(self._state, run.now)

    def fetch_mails(self, mails: Sequence[ServerMail]) -> None:
        """Fetch and store `mails`. Add each stored mail to `fetched_mails`, and record each failure in the sync state.

        New mail goes first, then the backlog, then mail that has failed. A mail is skipped if the client omits it, or
        if a recent run was killed while fetching it. An error that ends the session is raised.
        """
        for mail in mails:
            # Only this sync's attempt shows whether a mail is still there, and still fails.
            if (failure := self._state.failures.get(mail.key)) and not failure.skip_count:
                failure.cause = ""
        for _, group in groupby(sorted(mails, key=self._get_priority), self._get_priority):
            small_mails: list[ServerMail] = []
            large_mails: list[ServerMail] = []
            for mail in group:
                is_small = 0 < mail.size < _MIN_LARGE_MAIL_BYTES  # A size of 0 is unknown.
                (small_mails if is_small else large_mails).append(mail)
            if small_mails:
                self._store_mails(self._iter_contents(small_mails))
            for mail in reversed(large_mails):
                self._fetch_large_mail(mail)
        self._describe_failed_mails(mails)

    def _get_priority(self, mail: ServerMail) -> tuple[int, bool]:
        """Return the sort key of `mail` in the fetch order: its failure's priority, or 0, and then `is_backlog`.

        New mail therefore comes before the backlog, and both come before mail that has failed.
        """
        failure = self._state.failures.get(mail.key)
        return failure.priority if failure else 0, mail.is_backlog

    def _record_failure(self, mail: ServerMail, cause: str, detail: str) -> FetchFailure:
        """Create or update the failure record of `mail` in the sync state with `cause` and `detail`, and return it.

        Its `priority` is incremented, so that later syncs fetch the mail after those that have failed less often.
        """
        logger.debug("The fetch of mail %r failed: %r", mail.key, detail)
        failure = self._state.failures.setdefault(mail.key, FetchFailure())
        failure.priority += 1
        failure.cause, failure.detail = cause, PopitError(cause, "", detail[:_MAX_TEXT_LENGTH]).detail
        return failure

    def _count_bytes(self, byte_count: int) -> None:
        """Add `byte_count` to this run's downloaded bytes in the sync state, which count towards the daily limit."""
        downloads = self._state.downloaded_bytes
        downloads[self._run.now] = downloads.get(self._run.now, 0) + byte_count

    def _iter_contents(self, mails: Sequence[ServerMail]) -> Iterator[tuple[ServerMail, bytes]]:
        """Yield each of `mails` that the server sends, with its bytes, which count towards the daily limit.

        Once the caller has handled a mail, it joins `fetched_mails` and its failure record is deleted. An error
        response is recorded as the mail's failure. A PopitError is re-raised, after `_demote_mails` has moved half of
        the unanswered mails to the end of the next sync's order.
        """
        unanswered_mails = dict.fromkeys(mails)
        try:
            for mail, response in cli.show_progress(self._client.fetch_mails(mails), "Fetching", len(mails)):
                del unanswered_mails[mail]
                if isinstance(response, ErrorResponse):
                    self._record_failure(mail, response.cause, response.text)
                else:
                    self._count_bytes(max(len(response), mail.size))
                    yield mail, response
                    self.fetched_mails.add(mail)
                    self._state.failures.pop(mail.key, None)
        except PopitError:
            self._demote_mails(list(unanswered_mails))
            raise

    def _demote_mails(self, mails: Sequence[ServerMail]) -> None:
        """Make later syncs fetch the first half of `mails`, in request order and at most 500, after all other mail.

        This sets `priority` in their failure records, creating any that are missing. It is for an error that ends a
        sync, such as "try later". If one mail causes that every time, successive syncs isolate it by bisection.
        """
        ordered_mails = self._client.sort_for_fetch(mails)
        last_priority = max((failure.priority for failure in self._state.failures.values()), default=0)
        for mail in ordered_mails[: min((len(mails) + 1) // 2, _MAX_DEMOTED_MAIL_COUNT)]:
            self._state.failures.setdefault(mail.key, FetchFailure()).priority = last_priority + 1

    def _fetch_large_mail(self, mail: ServerMail) -> None:
        """Fetch and store `mail` alone. A size over `MAX_MAIL_BYTES`, or a MemoryError, is recorded as its failure.

        The mail index is first saved with a provisional failure, which remains if the process is killed. After a first
        kill, the next call skips the mail. After a second, the next 8 calls do, and after any further kill, the next
        64.
        """
        size_text = f"{mail.size / _BYTES_PER_MEGABYTE:,.0f} MB"
        if mail.size > MAX_MAIL_BYTES:
            self._record_failure(mail, _OVERSIZED_CAUSE, size_text)
            return
        failure = self._state.failures.get(mail.key)
        if failure and failure.skip_count:
            failure.skip_count -= 1
            return
        failure = self._record_failure(mail, _KILLED_CAUSE, size_text)
        failure.skip_count = min(_SKIP_COUNT_BASE**failure.kill_count, _MAX_SKIP_COUNT)
        failure.kill_count += 1
        self._count_bytes(mail.size)
        self._run.mail_index.save()
        failure.cause, failure.skip_count = "", 0
        try:
            self._store_mails(self._iter_contents([mail]))
        except MemoryError:
            self.fetched_mails.discard(mail)  # The commit may be what failed.
            self._record_failure(mail, _OUT_OF_MEMORY_CAUSE, size_text)
        finally:
            failure.kill_count -= 1
        if mail in self.fetched_mails:
            self._count_bytes(-mail.size)  # `_iter_contents` has counted it again.

    def _describe_failed_mails(self, mails: Sequence[ServerMail]) -> None:
        """Fetch the headers of up to 5 of `mails` whose failure records have no `description`, and set it.

        It is the mail's subject and sender, or "" after an error response. An error that ends the session is raised.
        """
        failures = {key: item for key, item in self._state.failures.items() if item.cause and item.description is None}
        failed_mails = [mail for mail in mails if mail.key in failures][:_MAX_DESCRIBED_MAIL_COUNT]
        if not failed_mails:
            return
        from popit.mail.message import Mail  # Defers the `email` package.

        for mail, response in self._client.fetch_headers(failed_mails):
            failures[mail.key].description = ""
            if isinstance(response, bytes):
                headers = Mail(response, self._run.now)
                failures[mail.key].description = f"{headers.subject!r:.80} from {headers.sender!r:.60}"

    def report_failures(self) -> None:
        """Record in the run's report one failure for each distinct cause in the sync state's failure records.

        Its detail lists the mails that have that cause. A record with no cause is not reported.
        """
        details_by_cause: dict[str, list[str]] = {}
        for key, failure in self._state.failures.items():
            if failure.cause:
                details_by_cause.setdefault(failure.cause, []).append(format_failure(key, failure))
        for cause, details in details_by_cause.items():
            if cause == _OVERSIZED_CAUSE:
                error = PopitError(cause, "Move it out of the inbox", "; ".join(details))
            else:
                remedy = (
                    "A later run tries again; if the error persists, move the mail that `popit3 status` names"
                    " out of the inbox"
                )
                error = PopitError(f"{cause} {cli.format_count(len(details), 'mail')}", remedy, "; ".join(details))
            self._run.report.record_failure(error)
