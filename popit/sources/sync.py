"""The one-way sync from the mailbox to the raw store, which also deletes expired mail that is stored intact."""

import logging
import time
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

from popit.context import RunContext, run_raw_store_recovery
from popit.errors import PopitError
from popit.mail.fingerprint import build_content_key, compute_checksum, compute_fingerprint
from popit.sources import download
from popit.sources.account import Account, obtain_credentials, open_session
from popit.sources.client import ConnectionLostError, ErrorResponse, MailboxClient, ServerMail, ThrottledError
from popit.sources.download import Download, MailContents
from popit.store import database, raw_mail
from popit.store.mail_index import IndexEntry, select_deletable_keys
from popit.store.schema import Stage

logger = logging.getLogger(__name__)

# A commit costs an fsync and a second write of its mail, to the shadow copy. A killed process loses one interval.
_COMMIT_INTERVAL_SECONDS = 2.0
# A server's sizes are estimates, but are never wrong by more than this factor.
_MAX_SIZE_RATIO = 2


class IncomingMessage(NamedTuple):
    """A mail to be stored under `key`."""

    key: str
    content: bytes
    size: int  # As the server lists it, which may differ from the length of `content`.

    @classmethod
    def from_content(cls, content: bytes) -> Self:
        """Return the message for a mail that has no key on a server, with a key derived from `content`."""
        return cls(build_content_key(content), content, len(content))


class SyncPlan(NamedTuple):
    """The actions that bring the raw store and the mailbox into agreement."""

    mails_by_key: dict[str, ServerMail]  # The server's listing. If several mails have one key, the first.
    mails_to_fetch: list[ServerMail]
    deferred_mails: list[ServerMail]  # Left for a later sync by the daily download limit.
    mails_to_delete: list[ServerMail]
    resized_mails: list[ServerMail]  # Unchanged mails for which the server lists a different size.
    deletion_obstacle: str | None  # Why the server cannot delete the expired mail.


def store_messages(run: RunContext, messages: Iterable[IncomingMessage], *, from_server: bool) -> None:
    """Write each new one of `messages` to the raw store, and then to the mail index, committing every 2 seconds.

    If iterating `messages` raises, the earlier ones are committed. The run report counts them as "fetched" if
    `from_server`, which also records their keys as on the server, and otherwise as "imported". A message is new unless
    its key already has the same content. A different mail under that key is moved to its content key.
    """
    mail_index, store_path = run.mail_index, run.paths.raw
    pending_entries: dict[str, IndexEntry] = {}
    with mail_index.track_store_write(store_path):
        db = database.open_store(store_path, "c")

    def commit_pending_entries() -> None:
        """Flush the raw store to disk, and then move `pending_entries` to the mail index."""
        with mail_index.track_store_write(store_path):
            db.sync()
            mail_index.add_entries(pending_entries)
            mail_index.metadata.mail_count = len(db)
        if from_server:
            mail_index.metadata.server_keys.update(filter(raw_mail.is_server_key, pending_entries))
        mail_index.save()
        run.report.counts["fetched" if from_server else "imported"] += len(pending_entries)
        pending_entries.clear()

    with db:
        commit_deadline = time.monotonic() + _COMMIT_INTERVAL_SECONDS
        try:
            for key, content, size in messages:
                with db.transaction():
                    added_mails = raw_mail.put_mail(db, key, content)
                    pending_entries |= {
                        added_key: IndexEntry.from_mail(added_content, size if added_key == key else None)
                        for added_key, added_content in added_mails.items()
                    }
                if from_server and not added_mails:
                    mail_index.update_sizes({key: size})
                if pending_entries and time.monotonic() > commit_deadline:
                    commit_pending_entries()
                    commit_deadline = time.monotonic() + _COMMIT_INTERVAL_SECONDS
        finally:
            if pending_entries and not db.closed:
                commit_pending_entries()


def _fetch_fingerprints(client: MailboxClient, mails: list[ServerMail]) -> dict[ServerMail, str | None]:
    """Fetch the headers of `mails` through `client`, and return each mail's fingerprint, a digest of its headers.

    If the server rejects the request for a mail's headers, the whole mail is fetched. The fingerprint is None if that
    fails too, or if the server omits the mail.
    """
    header_responses = dict(client.fetch_headers(mails))
    rejected_mails = [mail for mail in mails if isinstance(header_responses.get(mail), ErrorResponse)]
    fingerprints: dict[ServerMail, str | None] = dict.fromkeys(mails)
    for responses in (header_responses.items(), client.fetch_mails(rejected_mails)):
        fingerprints |= {
            mail: compute_fingerprint(content) for mail, content in responses if isinstance(content, bytes)
        }
    return fingerprints


def _find_deletion_suspension_reason(run: RunContext) -> str | None:
    """Return why `run` must delete nothing (the settings, or any doubt about the stores), or None if it may delete."""
    if not run.settings.mailbox.delete_expired:
        return "`mailbox.delete_expired` is false"
    if run.mail_index.metadata.lost_mails:
        return "the raw store has lost mail"
    for stage in (Stage.RAW_STORE, Stage.STORES):
        if run.report.has_failed(stage):
            return f"stage {stage.name} failed"
    return None


def _select_expired_keys(run: RunContext, entries: dict[str, IndexEntry]) -> set[str]:
    """Return the keys of `entries` that are past their retention period, and may be deleted from the server.

    Return an empty set if `_find_deletion_suspension_reason` gives a reason to delete nothing.
    """
    if reason := _find_deletion_suspension_reason(run):
        logger.debug("Deletion is suspended, because %s", reason)
        return set()
    return set(select_deletable_keys(entries, run.settings.retention, run.now))


def _matches_index_entry(mail: ServerMail, fingerprint: str | None, entry: IndexEntry) -> bool:
    """Return True if `fingerprint` is `entry.mail_id`, and `entry.size` is within a factor of 2 of `mail.size`.

    A `mail.size` of 0, which means unknown, matches only an `entry.size` of 0.
    """
    return fingerprint == entry.mail_id and mail.size / _MAX_SIZE_RATIO <= entry.size <= mail.size * _MAX_SIZE_RATIO


def _select_intact_keys(run: RunContext, mails: list[ServerMail], entries: dict[str, IndexEntry]) -> set[str]:
    """Read `mails` from the raw store, and return the keys of those whose content has the checksum in `entries`."""
    stored_mails = raw_mail.iter_mails(run.paths.raw, [mail.key for mail in mails])
    return {key for key, content in stored_mails if compute_checksum(content) == entries[key].checksum}


def plan_sync(run: RunContext, client: MailboxClient) -> SyncPlan:
    """Compare the mailbox of `client` with the mail index, and return what to fetch and delete, without doing either.

    A mail is to be fetched if it is new, differs from its index entry, or has expired without an intact stored copy.
    The daily download limit may defer it. A mail is to be deleted only if it has expired, its headers on the server
    match the index, its stored copy is intact, and the settings, stores and server allow deletion. An IMAP listing adds
    to the index's `answered_keys`, without saving them.
    """
    mails = client.refresh_listing(run)
    mails_by_key = {mail.key: mail for mail in reversed(mails)}
    entries = run.mail_index.load_entries(mails_by_key)
    indexed_mails = [mail for mail in mails if mail.key in entries]
    expired_keys = _select_expired_keys(run, entries)
    deletion_obstacle = client.find_deletion_obstacle() if expired_keys else None
    if deletion_obstacle:
        logger.debug("Deletion is suspended for this mailbox, because %s", deletion_obstacle)
        expired_keys = set()

    def has_duplicate_key(mail: ServerMail) -> bool:
        """Return True if an earlier mail in the listing has the key of `mail`."""
        return mail is not mails_by_key[mail.key]

    def needs_verification(mail: ServerMail) -> bool:
        """Return True if `mail` is the last indexed one, has expired, or is listed differently from the last sync."""
        is_listed_as_before = mail.key in run.mail_index.metadata.server_keys and mail.size == entries[mail.key].size
        return (
            mail is indexed_mails[-1] or mail.key in expired_keys or has_duplicate_key(mail) or not is_listed_as_before
        )

    fingerprints = _fetch_fingerprints(client, list(filter(needs_verification, indexed_mails)))
    # A rebuilt or different mailbox reuses UIDLs, so after one mismatch every indexed mail is verified.
    if any(value != entries[mail.key].mail_id and not has_duplicate_key(mail) for mail, value in fingerprints.items()):
        logger.debug("A mail's headers do not match its index entry, so every indexed mail is verified")
        fingerprints |= _fetch_fingerprints(client, [mail for mail in indexed_mails if mail not in fingerprints])
    matching_mails = {
        mail for mail, fingerprint in fingerprints.items() if _matches_index_entry(mail, fingerprint, entries[mail.key])
    }

    new_or_changed_mails = [
        mail for mail in mails if mail.key not in entries or (mail in fingerprints and mail not in matching_mails)
    ]
    verified_mails = [mail for mail in indexed_mails if mail in matching_mails and not has_duplicate_key(mail)]
    expired_mails = [mail for mail in verified_mails if mail.key in expired_keys]
    intact_keys = _select_intact_keys(run, expired_mails, entries)
    unstored_mails = new_or_changed_mails + [mail for mail in expired_mails if mail.key not in intact_keys]
    deferred_mails = download.select_deferred_mails(run, unstored_mails)
    plan = SyncPlan(
        mails_by_key,
        mails_to_fetch=[mail for mail in unstored_mails if mail not in deferred_mails],
        deferred_mails=[mail for mail in unstored_mails if mail in deferred_mails],
        mails_to_delete=[mail for mail in expired_mails if mail.key in intact_keys],
        resized_mails=[mail for mail in verified_mails if mail.size != entries[mail.key].size],
        deletion_obstacle=deletion_obstacle,
    )
    logger.debug(
        "Sync plan: %d listed, %d to fetch, %d verified by their headers, %d to delete",
        len(mails),
        len(plan.mails_to_fetch),
        len(verified_mails),
        len(plan.mails_to_delete),
    )
    return plan


def _store_fetched_mails(run: RunContext, plan: SyncPlan, contents: MailContents) -> None:
    """Write each (server mail, content) of `contents` to the raw store and the mail index, and count it as fetched.

    A mail whose key an earlier one in the listing of `plan` also has is stored under a key derived from its content.
    """
    messages = (
        IncomingMessage(
            mail.key if mail is plan.mails_by_key[mail.key] else build_content_key(content),
            content,
            mail.size or len(content),
        )
        for mail, content in contents
    )
    store_messages(run, messages, from_server=True)


def _fetch_planned_mails(run: RunContext, client: MailboxClient, plan: SyncPlan) -> None:
    """Fetch and store `plan.mails_to_fetch`, and record in the mail index which mails remain unfetched.

    The run report gets a warning if mail is deferred, and a failure for each cause of a failed fetch. An error that
    ends the session, such as ConnectionLostError or ThrottledError, propagates.
    """
    mail_index, state = run.mail_index, run.mail_index.metadata.sync
    unstored_mails = plan.mails_to_fetch + plan.deferred_mails
    unstored_keys = {mail.key for mail in unstored_mails}
    # A mail joins `server_keys` only once it is fetched, so that the run after an interrupted sync verifies it.
    mail_index.metadata.server_keys = plan.mails_by_key.keys() - unstored_keys
    state.failures = {key: failure for key, failure in state.failures.items() if key in unstored_keys}
    client.update_index(mail_index, unstored_mails)
    if plan.deferred_mails:
        total_text = download.format_mail_total([mail.size for mail in plan.deferred_mails])
        remedy = "Later runs fetch it, newest first, at up to 1 GB a day; new mail does not wait"
        run.report.record_warning(f"Older mail is still to be fetched: {total_text}", remedy)
    if plan.mails_to_fetch:
        mail_index.save()
    mail_download = Download(run, client, partial(_store_fetched_mails, run, plan))

    def update_pending_mails() -> None:
        """Leave only the unfetched mails pending. After a failed commit, that would lose the uncommitted ones."""
        client.update_index(mail_index, [mail for mail in unstored_mails if mail not in mail_download.fetched_mails])

    try:
        mail_download.fetch_mails(plan.mails_to_fetch)
    except (ConnectionLostError, ThrottledError):
        update_pending_mails()
        raise
    finally:
        mail_download.report_failures()
    update_pending_mails()


def sync_mailbox(run: RunContext, account: Account) -> None:
    """Fetch the new mail of `account` into the raw store, and delete its expired mail from the server.

    Listing and fetch failures, and a warning if the server can't delete safely, go to `run.report`. Raise PopitError if
    the login or the session fails or, at the end, if the server refused a deletion.
    """
    mail_index = run.mail_index
    with open_session(account, obtain_credentials(account, run.report.record_failure)) as client:
        plan = plan_sync(run, client)
        for error in client.listing_errors:
            run.report.record_failure(error)
        mail_index.update_sizes({mail.key: mail.size for mail in plan.resized_mails})
        _fetch_planned_mails(run, client, plan)
        delete_responses = dict(client.delete_mails(plan.mails_to_delete))
        client.quit()
    deleted_keys = {mail.key for mail, response in delete_responses.items() if not isinstance(response, ErrorResponse)}
    mail_index.metadata.server_keys -= deleted_keys
    mail_index.metadata.server_mail_count = client.mail_count - len(deleted_keys)
    run.report.counts["deleted from the server"] += len(deleted_keys)
    if plan.deletion_obstacle:
        run.report.record_warning(
            f"Expired mail stays in the mailbox, because {plan.deletion_obstacle}", "Delete it yourself, if you wish"
        )
    for response in delete_responses.values():
        if isinstance(response, ErrorResponse):
            remedy = "Let apps delete mail in the mailbox's settings, or set `delete_expired = false`"
            raise PopitError("The mailbox refused to delete expired mail", remedy, response.text)


def run_sync_stage(run: RunContext, account: Account) -> None:
    """Verify the raw store, recovering it if necessary, and sync the mailbox of `account` if the store is usable.

    The sync fetches new mail, and deletes expired mail from the server. Errors go to `run.report`.
    """
    if run_raw_store_recovery(run):
        with run.report.isolate_stage(Stage.SYNC):
            sync_mailbox(run, account)
